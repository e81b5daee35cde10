package driver

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/schedule"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// leaderSession is one spell of leading, from taking the lease to losing or releasing it.
//
// The goroutine in lead owns the fields that change, unless their comments say otherwise. Each attempt
// has a goroutine of its own, which reports back through a channel. The database has the truth, and
// after any error that might have hidden a commit the session reads it again.
type leaderSession struct {
	*lease
	scheduler *schedule.Scheduler
	// specs and owners are safe for concurrent use.
	specs  *attemptio.SpecReader
	owners ownerCache
	// shutdown closes when the server is told to stop. The loop sets shuttingDown once it has noticed.
	shutdown <-chan struct{}
	// backoff is safe for concurrent use.
	backoff dispatchBackoff
	// goroutines has all that the session has started.
	goroutines sync.WaitGroup

	// running has the attempts that have not ended, by batch and job, and nRunning counts them.
	running  map[int64]map[int64]*attempt
	nRunning int
	// services has those of them that are services, by batch.
	services map[int64][]*attempt
	// idleSince has the batches that run nothing but ready services, and since when.
	idleSince map[int64]time.Time
	reports   chan report
	// endings have been reported, and have yet to be recorded.
	endings []db.EndedAttempt
	// backfill is that of the latest choice, or what the last leader stored. It outlasts a round that fails,
	// whose attempts may turn out to have started.
	backfill schedule.Backfill
	// damaged batches are left alone, so that they do not fail the rounds of all others.
	damaged map[int64]bool

	// recovered is true once what earlier leaders left running has been dealt with.
	recovered bool
	// inSync is false until the database has been read, and again after an error.
	inSync       bool
	shuttingDown bool
	// roundDue is true if a round might achieve something.
	roundDue bool

	// plannedWorkers is from a capacity plan that the scheduler has yet to be told of. The planner writes it.
	plannedWorkers atomic.Pointer[map[string]int64]
	allocatedAt    time.Time
	billedAt       time.Time
	// billInRound asks the next round to record running costs, even if its own endings cost nothing.
	billInRound bool
}

func newLeaderSession(taken *lease) *leaderSession {
	return &leaderSession{
		lease:     taken,
		scheduler: taken.newScheduler(),
		specs:     taken.store.NewSpecReader(taken.machine),
		running:   map[int64]map[int64]*attempt{},
		services:  map[int64][]*attempt{},
		idleSince: map[int64]time.Time{},
		reports:   make(chan report, schedule.MaxJobsPerPass),
		damaged:   map[int64]bool{},
	}
}

func (d *Driver) newScheduler() *schedule.Scheduler {
	if d.info.PoolsBoundCapacity() {
		return schedule.ForCluster(d.config.Pools)
	}
	machine := schedule.Resources{Mcpu: d.info.Mcpu, Memory: d.info.MemoryBytes, GPUs: int64(d.info.GPUs)}
	return schedule.ForMachine(d.config.Pools, machine, d.info.MostAttempts)
}

// lead returns when the lease is lost or ctx has ended, and none of the session's goroutines is left.
func (s *leaderSession) lead(ctx context.Context) {
	s.shutdown = ctx.Done()
	s.goroutines.Go(s.keepRenewing)
	s.goroutines.Go(s.keepCheckingTrust)
	s.goroutines.Go(s.planCapacity)
	if s.info.AttemptsOutliveServer() {
		s.goroutines.Go(func() { s.info.Durable.Lead(s.leaseCtx, s.db.Running) })
	}
	// These are deferred so that even a panic stops the attempts and frees the lease. They run from the last up.
	defer s.releaseLease()
	defer s.goroutines.Wait()
	defer s.endLease()
	// A shutdown that takes too long is cut short by giving up the lease.
	stopWatching := context.AfterFunc(ctx, func() { time.AfterFunc(s.config.StopTimeout, s.endLease) })
	defer stopWatching()
	s.loop(ctx)
}

// triggers is why the loop takes a step, beside reports from attempts.
type triggers struct {
	// woken is true if this server has changed a batch in a way that concerns the driver.
	woken bool
	// polled is true if the poll interval has passed.
	polled bool
}

func (s *leaderSession) loop(ctx context.Context) {
	poll := time.NewTicker(s.config.Poll)
	defer poll.Stop()
	due := triggers{woken: true, polled: true}
	for s.leaseCtx.Err() == nil {
		err := s.step(due)
		s.endLeaseIfLost(err)
		if err != nil && s.leaseCtx.Err() == nil {
			s.inSync = false
			s.log.Warn("the driver met an error, and will try again", "error", err)
			if s.mayLeave() {
				return // The next leader will retry the attempts whose endings could not be recorded.
			}
			sleep(s.leaseCtx, min(s.renewalInterval(), time.Second))
		}
		if s.mayLeave() && len(s.endings) == 0 {
			return
		}
		due = s.awaitWork(ctx, poll.C)
	}
}

// step does all that is due. Its last act is the round, which goes by all that came before.
func (s *leaderSession) step(due triggers) error {
	if !s.inSync {
		if err := s.syncWithDatabase(); err != nil {
			return err
		}
	}
	if due.polled {
		if err := s.doPeriodicWork(); err != nil {
			return err
		}
	}
	if due.woken || due.polled {
		if err := s.applyWakeups(); err != nil {
			return err
		}
	}
	if s.shouldRunRound() {
		return s.runRound()
	}
	return nil
}

// doPeriodicWork does each of its tasks even if an earlier one fails.
func (s *leaderSession) doPeriodicWork() error {
	s.applyCapacityPlan()
	backoffErr := s.db.EndBackoffs(s.leaseCtx)
	billingErr := s.bill()
	allocationErr := s.allocateSharedPools()
	s.resizeServices()
	deadlockErr := s.breakDeadlocks()
	shortageErr := s.reviewShortage()
	return errors.Join(backoffErr, billingErr, allocationErr, deadlockErr, shortageErr)
}

// awaitWork returns when there is something to do, having taken in all that has happened meanwhile.
func (s *leaderSession) awaitWork(ctx context.Context, poll <-chan time.Time) triggers {
	var due triggers
	shutdown := ctx.Done()
	if s.shuttingDown {
		shutdown = nil
	}
	if s.inSync && !s.shouldRunRound() {
		select {
		case ended := <-s.reports:
			s.takeReport(ended)
		case <-s.db.DriverWoken():
			due.woken = true
		case <-poll:
			due.polled = true
		case <-shutdown:
		case <-s.leaseCtx.Done():
		}
	}
	for len(s.endings) < maxEndingsPerRound && len(s.reports) > 0 {
		s.takeReport(<-s.reports)
	}
	select {
	case <-s.db.DriverWoken():
		due.woken = true
	case <-poll:
		due.polled = true
	default:
	}
	if !s.shuttingDown && ctx.Err() != nil {
		s.beginShutdown()
	}
	return due
}

// beginShutdown stops the attempts that would not outlive the server.
func (s *leaderSession) beginShutdown() {
	s.shuttingDown = true
	if s.info.AttemptsOutliveServer() {
		return
	}
	for a := range s.allRunning {
		a.stop(executor.ErrShutdown)
	}
}

// mayLeave reports whether a shutdown has no attempts left to wait for.
func (s *leaderSession) mayLeave() bool {
	return s.shuttingDown && (s.nRunning == 0 || s.info.AttemptsOutliveServer())
}

func (s *leaderSession) mayStartJobs() bool {
	return !s.shuttingDown && !s.paused.Load() && !s.backoff.holding.Load() && !s.store.AtFloor() && s.leaseIsTrusted()
}

func (s *leaderSession) shouldRunRound() bool {
	return s.roundDue && (len(s.endings) > 0 || s.mayStartJobs() && s.scheduler.MayStartMore())
}
