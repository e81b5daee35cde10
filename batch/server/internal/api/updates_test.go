package api_test

import (
	"testing"
	"time"

	"example.com/sheaf/batch"
)

func TestCommitNamesTheMissingIDs(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{"n_jobs": 6}`)
		h.post(b+"/jobs", numbered(5, 6)).fresh().has(`{"update_id": 1, "start_job_id": 5, "n_jobs": 2}`)
		first := h.post(b+"/jobs", numbered(1, 2)).fresh()
		h.post(b+"/jobs", numbered(1, 2)).replays(first)
		h.post(b+"/commit", nil).refused(batch.CodeMissingJobs, "3-4").holds(`{"missing_ids": "3-4"}`)
		h.post(b+"/jobs", numbered(2, 3)).refused(batch.CodeIDConflict)
		h.post(b+"/jobs", numbered(7, 7)).refused(batch.CodeInvalid, "1-6").at("/0/job_id")
		h.post(b+"/jobs", numbered(3, 4)).fresh()
		h.post(b+"/commit", nil).fresh().has(`{"update_id": 1, "start_job_id": 1, "n_jobs": 6}`)
		h.wantNumbered(b, 6)
	})
}

func TestAbandonedUpdateExpires(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(object{"jobs": numbered(1, 2)})
		h.post(b+"/updates", `{"n_jobs": 10}`).has(`{"update_id": 2, "start_job_id": 3}`)
		h.post(b+"/jobs?update=2", numbered(3, 7)).fresh()
		h.get(b).has(`{"n_jobs": 2, "staged": 5, "counts": {"Ready": 2, "Pending": 0}}`)
		h.get(b+"/jobs").lists("jobs", "job_id", `[1, 2]`)
		h.get(b+"/jobs?state=Ready").lists("jobs", "job_id", `[1, 2]`)
		h.get(b + "/jobs/3").refused(batch.CodeNotFound)

		h.Advance(24*time.Hour - time.Second)
		h.Housekeep()
		h.wantRows("jobs", 7)
		h.Advance(2 * time.Second)
		h.Housekeep()
		h.wantRows("jobs", 2)
		h.wantObjects(2)
		h.Advance(h.Config.BackupWindow + time.Second)
		h.Housekeep()
		h.wantObjects(1)

		h.post(b+"/updates/2/commit", nil).refused(batch.CodeUpdateExpired, "expired", "idle")
		h.post(b+"/jobs?update=2", numbered(3, 7)).refused(batch.CodeUpdateExpired)
		h.wantNumbered(b, 2)
		// The ids stay unused, and cannot be waited for.
		h.post(b+"/jobs", `{"command": "true", "parent_ids": [3]}`).refused(batch.CodeParentMissing)
		h.post(b+"/jobs", oneJob).has(`{"start_job_id": 13}`)
	})
}

func TestBunchesKeepAnOpenBatchFromExpiring(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{"n_jobs": 10}`)
		for id := 1; id <= 5; id++ {
			h.Advance(23 * time.Hour)
			h.Housekeep()
			h.post(b+"/jobs", numbered(id, id)).fresh()
		}
		h.get(b).has(`{"state": "open", "complete": false, "n_jobs": 0, "staged": 5, "committed_at": null}`)
		h.get(b+"/jobs").lists("jobs", "job_id", `[]`)

		h.Advance(25 * time.Hour)
		h.Housekeep()
		h.get(b).has(`{"state": "cancelled", "complete": true, "n_jobs": 0, "staged": 0}`)
		h.post(b+"/commit", nil).refused(batch.CodeUpdateExpired)
		h.post(b+"/jobs", oneJob).refused(batch.CodeUpdateExpired)
		h.wantRows("jobs", 0)
	})
}

func TestCommitChecksTheCount(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{}`)
		h.post(b+"/jobs", numbered(2, 3)).fresh()
		h.post(b+"/commit", nil).refused(batch.CodeMissingJobs).holds(`{"missing_ids": "1"}`)
		h.post(b+"/commit", `{"n_jobs": 5}`).refused(batch.CodeMissingJobs).holds(`{"missing_ids": "1,4-5"}`)
		h.post(b+"/jobs", numbered(1, 1)).fresh()
		h.post(b+"/commit", `{"n_jobs": 2}`).refused(batch.CodeCountMismatch)
		h.post(b+"/commit", `{"n_jobs": -1}`).refused(batch.CodeInvalid).at("/n_jobs")
		first := h.post(b+"/commit", `{"n_jobs": 3}`).fresh()
		h.post(b+"/updates/1/commit", nil).replays(first)
		h.post(b+"/commit", `{"n_jobs": 4}`).refused(batch.CodeCountMismatch)

		h.post("/batches", `{"n_jobs": 2, "jobs": [{"command": "true"}]}`).refused(batch.CodeInvalid).at("/n_jobs")
		h.post("/batches", object{"jobs": numbered(2, 3)}).refused(batch.CodeInvalid).at("/jobs/0/job_id")
	})
}

func TestLaterUpdatesCommitInAnyOrder(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{"n_jobs": 2}`)
		h.post(b+"/updates", `{"n_jobs": 2}`).is(201).has(`{"update_id": 2, "start_job_id": 3, "n_jobs": 2}`)
		h.post(b+"/updates", `{"n_jobs": 2}`).is(201).has(`{"update_id": 3, "start_job_id": 5}`)
		h.post(b+"/jobs?update=3", numbered(6, 6)).fresh()
		h.post(b+"/jobs?update=2", numbered(3, 4)).fresh()
		h.post(b+"/jobs?update=3", numbered(5, 5)).fresh()
		h.post(b+"/jobs", numbered(1, 2)).fresh()

		h.post(b+"/updates/3/commit", nil).has(`{"update_id": 3, "start_job_id": 5, "n_jobs": 2}`)
		h.get(b).has(`{"state": "open", "n_jobs": 2, "staged": 4}`)
		h.post(b+"/commit", nil).fresh()
		h.get(b).has(`{"state": "running", "n_jobs": 4, "staged": 2}`)
		h.get(b+"/jobs").lists("jobs", "job_id", `[1, 2, 5, 6]`)
		h.get(b+"/jobs?limit=2&cursor=1").lists("jobs", "job_id", `[2, 5]`)
		h.post(b+"/updates/2/commit", nil).fresh()
		h.wantNumbered(b, 6)
	})
}

func TestParentsInOtherUpdatesMustBeCommittedFirst(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{"jobs": [{"name": "first", "command": "true"}]}`)
		h.post(b+"/updates", `{"n_jobs": 1}`).has(`{"start_job_id": 2}`)
		h.post(b+"/updates", `{"n_jobs": 1}`).has(`{"start_job_id": 3}`)
		h.post(b+"/jobs?update=2", `{"name": "second", "command": "true", "after": ["first"]}`).fresh()
		h.post(b+"/jobs?update=3", `{"command": "true", "after": ["second"]}`).refused(batch.CodeInvalid).at("/after/0")
		h.post(b+"/jobs?update=3", `{"command": "true", "parent_ids": ["1-2"]}`).fresh()
		h.post(b+"/updates/3/commit", nil).refused(batch.CodeParentMissing).holds(`{"missing_ids": "2"}`)
		h.post(b+"/jobs", `{"command": "true", "parent_ids": [2]}`).refused(batch.CodeParentMissing)
		h.get(b).has(`{"n_jobs": 1, "staged": 2}`)

		h.post(b+"/updates/2/commit", nil).fresh()
		h.post(b+"/updates/3/commit", nil).fresh()
		h.post(b+"/jobs", `{"command": "true", "after": ["second"], "parent_ids": [3]}`).has(`{"update_id": 4, "start_job_id": 4}`)
		for id, parents := range map[int]string{2: `[1]`, 3: `[1, 2]`, 4: `[2, 3]`} {
			h.get(jobPath(b, id)).has(`{"state": "Pending", "parent_ids": %s}`, parents)
		}
	})
}

func TestBunchesAndUpdatesThatDoNotFitAreRefused(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{}`)
		h.post(b+"/updates", `{"n_jobs": 1}`).refused(batch.CodeBatchOpen)
		h.post(b+"/jobs", oneJob).fresh()
		h.post(b+"/jobs", numbered(2, 2)).refused(batch.CodeInvalid, "all jobs").at("/0/job_id")
		h.post(b+"/commit", `{"n_jobs": 1}`).fresh()

		// A late bunch must never run alone.
		h.post(b+"/jobs", numbered(2, 2)).refused(batch.CodeUpdateCommitted)
		h.post(b+"/jobs?update=1", oneJob).refused(batch.CodeUpdateCommitted)
		h.post(b+"/jobs?update=", oneJob).refused(batch.CodeInvalid, "update")
		h.post(b+"/jobs?update=9", oneJob).refused(batch.CodeNotFound, "update 9")
		h.post(b+"/updates/9/commit", nil).refused(batch.CodeNotFound, "update 9")

		for _, body := range []string{``, `{}`, `{"n_jobs": 0}`, `{"n_jobs": "1"}`} {
			h.post(b+"/updates", body).refused(batch.CodeInvalid).at("/n_jobs")
		}
		h.post(b+"/updates", `{"n_jobs": 1}`).has(`{"update_id": 2}`)
		h.post(b+"/jobs?update=2", `{"command": "true", "array": {"count": 2}}`).refused(batch.CodeInvalid, "room for 1")
		h.post(b+"/jobs?update=2", numbered(1, 1)).refused(batch.CodeInvalid).at("/0/job_id")
		h.wantRows("jobs", 1)
		h.wantObjects(1)
	})
}

func TestDryRunWritesNothing(t *testing.T) {
	each(t, func(h *harness) {
		const jobs = `[{"name": "a", "command": "true", "array": {"count": 3}, "resources": {"cpu": 2, "storage": "1G"}},
			{"name": "z", "command": "true", "after": ["a"], "resources": {"memory": "highmem"}}]`
		h.key("k").post("/batches?dry_run=true", `{"jobs": `+jobs+`}`).is(200).has(`{"dry_run": true, "start_job_id": 1,
			"n_jobs": 4, "n_edges": 3, "n_ready": 3, "names": {"a": "1-3", "z": "4"},
			"totals": {"cores_mcpu": 7000, "memory_bytes": 29000000000, "storage_bytes": 3000000000, "gpu": 0},
			"sizes": [{"pool": "standard", "cores_mcpu": 2000, "n_jobs": 3, "job_ids": "1-3"}, {"pool": "highmem", "n_jobs": 1, "job_ids": "4"}]}`)
		h.post("/batches?dry_run", `{}`).is(200).has(`{"n_jobs": 0, "sizes": []}`)
		h.post("/batches?dry_run", `{"priority": 101}`).refused(batch.CodeInvalid).at("/priority")
		h.post("/batches?dry_run=maybe", `{}`).refused(batch.CodeInvalid, "dry_run")
		h.post("/batches?dryrun=true", `{}`).refused(batch.CodeInvalid, "dry_run")
		for _, table := range []string{"batches", "updates", "jobs", "shapes", "request_keys"} {
			h.wantRows(table, 0)
		}

		committed, open := h.key("k").create(oneJobBatch), h.create(`{"n_jobs": 4}`)
		h.post(committed+"/jobs?dry_run=true", jobs).has(`{"start_job_id": 2, "names": {"a": "2-4", "z": "5"}}`)
		h.post(open+"/jobs?dry_run=true", jobs).has(`{"start_job_id": 1, "n_jobs": 4}`)
		h.post(open+"/jobs?dry_run=true", numbered(5, 5)).refused(batch.CodeInvalid).at("/0/job_id")
		h.post(committed+"/jobs?dry_run=true", numbered(2, 2)).refused(batch.CodeUpdateCommitted)
		h.wantRows("jobs", 1)
		if puts := h.store.puts.Load(); puts != 1 {
			h.t.Errorf("%d objects were written, want 1", puts)
		}
		h.post(committed+"/jobs?dry_run=false", jobs).has(`{"update_id": 2, "start_job_id": 2}`)
	})
}

// A script that checks each request before it sends it must be able to start again from the top.
func TestDryRunOfAReplayWouldAddNothing(t *testing.T) {
	each(t, func(h *harness) {
		wantReplay := func(r *reply, start int) {
			h.t.Helper()
			if !r.is(200).has(`{"dry_run": true, "start_job_id": %d, "n_jobs": 0}`, start).isReplay() {
				h.t.Errorf("%v\nwant it marked as a replay", r)
			}
		}
		b := h.key("k").create(`{}`)
		wantReplay(h.key("k").post("/batches?dry_run", `{}`), 1)
		h.key("k").post("/batches?dry_run", oneJobBatch).refused(batch.CodeKeyReused)

		h.post(b+"/jobs", numbered(1, 2)).fresh()
		wantReplay(h.post(b+"/jobs?dry_run", numbered(1, 2)), 1)
		h.post(b+"/commit", nil).fresh()
		wantReplay(h.post(b+"/jobs?dry_run", numbered(1, 2)), 1)

		h.key("k").post(b+"/jobs", oneJob).fresh()
		wantReplay(h.key("k").post(b+"/jobs?dry_run", oneJob), 3)
		h.key("k").post(b+"/jobs?dry_run", `{"command": "other"}`).refused(batch.CodeKeyReused)
	})
}
