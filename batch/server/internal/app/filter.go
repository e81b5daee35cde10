package app

import (
	"context"

	"example.com/sheaf/batch"
)

// BatchSummary is a batch's status as a list shows it, without the trail.
func (s *App) BatchSummary(ctx context.Context, c *Caller, batchID int64) (batch.Batch, error) {
	if _, err := s.asMember(ctx, c, batchID); err != nil {
		return batch.Batch{}, err
	}
	return s.db.Batch(ctx, batchID)
}

// FindBatches lists the batches of the caller's projects that pass a filter, newest first. Archived ones are left out.
func (s *App) FindBatches(ctx context.Context, c *Caller, filter batch.Filter, p batch.Page) (_ []batch.Batch, more bool, err error) {
	return s.db.FindBatches(ctx, c.scope(), filter, p)
}

// FindJobs lists a batch's committed jobs that pass a filter, in order of id.
func (s *App) FindJobs(ctx context.Context, c *Caller, batchID int64, q batch.JobFilter) (_ []batch.JobRecord, more bool, err error) {
	if _, err := s.asMember(ctx, c, batchID); err != nil {
		return nil, false, err
	}
	return s.db.FindJobs(ctx, batchID, q)
}
