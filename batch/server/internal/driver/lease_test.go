package driver_test

import (
	"errors"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
	"example.com/sheaf/db/dbtest"
)

const waitThenTrue = `{"jobs": [{"command": "wait"}, {"command": "true", "parent_ids": [1]}]}`

func (h harness) awaitLeader(executorID string) {
	h.t.Helper()
	eventually(h, "the leader", executorID, func() string { return h.lease().Holder })
}

func (h harness) awaitRenewals(n int) {
	h.t.Helper()
	for range n {
		last := h.lease().RenewedAt
		eventually(h, "whether the lease was renewed", true, func() bool { return !h.lease().RenewedAt.Equal(last) })
	}
}

func TestOneOfTwoDriversLeads(t *testing.T) {
	each(t, func(h harness) {
		servers := map[string]*server{"a": h.startServer(h.DatabaseURL), "b": h.startServer(h.DatabaseURL)}
		for id, s := range servers {
			h.driveOn(s, id)
		}
		id := h.submit(`{"jobs": [{"command": "true", "array": {"count": 100}}]}`)
		h.awaitCounts(id, batch.Counts{Success: 100})
		h.wantStarts(id, upTo(100)...)
		first := h.lease()
		if first.Epoch != 1 {
			h.t.Errorf("the lease was taken %d times", first.Epoch)
		}
		// The TTL is longer than the test's timeout, so only a lease that was given up will do.
		servers[first.Holder].stopDriver()
		h.probe()
		if next := h.lease(); next.Holder == first.Holder || next.Epoch != 2 {
			h.t.Errorf("the lease went from %+v to %+v", first, next)
		}
	})
}

func TestARivalTakesOverFromASilentLeader(t *testing.T) {
	each(t, func(h harness) {
		kill := h.driveToKill("a")
		id := h.submit(waitThenTrue)
		h.running(id, 1)
		h.drive()
		kill()
		const ttl = 700 * time.Millisecond
		lastRenewal := time.Now()
		h.must(h.DB.RenewLease(ctx, h.lease().Epoch, ttl))
		h.awaitLeader("own")
		if silence := time.Since(lastRenewal); silence < ttl {
			h.t.Errorf("the lease was taken after %v of its %v", silence, ttl)
		}
		h.running(id, 1).end(exit(0))
		h.await(id, "Success Success")
		h.wantOutcomes(id, 1, "lost exited")
	})
}

func TestTheFenceRefusesADeposedLeader(t *testing.T) {
	each(t, func(h harness) {
		h.drive()
		id := h.submit(`{"jobs": [{"command": "wait"}, {"command": "wait"}, {"command": "true", "parent_ids": [1]}]}`)
		finishing, bystander, old := h.running(id, 1), h.running(id, 2), h.lease()
		epoch, err := h.DB.TakeLease(ctx, old, db.LeaseHolder{ID: "rival"}, time.Hour)
		h.must(err)
		if _, err := h.DB.TakeLease(ctx, old, db.LeaseHolder{ID: "late"}, time.Hour); !errors.Is(err, db.ErrNotLeader) {
			h.t.Errorf("taking a lease that has moved on gave %v", err)
		}
		finishing.result <- exit(0)
		h.awaitIdle()
		if <-bystander.gone; !bystander.aborted {
			h.t.Errorf("a deposed leader gave its job a grace period")
		}
		h.stopDriver()
		if states, l := h.states(id), h.lease(); states != "Running Running Pending" || l.Holder != "rival" {
			h.t.Fatalf("the deposed leader left the jobs %s and the lease %+v", states, l)
		}

		h.must(h.DB.ReleaseLease(ctx, epoch))
		h.drive()
		h.running(id, 1).end(exit(0))
		h.await(id, "Success Running Success")
		h.wantOutcomes(id, 1, "lost exited")
	})
}

func TestTwinsDoNotTakeTheLeaseInTurns(t *testing.T) {
	each(t, func(h harness) {
		h.drive()
		id := h.submit(waitThenTrue)
		h.running(id, 1)
		epoch, err := h.DB.TakeLease(ctx, h.lease(), db.LeaseHolder{ID: "own"}, time.Hour)
		h.must(err)
		h.submit(waitThenTrue) // so that it meets the fence
		h.awaitIdle()
		time.Sleep(200 * time.Millisecond) // time for it to go wrong
		if l := h.lease(); l.Epoch != epoch {
			h.t.Errorf("a deposed leader took the lease back from a live one with its id: %+v", l)
		}
	})
}

func TestALeaderCutOffFromMySQLKillsItsAttempts(t *testing.T) {
	t.Parallel()
	h := newHarness(t, dbtest.MySQLURL(t))
	p := h.startProxy()
	h.driverConfig.LeaseTTL = 2 * time.Second
	h.driveOn(h.startServer(p.url), "a")
	id := h.submit(waitThenTrue)
	first := h.running(id, 1)
	p.cut.Store(true)
	h.awaitIdle()
	if <-first.gone; !first.aborted {
		t.Error("the attempt got a grace period, in which a rival could have started it again")
	}
	p.cut.Store(false)
	// On a busy machine so short a lease may lapse again, and cost further attempts.
	eventually(h, "the jobs", "Success Success", func() string {
		if retry := h.process(id, 1); retry != nil {
			retry.end(exit(0))
		}
		return h.states(id)
	})
	if attempts := h.job(id, 1).Attempts; attempts[0].Outcome != batch.OutcomeLost {
		t.Errorf("the attempts are %+v, want the first lost", attempts)
	}
}

func TestARoundWhoseCommitGoesUnanswered(t *testing.T) {
	t.Parallel()
	h := newHarness(t, dbtest.MySQLURL(t))
	p := h.startProxy()
	h.priceByTheDay()
	h.driverConfig.Backoff = 0
	h.driveOn(h.startServer(p.url), "a")

	p.loseReplies.Store(1) // of a round that only starts a job
	id := h.submit(`{"jobs": [{"command": "wait", "retry": {"attempts": 2}}, {"command": "wait", "parent_ids": [1]}, {"command": "true", "parent_ids": [2]}]}`)
	first := h.running(id, 1)
	h.Advance(day)
	p.loseReplies.Add(1) // of one that records an attempt and starts the same job again
	first.end(exit(1))
	second := h.running(id, 1)
	p.loseCommits.Store(1)
	p.loseReplies.Add(1) // of one that fails for real, and then releases and starts a child
	second.end(exit(0))
	h.running(id, 2).end(exit(0))

	h.await(id, "Success Success Success")
	h.wantStarts(id, 1, 1, 2, 3)
	h.wantOutcomes(id, 1, "exited exited")
	h.wantOutcomes(id, 2, "exited")
	h.awaitCost("what was spent", 1, h.spent)
	if left := p.loseCommits.Load() + p.loseReplies.Load(); left != 0 {
		t.Errorf("%d faults never happened", left)
	}
}

func TestShutdownRecordsItsAttemptsAsLost(t *testing.T) {
	each(t, func(h harness) {
		h.drive()
		id := h.submit(waitThenTrue)
		p := h.running(id, 1)
		h.stopDriver()
		if states, l := h.states(id), h.lease(); states != "Ready Pending" || l.Holder != "" || len(h.processes()) > 0 || p.aborted {
			h.t.Fatalf("a shutdown left the jobs %s and the lease %+v; aborted: %v", states, l, p.aborted)
		}
		h.wantWaiting(id, 1, batch.WaitingForExecutor)
		h.driveOn(h.server, "another")
		h.running(id, 1).end(exit(0))
		h.await(id, "Success Success")
		h.wantOutcomes(id, 1, "lost exited")
	})
}

func TestNothingStartsWhilePaused(t *testing.T) {
	each(t, func(h harness) {
		h.driverConfig.LeaseTTL = 2 * time.Second // a leader learns of a pause when it renews
		h.drive()
		h.probe()
		h.must(h.DB.SetPaused(ctx, true))
		h.awaitRenewals(3)
		id := h.submit(`{"jobs": [{"command": "true"}]}`)
		h.awaitRenewals(1)
		h.wantWaiting(id, 1, batch.WaitingForResume)

		h.stopDriver()
		h.drive()
		time.Sleep(h.driverConfig.LeaseTTL / 5) // time for it to go wrong
		if l := h.lease(); l.Holder != "" {
			h.t.Errorf("a driver took the lease during a pause: %+v", l)
		}
		h.wantStarts(id)
		h.must(h.DB.SetPaused(ctx, false))
		h.await(id, "Success")
	})
}

func TestALongRoundDoesNotHoldUpTheLease(t *testing.T) {
	t.Parallel()
	h := newHarness(t, dbtest.MySQLURL(t))
	epoch, err := h.DB.TakeLease(ctx, h.lease(), db.LeaseHolder{ID: "a"}, time.Minute)
	h.must(err)
	h.must(h.DB.InRound(ctx, epoch, func(*db.Round) error { return h.DB.RenewLease(ctx, epoch, time.Minute) }))
}
