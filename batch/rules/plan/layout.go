package plan

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"sort"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/validate"
)

// The most that one transaction should write. Hail's client sends up to 1,024 jobs and scripts like
// round numbers, so both 10,000 and ten of those fit.
const (
	stepRows  = 10_240
	stepBytes = 8 << 20
)

// Layout is a Plan placed at its ids.
type Layout struct {
	IDs   batch.IDRange
	Edges int64
	// Outside is the parents that are not in the bunch.
	Outside idset.Set
	// Steps cuts Outside and IDs into ranges whose rows each suit one transaction.
	Steps   []batch.IDRange
	Tallies map[Bucket]Tally
	// LabelBytes is about what the rows' names and attributes take.
	LabelBytes int

	plan     *Plan
	runs     []edgeRun // by parent, then child
	nParents []int32   // by offset
}

// edgeRun is the edges from one parent to consecutive children.
type edgeRun struct{ parent, firstChild, count int32 }

// Bucket is the jobs that share a counter.
type Bucket struct {
	Group jobgroup.Ref
	Pool  string
}

// Tally counts jobs for the staging counters. Cancellable jobs are those without always_run.
type Tally struct {
	Jobs                                   int64
	Ready, ReadyMcpu                       int64
	ReadyCancellable, ReadyCancellableMcpu int64
}

// AddReady counts n more Ready jobs, or fewer if n is negative.
func (t *Tally) AddReady(n, mcpu int64, alwaysRun bool) {
	t.Ready += n
	t.ReadyMcpu += n * mcpu
	if lifecycle.OrdinaryCancel.Covers(alwaysRun) {
		t.ReadyCancellable += n
		t.ReadyCancellableMcpu += n * mcpu
	}
}

// LayoutBytes estimates the memory that Place needs, which a short request can make large.
func (p *Plan) LayoutBytes() int64 { return 12*p.edgeBound + 4*p.Len + p.overlapBytes() }

// Place lays the jobs out from the id start. It returns nil if faults, old or new, forbid that.
func (p *Plan) Place(start int64, faults *validate.Faults) *Layout {
	if p.offsetsInvalid {
		return nil
	}
	l := &Layout{IDs: batch.IDRange{First: start, Last: start + p.Len - 1}, plan: p, runs: make([]edgeRun, 0, p.edgeBound), nParents: make([]int32, p.Len)}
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
	slices.SortFunc(l.runs, func(a, b edgeRun) int {
		return cmp.Or(cmp.Compare(a.parent, b.parent), cmp.Compare(a.firstChild, b.firstChild))
	})
	for _, r := range l.runs[:l.firstEdgeRun(start)] {
		l.Outside = l.Outside.Append(batch.IDRange{First: int64(r.parent), Last: int64(r.parent)})
	}
	l.countJobs()
	l.cutSteps()
	return l
}

// checkParentsComeFirst is what keeps the graph of a whole batch free of cycles.
func (p *Plan) checkParentsComeFirst(e *entry, start int64, faults *validate.Faults) bool {
	own, ok := start+int64(e.offset), true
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
			faults.Addf(p.referencePointer(e, ref), "a parent's id must be lower than the job's own, which is %d, but job %d is named %s",
				own, highest, batch.Quote(ref.Name))
		}
	}
	return ok
}

func (l *Layout) addEdges(e *entry) {
	start, parents := l.IDs.First, e.links.parents
	first := int32(start) + e.offset
	shared, each := parents.Shared(start), parents.Each(start, 0)
	for parent := range shared.All() {
		l.runs = append(l.runs, edgeRun{int32(parent), first, e.count})
	}
	nShared := int32(shared.Len())
	for i := range e.count {
		n := nShared
		for parent := range each.All() {
			parent += int64(i)
			if !shared.Contains(parent) {
				l.runs = append(l.runs, edgeRun{int32(parent), first + i, 1})
				n++
			}
		}
		l.nParents[e.offset+i] = n
		l.Edges += int64(n)
	}
}

func (l *Layout) countJobs() {
	l.Tallies = map[Bucket]Tally{}
	for i := range l.plan.entries {
		e := &l.plan.entries[i]
		shape, t := l.plan.Shapes[e.shape], Tally{Jobs: int64(e.count)}
		if lifecycle.NewJobState(e.links != nil).IsReady() {
			t.AddReady(int64(e.count), shape.CoresMcpu*shape.Copies(), e.alwaysRun)
		}
		bucket := Bucket{e.groupRef(), shape.Pool}
		l.Tallies[bucket] = l.Tallies[bucket].Plus(t)
	}
}

// Plus returns the sum of two tallies.
func (t Tally) Plus(u Tally) Tally {
	return Tally{t.Jobs + u.Jobs, t.Ready + u.Ready, t.ReadyMcpu + u.ReadyMcpu,
		t.ReadyCancellable + u.ReadyCancellable, t.ReadyCancellableMcpu + u.ReadyCancellableMcpu}
}

// Ready is the number of jobs that have no parent.
func (l *Layout) Ready() (n int64) {
	for _, t := range l.Tallies {
		n += t.Ready
	}
	return n
}

func (l *Layout) cutSteps() {
	for chunk := range l.Outside.Chunks(stepRows) {
		l.Steps = append(l.Steps, batch.IDRange{First: chunk[0].First, Last: chunk[len(chunk)-1].Last})
	}
	step, size := batch.IDRange{First: l.IDs.First, Last: l.IDs.First - 1}, 0
	for i := range l.plan.entries {
		e := &l.plan.entries[i]
		for j := range e.count {
			if step.Len() == stepRows || size >= stepBytes {
				l.Steps = append(l.Steps, step)
				step.First, size = step.Last+1, 0
			}
			step.Last++
			labels := len(e.name) + len(e.attributes)
			if e.items != nil {
				labels += len(e.items.raw[j])
			}
			size, l.LabelBytes = size+labels, l.LabelBytes+labels
		}
	}
	l.Steps = append(l.Steps, step)
}

// Large reports whether the rows are too many for one transaction.
func (l *Layout) Large() bool {
	return l.Outside.Len() > stepRows || l.Steps[len(l.Steps)-1] != l.IDs
}

func (l *Layout) firstEdgeRun(parent int64) int {
	return sort.Search(len(l.runs), func(i int) bool { return int64(l.runs[i].parent) >= parent })
}

func (p *Plan) entryAt(offset int64) int {
	return sort.Search(len(p.entries), func(i int) bool { return p.entries[i].offsets().Last >= offset })
}

// childPacker packs the children of ascending parents.
type childPacker struct {
	runs   []edgeRun
	set    idset.Set
	packed []byte
}

func (c *childPacker) pack(parent int64) []byte {
	c.set = c.set[:0]
	for ; len(c.runs) > 0 && int64(c.runs[0].parent) == parent; c.runs = c.runs[1:] {
		first := int64(c.runs[0].firstChild)
		c.set = c.set.Append(batch.IDRange{First: first, Last: first + int64(c.runs[0].count) - 1})
	}
	c.packed = PackIDs(c.packed[:0], c.set, parent)
	return c.packed
}

// OutsideEdges yields each parent in step that is outside the bunch, with its children in the bunch
// packed relative to it. The bytes are valid until the next parent.
func (l *Layout) OutsideEdges(step batch.IDRange) iter.Seq2[int64, []byte] {
	return func(yield func(int64, []byte) bool) {
		children := childPacker{runs: l.runs[l.firstEdgeRun(step.First):]}
		for parent := range l.Outside.Within(step).All() {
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
	Shape, Priority, Parents int
	AlwaysRun                bool
	Name                     string
	// Children, packed relative to ID, are those in the same bunch.
	Attributes, Children []byte
	Group                jobgroup.Ref
}

// Rows yields the bunch's jobs in step. A row's bytes are valid until the next row.
func (l *Layout) Rows(step batch.IDRange) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		start := l.IDs.First
		id, last := max(step.First, start), min(step.Last, l.IDs.Last)
		entries := l.plan.entries[l.plan.entryAt(id-start):]
		children := childPacker{runs: l.runs[l.firstEdgeRun(id):]}
		var labels itemLabels
		for ; id <= last; id++ {
			if id-start > entries[0].offsets().Last {
				entries = entries[1:]
			}
			e := &entries[0]
			row := Row{id, int(e.shape), int(e.priority), int(l.nParents[id-start]), e.alwaysRun, e.name, e.attributes, children.pack(id), e.groupRef()}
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
	faults validate.Faults // stays empty: the items were checked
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
