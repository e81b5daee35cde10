package driver

import (
	"context"
	"errors"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/executor/script"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/schedule"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// Everything in this file runs in the goroutine of one attempt. There are three levels, each of which
// calls the next:
//
//	runJob          waits for the job's services, and afterwards decides on a retry
//	runAndStoreLog  keeps the log and works out the ending; a run of a service's instance begins here
//	runOnExecutor   runs the command

// runJob takes a job's attempt to its end. services is those of its batch that were running when it was launched.
func (s *leaderSession) runJob(a *attempt, job loadedJob, services []*attempt) report {
	parentServices := servicesAmong(job.parents, services)
	if !a.diedWithLastLeader {
		job.Env = a.awaitServices(parentServices)
	}
	if a.Shape.IsService() {
		return s.runService(a, job.Attempt, parentServices)
	}
	attemptIO := s.newIO(a, func(reason batch.WaitReason, detail string) { s.setWaitReason(a, reason, detail) })
	ending := s.runAndStoreLog(a, job, attemptIO)
	outcome := ending.Result.Outcome
	if job.loadErr == nil && outcome != batch.OutcomeLost && outcome != batch.OutcomeCancelled {
		s.planner.Observe(a.ProjectID, job.Spec.Label(), a.ageAt(ending.EndedAt))
	}
	ending.Retry = s.allowedRetry(a, job.Attempt, ending.Result)
	ending.Result = schedule.ExplainExemption(ending.Result, ending.Retry != nil)
	return report{EndedAttempt: ending}
}

// newIO returns an attempt's I/O, but for its log. onWait gets all that the executor says about why
// the command has not started.
func (s *leaderSession) newIO(a *attempt, onWait func(reason batch.WaitReason, detail string)) executor.IO {
	return executor.IO{
		Files:        s.store.JobFiles(a.ID()),
		Abort:        a.abort,
		ShuttingDown: s.shutdown,
		Waiting:      func(detail string) { onWait(batch.WaitingForCluster, detail) },
		Pulling: func(image string) {
			detail := ""
			if image != "" {
				detail = "the image " + image + " is being pulled"
			}
			onWait(batch.WaitingForImage, detail)
		},
	}
}

// setWaitReason tells users what a running job waits for. An empty detail says that the wait is over.
func (s *leaderSession) setWaitReason(a *attempt, reason batch.WaitReason, detail string) {
	// The job runs just as well if users cannot be told.
	_ = attemptio.RetryTransient(a.ctx, func() error { return s.db.SetWait(a.ctx, a.ID(), reason, detail) })
}

// runAndStoreLog takes the attempt of an ordinary job, or a run of an instance, to its end, and stores its log.
func (s *leaderSession) runAndStoreLog(a *attempt, job loadedJob, attemptIO executor.IO) db.EndedAttempt {
	defer a.stop(nil)
	ending := s.newEnding(a)
	log := s.store.NewLogWriter(s.leaseCtx, a.ID())
	if a.inherited && !a.diedWithLastLeader {
		log.ResumeForReplay()
	}
	attemptIO.Log = log
	result := s.runOnExecutor(a, job, attemptIO)
	ending.Result = s.lostIfNoRoom(a, lostUnlessCancelled(result, context.Cause(a.ctx)))
	ending.EndedAt = s.db.Now()
	if a.diedWithLastLeader {
		ending.EndedAt = s.predecessorSeen
	}
	ending.Cost = s.cost(a.Shape, time.Duration(ending.EndedAt.UnixMilli()-a.StartedAt)*time.Millisecond)
	a.endedAt.Store(new(ending.EndedAt))
	s.finishLog(a, log, &ending)
	s.backoff.note(ending)
	return ending
}

// runOnExecutor hands an attempt to the executor, unless its result is known without that.
func (s *leaderSession) runOnExecutor(a *attempt, job loadedJob, attemptIO executor.IO) lifecycle.Result {
	// An inherited attempt may still be running, so even one that is stopped must reach the executor if it can.
	mustReachExecutor := a.inherited && job.loadErr == nil
	switch {
	case a.diedWithLastLeader:
		return lifecycle.Result{Outcome: batch.OutcomeLost, Message: "the server that ran it went away"}
	case a.ctx.Err() != nil && !mustReachExecutor:
		return lifecycle.Result{Outcome: batch.OutcomeCancelled}
	case job.loadErr != nil:
		return s.resultOfLoadError(a, job.loadErr)
	case a.cannotRun != "":
		return lifecycle.Result{Outcome: batch.OutcomeError, Message: a.cannotRun}
	}
	if !a.inherited && a.service == nil {
		if err := s.store.RefuseAttempt(a.ctx, a.ProjectID); err != nil {
			return lifecycle.Result{Outcome: batch.OutcomeError, Message: err.Error()}
		}
	}
	job.Granted = s.machine.Grant(job.Granted, job.Spec)
	explainer := script.NewExplainer(attemptIO.Log)
	attemptIO.Log = explainer
	result := s.executor.Run(a.ctx, job.Attempt, attemptIO)
	return explainer.Explain(job.Spec.Command, result)
}

func (s *leaderSession) resultOfLoadError(a *attempt, err error) lifecycle.Result {
	code := batch.CodeOf(err)
	if code != batch.CodeForbidden && code != batch.CodeInvalid {
		s.log.Error("a job's spec could not be read", "batch", a.BatchID, "job", a.JobID, "error", err)
	}
	if lacking := executor.ShortageOf(err); lacking != "" {
		return lifecycle.LostToShortage(lacking, "the job's spec could not be read")
	}
	result := lifecycle.Result{Outcome: batch.OutcomeError, Message: attemptio.PublicMessage(err)}
	if code.Retryable() {
		result.Outcome = batch.OutcomeLost
	}
	return result
}

// lostUnlessCancelled corrects the result of an attempt that was stopped for any cause but a cancel.
// The executor calls all of them cancelled.
func lostUnlessCancelled(result lifecycle.Result, stopCause error) lifecycle.Result {
	if result.Outcome != batch.OutcomeCancelled || errors.Is(stopCause, executor.ErrCancelled) {
		return result
	}
	lost := lifecycle.Result{
		Outcome:       batch.OutcomeLost,
		Message:       whyLost(stopCause),
		ImageDigest:   result.ImageDigest,
		Caveats:       result.Caveats,
		OutputsCopied: result.OutputsCopied,
	}
	if errors.Is(stopCause, errInTheWay) {
		lost.Exemption = lifecycle.ExemptBackfill
	}
	return lost
}

// whyLost explains why an attempt was stopped, if not by a cancel.
func whyLost(stopCause error) string {
	for _, known := range []error{executor.ErrShutdown, errEvicted, errInTheWay} {
		if errors.Is(stopCause, known) {
			return stopCause.Error()
		}
	}
	return "the server lost touch with the database"
}

// newEnding begins the record of an attempt, with the cores and memory that it really gets. Those
// are less than its job's if that was accepted by a server with a larger machine.
func (s *leaderSession) newEnding(a *attempt) db.EndedAttempt {
	ending := db.EndedAttempt{RunningAttempt: a.RunningAttempt, Caveats: s.info.Caveats}
	ending.Shape = s.machine.Limit(a.Shape)
	ending.Limited = ending.Shape != a.Shape
	return ending
}

// allowedRetry returns the further attempt that the retry policy allows after a result, or nil.
func (s *leaderSession) allowedRetry(a *attempt, job executor.Attempt, result lifecycle.Result) *db.Retry {
	ended := schedule.EndedAttempt{Try: a.Try, Result: result, Shape: a.Shape, Project: job.Project}
	if a.Try > 1 && result.State() != batch.Success {
		ended.Exempt = s.exemptAttempts(a)
	}
	if job.Spec != nil {
		ended.Retry = job.Spec.Retry
	}
	next, allowed := s.retries.Next(ended)
	if !allowed {
		return nil
	}
	retry := &db.Retry{Delay: next.Delay}
	if next.Shape != a.Shape {
		retry.Size = &next.Shape
	}
	return retry
}

// exemptAttempts counts the exempt attempts before a. If the database cannot tell, it cannot record a's ending either.
func (s *leaderSession) exemptAttempts(a *attempt) lifecycle.ExemptCounts {
	var counts lifecycle.ExemptCounts
	_ = attemptio.RetryTransient(s.leaseCtx, func() (err error) {
		counts, err = s.db.ExemptAttempts(s.leaseCtx, a.RunningAttempt)
		return err
	})
	return counts
}
