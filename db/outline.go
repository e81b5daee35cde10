package db

import (
	"context"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/outline"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/query"
)

// shortName bounds what is read of a name, which may be as long as a spec.
const shortName = "SUBSTR(name, 1, 300)"

// cutText drops the half character that SUBSTR can leave.
func cutText(text []byte) string { return strings.ToValidUTF8(string(text), "") }

// readBatch runs do on a snapshot of a batch, with the ids of its committed jobs.
func (d *DB) readBatch(ctx context.Context, batchID int64, do func(*tx, *batchRow, idset.Set) error) error {
	return d.snapshot(ctx, func(t *tx) error {
		b, err := t.batch(batchID, unlocked)
		if err != nil {
			return err
		}
		visible, err := t.visibleIDs(b)
		if err != nil {
			return err
		}
		return do(t, b, visible)
	})
}

// Outline folds a batch's graph, reading a bounded number of its rows.
func (d *DB) Outline(ctx context.Context, batchID int64) (o *outline.Outline, err error) {
	err = d.readBatch(ctx, batchID, func(t *tx, _ *batchRow, visible idset.Set) (err error) {
		o, err = outline.Read(visible, func(ids idset.Set) ([]outline.Job, bool, error) {
			return t.linkedJobs(batchID, ids)
		})
		return err
	})
	return o, err
}

// linkedRow is a row of jobs as an outline needs it.
type linkedRow struct {
	rowIDs
	name     []byte
	children plan.PackedChildren
}

var linkedRowQuery = rowQuery[linkedRow]{
	columns: ", " + shortName + ", j.children, j.shared_children",
	fields: func(r *linkedRow) args {
		return args{&r.id, &r.nBefore, &r.name, &r.children.Relative, &r.children.Shared}
	},
}

// linkedJobs is an outline.Source. Children may be staged.
func (t *tx) linkedJobs(batchID int64, ids idset.Set) (jobs []outline.Job, whole bool, err error) {
	// A parent has a row in edges for every other bunch that it has children in, so those need a bound.
	dependencies, whole, err := t.edgesToOtherBunches(batchID, ids, idset.Set{everyID}, 2000+4*ids.Len())
	if err != nil {
		return nil, false, err
	}
	fromParent := map[int64][]plan.Dependency{}
	for _, d := range dependencies {
		for id := d.Parents.First; id <= d.Parents.Last; id++ {
			fromParent[id] = append(fromParent[id], d.From(single(id)))
		}
	}
	err = linkedRowQuery.each(t, batchID, ids, func(rows []linkedRow) error {
		for _, row := range rows {
			for id := range ids.Within(row.ids()).All() {
				all, err := appendDependencies(fromParent[id], row.children, single(id))
				if err != nil {
					return err
				}
				jobs = append(jobs, outline.Job{ID: id, Name: cutText(row.name), Children: plan.ChildrenIn(all)})
			}
		}
		return nil
	})
	return jobs, whole, err
}

// Tally counts the jobs of each of an outline's nodes by state, reading a bounded number of rows.
func (d *DB) Tally(ctx context.Context, batchID int64, o *outline.Outline) (tallies []outline.Tally, err error) {
	err = d.readBatch(ctx, batchID, func(t *tx, b *batchRow, _ idset.Set) (err error) {
		tallies, err = o.Tally(b.Counts, stateReader{t: t, batchID: batchID, withNames: o.Rough})
		return err
	})
	return tallies, err
}

// stateReader is an outline.States.
type stateReader struct {
	t         *tx
	batchID   int64
	withNames bool
}

// statusRow is a row of jobs with its state.
type statusRow struct {
	rowIDs
	state lifecycle.JobState
	name  []byte
}

func (r stateReader) In(state batch.JobState, limit int) ([]outline.JobStatus, error) {
	q := r.query()
	statement := r.t.selectInStates("last_id, n_before"+q.columns, r.batchID, lifecycle.StatesShownAs(state)...)
	rows, err := collect(r.t, statement+" LIMIT ?", args{limit}, q.fields)
	if err != nil {
		return nil, err
	}
	return appendStatuses(nil, rows, firstIDs(idsOf(rows), int64(limit)))
}

func (r stateReader) Of(ids idset.Set) (seen []outline.JobStatus, err error) {
	err = r.query().each(r.t, r.batchID, ids, func(rows []statusRow) (err error) {
		seen, err = appendStatuses(seen, rows, ids)
		return err
	})
	return seen, err
}

func (r stateReader) query() rowQuery[statusRow] {
	name := "NULL"
	if r.withNames {
		name = shortName
	}
	return rowQuery[statusRow]{
		columns: ", state, " + name,
		fields:  func(row *statusRow) args { return args{&row.id, &row.nBefore, &row.state, &row.name} },
	}
}

// appendStatuses adds those of the rows' jobs that are in among.
func appendStatuses(seen []outline.JobStatus, rows []statusRow, among idset.Set) ([]outline.JobStatus, error) {
	for _, row := range rows {
		if !row.state.Valid() {
			return nil, damaged("a job's state", nil)
		}
		for id := range among.Within(row.ids()).All() {
			seen = append(seen, outline.JobStatus{ID: id, Name: cutText(row.name), State: row.state.Shown()})
		}
	}
	return seen, nil
}

// Relatives reads up to limit of the given parents, and of the job's children.
func (d *DB) Relatives(
	ctx context.Context, batchID, jobID int64, parentIDs []int64, limit int,
) (r query.Relatives, err error) {
	err = d.readBatch(ctx, batchID, func(t *tx, _ *batchRow, visible idset.Set) error {
		jobs, whole, err := t.linkedJobs(batchID, visible.Within(single(jobID)))
		if err != nil || len(jobs) == 0 {
			return err
		}
		children := jobs[0].Children.Intersect(visible)
		r.NChildren = children.Len()
		r.MoreChildren = !whole
		ids := firstIDs(children, int64(limit))
		for _, id := range parentIDs[:min(len(parentIDs), limit)] {
			ids = append(ids, single(id))
		}
		ids = idset.New(ids)
		keys, err := t.rowKeys(batchID, ids)
		if err != nil || len(keys) == 0 {
			return err
		}
		selected := jobSelection{condition: idCondition("last_id", keys), limit: int(keys.Len()), among: ids}
		return t.eachJob(batchID, selected, func(j batch.JobSummary, _ int) error {
			j.Attributes = nil
			if j.JobID < jobID {
				r.Parents = append(r.Parents, j)
			} else {
				r.Children = append(r.Children, j)
			}
			return nil
		})
	})
	return r, err
}
