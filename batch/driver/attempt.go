package driver

import (
	"context"
	"errors"
	"strings"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/service"
	"example.com/sheaf/db"
)

// Why an attempt was stopped. For anything but errCancelled it counts as lost, and is retried.
var (
	errCancelled = errors.New("the job was cancelled")
	errShutdown  = errors.New("the server shut down")
)

type attempt struct {
	db.Claim
	ctx   context.Context
	stop  context.CancelCauseFunc
	abort <-chan struct{}
	// lost is true for an attempt of an earlier leader, which is only to be recorded.
	lost bool
}

func (t *term) stop(batchID int64, cause error, which func(*attempt) bool) {
	for _, a := range t.live[batchID] {
		if which(a) {
			a.stop(cause)
		}
	}
}

func (t *term) forget(c db.Claim) {
	if delete(t.live[c.BatchID], c.JobID); len(t.live[c.BatchID]) == 0 {
		delete(t.live, c.BatchID)
	}
	t.nLive--
	t.running.Dec()
}

// launch starts claims of one batch. Each will send one ending, unless the lease is lost first.
func (t *term) launch(claims []db.Claim, lost bool) {
	if len(claims) == 0 {
		return
	}
	batchID, trusted := claims[0].BatchID, t.trust()
	if t.live[batchID] == nil {
		t.live[batchID] = map[int64]*attempt{}
	}
	attempts := make([]*attempt, len(claims))
	for i, c := range claims {
		a := &attempt{Claim: c, abort: trusted.Done(), lost: lost}
		if a.ctx, a.stop = context.WithCancelCause(trusted); t.stopping {
			a.stop(errShutdown)
		}
		t.scheduler.occupy(c.UserID, c.Shape)
		attempts[i], t.live[batchID][c.JobID] = a, a
	}
	t.nLive += len(claims)
	t.running.Add(float64(len(claims)))
	// One goroutine reads the specs in order, so that each block of a bunch is read once.
	t.workers.Go(func() {
		var runner db.Runner
		for _, a := range attempts {
			id := executor.ID{BatchID: a.BatchID, JobID: a.JobID, Number: a.Number}
			job := executor.Attempt{ID: id, Files: t.service.JobFiles(id), Abort: a.abort}
			err := service.Persist(a.ctx, func() (err error) {
				if runner.User == "" {
					runner, err = t.db.Runner(t.held, a.Claim)
				}
				if err == nil {
					job.Spec, job.Granted, err = t.specs.Runnable(t.held, a.Claim)
				}
				return err
			})
			job.User, job.Project, job.Admin = runner.User, runner.Project, runner.Admin
			t.workers.Go(func() { t.report(t.run(a, job, err)) })
		}
	})
}

func (t *term) report(e db.Ending) {
	t.attempts.WithLabelValues(string(e.Result.State())).Inc()
	select {
	case t.ended <- e:
	case <-t.held.Done():
	}
}

// run takes an attempt to its end. loadErr is why its spec could not be read, if it could not.
func (t *term) run(a *attempt, job executor.Attempt, loadErr error) db.Ending {
	defer a.stop(nil)
	e := db.Ending{Claim: a.Claim, Caveats: t.info.Caveats}
	log := t.service.NewLogWriter(t.held, a.Claim)
	switch job.Log = log; {
	case a.lost:
		e.Result = batch.Result{Outcome: batch.OutcomeLost, Message: "the server that ran it went away"}
	case a.ctx.Err() != nil:
		e.Result.Outcome = batch.OutcomeCancelled
	case loadErr != nil:
		if batch.CodeOf(loadErr) != batch.CodeForbidden {
			t.log.Error("a job's spec could not be read", "batch", a.BatchID, "job", a.JobID, "error", loadErr)
		}
		e.Result = batch.Result{Outcome: batch.OutcomeError, Message: publicText(loadErr)}
		if batch.CodeOf(loadErr).Retryable() {
			e.Result.Outcome = batch.OutcomeLost
		}
	default:
		e.Result = t.executor.Run(a.ctx, job)
	}
	if cause := context.Cause(a.ctx); e.Result.Outcome == batch.OutcomeCancelled && !errors.Is(cause, errCancelled) {
		e.Result = batch.Result{Outcome: batch.OutcomeLost, Message: "the server lost touch with the database"}
		if errors.Is(cause, errShutdown) {
			e.Result.Message = errShutdown.Error()
		}
	}
	if e.EndedAt = t.db.Now(); a.lost {
		e.EndedAt = t.predecessorSeen
	}
	e.Cost = t.config.cost(a.Shape, time.Duration(e.EndedAt.UnixMilli()-a.StartedAt)*time.Millisecond)
	if err := log.Finish(&e); err != nil {
		e.Result.Message = strings.TrimPrefix(e.Result.Message+"; the end of the log could not be stored", "; ")
	}
	e.Retry = t.planRetry(a, job.Spec, e.Result)
	return e
}

func publicText(err error) string {
	if e, ok := errors.AsType[*batch.Error](err); ok {
		return e.Detail
	}
	return "the job's spec could not be read"
}

func (t *term) planRetry(a *attempt, spec *batch.Spec, result batch.Result) *db.Retry {
	var policy *batch.Retry
	if spec != nil {
		policy = spec.Retry
	}
	again, delay, shape := t.config.nextAttempt(policy, a.Try, result, a.Shape)
	if !again {
		return nil
	}
	retry := &db.Retry{Delay: delay}
	if shape != a.Shape {
		// If this fails for good, the job is retried with the memory that it had.
		_ = service.Persist(t.held, func() (err error) { retry.ShapeID, err = t.db.ShapeID(t.held, shape); return err })
	}
	return retry
}
