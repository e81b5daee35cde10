package db

import (
	"context"
	"fmt"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// A row of the table wakeups asks the driver, which may be another server, to look at a batch again.

// wakeDriver leaves wakeups for batches. Each row stays locked until the commit, so the driver cannot take it
// and then read the batch as it was before.
func (t *tx) wakeDriver(batchIDs ...int64) error {
	rows := &valueRows{table: "wakeups", columns: "batch_id"}
	for _, id := range batchIDs {
		t.pendingSignals.driver = true
		rows.add(id)
	}
	return t.insertAll(rows, t.OnDuplicate(rows.table, "batch_id"))
}

// BatchSnapshot is what the driver needs to know of a batch.
type BatchSnapshot struct {
	BatchID, UserID, ProjectID int64
	Priority                   int
	// HasReady and Running say whether it has any job in those states.
	HasReady, Running bool
	// Cancelled and Halted are as in lifecycle.Batch.
	Cancelled, Halted bool
	Deleted           bool
	// Stopping are the running jobs that were cancelled one by one, or with their groups.
	Stopping []int64
}

// Cancel returns the cancel that is in force. The driver stops the running attempts that it covers.
func (s BatchSnapshot) Cancel() lifecycle.Cancel {
	b := lifecycle.Batch{Cancelled: s.Cancelled, Halted: s.Halted}
	if s.Deleted {
		b.Visibility = lifecycle.Deleted
	}
	return b.Cancel()
}

// batchSnapshots reads the batches that the clauses select. They follow "FROM batches b".
func (t *tx) batchSnapshots(clauses string) ([]BatchSnapshot, error) {
	query := `SELECT id, user_id, project_id, priority, n_ready > 0, n_running > 0,
		cancelled, halted, visibility = ? FROM batches b` + clauses
	snapshots, err := collect(t, query, args{lifecycle.Deleted}, func(s *BatchSnapshot) args {
		return args{&s.BatchID, &s.UserID, &s.ProjectID, &s.Priority, &s.HasReady, &s.Running,
			&s.Cancelled, &s.Halted, &s.Deleted}
	})
	if err != nil {
		return nil, err
	}
	stopping := lifecycle.StatesWhere(lifecycle.JobState.IsStopping)
	for i := range snapshots {
		s := &snapshots[i]
		if !s.Running {
			continue
		}
		s.Stopping, err = column[int64](t, t.selectInStates("last_id", s.BatchID, stopping...))
		if err != nil {
			return nil, err
		}
	}
	return snapshots, nil
}

// These are conditions on the table batches, as b. A batch that is not complete is never archived.
var (
	batchIsIncomplete = fmt.Sprintf("b.visibility = %d AND b.state IN (%d, %d)",
		lifecycle.Listed, batchCode(batch.StateOpen), batchCode(batch.StateRunning))
	batchIsActive = batchIsIncomplete + " AND b.n_ready + b.n_running > 0"
)

// ActiveBatches returns every batch that has Ready or Running jobs and is not deleted.
func (d *DB) ActiveBatches(ctx context.Context) (snapshots []BatchSnapshot, err error) {
	err = d.read(ctx, func(t *tx) error {
		snapshots, err = t.batchSnapshots(t.UseIndex("batches", "batches_by_state") + " WHERE " + batchIsActive)
		return err
	})
	return snapshots, err
}

// TakeWakeups returns some of the batches that have changed, and whether there may be more. After an error
// wakeups may have been lost, so ActiveBatches must be read again.
func (d *DB) TakeWakeups(ctx context.Context, epoch int64) (snapshots []BatchSnapshot, more bool, err error) {
	const maxWakeups = 1000
	var ids []int64
	err = d.read(ctx, func(t *tx) error {
		ids, err = column[int64](t, "SELECT batch_id FROM wakeups LIMIT ?", maxWakeups)
		return err
	})
	if err != nil || len(ids) == 0 {
		return nil, false, err
	}
	err = d.asDriver(ctx, epoch, func(t *tx) error {
		if err := t.Exec("DELETE FROM wakeups WHERE batch_id IN (" + numberList(ids) + ")"); err != nil {
			return err
		}
		snapshots, err = t.batchSnapshots(" WHERE id IN (" + numberList(ids) + ")")
		return err
	})
	if err != nil {
		return nil, false, err
	}
	// A batch that has no row any more has been purged.
	found := map[int64]bool{}
	for _, s := range snapshots {
		found[s.BatchID] = true
	}
	for _, id := range ids {
		if !found[id] {
			snapshots = append(snapshots, BatchSnapshot{BatchID: id, Deleted: true})
		}
	}
	return snapshots, len(ids) == maxWakeups, nil
}
