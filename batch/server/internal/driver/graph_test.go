package driver_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

func TestACommitWakesTheDriver(t *testing.T) {
	each(t, func(h harness) {
		h.driverConfig.Poll = time.Hour
		h.drive()
		h.probe() // by now the look that a driver takes at its start is over
		id := h.submit(`{"jobs": [{"command": "true"}, {"command": "true", "parent_ids": [1]}]}`)
		h.await(id, "Success Success")
		h.did(h.App.Add(ctx, id, 0, h.bunch("", `{"command": "true"}`)))
		h.await(id, "Success Success Success")
		h.did(h.App.Commit(ctx, h.admin, id, h.stage(id, `"command": "wait"`), nil))
		h.running(id, 4)
		h.did(h.App.Cancel(ctx, h.admin, id))
		h.await(id, "Success Success Success Cancelled")
	})
}

func TestAFailureCascadesButSparesAlwaysRun(t *testing.T) {
	each(t, func(h harness) {
		h.drive()
		id := h.submit(`{"jobs": [{"command": "false"}, {"command": "wait"},
			{"command": "true", "parent_ids": [1, 2]}, {"command": "true", "parent_ids": [3]},
			{"command": "true", "parent_ids": [4], "always_run": true}, {"command": "true", "parent_ids": [5]}]}`)
		h.await(id, "Failed Running Pending Pending Pending Pending")
		h.probe()
		h.wantWaiting(id, 3, batch.WaitingForParents)
		h.running(id, 2).end(exit(0))
		h.await(id, "Failed Success Cancelled Cancelled Success Success")
		h.wantStarts(id, 1, 2, 5, 6)
		if b := h.batch(id); b.State != batch.StateFailure || b.EndedAt == nil {
			h.t.Errorf("the batch is %s and ended at %v", b.State, b.EndedAt)
		}
	})
}

func TestAParentInAnEarlierUpdate(t *testing.T) {
	each(t, func(h harness) {
		h.drive()
		for code, want := range []string{"Success Success", "Failed Cancelled"} {
			for _, ends := range []string{"before the upload", "before the commit", "with the commit", "after the commit"} {
				id := h.submit(`{"name": %q, "jobs": [{"command": "wait"}]}`, ends)
				parent := h.running(id, 1)
				endIf := func(now string) {
					if ends == now {
						parent.end(exit(code))
						eventually(h, "whether the parent has ended", true, func() bool { return h.job(id, 1).State.Ended() })
					}
				}
				endIf("before the upload")
				update := h.stage(id, `"command": "true", "parent_ids": [1]`)
				endIf("before the commit")
				if ends == "with the commit" {
					parent.result <- exit(code)
				}
				h.did(h.App.Commit(ctx, h.admin, id, update, nil))
				endIf("after the commit")
				h.await(id, want)
				h.wantStarts(id, []int64{1, 2}[:2-code]...)
			}
		}
	})
}

func TestStagedJobsNeverRun(t *testing.T) {
	each(t, func(h harness) {
		h.drive()
		open := h.submit(`{}`)
		h.did(h.App.Add(ctx, open, 0, h.bunch("", `{"command": "true"}`)))
		id := h.submit(`{"jobs": [{"command": "true"}]}`)
		kept := h.stage(id, `"command": "true", "priority": 100`)
		h.stage(id, `"command": "true", "always_run": true`)
		h.did(h.App.Add(ctx, id, 0, h.bunch("", `{"command": "true"}`)))
		h.await(id, "Success Success")
		h.probe()
		h.wantStarts(open)
		h.wantStarts(id, 1, 4)

		h.did(h.App.Commit(ctx, h.admin, id, kept, nil))
		h.did(h.App.Add(ctx, id, 0, h.bunch("", `{"command": "wait"} {"command": "true", "always_run": true, "parent_ids": [5]}`)))
		h.await(id, "Success Success Success Running Pending")
		h.running(id, 5)
		h.did(h.App.Cancel(ctx, h.admin, id))
		h.await(id, "Success Success Success Cancelled Success")
		h.wantStarts(id, 1, 2, 4, 5, 6)
	})
}

func TestClientsAddWhileJobsFinish(t *testing.T) {
	each(t, func(h harness) {
		const clients = 16
		adds := sized(10, 2)
		h.drive()
		id := h.submit(`{"jobs": [{"command": "true"}]}`)
		var wg sync.WaitGroup
		for range clients {
			wg.Go(func() {
				for i, parent := 0, int64(1); i < adds; i++ {
					reply, err := h.App.Add(ctx, id, 0, h.bunch("", `{"command": "true", "array": {"count": 3}, "parent_ids": [%d]}`, parent))
					if err != nil {
						h.t.Errorf("adding: %v", err)
						return
					}
					parent = reply.Body.StartJobID
				}
			})
		}
		wg.Wait()
		total := int64(1 + 3*clients*adds)
		h.awaitCounts(id, batch.Counts{Success: total})
		h.wantStarts(id, upTo(total)...)
	})
}

func upTo(n int64) []int64 { return slices.Collect(idset.Set{{First: 1, Last: n}}.All()) }

func TestTheJobThatFollowsManyOthers(t *testing.T) {
	each(t, func(h harness) {
		n := int64(sized(50_000, 2500))
		h.drive()
		id := h.submit(`{"jobs": [{"name": "part", "command": "true", "array": {"count": %d}},
			{"name": "part", "command": "wait"}, {"command": "true", "after": ["part"]}]}`, n-1)
		h.awaitCounts(id, batch.Counts{Success: n - 1, Running: 1, Pending: 1})
		h.running(id, n).end(exit(0))
		h.awaitCounts(id, batch.Counts{Success: n + 1})
		started := h.started(id)
		if last := started[len(started)-1]; last != n+1 || !slices.Equal(slices.Sorted(slices.Values(started)), upTo(n+1)) {
			h.t.Errorf("%d attempts started and job %d was the last; want one for each of %d jobs", len(started), last, n+1)
		}
	})
}

func TestMemoryGrowsOnlyAfterAnOutOfMemoryKill(t *testing.T) {
	each(t, func(h harness) {
		h.drive()
		for _, c := range []struct {
			retry   string
			results []lifecycle.Result
			gi      []int64
		}{
			{``, []lifecycle.Result{outOfMemory, lostWorker, outOfMemory, outOfMemory}, []int64{1, 2, 2, 4}},
			{``, []lifecycle.Result{exit(1)}, []int64{1}},
			{`, "attempts": 3`, []lifecycle.Result{exit(1), exit(1), exit(1)}, []int64{1, 1, 1}},
		} {
			id := h.submit(`{"jobs": [{"command": "wait", "resources": {"memory": "1Gi"}, "retry": {"memory_factor": 2, "max_memory": "4Gi"%s}}]}`, c.retry)
			var given, recorded []int64
			for _, result := range c.results {
				p := h.running(id, 1)
				given = append(given, p.Granted.MemoryBytes>>30)
				p.end(result)
			}
			h.await(id, "Failed")
			for _, a := range h.job(id, 1).Attempts {
				recorded = append(recorded, a.MemoryBytes>>30)
			}
			if !slices.Equal(given, c.gi) || !slices.Equal(recorded, c.gi) {
				h.t.Errorf("the attempts got %v Gi and show %v, want %v", given, recorded, c.gi)
			}
		}
	})
}

func TestABackoffOutlastsARestart(t *testing.T) {
	each(t, func(h harness) {
		h.driverConfig.Backoff, h.driverConfig.MaxBackoff = time.Hour, 24*time.Hour
		kill := h.driveToKill("a")
		id := h.submit(`{"jobs": [{"command": "false", "retry": {"attempts": 3}}]}`)
		for i, backoff := range []time.Duration{time.Hour, 2 * time.Hour} {
			eventually(h, "the number of ended attempts", i+1, func() (n int) {
				if job := h.job(id, 1); job.State == batch.Ready {
					n = len(job.Attempts)
				}
				return n
			})
			kill()
			kill = h.driveToKill("a")
			h.Advance(backoff - 20*time.Minute)
			h.probe()
			h.probe() // this one took a poll that began after the clock had moved
			h.wantWaiting(id, 1, batch.WaitingForBackoff)
			h.wantStarts(id, slices.Repeat([]int64{1}, i+1)...)
			h.Advance(20 * time.Minute)
		}
		h.await(id, "Failed")
		h.wantOutcomes(id, 1, "exited exited exited")
	})
}

func TestMaxRunning(t *testing.T) {
	each(t, func(h harness) {
		h.drive()
		id := h.submit(`{"max_running": 2, "jobs": [{"command": "wait", "array": {"count": 6}}]}`)
		h.probe()
		h.await(id, "Running Running Ready Ready Ready Ready")
		h.wantWaiting(id, 3, batch.WaitingForMaxRunning)
		h.running(id, 1).end(exit(0))
		h.await(id, "Success Running Running Ready Ready Ready")
		h.setMaxRunning(id, 3)
		h.await(id, "Success Running Running Running Ready Ready")
		h.setMaxRunning(id, 1)
		h.running(id, 2).end(exit(0))
		h.running(id, 3).end(exit(0))
		h.await(id, "Success Success Success Running Ready Ready")
		h.running(id, 4).end(exit(0))
		h.await(id, "Success Success Success Success Running Ready")
	})
}

func TestCancelAfterNFailures(t *testing.T) {
	each(t, func(h harness) {
		h.drive()
		id := h.submit(`{"cancel_after_n_failures": 2, "max_running": 2, "jobs": [{"command": "wait", "array": {"count": 4}}, {"command": "true", "always_run": true}]}`)
		h.running(id, 1).end(exit(1))
		h.running(id, 3)
		h.running(id, 2).end(lifecycle.Result{Outcome: batch.OutcomeTimedOut})
		h.await(id, "Failed Error Cancelled Cancelled Success")
		h.wantStarts(id, 1, 2, 3, 5)

		// A rerun clears the count, so one more failure is not too many.
		h.did(h.App.Rerun(ctx, h.admin, id, ""))
		for i, code := range []int{1, 0, 0, 0} {
			h.running(id, int64(i+1)).end(exit(code))
		}
		h.await(id, "Failed Success Success Success Success")
	})
}

func TestUsersShareTheExecutor(t *testing.T) {
	each(t, func(h harness) {
		h.did(h.App.CreateUser(ctx, h.admin, batch.NewUser{Name: "bo", Projects: []string{"default"}}, ""))
		token, err := h.App.RecoverToken(ctx, "bo")
		h.must(err)
		const body = `{"jobs": [{"command": "wait", "array": {"count": 9}}]}`
		first := h.submit(body)
		second, err := h.create(h.SignIn(token), "", body)
		h.must(err)
		h.cores = 4
		h.drive()
		for id, want := range map[int64]string{first: "admin default true", second.Body.ID: "bo default false"} {
			h.awaitCounts(id, batch.Counts{Running: 2, Ready: 7})
			h.wantWaiting(id, 3, batch.WaitingForCapacity)
			if p := h.running(id, 1); fmt.Sprint(p.User, " ", p.Project, " ", p.Admin) != want {
				h.t.Errorf("a job runs as %+v, want %s", p.Attempt, want)
			}
		}
	})
}
