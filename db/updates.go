package db

import (
	"context"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/db/internal/sqlconn"
)

// updateRow is a row of updates. An update is a range of ids that becomes visible at once.
type updateRow struct {
	batchID, id  int64
	state        lifecycle.UpdateState
	discardedFor discardReason
	source       idSource
	// start is the update's first job id.
	start int64
	// size is its number of jobs. It is nil in an open first update whose commit will decide.
	size                *int64
	startGroup, nGroups int64
	createdAt           int64
	// awaitsNames is true once a staged bunch has rows in awaited_names.
	awaitsNames bool
	// refusal is why a bunch was refused while the size was unknown, or nil.
	refusal []byte
}

func (u *updateRow) isFirst() bool { return u.id == 1 }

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
	if u.isFirst() {
		b.apply(lifecycle.FirstUpdateCommitted)
	}
}

func (u *updateRow) receipt() Receipt {
	r := Receipt{
		Update:     batch.Update{BatchID: u.batchID, UpdateID: u.id, StartJobID: u.start},
		StartGroup: u.startGroup,
	}
	if u.size != nil {
		r.NJobs = *u.size
	}
	return r
}

// requireOpen says why the update takes nothing more, or returns nil if it is open.
func (u *updateRow) requireOpen() error {
	switch {
	case u.state == lifecycle.UpdateOpen:
		return nil
	case u.state == lifecycle.UpdateCommitted:
		return batch.Errorf(batch.CodeUpdateCommitted, "update %d of batch %d is already committed and did not have "+
			"these jobs; send them without job_id and ?update, or open a new update", u.id, u.batchID)
	case u.discardedFor == forCancel:
		return cancelledBatch(u.batchID)
	case u.discardedFor == forDelete:
		return NoBatch(u.batchID)
	case u.source == idsPrivate:
		return errReservationLost
	}
	return batch.Errorf(batch.CodeUpdateExpired, "update %d of batch %d expired because it was left open and idle, "+
		"and its jobs were discarded; submit them again", u.id, u.batchID)
}

// anyUpdate reads an update, even one that update would hide.
func (t *tx) anyUpdate(batchID, id int64, lock sqlconn.Lock) (*updateRow, error) {
	query := `SELECT state, discarded_for, id_source, start_job_id, n_jobs, start_group_id, n_groups,
		created_at, awaits_names, refusal FROM updates WHERE batch_id = ? AND update_id = ?` + t.LockClause(lock)
	u := &updateRow{batchID: batchID, id: id}
	found, err := t.One(query, args{batchID, id},
		&u.state, &u.discardedFor, &u.source, &u.start, &u.size, &u.startGroup, &u.nGroups,
		&u.createdAt, &u.awaitsNames, &u.refusal)
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, noUpdate(batchID, id)
	}
	return u, nil
}

// update reads an update that callers may know of. One that belongs to a single request is hidden until
// it is committed.
func (t *tx) update(batchID, id int64, lock sqlconn.Lock) (*updateRow, error) {
	u, err := t.anyUpdate(batchID, id, lock)
	if err != nil {
		return nil, err
	}
	if u.source == idsPrivate && u.state != lifecycle.UpdateCommitted {
		return nil, noUpdate(batchID, id)
	}
	return u, nil
}

func noUpdate(batchID, id int64) error {
	return batch.Errorf(batch.CodeNotFound, "batch %d has no update %d", batchID, id)
}

func (t *tx) insertUpdates(updates ...*updateRow) error {
	rows := &valueRows{
		table:   "updates",
		columns: "batch_id, update_id, state, id_source, start_job_id, n_jobs, start_group_id, n_groups, created_at",
	}
	for _, u := range updates {
		rows.add(u.batchID, u.id, u.state, u.source, u.start, u.size, u.startGroup, u.nGroups, t.db.now())
	}
	return t.insertAll(rows, "")
}

func (t *tx) saveUpdate(u *updateRow) error {
	const query = `UPDATE updates SET state = ?, discarded_for = ?, id_source = ?, n_jobs = ?
		WHERE batch_id = ? AND update_id = ?`
	return t.Exec(query, u.state, u.discardedFor, u.source, u.size, u.batchID, u.id)
}

// tooManyIDs is the error for a request whose jobs would pass the limit on a batch's ids.
func tooManyIDs(pointer string, limit int64) error {
	return validate.Invalidf(pointer, "takes the batch past the limit of %d job ids; use another batch", limit)
}

// nextUpdate gives the batch's next ids to a new update of n jobs. It writes nothing, so the caller must
// store both. pointer is the part of the request to blame if there are too many.
func (t *tx) nextUpdate(b *batchRow, n, nGroups, maxIDs int64, pointer string) (*updateRow, error) {
	if b.FirstUpdate == lifecycle.UpdateOpen {
		first, err := t.update(b.id, FirstUpdateID, unlocked)
		if err != nil {
			return nil, err
		}
		if first.size == nil {
			return nil, batch.Errorf(batch.CodeBatchOpen, "batch %d is open and was created without n_jobs, "+
				"so its first update has no end yet; commit it first", b.id)
		}
	}
	switch {
	case b.Cancelled:
		return nil, cancelledBatch(b.id)
	case n > maxIDs-b.reservedIDs || nGroups > maxIDs-b.reservedGroups:
		return nil, tooManyIDs(pointer, maxIDs)
	}
	u := &updateRow{
		batchID:    b.id,
		id:         b.nUpdates + 1,
		start:      b.reservedIDs + 1,
		size:       &n,
		startGroup: b.reservedGroups + 1,
		nGroups:    nGroups,
	}
	b.nUpdates++
	b.reservedIDs += n
	b.reservedGroups += nGroups
	return u, nil
}

// maxOpenUpdates is a limit because lists must seek past each open update, and a cancel must close it.
const maxOpenUpdates = 256

// Update returns an update that a caller opened. NJobs is 0 if its size is not yet known.
func (d *DB) Update(ctx context.Context, batchID, updateID int64) (Receipt, error) {
	u, err := valueOf(ctx, d.read, func(t *tx) (*updateRow, error) { return t.update(batchID, updateID, unlocked) })
	if err != nil {
		return Receipt{}, err
	}
	return u.receipt(), nil
}

// AppendGroups commits an update of job groups alone.
func (d *DB) AppendGroups(
	ctx context.Context, actor Actor, batchID int64, groups []jobgroup.Spec, maxIDs int64, key *Key,
) (Receipt, error) {
	return valueOf(ctx, d.write, func(t *tx) (Receipt, error) {
		b, err := t.batch(batchID, exclusive)
		if err != nil {
			return Receipt{}, err
		}
		u, err := t.nextUpdate(b, 0, int64(len(groups)), maxIDs, "")
		if err != nil {
			return Receipt{}, err
		}
		if err := t.insertUpdates(u); err != nil {
			return Receipt{}, err
		}
		if err := t.insertGroups(u, groups); err != nil {
			return Receipt{}, err
		}
		if err := t.makeVisible(actor, b, u, nil, nil); err != nil {
			return Receipt{}, err
		}
		return u.receipt(), t.insertKey(key, u.receipt())
	})
}

// OpenUpdate opens an update for n jobs and nGroups job groups, with higher ids than every earlier update's.
func (d *DB) OpenUpdate(ctx context.Context, batchID, n, nGroups, maxIDs int64, key *Key) (Receipt, error) {
	return valueOf(ctx, d.write, func(t *tx) (Receipt, error) {
		b, err := t.batch(batchID, exclusive)
		if err != nil {
			return Receipt{}, err
		}
		open, err := t.updatesIn(batchID, lifecycle.UpdateOpen)
		if err != nil {
			return Receipt{}, err
		}
		if len(open) >= maxOpenUpdates {
			return Receipt{}, wrongState("batch %d has %d open updates, which is the limit; commit some first",
				batchID, len(open))
		}
		u, err := t.nextUpdate(b, n, nGroups, maxIDs, "/n_jobs")
		if err != nil {
			return Receipt{}, err
		}
		if err := t.insertUpdates(u); err != nil {
			return Receipt{}, err
		}
		if err := t.saveBatch(b); err != nil {
			return Receipt{}, err
		}
		return u.receipt(), t.insertKey(key, u.receipt())
	})
}

// updatesIn returns the ids of the batch's updates that are in a state.
func (t *tx) updatesIn(batchID int64, state lifecycle.UpdateState) ([]int64, error) {
	query := "SELECT update_id FROM updates" + t.UseIndex("updates", "updates_by_state") +
		" WHERE state = ? AND batch_id = ? ORDER BY update_id"
	return column[int64](t, query, state, batchID)
}
