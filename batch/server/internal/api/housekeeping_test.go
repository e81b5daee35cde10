package api_test

import (
	"context"
	"errors"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/batch/server/internal/app"
	"example.com/sheaf/batch/server/internal/apptest"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
	"example.com/sheaf/db/dbtest"
)

const day = 24 * time.Hour

// newNeighbour is an empty database of the same kind on the same store.
func (h *harness) newNeighbour() *harness {
	url := dbtest.SQLiteURL(h.t)
	if dbtest.IsMySQL(h.DatabaseURL) {
		url = dbtest.MySQLURL(h.t)
	}
	return newHarness(h.t, url, h.store.Store)
}

func TestEmptyDatabaseSweepsNothingFromAStoreInUse(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(object{"jobs": numbered(1, 3)})
		empty := h.newNeighbour()
		empty.Advance(365 * day)
		empty.Housekeep()
		h.wantObjects(1)
		h.wantNumbered(b, 3)
	})
}

func TestObjectsOutliveTheirRowsByTheBackupWindow(t *testing.T) {
	each(t, func(h *harness) {
		kept, b := h.create(object{"jobs": numbered(1, 2)}), h.create(oneJobBatch)
		h.Advance(30 * day) // the window starts with the delete, not with the write
		h.delete(b).fresh()
		h.Housekeep()
		h.Advance(7*day - time.Second)
		h.Housekeep()
		h.wantObjects(2)
		h.Advance(2 * time.Second)
		h.Housekeep()
		h.wantObjects(1)
		h.wantRows("released_objects", 0)
		h.wantNumbered(kept, 2)
	})
}

func TestSweepSparesYoungObjectsAndThoseThatAreNotItsOwn(t *testing.T) {
	each(t, func(h *harness) {
		h.Config.BackupWindow = 0
		h.restart()
		ctx := h.t.Context()
		// The object has no row yet, and is as old as its transaction will allow.
		h.store.afterPut.Store(new(func() {
			h.Advance(db.MaxObjectAge)
			if err := h.Housekeeper.Sweep(ctx); err != nil {
				h.t.Error(err)
			}
		}))
		b := h.create(object{"jobs": numbered(1, 1)})
		h.wantNumbered(b, 1)

		key := h.objects()[0]
		foreign := []string{path.Dir(key) + "/notes.txt", path.Dir(key) + "/old/" + path.Base(key)}
		for _, key := range foreign {
			h.must(h.store.Put(ctx, key, []byte("x")))
		}
		h.delete(b).fresh()
		h.Housekeep()
		h.Advance(db.MaxObjectAge + time.Second)
		h.Housekeep()
		if left := h.objects(); !slices.Equal(left, foreign) {
			h.t.Errorf("the sweep left %q, want %q", left, foreign)
		}
	})
}

func TestARetentionWithALoneMIsRefused(t *testing.T) {
	each(t, func(h *harness) {
		for _, retention := range []string{"3m", " 1.5m", "3 m"} {
			h.post("/projects", object{"name": "lab", "retention": retention}).refused(batch.CodeInvalid, "ambiguous")
			h.patch("/projects/default", object{"retention": retention}).refused(batch.CodeInvalid, "ambiguous").at("/retention")
		}
		h.patch("/projects/default", `{"retention": "0h3m"}`).has(`{"retention": "0h3m"}`)
	})
}

func TestANewRetentionSaysWhatItWillDelete(t *testing.T) {
	each(t, func(h *harness) {
		h.Housekeeping.UpdateExpiry = 365 * day
		h.restart()
		ended := func() string {
			b := h.create(`{}`)
			h.post(b+"/commit", `{"n_jobs": 0}`).fresh()
			return b
		}
		ended()
		ended()
		h.post(ended()+"/updates", `{"n_jobs": 1}`).fresh()
		h.create(oneJobBatch)
		h.Advance(8 * day)
		ended()

		h.patch("/projects/default?dry_run=true", `{"retention": "9d"}`).has(`{"n_past_retention": 0}`)
		h.patch("/projects/default?dry_run=true", `{"retention": "7d"}`).has(`{"retention": "", "n_past_retention": 2}`)
		h.patch("/projects/default?dry_run=true", `{"status": "closed"}`).refused(batch.CodeWrongState)
		h.Housekeep()
		h.wantRows("batches", 5)
		h.patch("/projects/default", `{"retention": "7d"}`).has(`{"retention": "7d", "n_past_retention": 2}`)
		h.Housekeep()
		h.wantRows("batches", 3)
	})
}

func TestRetentionDeletesOnlyEndedBatches(t *testing.T) {
	each(t, func(h *harness) {
		h.Housekeeping.UpdateExpiry = 365 * day
		h.restart()
		h.post("/projects", `{"name": "scratch", "retention": "30d"}`).has(`{"retention": "30d"}`)
		ended := func(project string) string {
			b := h.create(object{"project": project})
			h.post(b+"/commit", `{"n_jobs": 0}`).fresh()
			return b
		}
		old, elsewhere, growing := ended("scratch"), ended("default"), ended("scratch")
		h.post(growing+"/updates", `{"n_jobs": 1}`).fresh()
		running := h.create(`{"project": "scratch", "jobs": [{"command": "true"}]}`)
		h.Advance(30*day - time.Second)
		recent := ended("scratch")
		h.Housekeep()
		h.get(old).is(200)

		h.Advance(2 * time.Second)
		h.Housekeep()
		h.get(old).refused(batch.CodeNotFound)
		h.do("PATCH", "/projects/scratch", `{"retention": ""}`).has(`{"retention": ""}`)
		h.Advance(60 * day)
		h.Housekeep()
		for _, b := range []string{elsewhere, growing, running, recent} {
			h.get(b).is(200)
		}
	})
}

func TestPauseHoldsBackAllHousekeepingOnEveryServer(t *testing.T) {
	each(t, func(h *harness) {
		h.delete(h.create(oneJobBatch)).fresh()
		h.Housekeep()
		deleted, idle := h.create(oneJobBatch), h.create(`{}`)
		h.delete(deleted).fresh()
		h.must(h.startServer().DB.SetPaused(h.t.Context(), true))
		h.Advance(8 * day)
		h.Housekeep()
		h.get(idle).has(`{"state": "open"}`)
		h.wantRows("jobs", 1)
		h.wantObjects(2)

		h.must(h.DB.SetPaused(h.t.Context(), false))
		h.Housekeep()
		h.get(idle).has(`{"state": "cancelled"}`)
		h.wantRows("jobs", 0)
		h.wantObjects(1)
	})
}

func TestHousekeepingRunsByItselfOnSeveralServers(t *testing.T) {
	each(t, func(h *harness) {
		h.Housekeeping.ExpiryInterval, h.Housekeeping.SweepInterval = 10*time.Millisecond, 10*time.Millisecond
		h.restart()
		ctx, stop := context.WithCancel(h.t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		for _, s := range []*server{h.server, h.startServer()} {
			running.Go(func() { s.Housekeeper.Run(ctx) })
		}
		cancelled, idle := h.create(oneJobBatch), h.create(`{}`)
		h.post(idle+"/jobs", oneJob).fresh()
		h.post(cancelled+"/cancel", nil).fresh()
		h.get(cancelled + "?wait=60s").has(`{"state": "cancelled"}`)
		h.Advance(2 * day)
		sheaftest.Eventually(h.t, "the idle update's rows are gone", func() bool { return h.rows("bunches") == 1 })
		h.Advance(8 * day)
		sheaftest.Eventually(h.t, "its object is swept", func() bool { return len(h.objects()) == 1 })
	})
}

func TestDatabaseWithJobsRefusesAnotherStore(t *testing.T) {
	each(t, func(h *harness) {
		ctx := h.t.Context()
		h.must(h.App.ClaimStore(ctx, false))
		h.create(oneJobBatch)
		h.must(h.App.ClaimStore(ctx, false))

		mistyped, err := app.New(ctx, h.DB, apptest.OpenDir(h.t, h.t.TempDir()), h.Config, nil)
		h.must(err)
		if err := mistyped.ClaimStore(ctx, false); !errors.Is(err, attemptio.ErrWrongStore) {
			h.t.Errorf("claiming another store gave %v", err)
		}
		h.must(mistyped.ClaimStore(ctx, true))
		h.must(mistyped.ClaimStore(ctx, false))
	})
}
