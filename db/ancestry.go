package db

import (
	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// ancestry says that one job of a batch waits for another, directly or through others.
type ancestry struct {
	batchID, ancestor, descendant int64
}

// isAncestor walks the graph downwards. A child's id is above its parent's, so only the jobs between
// the two are read.
func (t *tx) isAncestor(batchID, ancestor, descendant int64) (bool, error) {
	// A job that rewrites a folder asks the same for each file, and a committed job's parents never change.
	question := ancestry{batchID: batchID, ancestor: ancestor, descendant: descendant}
	last := t.db.lastAncestry.Load()
	if last != nil && *last == question {
		return true, nil
	}
	unseen := idset.Set{{First: ancestor + 1, Last: descendant}}
	for generation := (idset.Set{single(ancestor)}); len(generation) > 0; {
		children, err := t.childrenOf(batchID, generation, descendant)
		if err != nil {
			return false, err
		}
		if children.Contains(descendant) {
			t.db.lastAncestry.Store(&question)
			return true, nil
		}
		generation = children.Intersect(unseen)
		unseen = unseen.Without(generation)
	}
	return false, nil
}

// childrenOf returns the children of some jobs, at least those whose ids are up to last.
func (t *tx) childrenOf(batchID int64, parents idset.Set, last int64) (idset.Set, error) {
	var all []batch.IDRange
	var parent int64
	var packed []byte
	add := func() error {
		children, err := unpackChildren(packed, parent)
		all = append(all, children...)
		return err
	}
	err := eachIDFilter("job_id", parents, func(condition string) error {
		query := "SELECT job_id, children FROM jobs" + t.UseIndex("jobs", primaryKey) + " WHERE batch_id = ? AND " + condition
		return t.Each(query, args{batchID}, args{&parent, &packed}, add)
	})
	if err != nil {
		return nil, err
	}
	err = eachIDFilter("parent_id", parents, func(condition string) error {
		query := "SELECT parent_id, children FROM edges WHERE batch_id = ? AND bunch_start <= ? AND " + condition
		return t.Each(query, args{batchID, last}, args{&parent, &packed}, add)
	})
	return idset.New(all), err
}
