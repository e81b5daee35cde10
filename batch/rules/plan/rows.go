package plan

import (
	"iter"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/validate"
)

// Row is a job, or a range of jobs that are alike, as the database keeps it.
type Row struct {
	IDs batch.IDRange
	// Shape indexes Plan.Shapes.
	Shape    int
	Priority int
	// Parents is how many parents each job has.
	Parents   int
	AlwaysRun bool
	Name      string
	// Attributes are packed.
	Attributes []byte
	Children   PackedChildren
	Group      jobgroup.Ref
}

// rows is how many rows the entry takes, unless edges cut it. The elements of an array with a count are alike, so
// they share one.
func (e *entry) rows() int64 {
	if e.items == nil {
		return 1
	}
	return int64(e.count)
}

// rows is how many rows the plan takes, unless edges cut some.
func (p *Plan) rows() (n int64) {
	for i := range p.entries {
		n += p.entries[i].rows()
	}
	return n
}

// cutRows fills rowEnds. A range is cut only where the parents or the children of its jobs differ.
func (l *Layout) cutRows() {
	p := l.plan
	l.rowEnds = make([]int32, 0, p.rows())
	for i := range p.entries {
		e := &p.entries[i]
		last := l.IDs.First + e.offsets().Last
		for id := last - e.rows() + 1; id <= last; id++ {
			l.rowEnds = append(l.rowEnds, int32(id))
		}
	}
	if !l.HasRanges() {
		return
	}
	var nDependencies int64
	for i := range p.entries {
		if p.entries[i].links == nil {
			continue
		}
		for d := range p.entries[i].dependencies(l.IDs.First) {
			// Each counts as an edge, so addEdges refuses the request before it comes to the others.
			nDependencies++
			if nDependencies > p.limits.EdgesPerRequest {
				break
			}
			l.endRowsAt(d.Parents.First-1, d.Parents.Last, d.Children.First-1, d.Children.Last)
		}
	}
	slices.Sort(l.rowEnds)
	l.rowEnds = slices.Compact(l.rowEnds)
}

// endRowsAt adds those of the ids that lie within an entry, and not at its end. It leaves rowEnds out of order.
func (l *Layout) endRowsAt(ids ...int64) {
	for _, id := range ids {
		if id < l.IDs.First || id > l.IDs.Last {
			continue
		}
		offset := id - l.IDs.First
		if offset < l.plan.entries[l.plan.entryAt(offset)].offsets().Last {
			l.rowEnds = append(l.rowEnds, int32(id))
		}
	}
}

// HasRanges reports whether any row stands for several jobs.
func (l *Layout) HasRanges() bool { return int64(len(l.rowEnds)) < l.IDs.Len() }

// rowAt returns the index of the row that holds a job of the bunch.
func (l *Layout) rowAt(id int64) int {
	if !l.HasRanges() {
		return int(id - l.IDs.First)
	}
	row, _ := slices.BinarySearch(l.rowEnds, int32(id))
	return row
}

// rowsIn counts the rows that hold some jobs of the bunch.
func (l *Layout) rowsIn(ids batch.IDRange) int64 {
	if ids.Len() <= 0 {
		return 0
	}
	return int64(l.rowAt(ids.Last) - l.rowAt(ids.First) + 1)
}

func (l *Layout) rowIDs(row int) batch.IDRange {
	ids := batch.IDRange{First: l.IDs.First, Last: int64(l.rowEnds[row])}
	if row > 0 {
		ids.First = int64(l.rowEnds[row-1]) + 1
	}
	return ids
}

// Rows yields the rows of the bunch's jobs in ids, cut down to those ids. A row's bytes are valid until the next row.
func (l *Layout) Rows(ids batch.IDRange) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		start := l.IDs.First
		id := max(ids.First, start)
		last := min(ids.Last, l.IDs.Last)
		if id > last {
			return
		}
		entries := l.plan.entries[l.plan.entryAt(id-start):]
		children := childPacker{edges: l.edges[l.firstEdge(id):]}
		var labels itemLabels
		for index := l.rowAt(id); id <= last; index++ {
			if id-start > entries[0].offsets().Last {
				entries = entries[1:]
			}
			e := &entries[0]
			rowEnd := int64(l.rowEnds[index])
			row := Row{
				IDs:        batch.IDRange{First: id, Last: min(rowEnd, last)},
				Shape:      int(e.shape),
				Priority:   int(e.priority),
				Parents:    int(l.nParents[index]),
				AlwaysRun:  e.alwaysRun,
				Name:       e.name,
				Attributes: e.attributes,
				Children:   children.pack(rowEnd),
				Group:      e.groupRef(),
			}
			if e.items != nil {
				labels.fill(&row, e.items, int(id-start)-int(e.offset))
			}
			if !yield(row) {
				return
			}
			id = rowEnd + 1
		}
	}
}

// itemLabels reads items again when their rows are written, which is cheaper than keeping them decoded.
type itemLabels struct {
	vars   []batch.Var
	packed []byte
	faults validate.Faults // This stays empty, since the items were checked.
}

func (b *itemLabels) fill(row *Row, items *items, index int) {
	if items.names != nil {
		row.Name = items.names[index]
	}
	b.vars = decode.Item(b.vars[:0], items.raw[index], &b.faults)
	b.vars = append(b.vars, without(items.shared, b.vars)...)
	b.packed = appendAttributes(b.packed[:0], b.vars)
	row.Attributes = b.packed
}
