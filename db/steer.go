package db

import (
	"context"
	"fmt"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// To steer is to change a batch or a job after it was submitted. This file has what all such requests share, and
// the small ones. The others are in cancel.go, rerun.go, replace.go and rollouts.go.

// Guard makes a change conditional, and safe to repeat.
type Guard struct {
	// Version, unless it is 0, must be that of the batch or job.
	Version int64
	Key     *Key
}

func (g Guard) check(what string, version int64) error {
	if g.Version == 0 || g.Version == version {
		return nil
	}
	return batch.Errorf(batch.CodeStaleVersion, "%s is at version %d, not %d; read it again before you change it",
		what, version, g.Version)
}

func wrongState(format string, values ...any) error {
	return batch.Errorf(batch.CodeWrongState, format, values...)
}

func notComplete(b *batchRow, participle string) error {
	return batch.Errorf(batch.CodeNotComplete,
		"batch %d is still %s, and only a complete batch can be %s; wait for it or cancel it", b.id, b.State(), participle)
}

// steer locks a batch and lets do change it. It saves the batch if do has recorded an event, and keeps the receipt
// under the idempotency key.
func (d *DB) steer(
	ctx context.Context, batchID int64, key *Key, do func(*batchChange) (Receipt, error),
) (receipt Receipt, err error) {
	err = d.write(ctx, func(t *tx) error {
		b, err := t.batch(batchID, exclusive)
		if err != nil {
			return err
		}
		c := t.beginChange(b)
		receipt, err = do(c)
		if err != nil {
			return err
		}
		if b.event != nil {
			if err := c.save(); err != nil {
				return err
			}
		}
		return t.insertKey(key, receipt)
	})
	return receipt, err
}

// steerJob is steer for one committed job.
func (d *DB) steerJob(
	ctx context.Context, batchID, jobID int64, guard Guard, do func(*batchChange, *jobRow) error,
) (Receipt, error) {
	return d.steer(ctx, batchID, guard.Key, func(c *batchChange) (Receipt, error) {
		if err := c.row.requireNoRerun(); err != nil {
			return Receipt{}, err
		}
		j, err := c.ownRow(jobID)
		if err != nil {
			return Receipt{}, err
		}
		if err := guard.check(fmt.Sprint("job ", jobID), j.version); err != nil {
			return Receipt{}, err
		}
		return Receipt{}, do(c, j)
	})
}

// Change sets a batch's priority or max_running.
func (d *DB) Change(ctx context.Context, actor Actor, batchID int64, to batch.Change, guard Guard) (Receipt, error) {
	return d.steer(ctx, batchID, guard.Key, func(c *batchChange) (Receipt, error) {
		b := c.row
		if err := guard.check(fmt.Sprint("batch ", batchID), b.version); err != nil {
			return Receipt{}, err
		}
		if err := b.checkChange(to); err != nil {
			return Receipt{}, err
		}
		var details []string
		if to.Priority != nil && *to.Priority != b.priority {
			details = append(details, fmt.Sprintf("priority from %d to %d", b.priority, *to.Priority))
			b.priority = *to.Priority
		}
		if to.MaxRunning != nil && (b.maxRunning == nil || *to.MaxRunning != *b.maxRunning) {
			details = append(details, fmt.Sprintf("max_running to %d", *to.MaxRunning))
			b.maxRunning = to.MaxRunning
		}
		if len(details) > 0 {
			b.version++
			b.recordAction(actor, batch.ActChange, noIDs, strings.Join(details, ", "))
		}
		return Receipt{}, nil
	})
}

// checkChange refuses a change that could have no effect.
func (b *batchRow) checkChange(to batch.Change) error {
	nothingWaits := b.State() != batch.StateOpen && b.Counts.Pending+b.Counts.Ready == 0
	switch {
	case b.State().Complete():
		return wrongState("batch %d has ended", b.id)
	case b.Cancelled:
		return wrongState("batch %d is being cancelled", b.id)
	case to.Priority != nil && nothingWaits:
		return wrongState("batch %d has nothing waiting: its last jobs are running, and priority never stops a job", b.id)
	}
	return nil
}

// ChangeJob sets the priority of a job that is waiting.
func (d *DB) ChangeJob(
	ctx context.Context, actor Actor, batchID, jobID int64, priority int, guard Guard,
) (Receipt, error) {
	return d.steerJob(ctx, batchID, jobID, guard, func(c *batchChange, j *jobRow) error {
		switch {
		case j.State.HasEnded():
			return wrongState("job %d has ended", jobID)
		case c.row.job(j).BeingCancelled():
			return wrongState("job %d is being cancelled", jobID)
		case j.State.IsRunning():
			return wrongState("job %d is running, so it has nothing waiting; priority never stops a job", jobID)
		}
		changed, err := c.writePriority(jobID, priority)
		if err != nil || !changed {
			return err
		}
		c.row.recordAction(actor, batch.ActChangeJob, single(jobID), fmt.Sprintf("priority to %d", priority))
		return nil
	})
}

// Archive hides a complete batch from the ordinary list. The receipt says if it was hidden already.
func (d *DB) Archive(ctx context.Context, actor Actor, batchID int64) (Receipt, error) {
	return d.steer(ctx, batchID, nil, func(c *batchChange) (Receipt, error) {
		if !c.row.State().Complete() {
			return Receipt{}, notComplete(c.row, "archived")
		}
		changed := c.row.apply(lifecycle.BatchArchived)
		if !changed {
			return Receipt{Replayed: true}, nil
		}
		c.row.recordAction(actor, batch.ActArchive, noIDs, "")
		return Receipt{}, nil
	})
}
