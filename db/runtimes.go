package db

import (
	"context"
	"maps"
	"slices"
	"time"

	"example.com/sheaf/batch/rules/capacity"
)

// The table runtimes sums how long a project's jobs have run, by the hash of their names, for capacity forecasts.
// The row with the hash 0 is the project's total.

const (
	// namesPerProject bounds the table, however many names a project's jobs have.
	namesPerProject = 5000
	// repeatBonus makes a name that has run more than once count as that much fresher, so that it survives a flood
	// of names that never run again.
	repeatBonus = 30 * 24 * time.Hour
	// runtimesKept is how long a name is remembered after its last run.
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
	err := d.read(ctx, func(t *tx) error {
		return t.Each(query, args{projectID}, args{&name, &runs.Count, &runs.Millis}, func() error {
			history[name] = runs
			return nil
		})
	})
	return history, err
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
	names := slices.Sorted(maps.Keys(runs))
	now := d.now()
	rows := &valueRows{table: "runtimes", columns: "project_id, name_hash, n_runs, total_ms, touched_at"}
	for _, name := range names {
		rows.add(projectID, int64(name), runs[name].Count, runs[name].Millis, now)
	}
	return d.write(ctx, func(t *tx) error {
		if err := t.insertAll(rows, t.OnDuplicate(rows.table, "project_id", "n_runs", "total_ms")); err != nil {
			return err
		}
		err := t.Exec("UPDATE runtimes SET touched_at = ? WHERE project_id = ? AND "+nameIn(names), now, projectID)
		if err != nil {
			return err
		}
		return t.forgetStalestNames(projectID)
	})
}

// forgetStalestNames brings a project back down to namesPerProject.
func (t *tx) forgetStalestNames(projectID int64) error {
	const fromNames = " FROM runtimes WHERE project_id = ? AND name_hash <> 0"
	var n int64
	if _, err := t.One("SELECT COUNT(*)"+fromNames, args{projectID}, &n); err != nil {
		return err
	}
	if n <= namesPerProject {
		return nil
	}
	const query = "SELECT name_hash" + fromNames + " ORDER BY touched_at + CASE WHEN n_runs > 1 THEN ? ELSE 0 END LIMIT ?"
	stalest, err := column[capacity.Name](t, query, projectID, repeatBonus.Milliseconds(), n-namesPerProject)
	if err != nil {
		return err
	}
	return t.Exec("DELETE FROM runtimes WHERE project_id = ? AND "+nameIn(stalest), projectID)
}

// PruneRuntimes forgets some of the names that have not run for a long time. A project's total goes
// only once its names have, since they mean nothing without it.
func (d *DB) PruneRuntimes(ctx context.Context) error {
	return d.write(ctx, func(t *tx) error {
		old := d.now() - runtimesKept.Milliseconds()
		query := t.DeleteSome("runtimes", "project_id, name_hash", "name_hash <> 0 AND touched_at < ?", namesPerProject)
		n, err := t.ExecCount(query, old)
		if err != nil || n == namesPerProject {
			return err
		}
		return t.Exec("DELETE FROM runtimes WHERE name_hash = 0 AND touched_at < ?", old)
	})
}
