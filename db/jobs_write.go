package db

import (
	"fmt"
	"iter"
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
	columns := "batch_id, last_id, state, n_pending_parents, shape_id"
	blobColumns := ", name, attributes, children"
	nNumbers, nBlobs := 5, 3
	hasRareFields := func(b placedBunch) bool { return b.Plan.SetsRareFields() || b.Layout.HasRanges() }
	hasOwnSizes := func(b placedBunch) bool { return len(b.shapeRefs[0].ownSize) > 0 }
	switch {
	case slices.ContainsFunc(bunches, hasRareFields):
		columns += ", priority, always_run, group_id, n_before"
		blobColumns += ", own_size, shared_children"
		nNumbers, nBlobs = 9, 5
	case slices.ContainsFunc(bunches, hasOwnSizes):
		blobColumns += ", own_size"
		nBlobs = 4
	}
	jobs := t.inserter("jobs", columns+blobColumns)
	for _, b := range bunches {
		for row := range b.Layout.Rows(ids) {
			progress := lifecycle.NewJob(int64(row.Parents))
			shape := b.shapeRefs[row.Shape]
			numbers := [...]int64{
				b.update.batchID, row.IDs.Last, int64(progress.State), progress.PendingParents, shape.shapeID,
				int64(row.Priority), flag(row.AlwaysRun), row.Group.In(b.update.startGroup), row.IDs.Len() - 1,
			}
			blobs := [...][]byte{[]byte(row.Name), row.Attributes, row.Children.Relative, shape.ownSize, row.Children.Shared}
			jobs.row(numbers[:nNumbers], blobs[:nBlobs]...)
		}
	}
	return jobs.flush()
}

// labelledRow is what a jobRow leaves out of a row.
type labelledRow struct {
	rowIDs
	priority int64
	labels
}

var labelledRowQuery = rowQuery[labelledRow]{
	columns: ", j.priority, j.name, j.attributes",
	fields:  func(r *labelledRow) args { return args{&r.id, &r.nBefore, &r.priority, &r.name, &r.attributes} },
}

// writeSplits divides ranges at the cuts. The last part of each keeps the row, and the others are copies. Call split.
func (c *batchChange) writeSplits(ranges []*jobRow, at cuts) error {
	keys := make([]int64, len(ranges))
	for i, whole := range ranges {
		keys[i] = whole.id
	}
	stored, err := labelledRowQuery.where(c.tx, c.row.id, primaryKey, "j.last_id IN ("+numberList(keys)+")")
	if err != nil {
		return err
	}
	// A range has had no attempt and no change, so n_attempts, since and version are left to their defaults.
	copies := c.inserter("jobs", "batch_id, last_id, n_before, state, n_pending_parents, parent_failed, shape_id, "+
		"priority, always_run, group_id, attempts_before, name, attributes, children, shared_children, own_size")
	keysByNewLength := map[int64][]int64{}
	for _, whole := range ranges {
		i := slices.IndexFunc(stored, func(r labelledRow) bool { return r.rowIDs == whole.rowIDs })
		if i < 0 {
			return fmt.Errorf("the jobs %s are no longer one row", whole.ids())
		}
		parts := whole.appendParts(nil, at)
		last := parts[len(parts)-1]
		keysByNewLength[last.nBefore] = append(keysByNewLength[last.nBefore], last.id)
		for _, j := range parts[:len(parts)-1] {
			numbers := []int64{
				c.row.id, j.id, j.nBefore, int64(j.State), j.PendingParents, flag(j.ParentFailed), j.shapeID,
				stored[i].priority, flag(j.alwaysRun), j.groupID, int64(j.attemptsBeforeRerun),
			}
			copies.row(numbers, stored[i].name, stored[i].attributes, j.children.Relative, j.children.Shared, j.ownSize)
		}
	}
	for nBefore, keys := range keysByNewLength {
		query := "UPDATE jobs" + c.UseIndex("jobs", primaryKey) +
			" SET n_before = ? WHERE batch_id = ? AND last_id IN (" + numberList(keys) + ")"
		if err := c.Exec(query, nBefore, c.row.id); err != nil {
			return err
		}
	}
	return copies.flush()
}

// deleteJobs removes up to limit rows of the jobs with these ids, and returns how many it removed. It changes no
// counter, so it is for jobs that were never committed or whose batch is deleted.
func (t *tx) deleteJobs(batchID int64, ids batch.IDRange, limit int) (int64, error) {
	query := t.DeleteSome("jobs", "batch_id, last_id", "batch_id = ? AND "+between("last_id", ids), limit)
	return t.ExecCount(query, batchID)
}

// writeMoves stores the new progress of jobs.
func (c *batchChange) writeMoves(moved moves) error {
	return c.writeMovesAnd(moved, "")
}

// writeStarts stores the new progress of jobs that have just begun an attempt.
func (c *batchChange) writeStarts(moved moves, startedAt int64) error {
	return c.writeMovesAnd(moved, ", n_attempts = n_attempts + 1, since = ?", startedAt)
}

// writeReruns stores the new progress of jobs that are rerun. Their retry policies count attempts from here.
func (c *batchChange) writeReruns(moved moves) error {
	return c.writeMovesAnd(moved, ", attempts_before = n_attempts")
}

// writeFirstEnds stores the new progress of jobs whose first attempts have ended. It returns errRowChanged unless
// each row is still as that attempt's start left it.
func (c *batchChange) writeFirstEnds(moved moves) error {
	asStarted := fmt.Sprintf(" AND state = %d AND NOT parent_failed AND n_attempts = 1", lifecycle.Running)
	var unmatched int64
	for _, keys := range moved {
		unmatched += int64(len(keys))
	}
	for query, values := range c.moveStatements(moved, "", nil) {
		matched, err := c.ExecCount(query+asStarted, values...)
		if err != nil {
			return err
		}
		unmatched -= matched
	}
	if unmatched != 0 {
		return errRowChanged
	}
	return nil
}

func (c *batchChange) writeMovesAnd(moved moves, alsoSet string, alsoValues ...any) error {
	for query, values := range c.moveStatements(moved, alsoSet, alsoValues) {
		if err := c.Exec(query, values...); err != nil {
			return err
		}
	}
	return nil
}

// moveStatements yields one UPDATE for all the jobs that end up alike. alsoSet is further assignments, each led
// by a comma, and alsoValues is what they bind.
func (c *batchChange) moveStatements(moved moves, alsoSet string, alsoValues args) iter.Seq2[string, args] {
	update := "UPDATE jobs" + c.UseIndex("jobs", primaryKey) +
		" SET state = ?, n_pending_parents = ?, parent_failed = ?" + alsoSet + " WHERE batch_id = ? AND "
	return func(yield func(string, args) bool) {
		for to, ids := range moved {
			for group := range idGroups(idset.New(ids)) {
				condition, keys := boundIDCondition("last_id", group)
				values := slices.Concat(args{to.State, to.PendingParents, to.ParentFailed}, alsoValues, args{c.row.id}, keys)
				if !yield(update+condition, values) {
					return
				}
			}
		}
	}
}

// writeRetryTime stores when the retry of a job that is backing off is due.
func (c *batchChange) writeRetryTime(jobID, dueAt int64) error {
	return c.Exec("UPDATE jobs SET since = ? WHERE batch_id = ? AND last_id = ?", dueAt, c.row.id, jobID)
}

// writeEndedBackoffs applies lifecycle.BackoffEnded to those of the jobs whose retry is due by now. It does
// not load them: the states before and after both show as Ready, so no counter changes and there is no event.
func (t *tx) writeEndedBackoffs(batchID int64, jobs idset.Set, now int64) error {
	before := lifecycle.Job{Progress: lifecycle.Progress{State: lifecycle.BackingOff}}
	after := lifecycle.Step(before, lifecycle.BackoffEnded{})
	return eachIDFilter("last_id", jobs, func(condition string) error {
		query := "UPDATE jobs" + t.UseIndex("jobs", primaryKey) +
			" SET state = ? WHERE batch_id = ? AND state = ? AND since <= ? AND " + condition
		return t.Exec(query, after.State, batchID, before.State, now)
	})
}

// writeShape stores a job's shape and always_run. Call reshape, which keeps the counters in step.
func (c *batchChange) writeShape(j *jobRow) error {
	return c.Exec("UPDATE jobs SET shape_id = ?, own_size = ?, always_run = ? WHERE batch_id = ? AND last_id = ?",
		j.shapeID, blobOrNull(j.ownSize), j.alwaysRun, c.row.id, j.id)
}

// writePriority gives a job a priority and its next version, unless it has that priority already.
func (c *batchChange) writePriority(jobID int64, priority int) (changed bool, err error) {
	const query = `UPDATE jobs SET priority = ?, version = version + 1
		WHERE batch_id = ? AND last_id = ? AND priority <> ?`
	n, err := c.ExecCount(query, priority, c.row.id, jobID, priority)
	return n > 0, err
}

// writeReplacedLabels gives a job the name, attributes and priority of a new spec, and its next version.
func (c *batchChange) writeReplacedLabels(jobID int64, from plan.Row, keepPriority bool) error {
	const query = `UPDATE jobs SET priority = CASE WHEN ? THEN priority ELSE ? END, name = ?, attributes = ?,
		version = version + 1 WHERE batch_id = ? AND last_id = ?`
	name := blobOrNull([]byte(from.Name))
	return c.Exec(query, keepPriority, from.Priority, name, blobOrNull(from.Attributes), c.row.id, jobID)
}

// writeRestoredLabels gives a service that rolls back its earlier attributes, under a new version.
func (c *batchChange) writeRestoredLabels(jobID, version int64, attributes []byte) error {
	return c.Exec("UPDATE jobs SET attributes = ?, version = ? WHERE batch_id = ? AND last_id = ?",
		blobOrNull(attributes), version, c.row.id, jobID)
}
