package app

import (
	"context"
	"errors"
	"net/http"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
)

// recordRefusalTimeout bounds the recording of a refusal, which goes on even if the caller has left.
const recordRefusalTimeout = 15 * time.Second

// RecordRefusal records that a bunch was refused with err, so that a commit without n_jobs cannot
// succeed without it, and returns the error to reply with. Add calls it, and a front must do so for a
// bunch whose body it refuses before that. updateID is as for Add.
func (a *App) RecordRefusal(ctx context.Context, batchID, updateID int64, sub Submission, err error) error {
	refusal, ok := errors.AsType[*batch.Error](err)
	// Only a first update can lack n_jobs.
	forFirstUpdate := updateID == db.DefaultUpdate || updateID == db.FirstUpdateID
	if !ok || sub.DryRun || !forFirstUpdate || !isFinal(refusal.Code) {
		return err
	}
	recordErr := a.storeRefusal(ctx, sub.Caller, batchID, refusal.Detail)
	if recordErr != nil && !isFinal(batch.CodeOf(recordErr)) {
		// The caller is told to send the bunch again, which gives another chance to record it.
		return recordErr
	}
	return err
}

func (a *App) storeRefusal(ctx context.Context, c *Caller, batchID int64, reason string) error {
	// A client may hang up as soon as it is sure of the refusal, and commit all the same.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordRefusalTimeout)
	defer cancel()
	if _, err := a.asOwner(ctx, c, batchID); err != nil {
		return err
	}
	return a.db.RecordRefusal(ctx, batchID, reason)
}

// isFinal reports whether an error is the request's own fault, so that sending it again will not help.
func isFinal(code batch.Code) bool {
	return code.Status() < http.StatusInternalServerError && !code.Retryable()
}
