package plan

import (
	"cmp"
	"fmt"
	"slices"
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
	// IDRanges cuts Outside and IDs into ranges whose rows each suit one transaction.
	IDRanges []batch.IDRange
	// Tallies is what the jobs add to the staging counters.
	Tallies map[Bucket]Tally
	// LabelBytes is about what the rows' names and attributes take.
	LabelBytes int

	plan       *Plan
	edgeRanges []edgeRange // sorted by parent, then child
	nParents   []int32     // by the job's offset
}

// edgeRange is the edges from one parent to consecutive children.
type edgeRange struct{ parent, firstChild, count int32 }

// LayoutBytes estimates the memory that Place needs, which a short request can make large.
func (p *Plan) LayoutBytes() int64 { return 12*p.edgeBound + 4*p.Len + p.overlapBytes() }

// Place lays the jobs out from the id start. It returns nil if there is any fault, from this step or an
// earlier one.
func (p *Plan) Place(start int64, faults *validate.Faults) *Layout {
	if p.offsetsInvalid {
		return nil
	}
	l := &Layout{
		IDs:        batch.IDRange{First: start, Last: start + p.Len - 1},
		plan:       p,
		edgeRanges: make([]edgeRange, 0, p.edgeBound),
		nParents:   make([]int32, p.Len),
	}
	for i := range p.entries {
		e := &p.entries[i]
		if e.links == nil || !p.checkParentsComeFirst(e, start, faults) {
			continue
		}
		l.addEdges(e)
		if l.Edges > p.limits.EdgesPerRequest {
			p.tooManyEdges(e, faults)
			break
		}
	}
	if faults.Len() == 0 {
		p.refuseOverlaps(start, faults)
	}
	if faults.Len() > 0 {
		return nil
	}
	slices.SortFunc(l.edgeRanges, func(a, b edgeRange) int {
		return cmp.Or(cmp.Compare(a.parent, b.parent), cmp.Compare(a.firstChild, b.firstChild))
	})
	for _, r := range l.edgeRanges[:l.firstEdgeRange(start)] {
		l.Outside = l.Outside.Append(singleID(int64(r.parent)))
	}
	l.countJobs()
	l.cutIDRanges()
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

// addEdges adds the edges from an entry's parents to its jobs.
func (l *Layout) addEdges(e *entry) {
	start := l.IDs.First
	firstID := int32(start) + e.offset
	shared := e.links.parents.Shared(start)
	for parent := range shared.All() {
		l.edgeRanges = append(l.edgeRanges, edgeRange{parent: int32(parent), firstChild: firstID, count: e.count})
	}
	nShared := int32(shared.Len())
	ofFirstElement := e.links.parents.Each(start, 0)
	for i := range e.count {
		nParents := nShared
		for parent := range ofFirstElement.All() {
			parent += int64(i)
			if !shared.Contains(parent) {
				l.edgeRanges = append(l.edgeRanges, edgeRange{parent: int32(parent), firstChild: firstID + i, count: 1})
				nParents++
			}
		}
		l.nParents[e.offset+i] = nParents
		l.Edges += int64(nParents)
	}
}

// cutIDRanges fills IDRanges and LabelBytes.
func (l *Layout) cutIDRanges() {
	for chunk := range l.Outside.Chunks(rowsPerTransaction) {
		l.IDRanges = append(l.IDRanges, batch.IDRange{First: chunk[0].First, Last: chunk[len(chunk)-1].Last})
	}
	ids := batch.IDRange{First: l.IDs.First, Last: l.IDs.First - 1}
	bytesInRange := 0
	for i := range l.plan.entries {
		e := &l.plan.entries[i]
		for j := range e.count {
			if ids.Len() == rowsPerTransaction || bytesInRange >= bytesPerTransaction {
				l.IDRanges = append(l.IDRanges, ids)
				ids.First = ids.Last + 1
				bytesInRange = 0
			}
			ids.Last++
			labelBytes := len(e.name) + len(e.attributes)
			if e.items != nil {
				labelBytes += len(e.items.raw[j])
			}
			bytesInRange += labelBytes
			l.LabelBytes += labelBytes
		}
	}
	l.IDRanges = append(l.IDRanges, ids)
}

// Large reports whether the rows are too many for one transaction.
func (l *Layout) Large() bool {
	return l.Outside.Len() > rowsPerTransaction || l.IDRanges[len(l.IDRanges)-1] != l.IDs
}

// firstEdgeRange returns the index of the first edge range whose parent is at least the given one.
func (l *Layout) firstEdgeRange(parent int64) int {
	return sort.Search(len(l.edgeRanges), func(i int) bool { return int64(l.edgeRanges[i].parent) >= parent })
}

// entryAt returns the index of the entry that holds the job at an offset.
func (p *Plan) entryAt(offset int64) int {
	return sort.Search(len(p.entries), func(i int) bool { return p.entries[i].offsets().Last >= offset })
}
