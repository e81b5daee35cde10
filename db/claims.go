package db

import (
	"context"
	"errors"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/db/internal/sqlconn"
)

// A request too large for one transaction claims its ids with a row in bunches, writes its rows in
// steps, and becomes whole in a last, short transaction. Every step checks that the claim still
// stands, so one whose server died or stalled can be evicted safely by whoever needs the ids.

// reservationTimeout is how long a claim may go without a step before others may evict it. Clocks that
// disagree can cost a retry, but never a job.
const reservationTimeout = 15 * time.Second

var errReservationLost = batch.Errorf(batch.CodeUnavailable, "the request stalled while its jobs were being written, and none was kept; send it again")

func (d *DB) abandoned(claim *bunchRow) bool {
	return claim.state == bunchEvicted || d.now()-claim.touchedAt > reservationTimeout.Milliseconds()
}

// claim needs the update's lock, taken alone. It looks at the key so that a twin which has finished
// meanwhile is found before the rows are written, not after.
func (t *tx) claim(u *updateRow, b *Bunch, key *Key) error {
	if twin := (&keyLookup{key: key}); key != nil {
		if err := t.lookUpKeys([]*keyLookup{twin}); err != nil {
			return err
		}
		if twin.digest != nil {
			return ErrKeyTaken
		}
	}
	return t.insertBunches(bunchReserved, placedBunch{b, u})
}

// holdClaim checks, until the transaction ends, that the update is open and the claim is still
// this request's, and moves the claim to next. It also brings u.awaitsNames up to date.
func (t *tx) holdClaim(u *updateRow, b *Bunch, next bunchState) error {
	mode := shared
	if next == bunchWhole {
		mode = exclusive
	}
	current, err := t.anyUpdate(u.batchID, u.id, mode)
	if err != nil {
		return err
	}
	if err := current.closed(); err != nil {
		return err
	}
	u.awaitsNames = current.awaitsNames
	n, err := t.ExecCount("UPDATE bunches SET state = ?, touched_at = ? WHERE batch_id = ? AND start_job_id = ? AND object_name = ? AND state = ?",
		next, t.db.now(), u.batchID, b.Layout.IDs.First, b.Object, bunchReserved)
	if err == nil && n == 0 {
		return errReservationLost
	}
	return err
}

func (d *DB) writeSteps(ctx context.Context, u *updateRow, b *Bunch, finish func(*tx) error) error {
	writeStep := func(insert func(*tx) error) error {
		return d.write(ctx, func(t *tx) error {
			if err := t.holdClaim(u, b, bunchReserved); err != nil {
				return err
			}
			return insert(t)
		})
	}
	for _, step := range b.Layout.Steps {
		err := writeStep(func(t *tx) error { return t.insertRows(step, placedBunch{b, u}) })
		if err != nil {
			return err
		}
	}
	for _, names := range b.awaitedNames(u) {
		err := writeStep(func(t *tx) error { return t.insertAwaitedNames(u, b, names) })
		if err != nil {
			return err
		}
	}
	return d.write(ctx, finish)
}

// afterFailure bounds the tidying that follows a failed request, even one whose caller has left.
// What it does not manage is done by the next request for the ids, or by expiry.
func afterFailure(ctx context.Context, tidy func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = tidy(ctx)
}

// fillClaim writes a claim in an update that others share, and gives it up if that fails.
func (d *DB) fillClaim(ctx context.Context, u *updateRow, b *Bunch, finish func(*tx) error) error {
	err := d.writeSteps(ctx, u, b, finish)
	if err != nil {
		afterFailure(ctx, func(ctx context.Context) error {
			return d.evict(ctx, &bunchRow{batchID: u.batchID, ids: b.Layout.IDs, object: b.Object, touchedAt: d.now()})
		})
	}
	return err
}

// fillPrivateClaim writes a claim that is a whole update, and discards the update if that fails.
func (d *DB) fillPrivateClaim(ctx context.Context, u *updateRow, b *Bunch, finish func(*tx, *batchRow) error) error {
	err := d.writeSteps(ctx, u, b, func(t *tx) error {
		row, err := t.anyBatch(u.batchID, exclusive)
		if err != nil {
			return err
		}
		if err := t.holdClaim(u, b, bunchWhole); err != nil {
			return err
		}
		return finish(t, row)
	})
	if err != nil {
		afterFailure(ctx, func(ctx context.Context) error {
			_, err := d.discardIf(ctx, u.batchID, u.id, forFailure, func(*tx, *updateRow) (bool, error) { return true, nil })
			return err
		})
	}
	return err
}

// outlast returns when it is worth looking at another request's claim again.
func (d *DB) outlast(ctx context.Context, claim *bunchRow) error {
	if d.abandoned(claim) {
		return d.evict(ctx, claim)
	}
	select {
	case <-ctx.Done():
		return sqlconn.Unavailable(ctx.Err())
	case <-time.After(100 * time.Millisecond):
		return nil
	}
}

// evict removes a claim and its rows, unless it has moved on since it was read.
func (d *DB) evict(ctx context.Context, claim *bunchRow) error {
	for {
		err := d.write(ctx, func(t *tx) error {
			n, err := t.ExecCount(`UPDATE bunches SET state = ? WHERE batch_id = ? AND start_job_id = ? AND object_name = ?
				AND (state = ? OR state = ? AND touched_at <= ?)`,
				bunchEvicted, claim.batchID, claim.ids.First, claim.object, bunchEvicted, bunchReserved, claim.touchedAt)
			if err != nil {
				return err
			}
			if n == 0 {
				return errStop
			}
			// Where the server gives the ids, only this mark can lead the retry back to them.
			vacate, err := t.One(`SELECT 1 FROM bunches b JOIN updates u ON u.batch_id = b.batch_id AND u.update_id = b.update_id
				WHERE b.batch_id = ? AND b.start_job_id = ? AND u.id_source = ?`, args{claim.batchID, claim.ids.First, idsFromServer}, new(int))
			if err == nil {
				_, err = t.removeBunchStep(claim, vacate)
			}
			return err
		})
		if errors.Is(err, errStop) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
