package db

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/sheaf/batch/rules/sizing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// SetWait says what a running attempt waits for or, with an empty detail, that it no longer does. The reason
// is one of waitReasonOfCode.
func (d *DB) SetWait(ctx context.Context, id lifecycle.AttemptID, reason batch.WaitReason, detail string) error {
	return d.write(ctx, func(t *tx) error {
		// The lock keeps a row from being added to a batch that is being purged.
		if _, err := t.batch(id.BatchID, shared); err != nil {
			return err
		}
		if err := t.Exec("DELETE FROM waits WHERE batch_id = ? AND job_id = ?", id.BatchID, id.JobID); err != nil {
			return err
		}
		if detail == "" {
			return nil
		}
		return t.Exec("INSERT INTO waits (batch_id, job_id, attempt, detail, reason) VALUES (?, ?, ?, ?, ?)",
			id.BatchID, id.JobID, id.Number, []byte(clipMessage(detail)), slices.Index(waitReasonOfCode, reason))
	})
}

// waitReasonOfCode is indexed by waits.reason. The numbers are stored, so never change one.
var waitReasonOfCode = []batch.WaitReason{
	0: batch.WaitingForCluster,
	1: batch.WaitingForImage,
	2: batch.WaitingForStore,
	3: batch.WaitingForCapacity,
}

// waiting says why a job has not begun its command, or returns nil if it has.
func (t *tx) waiting(b *batchRow, j *jobRow, lease Lease) (*batch.Waiting, error) {
	state := j.State.Shown()
	switch {
	case state.Ended():
		return nil, nil
	case state == batch.Running:
		return t.waitOfAttempt(b.id, j)
	}
	bar, err := t.ownerBar(b)
	if err != nil {
		return nil, err
	}
	paused, err := t.One("SELECT 1 FROM settings WHERE name = ?", args{settingPaused}, new(int))
	if err != nil {
		return nil, err
	}
	shortage, err := t.shortage(lease)
	return whyWaiting(b, j, bar, lease, paused, shortage), err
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
func whyWaiting(b *batchRow, j *jobRow, bar OwnerBar, lease Lease, paused bool, shortage string) *batch.Waiting {
	because := func(reason batch.WaitReason, format string, values ...any) *batch.Waiting {
		return &batch.Waiting{Reason: reason, Detail: fmt.Sprintf(format, values...)}
	}
	switch {
	case j.State == lifecycle.Pending:
		w := because(batch.WaitingForParents,
			"%d of its parents have not ended, or are services that are not ready", j.PendingParents)
		w.NParents = j.PendingParents
		if b.job(j).Blocked() {
			w.Detail += "; it will then be cancelled"
		}
		return w
	case b.job(j).BeingCancelled():
		return because(batch.WaitingForCancel,
			"it is about to be cancelled, because a parent did not succeed or the batch was cancelled")
	case bar != 0:
		return because(batch.WaitingForOwner,
			"the batch's owner %s; its jobs carry on if an administrator undoes that", bar)
	case paused:
		return because(batch.WaitingForResume,
			"the service is paused after a restore, until `sheaf admin check` passes")
	case !lease.Live:
		return because(batch.WaitingForExecutor,
			"no server is running jobs: each has --executor none, or the driver is being taken over")
	case j.State == lifecycle.BackingOff:
		w := because(batch.WaitingForBackoff,
			"attempt %d did not succeed, and the next is due at %s", j.attempts, timeOf(j.since).Format(time.RFC3339))
		w.Until = optionalTime(&j.since)
		return w
	case shortage != "":
		return because(batch.WaitingForMachine, "%s", shortage)
	case b.maxRunning != nil && b.Counts.Running >= *b.maxRunning:
		return because(batch.WaitingForMaxRunning,
			"the batch's max_running is %d, and %d of its jobs are running", *b.maxRunning, b.Counts.Running)
	}
	return because(batch.WaitingForCapacity,
		"it needs %s, and waits for room on the machine, in the pool %s or in its project's share of it, "+
			"or behind a larger job that room is being kept for; %s",
		sizing.DescribeNeeds(lease.Machine.Limit(j.shape)), j.shape.Pool, whetherItCanPass(j.shape))
}

// whetherItCanPass says what backfill does for a job that waits behind a larger one.
func whetherItCanPass(shape batch.Shape) string {
	switch {
	case shape.IsService():
		return "it cannot pass such a job, because it is a service"
	case !shape.Preemptible:
		return "it cannot pass such a job, because it is not preemptible"
	}
	return "it may pass such a job if that is another user's, and otherwise needs a higher priority"
}

// WaitDetail returns what SetWait last said of an attempt, or "".
func (d *DB) WaitDetail(ctx context.Context, id lifecycle.AttemptID) (detail string, err error) {
	err = d.read(ctx, func(t *tx) error {
		w, err := t.waitOfAttempt(id.BatchID, &jobRow{rowIDs: rowIDs{id: id.JobID}, attempts: id.Number})
		if w != nil {
			detail = w.Detail
		}
		return err
	})
	return detail, err
}
