package db

import (
	"context"

	"example.com/sheaf/batch/rules/lifecycle"
)

// Delete hides the batch at once, and leaves its rows to a background task. It reports whether the batch had
// been deleted before.
func (d *DB) Delete(ctx context.Context, batchID int64) (already bool, err error) {
	err = d.write(ctx, func(t *tx) error {
		b, err := t.anyBatch(batchID, exclusive)
		if err != nil {
			return err
		}
		already = b == nil || b.Visibility == lifecycle.Deleted
		if already {
			return nil
		}
		return t.deleteBatch(b)
	})
	return already, err
}

func (t *tx) deleteBatch(b *batchRow) error {
	b.apply(lifecycle.BatchDeleted)
	if err := t.beginCancel(b, forDelete); err != nil {
		return err
	}
	if err := t.saveBatch(b); err != nil {
		return err
	}
	if err := t.Exec("INSERT INTO deleted_batches (id, project_id) VALUES (?, ?)", b.id, b.projectID); err != nil {
		return err
	}
	// The idempotency key that created the batch lasts as long as the batch does.
	const query = "DELETE FROM request_keys WHERE batch_id = 0 AND hash = (SELECT create_key FROM batches WHERE id = ?)"
	return t.Exec(query, b.id)
}

// batchTables are the tables with rows of a batch, but for jobs.
var batchTables = []struct {
	name string
	// key lists the columns of the primary key.
	key string
	// objectSize is set if each row points at an object in the store. It is the column with the object's size, or 0.
	objectSize string
}{
	{name: "edges", key: "batch_id, parent_id, bunch_start"},
	{name: "range_edges", key: "batch_id, last_parent, first_child"},
	{name: "name_indexes", key: "batch_id"},
	{name: "job_names", key: "batch_id, name_key, first_job_id"},
	{name: "awaited_names", key: "batch_id, update_id, name_key, object_name"},
	{name: "deferred_credits", key: "batch_id"},
	{name: "rerun_steps", key: "batch_id, step"},
	{name: "ended_services", key: "batch_id, job_id"},
	{name: "attempts", key: "batch_id, job_id, instance, attempt"},
	{name: "bunches", key: "batch_id, start_job_id", objectSize: "0"},
	{name: "replaced_specs", key: "batch_id, job_id, version", objectSize: "0"},
	{name: "file_parts", key: "batch_id, kind, path, start", objectSize: "size"},
	{name: "staged_parts", key: "batch_id, path, job_id, instance, attempt, start", objectSize: "size"},
	{name: "log_tails", key: "batch_id, path, start"},
	{name: "events", key: "batch_id, serial"},
	{name: "trail", key: "batch_id, serial"},
	{name: "webhooks", key: "batch_id, serial, group_id"},
	{name: "waits", key: "batch_id, job_id"},
	{name: "services", key: "batch_id, job_id"},
	{name: "job_groups", key: "batch_id, group_id"},
	{name: "batch_counters", key: "batch_id, group_id, pool"},
	{name: "request_keys", key: "batch_id, hash"},
	{name: "updates", key: "batch_id, update_id"},
}

// removeRowsStep removes some rows of a deleted batch, and last of all the batch's own.
func (t *tx) removeRowsStep(b *batchRow) error {
	// Jobs go before the bunches that hold their specs.
	removed, err := t.deleteJobs(b.id, everyID, rowsRemovedPerStep)
	if err != nil {
		return err
	}
	room := rowsRemovedPerStep - int(removed)
	for _, table := range batchTables {
		if room == 0 {
			break
		}
		if table.objectSize != "" {
			query := "SELECT batch_id, object_name, " + table.objectSize + " FROM " + table.name +
				" WHERE batch_id = ? ORDER BY " + table.key + " LIMIT ?"
			objects, err := collect(t, query, args{b.id, room}, objectRowFields)
			if err != nil {
				return err
			}
			if err := t.queueForDeletion(objects...); err != nil {
				return err
			}
		}
		removed, err := t.ExecCount(t.DeleteSome(table.name, table.key, "batch_id = ?", room), b.id)
		if err != nil {
			return err
		}
		room -= int(removed)
	}
	if room == 0 {
		return nil
	}
	// If jobs are running the wakeup stays, because the driver learns from it that it must stop them.
	if b.Counts.Running == 0 {
		if err := t.Exec("DELETE FROM wakeups WHERE batch_id = ?", b.id); err != nil {
			return err
		}
	}
	return t.Exec("DELETE FROM batches WHERE id = ?", b.id)
}
