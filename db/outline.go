package db

import (
	"context"
	"slices"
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

// linkedJobs is an outline.Source. Children may be staged.
func (t *tx) linkedJobs(batchID int64, ids idset.Set) (jobs []outline.Job, whole bool, err error) {
	var id int64
	var name, packed []byte
	children := map[int64][]batch.IDRange{}
	addChildren := func() error {
		more, err := plan.UnpackIDs(packed, id)
		if err != nil {
			return damaged("a job's list of children", err)
		}
		if len(more) > 0 {
			children[id] = append(children[id], more...)
		}
		return nil
	}
	// A parent has a row in edges for every other bunch that it has children in, so those need a bound.
	room := 2000 + 4*ids.Len()
	err = eachIDFilter("job_id", ids, func(condition string) error {
		query := "SELECT job_id, " + shortName + ", children FROM jobs" + t.UseIndex("jobs", primaryKey) +
			" WHERE batch_id = ? AND " + condition
		return t.Each(query, args{batchID}, args{&id, &name, &packed}, func() error {
			jobs = append(jobs, outline.Job{ID: id, Name: cutText(name)})
			return addChildren()
		})
	})
	if err != nil {
		return nil, false, err
	}
	err = eachIDFilter("parent_id", ids, func(condition string) error {
		query := "SELECT parent_id, children FROM edges" + t.UseIndex("edges", primaryKey) +
			" WHERE batch_id = ? AND " + condition + " LIMIT ?"
		return t.Each(query, args{batchID, room}, args{&id, &packed}, func() error {
			room--
			return addChildren()
		})
	})
	for i := range jobs {
		jobs[i].Children = idset.New(children[jobs[i].ID])
	}
	return jobs, room > 0, err
}

// Tally counts the jobs of each of an outline's nodes by state, reading a bounded number of rows.
func (d *DB) Tally(ctx context.Context, batchID int64, o *outline.Outline) (tallies []outline.Tally, err error) {
	err = d.readBatch(ctx, batchID, func(t *tx, b *batchRow, _ idset.Set) (err error) {
		tallies, err = o.Tally(b.Counts, stateReader{t: t, batchID: batchID, withNames: o.Rough})
		return err
	})
	return tallies, err
}

// stateReader is an outline.States. Without names, the index by state answers alone.
type stateReader struct {
	t         *tx
	batchID   int64
	withNames bool
}

func (r stateReader) In(state batch.JobState, limit int) ([]outline.JobStatus, error) {
	return r.read(nil, r.t.selectInStates(r.columns(), r.batchID, lifecycle.StatesShownAs(state)...)+" LIMIT ?", limit)
}

func (r stateReader) Of(ids idset.Set) (seen []outline.JobStatus, err error) {
	err = eachIDFilter("job_id", ids, func(condition string) (err error) {
		query := "SELECT " + r.columns() + " FROM jobs" + r.t.UseIndex("jobs", primaryKey) +
			" WHERE batch_id = ? AND " + condition
		seen, err = r.read(seen, query, r.batchID)
		return err
	})
	return seen, err
}

func (r stateReader) columns() string {
	if r.withNames {
		return "job_id, state, " + shortName
	}
	return "job_id, state, NULL"
}

func (r stateReader) read(seen []outline.JobStatus, query string, values ...any) ([]outline.JobStatus, error) {
	var id int64
	var code lifecycle.JobState
	var name []byte
	err := r.t.Each(query, values, args{&id, &code, &name}, func() error {
		if !code.Valid() {
			return damaged("a job's state", nil)
		}
		seen = append(seen, outline.JobStatus{ID: id, Name: cutText(name), State: code.Shown()})
		return nil
	})
	return seen, err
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
		ids := slices.Clone(parentIDs[:min(len(parentIDs), limit)])
		ids = slices.AppendSeq(ids, firstIDs(children, int64(limit)).All())
		if len(ids) == 0 {
			return nil
		}
		return t.eachJob(batchID, "job_id IN ("+numberList(ids)+")", len(ids), func(j batch.JobSummary, _ int) error {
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
