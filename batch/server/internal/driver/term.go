package driver

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// billingInterval is how stale the cost of running jobs may be, and so how far a project can overspend.
const billingInterval = time.Second

// term is one spell of leading. The goroutine in lead owns its fields; attempts report through ended.
// The database has the truth, and after any error that might have hidden a commit the term reads it again.
type term struct {
	*lease
	scheduler *scheduler
	specs     *attemptio.SpecReader
	// live has the attempts that have not ended, by batch and job.
	live  map[int64]map[int64]*attempt
	nLive int
	// services has those of them that are services, by batch, and idleSince when a batch last ran anything else.
	services  map[int64][]*attempt
	idleSince map[int64]time.Time
	runners   runners
	// planned is the workers of a plan that has yet to be taken in.
	planned   atomic.Pointer[map[string]int64]
	dividedAt time.Time
	// endings have yet to be recorded.
	endings []db.EndedAttempt
	ended   chan report
	workers sync.WaitGroup

	// recovered is true once what earlier leaders left running has been dealt with.
	recovered, inSync, stopping bool
	// due is true if a round might achieve something.
	due      bool
	billedAt time.Time
	// billInRound asks the next round to record running costs, even if its own endings are free.
	billInRound bool
	// damaged batches are left alone, so that they do not fail the rounds of all others.
	damaged map[int64]bool
}

func (d *Driver) newTerm(l *lease) *term {
	return &term{
		lease: l, scheduler: d.newScheduler(), specs: d.service.NewSpecReader(d.machine),
		live: map[int64]map[int64]*attempt{}, ended: make(chan report, mostJobsPerRound), damaged: map[int64]bool{},
		services: map[int64][]*attempt{}, idleSince: map[int64]time.Time{},
	}
}

// lead returns when the lease is lost, or ctx has ended, and no attempt is left.
func (t *term) lead(ctx context.Context) {
	t.workers.Go(t.keep)
	var obtained func(string) (int64, bool)
	if t.info.PoolsBoundCapacity() {
		obtained = t.info.Pools.Workers
	}
	if t.info.AttemptsOutliveServer() {
		t.workers.Go(func() { t.info.Durable.Lead(t.held, t.db.Running) })
	}
	t.admit(nil)
	t.workers.Go(func() { t.planner.Run(t.held, obtained, func(workers map[string]int64) { t.planned.Store(&workers) }) })
	defer t.release()
	defer t.workers.Wait()
	defer t.end()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(t.config.StopTimeout, t.end) })()
	poll := time.NewTicker(t.config.Poll)
	defer poll.Stop()
	for woken, polled := true, true; t.held.Err() == nil; woken, polled = t.wait(ctx, poll.C) {
		if err := t.noteLoss(t.step(woken, polled)); err != nil && t.held.Err() == nil {
			t.inSync = false
			t.log.Warn("the driver met an error, and will try again", "error", err)
			if t.mayLeave() {
				return // the next leader will retry what could not be recorded
			}
			pause(t.held, min(t.config.Lease/renewalsPerTerm, time.Second))
		}
		if t.mayLeave() && len(t.endings) == 0 {
			return
		}
	}
}

func (t *term) mayLeave() bool { return t.stopping && (t.nLive == 0 || t.info.AttemptsOutliveServer()) }

// wait returns when there is something to do, with all that has happened meanwhile taken in.
func (t *term) wait(ctx context.Context, poll <-chan time.Time) (woken, polled bool) {
	shutdown := ctx.Done()
	if t.stopping {
		shutdown = nil
	}
	note := func(r report) {
		t.forget(r.RunningAttempt)
		if !r.left {
			t.endings, t.due = append(t.endings, r.EndedAttempt), true
		}
	}
	if t.inSync && (!t.due || !t.canRound()) {
		select {
		case e := <-t.ended:
			note(e)
		case <-t.db.DriverWoken():
			woken = true
		case <-poll:
			polled = true
		case <-shutdown:
		case <-t.held.Done():
		}
	}
	for len(t.endings) < 2*mostJobsPerRound && len(t.ended) > 0 {
		note(<-t.ended)
	}
	t.awaitCompany(note)
	select {
	case <-t.db.DriverWoken():
		woken = true
	case <-poll:
		polled = true
	default:
	}
	if !t.stopping && ctx.Err() != nil {
		t.stopping = true
		for batchID := range t.live {
			t.stop(batchID, executor.ErrShutdown, func(*attempt) bool { return !t.info.AttemptsOutliveServer() })
		}
	}
	return woken, polled
}

func (t *term) mayStart() bool { return !t.stopping && !t.paused.Load() && t.trust().Err() == nil }

func (t *term) canRound() bool { return len(t.endings) > 0 || t.mayStart() && t.scheduler.hasWork() }

func (t *term) step(woken, polled bool) error {
	if !t.inSync {
		if err := t.sync(); err != nil {
			return err
		}
	}
	if polled {
		if workers := t.planned.Swap(nil); workers != nil {
			t.admit(*workers)
		}
		if err := errors.Join(t.db.EndBackoffs(t.held), t.bill(), t.divide(), t.tendServices()); err != nil {
			return err
		}
	}
	for more := woken || polled; more; {
		standings, again, err := t.db.TakeWakeups(t.held, t.epoch)
		if err != nil {
			return err
		}
		for _, s := range standings {
			t.heed(s)
		}
		more = again
	}
	if t.due && t.canRound() {
		return t.round()
	}
	return nil
}

// heed brings the queue, and what runs, in line with a batch's standing.
func (t *term) heed(s db.BatchSnapshot) {
	t.due = true
	t.requeue(s)
	cancel := s.Cancel()
	if cancel != lifecycle.NoCancel {
		t.stop(s.BatchID, executor.ErrCancelled, func(a *attempt) bool { return cancel.Covers(a.AlwaysRun) })
	}
	for _, jobID := range s.Stopping {
		if a := t.live[s.BatchID][jobID]; a != nil {
			a.stop(executor.ErrCancelled)
		}
	}
}

func (t *term) requeue(s db.BatchSnapshot) {
	if s.HasReady && !s.Deleted && !t.damaged[s.BatchID] {
		t.scheduler.enqueue(queued{s.BatchID, s.UserID, s.Priority, s.ProjectID})
	} else {
		t.scheduler.dequeue(s.BatchID)
	}
}

// sync reads every active batch. A running attempt that the term does not know was, on the first
// call, left by an earlier leader; later, it is a claim of ours whose commit went
// unanswered, and has yet to start.
func (t *term) sync() error {
	if err := t.db.AwaitRounds(t.held, t.epoch); err != nil {
		return err
	}
	standings, err := t.db.ActiveBatches(t.held)
	if err != nil {
		return err
	}
	type attemptID struct {
		batchID, jobID int64
		number         int
	}
	ended, active := map[attemptID]bool{}, map[int64]bool{}
	for _, e := range t.endings {
		ended[attemptID{e.BatchID, e.JobID, e.Number}] = true
	}
	for _, s := range standings {
		active[s.BatchID] = true
		if s.Running && !t.damaged[s.BatchID] {
			claims, err := t.db.RunningAttempts(t.held, s.BatchID)
			if err != nil && !t.quarantine(s.BatchID, err) {
				return err
			}
			var unknown []db.RunningAttempt
			for _, c := range claims {
				if t.live[c.BatchID][c.JobID] == nil && !ended[attemptID{c.BatchID, c.JobID, c.Number}] {
					unknown = append(unknown, c)
				}
			}
			t.launch(unknown, !t.recovered)
		}
		t.heed(s)
	}
	for batchID := range t.live {
		if !active[batchID] {
			t.heed(db.BatchSnapshot{BatchID: batchID, Deleted: true})
		}
	}
	t.recovered, t.inSync, t.due = true, true, true
	return nil
}

// quarantine sets a batch aside if err says that its rows are damaged.
func (t *term) quarantine(batchID int64, err error) bool {
	if batch.CodeOf(err) != batch.CodeDamaged {
		return false
	}
	t.log.Error("the driver is leaving a damaged batch alone", "batch", batchID, "error", err)
	t.damaged[batchID] = true
	t.scheduler.dequeue(batchID)
	return true
}

// round records the endings and starts what fits, in one transaction.
func (t *term) round() error {
	byBatch, priced := map[int64][]db.EndedAttempt{}, t.billInRound
	for _, e := range t.endings {
		if !t.damaged[e.BatchID] {
			byBatch[e.BatchID], priced = append(byBatch[e.BatchID], e), priced || e.Cost > 0
		}
	}
	var chosen choice
	var claims [][]db.RunningAttempt
	var current int64 // the batch to blame for an error
	// A renewal may end the bar before the round does, and another round is due all the same.
	var barred bool
	err := t.db.Dispatch(t.held, t.epoch, func(r *db.Round) (err error) {
		chosen, claims = choice{}, nil
		for current = range byBatch {
			if err := r.Finish(current, byBatch[current]); err != nil {
				return err
			}
			// If the round fails, sync puts the queue right.
			standing, err := r.Snapshot(current)
			if err != nil {
				return err
			}
			t.requeue(standing)
		}
		if priced {
			if err := r.SetRunningCost(t.runningCosts(byBatch)); err != nil {
				return err
			}
		}
		barred = !t.mayStart()
		if barred {
			return nil
		}
		chosen, err = t.scheduler.choose(func(batchID int64, limit int, skip db.Skip) ([]db.Candidate, error) {
			current = batchID
			return r.Peek(batchID, limit, skip)
		})
		for i := 0; i < len(chosen.starts) && err == nil; i++ {
			claims = append(claims, nil)
			claims[i], err = r.Start(chosen.starts[i].batchID, chosen.starts[i].jobIDs)
		}
		return err
	})
	if err != nil {
		t.quarantine(current, err)
		return err
	}
	for _, e := range t.endings {
		t.releaseFromCluster(e.ID())
	}
	t.endings, t.billInRound, t.due = nil, false, chosen.cutShort || barred
	t.scheduler.settle(chosen)
	for _, some := range claims {
		t.launch(some, false)
	}
	if priced {
		return t.db.CancelOverBudget(t.held)
	}
	return nil
}

// runningCosts sums what the live attempts have cost so far. The batches of ended have an entry too.
func (t *term) runningCosts(ended map[int64][]db.EndedAttempt) (byBatch, byProject map[int64]float64) {
	byBatch, byProject = map[int64]float64{}, map[int64]float64{}
	for batchID := range ended {
		byBatch[batchID] = 0
	}
	now := t.db.Now()
	for batchID, attempts := range t.live {
		for _, a := range attempts {
			until := cmp.Or(a.endedAt.Load(), &now)
			cost := t.cost(a.Shape, until.Sub(time.UnixMilli(a.StartedAt)))
			if a.supervisor != nil {
				cost = a.supervisor.cost(now)
			}
			if cost > 0 && !a.lost {
				byBatch[batchID] += cost
				byProject[a.ProjectID] += cost
			}
		}
	}
	return byBatch, byProject
}

// bill records the cost of running jobs now and then, and applies the spending limits.
func (t *term) bill() error {
	if time.Since(t.billedAt) < billingInterval {
		return nil
	}
	first := t.billedAt.IsZero() // clears what an earlier leader left
	switch byBatch, byProject := t.runningCosts(nil); {
	case !first && len(byBatch) == 0:
	case len(t.endings) > 0:
		t.billInRound = true // until they are recorded, the endings would be in neither sum
	default:
		if err := t.db.Dispatch(t.held, t.epoch, func(r *db.Round) error { return r.SetRunningCost(byBatch, byProject) }); err != nil {
			return err
		}
	}
	t.billedAt = time.Now()
	return t.db.CancelOverBudget(t.held)
}
