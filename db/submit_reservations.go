package db

import (
	"context"
	"errors"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/db/internal/sqlconn"
)

// A request that is too large for one transaction reserves its ids with a row in bunches, writes its rows
// in steps, and makes the bunch whole in a last, short transaction. Every step checks that the reservation
// still stands, so whoever needs the ids can safely evict one whose server has died or stalled.

const (
	// reservationTimeout is how long a reservation may go without a step before others may evict it.
	// Clocks that disagree can cost a retry, but never a job.
	reservationTimeout = 15 * time.Second
	// reservationPoll is how often a request looks whether a reservation in its way has ended.
	reservationPoll = 100 * time.Millisecond
	// cleanupTimeout bounds the tidying after a failed request, which goes on even if its caller has left.
	// What it does not manage is done by the next request for the ids, or by expiry.
	cleanupTimeout = 5 * time.Second
)

var errReservationLost = batch.Errorf(batch.CodeUnavailable,
	"the request stalled while its jobs were being written, and none was kept; send it again")

// insertReservation needs the update's exclusive lock. It looks at the key so that a duplicate request
// which has finished meanwhile is found before the rows are written, and not after.
func (t *tx) insertReservation(b placedBunch, key *Key) error {
	if key != nil {
		stored, err := t.readKeys([]*Key{key})
		if err != nil {
			return err
		}
		if stored[0] != nil {
			return ErrKeyTaken
		}
	}
	return t.insertBunches(bunchReserved, b)
}

// fillReservation writes a reserved bunch's rows, in one transaction for each of its layout's IDRanges.
func (d *DB) fillReservation(ctx context.Context, b placedBunch) error {
	for _, ids := range b.Layout.IDRanges {
		err := d.write(ctx, func(t *tx) error {
			if _, err := t.renewReservation(b, bunchReserved); err != nil {
				return err
			}
			return t.insertJobsAndEdges(ids, b)
		})
		if err != nil {
			return err
		}
	}
	for _, names := range b.awaitedNames() {
		err := d.write(ctx, func(t *tx) error {
			if _, err := t.renewReservation(b, bunchReserved); err != nil {
				return err
			}
			return t.insertAwaitedNames(b, names)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// renewReservation makes sure, until the transaction ends, that the update is open and the reservation is
// still this request's, and moves it to the state next. It returns the bunch with its update as it is now.
func (t *tx) renewReservation(b placedBunch, next bunchState) (placedBunch, error) {
	lock := shared
	if next == bunchWhole {
		lock = exclusive
	}
	u, err := t.anyUpdate(b.update.batchID, b.update.id, lock)
	if err != nil {
		return placedBunch{}, err
	}
	if err := u.requireOpen(); err != nil {
		return placedBunch{}, err
	}
	const query = `UPDATE bunches SET state = ?, touched_at = ?
		WHERE batch_id = ? AND start_job_id = ? AND object_name = ? AND state = ?`
	n, err := t.ExecCount(query, next, t.db.now(), u.batchID, b.Layout.IDs.First, b.Object, bunchReserved)
	if err != nil {
		return placedBunch{}, err
	}
	if n == 0 {
		return placedBunch{}, errReservationLost
	}
	return placedBunch{b.Bunch, u}, nil
}

// completeOwnUpdate makes whole a filled reservation that is an update of its own. It first locks the
// batch, and returns that too, since the update is about to be committed.
func (t *tx) completeOwnUpdate(reserved placedBunch) (*batchRow, placedBunch, error) {
	row, err := t.anyBatch(reserved.update.batchID, exclusive)
	if err != nil {
		return nil, placedBunch{}, err
	}
	whole, err := t.renewReservation(reserved, bunchWhole)
	return row, whole, err
}

// abandonReservation tries to give up a failed request's reservation in an update that others share.
func (d *DB) abandonReservation(ctx context.Context, b placedBunch) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	_ = d.evict(ctx, &bunchRow{batchID: b.update.batchID, ids: b.Layout.IDs, object: b.Object, touchedAt: d.now()})
}

// abandonUpdate tries to discard the update that a failed request had to itself.
func (d *DB) abandonUpdate(ctx context.Context, u *updateRow) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	always := func(*tx, *updateRow) (bool, error) { return true, nil }
	_, _ = d.discardIf(ctx, u.batchID, u.id, forFailure, always)
}

// blockedError rolls a transaction back, so that it can wait for a reservation without holding locks.
type blockedError struct{ reservation bunchRow }

func (e *blockedError) Error() string {
	return "another request is writing the ids " + e.reservation.ids.String()
}

// writeWhenUnblocked is write for a transaction that may find another request's reservation in its way.
// It tries again until there is none.
func (d *DB) writeWhenUnblocked(ctx context.Context, do func(*tx) error) error {
	for {
		err := d.write(ctx, do)
		blocked, ok := errors.AsType[*blockedError](err)
		if !ok {
			return err
		}
		if err := d.awaitReservation(ctx, &blocked.reservation); err != nil {
			return err
		}
	}
}

// awaitReservation returns when it is worth looking at another request's reservation again.
func (d *DB) awaitReservation(ctx context.Context, reservation *bunchRow) error {
	if d.mayEvict(reservation) {
		return d.evict(ctx, reservation)
	}
	select {
	case <-ctx.Done():
		return sqlconn.Unavailable(ctx.Err())
	case <-time.After(reservationPoll):
		return nil
	}
}

func (d *DB) mayEvict(reservation *bunchRow) bool {
	return reservation.state == bunchEvicted || d.now()-reservation.touchedAt > reservationTimeout.Milliseconds()
}

// evict removes a reservation and its rows, unless it has moved on since it was read.
func (d *DB) evict(ctx context.Context, reservation *bunchRow) error {
	for {
		err := d.write(ctx, func(t *tx) error { return t.evictStep(reservation) })
		if errors.Is(err, errStop) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// evictStep removes some of a reservation's rows. It returns errStop if there is nothing to evict.
func (t *tx) evictStep(b *bunchRow) error {
	const markEvicted = `UPDATE bunches SET state = ? WHERE batch_id = ? AND start_job_id = ? AND object_name = ?
		AND (state = ? OR state = ? AND touched_at <= ?)`
	n, err := t.ExecCount(markEvicted,
		bunchEvicted, b.batchID, b.ids.First, b.object, bunchEvicted, bunchReserved, b.touchedAt)
	if err != nil {
		return err
	}
	if n == 0 {
		return errStop
	}
	// Where the server gives the ids, only the bunch's row can lead the request's retry back to them.
	const hasServerIDs = `SELECT 1 FROM bunches b JOIN updates u ON u.batch_id = b.batch_id AND u.update_id = b.update_id
		WHERE b.batch_id = ? AND b.start_job_id = ? AND u.id_source = ?`
	reserveForRetry, err := t.One(hasServerIDs, args{b.batchID, b.ids.First, idsFromServer}, new(int))
	if err != nil {
		return err
	}
	_, err = t.removeBunchStep(b, reserveForRetry)
	return err
}

// dropRetryReservations frees the ids that are reserved for retries and start in a range. It needs the
// update's exclusive lock.
func (t *tx) dropRetryReservations(batchID int64, starts batch.IDRange) error {
	query := "DELETE FROM bunches WHERE batch_id = ? AND state = ? AND " + between("start_job_id", starts)
	return t.Exec(query, batchID, bunchReservedForRetry)
}

// trimRetryReservations frees the ids that are reserved for retries at the very end of an update, where
// they leave no gap. It returns what lastTakenID then would.
func (t *tx) trimRetryReservations(u *updateRow) (int64, error) {
	for {
		last, err := t.lastBunchIn(u.batchID, u.ids())
		if err != nil {
			return 0, err
		}
		if last == nil {
			return u.start - 1, nil
		}
		if last.state != bunchReservedForRetry {
			return last.ids.Last, nil
		}
		if err := t.dropRetryReservations(u.batchID, last.ids); err != nil {
			return 0, err
		}
	}
}
