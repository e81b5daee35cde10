package db

import (
	"bytes"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/validate"
)

// MaxObjectAge is the oldest that an object may be when a row first points at it. The sweeper
// leaves younger objects alone, so the two can never meet.
const MaxObjectAge = time.Hour

func (d *DB) requireFresh(written time.Time) error {
	if d.Now().Sub(written) > MaxObjectAge {
		return batch.Errorf(batch.CodeUnavailable, "the request took too long to reach the database; send it again")
	}
	return nil
}

// Bunch is the jobs of one request, whose specs are already in the store.
type Bunch struct {
	Plan *plan.Plan
	// Layout is the plan placed at the ids that it was expected to get.
	Layout  *plan.Layout
	Object  string
	Written time.Time
	// Groups are the job groups of a bunch that is a whole update.
	Groups []jobgroup.Spec
	// Referenced is set once a row may point at Object. While it is false the object can be deleted.
	Referenced bool

	shapeIDs []int64
}

// placeAt lays the plan out again if it got other ids than expected.
func (b *Bunch) placeAt(start int64) error {
	if b.Layout.IDs.First == start {
		return nil
	}
	var faults validate.Faults
	if l := b.Plan.Place(start, &faults); l != nil {
		b.Layout = l
	}
	return faults.Err()
}

func (b *Bunch) receipt(u *updateRow) Receipt {
	return Receipt{Update: batch.Update{BatchID: u.batchID, UpdateID: u.id, StartJobID: b.Layout.IDs.First, NJobs: b.Plan.Len}, StartGroup: u.startGroup}
}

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

func (b *bunchRow) holds(p *plan.Plan) bool { return bytes.Equal(b.digest, p.Digest[:]) }

// lastBunchIn returns the highest bunch that overlaps ids, or nil.
func (t *tx) lastBunchIn(batchID int64, ids batch.IDRange) (*bunchRow, error) {
	var b bunchRow
	found, err := t.One("SELECT "+bunchColumns+" FROM bunches"+t.UseIndex("bunches", primaryKey)+
		" WHERE batch_id = ? AND start_job_id <= ? ORDER BY start_job_id DESC LIMIT 1", args{batchID, ids.Last}, bunchFields(&b)...)
	if !found || b.ids.Last < ids.First {
		return nil, err
	}
	return &b, err
}

// lastTakenID is the highest id that a bunch of the update holds, or the one before its start.
func (t *tx) lastTakenID(u *updateRow) (int64, error) {
	last, err := t.lastBunchIn(u.batchID, u.ids())
	if last == nil {
		return u.start - 1, err
	}
	return last.ids.Last, err
}

// listBunches reads all of an update's bunches: the ids of the whole ones, and the claims.
func (t *tx) listBunches(u *updateRow) (whole idset.Set, claims []bunchRow, err error) {
	return t.surveyStarts(u.batchID, u.ids())
}

// stagedIDs returns the ids of an update's whole bunches. known is ids that are known to be in whole
// bunches. Those that it has from the update's start on are not read again.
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
	others, _, err := t.surveyStarts(u.batchID, rest)
	return idset.New(append(staged, others...)), err
}

// surveyStarts is survey for the bunches that start in a range.
func (t *tx) surveyStarts(batchID int64, starts batch.IDRange) (whole idset.Set, claims []bunchRow, err error) {
	var b bunchRow
	err = t.Each("SELECT "+bunchColumns+" FROM bunches WHERE batch_id = ? AND "+between("start_job_id", starts)+" ORDER BY start_job_id",
		args{batchID}, bunchFields(&b), func() error {
			if b.state == bunchWhole {
				whole = whole.Append(b.ids)
			} else {
				claims = append(claims, b)
			}
			return nil
		})
	return whole, claims, err
}

// dropVacated frees the ids of the vacated bunches that start in a range. It needs the update's lock, taken alone.
func (t *tx) dropVacated(batchID int64, starts batch.IDRange) error {
	return t.Exec("DELETE FROM bunches WHERE batch_id = ? AND state = ? AND "+between("start_job_id", starts), batchID, bunchReservedForRetry)
}

// trimVacated frees the vacated ids at the very end of an update, which leave no gap, and returns lastTakenID.
func (t *tx) trimVacated(u *updateRow) (int64, error) {
	for {
		last, err := t.lastBunchIn(u.batchID, u.ids())
		if last == nil {
			return u.start - 1, err
		}
		if last.state != bunchReservedForRetry {
			return last.ids.Last, nil
		}
		if err := t.dropVacated(u.batchID, last.ids); err != nil {
			return 0, err
		}
	}
}

// placedBunch is a bunch and the update that it goes in.
type placedBunch struct {
	*Bunch
	update *updateRow
}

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
		l := b.Layout
		var lowestParent *int64
		if len(l.Outside) > 0 {
			lowestParent = &l.Outside[0].First
		}
		rows.add(b.update.batchID, l.IDs.First, l.IDs.Len(), b.update.id, state, t.db.now(), b.Object, b.Plan.Digest[:],
			lowestParent, blobOrNull(plan.PackIDs(nil, l.Outside, 0)), flag(b.Plan.HasFiles()))
	}
	return t.insertAll(rows, "")
}

// insertRows writes the edges and jobs of the bunches whose ids, or whose parent's, lie in step.
func (t *tx) insertRows(step batch.IDRange, bunches ...placedBunch) error {
	if err := t.insertJobs(step, bunches); err != nil {
		return err
	}
	edges := t.inserter("edges", "batch_id, parent_id, bunch_start, children")
	for _, b := range bunches {
		for parent, children := range b.Layout.OutsideEdges(step) {
			edges.row([]int64{b.update.batchID, parent, b.Layout.IDs.First}, children)
		}
	}
	return edges.flush()
}

// insertWhole writes bunches that fit one transaction.
func (t *tx) insertWhole(bunches ...placedBunch) error {
	if err := t.insertBunches(bunchWhole, bunches...); err != nil {
		return err
	}
	return t.insertRows(everyID, bunches...)
}

// removeBunchStep removes some rows of a bunch that never became visible, and last the bunch
// itself, unless vacate says to leave its ids marked. It returns how many rows went, which is 0 if
// the bunch is gone.
func (t *tx) removeBunchStep(b *bunchRow, vacate bool) (int64, error) {
	const where = " WHERE batch_id = ? AND start_job_id = ? AND object_name = ?"
	identity := args{b.batchID, b.ids.First, b.object}
	var packed []byte
	if found, err := t.One("SELECT outside_parents FROM bunches"+t.UseIndex("bunches", primaryKey)+where+t.LockClause(exclusive), identity, &packed); !found {
		return 0, err
	}
	parents, err := plan.UnpackIDs(packed, 0)
	if err != nil {
		return 0, damaged("a bunch", err)
	}
	for some := range parents.Chunks(rowsRemovedPerStep) {
		err := eachIDFilter("parent_id", some, func(condition string) error {
			return t.Exec("DELETE FROM edges WHERE batch_id = ? AND bunch_start = ? AND "+condition, b.batchID, b.ids.First)
		})
		if err != nil {
			return 0, err
		}
		rest := blobOrNull(plan.PackIDs(nil, parents.Without(some), 0))
		return some.Len(), t.Exec("UPDATE bunches SET outside_parents = ?"+where, append(args{rest}, identity...)...)
	}
	n, err := t.deleteJobs(b.batchID, b.ids, rowsRemovedPerStep)
	if err != nil || n == rowsRemovedPerStep {
		return n, err
	}
	if err := t.releaseObjects([]string{b.object}); err != nil {
		return 0, err
	}
	if vacate {
		return n + 1, t.Exec("UPDATE bunches SET object_name = '', state = ?"+where, append(args{bunchReservedForRetry}, identity...)...)
	}
	return n + 1, t.Exec("DELETE FROM bunches"+where, identity...)
}
