package db

import (
	"context"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// SetWait says what a running attempt waits for or, with an empty detail, that it no longer does. The reason
// is WaitingForCluster, WaitingForImage or WaitingForStore.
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
}
