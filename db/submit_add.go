package db

import (
	"context"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/db/internal/sqlconn"
)

// AddBunch stores a bunch at its target. It is either staged in an open update, or appended as an update
// of its own, which is committed at once. After an error, RolledBack says whether the bunch's object may
// be deleted.
func (d *DB) AddBunch(ctx context.Context, actor Actor, target Target, b *Bunch, key *Key) (Receipt, error) {
	b, err := d.withShapeRefs(ctx, b)
	if err != nil {
		return Receipt{}, err
	}
	if target.OwnUpdate() {
		return d.appendBunch(ctx, actor, target, b, key)
	}
	receipt, stageErr := d.stageBunch(ctx, target, b, key)
	if batch.CodeOf(stageErr) != batch.CodeUpdateCommitted || !target.mayAppend(b.Plan) {
		return receipt, stageErr
	}

	// The update's commit got in between, so the bunch goes where it would have gone a moment later.
	receipt, err = d.appendBunch(ctx, actor, target, b, key)
	if err != nil && !RolledBack(stageErr) {
		return Receipt{}, partlyWritten{err}
	}
	return receipt, err
}

// stageBunch adds a bunch to an open update.
func (d *DB) stageBunch(ctx context.Context, target Target, b *Bunch, key *Key) (Receipt, error) {
	if b.Layout.Large() {
		return d.stageInSteps(ctx, target, b, key)
	}
	lock := exclusive
	if target.update.source == idsFromCaller && !b.Plan.WaitsForNames() && !b.Layout.HasRanges() {
		// Such bunches cannot disturb each other, because an overlap is a duplicate key in jobs. With a range it
		// might not be.
		lock = shared
	}
	return valueOf(ctx, d.writeWhenUnblocked, func(t *tx) (Receipt, error) {
		placed, err := t.placeInOpenUpdate(target, b, lock)
		if err != nil {
			return Receipt{}, err
		}
		if err := t.insertWhole(placed); err != nil {
			return Receipt{}, err
		}
		for _, names := range placed.awaitedNames() {
			if err := t.insertAwaitedNames(placed, names); err != nil {
				return Receipt{}, err
			}
		}
		return t.finishStaging(placed, key)
	})
}

// placeInOpenUpdate locks the target's update, checks that it is still open, and finds the bunch's ids in it.
func (t *tx) placeInOpenUpdate(target Target, b *Bunch, lock sqlconn.Lock) (placedBunch, error) {
	u, err := t.update(target.BatchID, target.update.id, lock)
	if err != nil {
		return placedBunch{}, err
	}
	if u.source == idsFromServer && u.state == lifecycle.UpdateOpen {
		if _, err := t.trimRetryReservations(u); err != nil {
			return placedBunch{}, err
		}
	}
	start, blocker, err := t.findRoom(u, b.Plan, target.maxIDs)
	if err != nil {
		return placedBunch{}, err
	}
	if blocker != nil {
		return placedBunch{}, &blockedError{*blocker}
	}
	placed, err := b.placeAt(u, start)
	if err != nil {
		return placedBunch{}, err
	}
	switch u.source {
	case idsFromCaller:
		return placed, nil
	case idsFromServer:
		return placed, t.dropRetryReservations(u.batchID, placed.Layout.IDs)
	}
	// This is the update's first bunch, which decides who gives the ids.
	u.source = sourceOf(b.Plan)
	return placed, t.saveUpdate(u)
}

// finishStaging counts a bunch whose rows are all written, and records its key.
func (t *tx) finishStaging(b placedBunch, key *Key) (Receipt, error) {
	if err := t.checkStagedNames(b); err != nil {
		return Receipt{}, err
	}
	if err := t.addStaged(b); err != nil {
		return Receipt{}, err
	}
	receipt := b.receipt()
	return receipt, t.insertKey(key, receipt)
}

// stageInSteps is stageBunch for a bunch that is too large for one transaction.
func (d *DB) stageInSteps(ctx context.Context, target Target, b *Bunch, key *Key) (Receipt, error) {
	reserved, err := valueOf(ctx, d.writeWhenUnblocked, func(t *tx) (placedBunch, error) {
		placed, err := t.placeInOpenUpdate(target, b, exclusive)
		if err != nil {
			return placedBunch{}, err
		}
		return placed, t.insertReservation(placed, key)
	})
	if err != nil {
		return Receipt{}, err
	}
	receipt, err := d.fillAndStage(ctx, reserved, key)
	if err != nil {
		d.abandonReservation(ctx, reserved)
		return Receipt{}, partlyWritten{err}
	}
	return receipt, nil
}

// fillAndStage writes a reservation's rows, and then makes it a whole bunch of its open update.
func (d *DB) fillAndStage(ctx context.Context, reserved placedBunch, key *Key) (Receipt, error) {
	if err := d.fillReservation(ctx, reserved); err != nil {
		return Receipt{}, err
	}
	return valueOf(ctx, d.write, func(t *tx) (Receipt, error) {
		whole, err := t.renewReservation(reserved, bunchWhole)
		if err != nil {
			return Receipt{}, err
		}
		return t.finishStaging(whole, key)
	})
}

// appendBunch makes the bunch an update of its own, and commits it.
func (d *DB) appendBunch(ctx context.Context, actor Actor, target Target, b *Bunch, key *Key) (Receipt, error) {
	if b.Layout.Large() {
		return d.appendInSteps(ctx, actor, target, b, key)
	}
	return valueOf(ctx, d.write, func(t *tx) (Receipt, error) {
		row, placed, err := t.placeInOwnUpdate(target, b)
		if err != nil {
			return Receipt{}, err
		}
		if err := t.insertWhole(placed); err != nil {
			return Receipt{}, err
		}
		return t.finishAppending(actor, row, placed, key)
	})
}

// placeInOwnUpdate locks the target's batch, and inserts a new update with the bunch's job groups.
// The caller must save the batch.
func (t *tx) placeInOwnUpdate(target Target, b *Bunch) (*batchRow, placedBunch, error) {
	row, err := t.batch(target.BatchID, exclusive)
	if err != nil {
		return nil, placedBunch{}, err
	}
	if err := t.checkAppendedNames(row, b); err != nil {
		return nil, placedBunch{}, err
	}
	u, err := t.nextUpdate(row, b.Plan.Len, int64(len(b.Groups)), target.maxIDs, "")
	if err != nil {
		return nil, placedBunch{}, err
	}
	u.source = idsPrivate
	placed, err := b.placeAt(u, u.start)
	if err != nil {
		return nil, placedBunch{}, err
	}
	if err := t.insertUpdates(u); err != nil {
		return nil, placedBunch{}, err
	}
	return row, placed, t.insertGroups(u, b.Groups)
}

// finishAppending commits the update of a bunch whose rows are all written, and records its key.
func (t *tx) finishAppending(actor Actor, row *batchRow, b placedBunch, key *Key) (Receipt, error) {
	if err := t.makeVisible(actor, row, b.update, b.tallies(), b.Layout.Outside); err != nil {
		return Receipt{}, err
	}
	receipt := b.receipt()
	return receipt, t.insertKey(key, receipt)
}

// appendInSteps is appendBunch for a bunch that is too large for one transaction.
func (d *DB) appendInSteps(ctx context.Context, actor Actor, target Target, b *Bunch, key *Key) (Receipt, error) {
	reserved, err := valueOf(ctx, d.write, func(t *tx) (placedBunch, error) {
		row, placed, err := t.placeInOwnUpdate(target, b)
		if err != nil {
			return placedBunch{}, err
		}
		if err := t.saveBatch(row); err != nil {
			return placedBunch{}, err
		}
		return placed, t.insertReservation(placed, key)
	})
	if err != nil {
		return Receipt{}, err
	}
	receipt, err := d.fillAndAppend(ctx, actor, reserved, key)
	if err != nil {
		d.abandonUpdate(ctx, reserved.update)
		return Receipt{}, partlyWritten{err}
	}
	return receipt, nil
}

// fillAndAppend writes a reservation's rows, and then commits its update.
func (d *DB) fillAndAppend(ctx context.Context, actor Actor, reserved placedBunch, key *Key) (Receipt, error) {
	if err := d.fillReservation(ctx, reserved); err != nil {
		return Receipt{}, err
	}
	return valueOf(ctx, d.write, func(t *tx) (Receipt, error) {
		row, whole, err := t.completeOwnUpdate(reserved)
		if err != nil {
			return Receipt{}, err
		}
		return t.finishAppending(actor, row, whole, key)
	})
}
