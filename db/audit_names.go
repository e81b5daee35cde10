package db

import (
	"cmp"
	"slices"

	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

// checkNames compares the index with the names of the jobs that are committed or may yet be.
func (a *auditor) checkNames() error {
	indexed, err := a.indexedIDs(a.BatchID)
	if err != nil {
		return err
	}
	stored, err := a.readNameRuns("batch_id = ?", args{a.BatchID})
	if err != nil {
		return err
	}
	for _, run := range stored {
		if indexed.Within(run.ids).Len() != run.ids.Len() {
			a.problemf("the index of names has the jobs %s, which it does not say that it covers", run.ids)
		}
	}
	if len(indexed) == 0 {
		return nil
	}
	live, err := a.liveIDs()
	if err != nil {
		return err
	}
	live = live.Intersect(indexed)
	actual, err := a.scanNames(a.BatchID, live)
	if err != nil {
		return err
	}
	if !slices.Equal(mergeNameRuns(stored, live), actual) {
		a.problemf("the index of names differs from the names of its jobs")
	}
	return nil
}

// liveIDs leaves out the jobs of discarded updates, whose rows may be partly removed.
func (a *auditor) liveIDs() (idset.Set, error) {
	open, err := a.updatesIn(a.BatchID, lifecycle.UpdateOpen)
	if err != nil {
		return nil, err
	}
	live := slices.Clone(a.visible)
	for _, id := range open {
		u, err := a.anyUpdate(a.BatchID, id, unlocked)
		if err != nil {
			return nil, err
		}
		live = append(live, a.whole.Within(u.ids())...)
	}
	return idset.New(live), nil
}

// mergeNameRuns returns what lies within ids as scanNames would: in order of id, with neighbours of one name joined.
func mergeNameRuns(runs []nameRun, ids idset.Set) (merged []nameRun) {
	slices.SortFunc(runs, func(a, b nameRun) int { return cmp.Compare(a.ids.First, b.ids.First) })
	for _, run := range runs {
		merged = appendNameRun(merged, run, ids)
	}
	return merged
}
