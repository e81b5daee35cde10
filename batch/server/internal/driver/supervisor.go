package driver

import (
	"context"
	"errors"
	"fmt"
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
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// supervisor runs the instances of one service for as long as the job's own attempt lasts. That
// attempt outlives a leader: the next one reads the state and carries on.
type supervisor struct {
	t *term
	a *attempt

	// wants is the room that the instances need, as one shape, and granted what the term has cleared for them.
	wants   atomic.Pointer[batch.Shape]
	granted atomic.Pointer[room]
	// deadlock is set by the term to why the service must fail.
	deadlock atomic.Pointer[string]
	// logFault is set by a run whose log could not be kept whole.
	logFault atomic.Pointer[error]
	// published is the last state, and down closes when the service begins to stop.
	published atomic.Pointer[published]
	down      chan struct{}

	// mu guards sights, which the runs write. changed tells of that.
	mu      sync.Mutex
	sights  map[int]sighting
	changed chan struct{}

	// The rest belongs to the goroutine in run.
	job   work
	specs map[int64]attemptio.Runnable
	runs  map[int]*attempt
	need  db.Dependents
	// parents are the services that this one depends on.
	parents []*supervisor
	// lookedForLost is true once the runs that the leader before left have been marked.
	lookedForLost bool
	// latest is the job's own spec, which may differ from its instances' in what needs no restart.
	latest        *batch.Spec
	latestVersion int64
}

type published struct {
	*db.Service
	spec *batch.Spec
	// upWhile is nil until the service has been ready under this leader. It ends with the lease's
	// trust if the instances do, and the service must then become ready again.
	upWhile context.Context
}

func (t *term) newSupervisor(a *attempt) *supervisor {
	s := &supervisor{t: t, a: a, down: make(chan struct{}), changed: make(chan struct{}, 1),
		sights: map[int]sighting{}, specs: map[int64]attemptio.Runnable{}, runs: map[int]*attempt{}}
	s.granted.Store(new(roomOf(a.Shape)))
	return s
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func closeIf(condition bool, c chan struct{}) {
	if condition && !isClosed(c) {
		close(c)
	}
}

func (s *supervisor) isUp() bool {
	p := s.published.Load()
	return p != nil && p.upWhile != nil && p.upWhile.Err() == nil && !isClosed(s.down)
}

func (s *supervisor) isComingUp() bool { return !s.isUp() && !isClosed(s.down) }

// cost is what the service has cost so far.
func (s *supervisor) cost(now time.Time) (cost float64) {
	p := s.published.Load()
	if p == nil {
		return 0
	}
	for _, in := range p.Instances {
		if in.Running != 0 {
			cost += s.t.cost(oneInstance(p.Shapes[in.Running]), now.Sub(in.StartedAt))
		}
	}
	return cost + p.Cost
}

func oneInstance(shape batch.Shape) batch.Shape {
	shape.Instances = 0
	return shape
}

// addresses waits until the service is up, and returns a dependent's variables. It returns false if it never will be.
func (s *supervisor) addresses(ctx context.Context) ([]batch.Var, bool) {
	for !s.isUp() {
		if isClosed(s.down) || !pause(ctx, s.t.config.Poll/4) {
			return nil, false
		}
	}
	p := s.published.Load()
	return addressVars(p.spec, p.Service), true
}

// run returns how the service ended, or false if it is left to the next leader.
func (s *supervisor) run(job work) (_ lifecycle.Result, ended bool) {
	s.job = job
	tick := time.NewTicker(2 * s.t.config.Poll)
	defer tick.Stop()
	for stopped := s.a.ctx.Done(); s.t.held.Err() == nil; {
		state, err := s.step()
		leaving := errors.Is(context.Cause(s.a.ctx), executor.ErrShutdown)
		switch code := batch.CodeOf(s.t.noteLoss(err)); {
		case err == nil && state.FinalResult != nil && len(s.runs) == 0:
			return resultOf(state), true
		case code == batch.CodeNotFound:
			s.stopRuns(executor.ErrCancelled)
			return lifecycle.Result{Outcome: batch.OutcomeCancelled}, true
		case err != nil && !code.Retryable():
			s.stopRuns(executor.ErrCancelled)
			return lifecycle.Result{Outcome: batch.OutcomeError, Message: publicText(err)}, true
		case leaving:
			s.stopRuns(executor.ErrShutdown)
			_, _ = s.step() // what it cannot record, the next leader finds lost
			return lifecycle.Result{}, false
		}
		select {
		case <-tick.C:
		case <-s.changed:
		case <-stopped:
			stopped = nil
		}
	}
	return lifecycle.Result{}, false
}

// stopRuns stops the instances without asking the database, and waits for them.
func (s *supervisor) stopRuns(cause error) {
	closeIf(errors.Is(cause, executor.ErrCancelled), s.down)
	for _, run := range s.runs {
		run.stop(cause)
	}
	for i, run := range s.runs {
		for s.sightings()[i].ending == nil && s.t.held.Err() == nil {
			select {
			case <-s.changed:
			case <-s.t.held.Done():
			}
		}
		if errors.Is(cause, executor.ErrCancelled) {
			s.t.releaseFromCluster(run.ID())
		}
	}
}

func (s *supervisor) sightings() map[int]sighting {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.sights)
}

func (s *supervisor) see(instance, run int, change func(*sighting)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sight := s.sights[instance]; run >= sight.run {
		if run > sight.run {
			sight = sighting{run: run}
		}
		change(&sight)
		s.sights[instance] = sight
	}
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

func (s *supervisor) spec(version int64, shape batch.Shape) (_ attemptio.Runnable, err error) {
	runnable, ok := s.specs[version]
	if !ok {
		claim := s.a.RunningAttempt
		claim.Shape = oneInstance(shape)
		runnable, err = s.t.specs.RunnableAt(s.t.held, claim, version)
		if err == nil {
			s.specs[version] = runnable
		}
	}
	return runnable, err
}

// step reads the state, and writes only if a look at it finds something to change.
func (s *supervisor) step() (*db.Service, error) {
	t := s.t
	state, err := t.db.Service(t.held, s.a.BatchID, s.a.JobID)
	if err != nil {
		return nil, err
	}
	if !s.lookedForLost && s.a.inherited && !t.info.AttemptsOutliveServer() {
		s.markLost(state)
	}
	s.lookedForLost = true
	l, err := s.look(state)
	if err != nil {
		return nil, err
	}
	trial := *state
	trial.Instances = slices.Clone(state.Instances)
	if did := l.advance(&trial).did; did.Release || !reflect.DeepEqual(&trial, state) {
		var done *step
		seen := state.Version
		state, err = t.db.Supervise(t.held, t.epoch, s.a.RunningAttempt, func(fresh *db.Service) db.Supervision {
			if fresh.Version != seen {
				l.need = nil // the new spec may say keep
			}
			done = l.advance(fresh)
			return done.did
		})
		if err != nil {
			return nil, err
		}
		for _, line := range append(done.chatter, done.notes...) {
			_, _ = io.WriteString(s.job.Log, l.now.Format(time.RFC3339)+" "+line+"\n")
		}
	}
	s.publish(state, l.spec)
	s.obey(state)
	return state, nil
}

// markLost is for the runs that ended with the leader before.
func (s *supervisor) markLost(state *db.Service) {
	for i, in := range state.Instances {
		if in.Running != 0 {
			run := s.t.newAttempt(s.claimOf(state, i), true)
			e := s.t.run(run, work{}, nil)
			s.see(i, in.Run, func(sight *sighting) { sight.ending = &e })
		}
	}
}

func (s *supervisor) look(state *db.Service) (l look, err error) {
	if s.latestVersion != state.Version {
		latest, err := s.t.specs.RunnableAt(s.t.held, s.a.RunningAttempt, state.Version)
		if err != nil {
			return l, err
		}
		s.latest, s.latestVersion = latest.Spec, state.Version
		maps.DeleteFunc(s.specs, func(version int64, _ attemptio.Runnable) bool { _, inUse := state.Shapes[version]; return !inUse })
	}
	l = look{now: s.t.db.Now().UTC().Truncate(time.Millisecond), spec: s.latest, sights: s.sightings(), backoff: s.t.retries.Delay}
	if s.a.ctx.Err() == nil && (s.t.info.AttemptsOutliveServer() || s.t.trust().Err() == nil) {
		l.granted = *s.granted.Load()
	}
	l.awaitsParents = slices.ContainsFunc(s.parents, (*supervisor).isComingUp)
	if why := s.deadlock.Load(); why != nil {
		l.verdict = &db.FinalResult{Outcome: batch.OutcomeExited, Message: *why}
	}
	if s.a.cannotRun != "" {
		l.verdict = &db.FinalResult{Outcome: batch.OutcomeError, Message: s.a.cannotRun}
	}
	if errors.Is(context.Cause(s.a.ctx), executor.ErrCancelled) {
		l.verdict = &db.FinalResult{Outcome: batch.OutcomeCancelled, Message: "it was cancelled"}
	}
	if !l.spec.Service.Keep && state.FinalResult == nil {
		need, err := s.t.db.ServiceDependents(s.t.held, s.a.RunningAttempt, s.need)
		if err != nil {
			return l, err
		}
		s.need, l.need = need, &need
	}
	return l, nil
}

func (s *supervisor) publish(state *db.Service, spec *batch.Spec) {
	total, wants := footprint(state), s.a.Shape
	wants.CoresMcpu, wants.MemoryBytes, wants.GPU, wants.Instances = total.mcpu, total.memory, int(total.gpus), 1
	s.wants.Store(&wants)
	closeIf(state.FinalResult != nil, s.down)
	s.published.Store(&published{state, spec, s.upWhile(state)})
}

func (s *supervisor) upWhile(state *db.Service) context.Context {
	if !state.Serving {
		return nil
	}
	if s.t.info.AttemptsOutliveServer() {
		return s.t.held // the stored addresses hold across leaders, whatever a rollout is doing
	}
	if last := s.published.Load(); last != nil && last.upWhile != nil && last.upWhile.Err() == nil {
		return last.upWhile
	}
	trust := s.t.trust()
	for _, run := range s.runs {
		if isClosed(run.abort) { // the state may still call it ready
			return nil
		}
	}
	if !readyAgain(state) {
		return nil
	}
	return trust
}

func (s *supervisor) claimOf(state *db.Service, i int) db.RunningAttempt {
	in, claim := state.Instances[i], s.a.RunningAttempt
	claim.Instance, claim.Number, claim.Shape, claim.StartedAt = i+1, in.Run, oneInstance(state.Shapes[in.Running]), in.StartedAt.UnixMilli()
	return claim
}

// obey starts and stops runs as a committed state says, so a commit whose reply was lost does no harm.
func (s *supervisor) obey(state *db.Service) {
	for i, in := range state.Instances {
		if run := s.runs[i]; run != nil && (in.Running == 0 || in.Run != run.Number) {
			s.t.releaseFromCluster(run.ID())
			delete(s.runs, i)
		}
		if in.Running != 0 && s.runs[i] == nil {
			s.start(state, i)
		}
		if in.State == batch.InstanceStopping {
			s.runs[i].stop(executor.ErrCancelled)
		}
	}
}

func (s *supervisor) start(state *db.Service, i int) {
	in, job := state.Instances[i], s.job
	run := s.t.newAttempt(s.claimOf(state, i), false)
	run.inherited = s.a.inherited && s.t.info.AttemptsOutliveServer()
	run.instanceOf = s
	s.runs[i] = run
	var runnable attemptio.Runnable
	err := attemptio.RetryTransient(s.a.ctx, func() (err error) { runnable, err = s.spec(in.Running, run.Shape); return err })
	job.AttemptID, job.Spec, job.Granted, job.Files, job.Abort = run.ID(), runnable.Spec, runnable.Granted, s.t.service.JobFiles(run.ID()), run.abort
	reportWaits(&job, func(reason batch.WaitReason, detail string) {
		s.see(i, in.Run, func(sight *sighting) { sight.waiting = detail })
		if detail != "" {
			detail = fmt.Sprintf("instance %d: %s", i, detail)
		}
		s.t.setWait(s.a, reason, detail)
	})
	job.Serving = &executor.Serving{
		Job: s.a.ID(), Previous: executor.Endpoint{Addresses: in.Addresses, Host: in.Host},
	}
	job.ReportEndpoint = func(e executor.Endpoint) { s.see(i, in.Run, func(sight *sighting) { sight.endpoint = &e }) }
	if state.Rollout != nil {
		settings := state.Rollout.Progress().Settings
		job.Serving.InPlace = settings != nil && settings.InPlace
	}
	s.t.workers.Go(func() {
		e := s.t.run(run, job, err)
		s.see(i, in.Run, func(sight *sighting) { sight.ending = &e })
	})
}
