package db

import (
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/plan"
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
	var all []plan.Dependency
	err := t.eachJobRows(batchID, parents, func(rows []jobRow) error {
		dependencies, err := t.dependenciesOf(batchID, partsWithin(rows, parents), idset.Set{{First: 1, Last: last}})
		all = append(all, dependencies...)
		return err
	})
	return plan.ChildrenIn(all), err
}
