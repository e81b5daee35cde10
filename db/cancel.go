package db

import (
	"context"
	"fmt"

	"example.com/sheaf/batch"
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
		already = b.halted || b.cancelled && !halt
		if already {
			return nil
		}
		b.halted = halt
		b.act(actor, batch.ActCancel, noIDs, detail)
		return firstError(func() error { return t.cancel(b, forCancel) }, func() error { return t.saveBatch(b) })
	})
	return already, err
}

// cancel leaves it to the caller to save b.
func (t *tx) cancel(b *batchRow, reason discardReason) error {
	b.cancelled = true
	return firstError(
		func() error { return t.discardOpenUpdates(b, reason) },
		func() error { return t.addChore(b.id) },
		func() error {
			if b.counts.Running == 0 {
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
		already = b == nil || b.visibility == deleted
		if err != nil || already {
			return err
		}
		return t.delete(b)
	})
	return already, err
}

func (t *tx) delete(b *batchRow) error {
	b.visibility = deleted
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
	c := t.change(b)
	for round, room := 0, cancelRows; round < maxRounds && room > 0; round++ {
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

func (c *change) cancelJobs(waiting []jobRow) error {
	if err := c.move(waiting, "", func(j *jobRow) progress { return j.in(jobCancelled) }); err != nil {
		return err
	}
	return c.release(waiting)
}

func (c *change) dueForCancel(limit int) ([]jobRow, error) {
	// A doomed job is always committed, since only a change makes one.
	jobs, err := c.jobRows(c.b.id, "jobs_by_state", fmt.Sprintf("j.state IN (%d, %d) LIMIT %d", jobDoomed, jobWithdrawnDue, limit))
	if err != nil || len(jobs) > 0 || c.b.counts.Ready == 0 {
		return jobs, err
	}
	if !c.b.cancelled {
		return c.readyInCancelledGroups(limit)
	}
	// A cancelled batch has no open update, and chores remove discarded rows first, so all that are left are committed.
	return c.jobRows(c.b.id, "jobs_by_state", fmt.Sprintf("j.state IN (%d, %d) AND (%t OR NOT j.always_run) LIMIT %d", jobReady, jobBackingOff, c.b.halted, limit))
}
