package driver_test

import (
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/app"
)

func (h harness) setMaxRunning(id, n int64) {
	h.t.Helper()
	h.did(h.App.Change(ctx, h.admin, id, batch.Change{MaxRunning: &n}, app.Guard{}))
}

func TestAPriorityTakesEffectAtTheNextDispatch(t *testing.T) {
	each(t, func(h harness) {
		first := h.submit(`{"jobs": [{"command": "wait"}, {"command": "wait"}, {"command": "wait"}, {"command": "wait", "priority": 1}]}`)
		second := h.submit(`{"jobs": [{"command": "wait"}]}`)
		h.cores = 1
		h.drive()
		p := h.running(first, 4)
		h.did(h.App.Change(ctx, h.admin, second, batch.Change{Priority: new(1)}, app.Guard{}))
		h.did(h.App.ChangeJob(ctx, h.admin, first, 3, 5, app.Guard{}))
		h.did(h.App.ChangeJob(ctx, h.admin, first, 1, -5, app.Guard{}))
		for _, next := range []jobKey{{second, 1}, {first, 3}, {first, 2}, {first, 1}} {
			p.end(exit(0))
			p = h.running(next.batchID, next.jobID)
		}
	})
}

func TestCancelSparesAlwaysRun(t *testing.T) {
	each(t, func(h harness) {
		h.drive()
		id := h.submit(`{"max_running": 2, "jobs": [{"command": "wait", "retry": {"attempts": 5}}, {"command": "wait", "always_run": true},
			{"command": "true"}, {"command": "true", "parent_ids": [2]}, {"command": "true", "parent_ids": [4], "always_run": true}]}`)
		cancelled, spared := h.running(id, 1), h.running(id, 2)
		h.did(h.App.Cancel(ctx, h.admin, id))
		h.await(id, "Cancelled Running Cancelled Pending Pending")
		spared.end(exit(0))
		h.await(id, "Cancelled Success Cancelled Cancelled Success")
		h.wantStarts(id, 1, 2, 5)
		if <-cancelled.gone; cancelled.aborted {
			h.t.Errorf("a cancelled job got no grace period")
		}
	})
}

func TestAlwaysRunStartsBehindManyCancelledJobs(t *testing.T) {
	each(t, func(h harness) {
		id := h.submit(`{"jobs": [{"command": "true", "array": {"items": [{}%s]}}, {"command": "true", "always_run": true}]}`, strings.Repeat(",{}", 4499))
		h.stopHousekeeping()
		h.did(h.App.Cancel(ctx, h.admin, id))
		h.drive()
		h.probe()
		h.must(h.Housekeeper.RunBackgroundTasks(ctx))
		h.awaitCounts(id, batch.Counts{Cancelled: 4500, Success: 1})
		h.wantStarts(id, 4501)
	})
}

func TestCancelOneJob(t *testing.T) {
	each(t, func(h harness) {
		h.drive()
		id := h.submit(`{"jobs": [{"command": "wait", "always_run": true, "retry": {"attempts": 5}}, {"command": "wait"},
			{"command": "true", "parent_ids": [1]}, {"command": "true", "parent_ids": [2]}, {"command": "true", "parent_ids": [2]}]}`)
		h.running(id, 1)
		h.did(h.App.CancelJob(ctx, h.admin, id, 1))
		h.did(h.App.CancelJob(ctx, h.admin, id, 4))
		h.await(id, "Cancelled Running Cancelled Cancelled Pending")
		h.running(id, 2).end(exit(0))
		h.await(id, "Cancelled Success Cancelled Cancelled Success")
		h.wantStarts(id, 1, 2, 5)
	})
}

func TestARerunSentTwiceRunsOnce(t *testing.T) {
	each(t, func(h harness) {
		h.drive()
		id := h.submit(`{"jobs": [{"command": "true"}, {"command": "wait", "parent_ids": [1]}, {"command": "true", "parent_ids": [2]}]}`)
		rerun := func(replayed bool) {
			h.t.Helper()
			reply, err := h.App.Rerun(ctx, h.admin, id, "key")
			if h.must(err); reply.Replayed != replayed || reply.Body.NRerun != 2 {
				h.t.Errorf("the rerun is of %d jobs; replayed: %v", reply.Body.NRerun, reply.Replayed)
			}
		}
		_, err := h.App.Rerun(ctx, h.admin, id, "key")
		h.wantCode(err, batch.CodeNotComplete)
		h.running(id, 2).end(exit(1))
		h.await(id, "Success Failed Cancelled")
		rerun(false)
		rerun(true)
		h.await(id, "Success Running Pending")
		h.running(id, 2).end(exit(0))
		h.await(id, "Success Success Success")
		rerun(true)
		h.probe()
		h.wantStarts(id, 1, 2, 2, 3)

		neverCommitted := h.submit(`{}`)
		h.did(h.App.Cancel(ctx, h.admin, neverCommitted))
		_, err = h.App.Rerun(ctx, h.admin, neverCommitted, "")
		h.wantCode(err, batch.CodeBatchCancelled)
	})
}

func TestAReplacedSpecIsWhatRuns(t *testing.T) {
	each(t, func(h harness) {
		h.drive()
		id := h.submit(`{"jobs": [{"command": "false"}, {"command": "wait"}, {"command": "false", "parent_ids": [2]}]}`)
		h.await(id, "Failed Running Pending")
		_, err := h.App.Replace(ctx, id, 2, 1, h.bunch("", `{"command": "true"}`))
		h.wantCode(err, batch.CodeWrongState)
		h.did(h.App.Replace(ctx, id, 1, 1, h.bunch("", `{"command": "true"}`)))
		h.did(h.App.Replace(ctx, id, 3, 1, h.bunch("", `{"command": "wait", "resources": {"cpu": 3}}`)))
		h.running(id, 2).end(exit(0))
		p := h.running(id, 3)
		if p.end(exit(0)); p.Granted.CoresMcpu != 3000 {
			h.t.Errorf("the replacement was granted %+v", p.Granted)
		}
		h.await(id, "Failed Success Success")
		h.did(h.App.Rerun(ctx, h.admin, id, ""))
		h.await(id, "Success Success Success")
		h.wantStarts(id, 1, 1, 2, 3)
	})
}

func TestDeleteStopsEvenAlwaysRunAndFreesTheCores(t *testing.T) {
	each(t, func(h harness) {
		h.cores = 2
		h.drive()
		id := h.submit(`{"jobs": [{"command": "wait"}, {"command": "wait", "always_run": true, "array": {"count": 2}}]}`)
		h.running(id, 1)
		h.running(id, 2)
		h.did(h.App.Delete(ctx, h.admin, id))
		h.await(h.submit(`{"jobs": [{"command": "true", "resources": {"cpu": 2}}]}`), "Success")
		h.wantStarts(id, 1, 2)
	})
}

func TestCancellingAPendingJobKeepsItsDescendantsBehindItsAncestors(t *testing.T) {
	each(t, func(h harness) {
		h.drive()
		id := h.submit(`{"jobs": [{"command": "wait"}, {"command": "true", "parent_ids": [1]}, {"command": "true", "parent_ids": [2], "always_run": true}]}`)
		first := h.running(id, 1)
		h.did(h.App.CancelJob(ctx, h.admin, id, 2))
		h.probe()
		h.await(id, "Running Cancelled Pending")
		h.check()
		first.end(exit(0))
		h.await(id, "Success Cancelled Success")
	})
}

func TestARerunUsesTheRightsOfToday(t *testing.T) {
	each(t, func(h harness) {
		grant := batch.Grant{Kind: batch.GrantSecret, Name: "db"}
		h.did(h.App.SetGrant(ctx, h.admin, "default", grant, true))
		h.drive()
		id := h.submit(`{"jobs": [{"command": "false", "secrets": ["db"]}, {"command": "wait"}]}`)
		h.running(id, 2).end(exit(1))
		h.await(id, "Failed Failed")
		h.did(h.App.SetGrant(ctx, h.admin, "default", grant, false))
		h.did(h.App.ChangeUser(ctx, h.admin, "admin", batch.UserChange{CredentialsSecret: new("key")}))
		h.did(h.App.Rerun(ctx, h.admin, id, ""))
		h.await(id, "Error Running")
		want := batch.Secret{Name: "key", MountPath: batch.CredentialsPath}
		for _, granted := range []batch.Granted{h.running(id, 2).Granted, h.job(id, 2).Granted} {
			if len(granted.Secrets) != 1 || granted.Secrets[0] != want {
				h.t.Errorf("the secrets are %v, want %v", granted.Secrets, want)
			}
		}
		if got := h.job(id, 1).Attempts[1].Message; got != `the secret "db" is no longer granted to the project` {
			h.t.Errorf("the refused attempt says %q", got)
		}
	})
}

func TestAReplacementChangesThePriorityOnlyIfItsSpecDoes(t *testing.T) {
	each(t, func(h harness) {
		id := h.submit(`{"jobs": [{"command": "false", "priority": 1}]}`)
		h.did(h.App.ChangeJob(ctx, h.admin, id, 1, 50, app.Guard{}))
		for _, c := range []struct{ sent, want int }{{1, 50}, {2, 2}} {
			h.did(h.App.Replace(ctx, id, 1, 0, h.bunch("", `{"command": "true", "priority": %d}`, c.sent)))
			if got := h.job(id, 1).Priority; got != c.want {
				h.t.Errorf("after a spec with priority %d the job has %d, want %d", c.sent, got, c.want)
			}
		}
	})
}
