package db

import (
	"context"
	"slices"
	"time"
)

// releaseObjects starts the backup window of objects whose rows this transaction removes.
func (t *tx) releaseObjects(names []string) error {
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" }) // of vacated bunches, folders and links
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
	var kept []string
	err := d.read(ctx, func(t *tx) (err error) {
		among := " WHERE object_name IN (" + repeated("?", len(names)) + ")"
		kept, err = column[string](t, "SELECT object_name FROM bunches"+among+
			" UNION ALL SELECT object_name FROM replaced_specs"+among+
			" UNION ALL SELECT object_name FROM file_parts"+among+
			" UNION ALL SELECT object_name FROM staged_parts"+among+
			" UNION ALL SELECT object_name FROM released_objects"+among+" AND released_at >= ?",
			slices.Concat(slices.Repeat(anys(names), 5), args{since.UnixMilli()})...)
		return err
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(kept)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { _, ok := slices.BinarySearch(kept, name); return ok }), nil
}

// ForgetReleased drops the records of objects released before the given time, which protect them no more.
func (d *DB) ForgetReleased(ctx context.Context, before time.Time) error {
	for n := int64(rowsRemovedPerStep); n == rowsRemovedPerStep; {
		err := d.write(ctx, func(t *tx) (err error) {
			n, err = t.ExecCount(t.DeleteSome("released_objects", "object_name", "released_at < ?", rowsRemovedPerStep), before.UnixMilli())
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// HasObjects reports whether any row points at an object.
func (d *DB) HasObjects(ctx context.Context) (has bool, err error) {
	err = d.read(ctx, func(t *tx) error {
		has, err = t.One("SELECT 1 FROM bunches LIMIT 1", nil, new(int))
		return err
	})
	return has, err
}
