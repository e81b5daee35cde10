package db

import (
	"context"
	"fmt"
	"math"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/sizing"
)

// SpecPlace is where a job's spec is stored.
type SpecPlace struct {
	// Bunch is the object that holds the jobs IDs, and their parents.
	Bunch string
	IDs   batch.IDRange
	// Replacement is the object of the spec that stands in for the one in Bunch, if any.
	Replacement string
	// Rights is set for a job that was rerun, which gets what its owner has now and not what was granted at first.
	Rights *Rights
}

// Rights is what a batch's jobs may use.
type Rights struct {
	CredentialsSecret string
	Grants            map[batch.Grant]bool
}

// StoredJob is what the database knows of a job.
type StoredJob struct {
	batch.JobSummary
	GroupID  int64
	Shape    batch.Shape
	Place    SpecPlace
	Attempts []batch.Attempt
	// Caveats are those of the latest attempt.
	Caveats lifecycle.Caveats
	// Waiting is nil once the job's command has started. It has no ParentIDs.
	Waiting *batch.Waiting
	// Lease is as it stood when the job was read.
	Lease Lease
}

// committedJob returns a job's row, which may be changed if b is locked.
func (t *tx) committedJob(b *batchRow, jobID int64) (*jobRow, error) {
	visible, err := t.visibleIDs(b)
	if err != nil {
		return nil, err
	}
	if !visible.Contains(jobID) {
		return nil, noJob(b.id, jobID)
	}
	jobs, err := t.jobRows(b.id, primaryKey, fmt.Sprintf("j.job_id = %d", jobID))
	if err != nil {
		return nil, err
	}
	if len(jobs) == 0 {
		return nil, damaged(fmt.Sprintf("job %d of batch %d", jobID, b.id), nil)
	}
	return &jobs[0], nil
}

// readJob runs do on a snapshot of a committed job.
func (d *DB) readJob(ctx context.Context, batchID, jobID int64, do func(*tx, *batchRow, *jobRow) error) error {
	return d.snapshot(ctx, func(t *tx) error {
		b, err := t.batch(batchID, unlocked)
		if err != nil {
			return err
		}
		j, err := t.committedJob(b, jobID)
		if err != nil {
			return err
		}
		return do(t, b, j)
	})
}

// Job returns a committed job.
func (d *DB) Job(ctx context.Context, batchID, jobID int64) (job StoredJob, err error) {
	err = d.readJob(ctx, batchID, jobID, func(t *tx, b *batchRow, j *jobRow) error {
		job, err = t.storedJob(b, j)
		return err
	})
	return job, err
}

func (t *tx) storedJob(b *batchRow, j *jobRow) (StoredJob, error) {
	job := StoredJob{Shape: j.shape, GroupID: j.groupID}
	err := t.eachJob(b.id, fmt.Sprint("job_id = ", j.id), 1, func(summary batch.JobSummary, _ int) error {
		job.JobSummary = summary
		return nil
	})
	if err != nil {
		return StoredJob{}, err
	}
	job.Place, err = t.specPlace(b.runningAttempt(j))
	if err != nil {
		return StoredJob{}, err
	}
	job.Lease, err = t.lease()
	if err != nil {
		return StoredJob{}, err
	}
	job.Attempts, job.Caveats, err = t.attempts(b.id, j, job.Lease)
	if err != nil {
		return StoredJob{}, err
	}
	job.Waiting, err = t.waiting(b, j, job.Lease)
	return job, err
}

func (t *tx) specPlace(c RunningAttempt) (place SpecPlace, err error) {
	batchID, jobID := c.BatchID, c.JobID
	bunch, err := t.lastBunchIn(batchID, single(jobID))
	if err != nil {
		return place, err
	}
	if bunch == nil {
		return place, damaged(fmt.Sprintf("job %d of batch %d", jobID, batchID), nil)
	}
	place = (SpecPlace{Bunch: bunch.object, IDs: bunch.ids})
	if c.Changed {
		place.Replacement, err = t.replacement(batchID, jobID, math.MaxInt32)
	}
	if err == nil && c.Rerun {
		place.Rights = &Rights{}
		_, err = t.One("SELECT credentials_secret FROM users WHERE id = ?", args{c.UserID}, &place.Rights.CredentialsSecret)
		if err == nil {
			place.Rights.Grants, err = t.grants(c.ProjectID)
		}
	}
	return place, err
}

// replacement returns the object of the spec that a job had at a version, or "" for the one in its bunch.
func (t *tx) replacement(batchID, jobID, version int64) (object string, err error) {
	_, err = t.One("SELECT object_name FROM replaced_specs WHERE batch_id = ? AND job_id = ? AND version <= ? ORDER BY version DESC LIMIT 1", args{batchID, jobID, version}, &object)
	return object, err
}

// SpecPlace returns where a claimed job's spec is.
func (d *DB) SpecPlace(ctx context.Context, c RunningAttempt) (place SpecPlace, err error) {
	err = d.read(ctx, func(t *tx) error {
		place, err = t.specPlace(c)
		return err
	})
	return place, err
}

func (t *tx) attempts(batchID int64, j *jobRow, lease Lease) (all []batch.Attempt, caveats lifecycle.Caveats, err error) {
	all = []batch.Attempt{}
	if j.attempts == 0 {
		return all, 0, nil
	}
	var a batch.Attempt
	var outcome int
	var message, digest []byte
	var startedAt, endedAt int64
	err = t.Each(`SELECT a.attempt, a.outcome, a.message, a.exit_code, s.cores_mcpu, s.memory_bytes, a.started_at, a.ended_at,
		a.cost, a.caveats, a.peak_bytes, a.cpu_ms, a.image_digest
		FROM attempts a JOIN shapes s ON s.id = a.shape_id WHERE a.batch_id = ? AND a.job_id = ? AND a.instance = 0 ORDER BY a.attempt`, args{batchID, j.id},
		args{&a.Number, &outcome, &message, &a.ExitCode, &a.CoresMcpu, &a.MemoryBytes, &startedAt, &endedAt,
			&a.Cost, &caveats, &a.PeakMemoryBytes, &a.CPUMillis, &digest}, func() error {
			if outcome < 0 || outcome >= len(outcomeOfCode) {
				return damaged("an attempt's outcome", nil)
			}
			a.Outcome, a.Message, a.StartedAt, a.EndedAt = outcomeOfCode[outcome], string(message), timeOf(startedAt), optionalTime(&endedAt)
			a.ImageDigest = string(digest)
			a.State = lifecycle.Result{Outcome: a.Outcome, ExitCode: a.ExitCode}.State()
			all = append(all, a)
			return nil
		})
	if err != nil || j.State.Shown() != batch.Running {
		return all, caveats, err
	}
	granted := lease.Machine.Limit(j.shape)
	running := batch.Attempt{Number: j.attempts, State: batch.Running, CoresMcpu: granted.CoresMcpu, MemoryBytes: granted.MemoryBytes, StartedAt: timeOf(j.since)}
	return append(all, running), lease.Caveats, nil
}

func (t *tx) waiting(b *batchRow, j *jobRow, lease Lease) (*batch.Waiting, error) {
	switch state := j.State.Shown(); {
	case state.Ended():
		return nil, nil
	case state == batch.Running:
		return t.waitOfAttempt(b.id, j)
	}
	paused, err := t.One("SELECT 1 FROM settings WHERE name = ?", args{settingPaused}, new(int))
	return whyWaiting(b, j, lease, paused), err
}

// waitOfAttempt returns what SetWait last said of a job's running attempt, or nil.
func (t *tx) waitOfAttempt(batchID int64, j *jobRow) (*batch.Waiting, error) {
	w := &batch.Waiting{}
	var reason int
	found, err := t.One("SELECT detail, reason FROM waits WHERE batch_id = ? AND job_id = ? AND attempt = ?",
		args{batchID, j.id, j.attempts}, &w.Detail, &reason)
	if !found {
		return nil, err
	}
	if reason < 0 || reason >= len(waitReasonOfCode) {
		return nil, damaged("the reason why an attempt waits", nil)
	}
	w.Reason = waitReasonOfCode[reason]
	return w, nil
}

// whyWaiting gives the first thing that stands between a job and its start.
func whyWaiting(b *batchRow, j *jobRow, lease Lease, paused bool) *batch.Waiting {
	because := func(reason batch.WaitReason, format string, values ...any) *batch.Waiting {
		return &batch.Waiting{Reason: reason, Detail: fmt.Sprintf(format, values...)}
	}
	switch {
	case j.State == lifecycle.Pending:
		w := because(batch.WaitingForParents, "%d of its parents have not ended, or are services that are not ready", j.PendingParents)
		w.NParents = j.PendingParents
		if b.job(j).Blocked() {
			w.Detail += "; it will then be cancelled"
		}
		return w
	case b.job(j).BeingCancelled():
		return because(batch.WaitingForCancel, "it is about to be cancelled, because a parent did not succeed or the batch was cancelled")
	case paused:
		return because(batch.WaitingForResume, "the service is paused after a restore, until `sheaf admin check` passes")
	case !lease.Live:
		return because(batch.WaitingForExecutor, "no server is running jobs: each has --executor none, or the driver is being taken over")
	case j.State == lifecycle.BackingOff:
		w := because(batch.WaitingForBackoff, "attempt %d did not succeed, and the next is due at %s", j.attempts, timeOf(j.since).Format(time.RFC3339))
		w.Until = optionalTime(&j.since)
		return w
	case b.maxRunning != nil && b.Counts.Running >= *b.maxRunning:
		return because(batch.WaitingForMaxRunning, "the batch's max_running is %d, and %d of its jobs are running", *b.maxRunning, b.Counts.Running)
	}
	return because(batch.WaitingForCapacity, "it needs %s, and waits for room on the machine, in the pool %s or in its project's share of it, "+
		"or behind a larger job that room is being kept for", sizing.DescribeNeeds(lease.Machine.Limit(j.shape)), j.shape.Pool)
}

// Unended returns the first limit of the given jobs that have not ended.
func (d *DB) Unended(ctx context.Context, batchID int64, ids idset.Set, limit int) (unended []int64, err error) {
	err = d.read(ctx, func(t *tx) error {
		return eachIDFilter("job_id", ids, func(condition string) error {
			if len(unended) == limit {
				return nil
			}
			found, err := column[int64](t, "SELECT job_id FROM jobs"+t.UseIndex("jobs", primaryKey)+" WHERE batch_id = ? AND state NOT IN "+releasedStates+" AND "+
				condition+" ORDER BY job_id LIMIT ?", batchID, limit-len(unended))
			unended = append(unended, found...)
			return err
		})
	})
	return unended, err
}
