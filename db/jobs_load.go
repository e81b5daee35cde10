package db

import (
	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

// jobRow is what a transaction needs to know of a job in order to change it.
type jobRow struct {
	id int64
	lifecycle.Progress
	// previous is the job's state before the latest event that this transaction applied to it.
	previous       lifecycle.JobState
	alwaysRun      bool
	groupID        int64
	groupCancelled bool
	shapeID        int64
	shape          batch.Shape
	// children is the packed ids of its children in its own bunch. The others are in the table edges.
	children []byte
	// attempts counts those that it has begun.
	attempts int
	// attemptsBeforeRerun counts those of them before the latest rerun, and is -1 if there was no rerun.
	attemptsBeforeRerun int
	// since is when its running attempt started, or when its retry is due, in Unix milliseconds.
	since   int64
	version int64
}

const jobRowColumns = `j.job_id, j.state, j.n_pending_parents, j.parent_failed, j.always_run, j.children,
	j.n_attempts, COALESCE(j.attempts_before, -1), j.since, j.version, j.shape_id, j.group_id`

func jobRowFields(j *jobRow) args {
	return args{&j.id, &j.State, &j.PendingParents, &j.ParentFailed, &j.alwaysRun, &j.children,
		&j.attempts, &j.attemptsBeforeRerun, &j.since, &j.version, &j.shapeID, &j.groupID}
}

// jobRows loads the batch's jobs that match a condition on the table j, through the given index.
func (t *tx) jobRows(batchID int64, index, condition string) ([]jobRow, error) {
	query := "SELECT " + jobRowColumns + " FROM jobs j" + t.UseIndex("jobs", index) +
		" WHERE j.batch_id = ? AND " + condition
	jobs, err := collect(t, query, args{batchID}, jobRowFields)
	if err != nil {
		return nil, err
	}
	for i := range jobs {
		j := &jobs[i]
		if !j.State.Valid() {
			return nil, damaged("a job's state", nil)
		}
		j.shape, err = t.shape(j.shapeID)
		if err != nil {
			return nil, err
		}
	}
	if err := t.markCancelledGroups(batchID, jobs); err != nil {
		return nil, err
	}
	return jobs, nil
}

// eachJobRows loads the jobs with these ids, in order, a bounded number at a time.
func (t *tx) eachJobRows(batchID int64, ids idset.Set, do func([]jobRow) error) error {
	const jobsAtOnce = 20_000
	for some := range ids.Chunks(jobsAtOnce) {
		var jobs []jobRow
		err := eachIDFilter("j.job_id", some, func(condition string) error {
			loaded, err := t.jobRows(batchID, primaryKey, condition+" ORDER BY j.job_id")
			jobs = append(jobs, loaded...)
			return err
		})
		if err != nil {
			return err
		}
		if err := do(jobs); err != nil {
			return err
		}
	}
	return nil
}
