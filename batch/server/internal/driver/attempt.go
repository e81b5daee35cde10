package driver

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/schedule"
	"example.com/sheaf/batch/rules/units"
	"example.com/sheaf/batch/server/internal/supervisor"
	"example.com/sheaf/db"
)

// attempt is a running attempt of a job, or a run of an instance of a service.
type attempt struct {
	db.RunningAttempt
	// ctx ends when the attempt must stop. With any cause but executor.ErrCancelled, it counts as lost.
	ctx  context.Context
	stop context.CancelCauseFunc
	// abort is the attempt's executor.IO.Abort.
	abort <-chan struct{}

	// inherited is true if an earlier leader started the attempt.
	inherited bool
	// diedWithLastLeader is true if it ended when that leader went away, and is only to be recorded as lost.
	diedWithLastLeader bool
	// cannotRun, if it is not empty, is why the attempt ends as an Error without being run.
	cannotRun string
	// counted is what the scheduler counts the attempt as. It belongs to the session's goroutine.
	counted batch.Shape
	// roomFreed closes when the attempt has ended. It is nil unless another attempt has it in awaitedRoom.
	roomFreed   chan struct{}
	awaitedRoom []<-chan struct{}
	// endedAt is set once the command has ended. Waiting for the object store after that costs nothing.
	endedAt atomic.Pointer[time.Time]

	// supervisor is set for a service's own attempt, and so is instanceLogErr once the log of one of its
	// instances could not be kept whole.
	supervisor     *supervisor.Supervisor
	instanceLogErr atomic.Pointer[error]
	// service is set for a run of an instance that this leader started, and is the service's own attempt.
	service *attempt
}

func (a *attempt) ageAt(now time.Time) time.Duration { return now.Sub(time.UnixMilli(a.StartedAt)) }

func (a *attempt) asRunningJob() schedule.RunningJob {
	return schedule.RunningJob{
		BatchID:   a.BatchID,
		JobID:     a.JobID,
		Attempt:   a.Number,
		ProjectID: a.ProjectID,
		Shape:     a.counted,
		StartedAt: a.StartedAt,
	}
}

// report is what an attempt's goroutine sends last.
type report struct {
	db.EndedAttempt
	// leftRunning is true for a service that is left to the next leader. It has no ending to record.
	leftRunning bool
}

// startedBy says which leader recorded the start of an attempt.
type startedBy int

const (
	thisLeader startedBy = iota
	earlierLeader
)

func (s *leaderSession) newAttempt(recorded db.RunningAttempt, starter startedBy) *attempt {
	inherited := starter == earlierLeader
	a := &attempt{RunningAttempt: recorded, inherited: inherited, counted: recorded.Shape}
	lifetime := s.leaseCtx
	if !s.info.AttemptsOutliveServer() && !a.Shape.IsService() {
		// The next leader will retry this attempt, so it must be dead before anyone can take over.
		lifetime = s.trustCtx()
		a.diedWithLastLeader = inherited
	}
	a.ctx, a.stop = context.WithCancelCause(lifetime)
	a.abort = lifetime.Done()
	return a
}

// allRunning yields the attempts of jobs, but not the runs of instances, which only their supervisors know.
func (s *leaderSession) allRunning(yield func(*attempt) bool) {
	for _, attempts := range s.running {
		for _, a := range attempts {
			if !yield(a) {
				return
			}
		}
	}
}

// launch starts a goroutine for each of some attempts of one batch. Each will send one report, unless
// the lease is lost first.
func (s *leaderSession) launch(recorded []db.RunningAttempt, starter startedBy) {
	if len(recorded) == 0 {
		return
	}
	attempts := make([]*attempt, len(recorded))
	for i := range recorded {
		attempts[i] = s.newAttempt(recorded[i], starter)
		s.track(attempts[i])
	}
	services := s.services[recorded[0].BatchID]
	s.goroutines.Go(func() {
		s.loadInOrder(attempts, func(a *attempt, job loadedJob) {
			s.awaitRoom(a)
			s.sendReport(s.runJob(a, job, services))
		})
	})
}

// track enters a new attempt in the session and in its scheduler.
func (s *leaderSession) track(a *attempt) {
	if s.shuttingDown && !s.info.AttemptsOutliveServer() {
		a.stop(executor.ErrShutdown)
	}
	a.cannotRun = s.whyGPUsAreLacking(a)
	if a.Shape.IsService() {
		a.supervisor = s.newSupervisor(a)
		s.services[a.BatchID] = append(s.services[a.BatchID], a)
		if a.cannotRun != "" {
			a.counted.GPU = 0 // The next service to be taken over must not be refused on account of this one.
		}
	}
	s.scheduler.AddRunning(a.UserID, a.ProjectID, a.counted)
	s.applyBackfill(a)
	if s.running[a.BatchID] == nil {
		s.running[a.BatchID] = map[int64]*attempt{}
	}
	s.running[a.BatchID][a.JobID] = a
	s.nRunning++
	s.metrics.running.Inc()
}

// untrack undoes track.
func (s *leaderSession) untrack(a *attempt) {
	s.scheduler.RemoveRunning(a.UserID, a.ProjectID, a.counted)
	s.endBackfill(a)
	delete(s.running[a.BatchID], a.JobID)
	if len(s.running[a.BatchID]) == 0 {
		delete(s.running, a.BatchID)
	}
	delete(s.idleSince, a.BatchID)
	if a.Shape.IsService() {
		// The list is copied, because the goroutines of attempts may be reading the old one.
		others := slices.Clone(s.services[a.BatchID])
		s.services[a.BatchID] = slices.DeleteFunc(others, func(other *attempt) bool { return other == a })
		if len(s.services[a.BatchID]) == 0 {
			delete(s.services, a.BatchID)
		}
	}
	s.nRunning--
	s.metrics.running.Dec()
}

// whyGPUsAreLacking says why an attempt can never have its GPUs, or returns "". Its job may have been
// accepted by a server with a larger machine, or with none. The scheduler must not count it yet.
func (s *leaderSession) whyGPUsAreLacking(a *attempt) string {
	wanted := a.Shape.GPUs()
	why := s.machine.LacksGPUs(wanted)
	if why != "" {
		return "the job " + why
	}
	// A service that is taken over does not pass the scheduler, and the last driver may have had more GPUs.
	taken := s.scheduler.ServiceGPUs()
	if wanted > 0 && a.inherited && s.machine.LacksGPUs(taken+wanted) != "" {
		return fmt.Sprintf("the job asks for %s, but other services hold %d of the server's %d; "+
			"`sheaf serve --gpus` sets how many", units.FormatGPUs(wanted), taken, s.machine.GPUs)
	}
	return ""
}

// sendReport is called by an attempt's goroutine. Once the lease has ended, the report is dropped.
func (s *leaderSession) sendReport(ended report) {
	if s.leaseCtx.Err() != nil {
		return
	}
	if !ended.leftRunning {
		s.metrics.ended.WithLabelValues(string(ended.Result.State())).Inc()
	}
	select {
	case s.reports <- ended:
	case <-s.leaseCtx.Done():
	}
}

// takeReport frees an attempt's room, and keeps its ending for the next round.
func (s *leaderSession) takeReport(ended report) {
	s.untrack(s.running[ended.BatchID][ended.JobID])
	if !ended.leftRunning {
		s.endings = append(s.endings, ended.EndedAttempt)
		s.roundDue = true
	}
}

// forgetAttempt tells an executor whose attempts outlive the server that it may forget one.
func (s *leaderSession) forgetAttempt(id lifecycle.AttemptID) {
	if s.info.AttemptsOutliveServer() {
		s.info.Durable.Release(id)
	}
}
