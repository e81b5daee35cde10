package api_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/housekeeping"
	"example.com/sheaf/db"
	"example.com/sheaf/db/dbtest"
)

func TestOnlyALogPastTheBoundGetsAnObject(t *testing.T) {
	each(t, func(h *harness) {
		sizes := []int{1, db.SmallLogBytes, db.SmallLogBytes + 1, 0}
		r, b := h.startDriver(4), h.create(`{"jobs": [{"command": "hold", "array": {"count": 4}}]}`)
		for i, size := range sizes {
			running := r.await(jobPath(b, i+1))
			running.write(noise(size))
			running.exit(0)
		}
		h.completed(b)
		for i, size := range sizes {
			h.get(jobPath(b, i+1)+"/log").gives(200, noise(size))
		}
		h.wantRange(jobPath(b, 2)+"/log", noise(db.SmallLogBytes), 1000, db.SmallLogBytes)
		h.wantObjects(2) // The other is the bunch.
		h.wantRows("log_tails", 2)
		h.get("/projects/default").has(`{"storage_used": %d}`, 2*db.SmallLogBytes+2)

		h.delete(b).fresh()
		h.Housekeep()
		h.wantRows("log_tails", 0)
		h.get("/projects/default").has(`{"storage_used": %[1]d, "storage_deleted": %[1]d}`, db.SmallLogBytes+1)
	})
}

func TestADamagedSmallLogIsNotServedAndFailsTheCheck(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{"jobs": [{"command": "echo one"}, {"command": "echo two"}]}`)
		h.startDriver(2)
		h.completed(b)
		dbtest.Exec(h.t, h.DatabaseURL, "UPDATE log_tails SET bytes = x'74776f21' WHERE path = '2/1'")

		h.get(jobPath(b, 1)+"/log").gives(200, "one\n")
		h.get(jobPath(b, 2)+"/log").refused(batch.CodeDamaged, "sheaf admin check")
		var problems []string
		_, err := h.App.Check(h.t.Context(), func(problem string) { problems = append(problems, problem) })
		h.must(err)
		if len(problems) != 1 || !strings.Contains(problems[0], "the log 2/1") {
			h.t.Errorf("the check found %q", problems)
		}
		h.delete(b).fresh()
	})
}

func TestAPurgeLeavesNoSmallLogInSQLitesFiles(t *testing.T) {
	h := onSQLite(t)
	const secret, line = "a-leaked-password", "a-line-to-keep"
	printing := func(text string) string {
		return h.create(object{"jobs": []object{{"command": "echo " + text}}})
	}
	// The first two share a page with the log that stays, and the third has one of its own.
	deleted := []string{printing(secret), printing(strings.Repeat(secret, 20)), printing(strings.Repeat(secret, 200))}
	kept := printing(line)
	h.startDriver(1)
	h.completed(kept)
	for _, b := range deleted {
		h.completed(b)
		h.delete(b).fresh()
	}
	h.purge(housekeeping.PurgeOptions{})
	h.must(h.DB.Shrink(t.Context()))

	path := strings.TrimPrefix(h.DatabaseURL, "sqlite://")
	files := []string{path, path + "-wal"}
	var all []byte
	for _, file := range files {
		content, err := os.ReadFile(file)
		h.must(err)
		all = append(all, content...)
	}
	if n := bytes.Count(all, []byte(secret)); n > 0 || !bytes.Contains(all, []byte(line)) {
		t.Errorf("the files %q have the deleted text %d times, or lack the text that was kept", files, n)
	}
}
