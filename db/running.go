package db

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// runningCodes is the codes of the jobs that show as Running.
var runningCodes = fmt.Sprintf("(%d, %d, %d, %d)", lifecycle.Running, lifecycle.Stopping, lifecycle.Serving, lifecycle.ServingStopping)

func (t *tx) running(id lifecycle.AttemptID) (bool, error) {
	const job = "SELECT 1 FROM jobs j JOIN batches b ON b.id = j.batch_id WHERE j.batch_id = ? AND j.job_id = ? AND b.visibility < ? AND j.state IN "
	if id.Instance == 0 {
		return t.one(job+runningCodes+" AND j.n_attempts = ?", args{id.BatchID, id.JobID, lifecycle.Creating, id.Number}, new(int))
	}
	return t.one(job+runningCodes+" AND NOT EXISTS (SELECT 1 FROM attempts a WHERE a.batch_id = j.batch_id AND a.job_id = j.job_id AND a.instance = ? AND a.attempt = ?)",
		args{id.BatchID, id.JobID, lifecycle.Creating, id.Instance, id.Number}, new(int))
}

// Running reports whether an attempt that was begun has yet to be recorded as ended.
func (d *DB) Running(ctx context.Context, id lifecycle.AttemptID) (running bool, err error) {
	err = d.read(ctx, func(t *tx) error {
		running, err = t.running(id)
		return err
	})
	return running, err
}

// AttemptKey returns the secret with which all servers sign the tokens of attempts.
func (d *DB) AttemptKey(ctx context.Context) (string, error) {
	const name = "attempt_key"
	if key, err := d.Setting(ctx, name); key != "" || err != nil {
		return key, err
	}
	if err := d.addSetting(ctx, name, rand.Text()); err != nil {
		return "", err
	}
	return d.Setting(ctx, name)
}

// waitReasonOfCode is indexed by waits.reason.
var waitReasonOfCode = []batch.WaitReason{0: batch.WaitingForCluster, 1: batch.WaitingForImage, 2: batch.WaitingForStore}

// SetWait says what a running attempt waits for, or with an empty detail that it no longer does.
// The reason is WaitingForCluster, WaitingForImage or WaitingForStore.
func (d *DB) SetWait(ctx context.Context, id lifecycle.AttemptID, reason batch.WaitReason, detail string) error {
	return d.write(ctx, func(t *tx) error {
		if _, err := t.batch(id.BatchID, shared); err != nil {
			return err
		}
		if err := t.exec("DELETE FROM waits WHERE batch_id = ? AND job_id = ?", id.BatchID, id.JobID); err != nil || detail == "" {
			return err
		}
		return t.exec("INSERT INTO waits (batch_id, job_id, attempt, detail, reason) VALUES (?, ?, ?, ?, ?)",
			id.BatchID, id.JobID, id.Number, []byte(clipMessage(detail)), slices.Index(waitReasonOfCode, reason))
	})
}
