package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// finishLog waits until an attempt's log is stored or the attempt is stopped, and corrects the
// ending if the log is not whole.
func (t *term) finishLog(a *attempt, log *attemptio.LogWriter, e *db.EndedAttempt) {
	// Every run of an instance is stopped in the end, so only a stop of the service ends its wait.
	job, detail := a, "its command has ended, and its log waits for the object store"
	if a.instanceOf != nil {
		job, detail = a.instanceOf.a, fmt.Sprintf("instance %d: %s", a.Instance-1, detail)
	}
	waited := false
	fault := log.Finish(e, attemptio.LogWait{
		Stop: job.ctx.Done(),
		// The instance's next run cannot begin before this one has ended.
		PreferDatabase: a.instanceOf != nil,
		Began: func() {
			waited = true
			t.setWait(job, batch.WaitingForStore, detail)
		},
	})
	if a.instanceOf != nil {
		if waited {
			t.setWait(job, batch.WaitingForStore, "")
		}
		if fault != nil {
			a.instanceOf.logFault.Store(new(fmt.Errorf("instance %d: %w", a.Instance-1, fault)))
		}
	}
	if a.supervisor != nil {
		fault = *cmp.Or(a.supervisor.logFault.Load(), &fault)
	}
	e.Result = resultAfterLog(e.Result, fault, context.Cause(job.ctx), waited)
}

// resultAfterLog is an attempt's result, given the fault if its log is not whole, the cause if it
// has been stopped, and whether users were told that it waited for the store.
func resultAfterLog(result lifecycle.Result, fault, stopCause error, waited bool) lifecycle.Result {
	note := func(text string) { result.Message = strings.TrimPrefix(result.Message+"; "+text, "; ") }
	if result.State() == batch.Success {
		switch {
		case errors.Is(stopCause, executor.ErrCancelled) && (waited || fault != nil):
			result.Outcome = batch.OutcomeCancelled
			note("it was cancelled while its log waited for the object store")
		case fault != nil && stopCause != nil:
			result.Outcome = batch.OutcomeLost
			note(whyLost(stopCause))
		case fault != nil:
			result.Outcome = batch.OutcomeCopyFailed
		}
	}
	if fault != nil {
		note(fault.Error())
	}
	return result
}
