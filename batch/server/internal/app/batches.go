package app

import (
	"context"
	"strconv"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/query"
	"example.com/sheaf/db"
)

// Update returns an update of one of the caller's own batches.
func (s *App) Update(ctx context.Context, c *Caller, batchID, updateID int64) (batch.Update, error) {
	if _, err := s.asOwner(ctx, c, batchID); err != nil {
		return batch.Update{}, err
	}
	receipt, err := s.db.Update(ctx, batchID, updateID)
	return receipt.Reply(), err
}

// OpenUpdate reserves ids for n jobs and nGroups job groups in a later update.
func (s *App) OpenUpdate(ctx context.Context, c *Caller, batchID, n, nGroups int64, idempotencyKey string) (Reply[batch.Update], error) {
	owner, err := s.asOwner(ctx, c, batchID)
	if err != nil {
		return Reply[batch.Update]{}, err
	}
	key := keyFor(c, idempotencyKey, batchID, "updates", n, nGroups)
	receipt, err := s.onceByKey(ctx, key, func() (db.Receipt, error) {
		if err := s.admitWork(ctx, c, owner, true); err != nil {
			return db.Receipt{}, err
		}
		return s.db.OpenUpdate(ctx, batchID, n, nGroups, s.config.Limits.IDsPerBatch, key)
	})
	return Reply[batch.Update]{Body: receipt.Reply(), Replayed: receipt.Replayed}, err
}

// Commit makes an update's jobs visible. expected, if set, must be their number.
func (s *App) Commit(ctx context.Context, c *Caller, batchID, updateID int64, expected *int64) (Reply[batch.Update], error) {
	if _, err := s.asOwner(ctx, c, batchID); err != nil {
		return Reply[batch.Update]{}, err
	}
	check := func(bunches []db.StagedBunch) error { return s.refuseOverlaps(ctx, c, batchID, updateID, bunches) }
	receipt, err := s.db.Commit(ctx, c.actor(), batchID, updateID, expected, check)
	return Reply[batch.Update]{Body: receipt.Reply(), Replayed: receipt.Replayed}, err
}

// Cancel stops a batch. Its jobs end shortly afterwards.
func (s *App) Cancel(ctx context.Context, c *Caller, batchID int64) (reply Reply[batch.Batch], err error) {
	if _, err := s.asMember(ctx, c, batchID); err != nil {
		return reply, err
	}
	before, err := s.db.Batch(ctx, batchID)
	if err != nil {
		return reply, err
	}
	reply.Replayed, err = s.db.Cancel(ctx, c.actor(), batchID)
	if err != nil {
		return reply, err
	}
	reply.Body, err = s.status(ctx, batchID)
	if batch.CodeOf(err) == batch.CodeNotFound {
		// A delete came right after. Others may have seen the cancel, so it must not look refused.
		before.CancelRequested = true
		reply.Body, err = before, nil
	}
	return reply, err
}

// Delete cancels and removes a batch, and reports whether it had been deleted before.
func (s *App) Delete(ctx context.Context, c *Caller, batchID int64) (replayed bool, err error) {
	owner, err := s.db.Owner(ctx, batchID)
	if err != nil {
		return false, err
	}
	if !c.sees(owner.ProjectID) {
		return false, db.NoBatch(batchID)
	}
	return s.db.Delete(ctx, batchID)
}

// Batch returns a batch's status. If until is not nil, it first waits for the batch to complete or
// for until to close.
func (s *App) Batch(ctx context.Context, c *Caller, batchID int64, until <-chan struct{}) (batch.Batch, error) {
	if _, err := s.asMember(ctx, c, batchID); err != nil {
		return batch.Batch{}, err
	}
	if until != nil {
		err := s.await(ctx, batchID, onTheEnd, until, func() (bool, error) {
			status, err := s.db.Batch(ctx, batchID)
			return status.Complete, err
		})
		if err != nil {
			return batch.Batch{}, err
		}
	}
	return s.status(ctx, batchID)
}

func (s *App) status(ctx context.Context, batchID int64) (batch.Batch, error) {
	status, err := s.db.Batch(ctx, batchID)
	if err == nil {
		status.Trail, err = s.db.RecentTrail(ctx, batchID)
	}
	return status, err
}

// Batches lists the batches of the caller's projects, newest first.
func (s *App) Batches(ctx context.Context, c *Caller, q batch.BatchQuery) (page batch.BatchPage, err error) {
	scope := c.scope()
	if q.Project != "" {
		p, err := s.project(ctx, c, q.Project)
		if err != nil {
			return page, err
		}
		scope = []int64{p.ProjectID} // 0 matches nothing
	}
	var more bool
	page.Batches, more, err = s.db.Batches(ctx, scope, query.ForBatches(q))
	if more {
		page.Next = new(strconv.FormatInt(page.Batches[len(page.Batches)-1].ID, 10))
	}
	return page, err
}
