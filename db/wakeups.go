package db

import (
	"context"
	"fmt"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

// wakeDriver asks the driver to look at batches again. The row stays locked until the commit, so
// the driver cannot take it and then read the batch as it was before.
func (t *tx) wakeDriver(batchIDs ...int64) error {
	rows := &valueRows{table: "wakeups", columns: "batch_id"}
	for _, id := range batchIDs {
		t.pendingSignals.driver = true
		rows.add(id)
	}
	return t.insertAll(rows, t.onDuplicate(rows.table, "batch_id"))
}

// BatchSnapshot is what the driver keeps in mind of a batch.
type BatchSnapshot struct {
	BatchID, UserID, ProjectID int64
	Priority                   int
	HasReady, Running          bool
	// A Halted batch, and one that is Gone (deleted), stop their always_run jobs too.
	Cancelled, OverBudget, Deleted bool
	// Stopping are its running jobs that were cancelled one by one.
	Stopping []int64
}

func (t *tx) standings(from string, values ...any) ([]BatchSnapshot, error) {
	all, err := collect(t, fmt.Sprintf("SELECT id, user_id, project_id, priority, n_ready > 0, n_running > 0, cancelled, halted, visibility = %d FROM batches", lifecycle.Deleted)+from, values,
		func(s *BatchSnapshot) args {
			return args{&s.BatchID, &s.UserID, &s.ProjectID, &s.Priority, &s.HasReady, &s.Running, &s.Cancelled, &s.OverBudget, &s.Deleted}
		})
	for i := 0; i < len(all) && err == nil; i++ {
		if s := &all[i]; s.Running {
			s.Stopping, err = column[int64](t, t.selectInStates("job_id", s.BatchID, lifecycle.Stopping, lifecycle.ServingStopping))
		}
	}
	return all, err
}

// ActiveBatches returns every batch that has Ready or Running jobs and is not deleted.
func (d *DB) ActiveBatches(ctx context.Context) (all []BatchSnapshot, err error) {
	err = d.read(ctx, func(t *tx) error {
		all, err = t.standings(t.useIndex("batches", "batches_by_state")+" WHERE visibility = ? AND state IN (?, ?) AND n_ready + n_running > 0",
			lifecycle.Listed, batchCode(batch.StateOpen), batchCode(batch.StateRunning))
		return err
	})
	return all, err
}

// TakeWakeups returns the standing of some batches that have changed, and whether there may be
// more. After an error wakeups may have been lost, and Standings must be read again.
func (d *DB) TakeWakeups(ctx context.Context, epoch int64) (all []BatchSnapshot, more bool, err error) {
	const most = 1000
	var ids []int64
	err = d.read(ctx, func(t *tx) error {
		ids, err = column[int64](t, "SELECT batch_id FROM wakeups LIMIT ?", most)
		return err
	})
	if err != nil || len(ids) == 0 {
		return nil, false, err
	}
	err = d.asDriver(ctx, epoch, func(t *tx) error {
		if err := t.exec("DELETE FROM wakeups WHERE batch_id IN (" + numberList(ids) + ")"); err != nil {
			return err
		}
		all, err = t.standings(" WHERE id IN (" + numberList(ids) + ")")
		return err
	})
	found := map[int64]bool{}
	for _, s := range all {
		found[s.BatchID] = true
	}
	for _, id := range ids {
		if !found[id] {
			all = append(all, BatchSnapshot{BatchID: id, Deleted: true})
		}
	}
	return all, len(ids) == most, err
}

// EndBackoffs makes jobs whose retry is due available again, and leaves wakeups for their batches.
func (d *DB) EndBackoffs(ctx context.Context) error {
	type retry struct{ dueAt, batchID, jobID int64 }
	var due []retry
	now := d.now()
	err := d.read(ctx, func(t *tx) (err error) {
		due, err = collect(t, "SELECT due_at, batch_id, job_id FROM retries WHERE due_at <= ? ORDER BY due_at LIMIT ?", args{now, jobsCancelledPerStep},
			func(r *retry) args { return args{&r.dueAt, &r.batchID, &r.jobID} })
		return err
	})
	byBatch := map[int64][]batch.IDRange{}
	for _, r := range due {
		byBatch[r.batchID] = append(byBatch[r.batchID], single(r.jobID))
	}
	for batchID, ids := range byBatch {
		// Both states show as Ready, so no counter changes and there is no event.
		err := d.write(ctx, func(t *tx) error {
			if _, err := t.anyBatch(batchID, exclusive); err != nil {
				return err
			}
			err := eachIDFilter("job_id", idset.New(append([]batch.IDRange(nil), ids...)), func(condition string) error {
				err := t.exec("UPDATE jobs"+t.useIndex("jobs", primaryKey)+" SET state = ? WHERE batch_id = ? AND state = ? AND since <= ? AND "+condition,
					lifecycle.Ready, batchID, lifecycle.BackingOff, now)
				if err != nil {
					return err
				}
				return t.exec("DELETE FROM retries WHERE due_at <= ? AND batch_id = ? AND "+condition, due[len(due)-1].dueAt, batchID)
			})
			if err != nil {
				return err
			}
			return t.wakeDriver(batchID)
		})
		if err != nil {
			return err
		}
	}
	return err
}

// CancelOverBudget cancels the unfinished batches of projects that have spent their limit. Their
// always_run jobs go too, or marking every job so would lift the limit.
func (d *DB) CancelOverBudget(ctx context.Context) error {
	var ids []int64
	err := d.read(ctx, func(t *tx) error {
		projects, err := column[int64](t, "SELECT p.id FROM projects p WHERE "+overLimit)
		if err != nil || len(projects) == 0 {
			return err
		}
		ids, err = column[int64](t, "SELECT id FROM batches"+t.useIndex("batches", "batches_by_project")+" WHERE project_id IN ("+numberList(projects)+
			") AND visibility = ? AND state IN (?, ?) AND n_pending + n_ready + n_running > 0 AND NOT halted ORDER BY n_running DESC LIMIT 100",
			lifecycle.Listed, batchCode(batch.StateOpen), batchCode(batch.StateRunning))
		return err
	})
	for _, id := range ids {
		_, err := d.cancelBatch(ctx, id, true, Actor{}, "the project has reached its spending limit")
		if err != nil && batch.CodeOf(err) != batch.CodeNotFound {
			return err
		}
	}
	return err
}
