package plan

import (
	"iter"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/validate"
)

// childPacker packs the children of ascending parents.
type childPacker struct {
	edgeRanges []edgeRange
	set        idset.Set
	packed     []byte
}

// pack returns a parent's children, packed. The bytes are valid until the next call.
func (c *childPacker) pack(parent int64) []byte {
	c.set = c.set[:0]
	for len(c.edgeRanges) > 0 && int64(c.edgeRanges[0].parent) == parent {
		first := int64(c.edgeRanges[0].firstChild)
		c.set = c.set.Append(batch.IDRange{First: first, Last: first + int64(c.edgeRanges[0].count) - 1})
		c.edgeRanges = c.edgeRanges[1:]
	}
	c.packed = PackIDs(c.packed[:0], c.set, parent)
	return c.packed
}

// OutsideEdges yields each parent in ids that is outside the bunch, with its children in the bunch
// packed relative to it. The bytes are valid until the next parent.
func (l *Layout) OutsideEdges(ids batch.IDRange) iter.Seq2[int64, []byte] {
	return func(yield func(int64, []byte) bool) {
		children := childPacker{edgeRanges: l.edgeRanges[l.firstEdgeRange(ids.First):]}
		for parent := range l.Outside.Within(ids).All() {
			if !yield(parent, children.pack(parent)) {
				return
			}
		}
	}
}

// Row is a job as the database keeps it.
type Row struct {
	ID int64
	// Shape indexes Plan.Shapes.
	Shape    int
	Priority int
	// Parents is how many parents the job has.
	Parents   int
	AlwaysRun bool
	Name      string
	// Attributes are packed.
	Attributes []byte
	// Children are those in the same bunch, packed relative to ID.
	Children []byte
	Group    jobgroup.Ref
}

// Rows yields the bunch's jobs in ids. A row's bytes are valid until the next row.
func (l *Layout) Rows(ids batch.IDRange) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		start := l.IDs.First
		id := max(ids.First, start)
		last := min(ids.Last, l.IDs.Last)
		entries := l.plan.entries[l.plan.entryAt(id-start):]
		children := childPacker{edgeRanges: l.edgeRanges[l.firstEdgeRange(id):]}
		var labels itemLabels
		for ; id <= last; id++ {
			if id-start > entries[0].offsets().Last {
				entries = entries[1:]
			}
			e := &entries[0]
			row := Row{
				ID:         id,
				Shape:      int(e.shape),
				Priority:   int(e.priority),
				Parents:    int(l.nParents[id-start]),
				AlwaysRun:  e.alwaysRun,
				Name:       e.name,
				Attributes: e.attributes,
				Children:   children.pack(id),
				Group:      e.groupRef(),
			}
			if e.items != nil {
				labels.fill(&row, e.items, int(id-start)-int(e.offset))
			}
			if !yield(row) {
				return
			}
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
