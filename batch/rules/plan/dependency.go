package plan

import (
	"errors"
	"iter"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// Dependency is the edges from a range of parents to a range of children.
type Dependency struct {
	Parents, Children batch.IDRange
	// Pairwise is true if the ranges are equally long and each child waits only for the parent in its own place,
	// as with after_each. Otherwise every child waits for every parent.
	Pairwise bool
}

// From returns the edges of those parents that lie in bounds. If there are none, its Parents is empty.
func (d Dependency) From(bounds batch.IDRange) Dependency {
	parents := batch.IDRange{First: max(d.Parents.First, bounds.First), Last: min(d.Parents.Last, bounds.Last)}
	if d.Pairwise {
		d.Children = shift(parents, d.Children.First-d.Parents.First)
	}
	d.Parents = parents
	return d
}

// ParentsPerChild is how many of the parents each child waits for.
func (d Dependency) ParentsPerChild() int64 {
	if d.Pairwise {
		return 1
	}
	return d.Parents.Len()
}

// dependencies yields each edge to the entry's jobs once, in a bunch whose first id is start.
func (e *entry) dependencies(start int64) iter.Seq[Dependency] {
	return func(yield func(Dependency) bool) {
		children := shift(e.offsets(), start)
		shared := e.links.parents.Shared(start)
		for _, parents := range shared {
			if !yield(Dependency{Parents: parents, Children: children}) {
				return
			}
		}
		for first := range e.links.parents.Each(start, 0).All() {
			whole := Dependency{Parents: shift(children, first-children.First), Children: children, Pairwise: true}
			for _, parents := range (idset.Set{whole.Parents}).Without(shared) {
				if !yield(whole.From(parents)) {
					return
				}
			}
		}
	}
}

// PackedChildren is the children, in their own bunch, of the jobs of one row. The same bytes hold for any part of
// the row, so a row is split by copying it.
type PackedChildren struct {
	// Relative is packed from the parent's own id, and so means other children for each job of a range.
	Relative []byte
	// Shared is packed from 0. These children wait for every job of a range.
	Shared []byte
}

var errBadRangeChildren = errors.New("the jobs of a range have relative children in common")

// AppendDependencies adds the edges from some or all of the row's jobs.
func (c PackedChildren) AppendDependencies(to []Dependency, parents batch.IDRange) ([]Dependency, error) {
	relative, err := UnpackIDs(c.Relative, parents.Last)
	if err != nil {
		return nil, err
	}
	for _, children := range relative {
		if parents.Len() > 1 && children.Len() > 1 {
			return nil, errBadRangeChildren
		}
		children.First -= parents.Len() - 1
		to = append(to, Dependency{Parents: parents, Children: children, Pairwise: parents.Len() > 1})
	}
	shared, err := UnpackIDs(c.Shared, 0)
	if err != nil {
		return nil, err
	}
	for _, children := range shared {
		to = append(to, Dependency{Parents: parents, Children: children})
	}
	return to, nil
}

// ChildrenIn returns the children of all the dependencies.
func ChildrenIn(dependencies []Dependency) idset.Set {
	ranges := make([]batch.IDRange, len(dependencies))
	for i, d := range dependencies {
		ranges[i] = d.Children
	}
	return idset.New(ranges)
}
