package db

import (
	"context"
	"maps"
	"slices"
	"time"

	"example.com/sheaf/batch/rules/capacity"
)

const (
	// namesPerProject bounds the table, however many names a project's jobs have.
	namesPerProject = 5000
	// repeatCredit lets a name that has run more than once outlast a flood of names that never will.
	repeatCredit = 30 * 24 * time.Hour
	runtimesKept = 90 * 24 * time.Hour
)

// Runtimes returns a project's runs: all together, and under at least the given names. For nil it
// returns every name.
func (d *DB) Runtimes(ctx context.Context, projectID int64, names []capacity.Name) (capacity.History, error) {
	query := "SELECT name_hash, n_runs, total_ms FROM runtimes WHERE project_id = ?"
	if names != nil && len(names) < namesPerProject/5 {
		query += " AND " + nameIn(append(slices.Clip(names), capacity.AllNames))
	}
	history := capacity.History{}
	var name capacity.Name
	var runs capacity.Runs
	return history, d.read(ctx, func(t *tx) error {
		return t.each(query, args{projectID}, args{&name, &runs.Count, &runs.Millis}, func() error { history[name] = runs; return nil })
	})
}

func nameIn(names []capacity.Name) string {
	numbers := make([]int64, len(names))
	for i, name := range names {
		numbers[i] = int64(name)
	}
	return "name_hash IN (" + numberList(numbers) + ")"
}

// AddRuntimes adds runs to a project's history, and forgets its stalest names if it has too many.
func (d *DB) AddRuntimes(ctx context.Context, projectID int64, runs capacity.History) error {
	if len(runs) == 0 {
		return nil
	}
	names, now := slices.Sorted(maps.Keys(runs)), d.now()
	rows := &valueRows{table: "runtimes", columns: "project_id, name_hash, n_runs, total_ms, touched_at"}
	for _, name := range names {
		rows.add(projectID, int64(name), runs[name].Count, runs[name].Millis, now)
	}
	return d.write(ctx, func(t *tx) error {
		if err := t.insertAll(rows, t.onDuplicate(rows.table, "project_id", "n_runs", "total_ms")); err != nil {
			return err
		}
		if err := t.exec("UPDATE runtimes SET touched_at = ? WHERE project_id = ? AND "+nameIn(names), now, projectID); err != nil {
			return err
		}
		const named = " FROM runtimes WHERE project_id = ? AND name_hash <> 0"
		var n int64
		if _, err := t.one("SELECT COUNT(*)"+named, args{projectID}, &n); err != nil || n <= namesPerProject {
			return err
		}
		stalest, err := column[capacity.Name](t, "SELECT name_hash"+named+" ORDER BY touched_at + CASE WHEN n_runs > 1 THEN ? ELSE 0 END LIMIT ?",
			projectID, repeatCredit.Milliseconds(), n-namesPerProject)
		if err != nil {
			return err
		}
		return t.exec("DELETE FROM runtimes WHERE project_id = ? AND "+nameIn(stalest), projectID)
	})
}

// PruneRuntimes forgets some of the names that have not run for a long time. A project's total goes
// only once its names have, since they mean nothing without it.
func (d *DB) PruneRuntimes(ctx context.Context) error {
	return d.write(ctx, func(t *tx) error {
		old := d.now() - runtimesKept.Milliseconds()
		n, err := t.count(t.deleteSome("runtimes", "project_id, name_hash", "name_hash <> 0 AND touched_at < ?", namesPerProject), old)
		if err != nil || n == namesPerProject {
			return err
		}
		return t.exec("DELETE FROM runtimes WHERE name_hash = 0 AND touched_at < ?", old)
	})
}
