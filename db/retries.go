package db

import (
	"context"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
)

// The table retries lists the jobs that are backing off, across all batches, by the time when each is due.

// Retry is a further attempt that a job's retry policy allows.
type Retry struct {
	Delay time.Duration
	// Size is nil to keep the job's. Otherwise the job gets this shape's cores, memory and storage.
	Size *batch.Shape
}

// ExemptAttempts counts the exempt attempts that a job had before a running one, since it was submitted or rerun.
func (d *DB) ExemptAttempts(ctx context.Context, attempt RunningAttempt) (counts lifecycle.ExemptCounts, err error) {
	const query = `SELECT COUNT(CASE WHEN exemption = ? THEN 1 END), COUNT(CASE WHEN exemption = ? THEN 1 END)
		FROM attempts WHERE batch_id = ? AND job_id = ? AND instance = 0 AND attempt > ? AND attempt < ?`
	values := args{
		lifecycle.ExemptShortage, lifecycle.ExemptBackfill,
		attempt.BatchID, attempt.JobID, attempt.Number - attempt.Try, attempt.Number,
	}
	err = d.read(ctx, func(t *tx) error {
		_, err := t.One(query, values, &counts.Shortage, &counts.Backfill)
		return err
	})
	return counts, err
}

// prepareRetry gives a job that will run again the shape of its retry and, if it backs off, the time.
func (c *batchChange) prepareRetry(j *jobRow, retry *Retry) error {
	if retry.Size != nil {
		_, size := plan.SplitSize(*retry.Size)
		if err := c.reshape(j, shapeRef{j.shapeID, size}, j.alwaysRun); err != nil {
			return err
		}
	}
	if j.State != lifecycle.BackingOff {
		return nil
	}
	dueAt := c.db.now() + retry.Delay.Milliseconds()
	if err := c.writeRetryTime(j.id, dueAt); err != nil {
		return err
	}
	query := "INSERT INTO retries (due_at, batch_id, job_id) VALUES (?, ?, ?)" + c.OnDuplicate("retries", "due_at")
	return c.Exec(query, dueAt, c.row.id, j.id)
}

// EndBackoffs makes jobs whose retry is due available again, and leaves wakeups for their batches.
func (d *DB) EndBackoffs(ctx context.Context) error {
	const maxRetries = 2000
	now := d.now()
	jobsByBatch := map[int64][]batch.IDRange{}
	// The rows come in order of time, so lastDueAt ends as the latest time among them.
	var lastDueAt, batchID, jobID int64
	err := d.read(ctx, func(t *tx) error {
		const query = "SELECT due_at, batch_id, job_id FROM retries WHERE due_at <= ? ORDER BY due_at LIMIT ?"
		return t.Each(query, args{now, maxRetries}, args{&lastDueAt, &batchID, &jobID}, func() error {
			jobsByBatch[batchID] = append(jobsByBatch[batchID], single(jobID))
			return nil
		})
	})
	if err != nil {
		return err
	}
	for batchID, jobs := range jobsByBatch {
		ids := idset.New(jobs)
		err := d.write(ctx, func(t *tx) error { return t.endBackoffs(batchID, ids, now, lastDueAt) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tx) endBackoffs(batchID int64, jobs idset.Set, now, lastDueAt int64) error {
	if _, err := t.anyBatch(batchID, exclusive); err != nil {
		return err
	}
	if err := t.writeEndedBackoffs(batchID, jobs, now); err != nil {
		return err
	}
	err := eachIDFilter("job_id", jobs, func(condition string) error {
		return t.Exec("DELETE FROM retries WHERE due_at <= ? AND batch_id = ? AND "+condition, lastDueAt, batchID)
	})
	if err != nil {
		return err
	}
	return t.wakeDriver(batchID)
}
