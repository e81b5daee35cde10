package api_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/batch/server/internal/housekeeping"
	"example.com/sheaf/db"
)

func (h *harness) purge(options housekeeping.PurgeOptions) housekeeping.Purged {
	purged, err := h.Housekeeper.Purge(h.t.Context(), options)
	if err != nil {
		h.t.Error(err)
	}
	return purged
}

func TestAPurgeTakesOnlyWhatWasDeletedAndSaysWhichBackupsItSpoils(t *testing.T) {
	each(t, func(h *harness) {
		h.newUser("ann", "lab")
		kept := h.create(object{"jobs": numbered(1, 2)})
		h.Advance(day)
		written := h.Now()
		h.upload(kept+"/files/a", "old").is(200)
		h.Advance(day)
		overwritten := h.Now()
		h.upload(kept+"/files/a", "newer").is(200)
		deleted := h.create(oneJobBatch)
		h.upload(deleted+"/files/b", "gone").is(200)
		h.upload("/projects/lab/files/c", "lab's").is(200)
		h.Advance(2 * day)
		h.delete(deleted).fresh()
		h.delete("/projects/lab/files/c").is(204)

		if got := h.purge(housekeeping.PurgeOptions{DryRun: true}); got.Objects != 2 || got.BatchesLeft != 1 {
			h.t.Errorf("a dry run found %+v", got)
		}
		h.must(h.DB.SetPaused(h.t.Context(), true))
		if _, err := h.Housekeeper.Purge(h.t.Context(), housekeeping.PurgeOptions{}); !errors.Is(err, housekeeping.ErrPaused) {
			h.t.Errorf("a purge during a pause gave %v", err)
		}
		h.must(h.DB.SetPaused(h.t.Context(), false))
		h.wantObjects(6)

		got := h.purge(housekeeping.PurgeOptions{OlderThan: day})
		if got.Objects != 1 || got.Bytes != 3 || !got.SpoilsFrom.Equal(written) || !got.SpoilsUntil.Equal(overwritten) {
			h.t.Errorf("got %+v, want the first version, which backups from %v to %v have", got, written, overwritten)
		}
		lab, _, err := h.DB.ProjectID(h.t.Context(), "lab")
		h.must(err)
		if got := h.purge(housekeeping.PurgeOptions{ProjectID: lab}); got.Objects != 1 || got.Bytes != 5 {
			h.t.Errorf("the project's purge took %+v", got)
		}
		if got := h.purge(housekeeping.PurgeOptions{}); got.Objects != 2 || got.Bytes != 4 || got.Unrecorded != 0 {
			h.t.Errorf("the last purge took %+v", got)
		}
		h.wantObjects(2)
		h.wantRows("released_objects", 0)
		h.get(kept+"/files/a").gives(200, "newer")
		h.wantNumbered(kept, 2)
	})
}

// readerStep does something when a reader reaches it, and has no bytes.
type readerStep func()

func (step readerStep) Read([]byte) (int, error) {
	step()
	return 0, io.EOF
}

func TestAPurgeSparesUploadsInFlight(t *testing.T) {
	each(t, func(h *harness) {
		purge := func() int64 { return h.purge(housekeeping.PurgeOptions{}).Unrecorded }
		h.store.afterPut.Store(new(func() {
			h.Advance(db.MaxObjectAge)
			purge()
		}))
		h.wantNumbered(h.create(object{"jobs": numbered(1, 1)}), 1)

		chunk := strings.Repeat("x", attemptio.FileChunkBytes)
		upload := func(parts ...io.Reader) error {
			_, err := h.App.Store().PutFile(h.t.Context(), db.BatchFolder(1), executor.File{Path: "slow"}, io.MultiReader(parts...))
			return err
		}
		pause := readerStep(func() {
			h.Advance(90 * time.Minute)
			purge()
		})
		h.must(upload(strings.NewReader(chunk), pause, strings.NewReader(chunk), pause, strings.NewReader("end")))
		h.wantObjects(4)

		// One that is silent for hours looks like that of a server that has died.
		silence := readerStep(func() {
			h.Advance(3 * time.Hour)
			if n := purge(); n != 1 {
				h.t.Errorf("the purge took %d objects that have no row, want 1", n)
			}
		})
		if err := upload(strings.NewReader(chunk), silence, strings.NewReader("end")); batch.CodeOf(err) != batch.CodeUnavailable {
			h.t.Errorf("an upload whose first chunk was purged gave %v", err)
		}
		h.wantObjects(4)
	})
}

func TestAFileThatIsPurgedDuringItsDownloadIsNotCalledDamaged(t *testing.T) {
	h := onSQLite(t)
	const file = "/projects/default/files/a"
	h.upload(file, "old").is(200)
	h.store.beforeNextRead.Store(new(func() {
		h.delete(file)
		h.purge(housekeeping.PurgeOptions{})
	}))
	h.get(file).refused(batch.CodeNotFound, "purged")
}

func TestAStorageLimitCountsDeletedDataUntilItIsPurged(t *testing.T) {
	each(t, func(h *harness) {
		const project = "/projects/lab"
		h.post("/projects", `{"name": "lab", "storage_limit": "10"}`).refused(batch.CodeInvalid, "no unit").at("/storage_limit")
		h.post("/projects", `{"name": "lab", "storage_limit": "3K"}`).has(`{"storage_limit": 3000, "storage_used": 0}`)
		ann := h.newUser("ann", "lab")
		ann.patch(project, `{"no_storage_limit": true}`).refused(batch.CodeForbidden)
		h.patch(project, `{"storage_limit": "1Gi", "no_storage_limit": true}`).refused(batch.CodeInvalid, "contradicts")
		kilobyte := strings.Repeat("x", 1000)
		b := ann.create(`{}`)
		ann.upload(b+"/files/a", kilobyte).is(200)
		ann.upload(b+"/files/a", kilobyte).is(200)
		ann.delete(b).fresh()
		h.Housekeep()
		ann.get(project).has(`{"storage_used": 2000, "storage_deleted": 2000}`)

		accepted := 0
		for _, r := range together(8, func(int) *reply {
			return ann.upload(project+"/files/b", io.MultiReader(strings.NewReader(kilobyte)))
		}) {
			if r.status == 200 {
				accepted++
			} else {
				r.refused(batch.CodeStorageLimit, "3K", "sheaf admin purge")
			}
		}
		if accepted != 1 {
			h.t.Errorf("%d uploads were accepted, want the one that fits", accepted)
		}
		ann.post("/batches", oneJobBatch).refused(batch.CodeStorageLimit)
		h.upload("/projects/default/files/other", kilobyte).is(200)

		h.purge(housekeeping.PurgeOptions{})
		ann.get("/projects").has(`{"projects": [{"storage_used": 1000, "storage_deleted": 0}]}`)
		ann.create(oneJobBatch)
		ann.upload(project+"/files/c", strings.Repeat(kilobyte, 3)).refused(batch.CodeStorageLimit)
		h.patch(project, `{"no_storage_limit": true}`).has(`{"storage_limit": null}`)
		ann.upload(project+"/files/c", strings.Repeat(kilobyte, 3)).is(200)
	})
}

func TestAStorageLimitBoundsOutputsAndLogs(t *testing.T) {
	each(t, func(h *harness) {
		h.patch("/projects/default", `{"storage_limit": "1K"}`).is(200)
		b := h.create(`{"max_running": 1, "jobs": [{"command": "hold"}, {"command": "echo more"}]}`)
		run := h.startDriver(1).await(jobPath(b, 1))
		put := func(path string) error {
			return run.Files.Put(h.t.Context(), executor.File{Path: path}, strings.NewReader(strings.Repeat("x", 600)))
		}
		h.must(put("first"))
		if err := put("second"); batch.CodeOf(err) != batch.CodeStorageLimit {
			h.t.Errorf("an output past the limit gave %v", err)
		}
		log := strings.Repeat("y", 500)
		run.write(log)
		run.exit(0)
		h.completed(b)
		h.get(jobPath(b, 1)+"/log").gives(200, log)
		h.get("/projects/default").has(`{"storage_used": 1100}`)
		job := decoded[batch.Job](h.get(jobPath(b, 2)))
		if job.State != batch.Errored || !strings.Contains(job.Attempts[0].Message, "storage limit") {
			h.t.Errorf("the job after the limit was reached has the attempts %+v", job.Attempts)
		}
	})
}

func TestSQLiteShrinksByItself(t *testing.T) {
	h := onSQLite(t)
	size := func() int64 {
		use, err := h.DB.FileUse(t.Context())
		h.must(err)
		return use.Live + use.Unused
	}
	empty := size()
	b := h.create(object{"jobs": []object{{"command": "true", "array": object{"items": slices.Repeat([]object{{}}, 3000)}, "attributes": object{"a": strings.Repeat("x", 800)}}}})
	full := size()
	h.delete(b).fresh()
	h.Housekeep()
	h.must(h.Housekeeper.Shrink(t.Context()))
	if after := size(); full < empty+2<<20 || after > empty+64<<10 {
		t.Errorf("the database grew from %d to %d bytes, and is now %d", empty, full, after)
	}
}
