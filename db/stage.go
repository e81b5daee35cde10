package db

import (
	"context"
	"errors"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/db/internal/sqlconn"
)

// AddBunch stores a bunch at its target: staged in an open update, or committed at once.
func (d *DB) AddBunch(ctx context.Context, actor Actor, target Target, b *Bunch, key *Key) (receipt Receipt, err error) {
	b.shapeIDs, err = d.shapeIDs(ctx, b.Plan.Shapes)
	if err != nil {
		return receipt, err
	}
	if target.update != nil {
		receipt, err = d.stage(ctx, target, b, key)
		// If the commit got in between, the bunch goes where it would have gone a moment later.
		if batch.CodeOf(err) != batch.CodeUpdateCommitted || target.named || b.Plan.FirstID != 0 {
			return receipt, err
		}
	}
	return d.appendBunch(ctx, actor, target, b, key)
}

// writeBunch is write for the transaction that first points at the bunch's object. A commit whose
// reply is lost may have happened, so the object counts as referenced from just before it.
func (d *DB) writeBunch(ctx context.Context, b *Bunch, do func(*tx) error) error {
	return d.write(ctx, func(t *tx) error {
		err := do(t)
		b.Referenced = b.Referenced || err == nil
		return err
	})
}

func (d *DB) stage(ctx context.Context, target Target, b *Bunch, key *Key) (receipt Receipt, err error) {
	large, mode := b.Layout.Large(), exclusive
	if !large && target.update.source == idsFromCaller && !b.Plan.WaitsForNames() {
		// Such bunches cannot disturb each other: an overlap is a duplicate key in jobs.
		mode = shared
	}
	var u *updateRow
	finish := func(t *tx) error {
		receipt = b.receipt(u)
		if err := t.checkStagedNames(u, b); err != nil {
			return err
		}
		if err := t.addStaged(placedBunch{b, u}); err != nil {
			return err
		}
		return t.insertKey(key, receipt)
	}
	err = d.pastClaims(ctx, func() error {
		return d.writeBunch(ctx, b, func(t *tx) (err error) {
			u, err = t.takeRoom(target, b, mode)
			if err != nil {
				return err
			}
			if large {
				return t.claim(u, b, key)
			}
			if err := t.insertWhole(placedBunch{b, u}); err != nil {
				return err
			}
			for _, names := range b.awaitedNames(u) {
				if err := t.insertAwaitedNames(u, b, names); err != nil {
					return err
				}
			}
			return finish(t)
		})
	})
	if err == nil && large {
		err = d.fillClaim(ctx, u, b, func(t *tx) error {
			if err := t.holdClaim(u, b, bunchWhole); err != nil {
				return err
			}
			return finish(t)
		})
	}
	return receipt, err
}

// takeRoom locks the update, checks that it is still open, and places the bunch in it.
func (t *tx) takeRoom(target Target, b *Bunch, mode sqlconn.Lock) (*updateRow, error) {
	u, err := t.update(target.BatchID, target.update.id, mode)
	if err != nil {
		return nil, err
	}
	if u.source == idsFromServer && u.state == lifecycle.UpdateOpen {
		if _, err := t.trimVacated(u); err != nil {
			return nil, err
		}
	}
	start, blocker, err := t.findRoom(u, b.Plan, target.maxIDs)
	if err != nil {
		return nil, err
	}
	if blocker != nil {
		return nil, &blockedError{*blocker}
	}
	if err := b.placeAt(start); err != nil || u.source == idsFromCaller {
		return u, err
	}
	if u.source == idsFromServer {
		return u, t.dropVacated(u.batchID, b.Layout.IDs)
	}
	u.source = sourceOf(b.Plan)
	return u, t.saveUpdate(u)
}

// appendBunch makes the bunch an update of its own.
func (d *DB) appendBunch(ctx context.Context, actor Actor, target Target, b *Bunch, key *Key) (receipt Receipt, err error) {
	large := b.Layout.Large()
	var u *updateRow
	finish := func(t *tx, row *batchRow) error {
		receipt = b.receipt(u)
		if err := t.publish(actor, row, u, placedBunch{b, u}.tallies(), b.Layout.Outside); err != nil {
			return err
		}
		return t.insertKey(key, receipt)
	}
	err = d.writeBunch(ctx, b, func(t *tx) error {
		row, err := t.batch(target.BatchID, exclusive)
		if err != nil {
			return err
		}
		if err := t.checkAppendedNames(row, b); err != nil {
			return err
		}
		u, err = t.nextUpdate(row, b.Plan.Len, int64(len(b.Groups)), target.maxIDs, "")
		if err != nil {
			return err
		}
		u.source = idsPrivate
		if err := firstError(func() error { return b.placeAt(u.start) }, func() error { return t.insertUpdate(u) },
			func() error { return t.insertGroups(u, b.Groups) }); err != nil {
			return err
		}
		if large {
			return firstError(func() error { return t.saveBatch(row) }, func() error { return t.claim(u, b, key) })
		}
		return firstError(func() error { return t.insertWhole(placedBunch{b, u}) }, func() error { return finish(t, row) })
	})
	if err == nil && large {
		err = d.fillPrivateClaim(ctx, u, b, finish)
	}
	return receipt, err
}

// blockedError rolls a transaction back so that it can wait for a claim without holding locks.
type blockedError struct{ claim bunchRow }

func (e *blockedError) Error() string {
	return "another request is writing the ids " + e.claim.ids.String()
}

// pastClaims calls try until no claim blocks it.
func (d *DB) pastClaims(ctx context.Context, try func() error) error {
	for {
		err := try()
		blocked, ok := errors.AsType[*blockedError](err)
		if !ok {
			return err
		}
		if err := d.outlast(ctx, &blocked.claim); err != nil {
			return err
		}
	}
}
