package overlap

import (
	"iter"
	"slices"
	"sort"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// graph says which jobs depend on which. Most jobs name those whose files they use as their parents,
// which the specs show at once. Only for the others does it work out ancestors.
type graph struct {
	specs  []Spec
	budget *budget

	// labels is made on first use. It and ancestors are indexed by a job's offset from the first.
	labels []int32
	// ancestors has the labels of a job's ancestors, or nil if they have not been needed yet.
	ancestors []idset.Set
}

func (g *graph) ids() batch.IDRange {
	return batch.IDRange{First: g.specs[0].IDs.First, Last: g.specs[len(g.specs)-1].IDs.Last}
}

// parents yields the offsets of the parents that are in the graph. It ends early if the budget does.
func (g *graph) parents(offset int) iter.Seq[int] {
	return func(yield func(int) bool) {
		first := g.specs[0].IDs.First
		id := first + int64(offset)
		spec := &g.specs[specOf(g.specs, id)]
		shifted := func(set idset.Set, by int64) bool {
			for _, ids := range set {
				g.budget.spend(1)
				for parent := max(ids.First+by, first); parent <= min(ids.Last+by, id-1); parent++ {
					if !g.budget.spend(1) || !yield(int(parent-first)) {
						return false
					}
				}
			}
			return !g.budget.spent()
		}
		if shifted(spec.Parents, 0) {
			shifted(spec.EachParents, id-spec.IDs.First)
		}
	}
}

// label numbers the jobs so that a job's ancestors fall into few ranges, however their ids are mixed
// with those of other jobs. Each job belongs to the child from which the most paths lead on, and the
// jobs that belong to one, directly or not, get consecutive labels. It reports whether the budget sufficed.
func (g *graph) label() bool {
	if g.labels != nil {
		return !g.budget.spent()
	}
	n := int(g.ids().Len())
	if !g.budget.spend(4 * n) {
		return false
	}
	const none = -1
	paths := make([]float64, n)
	owners := slices.Repeat([]int32{none}, n)
	for job := n - 1; job >= 0; job-- {
		paths[job]++
		for parent := range g.parents(job) {
			paths[parent] += paths[job]
			if owners[parent] == none || paths[job] > paths[owners[parent]] {
				owners[parent] = int32(job)
			}
		}
	}
	sizes := make([]int32, n)
	for job, owner := range owners {
		sizes[job]++
		if owner != none {
			sizes[owner] += sizes[job]
		}
	}
	// A job has the last label of its block, and hands the others out from the first.
	g.labels = make([]int32, n)
	g.ancestors = make([]idset.Set, n)
	nextInBlock := make([]int32, n)
	var nextUnowned int32
	for job := n - 1; job >= 0; job-- {
		next := &nextUnowned
		if owners[job] != none {
			next = &nextInBlock[owners[job]]
		}
		nextInBlock[job] = *next
		*next += sizes[job]
		g.labels[job] = *next - 1
	}
	return !g.budget.spent()
}

func (g *graph) labelOf(id int64) int64 { return int64(g.labels[id-g.specs[0].IDs.First]) }

// ancestorsOf needs the labels. It keeps its own stack, since a chain may have a million jobs.
func (g *graph) ancestorsOf(id int64) idset.Set {
	wanted := int(id - g.specs[0].IDs.First)
	stack := []int{wanted}
	var ranges []batch.IDRange
	for len(stack) > 0 && !g.budget.spent() {
		depth := len(stack)
		job := stack[depth-1]
		if g.ancestors[job] != nil {
			stack = stack[:depth-1]
			continue
		}
		for parent := range g.parents(job) {
			if g.ancestors[parent] == nil {
				stack = append(stack, parent)
			}
		}
		if len(stack) > depth {
			continue
		}
		ranges = ranges[:0]
		for parent := range g.parents(job) {
			ranges = append(ranges, g.ancestors[parent]...)
			ranges = append(ranges, single(int64(g.labels[parent])))
			g.budget.spend(stepsPerRange * len(g.ancestors[parent]))
		}
		g.ancestors[job] = append(idset.Set{}, idset.New(ranges)...)
	}
	return g.ancestors[wanted]
}

// stepsPerRange is the cost of sorting and keeping one range of labels.
const stepsPerRange = 4

// isParent takes the index of the child's spec.
func (g *graph) isParent(parent, child int64, index int) bool {
	spec := &g.specs[index]
	return spec.Parents.Contains(parent) || spec.EachParents.Contains(parent-(child-spec.IDs.First))
}

// isOrdered reports whether one of two different jobs depends on the other.
func (g *graph) isOrdered(a, b int64) bool {
	earlier, later := min(a, b), max(a, b)
	index := specOf(g.specs, later)
	spec := &g.specs[index]
	switch {
	case !g.budget.spend(1) || g.isParent(earlier, later, index):
		return true
	case len(spec.Parents)+len(spec.EachParents) == 0 || earlier >= spec.IDs.First:
		return false
	}
	return !g.label() || g.ancestorsOf(later).Contains(g.labelOf(earlier)) || g.budget.spent()
}

// findUnordered looks for a job of after that does not depend on some job of before. All of before
// have lower ids than all of after.
func (g *graph) findUnordered(before, after idset.Set) (earlier, later int64, found bool) {
	if len(before) == 0 {
		return 0, 0, false
	}
	set := &jobSet{ids: before}
	span := after[len(after)-1].Last - before[0].First
	isWorthASweep := before.Len() == 1 && after.Len() > 1 && span <= maxSweptPerJob*after.Len()
	for _, ids := range after {
		for id := ids.First; id <= ids.Last && g.budget.spend(1); id++ {
			spec := &g.specs[specOf(g.specs, id)]
			if !g.holdsAll(spec.Parents, before) {
				if isWorthASweep {
					later, found = g.findNonDescendant(before[0].First, after)
					return before[0].First, later, found
				}
				earlier, found = g.findNonAncestor(id, set)
				if found {
					return earlier, id, !g.budget.spent()
				}
				if len(spec.EachParents) > 0 {
					continue
				}
			}
			id = spec.IDs.Last // What holds through the parents that they share holds for all elements.
		}
	}
	return 0, 0, false
}

// maxSweptPerJob is how many jobs findNonDescendant may pass for each one that it is asked about.
const maxSweptPerJob = 16

// findNonDescendant is for one job whose file many others use, such as a reference. It passes each job
// from that one to the last of them once, however tangled their ancestors are.
func (g *graph) findNonDescendant(source int64, jobs idset.Set) (other int64, found bool) {
	last := jobs[len(jobs)-1].Last
	reached := make([]bool, last-source+1)
	reached[0] = true
	anyReached := func(parents idset.Set, shift int64) bool {
		for parent := range parents.All() {
			if !g.budget.spend(1) || reached[parent+shift-source] {
				return true
			}
		}
		return false
	}
	for id := source + 1; id <= last && g.budget.spend(1); id++ {
		spec := &g.specs[specOf(g.specs, id)]
		element := id - spec.IDs.First
		shared := spec.Parents.Within(batch.IDRange{First: source, Last: id - 1})
		each := spec.EachParents.Within(batch.IDRange{First: source - element, Last: id - 1 - element})
		g.budget.spend(len(shared) + len(each))
		reached[id-source] = anyReached(shared, 0) || anyReached(each, element)
		if !reached[id-source] && jobs.Contains(id) {
			return id, true
		}
	}
	return 0, false
}

func (g *graph) holdsAll(set, wanted idset.Set) bool {
	for _, ids := range wanted {
		holder := rangeFrom(set, ids.First)
		if !g.budget.spend(1) || holder == nil || holder.First > ids.First || holder.Last < ids.Last {
			return false
		}
	}
	return true
}

// rangeFrom returns the first range of a set that does not end below id, or nil.
func rangeFrom(set idset.Set, id int64) *batch.IDRange {
	i := sort.Search(len(set), func(i int) bool { return set[i].Last >= id })
	if i == len(set) {
		return nil
	}
	return &set[i]
}

// jobSet is a set of jobs, with what the graph has worked out about it.
type jobSet struct {
	ids idset.Set
	// byLabel has the jobs in order of label, and ancestors the labels of all their ancestors.
	byLabel   []int64
	ancestors idset.Set
}

func (g *graph) sortByLabel(set *jobSet) []int64 {
	if set.byLabel == nil && g.label() && g.budget.spend(stepsPerRange*int(set.ids.Len())) {
		set.byLabel = slices.Collect(set.ids.All())
		slices.SortFunc(set.byLabel, func(a, b int64) int { return int(g.labelOf(a) - g.labelOf(b)) })
	}
	return set.byLabel
}

// fromLabel drops the jobs whose labels are below one.
func (g *graph) fromLabel(jobs []int64, label int64) []int64 {
	return jobs[sort.Search(len(jobs), func(i int) bool { return g.labelOf(jobs[i]) >= label }):]
}

// findNonAncestor takes a step for each range of the job's ancestors, however many of the set it holds.
func (g *graph) findNonAncestor(id int64, set *jobSet) (other int64, found bool) {
	if first := set.ids[0]; len(set.ids) == 1 && first.Len() == 1 {
		return first.First, !g.isOrdered(first.First, id)
	}
	for jobs := g.sortByLabel(set); len(jobs) > 0 && g.budget.spend(1); {
		label := g.labelOf(jobs[0])
		holder := rangeFrom(g.ancestorsOf(id), label)
		if holder == nil || holder.First > label {
			return jobs[0], true
		}
		jobs = g.fromLabel(jobs, holder.Last+1)
	}
	return 0, false
}

// isOrderedWithAny reports whether a job depends on one of a set, or one of them on it.
func (g *graph) isOrderedWithAny(id int64, set *jobSet) bool {
	first := g.specs[0].IDs.First
	for parent := range g.parents(int(id - first)) {
		if set.ids.Contains(first + int64(parent)) {
			return true
		}
	}
	jobs := g.sortByLabel(set)
	if g.budget.spent() {
		return true
	}
	for _, labels := range g.ancestorsOf(id) {
		jobs = g.fromLabel(jobs, labels.First)
		if !g.budget.spend(1) || len(jobs) > 0 && g.labelOf(jobs[0]) <= labels.Last {
			return true
		}
	}
	if set.ancestors == nil {
		var ranges []batch.IDRange
		for _, job := range set.byLabel {
			own := g.ancestorsOf(job)
			if !g.budget.spend(stepsPerRange * len(own)) {
				return true
			}
			ranges = append(ranges, own...)
		}
		set.ancestors = append(idset.Set{}, idset.New(ranges)...)
	}
	return set.ancestors.Contains(g.labelOf(id)) || g.budget.spent()
}
