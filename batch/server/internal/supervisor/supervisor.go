// Package supervisor keeps the instances of a long-running service alive, and carries out its rollouts.
//
// A service is a job with one attempt of its own, which spans all the runs of its instances. That
// attempt outlives a leader, because the service's state is in the database: the next leader reads
// it and carries on. The driver makes one Supervisor for each such attempt.
//
// Start with Supervisor.Run. Each turn of its loop reads the state, lets the pure rules in step.go
// change it, commits it, and only then starts and stops runs to match (runs.go).
package supervisor

import (
	"context"
	"errors"
	"io"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/schedule"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// Config is what all the supervisors of one leader share.
type Config struct {
	DB    *db.DB
	Specs *attemptio.SpecReader
	// Epoch fences the supervisor's writes, and LeaseCtx ends when the lease is lost or given up.
	Epoch    int64
	LeaseCtx context.Context
	// Poll is the driver's, and sets how often the state is read.
	Poll    time.Duration
	Retries schedule.RetryPolicy
	// AttemptsOutliveServer is the executor's. If it is false, instances end with their leader.
	AttemptsOutliveServer bool
}

// Driver is what a supervisor needs of the driver. It is safe for concurrent use.
type Driver interface {
	// StartRun starts a run of an instance in the background.
	StartRun(Run) RunHandle
	// EndLostRun returns the ending of a run that ended with the previous leader.
	EndLostRun(db.RunningAttempt) db.EndedAttempt
	// ForgetRun says that a run's ending has been recorded, or never will be.
	ForgetRun(lifecycle.AttemptID)
	// Cost is the price of a run of some shape and length.
	Cost(batch.Shape, time.Duration) float64
	// TrustCtx returns a context that ends when the leader can no longer trust its lease: it has gone
	// unrenewed for so long that another server might be about to take over.
	TrustCtx() context.Context
	// EndLeaseIfLost gives up the lease if an error from the database says that it is lost.
	EndLeaseIfLost(error)
}

// Job is a service's own attempt.
type Job struct {
	db.RunningAttempt
	// Ctx ends when the service must stop. Its cause is executor.ErrCancelled or executor.ErrShutdown,
	// or context.Canceled if the lease was lost.
	Ctx context.Context
	// Inherited is true if an earlier leader started the attempt.
	Inherited bool
	// CannotRun, if it is not empty, is why the service must end as an Error.
	CannotRun string
}

// Supervisor supervises one service. While Run is under way, other goroutines may call the methods in status.go.
type Supervisor struct {
	config Config
	driver Driver
	job    Job

	// wantedRoom is the room that the instances need, and room is what the driver lets them fill.
	wantedRoom atomic.Pointer[schedule.Resources]
	room       atomic.Pointer[schedule.Resources]
	// deadlock is why the service must fail, if the driver has found its batch deadlocked.
	deadlock atomic.Pointer[string]
	// latest is the last state that is known to be committed.
	latest atomic.Pointer[snapshot]
	// stopping is true once the service has begun to stop for good.
	stopping atomic.Bool

	// mu guards statuses, by instance, which the runs write. statusChanged announces each write.
	mu            sync.Mutex
	statuses      map[int]runStatus
	statusChanged chan struct{}

	// The other fields belong to the goroutine in Run.

	// template has what the attempts of all runs have in common.
	template executor.Attempt
	// log is the service's own, and not that of an instance.
	log io.Writer
	// parents is the services that this one depends on.
	parents []*Supervisor
	// runs is by instance.
	runs map[int]startedRun
	// spec is the job's at specVersion, its latest. It may differ from the instances' specs, which are
	// by version, in what needs no restart.
	spec          *batch.Spec
	specVersion   int64
	instanceSpecs map[int64]attemptio.Runnable
	// need is the last answer to whether a job still needs the service. It makes the next one cheap.
	need db.Dependents
	// mayHaveLostRuns is true until the runs that ended with the previous leader have been noted.
	mayHaveLostRuns bool
}

// New returns a supervisor that does nothing until Run.
func New(config Config, driver Driver, job Job) *Supervisor {
	s := &Supervisor{
		config:          config,
		driver:          driver,
		job:             job,
		statuses:        map[int]runStatus{},
		statusChanged:   make(chan struct{}, 1),
		runs:            map[int]startedRun{},
		instanceSpecs:   map[int64]attemptio.Runnable{},
		mayHaveLostRuns: job.Inherited && !config.AttemptsOutliveServer,
	}
	s.SetRoom(schedule.ResourcesOf(job.Shape))
	return s
}

// Run returns how the service ended, or false if it is left to the next leader. The instances run
// as the user of template and with its Env, and wait while one of parents is starting.
func (s *Supervisor) Run(
	template executor.Attempt, parents []*Supervisor, log io.Writer,
) (_ lifecycle.Result, ended bool) {
	s.template = template
	s.parents = parents
	s.log = log
	tick := time.NewTicker(2 * s.config.Poll)
	defer tick.Stop()
	stopRequested := s.job.Ctx.Done()
	for s.config.LeaseCtx.Err() == nil {
		state, err := s.reconcile()
		s.driver.EndLeaseIfLost(err)
		switch {
		case err == nil && state.FinalResult != nil && len(s.runs) == 0:
			return resultOf(state), true
		case batch.CodeOf(err) == batch.CodeNotFound:
			s.stopAllRuns(executor.ErrCancelled)
			return lifecycle.Result{Outcome: batch.OutcomeCancelled}, true
		case err != nil && !batch.CodeOf(err).Retryable():
			s.stopAllRuns(executor.ErrCancelled)
			return lifecycle.Result{Outcome: batch.OutcomeError, Message: attemptio.PublicMessage(err)}, true
		case errors.Is(context.Cause(s.job.Ctx), executor.ErrShutdown):
			s.stopAllRuns(executor.ErrShutdown)
			_, _ = s.reconcile() // The next leader treats as lost any run whose ending this fails to record.
			return lifecycle.Result{}, false
		}
		select {
		case <-tick.C:
		case <-s.statusChanged:
		case <-stopRequested:
			stopRequested = nil
		}
	}
	return lifecycle.Result{}, false
}

// reconcile brings the stored state up to date, and then the runs in line with it. It returns that state.
func (s *Supervisor) reconcile() (*db.Service, error) {
	state, err := s.config.DB.Service(s.config.LeaseCtx, s.job.BatchID, s.job.JobID)
	if err != nil {
		return nil, err
	}
	if s.mayHaveLostRuns {
		s.endLostRuns(state)
		s.mayHaveLostRuns = false
	}
	inputs, err := s.gatherInputs(state)
	if err != nil {
		return nil, err
	}
	// Most turns change nothing, and then need no transaction.
	if wouldChange(state, inputs) {
		state, err = s.commitStep(state.Version, inputs)
		if err != nil {
			return nil, err
		}
	}
	s.publish(state)
	s.matchRunsTo(state)
	return state, nil
}

// wouldChange tries a step on a copy of the state.
func wouldChange(state *db.Service, inputs stepInputs) bool {
	trial := *state
	trial.Instances = slices.Clone(state.Instances)
	return advance(&trial, inputs).changes.Release || !reflect.DeepEqual(&trial, state)
}

// commitStep takes a step under the batch's lock, with inputs that were gathered at a version of the job.
func (s *Supervisor) commitStep(version int64, inputs stepInputs) (*db.Service, error) {
	var taken *step
	takeStep := func(locked *db.Service) db.Supervision {
		if locked.Version != version {
			inputs.need = nil // The new spec may say to keep the service.
		}
		taken = advance(locked, inputs)
		return taken.changes
	}
	state, err := s.config.DB.Supervise(s.config.LeaseCtx, s.config.Epoch, s.job.RunningAttempt, takeStep)
	if err != nil {
		return nil, err
	}
	for _, line := range slices.Concat(taken.logLines, taken.changes.Notes) {
		_, _ = io.WriteString(s.log, inputs.now.Format(time.RFC3339)+" "+line+"\n") // A log never fails.
	}
	return state, nil
}

func (s *Supervisor) gatherInputs(state *db.Service) (stepInputs, error) {
	if err := s.refreshSpec(state); err != nil {
		return stepInputs{}, err
	}
	inputs := stepInputs{
		now:           s.config.DB.Now().UTC().Truncate(time.Millisecond),
		spec:          s.spec,
		statuses:      s.runStatuses(),
		mustStop:      s.reasonToStop(),
		awaitsParents: slices.ContainsFunc(s.parents, (*Supervisor).isStarting),
		retries:       s.config.Retries,
	}
	if s.mayStartRuns() {
		inputs.room = *s.room.Load()
	}
	if s.spec.Service.Keep || state.FinalResult != nil {
		return inputs, nil
	}
	need, err := s.config.DB.ServiceDependents(s.config.LeaseCtx, s.job.RunningAttempt, s.need)
	if err != nil {
		return stepInputs{}, err
	}
	s.need = need
	inputs.need = &need
	return inputs, nil
}

// refreshSpec reads the job's spec if it has been replaced, and forgets the versions that are out of use.
func (s *Supervisor) refreshSpec(state *db.Service) error {
	if s.specVersion == state.Version {
		return nil
	}
	latest, err := s.config.Specs.RunnableAt(s.config.LeaseCtx, s.job.RunningAttempt, state.Version)
	if err != nil {
		return err
	}
	s.spec = latest.Spec
	s.specVersion = state.Version
	maps.DeleteFunc(s.instanceSpecs, func(version int64, _ attemptio.Runnable) bool {
		_, inUse := state.Shapes[version]
		return !inUse
	})
	return nil
}

// reasonToStop returns how the service must end for a cause outside itself, or nil.
func (s *Supervisor) reasonToStop() *db.FinalResult {
	deadlock := s.deadlock.Load()
	switch {
	case errors.Is(context.Cause(s.job.Ctx), executor.ErrCancelled):
		return &db.FinalResult{Outcome: batch.OutcomeCancelled, Message: "it was cancelled"}
	case s.job.CannotRun != "":
		return &db.FinalResult{Outcome: batch.OutcomeError, Message: s.job.CannotRun}
	case deadlock != nil:
		return &db.FinalResult{Outcome: batch.OutcomeExited, Message: *deadlock}
	}
	return nil
}

// mayStartRuns is false while a run could end up beside one that another leader starts.
func (s *Supervisor) mayStartRuns() bool {
	return s.job.Ctx.Err() == nil && (s.config.AttemptsOutliveServer || s.leaseIsTrusted())
}

// leaseIsTrusted reports whether the lease was renewed so lately that no other server can have taken over.
func (s *Supervisor) leaseIsTrusted() bool { return s.driver.TrustCtx().Err() == nil }
