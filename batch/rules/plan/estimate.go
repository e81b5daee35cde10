package plan

import "iter"

// SpecJobs is the jobs of one spec that bear one name, or none.
type SpecJobs struct {
	// Spec counts the specs in the order of their offsets, and Shape indexes Plan.Shapes.
	Spec, Shape int
	Name        string
	Count       int64
}

// JobsBySpecAndName yields every job once. An array is one part, unless its items name its elements.
func (p *Plan) JobsBySpecAndName() iter.Seq[SpecJobs] {
	return func(yield func(SpecJobs) bool) {
		for i := range p.entries {
			e := &p.entries[i]
			unnamed := int64(e.count)
			for name, offsets := range e.names() {
				unnamed -= offsets.Len()
				if !yield(SpecJobs{i, int(e.shape), name, offsets.Len()}) {
					return
				}
			}
			if unnamed > 0 && !yield(SpecJobs{i, int(e.shape), "", unnamed}) {
				return
			}
		}
	}
}

// EndTimes returns when each spec would end, if each took its length and began once all the specs that
// it waits for had ended. Parents outside the bunch count as ended.
func (l *Layout) EndTimes(length func(spec int) float64) []float64 {
	p, start := l.plan, l.IDs.First
	times, runs := make([]float64, len(p.entries)), l.runs[l.firstEdgeRun(start):]
	// Parents come before their children, so a spec's start is final when its turn comes.
	for i := range p.entries {
		times[i] += length(i)
		for last := start + p.entries[i].offsets().Last; len(runs) > 0 && int64(runs[0].parent) <= last; runs = runs[1:] {
			child := p.entryAt(int64(runs[0].firstChild) - start)
			times[child] = max(times[child], times[i])
		}
	}
	return times
}
