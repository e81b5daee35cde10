package app

import (
	"context"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
)

// Update returns an update of one of the caller's own batches.
func (a *App) Update(ctx context.Context, c *Caller, batchID, updateID int64) (batch.Update, error) {
	if _, err := a.asOwner(ctx, c, batchID); err != nil {
		return batch.Update{}, err
	}
	receipt, err := a.db.Update(ctx, batchID, updateID)
	return receipt.Reply(), err
}

// OpenUpdate opens a later update, with ids for n jobs and nGroups job groups.
func (a *App) OpenUpdate(
	ctx context.Context, c *Caller, batchID, n, nGroups int64, idempotencyKey string,
) (Reply[batch.Update], error) {
	owner, err := a.asOwner(ctx, c, batchID)
	if err != nil {
		return Reply[batch.Update]{}, err
	}
	key := keyFor(c, idempotencyKey, batchID, "updates", n, nGroups)
	receipt, err := a.onceByKey(ctx, key, func() (db.Receipt, error) {
		if err := a.admitNewUpdate(ctx, c, owner); err != nil {
			return db.Receipt{}, err
		}
		return a.db.OpenUpdate(ctx, batchID, n, nGroups, a.config.Limits.IDsPerBatch, key)
	})
	return Reply[batch.Update]{Body: receipt.Reply(), Replayed: receipt.Replayed}, err
}

// Commit makes an update's jobs visible. expected, if set, must be their number.
func (a *App) Commit(
	ctx context.Context, c *Caller, batchID, updateID int64, expected *int64,
) (Reply[batch.Update], error) {
	if _, err := a.asOwner(ctx, c, batchID); err != nil {
		return Reply[batch.Update]{}, err
	}
	check := func(bunches []db.StagedBunch) error { return a.refuseOverlaps(ctx, c, batchID, updateID, bunches) }
	receipt, err := a.db.Commit(ctx, c.actor(), batchID, updateID, expected, check)
	return Reply[batch.Update]{Body: receipt.Reply(), Replayed: receipt.Replayed}, err
}

// Append commits a whole update at once, even while others are open. Its jobs have no ids, and it may have
// job groups alone.
func (a *App) Append(ctx context.Context, batchID int64, sub Submission) (Reply[batch.Update], error) {
	a.checkGroups(sub.Groups, true, sub.Faults)
	if sub.Jobs != nil {
		added, err := a.Add(ctx, batchID, db.NewUpdate, sub)
		return Reply[batch.Update]{Body: added.Body.Update, Replayed: added.Replayed}, err
	}
	owner, err := a.asOwner(ctx, sub.Caller, batchID)
	if err != nil {
		return Reply[batch.Update]{}, err
	}
	if err := sub.Faults.Err(); err != nil {
		return Reply[batch.Update]{}, err
	}
	key := keyFor(sub.Caller, sub.Key, batchID, "jobs", sub.Groups)
	receipt, err := a.onceByKey(ctx, key, func() (db.Receipt, error) {
		if err := a.admitNewUpdate(ctx, sub.Caller, owner); err != nil {
			return db.Receipt{}, err
		}
		return a.db.AppendGroups(ctx, sub.Caller.actor(), batchID, sub.Groups, a.config.Limits.IDsPerBatch, key)
	})
	return Reply[batch.Update]{Body: receipt.Reply(), Replayed: receipt.Replayed}, err
}
