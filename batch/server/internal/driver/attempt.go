package driver

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/executor/script"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/schedule"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// work is both arguments of an executor's Run.
type work struct {
	executor.Attempt
	executor.IO
}

type attempt struct {
	db.RunningAttempt
	ctx   context.Context
	stop  context.CancelCauseFunc
	abort <-chan struct{}
	// inherited is true for an attempt of an earlier leader, and lost if it ended with that leader
	// and is only to be recorded.
	inherited, lost bool
	// holds is what the scheduler counts for it. It belongs to the term's goroutine.
	holds batch.Shape
	// cannotRun, if it is not empty, is why the attempt ends as an Error without being run.
	cannotRun string
	// supervisor is set if the job is a service.
	supervisor *supervisor
	// instanceOf is set for a run of an instance that this leader supervises.
	instanceOf *supervisor
	// endedAt is set once the command has ended. Waiting for the store after that costs nothing.
	endedAt atomic.Pointer[time.Time]
}

// report is the end of an attempt. One that is left to the next leader has nothing to record.
type report struct {
	db.EndedAttempt
	left bool
}

// newAttempt ties an attempt to the lease's trust if it would run beside its own retry after a takeover.
func (t *term) newAttempt(c db.RunningAttempt, inherited bool) *attempt {
	isService := c.Shape.Instances > 0
	outlives, life := t.info.AttemptsOutliveServer() || isService, t.held
	if !outlives {
		life = t.trust()
	}
	a := &attempt{RunningAttempt: c, abort: life.Done(), inherited: inherited, lost: inherited && !outlives, holds: c.Shape}
	a.ctx, a.stop = context.WithCancelCause(life)
	if isService {
		a.supervisor = t.newSupervisor(a)
	}
	return a
}

func (t *term) stop(batchID int64, cause error, which func(*attempt) bool) {
	for _, a := range t.live[batchID] {
		if which(a) {
			a.stop(cause)
		}
	}
}

func (t *term) forget(c db.RunningAttempt) {
	a := t.live[c.BatchID][c.JobID]
	t.scheduler.occupy(a.UserID, a.ProjectID, a.holds, -1)
	delete(t.live[c.BatchID], c.JobID)
	if len(t.live[c.BatchID]) == 0 {
		delete(t.live, c.BatchID)
	}
	delete(t.idleSince, c.BatchID)
	if a.supervisor != nil {
		// Goroutines may hold the old list.
		t.services[c.BatchID] = slices.DeleteFunc(slices.Clone(t.services[c.BatchID]), func(other *attempt) bool { return other == a })
		if len(t.services[c.BatchID]) == 0 {
			delete(t.services, c.BatchID)
		}
	}
	t.nLive--
	t.running.Dec()
}

func (t *term) releaseFromCluster(id lifecycle.AttemptID) {
	if t.info.AttemptsOutliveServer() {
		t.info.Durable.Release(id)
	}
}

// launch starts claims of one batch. Each will send one report, unless the lease is lost first.
func (t *term) launch(claims []db.RunningAttempt, inherited bool) {
	if len(claims) == 0 {
		return
	}
	batchID := claims[0].BatchID
	if t.live[batchID] == nil {
		t.live[batchID] = map[int64]*attempt{}
	}
	attempts := make([]*attempt, len(claims))
	for i, c := range claims {
		a := t.newAttempt(c, inherited)
		if t.stopping && !t.info.AttemptsOutliveServer() {
			a.stop(executor.ErrShutdown)
		}
		if a.supervisor != nil {
			t.services[batchID] = append(t.services[batchID], a)
		}
		a.cannotRun = t.whyGPUsLack(a)
		if a.cannotRun != "" && a.supervisor != nil {
			a.holds.GPU = 0 // so that the next service to be taken over is not refused on its account
		}
		t.scheduler.occupy(c.UserID, c.ProjectID, a.holds, 1)
		attempts[i], t.live[batchID][c.JobID] = a, a
	}
	t.nLive += len(claims)
	t.running.Add(float64(len(claims)))
	services := t.services[batchID]
	// The specs are read in order, so that each block of a bunch is read once.
	var previous chan struct{}
	for _, a := range attempts {
		turn, loaded := previous, make(chan struct{})
		previous = loaded
		t.workers.Go(func() {
			job, parents, err := t.load(a, turn)
			close(loaded)
			if !a.lost {
				job.Env = a.findServices(services, parents)
			}
			t.send(t.runJob(a, job, err))
		})
	}
}

// loadGrace is how long an attempt that has been stopped still waits for its spec, which says
// whether it is retried.
const loadGrace = 3 * time.Second

// load reads the job's spec once turn, if there is one, has closed. It returns an error if it cannot.
func (t *term) load(a *attempt, turn <-chan struct{}) (job work, parents idset.Set, err error) {
	ctx, giveUp := context.WithCancel(t.held)
	defer giveUp()
	if a.supervisor == nil {
		unwatch := context.AfterFunc(a.ctx, func() { time.AfterFunc(loadGrace, giveUp) })
		defer unwatch()
	}
	if turn != nil {
		select {
		case <-turn:
		case <-ctx.Done():
		}
	}
	var runner db.JobOwner
	var runnable attemptio.Runnable
	read := func() (err error) {
		runner, err = t.runners.of(t.held, t.db, a.RunningAttempt)
		if err == nil {
			runnable, err = t.specs.Runnable(ctx, a.RunningAttempt)
		}
		return err
	}
	err = attemptio.RetryTransient(a.ctx, read)
	// A service cannot give up: even a cancelled one has instances to stop.
	for a.supervisor != nil && batch.CodeOf(err).Retryable() && t.held.Err() == nil {
		err = attemptio.RetryTransient(t.held, read)
	}
	job.Attempt = executor.Attempt{
		AttemptID: a.ID(), User: runner.User, Project: runner.Project, Admin: runner.Admin, Spec: runnable.Spec, Granted: runnable.Granted,
	}
	job.IO = executor.IO{Files: t.service.JobFiles(a.ID()), Abort: a.abort}
	reportWaits(&job, func(reason batch.WaitReason, detail string) { t.setWait(a, reason, detail) })
	return job, runnable.Parents, err
}

// reportWaits sends to one function all that an executor says about why a command has not started.
func reportWaits(job *work, report func(reason batch.WaitReason, detail string)) {
	job.Waiting = func(detail string) { report(batch.WaitingForCluster, detail) }
	job.Pulling = func(image string) {
		detail := ""
		if image != "" {
			detail = "the image " + image + " is being pulled"
		}
		report(batch.WaitingForImage, detail)
	}
}

func (t *term) setWait(a *attempt, reason batch.WaitReason, detail string) {
	_ = attemptio.RetryTransient(a.ctx, func() error { return t.db.SetWait(a.ctx, a.ID(), reason, detail) })
}

// findServices returns the addresses of the services among a job's parents, and cancels the job if one is stopping.
func (a *attempt) findServices(services []*attempt, parents idset.Set) (env []batch.Var) {
	for _, other := range services {
		if parents.Contains(other.JobID) {
			if a.supervisor != nil {
				a.supervisor.parents = append(a.supervisor.parents, other.supervisor)
			}
			vars, up := other.supervisor.addresses(a.ctx)
			env = append(env, vars...)
			if !up && lifecycle.FailedParentStops(a.AlwaysRun) && !a.inherited {
				a.stop(executor.ErrCancelled)
			}
		}
	}
	return env
}

func (t *term) send(r report) {
	if t.held.Err() != nil {
		return
	}
	if !r.left {
		t.attempts.WithLabelValues(string(r.Result.State())).Inc()
	}
	select {
	case t.ended <- r:
	case <-t.held.Done():
	}
}

func (t *term) runJob(a *attempt, job work, loadErr error) report {
	if a.supervisor != nil {
		return t.runService(a, job)
	}
	e := t.run(a, job, loadErr)
	if outcome := e.Result.Outcome; loadErr == nil && outcome != batch.OutcomeLost && outcome != batch.OutcomeCancelled {
		t.planner.Observe(a.ProjectID, job.Spec.Label(), e.EndedAt.Sub(time.UnixMilli(a.StartedAt)))
	}
	e.Retry = t.planRetry(a, job, e.Result)
	return report{EndedAttempt: e}
}

func (t *term) runService(a *attempt, job work) report {
	defer a.stop(nil)
	log := t.service.NewLogWriter(t.held, a.ID())
	job.Log = log
	if a.inherited {
		log.Resume(false)
	}
	result, ended := a.supervisor.run(job)
	e := t.newEnding(a)
	e.Result, e.EndedAt = result, t.db.Now()
	e.Cost = a.supervisor.cost(e.EndedAt)
	if ended {
		t.finishLog(a, log, &e)
	} else {
		log.Flush()
	}
	return report{EndedAttempt: e, left: !ended}
}

// run takes a job's attempt, or a run of an instance, to its end. loadErr is why its spec could
// not be read, if it could not.
func (t *term) run(a *attempt, job work, loadErr error) db.EndedAttempt {
	defer a.stop(nil)
	e := t.newEnding(a)
	log := t.service.NewLogWriter(t.held, a.ID())
	if a.inherited && !a.lost {
		log.Resume(true)
	}
	job.Log = log
	switch {
	case a.lost:
		e.Result = lifecycle.Result{Outcome: batch.OutcomeLost, Message: "the server that ran it went away"}
	case a.ctx.Err() != nil && (!a.inherited || loadErr != nil):
		e.Result.Outcome = batch.OutcomeCancelled
	case loadErr != nil:
		if code := batch.CodeOf(loadErr); code != batch.CodeForbidden && code != batch.CodeInvalid {
			t.log.Error("a job's spec could not be read", "batch", a.BatchID, "job", a.JobID, "error", loadErr)
		}
		e.Result = lifecycle.Result{Outcome: batch.OutcomeError, Message: publicText(loadErr)}
		if batch.CodeOf(loadErr).Retryable() {
			e.Result.Outcome = batch.OutcomeLost
		}
	case a.cannotRun != "":
		e.Result = lifecycle.Result{Outcome: batch.OutcomeError, Message: a.cannotRun}
	default:
		job.Granted = t.machine.Grant(job.Granted, job.Spec)
		explainer := script.NewExplainer(log)
		job.Log = explainer
		result := t.executor.Run(a.ctx, job.Attempt, job.IO)
		e.Result = explainer.Explain(job.Spec.Command, result)
	}
	if cause := context.Cause(a.ctx); e.Result.Outcome == batch.OutcomeCancelled && !errors.Is(cause, executor.ErrCancelled) {
		e.Result = lifecycle.Result{Outcome: batch.OutcomeLost, Message: whyLost(cause),
			ImageDigest: e.Result.ImageDigest, Caveats: e.Result.Caveats, OutputsCopied: e.Result.OutputsCopied}
	}
	e.EndedAt = t.db.Now()
	if a.lost {
		e.EndedAt = t.predecessorSeen
	}
	e.Cost = t.cost(a.Shape, time.Duration(e.EndedAt.UnixMilli()-a.StartedAt)*time.Millisecond)
	a.endedAt.Store(new(e.EndedAt))
	t.finishLog(a, log, &e)
	return e
}

// whyLost explains why an attempt was stopped, if not by a cancel.
func whyLost(cause error) string {
	if errors.Is(cause, executor.ErrShutdown) || errors.Is(cause, errEvicted) {
		return cause.Error()
	}
	return "the server lost touch with the database"
}

func publicText(err error) string {
	if e, ok := errors.AsType[*batch.Error](err); ok {
		return e.Detail
	}
	return "the job's spec could not be read"
}

func (t *term) planRetry(a *attempt, job work, result lifecycle.Result) *db.Retry {
	ended := schedule.EndedAttempt{Try: a.Try, Result: result, Shape: a.Shape, Project: job.Project}
	if job.Spec != nil {
		ended.Retry = job.Spec.Retry
	}
	next, again := t.retries.Next(ended)
	delay, shape := next.Delay, next.Shape
	if !again {
		return nil
	}
	retry := &db.Retry{Delay: delay}
	if shape != a.Shape {
		// If this fails for good, the job is retried with the memory that it had.
		_ = attemptio.RetryTransient(t.held, func() (err error) { retry.ShapeID, err = t.db.ShapeID(t.held, shape); return err })
	}
	return retry
}
