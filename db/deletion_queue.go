package db

import (
	"context"
	"slices"
	"time"
)

// queueForDeletion lists objects whose rows this transaction removes in the table released_objects. The
// sweeper keeps them for the backup window, which starts now, and then deletes those that no row points at.
func (t *tx) queueForDeletion(names []string) error {
	// Folders, links and ids that are reserved for a retry have rows, but no object.
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
	for some := range slices.Chunk(names, 1000) {
		rows := &valueRows{table: "released_objects", columns: "object_name, released_at"}
		for _, name := range some {
			rows.add(name, t.db.now())
		}
		if err := t.insertAll(rows, t.OnDuplicate(rows.table, "object_name")); err != nil {
			return err
		}
	}
	return nil
}

// Unreferenced returns those of the objects that no row points at, nor has since the given time.
// It is one statement, so a row that moves between the tables is seen in one of them.
func (d *DB) Unreferenced(ctx context.Context, names []string, since time.Time) ([]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	kept, err := valueOf(ctx, d.read, func(t *tx) ([]string, error) {
		among := " WHERE object_name IN (" + repeated("?", len(names)) + ")"
		return column[string](t, "SELECT object_name FROM bunches"+among+
			" UNION ALL SELECT object_name FROM replaced_specs"+among+
			" UNION ALL SELECT object_name FROM file_parts"+among+
			" UNION ALL SELECT object_name FROM staged_parts"+among+
			" UNION ALL SELECT object_name FROM released_objects"+among+" AND released_at >= ?",
			slices.Concat(slices.Repeat(anys(names), 5), args{since.UnixMilli()})...)
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(kept)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, isKept := slices.BinarySearch(kept, name)
		return isKept
	}), nil
}

// TrimDeletionQueue drops the entries that were queued before the given time, which protect their objects no more.
func (d *DB) TrimDeletionQueue(ctx context.Context, before time.Time) error {
	for {
		n, err := valueOf(ctx, d.write, func(t *tx) (int64, error) {
			query := t.DeleteSome("released_objects", "object_name", "released_at < ?", rowsRemovedPerStep)
			return t.ExecCount(query, before.UnixMilli())
		})
		if err != nil || n < rowsRemovedPerStep {
			return err
		}
	}
}

// HasObjects reports whether any row points at an object.
func (d *DB) HasObjects(ctx context.Context) (bool, error) {
	return valueOf(ctx, d.read, func(t *tx) (bool, error) { return t.One("SELECT 1 FROM bunches LIMIT 1", nil, new(int)) })
}
