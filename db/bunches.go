package db

import (
	"bytes"
	"context"
	"errors"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/db/internal/sqlconn"
)

// MaxObjectAge is the oldest that an object may be when a row first points at it. The sweeper
// leaves younger objects alone, so the two can never meet.
const MaxObjectAge = time.Hour

// requireFresh refuses an object that is older than MaxObjectAge.
func (d *DB) requireFresh(written time.Time) error {
	if d.Now().Sub(written) > MaxObjectAge {
		return batch.Errorf(batch.CodeUnavailable, "the request took too long to reach the database; send it again")
	}
	return nil
}

// Bunch is the jobs of one request, whose specs are already in the store.
type Bunch struct {
	Plan *plan.Plan
	// Layout is the plan placed at the ids that it is expected to get.
	Layout *plan.Layout
	// Object is the name of the object with the specs, and Written is when it was stored.
	Object  string
	Written time.Time
	// Groups are the job groups of a bunch that is a whole update.
	Groups []jobgroup.Spec

	// shapeRefs has an entry for each of Plan.Shapes.
	shapeRefs []shapeRef
}

// RolledBack reports whether a write of a bunch that failed with err has certainly left no row that points
// at its object. Only then may the object be deleted.
//
// It sees only the error of the last try. So it relies on a COMMIT that failed as contended or as a duplicate,
// which are the failures that sqlconn tries again, never having taken effect.
func RolledBack(err error) bool {
	_, partly := errors.AsType[partlyWritten](err)
	return err != nil && !partly && !sqlconn.MayHaveCommitted(err)
}

// partlyWritten marks the error of a request that had already committed a reservation.
type partlyWritten struct{ error }

func (e partlyWritten) Unwrap() error { return e.error }

// withShapeRefs returns a copy of the bunch that is ready to be inserted.
func (d *DB) withShapeRefs(ctx context.Context, b *Bunch) (*Bunch, error) {
	refs, err := d.shapeRefs(ctx, b)
	if err != nil {
		return nil, err
	}
	ready := *b
	ready.shapeRefs = refs
	return &ready, nil
}

// placedBunch is a bunch at its final ids, and the update that it goes in.
type placedBunch struct {
	*Bunch
	update *updateRow
}

// placeAt returns the bunch in an update, from the id start on. If other ids were expected, the plan is laid
// out again. The object does not depend on them.
func (b *Bunch) placeAt(u *updateRow, start int64) (placedBunch, error) {
	if b.Layout.IDs.First == start {
		return placedBunch{b, u}, nil
	}
	var faults validate.Faults
	moved := *b
	moved.Layout = b.Plan.Place(start, &faults)
	return placedBunch{&moved, u}, faults.Err()
}

func (b placedBunch) receipt() Receipt {
	r := b.update.receipt()
	r.StartJobID = b.Layout.IDs.First
	r.NJobs = b.Plan.Len
	return r
}

// bunchRow is a row of bunches: a whole bunch, or a reservation.
type bunchRow struct {
	batchID   int64
	ids       batch.IDRange
	state     bunchState
	touchedAt int64
	object    string
	digest    []byte
}

const bunchColumns = "batch_id, start_job_id, start_job_id + n_jobs - 1, state, touched_at, object_name, digest"

func bunchFields(b *bunchRow) args {
	return args{&b.batchID, &b.ids.First, &b.ids.Last, &b.state, &b.touchedAt, &b.object, &b.digest}
}

func (b *bunchRow) hasContentOf(p *plan.Plan) bool { return bytes.Equal(b.digest, p.Digest[:]) }

// lastBunchIn returns the highest bunch that overlaps ids, or nil.
func (t *tx) lastBunchIn(batchID int64, ids batch.IDRange) (*bunchRow, error) {
	query := "SELECT " + bunchColumns + " FROM bunches" + t.UseIndex("bunches", primaryKey) +
		" WHERE batch_id = ? AND start_job_id <= ? ORDER BY start_job_id DESC LIMIT 1"
	var b bunchRow
	found, err := t.One(query, args{batchID, ids.Last}, bunchFields(&b)...)
	if err != nil || !found || b.ids.Last < ids.First {
		return nil, err
	}
	return &b, nil
}

// lastTakenID is the highest id that a bunch of the update holds, or the one before its start.
func (t *tx) lastTakenID(u *updateRow) (int64, error) {
	last, err := t.lastBunchIn(u.batchID, u.ids())
	if err != nil {
		return 0, err
	}
	if last == nil {
		return u.start - 1, nil
	}
	return last.ids.Last, nil
}

// stagedIDs returns the ids of an update's whole bunches. known has ids that the caller knows to be in whole
// bunches. If it starts where the update does, the bunches of that first range are not read again.
func (t *tx) stagedIDs(u *updateRow, known idset.Set) (idset.Set, error) {
	rest := u.ids()
	var staged idset.Set
	known = known.Within(rest)
	if len(known) > 0 && known[0].First == rest.First {
		// What is known may end in the middle of a bunch.
		last, err := t.lastBunchIn(u.batchID, known[0])
		if err != nil {
			return nil, err
		}
		if last != nil {
			staged = idset.Set{{First: rest.First, Last: last.ids.Last}}
			rest.First = last.ids.Last + 1
		}
	}
	others, _, err := t.listBunches(u.batchID, rest)
	return idset.New(append(staged, others...)), err
}

// listBunches reads the bunches that start in a range. It returns the ids of the whole ones, and the rows
// of the others, which are reservations.
func (t *tx) listBunches(batchID int64, starts batch.IDRange) (whole idset.Set, reservations []bunchRow, err error) {
	query := "SELECT " + bunchColumns + " FROM bunches WHERE batch_id = ? AND " + between("start_job_id", starts) +
		" ORDER BY start_job_id"
	var b bunchRow
	err = t.Each(query, args{batchID}, bunchFields(&b), func() error {
		if b.state == bunchWhole {
			whole = whole.Append(b.ids)
		} else {
			reservations = append(reservations, b)
		}
		return nil
	})
	return whole, reservations, err
}

// insertWhole writes bunches that fit one transaction, with their jobs and edges.
func (t *tx) insertWhole(bunches ...placedBunch) error {
	if err := t.insertBunches(bunchWhole, bunches...); err != nil {
		return err
	}
	return t.insertJobsAndEdges(everyID, bunches...)
}

// insertBunches writes the rows of bunches, which are the first to point at their objects.
func (t *tx) insertBunches(state bunchState, bunches ...placedBunch) error {
	rows := &valueRows{table: "bunches", columns: "batch_id, start_job_id, n_jobs, update_id, state, touched_at, " +
		"object_name, digest, lowest_parent, outside_parents, has_files"}
	for _, b := range bunches {
		if err := t.db.requireFresh(b.Written); err != nil {
			return err
		}
		if err := t.checkGroups(b); err != nil {
			return err
		}
		outside := b.Layout.Outside
		var lowestParent *int64
		if len(outside) > 0 {
			lowestParent = &outside[0].First
		}
		rows.add(b.update.batchID, b.Layout.IDs.First, b.Layout.IDs.Len(), b.update.id, state, t.db.now(),
			b.Object, b.Plan.Digest[:], lowestParent, blobOrNull(plan.PackIDs(nil, outside, 0)), flag(b.Plan.HasFiles()))
	}
	return t.insertAll(rows, "")
}

// insertJobsAndEdges writes the edges and jobs of the bunches whose ids, or whose parent's, lie in ids.
func (t *tx) insertJobsAndEdges(ids batch.IDRange, bunches ...placedBunch) error {
	if err := t.insertJobs(ids, bunches); err != nil {
		return err
	}
	return t.insertEdges(ids, bunches)
}

// removeBunchStep removes some rows of a bunch that never became visible: first its edges, then its jobs, and
// last its own row. With reserveForRetry that row stays, to keep the ids. It returns how many rows went,
// which is 0 if the bunch is gone.
func (t *tx) removeBunchStep(b *bunchRow, reserveForRetry bool) (int64, error) {
	const where = " WHERE batch_id = ? AND start_job_id = ? AND object_name = ?"
	identity := args{b.batchID, b.ids.First, b.object}
	query := "SELECT outside_parents FROM bunches" + t.UseIndex("bunches", primaryKey) + where + t.LockClause(exclusive)
	var packed []byte
	found, err := t.One(query, identity, &packed)
	if err != nil || !found {
		return 0, err
	}
	parents, err := plan.UnpackIDs(packed, 0)
	if err != nil {
		return 0, damaged("a bunch", err)
	}
	if len(parents) > 0 {
		left, n, err := t.deleteEdges(b, parents)
		if err != nil {
			return 0, err
		}
		packed = plan.PackIDs(nil, left, 0)
		return n, t.Exec("UPDATE bunches SET outside_parents = ?"+where, append(args{blobOrNull(packed)}, identity...)...)
	}

	n, err := t.deleteJobs(b.batchID, b.ids, rowsRemovedPerStep)
	if err != nil || n == rowsRemovedPerStep {
		return n, err
	}

	if err := t.queueForDeletion(objectRow{owner: BatchFolder(b.batchID), name: b.object}); err != nil {
		return 0, err
	}
	if reserveForRetry {
		values := append(args{bunchReservedForRetry}, identity...)
		return n + 1, t.Exec("UPDATE bunches SET object_name = '', state = ?"+where, values...)
	}
	return n + 1, t.Exec("DELETE FROM bunches"+where, identity...)
}
