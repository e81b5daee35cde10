package db

import (
	"context"
	"fmt"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// Cancel flags the batch, discards its open updates, and leaves its jobs to a chore. It reports
// whether the batch had been cancelled before.
func (d *DB) Cancel(ctx context.Context, batchID int64) (already bool, err error) {
	return d.cancelBatch(ctx, batchID, false, actorOf(ctx), "")
}

// cancelBatch with halt spares no always_run job.
func (d *DB) cancelBatch(ctx context.Context, batchID int64, halt bool, actor Actor, detail string) (already bool, err error) {
	err = d.write(ctx, func(t *tx) error {
		b, err := t.batch(batchID, exclusive)
		if err != nil {
			return err
		}
		already = b.OverBudget || b.Cancelled && !halt
		if already {
			return nil
		}
		b.OverBudget = halt
		b.recordAction(actor, batch.ActCancel, noIDs, detail)
		return firstError(func() error { return t.cancel(b, forCancel) }, func() error { return t.saveBatch(b) })
	})
	return already, err
}

// cancel leaves it to the caller to save b.
func (t *tx) cancel(b *batchRow, reason discardReason) error {
	b.Cancelled = true
	return firstError(
		func() error { return t.discardOpenUpdates(b, reason) },
		func() error { return t.addBackgroundTask(b.id) },
		func() error {
			if b.Counts.Running == 0 {
				return nil
			}
			return t.wakeDriver(b.id)
		})
}

// Delete hides the batch at once and leaves its rows to a chore. It reports whether the batch had
// been deleted before.
func (d *DB) Delete(ctx context.Context, batchID int64) (already bool, err error) {
	err = d.write(ctx, func(t *tx) error {
		b, err := t.anyBatch(batchID, exclusive)
		already = b == nil || b.Visibility == lifecycle.Deleted
		if err != nil || already {
			return err
		}
		return t.delete(b)
	})
	return already, err
}

func (t *tx) delete(b *batchRow) error {
	b.Visibility = lifecycle.Deleted
	return firstError(
		func() error { return t.cancel(b, forDelete) },
		func() error { return t.saveBatch(b) },
		func() error {
			return t.exec("INSERT INTO deleted_batches (id, project_id) VALUES (?, ?)", b.id, b.projectID)
		},
		// The key that created the batch lasts as long as the batch does.
		func() error {
			return t.exec("DELETE FROM request_keys WHERE batch_id = 0 AND hash = (SELECT create_key FROM batches WHERE id = ?)", b.id)
		})
}

// cancelStep cancels some of the jobs that will never run, and reports whether it found any.
// Pending jobs are reached through their parents, so each round may uncover more.
func (t *tx) cancelStep(b *batchRow) (found bool, err error) {
	const maxRounds = 100
	c := t.beginChange(b)
	for round, room := 0, jobsCancelledPerStep; round < maxRounds && room > 0; round++ {
		jobs, err := c.dueForCancel(room)
		if err != nil {
			return false, err
		}
		if len(jobs) == 0 {
			break
		}
		found, room = true, room-len(jobs)
		if err := c.cancelJobs(jobs); err != nil {
			return false, err
		}
	}
	if !found {
		return false, nil
	}
	return true, c.save()
}

func (c *batchChange) cancelJobs(waiting []jobRow) error {
	if err := c.move(waiting, "", func(j *jobRow) lifecycle.Progress { return j.in(lifecycle.Cancelled) }); err != nil {
		return err
	}
	return c.release(waiting)
}

func (c *batchChange) dueForCancel(limit int) ([]jobRow, error) {
	// A doomed job is always committed, since only a change makes one.
	jobs, err := c.jobRows(c.row.id, "jobs_by_state", fmt.Sprintf("j.state IN (%d, %d) LIMIT %d", lifecycle.CancelPending, lifecycle.CancelledEarlyDue, limit))
	if err != nil || len(jobs) > 0 || c.row.Counts.Ready == 0 {
		return jobs, err
	}
	if !c.row.Cancelled {
		return c.readyInCancelledGroups(limit)
	}
	// A cancelled batch has no open update, and chores remove discarded rows first, so all that are left are committed.
	return c.jobRows(c.row.id, "jobs_by_state", fmt.Sprintf("j.state IN (%d, %d) AND (%t OR NOT j.always_run) LIMIT %d", lifecycle.Ready, lifecycle.BackingOff, c.row.OverBudget, limit))
}
