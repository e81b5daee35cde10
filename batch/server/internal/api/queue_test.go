package api_test

import (
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

func TestDrainRefusesNewWorkOnEveryServerAndLetsTheRestFinish(t *testing.T) {
	each(t, func(h *harness) {
		ann, other := h.newUser("ann", "default"), h.startServer()
		created := ann.key("k").post("/batches", oneJobBatch).is(201)
		b, open := created.header.Get("Location"), ann.create(`{}`)
		appended := ann.key("k").post(b+"/jobs", oneJob).is(200)
		update := ann.key("k").post(b+"/updates", `{"n_jobs": 1}`).is(201)

		ann.get("/queue").gives(200, `{"drained":false}`+"\n")
		ann.do("PUT", "/queue", `{"drained": true}`).refused(batch.CodeForbidden, "administrator")
		h.do("PUT", "/queue", `{"reason": "x"}`).refused(batch.CodeInvalid).at("/drained")
		h.do("PUT", "/queue", object{"drained": true, "reason": strings.Repeat("<", 1000)}).is(200)
		h.do("PUT", "/queue", `{"drained": true, "reason": "moving the database"}`).is(200)
		h.restart()
		for _, c := range []client{ann, ann.via(other)} {
			c.get("/queue").has(`{"drained": true, "reason": "moving the database", "user": "admin", "since": "2030-01-01T00:00:00Z"}`)
			for _, r := range []*reply{
				c.post("/batches", oneJobBatch), c.post("/batches", `{}`), c.post("/batches?dry_run", oneJobBatch),
				c.key("later").post(b+"/jobs", oneJob), c.post(b+"/updates", `{"n_jobs": 1}`),
			} {
				r.refused(batch.CodeDrained, "moving the database").with("Retry-After", "30")
			}
			c.key("k").post("/batches", oneJobBatch).replays(created)
			c.key("k").post(b+"/jobs", oneJob).replays(appended)
			c.key("k").post(b+"/updates", `{"n_jobs": 1}`).replays(update)
		}
		h.post("/batches", oneJobBatch).refused(batch.CodeDrained)
		h.get("/readyz").is(200)

		ann.post(open+"/jobs", oneJob).fresh()
		ann.post(open+"/commit", nil).fresh()
		ann.post(b+"/jobs?update="+update.text("update_id"), oneJob).fresh()
		ann.post(b+"/updates/"+update.text("update_id")+"/commit", nil).fresh()
		h.startDriver(1)
		ann.completed(open).has(`{"state": "success"}`)
		ann.completed(b).has(`{"state": "success", "n_jobs": 3}`)

		h.do("PUT", "/queue", `{"drained": false}`).gives(200, `{"drained":false}`+"\n")
		ann.via(other).key("later").post(b+"/jobs", oneJob).fresh()
	})
}

func TestWaitingForSaysWhyAJobDoesNotRun(t *testing.T) {
	each(t, func(h *harness) {
		waits := func(job, want string) {
			h.t.Helper()
			h.get(job).has(`{"waiting_for": %s}`, want)
		}
		b := h.create(`{"jobs": [{"command": "hold", "retry": {"attempts": 2}}, {"command": "hold"}, {"command": "hold"}]}`)
		h.post(b+"/jobs", `{"command": "true", "parent_ids": [1, 2]}`).is(200)
		waits(b+"/jobs/1", `{"reason": "no_executor"}`)
		waits(b+"/jobs/4", `{"reason": "parents", "parent_ids": [1, 2], "n_parents": 2}`)
		h.must(h.DB.SetPaused(h.t.Context(), true))
		waits(b+"/jobs/1", `{"reason": "paused"}`)
		h.must(h.DB.SetPaused(h.t.Context(), false))

		r := h.startDriver(1)
		first := r.await(b + "/jobs/1")
		h.get(b+"/jobs/1").has(`{"waiting_for": null, "notes": %s}`, toJSON(lifecycle.ImageNotUsed.Notes()))
		waits(b+"/jobs/2", `{"reason": "capacity"}`)
		h.patch(b, `{"max_running": 1}`).is(200)
		waits(b+"/jobs/2", `{"reason": "max_running"}`)

		first.exit(1)
		r.await(b + "/jobs/2").exit(0)
		r.await(b + "/jobs/3")
		waits(b+"/jobs/1", `{"reason": "backoff", "until": "2030-01-01T01:00:00Z"}`)
		waits(b+"/jobs/4", `{"reason": "parents", "parent_ids": [1], "n_parents": 1}`)

		r.stop()
		waits(b+"/jobs/3", `{"reason": "no_executor"}`)
		h.post(b+"/cancel", nil).is(200)
		waits(b+"/jobs/3", `{"reason": "cancel"}`)

		wide := h.create(`{"jobs": [{"name": "a", "command": "true", "array": {"count": 150}}, {"command": "true", "after": ["a"]}]}`)
		if w := decoded[batch.Job](h.get(wide + "/jobs/151")).WaitingFor; w.NParents != 150 || len(w.ParentIDs) != 100 {
			h.t.Errorf("it names %d of %d parents", len(w.ParentIDs), w.NParents)
		}
	})
}

func TestCostCountsAgainstTheSpendingLimit(t *testing.T) {
	each(t, func(h *harness) {
		h.Config.Pools[0].PricePerCoreHour = 0.5
		h.restart()
		ann, r := h.newUser("ann", "lab"), h.startDriver(4)
		h.patch("/projects/lab", `{"spending_limit": 5}`).has(`{"spending_limit": 5, "spent": 0}`)
		ann.patch("/projects/lab", `{"spending_limit": 500}`).refused(batch.CodeForbidden)
		const body = `{"jobs": [{"command": "hold", "resources": {"cpu": 2}}]}`

		first := ann.create(body)
		running := r.await(first + "/jobs/1")
		h.Advance(3 * time.Hour)
		running.exit(0)
		ann.completed(first).has(`{"cost": 3}`)
		ann.get(first + "/jobs/1").has(`{"attempts": [{"cost": 3}]}`)
		ann.delete(first).is(204)
		h.Housekeep()
		ann.get("/projects/lab").has(`{"spent": 3}`)

		created := ann.key("k").post("/batches", body).is(201)
		b := created.header.Get("Location")
		r.await(b + "/jobs/1")
		h.Advance(2 * time.Hour)
		ann.completed(b).has(`{"state": "cancelled", "cost": 2,
			"trail": [{}, {"action": "cancel", "user": "", "detail": "the project has reached its spending limit"}]}`)
		for _, r := range []*reply{ann.post("/batches", body), ann.post("/batches?dry_run", body), ann.post(b+"/rerun", nil), ann.post(b+"/updates", `{"n_jobs": 1}`)} {
			r.refused(batch.CodeSpendingLimit, `"lab"`)
		}
		h.post("/batches", `{"project": "lab"}`).refused(batch.CodeSpendingLimit)
		h.create(`{"project": "default"}`)
		ann.key("k").post("/batches", body).replays(created)

		h.patch("/projects/lab", `{"spending_limit": 9, "no_spending_limit": true}`).refused(batch.CodeInvalid).at("/no_spending_limit")
		h.patch("/projects/lab", `{"no_spending_limit": true}`).has(`{"spending_limit": null, "spent": 5}`)
		ann.post(b+"/rerun", nil).has(`{"n_rerun": 1}`)
	})
}
