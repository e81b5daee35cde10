package plan

import "iter"

// SpecJobs is the jobs of one spec that have one name, or none.
type SpecJobs struct {
	// Spec counts the specs in the order of their offsets, and Shape indexes Plan.Shapes.
	Spec, Shape int
	Name        string
	Count       int64
}

// JobsBySpecAndName yields every job once. An array is yielded whole, unless its items name its elements.
func (p *Plan) JobsBySpecAndName() iter.Seq[SpecJobs] {
	return func(yield func(SpecJobs) bool) {
		for i := range p.entries {
			e := &p.entries[i]
			unnamed := int64(e.count)
			for name, offsets := range e.names() {
				unnamed -= offsets.Len()
				if !yield(SpecJobs{Spec: i, Shape: int(e.shape), Name: name, Count: offsets.Len()}) {
					return
				}
			}
			if unnamed > 0 && !yield(SpecJobs{Spec: i, Shape: int(e.shape), Count: unnamed}) {
				return
			}
		}
	}
}

// EndTimes returns when each spec would end, if each took its duration and began once all the specs that
// it waits for had ended. Parents outside the bunch count as ended.
func (l *Layout) EndTimes(duration func(spec int) float64) []float64 {
	start := l.IDs.First
	edges := l.edges[l.firstEdge(start):]
	// A spec's time is its start until its turn comes, and its end afterwards. Parents come before their children,
	// so by then its start is final.
	times := make([]float64, len(l.plan.entries))
	for i := range l.plan.entries {
		times[i] += duration(i)
		lastID := start + l.plan.entries[i].offsets().Last
		for len(edges) > 0 && int64(edges[0].parent) <= lastID {
			child := l.plan.entryAt(int64(edges[0].firstChild) - start)
			times[child] = max(times[child], times[i])
			edges = edges[1:]
		}
	}
	return times
}
