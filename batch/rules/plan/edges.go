package plan

import (
	"cmp"
	"iter"
	"slices"
	"sort"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/validate"
)

// MaxEdgesPerRun is the longest run of parents outside a bunch that is stored with a row for each. A longer run is
// stored once, and counts as this many edges. The end of any job may read all such runs of its batch, so that count
// keeps them few. Tests may lower it before first use.
var MaxEdgesPerRun int64 = 1000

// rowEdge is the edges from one row, or from one parent outside the bunch, to consecutive children.
type rowEdge struct {
	// parent is the row's last id.
	parent            int32
	firstChild, count int32
	// shared is true if the row is a range and the children wait for all of it. Otherwise they are those of its
	// last job.
	shared bool
}

func (e rowEdge) children() batch.IDRange {
	return batch.IDRange{First: int64(e.firstChild), Last: int64(e.firstChild) + int64(e.count) - 1}
}

// addEdges adds the edges of all entries, and counts each row's parents. It needs the rows to be cut.
func (l *Layout) addEdges(faults *validate.Faults) {
	p := l.plan
	// Until the sums at the end, nParents has the difference between each row and the one before it.
	l.nParents = make([]int32, len(l.rowEnds)+1)
	var outside []batch.IDRange
	var counted int64
	for i := range p.entries {
		e := &p.entries[i]
		if e.links == nil || !p.checkParentsComeFirst(e, l.IDs.First, faults) {
			continue
		}
		for d := range e.dependencies(l.IDs.First) {
			fromOutside := d.From(batch.IDRange{First: 1, Last: l.IDs.First - 1})
			fromInside := d.From(l.IDs)
			counted += l.countEdges(d, fromOutside.Parents, fromInside.Parents)
			if counted > p.limits.EdgesPerRequest {
				p.tooManyEdges(e, faults)
				return
			}
			if fromOutside.Parents.Len() > 0 {
				outside = append(outside, fromOutside.Parents)
				l.addOutsideEdges(fromOutside)
			}
			if fromInside.Parents.Len() > 0 {
				l.addInsideEdges(fromInside)
			}
			l.Edges += d.ParentsPerChild() * d.Children.Len()
			l.nParents[l.rowAt(d.Children.First)] += int32(d.ParentsPerChild())
			l.nParents[l.rowAt(d.Children.Last)+1] -= int32(d.ParentsPerChild())
		}
	}
	for i := range l.rowEnds {
		l.nParents[i+1] += l.nParents[i]
	}
	l.Outside = idset.New(outside)
	slices.SortFunc(l.edges, func(a, b rowEdge) int {
		return cmp.Or(cmp.Compare(a.parent, b.parent), cmp.Compare(a.firstChild, b.firstChild))
	})
	for _, edge := range l.edges[:l.firstEdge(l.IDs.First)] {
		l.outsideWithRows = l.outsideWithRows.Append(singleID(int64(edge.parent)))
	}
}

// countEdges is what a dependency counts towards Limits.EdgesPerRequest: pairs of rows, and not of jobs.
func (l *Layout) countEdges(d Dependency, outsideParents, insideParents batch.IDRange) int64 {
	parents := min(max(0, outsideParents.Len()), MaxEdgesPerRun) + l.rowsIn(insideParents)
	if d.Pairwise {
		return parents
	}
	return parents * l.rowsIn(d.Children)
}

func (l *Layout) addOutsideEdges(d Dependency) {
	if d.Parents.Len() > MaxEdgesPerRun {
		l.addRangeEdge(d)
		return
	}
	for parent := d.Parents.First; parent <= d.Parents.Last; parent++ {
		l.addEdge(d, singleID(parent))
	}
}

// addRangeEdge gives one row to consecutive specs that wait for the same run, since the end of each of those parents
// reads all the run's rows.
func (l *Layout) addRangeEdge(d Dependency) {
	i := slices.IndexFunc(l.RangeEdges, func(earlier Dependency) bool {
		return earlier.Parents == d.Parents && earlier.Children.Last+1 == d.Children.First && !earlier.Pairwise
	})
	if i < 0 || d.Pairwise {
		l.RangeEdges = append(l.RangeEdges, d)
		return
	}
	l.RangeEdges[i].Children.Last = d.Children.Last
}

func (l *Layout) addInsideEdges(d Dependency) {
	lastRow := l.rowAt(d.Parents.Last)
	for row := l.rowAt(d.Parents.First); row <= lastRow; row++ {
		l.addEdge(d, l.rowIDs(row))
	}
}

// addEdge adds the part of a dependency that starts from one row.
func (l *Layout) addEdge(d Dependency, row batch.IDRange) {
	children := d.From(singleID(row.Last)).Children
	l.edges = append(l.edges, rowEdge{
		parent:     int32(row.Last),
		firstChild: int32(children.First),
		count:      int32(children.Len()),
		shared:     row.Len() > 1 && !d.Pairwise,
	})
}

// firstEdge returns the index of the first edge whose parent is at least the given one.
func (l *Layout) firstEdge(parent int64) int {
	return sort.Search(len(l.edges), func(i int) bool { return int64(l.edges[i].parent) >= parent })
}

// childPacker packs the children of ascending parents.
type childPacker struct {
	edges            []rowEdge
	relative, shared idset.Set
	packed           PackedChildren
}

// pack returns the children of the row whose last id is parent. The bytes are valid until the next call.
func (c *childPacker) pack(parent int64) PackedChildren {
	c.relative = c.relative[:0]
	c.shared = c.shared[:0]
	for len(c.edges) > 0 && int64(c.edges[0].parent) == parent {
		if c.edges[0].shared {
			c.shared = c.shared.Append(c.edges[0].children())
		} else {
			c.relative = c.relative.Append(c.edges[0].children())
		}
		c.edges = c.edges[1:]
	}
	c.packed.Relative = PackIDs(c.packed.Relative[:0], c.relative, parent)
	c.packed.Shared = PackIDs(c.packed.Shared[:0], c.shared, 0)
	return c.packed
}

// OutsideEdges yields each parent in ids that is outside the bunch, with its children in the bunch packed relative
// to it. It leaves out RangeEdges. The bytes are valid until the next parent.
func (l *Layout) OutsideEdges(ids batch.IDRange) iter.Seq2[int64, []byte] {
	return func(yield func(int64, []byte) bool) {
		children := childPacker{edges: l.edges[l.firstEdge(ids.First):]}
		for parent := range l.outsideWithRows.Within(ids).All() {
			if !yield(parent, children.pack(parent).Relative) {
				return
			}
		}
	}
}
