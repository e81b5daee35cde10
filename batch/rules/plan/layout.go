package plan

import (
	"fmt"
	"sort"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/validate"
)

// The most that one transaction should write. The number of rows suits both ten of Hail's bunches, which have up
// to 1,024 jobs, and the round 10,000 that people choose.
const (
	rowsPerTransaction  = 10_240
	bytesPerTransaction = 8 << 20
)

// Layout is a Plan placed at its ids.
type Layout struct {
	IDs batch.IDRange
	// Edges is the number of pairs of a parent and a child.
	Edges int64
	// Outside is the parents that are not in the bunch.
	Outside idset.Set
	// RangeEdges has the edges from long runs of those parents; see MaxEdgesPerRun.
	RangeEdges []Dependency
	// IDRanges cuts Outside and IDs into ranges whose rows each suit one transaction. It may leave out the parents
	// of RangeEdges.
	IDRanges []batch.IDRange
	// Tallies is what the jobs add to the staging counters.
	Tallies map[Bucket]Tally
	// LabelBytes is about what the rows' names and attributes take.
	LabelBytes int

	plan *Plan
	// rowEnds has the last id of each row, and nParents how many parents each of its jobs has.
	rowEnds, nParents []int32
	// edges is sorted by parent, then child. It does not hold RangeEdges.
	edges []rowEdge
	// outsideWithRows is the parents in edges that are not in the bunch.
	outsideWithRows idset.Set
}

// LayoutBytes estimates the memory that Place needs, which a short request can make large.
func (p *Plan) LayoutBytes() int64 { return 16*p.edgeBound + 8*p.rows() + p.overlapBytes() }

// Place lays the jobs out from the id start. It returns nil if there is any fault, from this step or an
// earlier one.
func (p *Plan) Place(start int64, faults *validate.Faults) *Layout {
	if p.offsetsInvalid {
		return nil
	}
	l := &Layout{IDs: batch.IDRange{First: start, Last: start + p.Len - 1}, plan: p}
	if l.IDs.Last > batch.MaxJobID {
		faults.OverLimitf("", "%d ids in a batch", batch.MaxJobID)
		return nil
	}
	l.edges = make([]rowEdge, 0, p.edgeBound)
	l.cutRows()
	l.addEdges(faults)
	if faults.Len() == 0 {
		p.refuseOverlaps(start, faults)
	}
	if faults.Len() > 0 {
		return nil
	}
	l.countJobs()
	l.cutIDRanges()
	// Edges can cut an array into rows that each repeat its labels.
	if int64(l.LabelBytes) > p.limits.AttributeBytes {
		faults.OverLimitf("", "%d bytes of names and attributes", p.limits.AttributeBytes)
		return nil
	}
	return l
}

// checkParentsComeFirst requires each parent's id to be lower than its child's. That is what keeps the graph of
// a whole batch free of cycles.
func (p *Plan) checkParentsComeFirst(e *entry, start int64, faults *validate.Faults) bool {
	own := start + int64(e.offset)
	ok := true
	for i, ids := range e.links.ids {
		if ids.Last < own {
			continue
		}
		pointer := fmt.Sprintf("%s/parent_ids/%d", p.pointer(e), i)
		ok = false
		if ids.First == own && ids.Last == own {
			faults.Addf(pointer, "job %d cannot be its own parent", own)
		} else {
			faults.Addf(pointer, "a parent's id must be lower than the job's own, which is %d; %s is not", own, ids)
		}
	}
	for ref := range e.references() {
		offsets, ids := p.jobsMeantBy(ref)
		var highest int64
		if len(offsets) > 0 {
			highest = start + offsets[len(offsets)-1].Last
		}
		if len(ids) > 0 {
			highest = max(highest, ids[len(ids)-1].Last)
		}
		if highest >= own {
			ok = false
			faults.Addf(p.referencePointer(e, ref),
				"a parent's id must be lower than the job's own, which is %d, but job %d is named %s",
				own, highest, batch.Quote(ref.Name))
		}
	}
	return ok
}

// cutIDRanges fills IDRanges and LabelBytes.
func (l *Layout) cutIDRanges() {
	for chunk := range l.outsideWithRows.Chunks(rowsPerTransaction) {
		l.IDRanges = append(l.IDRanges, batch.IDRange{First: chunk[0].First, Last: chunk[len(chunk)-1].Last})
	}
	ids := batch.IDRange{First: l.IDs.First}
	var rowsInRange, bytesInRange int
	entries := l.plan.entries
	for _, rowEnd := range l.rowEnds {
		if rowsInRange == rowsPerTransaction || bytesInRange >= bytesPerTransaction {
			l.IDRanges = append(l.IDRanges, ids)
			ids.First = ids.Last + 1
			rowsInRange = 0
			bytesInRange = 0
		}
		ids.Last = int64(rowEnd)
		offset := ids.Last - l.IDs.First
		if offset > entries[0].offsets().Last {
			entries = entries[1:]
		}
		labelBytes := entries[0].labelBytesAt(offset)
		rowsInRange++
		bytesInRange += labelBytes
		l.LabelBytes += labelBytes
	}
	l.IDRanges = append(l.IDRanges, ids)
}

// labelBytesAt is about what the name and attributes of the entry's job at an offset take.
func (e *entry) labelBytesAt(offset int64) int {
	n := len(e.name) + len(e.attributes)
	if e.items != nil {
		n += len(e.items.raw[offset-int64(e.offset)])
	}
	return n
}

// Large reports whether the rows are too many for one transaction.
func (l *Layout) Large() bool {
	return l.outsideWithRows.Len() > rowsPerTransaction || l.IDRanges[len(l.IDRanges)-1] != l.IDs
}

// entryAt returns the index of the entry that holds the job at an offset.
func (p *Plan) entryAt(offset int64) int {
	return sort.Search(len(p.entries), func(i int) bool { return p.entries[i].offsets().Last >= offset })
}
