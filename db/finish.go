package db

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

// EndedAttempt is how an attempt ended, and what should follow.
type EndedAttempt struct {
	// Claim has the shape that the attempt really got. LimitedShapeID is that shape's id, from
	// ShapeID, if it is less than the job's, and otherwise 0.
	RunningAttempt
	LimitedShapeID int64
	Result         lifecycle.Result
	Caveats        lifecycle.Caveats
	EndedAt        time.Time
	Cost           float64
	// Retry is nil if the result is the job's last. A cancel overrules it.
	Retry *Retry
	// LogEnd is the last part of the log, if there is one. It always has Bytes, which stay in the log's
	// tail if it has no Object to rely on. HasTail says that the Object stands in for rows of AppendLog.
	LogEnd  *Chunk
	HasTail bool
}

// Retry is the next attempt of a job.
type Retry struct {
	Delay time.Duration
	// ShapeID is from ShapeID, or 0 to keep the job's shape.
	ShapeID int64
}

// ShapeID returns the id of a shape, storing it if it is new.
func (d *DB) ShapeID(ctx context.Context, shape batch.Shape) (int64, error) {
	ids, err := d.shapeIDs(ctx, []batch.Shape{shape})
	if err != nil {
		return 0, err
	}
	return ids[0], nil
}

// Finish records endings of one batch. One that has been recorded before is passed over, so a
// round whose commit went unanswered can be repeated.
func (r *Round) Finish(batchID int64, endings []EndedAttempt) error {
	b, err := r.batch(batchID)
	if err != nil {
		return err
	}
	if b == nil {
		for _, e := range endings {
			r.spend(e) // deleting a batch does not undo what it cost
		}
		return nil
	}
	byJob, ids := make(map[int64]*EndedAttempt, len(endings)), make([]batch.IDRange, len(endings))
	for i := range endings {
		byJob[endings[i].JobID], ids[i] = &endings[i], single(endings[i].JobID)
	}
	return b.eachJobRows(batchID, idset.New(ids), func(jobs []jobRow) error {
		jobs = slices.DeleteFunc(jobs, func(j jobRow) bool { return j.State.Shown() != batch.Running || j.attempts != byJob[j.id].Number })
		records := make([]attemptRecord, len(jobs))
		for i, j := range jobs {
			e := byJob[j.id]
			records[i] = attemptRecord{e, j.shapeID}
			r.spend(*e)
			b.countInGroup(j.groupID, groupCounts{cost: e.Cost})
			b.row.mcpuMillis += e.mcpuMillis()
			b.row.cost, b.dirty = b.row.cost+e.Cost, true
		}
		return firstError(
			func() error { return b.recordAttempts(records) },
			func() error { return b.endOrRetry(jobs, byJob) },
			b.saveGroups, b.obeyFailureLimit)
	})
}

// mcpuMillis is 0 for a service's own attempt, since each run of its instances is counted.
func (e *EndedAttempt) mcpuMillis() int64 {
	return flag(e.Shape.Instances == 0) * e.Shape.CoresMcpu * max(0, e.EndedAt.UnixMilli()-e.StartedAt)
}

func (r *Round) spend(e EndedAttempt) {
	if e.Cost > 0 {
		r.spent[e.ProjectID] += e.Cost
	}
}

// clipMessage bounds a message from an executor.
func clipMessage(message string) string {
	const longest = 2000
	return strings.ToValidUTF8(message[:min(len(message), longest)], "\uFFFD")
}

type attemptRecord struct {
	*EndedAttempt
	shapeID int64
}

func (c *batchChange) recordAttempts(records []attemptRecord) error {
	attempts := &valueRows{table: "attempts", columns: "batch_id, job_id, instance, attempt, outcome, shape_id, caveats, exit_code, started_at, ended_at, cost, peak_bytes, cpu_ms, message, image_digest"}
	parts := newLogRows()
	for _, e := range records {
		attempts.add(c.row.id, e.JobID, e.Instance, e.Number, slices.Index(outcomeOfCode, e.Result.Outcome),
			cmp.Or(e.LimitedShapeID, e.shapeID), e.Caveats|e.Result.Caveats, e.Result.ExitCode,
			e.StartedAt, max(e.StartedAt, e.EndedAt.UnixMilli()), e.Cost, e.Result.PeakMemoryBytes, e.Result.CPUMillis,
			blobOrNull([]byte(clipMessage(e.Result.Message))), blobOrNull([]byte(clipMessage(e.Result.ImageDigest))))
		if e.LogEnd == nil {
			continue
		}
		// After a long outage of the database, the sweeper may have had the object.
		if e.LogEnd.Object == "" || c.db.requireFresh(e.LogEnd.Written) != nil {
			if err := c.putLogTail(e.ID(), *e.LogEnd); err != nil {
				return err
			}
			continue
		}
		parts.addLogPart(e.ID(), *e.LogEnd)
		if e.HasTail {
			if err := c.dropLogTail(e.ID()); err != nil {
				return err
			}
		}
	}
	err := firstError(func() error { return c.insertAll(attempts, "") }, func() error { return c.insertAll(parts, "") })
	if c.classify(err) == duplicate {
		// Under the batch's lock no twin can have written it, so trying again would fail for ever.
		return damaged("the record of an attempt", nil)
	}
	if err != nil {
		return err
	}
	return c.endStaging(records)
}

func (c *batchChange) endOrRetry(jobs []jobRow, endings map[int64]*EndedAttempt) error {
	var served []jobRow
	err := c.move(jobs, "", func(j *jobRow) lifecycle.Progress {
		if j.State.IsServing() {
			served = append(served, *j)
		}
		e := endings[j.id]
		event := lifecycle.AttemptEnded{Result: e.Result}
		if e.Retry != nil {
			event.PolicyAllowsRetry = true
			event.RetryDelay = e.Retry.Delay
		}
		return lifecycle.Step(c.row.job(j), event)
	})
	if c.row.Counts.Running == 0 {
		c.row.runningCost = 0 // a leader that died may have left one
	}
	for i := 0; i < len(jobs) && err == nil; i++ {
		if j := &jobs[i]; !j.State.Shown().Ended() {
			err = c.prepareRetry(j, endings[j.id].Retry)
		}
	}
	for i := 0; i < len(served) && err == nil; i++ {
		err = c.abandonDependents(served[i])
		jobs = slices.DeleteFunc(jobs, func(j jobRow) bool { return j.id == served[i].id })
	}
	if err != nil {
		return err
	}
	return c.release(slices.DeleteFunc(jobs, func(j jobRow) bool { return !j.State.Shown().Ended() }))
}

func (c *batchChange) prepareRetry(j *jobRow, retry *Retry) error {
	if retry.ShapeID != 0 {
		if err := c.reshape(j, retry.ShapeID, j.alwaysRun); err != nil {
			return err
		}
	}
	if j.State != lifecycle.BackingOff {
		return nil
	}
	due := c.db.now() + retry.Delay.Milliseconds()
	if err := c.exec("UPDATE jobs SET since = ? WHERE batch_id = ? AND job_id = ?", due, c.row.id, j.id); err != nil {
		return err
	}
	return c.exec("INSERT INTO retries (due_at, batch_id, job_id) VALUES (?, ?, ?)"+c.onDuplicate("retries", "due_at"), due, c.row.id, j.id)
}

// obeyFailureLimit runs before the round claims anything, so no job starts after the failure that reaches the limit.
func (c *batchChange) obeyFailureLimit() error {
	failures, limit := c.row.Counts.Failed+c.row.Counts.Error, c.row.cancelAfterNFailures
	if limit == nil || failures < *limit || c.row.Cancelled {
		return nil
	}
	c.row.recordAction(Actor{}, batch.ActCancel, noIDs, fmt.Sprintf("cancel_after_n_failures is %d, and %d have failed", *limit, failures))
	return c.cancel(c.row, forCancel)
}
