package driver_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/server/internal/app"
	"example.com/sheaf/db"
	"example.com/sheaf/db/dbtest"
)

func TestSmallLogsNeedNoStore(t *testing.T) {
	each(t, func(h harness) {
		// Together these logs are more than one statement takes, and their bytes all need escaping on MySQL.
		const jobs = 200
		logOf := func(jobID int64) string {
			return fmt.Sprintf("%04d", jobID) + strings.Repeat("\x00'\\\n", db.SmallLogBytes/4-1)
		}
		h.watchStarts(func(a executor.Attempt, attemptIO executor.IO) {
			_, _ = io.WriteString(attemptIO.Log, logOf(a.JobID)) // It never fails.
		})
		s, _, _ := h.withHangingStore()
		id := h.submit(`{"jobs": [{"command": "true", "array": {"count": %d}}]}`, jobs)
		h.driveOn(s, "a")
		h.awaitCounts(id, batch.Counts{Success: jobs})
		for jobID := int64(1); jobID <= jobs; jobID++ {
			h.wantLog(app.LogQuery{BatchID: id, JobID: jobID}, logOf(jobID))
		}
	})
}

func TestAnAdoptedAttemptsSmallLogReplacesWhatEarlierLeadersWrote(t *testing.T) {
	each(t, func(h harness) {
		const line = "a line\n"
		h.useCluster()
		h.pods.line = line
		kill := h.driveToKill("a")
		id := h.submit(`{"jobs": [{"command": "wait"}]}`)
		attempt := lifecycle.AttemptID{BatchID: id, JobID: 1, Number: 1}
		eventually(h, "the log", int64(len(line)), func() int64 { return h.logSize(id) })
		kill()

		// The first leader's write reaches the database only after the second has looked for it.
		dbtest.Exec(h.test, h.DatabaseURL, "DELETE FROM log_tails")
		h.driveOn(h.startServer(h.DatabaseURL), "a")
		eventually(h, "the pod's output", line+line, func() string { return h.pods.outputOf(attempt) })
		h.must(h.DB.AppendLog(ctx, attempt, db.Chunk{Bytes: []byte(line)}))
		h.pods.endAll()
		h.await(id, "Success")
		h.wantLog(app.LogQuery{BatchID: id, JobID: 1}, line+line)
		h.wantEqual("the log's rows", dbtest.Count(h.test, h.DatabaseURL, "log_tails"), 1)
	})
}
