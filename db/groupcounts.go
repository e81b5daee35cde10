package db

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// groupCounts is what some jobs add to a group.
type groupCounts struct {
	jobs, success, failed, cancelled int64
	cost                             float64
}

func countsOfJobs(state batch.JobState, n int64) groupCounts {
	return groupCounts{jobs: n, success: n * flag(state == batch.Success), cancelled: n * flag(state == batch.Cancelled),
		failed: n * flag(state == batch.Failed || state == batch.Errored)}
}

func (a groupCounts) plus(b groupCounts) groupCounts {
	return groupCounts{a.jobs + b.jobs, a.success + b.success, a.failed + b.failed, a.cancelled + b.cancelled, a.cost + b.cost}
}

func (g *groupRow) counts() groupCounts {
	return groupCounts{g.NJobs, g.NSuccess, g.NFailed, g.NCancelled, g.Cost}
}

// countInGroup notes counts for saveGroups. Group 0 is counted in the batch's own row.
func (c *batchChange) countInGroup(id int64, counts groupCounts) {
	if id == 0 {
		return
	}
	if c.groups == nil {
		c.groups = map[int64]groupCounts{}
	}
	c.groups[id] = c.groups[id].plus(counts)
}

// withAncestors adds each group's counts to those above it, and returns the rows of them all.
func (t *tx) withAncestors(batchID int64, own map[int64]groupCounts) (total map[int64]groupCounts, rows map[int64]*groupRow, err error) {
	total, rows = map[int64]groupCounts{}, map[int64]*groupRow{}
	for level := own; len(level) > 0; {
		found, err := t.groupsByID(batchID, slices.Collect(maps.Keys(level)))
		if err != nil {
			return nil, nil, err
		}
		above := map[int64]groupCounts{}
		for id, counts := range level {
			g := found[id]
			if g == nil || g.ParentID >= id {
				return nil, nil, damaged(fmt.Sprintf("job group %d of batch %d", id, batchID), nil)
			}
			rows[id], total[id] = g, total[id].plus(counts)
			if g.ParentID != 0 {
				above[g.ParentID] = above[g.ParentID].plus(counts)
			}
		}
		level = above
	}
	return total, rows, nil
}

// saveGroups writes what has been counted since it was last called, and acts on it.
func (c *batchChange) saveGroups() error {
	own := c.groups
	c.groups = nil
	maps.DeleteFunc(own, func(_ int64, counts groupCounts) bool { return counts == groupCounts{} })
	added, rows, err := c.withAncestors(c.row.id, own)
	if err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(added)) {
		if err := c.saveGroup(rows[id], added[id]); err != nil {
			return err
		}
	}
	return nil
}

func (c *batchChange) saveGroup(g *groupRow, added groupCounts) error {
	sum := g.counts().plus(added)
	g.NJobs, g.NSuccess, g.NFailed, g.NCancelled, g.Cost = sum.jobs, sum.success, sum.failed, sum.cancelled, sum.cost
	completes := g.Complete() && g.endedAt == nil
	if completes {
		g.endedAt = new(c.db.now())
	} else if !g.Complete() {
		g.endedAt = nil
	}
	err := c.exec("UPDATE job_groups SET n_jobs = ?, n_success = ?, n_failed = ?, n_cancelled = ?, cost = ?, ended_at = ? WHERE batch_id = ? AND group_id = ?",
		g.NJobs, g.NSuccess, g.NFailed, g.NCancelled, g.Cost, g.endedAt, c.row.id, g.ID)
	if err != nil {
		return err
	}
	c.needsBackgroundTask = c.needsBackgroundTask || g.CancelRequested && added.jobs > 0
	if limit := g.cancelAfterNFailures; limit != nil && g.NFailed >= *limit && !g.CancelRequested {
		c.row.recordAction(Actor{}, batch.ActCancelGroup, noIDs, fmt.Sprintf("cancel_after_n_failures of job group %d is %d, and %d have failed", g.ID, *limit, g.NFailed))
		if err := c.cancelGroup(g); err != nil {
			return err
		}
	}
	if completes && g.callback != "" {
		// The serial is that of the event which the batch is about to be saved with.
		return c.insertWebhook(c.row.id, c.row.lastSerial+1, g.ID, mustJSON(g.status(c.row)))
	}
	return nil
}

// CancelGroup cancels a group other than 0, with those below it, and reports whether that had been done before.
func (d *DB) CancelGroup(ctx context.Context, batchID, groupID int64) (already bool, err error) {
	_, err = d.steer(ctx, batchID, nil, func(c *batchChange) (none Receipt, _ error) {
		g, err := c.committedGroup(c.row, groupID)
		if err != nil {
			return none, err
		}
		already = g.CancelRequested || c.row.Cancelled
		if already {
			return none, nil
		}
		c.row.recordAction(actorOf(ctx), batch.ActCancelGroup, noIDs, fmt.Sprintf("job group %d", groupID))
		return none, c.cancelGroup(g)
	})
	return already, err
}

// cancelGroup has the driver stop the running jobs, and leaves those that wait to a chore.
func (c *batchChange) cancelGroup(g *groupRow) error {
	g.CancelRequested, c.needsBackgroundTask = true, true
	// With jobgroup.MaxDepth at 2, a group's children have none of their own.
	for _, by := range []string{"group_id", "parent_id"} {
		if err := c.exec("UPDATE job_groups SET cancelled = TRUE WHERE batch_id = ? AND "+by+" = ?", c.row.id, g.ID); err != nil {
			return err
		}
	}
	running, err := c.jobRows(c.row.id, "jobs_by_state", fmt.Sprintf("j.state = %d AND j.group_id <> 0", lifecycle.Running))
	if err != nil {
		return err
	}
	running = slices.DeleteFunc(running, func(j jobRow) bool { return !j.groupCancelled || j.alwaysRun })
	if len(running) == 0 {
		return nil
	}
	return firstError(
		func() error {
			return c.move(running, "", func(j *jobRow) lifecycle.Progress { return j.in(lifecycle.Stopping) })
		},
		func() error { return c.wakeDriver(c.row.id) })
}

// readyInCancelledGroups scans the batch's Ready jobs, but only while the counters say that there is one to find.
func (c *batchChange) readyInCancelledGroups(limit int) (jobs []jobRow, err error) {
	if c.row.reservedGroups == 0 {
		return nil, nil
	}
	cancelled := fmt.Sprintf("group_id IN (SELECT g.group_id FROM job_groups g WHERE g.batch_id = %d AND g.cancelled)", c.row.id)
	if some, err := c.one("SELECT 1 FROM batch_counters WHERE batch_id = ? AND n_ready_cancellable > 0 AND "+cancelled+" LIMIT 1", args{c.row.id}, new(int)); !some {
		return nil, err
	}
	visible, err := c.visible()
	for i := 0; i < len(visible) && len(jobs) == 0 && err == nil; i++ {
		jobs, err = c.jobRows(c.row.id, "jobs_by_state", fmt.Sprintf("j.state IN (%d, %d) AND NOT j.always_run AND %s AND j.%s LIMIT %d",
			lifecycle.Ready, lifecycle.BackingOff, between("j.job_id", visible[i]), cancelled, limit))
	}
	return jobs, err
}

// checkGroupCounts compares every group's counters with a recount of its committed jobs.
func (a *auditor) checkGroupCounts() error {
	if a.b.reservedGroups == 0 {
		return nil
	}
	recounted := a.beginChange(a.b)
	err := a.eachJobRows(a.BatchID, a.visible, func(jobs []jobRow) error {
		for _, j := range jobs {
			recounted.countInGroup(j.groupID, countsOfJobs(j.State.Shown(), 1))
		}
		return nil
	})
	if err != nil {
		return err
	}
	want, _, err := a.withAncestors(a.BatchID, recounted.groups)
	if err != nil {
		return err
	}
	stored, err := a.groupRows(a.BatchID, primaryKey, "TRUE")
	for _, g := range stored {
		g.Cost = 0
		if g.counts() != want[g.ID] {
			a.problemf("the counters of job group %d are %+v, but a recount gives %+v", g.ID, g.counts(), want[g.ID])
		}
	}
	return err
}
