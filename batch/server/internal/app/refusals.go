package app

import (
	"context"
	"errors"
	"net/http"
	"time"

	"example.com/sheaf/batch"
)

// RefuseBunch records that a bunch was refused with err, so that a commit without n_jobs cannot
// succeed without it, and returns the error to reply with. Add calls it; a front must do so for a
// bunch whose body it refuses before that. updateID is as for Add.
func (s *App) RefuseBunch(ctx context.Context, batchID, updateID int64, sub Submission, err error) error {
	refusal, ok := errors.AsType[*batch.Error](err)
	// Only a first update can lack n_jobs.
	forFirstUpdate := updateID == 0 || updateID == 1
	if !ok || sub.DryRun || !forFirstUpdate || !isFinal(refusal.Code) {
		return err
	}
	// A client may hang up as soon as it is sure of the refusal, and commit all the same.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
	defer cancel()
	_, recordErr := s.asOwner(ctx, sub.Caller, batchID)
	if recordErr == nil {
		recordErr = s.db.RecordRefusal(ctx, batchID, refusal.Detail)
	}
	if recordErr != nil && !isFinal(batch.CodeOf(recordErr)) {
		// The caller is told to send the bunch again, which gives another chance to record it.
		return recordErr
	}
	return err
}

// isFinal reports whether an error is the request's own fault, so that sending it again will not help.
func isFinal(code batch.Code) bool {
	return code.Status() < http.StatusInternalServerError && !code.Retryable()
}
