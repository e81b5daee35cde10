package api_test

import (
	"testing"

	"example.com/sheaf/batch"
)

func TestPrioritiesDecideTheNextDispatch(t *testing.T) {
	each(t, func(h *harness) {
		r := h.startDriver(1)
		blocker := r.await(h.create(`{"jobs": [{"name": "blocker", "command": "hold"}]}`) + "/jobs/1")
		first := h.create(`{"jobs": [{"name": "a", "command": "true"}, {"name": "b", "command": "true"}, {"name": "c", "command": "true"}]}`)
		second := h.create(`{"jobs": [{"name": "urgent", "command": "true"}]}`)
		h.patch(second, `{"priority": 5}`).has(`{"priority": 5, "version": 2}`)
		h.patch(first+"/jobs/3", `{"priority": 1}`).has(`{"priority": 1, "version": 2, "spec": {"name": "c"}}`)
		h.patch(first+"/jobs/1", `{"priority": -1}`).is(200)
		blocker.exit(0)
		h.completed(first)
		r.wantStarted("blocker urgent c b a")
	})
}

func TestRaisingMaxRunningStartsMore(t *testing.T) {
	each(t, func(h *harness) {
		r := h.startDriver(4)
		b := h.create(`{"max_running": 1, "jobs": [{"command": "hold", "array": {"count": 3}}]}`)
		r.await(b + "/jobs/1")
		h.wantStates(b, "Running Ready Ready")
		h.via(h.startServer()).patch(b, `{"max_running": 2}`).has(`{"max_running": 2}`)
		r.await(b + "/jobs/2")
		h.patch(b, `{"max_running": 1}`).has(`{"counts": {"Running": 2, "Ready": 1}}`)
	})
}

func TestChangesAreRefusedWithTheReason(t *testing.T) {
	each(t, func(h *harness) {
		const change = `{"priority": 1}`
		r := h.startDriver(1)
		h.patch(h.create(`{}`), change).has(`{"state": "open", "priority": 1}`)
		b := h.create(`{"jobs": [{"command": "hold on"}]}`)
		running := r.await(b + "/jobs/1")
		h.patch(b, change).refused(batch.CodeWrongState, "nothing waiting")
		h.patch(b+"/jobs/1", change).refused(batch.CodeWrongState, "is running")
		h.patch(b, `{"max_running": 5}`).is(200)

		h.post(b+"/jobs", `[{"command": "true"}, {"command": "true", "always_run": true}]`).is(200)
		h.post(b+"/cancel", nil).is(200)
		for _, path := range []string{b, b + "/jobs/1", b + "/jobs/2"} {
			h.patch(path, change).refused(batch.CodeWrongState, "being cancelled")
		}
		h.patch(b+"/jobs/3", change).has(change)

		running.exit(0)
		h.completed(b)
		for _, path := range []string{b, b + "/jobs/1", b + "/jobs/2"} {
			h.patch(path, change).refused(batch.CodeWrongState, "has ended")
		}
		h.get(b).has(`{"priority": 0, "version": 2}`)
	})
}

func TestChangesAreChecked(t *testing.T) {
	h := onSQLite(t)
	b := h.create(oneJobBatch)
	h.patch(b, nil).refused(batch.CodeInvalid, "priority, max_running")
	h.patch(b, `{"priority": 101, "max_running": 0, "name": "x"}`).refused(batch.CodeInvalid).at("/name", "/priority", "/max_running")
	h.patch(b+"/jobs/1", `{}`).refused(batch.CodeInvalid).at("/priority")
	h.patch(b+"/jobs/1", `{"priority": -101}`).refused(batch.CodeInvalid).at("/priority")
	for _, job := range []string{"/jobs/2", "/jobs/9223372036854775807"} {
		h.patch(b+job, `{"priority": 1}`).refused(batch.CodeNotFound)
		h.post(b+job+"/cancel", nil).refused(batch.CodeNotFound)
	}
	for _, tag := range []string{"", "soon", `"0"`, `"1", "2"`} {
		h.with("If-Match", tag).patch(b, `{"priority": 1}`).refused(batch.CodeInvalid, "If-Match")
	}
	staged := h.create(`{}`)
	h.post(staged+"/jobs", oneJob).is(200)
	h.patch(staged+"/jobs/1", `{"priority": 1}`).refused(batch.CodeNotFound)
}

func TestVersionsAndKeysGuardChanges(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(oneJobBatch)
		for _, path := range []string{b, b + "/jobs/1"} {
			h.get(path).with("ETag", `"1"`)
			guarded := h.with("If-Match", `"1"`)
			guarded.key("k").patch(path, `{"priority": 1}`).fresh().with("ETag", `"2"`)
			guarded.patch(path, `{"priority": 9}`).refused(batch.CodeStaleVersion, "version 2, not 1")
			h.with("If-Match", "2").patch(path, `{"priority": 0}`).with("ETag", `"3"`)
			h.with("If-Match", `W/"3"`).patch(path, `{"priority": 0}`).with("ETag", `"3"`)

			// A late repeat must not undo what came after it.
			guarded.key("k").patch(path, `{"priority": 1}`).replayed().has(`{"priority": 0, "version": 3}`)
			guarded.key("k").patch(path, `{"priority": 2}`).refused(batch.CodeKeyReused)
			h.with("If-Match", "*").patch(path, `{"priority": 4}`).has(`{"version": 4}`)

			via, won := h.spread(2), 0
			for _, r := range together(6, func(i int) *reply { return via(i).with("If-Match", "4").patch(path, object{"priority": 10 + i}) }) {
				if r.status == 200 {
					won++
				} else {
					r.refused(batch.CodeStaleVersion)
				}
			}
			if won != 1 {
				h.t.Errorf("%d changes of one version succeeded", won)
			}
		}
		h.startDriver(1)
		h.completed(b).has(`{"version": 5}`)
		h.get(b + "/jobs/1").has(`{"version": 5}`)
	})
}

func TestCancellingOneJobSparesTheOthers(t *testing.T) {
	each(t, func(h *harness) {
		r := h.startDriver(2)
		b := h.create(`{"jobs": [
			{"name": "a", "command": "hold", "always_run": true}, {"name": "b", "command": "hold"},
			{"command": "true", "after": ["a"]}, {"command": "true", "after": ["a"], "always_run": true},
			{"command": "true", "after": ["b"]}, {"command": "true", "after": ["b"]}]}`)
		r.await(b + "/jobs/1")
		spared := r.await(b + "/jobs/2")
		h.post(b+"/jobs/5/cancel", nil).fresh().has(`{"state": "Cancelled", "attempts": []}`)
		h.via(h.startServer()).post(b+"/jobs/1/cancel", nil).fresh()
		h.until(b+"/jobs/1", `{"state": "Cancelled"}`).has(`{"attempts": [{"outcome": "cancelled", "exit_code": null}]}`)
		h.post(b+"/jobs/1/cancel", nil).replayed()
		spared.exit(0)
		h.completed(b).has(`{"state": "cancelled", "cancel_requested": false}`)
		h.post(b+"/jobs/2/cancel", nil).has(`{"state": "Success"}`)
		h.wantStates(b, "Cancelled Success Cancelled Success Cancelled Success")
	})
}

func TestArchiveOnlyHidesACompleteBatch(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{"name": "old", "jobs": [{"command": "echo kept"}]}`)
		h.post(h.create(`{"name": "new"}`)+"/archive", nil).refused(batch.CodeNotComplete, "open")
		h.post(b+"/archive", nil).refused(batch.CodeNotComplete, "running")
		h.startDriver(1)
		h.completed(b)
		h.post(b+"/archive", nil).fresh().has(`{"archived": true, "state": "success"}`)
		h.post(b+"/archive", nil).replayed()
		h.get("/batches").lists("batches", "name", `["new"]`)
		h.get("/batches?archived").lists("batches", "name", `["old"]`)
		h.get(b+"/jobs/1/log").gives(200, "kept\n")

		h.post(b+"/jobs", oneJob).is(200)
		h.get("/batches").lists("batches", "name", `["new", "old"]`)
	})
}

func TestRerunTakesWhatDidNotSucceedAndItsDescendants(t *testing.T) {
	each(t, func(h *harness) {
		r := h.startDriver(1)
		b := h.create(`{"cancel_after_n_failures": 1, "jobs": [
			{"name": "passes", "command": "true"}, {"name": "flaky", "command": "hold", "after": ["passes"]},
			{"name": "child", "command": "true", "after": ["flaky"]}, {"name": "tidy", "command": "true", "after": ["child"], "always_run": true}]}`)
		flaky := r.await(b + "/jobs/2")
		h.key("k").post(b+"/rerun", nil).refused(batch.CodeNotComplete, "running")
		h.post(h.create(`{}`)+"/rerun", nil).refused(batch.CodeNotComplete, "open")
		flaky.exit(3)
		h.completed(b).has(`{"state": "failure", "cancel_requested": true}`)
		h.wantStates(b, "Success Failed Cancelled Success")

		h.key("k").post(b+"/rerun", nil).fresh().has(`{"n_rerun": 3, "state": "running", "cancel_requested": false, "ended_at": null}`)
		flaky = r.await(b + "/jobs/2")
		h.get(b + "/jobs/2").has(`{"exit_code": null, "attempts": [{"attempt": 1, "exit_code": 3}, {"attempt": 2, "state": "Running"}]}`)
		flaky.exit(0)
		h.completed(b).has(`{"state": "success"}`)
		h.key("k").post(b+"/rerun", nil).replayed().has(`{"n_rerun": 3}`)
		h.post(b+"/rerun", nil).fresh().has(`{"n_rerun": 0, "state": "success"}`)
		r.wantStarted("passes flaky tidy flaky child tidy")
	})
}
