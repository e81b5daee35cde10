package db

import (
	"fmt"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
)

// This file has every statement that writes the table jobs. None of them chooses a state: each stores
// what package lifecycle has decided.

// insertJobs writes the jobs of the bunches whose ids lie in step.
func (t *tx) insertJobs(ids batch.IDRange, bunches []placedBunch) error {
	// Parsing values is a fifth of MySQL's work here, so columns that few jobs set are left to their defaults.
	columns := "batch_id, job_id, state, n_pending_parents, shape_id"
	nNumbers := 5
	if slices.ContainsFunc(bunches, func(b placedBunch) bool { return b.Plan.SetsRareFields() }) {
		columns += ", priority, always_run, group_id"
		nNumbers += 3
	}
	jobs := t.inserter("jobs", columns+", name, attributes, children")
	for _, b := range bunches {
		for row := range b.Layout.Rows(ids) {
			progress := lifecycle.NewJob(int64(row.Parents))
			numbers := [...]int64{
				b.update.batchID, row.ID, int64(progress.State), progress.PendingParents, b.shapeIDs[row.Shape],
				int64(row.Priority), flag(row.AlwaysRun), row.Group.In(b.update.startGroup),
			}
			jobs.row(numbers[:nNumbers], []byte(row.Name), row.Attributes, row.Children)
		}
	}
	return jobs.flush()
}

// deleteJobs removes up to limit of the jobs with these ids, and returns how many it removed. It changes no
// counter, so it is for jobs that were never committed or whose batch is deleted.
func (t *tx) deleteJobs(batchID int64, ids batch.IDRange, limit int) (int64, error) {
	query := t.DeleteSome("jobs", "batch_id, job_id", "batch_id = ? AND "+between("job_id", ids), limit)
	return t.ExecCount(query, batchID)
}

// writeMoves stores the new progress of jobs.
func (c *batchChange) writeMoves(moved moves) error {
	return c.writeMovesAnd(moved, "")
}

// writeStarts stores the new progress of jobs that have just begun an attempt.
func (c *batchChange) writeStarts(moved moves, startedAt int64) error {
	return c.writeMovesAnd(moved, fmt.Sprintf(", n_attempts = n_attempts + 1, since = %d", startedAt))
}

// writeReruns stores the new progress of jobs that are rerun. Their retry policies count attempts from here.
func (c *batchChange) writeReruns(moved moves) error {
	return c.writeMovesAnd(moved, ", attempts_before = n_attempts")
}

// writeMovesAnd takes one UPDATE for all the jobs that end up alike. alsoSet is further assignments, each led
// by a comma.
func (c *batchChange) writeMovesAnd(moved moves, alsoSet string) error {
	for to, ids := range moved {
		err := eachIDFilter("job_id", idset.New(ids), func(condition string) error {
			query := "UPDATE jobs" + c.UseIndex("jobs", primaryKey) +
				" SET state = ?, n_pending_parents = ?, parent_failed = ?" + alsoSet + " WHERE batch_id = ? AND " + condition
			return c.Exec(query, to.State, to.PendingParents, to.ParentFailed, c.row.id)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// writeRetryTime stores when the retry of a job that is backing off is due.
func (c *batchChange) writeRetryTime(jobID, dueAt int64) error {
	return c.Exec("UPDATE jobs SET since = ? WHERE batch_id = ? AND job_id = ?", dueAt, c.row.id, jobID)
}

// writeEndedBackoffs applies lifecycle.BackoffEnded to those of the jobs whose retry is due by now. It does
// not load them: the states before and after both show as Ready, so no counter changes and there is no event.
func (t *tx) writeEndedBackoffs(batchID int64, idCondition string, now int64) error {
	before := lifecycle.Job{Progress: lifecycle.Progress{State: lifecycle.BackingOff}}
	after := lifecycle.Step(before, lifecycle.BackoffEnded{})
	query := "UPDATE jobs" + t.UseIndex("jobs", primaryKey) +
		" SET state = ? WHERE batch_id = ? AND state = ? AND since <= ? AND " + idCondition
	return t.Exec(query, after.State, batchID, before.State, now)
}

// writeShape stores a job's shape and always_run. Call reshape, which keeps the counters in step.
func (c *batchChange) writeShape(j *jobRow) error {
	return c.Exec("UPDATE jobs SET shape_id = ?, always_run = ? WHERE batch_id = ? AND job_id = ?",
		j.shapeID, j.alwaysRun, c.row.id, j.id)
}

// writePriority gives a job a priority and its next version, unless it has that priority already.
func (c *batchChange) writePriority(jobID int64, priority int) (changed bool, err error) {
	const query = "UPDATE jobs SET priority = ?, version = version + 1 WHERE batch_id = ? AND job_id = ? AND priority <> ?"
	n, err := c.ExecCount(query, priority, c.row.id, jobID, priority)
	return n > 0, err
}

// writeReplacedLabels gives a job the name, attributes and priority of a new spec, and its next version.
func (c *batchChange) writeReplacedLabels(jobID int64, from plan.Row, keepPriority bool) error {
	const query = `UPDATE jobs SET priority = CASE WHEN ? THEN priority ELSE ? END, name = ?, attributes = ?,
		version = version + 1 WHERE batch_id = ? AND job_id = ?`
	name := blobOrNull([]byte(from.Name))
	return c.Exec(query, keepPriority, from.Priority, name, blobOrNull(from.Attributes), c.row.id, jobID)
}

// writeRestoredLabels gives a service that rolls back its earlier attributes, under a new version.
func (c *batchChange) writeRestoredLabels(jobID, version int64, attributes []byte) error {
	return c.Exec("UPDATE jobs SET attributes = ?, version = ? WHERE batch_id = ? AND job_id = ?",
		blobOrNull(attributes), version, c.row.id, jobID)
}
