package db

import (
	"context"
	"fmt"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/db/internal/sqlconn"
)

type updateRow struct {
	batchID, id         int64
	state               lifecycle.UpdateState
	discardedFor        discardReason
	source              idSource
	start               int64
	size                *int64 // nil in an open first update whose commit will decide
	startGroup, nGroups int64
	createdAt           int64
	// awaitsNames is true once a staged bunch has rows in awaited_names.
	awaitsNames bool
	// refusal is why a bunch was refused while the size was unknown, or nil.
	refusal []byte
}

// ids is the range in which the update's jobs lie.
func (u *updateRow) ids() batch.IDRange {
	if u.size == nil {
		return batch.IDRange{First: u.start, Last: batch.MaxJobID}
	}
	return batch.IDRange{First: u.start, Last: u.start + *u.size - 1}
}

// markCommitted moves the update and its batch on in memory. The caller must store both.
func (u *updateRow) markCommitted(b *batchRow) {
	u.state = u.state.Step(lifecycle.Commit)
	if u.id == 1 {
		b.apply(lifecycle.FirstUpdateCommitted)
	}
}

func (u *updateRow) receipt() Receipt {
	r := Receipt{Update: batch.Update{BatchID: u.batchID, UpdateID: u.id, StartJobID: u.start}, StartGroup: u.startGroup}
	if u.size != nil {
		r.NJobs = *u.size
	}
	return r
}

// closed says why the update takes nothing more, or returns nil if it is open.
func (u *updateRow) closed() error {
	switch {
	case u.state == lifecycle.UpdateOpen:
		return nil
	case u.state == lifecycle.UpdateCommitted:
		return batch.Errorf(batch.CodeUpdateCommitted, "update %d of batch %d is already committed and did not have these jobs; "+
			"send them without job_id and ?update, or open a new update", u.id, u.batchID)
	case u.discardedFor == forCancel:
		return cancelledBatch(u.batchID)
	case u.discardedFor == forDelete:
		return NoBatch(u.batchID)
	case u.source == idsPrivate:
		return errReservationLost
	}
	return batch.Errorf(batch.CodeUpdateExpired, "update %d of batch %d expired because it was left open and idle, and its jobs were discarded; submit them again", u.id, u.batchID)
}

func (t *tx) anyUpdate(batchID, id int64, l sqlconn.Lock) (*updateRow, error) {
	u := &updateRow{batchID: batchID, id: id}
	found, err := t.One(`SELECT state, discarded_for, id_source, start_job_id, n_jobs, start_group_id, n_groups, created_at,
		awaits_names, refusal FROM updates WHERE batch_id = ? AND update_id = ?`+t.LockClause(l), args{batchID, id},
		&u.state, &u.discardedFor, &u.source, &u.start, &u.size, &u.startGroup, &u.nGroups, &u.createdAt, &u.awaitsNames, &u.refusal)
	if err == nil && !found {
		err = u.unknown()
	}
	return u, err
}

// update hides the uncommitted updates that belong to a single request.
func (t *tx) update(batchID, id int64, l sqlconn.Lock) (*updateRow, error) {
	u, err := t.anyUpdate(batchID, id, l)
	if err == nil && u.source == idsPrivate && u.state != lifecycle.UpdateCommitted {
		err = u.unknown()
	}
	return u, err
}

func (u *updateRow) unknown() error {
	return batch.Errorf(batch.CodeNotFound, "batch %d has no update %d", u.batchID, u.id)
}

func (t *tx) insertUpdate(u *updateRow) error {
	return t.insertUpdates([]*updateRow{u})
}

func (t *tx) insertUpdates(updates []*updateRow) error {
	rows := &valueRows{table: "updates", columns: "batch_id, update_id, state, id_source, start_job_id, n_jobs, start_group_id, n_groups, created_at"}
	for _, u := range updates {
		rows.add(u.batchID, u.id, u.state, u.source, u.start, u.size, u.startGroup, u.nGroups, t.db.now())
	}
	return t.insertAll(rows, "")
}

func (t *tx) saveUpdate(u *updateRow) error {
	return t.Exec("UPDATE updates SET state = ?, discarded_for = ?, id_source = ?, n_jobs = ? WHERE batch_id = ? AND update_id = ?",
		u.state, u.discardedFor, u.source, u.size, u.batchID, u.id)
}

// TooManyIDs is the error for a request whose jobs would pass the limit on a batch's ids.
func TooManyIDs(pointer string, limit int64) error {
	return validate.Invalidf(pointer, "takes the batch past the limit of %d job ids; use another batch", limit)
}

// nextUpdate gives the next ids to a new update, which the caller must store along with b.
func (t *tx) nextUpdate(b *batchRow, n, nGroups, maxIDs int64, pointer string) (*updateRow, error) {
	if b.FirstUpdate == lifecycle.UpdateOpen {
		if first, err := t.update(b.id, 1, unlocked); err != nil {
			return nil, err
		} else if first.size == nil {
			return nil, batch.Errorf(batch.CodeBatchOpen, "batch %d is open and was created without n_jobs, so its first update has no end yet; commit it first", b.id)
		}
	}
	switch {
	case b.Cancelled:
		return nil, cancelledBatch(b.id)
	case n > maxIDs-b.reservedIDs || nGroups > maxIDs-b.reservedGroups:
		return nil, TooManyIDs(pointer, maxIDs)
	}
	b.nUpdates++
	b.reservedIDs += n
	b.reservedGroups += nGroups
	return &updateRow{batchID: b.id, id: b.nUpdates, start: b.reservedIDs - n + 1, size: &n, startGroup: b.reservedGroups - nGroups + 1, nGroups: nGroups}, nil
}

// mostOpenUpdates is a limit because lists must seek past each open update, and a cancel must close it.
const mostOpenUpdates = 256

// Update returns an update that a caller opened. NJobs is 0 if its size is not yet known.
func (d *DB) Update(ctx context.Context, batchID, updateID int64) (receipt Receipt, err error) {
	err = d.read(ctx, func(t *tx) error {
		u, err := t.update(batchID, updateID, unlocked)
		receipt = u.receipt()
		return err
	})
	return receipt, err
}

// AppendGroups commits an update of job groups alone.
func (d *DB) AppendGroups(ctx context.Context, actor Actor, batchID int64, groups []jobgroup.Spec, maxIDs int64, key *Key) (receipt Receipt, err error) {
	err = d.write(ctx, func(t *tx) error {
		b, err := t.batch(batchID, exclusive)
		if err != nil {
			return err
		}
		u, err := t.nextUpdate(b, 0, int64(len(groups)), maxIDs, "")
		if err != nil {
			return err
		}
		receipt = u.receipt()
		return firstError(
			func() error { return t.insertUpdate(u) },
			func() error { return t.insertGroups(u, groups) },
			func() error { return t.publish(actor, b, u, nil, nil) },
			func() error { return t.insertKey(key, receipt) })
	})
	return receipt, err
}

// OpenUpdate reserves ids for jobs and job groups behind every earlier reservation.
func (d *DB) OpenUpdate(ctx context.Context, batchID, n, nGroups, maxIDs int64, key *Key) (receipt Receipt, err error) {
	err = d.write(ctx, func(t *tx) error {
		b, err := t.batch(batchID, exclusive)
		if err != nil {
			return err
		}
		if open, err := t.updatesIn(batchID, lifecycle.UpdateOpen); err != nil {
			return err
		} else if len(open) >= mostOpenUpdates {
			return wrongState("batch %d has %d open updates, which is the limit; commit some first", batchID, len(open))
		}
		u, err := t.nextUpdate(b, n, nGroups, maxIDs, "/n_jobs")
		if err != nil {
			return err
		}
		receipt = u.receipt()
		return firstError(
			func() error { return t.insertUpdate(u) },
			func() error { return t.saveBatch(b) },
			func() error { return t.insertKey(key, receipt) })
	})
	return receipt, err
}

// firstError runs the steps until one fails.
func firstError(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// discard ends an open update for good and leaves its rows to a chore. It needs the locks of the
// batch and the update, and the caller must save b.
func (t *tx) discard(b *batchRow, u *updateRow, reason discardReason) error {
	if u.size == nil {
		last, err := t.lastTakenID(u)
		if err != nil {
			return err
		}
		u.size, b.reservedIDs = &last, last
	}
	u.state = u.state.Step(lifecycle.Discard)
	u.discardedFor = reason
	if u.id == 1 {
		b.apply(lifecycle.FirstUpdateDiscarded)
	}
	if reason == forIdleness && u.source != idsPrivate {
		b.recordAction(Actor{}, batch.ActExpire, u.ids(), fmt.Sprintf("update %d was left open and idle", u.id))
	}
	return firstError(
		func() error { return t.saveUpdate(u) },
		func() error { return t.clearStaged(u) },
		func() error { return t.addBackgroundTask(b.id) })
}

func (t *tx) updatesIn(batchID int64, state lifecycle.UpdateState) ([]int64, error) {
	return column[int64](t, "SELECT update_id FROM updates"+t.UseIndex("updates", "updates_by_state")+" WHERE state = ? AND batch_id = ? ORDER BY update_id", state, batchID)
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
