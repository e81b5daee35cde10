package db

import (
	"context"
	"fmt"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// privateIdle is how soon the update of a single request expires. Only a dead server leaves one idle.
const privateIdle = 10 * time.Minute

// ExpireUpdates discards the open updates that have had no bunch for the time idle, and returns their number.
func (d *DB) ExpireUpdates(ctx context.Context, idle time.Duration) (expired int, err error) {
	cutoff := func(source idSource) int64 {
		if source == idsPrivate {
			return d.now() - privateIdle.Milliseconds()
		}
		return d.now() - idle.Milliseconds()
	}
	var old []updateRow
	err = d.read(ctx, func(t *tx) error {
		query := "SELECT batch_id, update_id FROM updates" + t.UseIndex("updates", "updates_by_state") +
			" WHERE state = ? AND created_at < CASE id_source WHEN ? THEN ? ELSE ? END"
		values := args{lifecycle.UpdateOpen, idsPrivate, cutoff(idsPrivate), cutoff(idsUndecided)}
		old, err = collect(t, query, values, func(u *updateRow) args { return args{&u.batchID, &u.id} })
		return err
	})
	if err != nil {
		return 0, err
	}
	isIdle := func(t *tx, u *updateRow) (bool, error) {
		query := "SELECT 1 FROM bunches WHERE batch_id = ? AND " + between("start_job_id", u.ids()) +
			" AND touched_at >= ? LIMIT 1"
		active, err := t.One(query, args{u.batchID, cutoff(u.source)}, new(int))
		return !active, err
	}
	for _, u := range old {
		discarded, err := d.discardIf(ctx, u.batchID, u.id, forIdleness, isIdle)
		if err != nil {
			return expired, err
		}
		if discarded {
			expired++
		}
	}
	return expired, nil
}

// discardIf discards an update if it is still open and, under its lock, due says that it should go.
func (d *DB) discardIf(
	ctx context.Context, batchID, updateID int64, reason discardReason, due func(*tx, *updateRow) (bool, error),
) (discarded bool, err error) {
	err = d.write(ctx, func(t *tx) error {
		discarded = false
		b, err := t.anyBatch(batchID, exclusive)
		if err != nil || b == nil || b.Visibility == lifecycle.Deleted {
			return err
		}
		u, err := t.anyUpdate(batchID, updateID, exclusive)
		if err != nil || u.state != lifecycle.UpdateOpen {
			return err
		}
		discarded, err = due(t, u)
		if err != nil || !discarded {
			return err
		}
		if err := t.discard(b, u, reason); err != nil {
			return err
		}
		return t.saveBatch(b)
	})
	return discarded, err
}

// discard ends an open update for good and leaves its rows to a background task. It needs the locks
// of the batch and the update, and the caller must save b.
func (t *tx) discard(b *batchRow, u *updateRow, reason discardReason) error {
	if u.size == nil {
		last, err := t.lastTakenID(u)
		if err != nil {
			return err
		}
		u.size = &last
		b.reservedIDs = last
	}
	u.state = u.state.Step(lifecycle.Discard)
	u.discardedFor = reason
	if u.isFirst() {
		b.apply(lifecycle.FirstUpdateDiscarded)
	}
	if reason == forIdleness && u.source != idsPrivate {
		b.recordAction(Actor{}, batch.ActExpire, u.ids(), fmt.Sprintf("update %d was left open and idle", u.id))
	}
	if err := t.saveUpdate(u); err != nil {
		return err
	}
	if err := t.clearStaged(u); err != nil {
		return err
	}
	return t.addBackgroundTask(b.id)
}

func (t *tx) discardOpenUpdates(b *batchRow, reason discardReason) error {
	open, err := t.updatesIn(b.id, lifecycle.UpdateOpen)
	if err != nil {
		return err
	}
	for _, id := range open {
		u, err := t.anyUpdate(b.id, id, exclusive)
		if err != nil {
			return err
		}
		if err := t.discard(b, u, reason); err != nil {
			return err
		}
	}
	return nil
}

// discardStep removes some rows of a discarded update, and reports whether there was such an update.
func (t *tx) discardStep(b *batchRow) (bool, error) {
	ids, err := t.updatesIn(b.id, lifecycle.UpdateDiscarding)
	if err != nil || len(ids) == 0 {
		return false, err
	}
	u, err := t.anyUpdate(b.id, ids[0], exclusive)
	if err != nil {
		return false, err
	}
	// The statements for one bunch cost as much as removing this many rows, however small the bunch is.
	const overheadRows = 50
	for removed := int64(0); removed < rowsRemovedPerStep; {
		bunch, err := t.lastBunchIn(b.id, u.ids())
		if err != nil {
			return false, err
		}
		if bunch == nil {
			u.state = u.state.Step(lifecycle.RowsRemoved)
			return true, t.saveUpdate(u)
		}
		n, err := t.removeBunchStep(bunch, false)
		if err != nil {
			return false, err
		}
		removed += n + overheadRows
	}
	return true, nil
}
