package db

import (
	"context"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/plan"
)

// A job that waits for a name must wait for every job of its update that has it, in whatever order
// their bunches arrive. Two checks keep that true, both in the transaction that makes a bunch whole:
//
//   - A bunch that waits for names holds the update's exclusive lock. If a job of such a name has come
//     since it looked, it gets ErrNamesChanged. Otherwise it records the names in awaited_names.
//   - A bunch that has a job of a recorded name is refused. It holds the same lock, at least shared.

// ErrNamesChanged means that nothing was stored, and that the bunch must be resolved and written again.
var ErrNamesChanged = batch.Errorf(batch.CodeUnavailable,
	"other requests keep adding jobs of a name that these jobs wait for; send the request again")

// defaultMaxUnindexedJobs is few enough that reading their rows is cheaper than a write, and it leaves small
// batches with no index at all.
const defaultMaxUnindexedJobs = 256

// FindNames returns the jobs with these names that a bunch at the target may wait for: the
// committed ones, and those staged in its own update. It may extend the batch's index of names.
func (d *DB) FindNames(ctx context.Context, target Target, names []string) (*plan.Found, error) {
	if len(names) == 0 || target.BatchID == 0 {
		return nil, nil
	}
	wanted := newNameSet(names)
	// The second pass reads whatever has come during the indexing, so a busy batch cannot starve it.
	for mayIndex := true; ; mayIndex = false {
		var found *plan.Found
		var unindexed idset.Set
		err := d.snapshot(ctx, func(t *tx) error {
			indexed, err := t.indexedIDs(target.BatchID)
			if err != nil {
				return err
			}
			usable, err := t.usableParents(target, indexed)
			if err != nil {
				return err
			}
			unindexed = usable.Without(indexed)
			if mayIndex && unindexed.Len() > d.MaxUnindexedJobs {
				return nil
			}
			found, err = t.findNames(target, wanted, usable, unindexed)
			return err
		})
		if found != nil || err != nil {
			return found, err
		}
		if err := d.indexNames(ctx, target.BatchID, unindexed); err != nil {
			return nil, err
		}
	}
}

func (t *tx) findNames(target Target, wanted nameSet, usable, unindexed idset.Set) (*plan.Found, error) {
	runs, err := t.scanNames(target.BatchID, unindexed)
	if err != nil {
		return nil, err
	}
	if unindexed.Len() < usable.Len() {
		for condition, keys := range wanted.conditions() {
			some, err := t.readNameRuns("batch_id = ? AND "+condition, append(args{target.BatchID}, keys...))
			if err != nil {
				return nil, err
			}
			runs = append(runs, some...)
		}
	}
	ranges := map[string][]batch.IDRange{}
	for _, run := range runs {
		if name, ok := wanted[run.key]; ok {
			ranges[name] = append(ranges[name], usable.Within(run.ids)...)
		}
	}
	// An update of its own will have higher ids than all others.
	own := batch.IDRange{First: batch.MaxJobID + 1, Last: batch.MaxJobID}
	if target.update != nil {
		own = target.update.ids()
	}
	found := &plan.Found{Searched: usable, ByName: make(map[string]plan.NamedJobs, len(ranges))}
	for name, some := range ranges {
		ids := idset.New(some)
		found.ByName[name] = plan.NamedJobs{
			Earlier: ids.Within(batch.IDRange{First: 1, Last: own.First - 1}),
			Staged:  ids.Within(own),
			Later:   ids.Within(batch.IDRange{First: own.Last + 1, Last: batch.MaxJobID}),
		}
	}
	return found, nil
}

// requireSameNames returns ErrNamesChanged if any of the usable jobs has come since the bunch looked
// its names up, and has one of them.
func (t *tx) requireSameNames(batchID int64, b *Bunch, usable idset.Set) error {
	runs, err := t.scanNames(batchID, usable.Without(b.Plan.Searched()))
	if err != nil || len(runs) == 0 {
		return err
	}
	wanted := newNameSet(b.Plan.WantedNames())
	for _, run := range runs {
		if _, ok := wanted[run.key]; ok {
			return ErrNamesChanged
		}
	}
	return nil
}

// checkAppendedNames is requireSameNames for a bunch that is an update of its own. It needs the batch's lock.
func (t *tx) checkAppendedNames(row *batchRow, b *Bunch) error {
	if !b.Plan.WaitsForNames() {
		return nil
	}
	visible, err := t.visibleIDs(row)
	if err != nil {
		return err
	}
	return t.requireSameNames(row.id, b, visible)
}

// checkStagedNames makes the two checks at the top of this file. The update must have been read under its lock.
func (t *tx) checkStagedNames(b placedBunch) error {
	u := b.update
	if err := t.refuseLateNames(u, b.Plan, b.Object); err != nil {
		return err
	}
	if !b.needsAwaitedNames() {
		return nil
	}
	staged, err := t.stagedIDs(u, b.Plan.Searched())
	if err != nil {
		return err
	}
	others := staged.Without(idset.Set{b.Layout.IDs})
	if err := t.requireSameNames(u.batchID, b.Bunch, others); err != nil {
		return err
	}
	if u.awaitsNames {
		return nil
	}
	return t.Exec("UPDATE updates SET awaits_names = ? WHERE batch_id = ? AND update_id = ?", true, u.batchID, u.id)
}

// needsAwaitedNames reports whether the bunch waits for names that another bunch of the update could have.
func (b placedBunch) needsAwaitedNames() bool {
	return b.Plan.WaitsForNames() && b.Layout.IDs != b.update.ids()
}

// awaitedNames returns the names that the bunch must record, in lists that each suit one transaction.
func (b placedBunch) awaitedNames() [][]string {
	if !b.needsAwaitedNames() {
		return nil
	}
	return slices.Collect(slices.Chunk(b.Plan.WantedNames(), rowsRemovedPerStep))
}

func (t *tx) insertAwaitedNames(b placedBunch, names []string) error {
	rows := &valueRows{table: "awaited_names", columns: "batch_id, update_id, name_key, object_name"}
	for key := range newNameSet(names) {
		rows.add(b.update.batchID, b.update.id, []byte(key), b.Object)
	}
	return t.insertAll(rows, "")
}

// refuseLateNames returns an error if a whole bunch of the update waits for a name that a job of the plan
// has. ownObject is the plan's own, if it has been stored.
func (t *tx) refuseLateNames(u *updateRow, p *plan.Plan, ownObject string) error {
	if !u.awaitsNames {
		return nil
	}
	own := newNameSet(p.JobNames())
	waiting := map[string]batch.IDRange{}
	var key nameKey
	var bunch batch.IDRange
	for condition, keys := range own.conditions() {
		query := "SELECT a.name_key, b.start_job_id, b.start_job_id + b.n_jobs - 1 FROM awaited_names a" +
			t.UseIndex("awaited_names", primaryKey) + " CROSS JOIN bunches b" + t.UseIndex("bunches", "bunches_by_object") +
			" WHERE a.batch_id = ? AND a.update_id = ? AND a.object_name <> ?" +
			" AND b.object_name = a.object_name AND b.state = ? AND a." + condition
		values := append(args{u.batchID, u.id, ownObject, bunchWhole}, keys...)
		err := t.Each(query, values, args{&key, &bunch.First, &bunch.Last}, func() error {
			name := own[key]
			if other, ok := waiting[name]; !ok || bunch.First < other.First {
				waiting[name] = bunch
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return p.RefuseLateNames(waiting)
}
