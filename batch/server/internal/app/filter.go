package app

import (
	"context"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/query"
)

// BatchSummary is a batch's status as a list shows it, without the trail.
func (s *App) BatchSummary(ctx context.Context, c *Caller, batchID int64) (batch.Batch, error) {
	if _, err := s.asMember(ctx, c, batchID); err != nil {
		return batch.Batch{}, err
	}
	return s.db.Batch(ctx, batchID)
}

// FindBatches returns a page of the batches that a search selects in the caller's projects, and whether more follow.
func (s *App) FindBatches(ctx context.Context, c *Caller, q query.Batches) ([]batch.Batch, bool, error) {
	return s.db.Batches(ctx, c.scope(), q)
}

// FindJobs lists a batch's committed jobs that pass a filter, in order of id.
func (s *App) FindJobs(ctx context.Context, c *Caller, batchID int64, q query.Jobs) (_ []query.JobRecord, more bool, err error) {
	if _, err := s.asMember(ctx, c, batchID); err != nil {
		return nil, false, err
	}
	return s.db.JobRecords(ctx, batchID, q)
}
