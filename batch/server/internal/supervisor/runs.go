package supervisor

import (
	"context"
	"errors"
	"maps"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// Run is a run of an instance, for the driver to start.
type Run struct {
	db.RunningAttempt
	Attempt executor.Attempt
	// SpecErr is why the spec could not be read, if it could not. The run then only ends.
	SpecErr error
	// Inherited is true if the executor may have started the run for an earlier leader.
	Inherited bool

	// OnWait is told why the command has not started, or with "" that it has.
	OnWait     func(detail string)
	OnEndpoint func(executor.Endpoint)
	// OnEnd is called once, last.
	OnEnd func(db.EndedAttempt)
}

// RunHandle controls a run that has been started.
type RunHandle struct {
	Stop context.CancelCauseFunc
	// Abort is the run's executor.IO.Abort.
	Abort <-chan struct{}
}

func (h RunHandle) isAborted() bool {
	select {
	case <-h.Abort:
		return true
	default:
		return false
	}
}

type startedRun struct {
	RunHandle
	id lifecycle.AttemptID
}

// runStatus is what has been reported of one run of an instance.
type runStatus struct {
	// run is the run's number.
	run int
	// endpoint is nil until the executor has reported one.
	endpoint *executor.Endpoint
	// ending is nil until the run is over.
	ending *db.EndedAttempt
	// waiting is why the executor has not started the run.
	waiting string
}

func (s *Supervisor) runStatuses() map[int]runStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.statuses)
}

// updateStatus ignores a report about a run that has been followed by another.
func (s *Supervisor) updateStatus(instance, run int, update func(*runStatus)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.statuses[instance]
	if run > status.run {
		status = runStatus{run: run}
	}
	if run == status.run {
		update(&status)
		s.statuses[instance] = status
	}
	select {
	case s.statusChanged <- struct{}{}:
	default:
	}
}

// matchRunsTo starts and stops runs as a committed state says. Since it goes by nothing else, a
// commit whose reply was lost does no harm.
func (s *Supervisor) matchRunsTo(state *db.Service) {
	for i, instance := range state.Instances {
		run, isStarted := s.runs[i]
		if isStarted && (instance.Running == 0 || instance.Run != run.id.Number) {
			s.driver.ForgetRun(run.id)
			delete(s.runs, i)
			isStarted = false
		}
		if instance.Running != 0 && !isStarted {
			s.startRun(state, i)
		}
		if instance.State == batch.InstanceStopping {
			s.runs[i].Stop(executor.ErrCancelled)
		}
	}
}

func (s *Supervisor) startRun(state *db.Service, i int) {
	instance := state.Instances[i]
	run := Run{
		RunningAttempt: s.currentRun(state, i),
		Inherited:      s.job.Inherited && s.config.AttemptsOutliveServer,
		OnWait: func(detail string) {
			s.updateStatus(i, instance.Run, func(status *runStatus) { status.waiting = detail })
		},
		OnEndpoint: func(endpoint executor.Endpoint) {
			s.updateStatus(i, instance.Run, func(status *runStatus) { status.endpoint = &endpoint })
		},
		OnEnd: func(ending db.EndedAttempt) {
			s.updateStatus(i, instance.Run, func(status *runStatus) { status.ending = &ending })
		},
	}
	var runnable attemptio.Runnable
	runnable, run.SpecErr = s.instanceSpec(state, instance.Running)
	run.Attempt = s.template
	run.Attempt.AttemptID = run.ID()
	run.Attempt.Spec = runnable.Spec
	run.Attempt.Granted = runnable.Granted
	run.Attempt.Serving = &executor.Serving{
		Job:      s.job.ID(),
		Previous: executor.Endpoint{Addresses: instance.Addresses, Host: instance.Host},
	}
	if state.Rollout != nil {
		settings := state.Rollout.Progress().Settings
		run.Attempt.Serving.InPlace = settings != nil && settings.InPlace
	}
	s.runs[i] = startedRun{s.driver.StartRun(run), run.ID()}
}

// currentRun describes, as an attempt, the run that a state records for an instance.
func (s *Supervisor) currentRun(state *db.Service, i int) db.RunningAttempt {
	instance := state.Instances[i]
	run := s.job.RunningAttempt
	run.Instance = i + 1
	run.Number = instance.Run
	run.Shape = instanceShape(state, instance.Running)
	run.StartedAt = instance.StartedAt.UnixMilli()
	return run
}

// instanceSpec returns what an instance runs at a version.
func (s *Supervisor) instanceSpec(state *db.Service, version int64) (attemptio.Runnable, error) {
	if known, ok := s.instanceSpecs[version]; ok {
		return known, nil
	}
	instance := s.job.RunningAttempt
	instance.Shape = instanceShape(state, version)
	var runnable attemptio.Runnable
	err := attemptio.RetryTransient(s.job.Ctx, func() (err error) {
		runnable, err = s.config.Specs.RunnableAt(s.config.LeaseCtx, instance, version)
		return err
	})
	if err == nil {
		s.instanceSpecs[version] = runnable
	}
	return runnable, err
}

// endLostRuns notes the end of every run that the state records, since all ended with the previous leader.
func (s *Supervisor) endLostRuns(state *db.Service) {
	for i, instance := range state.Instances {
		if instance.Running != 0 {
			ending := s.driver.EndLostRun(s.currentRun(state, i))
			s.updateStatus(i, instance.Run, func(status *runStatus) { status.ending = &ending })
		}
	}
}

// stopAllRuns stops the instances without asking the database, and waits for them.
func (s *Supervisor) stopAllRuns(cause error) {
	forGood := errors.Is(cause, executor.ErrCancelled)
	if forGood {
		s.stopping.Store(true)
	}
	for _, run := range s.runs {
		run.Stop(cause)
	}
	leaseCtx := s.config.LeaseCtx
	for i, run := range s.runs {
		for s.runStatuses()[i].ending == nil && leaseCtx.Err() == nil {
			select {
			case <-s.statusChanged:
			case <-leaseCtx.Done():
			}
		}
		if forGood {
			s.driver.ForgetRun(run.id)
		}
	}
}
