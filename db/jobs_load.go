package db

import (
	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
)

// jobRow is what a transaction needs to know of a job, or of a range of them, in order to change it.
type jobRow struct {
	rowIDs
	lifecycle.Progress
	// previous is the job's state before the latest event that this transaction applied to it.
	previous       lifecycle.JobState
	priority       int
	alwaysRun      bool
	groupID        int64
	groupCancelled bool
	shapeRef
	shape batch.Shape
	// children is those in its own bunch. The others are in the tables edges and range_edges.
	children plan.PackedChildren
	// attempts counts those that it has begun.
	attempts int
	// attemptsBeforeRerun counts those of them before the latest rerun, and is -1 if there was no rerun.
	attemptsBeforeRerun int
	// since is when its running attempt started, or when its retry is due, in Unix milliseconds.
	since   int64
	version int64
}

var jobRowQuery = rowQuery[jobRow]{
	columns: `, j.state, j.n_pending_parents, j.parent_failed, j.always_run, j.children, j.shared_children,
		j.n_attempts, COALESCE(j.attempts_before, -1), j.since, j.version, j.shape_id, j.own_size, j.group_id,
		j.priority`,
	fields: func(j *jobRow) args {
		return args{&j.id, &j.nBefore,
			&j.State, &j.PendingParents, &j.ParentFailed, &j.alwaysRun, &j.children.Relative, &j.children.Shared,
			&j.attempts, &j.attemptsBeforeRerun, &j.since, &j.version, &j.shapeID, &j.ownSize, &j.groupID, &j.priority}
	},
}

// jobRows loads the batch's rows that match a condition on the table j, through the given index.
func (t *tx) jobRows(batchID int64, index, condition string) ([]jobRow, error) {
	jobs, err := jobRowQuery.where(t, batchID, index, condition)
	if err != nil {
		return nil, err
	}
	return jobs, t.completeJobRows(batchID, jobs)
}

// firstJobRows loads, in order, the first limit rows that hold any of these jobs. A range may hold others too.
func (t *tx) firstJobRows(batchID int64, ids idset.Set, limit int) ([]jobRow, error) {
	jobs, err := jobRowQuery.first(t, batchID, ids, limit)
	if err != nil {
		return nil, err
	}
	return jobs, t.completeJobRows(batchID, jobs)
}

// eachJobRows loads all such rows, in order, a bounded number at a time.
func (t *tx) eachJobRows(batchID int64, ids idset.Set, do func([]jobRow) error) error {
	return jobRowQuery.each(t, batchID, ids, func(jobs []jobRow) error {
		if err := t.completeJobRows(batchID, jobs); err != nil {
			return err
		}
		return do(jobs)
	})
}

// completeJobRows checks rows that were just read, and fills in what other tables know of them.
func (t *tx) completeJobRows(batchID int64, jobs []jobRow) (err error) {
	for i := range jobs {
		j := &jobs[i]
		if !j.State.Valid() {
			return damaged("a job's state", nil)
		}
		j.shape, err = t.shape(j.shapeRef)
		if err != nil {
			return err
		}
	}
	return t.markCancelledGroups(batchID, jobs)
}
