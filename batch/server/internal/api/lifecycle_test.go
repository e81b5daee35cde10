package api_test

import (
	"context"
	"testing"

	"example.com/sheaf/batch"
)

func TestCancelEndsAllButTheJobsThatAlwaysRun(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{"jobs": [{"name": "a", "command": "true"}, {"name": "b", "command": "true", "after": ["a"]},
			{"command": "tidy", "after": ["b"], "always_run": true}]}`)
		h.post(b+"/updates", `{"n_jobs": 1}`).fresh()
		h.post(b+"/jobs?update=2", oneJob).fresh()
		h.post(b+"/cancel", `{"force": true}`).refused(batch.CodeInvalid).at("/force")
		h.post(b+"/cancel", nil).fresh().has(`{"state": "running", "cancel_requested": true, "staged": 0}`)
		h.Housekeep()
		h.get(b).has(`{"state": "running", "complete": false, "counts": {"Cancelled": 2, "Ready": 1}}`)
		h.get(b+"/jobs").lists("jobs", "state", `["Cancelled", "Cancelled", "Ready"]`)
		h.wantRows("jobs", 3)

		h.post(b+"/jobs", oneJob).refused(batch.CodeBatchCancelled)
		h.post(b+"/updates", `{"n_jobs": 1}`).refused(batch.CodeBatchCancelled)
		h.post(b+"/updates/2/commit", nil).refused(batch.CodeBatchCancelled)
	})
}

func TestCancelDiscardsAnOpenBatch(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{}`)
		h.post(b+"/jobs", numbered(1, 2)).fresh()
		h.post(b+"/cancel", `{}`).has(`{"state": "cancelled", "complete": true, "n_jobs": 0, "staged": 0, "ended_at": "2030-01-01T00:00:00Z"}`)
		h.post(b+"/commit", nil).refused(batch.CodeBatchCancelled)
		h.post(b+"/jobs", numbered(1, 2)).refused(batch.CodeBatchCancelled)
		h.Housekeep()
		h.wantRows("jobs", 0)
	})
}

func TestCompleteBatchRunsAgainWhenJobsAreAdded(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{}`)
		h.post(b+"/commit", `{"n_jobs": 0}`).has(`{"n_jobs": 0}`)
		h.get(b).has(`{"state": "success", "complete": true, "committed_at": "2030-01-01T00:00:00Z", "ended_at": "2030-01-01T00:00:00Z"}`)
		h.post(b+"/jobs", oneJob).has(`{"update_id": 2, "start_job_id": 1}`)
		h.get(b).has(`{"state": "running", "complete": false, "ended_at": null}`)
	})
}

func TestDeleteHidesAtOnceAndPurgesLater(t *testing.T) {
	each(t, func(h *harness) {
		b := h.key("k").create(object{"jobs": numbered(1, 2)})
		h.key("k").post(b+"/jobs", `{"command": "true", "parent_ids": [1]}`).fresh()
		h.post(b+"/updates", `{"n_jobs": 2}`).fresh()
		h.post(b+"/jobs?update=3", oneJob).fresh()
		h.delete(b).is(204)
		for range 2 {
			for _, r := range h.onEveryBatchRoute(b) {
				if !r.isReplay() {
					r.refused(batch.CodeNotFound)
				}
			}
			h.get("/batches").lists("batches", "id", `[]`)
			h.Housekeep()
		}
		for _, table := range []string{"batches", "updates", "bunches", "jobs", "edges", "staging_counters", "batch_counters", "request_keys", "chores"} {
			h.wantRows(table, 0)
		}
		if next := h.create(`{}`); next == b {
			h.t.Errorf("%s was used again", b)
		}
		h.delete("/batches/999").refused(batch.CodeNotFound)
	})
}

// inBackground returns a function that waits for the reply.
func inBackground(send func() *reply) func() *reply {
	done := make(chan *reply, 1)
	go func() { done <- send() }()
	return func() *reply { return <-done }
}

// A wait that missed its end would last ten minutes, and fail by the test's own timeout.
func TestWaitEndsWithTheBatch(t *testing.T) {
	each(t, func(h *harness) {
		b, doomed, other := h.create(oneJobBatch), h.create(oneJobBatch), h.startServer()
		completed := inBackground(func() *reply { return h.via(other).get(b + "?wait=1h") })
		deleted := inBackground(func() *reply { return h.via(other).get(doomed + "?wait=600") })
		for _, wait := range []string{"20ms", "0.02", "0", ""} {
			h.get(b + "?wait=" + wait).has(`{"complete": false}`)
		}
		h.get(b+"?wait=soon").refused(batch.CodeInvalid, "wait")
		h.post(b+"/cancel", nil).fresh()
		h.delete(doomed).fresh()
		h.Housekeep()
		completed().has(`{"state": "cancelled", "complete": true}`)
		deleted().refused(batch.CodeNotFound)
		h.get(b + "?wait=1h").has(`{"complete": true}`)
	})
}

func TestShutdownEndsWaitsAndReadiness(t *testing.T) {
	h := onSQLite(t)
	stopping, stop := context.WithCancel(t.Context())
	h.options.Stopping = stopping
	h.restart()
	b := h.create(oneJobBatch)
	waited := inBackground(func() *reply { return h.get(b + "?wait=1h") })
	h.get("/readyz").is(200)
	stop()
	waited().has(`{"complete": false}`)
	h.get("/readyz").refused(batch.CodeUnavailable, "shutting down")
	h.post("/batches", oneJobBatch).is(201)
}
