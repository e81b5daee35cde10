package db

import (
	"context"
	"time"

	"example.com/sheaf/batch/rules/lifecycle"
)

// How many rows one step of a chore removes, or cancels, while it holds a batch's lock.
const (
	rowsRemovedPerStep   = 5000
	jobsCancelledPerStep = 2000
)

// BackgroundTasks lists some of the batches above after that have background work, in order of id.
func (d *DB) BackgroundTasks(ctx context.Context, after int64) (batchIDs []int64, err error) {
	err = d.read(ctx, func(t *tx) error {
		batchIDs, err = column[int64](t, "SELECT batch_id FROM chores WHERE batch_id > ? ORDER BY batch_id LIMIT 100", after)
		return err
	})
	return batchIDs, err
}

// StepBackgroundTask does one small step of a batch's background work and reports whether it found any.
// Any number of servers may call it at once.
func (d *DB) StepBackgroundTask(ctx context.Context, batchID int64) (worked bool, err error) {
	err = d.write(ctx, func(t *tx) error {
		b, err := t.anyBatch(batchID, exclusive)
		switch {
		case err != nil:
			return err
		case b == nil:
			worked = false
		case b.Visibility == lifecycle.Deleted:
			worked, err = true, t.purgeStep(b)
		default:
			for _, step := range []func(*batchRow) (bool, error){t.discardStep, t.cancelStep, t.releaseStep} {
				worked, err = step(b)
				if worked || err != nil {
					break
				}
			}
		}
		if err != nil || worked {
			return err
		}
		return t.exec("DELETE FROM chores WHERE batch_id = ?", batchID)
	})
	return worked, err
}

// discardStep removes some rows of a discarded update, and reports whether there was such an update.
func (t *tx) discardStep(b *batchRow) (bool, error) {
	ids, err := t.updatesIn(b.id, lifecycle.UpdateDiscarding)
	if err != nil || len(ids) == 0 {
		return false, err
	}
	u, err := t.anyUpdate(b.id, ids[0], exclusive)
	if err != nil {
		return false, err
	}
	const rowsPerBunch = 50 // what the statements for one bunch cost, however small it is
	for removed := int64(0); removed < rowsRemovedPerStep; {
		bunch, err := t.lastBunchIn(b.id, u.ids())
		if err != nil {
			return false, err
		}
		if bunch == nil {
			u.state = lifecycle.UpdateDiscarded
			return true, t.saveUpdate(u)
		}
		n, err := t.removeBunchStep(bunch, false)
		if err != nil {
			return false, err
		}
		removed += n + rowsPerBunch
	}
	return true, nil
}

// batchTables are the tables with rows of a batch. Jobs go before the bunches that hold their specs.
var batchTables = []struct {
	name, key  string
	hasObjects bool
}{
	{"jobs", "batch_id, job_id", false},
	{"edges", "batch_id, parent_id, bunch_start", false},
	{"name_indexes", "batch_id", false},
	{"job_names", "batch_id, name_key, first_job_id", false},
	{"awaited_names", "batch_id, update_id, name_key, object_name", false},
	{"deferred_credits", "batch_id", false},
	{"attempts", "batch_id, job_id, instance, attempt", false},
	{"bunches", "batch_id, start_job_id", true},
	{"replaced_specs", "batch_id, job_id, version", true},
	{"file_parts", "batch_id, kind, path, start", true},
	{"staged_parts", "batch_id, path, job_id, instance, attempt, start", true},
	{"log_tails", "batch_id, path, start", false},
	{"events", "batch_id, serial", false},
	{"trail", "batch_id, serial", false},
	{"webhooks", "batch_id, serial, group_id", false},
	{"waits", "batch_id, job_id", false},
	{"services", "batch_id, job_id", false},
	{"job_groups", "batch_id, group_id", false},
	{"batch_counters", "batch_id, group_id, pool", false},
	{"request_keys", "batch_id, hash", false},
	{"updates", "batch_id, update_id", false},
}

// purgeStep removes some rows of a deleted batch, and last the batch itself.
func (t *tx) purgeStep(b *batchRow) error {
	room := rowsRemovedPerStep
	for _, table := range batchTables {
		if table.hasObjects {
			names, err := column[string](t, "SELECT object_name FROM "+table.name+" WHERE batch_id = ? ORDER BY "+table.key+" LIMIT ?", b.id, room)
			if err != nil {
				return err
			}
			if err := t.releaseObjects(names); err != nil {
				return err
			}
		}
		n, err := t.count(t.deleteSome(table.name, table.key, "batch_id = ?", room), b.id)
		room -= int(n)
		if err != nil || room == 0 {
			return err
		}
	}
	// The driver learns from the wakeup that it must stop the batch's jobs.
	if b.Counts.Running == 0 {
		if err := t.exec("DELETE FROM wakeups WHERE batch_id = ?", b.id); err != nil {
			return err
		}
	}
	return t.exec("DELETE FROM batches WHERE id = ?", b.id)
}

// discardIf discards an update if it is still open and due holds under its lock.
func (d *DB) discardIf(ctx context.Context, batchID, updateID int64, reason discardReason, due func(*tx, *updateRow) (bool, error)) (done bool, err error) {
	err = d.write(ctx, func(t *tx) error {
		done = false
		b, err := t.anyBatch(batchID, exclusive)
		if err != nil || b == nil || b.Visibility == lifecycle.Deleted {
			return err
		}
		u, err := t.anyUpdate(batchID, updateID, exclusive)
		if err != nil || u.state != lifecycle.UpdateOpen {
			return err
		}
		done, err = due(t, u)
		if err != nil || !done {
			return err
		}
		return firstError(func() error { return t.discard(b, u, reason) }, func() error { return t.saveBatch(b) })
	})
	return done, err
}

// privateIdle is how soon the update of a single request expires: only a dead server leaves one idle.
const privateIdle = 10 * time.Minute

// ExpireUpdates discards the open updates that have had no bunch for idle, and returns their number.
func (d *DB) ExpireUpdates(ctx context.Context, idle time.Duration) (expired int, err error) {
	cutoff := func(source idSource) int64 {
		if source == idsPrivate {
			return d.now() - privateIdle.Milliseconds()
		}
		return d.now() - idle.Milliseconds()
	}
	var old []updateRow
	err = d.read(ctx, func(t *tx) (err error) {
		old, err = collect(t, "SELECT batch_id, update_id FROM updates"+t.useIndex("updates", "updates_by_state")+
			" WHERE state = ? AND created_at < CASE id_source WHEN ? THEN ? ELSE ? END", args{lifecycle.UpdateOpen, idsPrivate, cutoff(idsPrivate), cutoff(idsUndecided)},
			func(u *updateRow) args { return args{&u.batchID, &u.id} })
		return err
	})
	for _, u := range old {
		done, err := d.discardIf(ctx, u.batchID, u.id, forIdleness, func(t *tx, u *updateRow) (bool, error) {
			active, err := t.one("SELECT 1 FROM bunches WHERE batch_id = ? AND "+between("start_job_id", u.ids())+" AND touched_at >= ? LIMIT 1",
				args{u.batchID, cutoff(u.source)}, new(int))
			return !active, err
		})
		if err != nil {
			return expired, err
		}
		expired += int(flag(done))
	}
	return expired, err
}
