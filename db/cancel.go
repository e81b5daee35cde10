package db

import (
	"context"
	"fmt"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// This file carries out cancels. lifecycle.Cancel says which jobs a cancel covers, and what becomes of them.

// jobsCancelledPerStep is how many rows of jobs one step of a background task cancels while it holds the batch's lock.
const jobsCancelledPerStep = 2000

// Cancel flags the batch, discards its open updates, and leaves its jobs to a background task. It reports
// whether the batch had been cancelled before.
func (d *DB) Cancel(ctx context.Context, actor Actor, batchID int64) (already bool, err error) {
	return d.cancelBatch(ctx, batchID, lifecycle.BatchCancelled, actor, "")
}

// CancelOverBudget cancels unfinished batches of the projects that have spent their limit.
func (d *DB) CancelOverBudget(ctx context.Context) error {
	var batchIDs []int64
	err := d.read(ctx, func(t *tx) error {
		projects, err := column[int64](t, "SELECT p.id FROM projects p WHERE "+overLimit)
		if err != nil || len(projects) == 0 {
			return err
		}
		query := "SELECT id FROM batches b" + t.UseIndex("batches", "batches_by_project") +
			" WHERE project_id IN (" + numberList(projects) + ") AND " + batchIsIncomplete +
			" AND n_pending + n_ready + n_running > 0 AND NOT halted ORDER BY n_running DESC LIMIT 100"
		batchIDs, err = column[int64](t, query)
		return err
	})
	if err != nil {
		return err
	}
	for _, id := range batchIDs {
		_, err := d.cancelBatch(ctx, id, lifecycle.BudgetSpent, Actor{}, "the project has reached its spending limit")
		if err != nil && batch.CodeOf(err) != batch.CodeNotFound {
			return err
		}
	}
	return nil
}

func (d *DB) cancelBatch(
	ctx context.Context, batchID int64, event lifecycle.BatchEvent, actor Actor, detail string,
) (already bool, err error) {
	err = d.write(ctx, func(t *tx) error {
		b, err := t.batch(batchID, exclusive)
		if err != nil {
			return err
		}
		already = !b.apply(event)
		if already {
			return nil
		}
		b.recordAction(actor, batch.ActCancel, noIDs, detail)
		if err := t.beginCancel(b, forCancel); err != nil {
			return err
		}
		return t.saveBatch(b)
	})
	return already, err
}

// beginCancel follows an event that has cancelled a batch. It discards the open updates, leaves the jobs that
// wait to a background task, and has the driver stop those that run. The caller must save b.
func (t *tx) beginCancel(b *batchRow, reason discardReason) error {
	if err := t.discardOpenUpdates(b, reason); err != nil {
		return err
	}
	if err := t.addBackgroundTask(b.id); err != nil {
		return err
	}
	// Ready jobs concern the driver too, because they may be holding others back.
	if b.Counts.Ready+b.Counts.Running == 0 {
		return nil
	}
	return t.wakeDriver(b.id)
}

// CancelGroup cancels a job group other than 0, with those below it, and reports whether that had been done before.
func (d *DB) CancelGroup(ctx context.Context, actor Actor, batchID, groupID int64) (already bool, err error) {
	_, err = d.steer(ctx, batchID, nil, func(c *batchChange) (Receipt, error) {
		g, err := c.committedGroup(c.row, groupID)
		if err != nil {
			return Receipt{}, err
		}
		already = c.row.CancelInGroup(g.CancelRequested) != lifecycle.NoCancel
		if already {
			return Receipt{}, nil
		}
		c.row.recordAction(actor, batch.ActCancelGroup, noIDs, fmt.Sprintf("job group %d", groupID))
		return Receipt{}, c.cancelGroup(g)
	})
	return already, err
}

// cancelGroup has the driver stop the group's running jobs, and leaves those that wait to a background task.
func (c *batchChange) cancelGroup(g *groupRow) error {
	g.CancelRequested = true
	c.needsBackgroundTask = true
	// With jobgroup.MaxDepth at 2, a group's children have none of their own.
	for _, idColumn := range []string{"group_id", "parent_id"} {
		err := c.Exec("UPDATE job_groups SET cancelled = TRUE WHERE batch_id = ? AND "+idColumn+" = ?", c.row.id, g.ID)
		if err != nil {
			return err
		}
	}
	event := lifecycle.GroupCancelled{}
	condition := jobsChangedBy(lifecycle.OrdinaryCancel, event) + " AND j.group_id <> 0"
	running, err := c.jobRows(c.row.id, "jobs_by_state", condition)
	if err != nil {
		return err
	}
	running = slices.DeleteFunc(running, func(j jobRow) bool { return !j.groupCancelled })
	if len(running) == 0 {
		return nil
	}
	if err := c.apply(running, event); err != nil {
		return err
	}
	return c.wakeDriver(c.row.id)
}

// CancelJob cancels one job, even an always_run one: at once if it waits, and through the driver if it runs. It
// reports whether that had been done before. A job that has ended stays as it is.
func (d *DB) CancelJob(ctx context.Context, actor Actor, batchID, jobID int64) (already bool, err error) {
	_, err = d.steerJob(ctx, batchID, jobID, Guard{}, func(c *batchChange, j *jobRow) error {
		already = j.State.Shown() == batch.Cancelled || j.State.IsStopping()
		if already || j.State.HasEnded() {
			return nil
		}
		c.row.recordAction(actor, batch.ActCancelJob, single(jobID), "")
		return c.applyAndRelease([]jobRow{*j}, lifecycle.JobCancelled{})
	})
	return already, err
}

// sweepStep cancels some of the jobs that will never run, and reports whether it found any. Pending jobs are
// reached through their parents, so each pass may uncover more.
func (t *tx) sweepStep(b *batchRow) (bool, error) {
	const maxPasses = 100
	if halted, err := t.haltIfOwnerBarred(b); err != nil || halted {
		return halted, err
	}
	c := t.beginChange(b)
	cancelled := 0
	for pass := 0; pass < maxPasses && cancelled < jobsCancelledPerStep; pass++ {
		jobs, err := c.jobsToSweep(jobsCancelledPerStep - cancelled)
		if err != nil {
			return false, err
		}
		if len(jobs) == 0 {
			break
		}
		jobs, full, err := c.boundByEdges(jobs)
		if err != nil {
			return false, err
		}
		cancelled += len(jobs)
		if err := c.applyAndRelease(jobs, lifecycle.Swept{}); err != nil {
			return false, err
		}
		if full {
			break
		}
	}
	if cancelled == 0 {
		return false, nil
	}
	return true, c.save()
}

// boundByEdges returns as many of the rows' jobs as one transaction should end, and whether they fill it. A range is
// one row, but each of its jobs may have children of its own in later bunches.
func (c *batchChange) boundByEdges(jobs []jobRow) (some []jobRow, full bool, err error) {
	if !slices.ContainsFunc(jobs, jobRow.isRange) {
		return jobs, false, nil
	}
	last, err := c.lastParentWithin(c.row.id, idsOf(jobs), c.db.ChildrenPerStep)
	if err != nil {
		return nil, false, err
	}
	jobs, err = c.split(jobs, cuts{last})
	return slices.DeleteFunc(jobs, func(j jobRow) bool { return j.id > last }), last < batch.MaxJobID, err
}

// jobsToSweep loads up to limit rows of committed jobs that lifecycle.Swept cancels.
func (c *batchChange) jobsToSweep(limit int) ([]jobRow, error) {
	limitClause := fmt.Sprintf(" LIMIT %d", limit)
	// A job in one of these states is always committed, since only an event puts it there.
	jobs, err := c.jobRows(c.row.id, "jobs_by_state", "j.state IN "+statesToSweep+limitClause)
	if err != nil || len(jobs) > 0 || c.row.Counts.Ready == 0 {
		return jobs, err
	}
	cancel := c.row.Cancel()
	if cancel == lifecycle.NoCancel {
		return c.jobsToSweepInGroups(limitClause)
	}
	// A cancelled batch has no open update, and the background task removes discarded rows first, so all the rows
	// that are left are committed.
	return c.jobRows(c.row.id, "jobs_by_state", jobsChangedBy(cancel, lifecycle.Swept{})+limitClause)
}

// jobsToSweepInGroups looks for Ready jobs of cancelled groups. That scans the batch's Ready jobs, so it is done
// only while the counters say that there is one to find.
func (c *batchChange) jobsToSweepInGroups(limitClause string) ([]jobRow, error) {
	if c.row.reservedGroups == 0 {
		return nil, nil
	}
	inCancelledGroup := fmt.Sprintf(
		"group_id IN (SELECT g.group_id FROM job_groups g WHERE g.batch_id = %d AND g.cancelled)", c.row.id)
	query := "SELECT 1 FROM batch_counters WHERE batch_id = ? AND n_ready_cancellable > 0 AND " + inCancelledGroup
	found, err := c.One(query+" LIMIT 1", args{c.row.id}, new(int))
	if err != nil || !found {
		return nil, err
	}
	committed, err := c.committedIDs()
	if err != nil {
		return nil, err
	}
	condition := jobsChangedBy(lifecycle.OrdinaryCancel, lifecycle.Swept{}) + " AND j." + inCancelledGroup
	for _, ids := range committed {
		jobs, err := c.jobRows(c.row.id, "jobs_by_state", condition+" AND "+between("j.last_id", ids)+limitClause)
		if err != nil || len(jobs) > 0 {
			return jobs, err
		}
	}
	return nil, nil
}
