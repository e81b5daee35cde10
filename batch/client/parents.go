package client

import (
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/validate"
)

const (
	// maxRangesPerName bounds the ranges that a name is turned into, since they count against a spec's size.
	maxRangesPerName = 10_000
	// maxUncachedUses is how many uses a name may have before its ids are worth remembering.
	maxUncachedUses = 16
)

// parents is what one spec waits for. A name is external if no job of the submission has it.
type parents struct {
	// given is the spec's own parent_ids.
	given []batch.IDRange
	// resolved has the ids that take the place of names in after.
	resolved idset.Set
	// byName has the submission's jobs for each name in after that is sent to the server as a name.
	byName []idset.Set
	// eachArrays has the ids of the submission's arrays that after_each names.
	eachArrays []idset.Set

	// sentAfter indexes the names in after that are sent as names: those of byName, and the external ones.
	sentAfter []int
	// externalAfter and externalAfterEach index the external names in those two lists.
	externalAfter     []int
	externalAfterEach []int
}

// shared returns the parents of every element, as far as they are known without the server.
func (p parents) shared() idset.Set {
	return idset.New(slices.Concat(p.given, p.resolved, slices.Concat(p.byName...)))
}

// countPairs counts the pairs of a parent and a child for an array of count elements, as a dry run reports them. It
// leaves out a batch's older jobs of a name.
func (p parents) countPairs(count int64) int64 {
	shared := p.shared()
	each := idset.New(slices.Concat(p.eachArrays...))
	return count*shared.Len() + each.Without(shared).Len()
}

// resolver turns names into ids, once the graph is ordered. It is not safe for concurrent use.
type resolver struct {
	*graph
	firstID int64
	// hasOlderJobs is true if the jobs are added to a batch, whose own jobs may have any name.
	hasOlderJobs bool
	// cache has the ids of names that many jobs have, by the index of the name's first use.
	cache map[int]idset.Set
}

func newResolver(g *graph, firstID int64, hasOlderJobs bool) *resolver {
	return &resolver{graph: g, firstID: firstID, hasOlderJobs: hasOlderJobs, cache: map[int]idset.Set{}}
}

// clone returns a resolver that another goroutine may use. What the two share is never written again.
func (r *resolver) clone() *resolver {
	return newResolver(new(*r.graph), r.firstID, r.hasOlderJobs)
}

func (r *resolver) idsOf(index int32) batch.IDRange {
	e := r.entries[index]
	first := r.firstID + int64(e.offset)
	return batch.IDRange{First: first, Last: first + int64(e.count) - 1}
}

func (r *resolver) idsNamed(name string) idset.Set {
	from, to := r.findName(name)
	if from == to {
		return nil
	}
	if ids, ok := r.cache[from]; ok {
		return ids
	}
	ranges := make([]batch.IDRange, 0, to-from)
	for _, use := range r.nameUses[from:to] {
		ids := r.idsOf(use.entry)
		if use.element != wholeSpec {
			ids.First += int64(use.element)
			ids.Last = ids.First
		}
		ranges = append(ranges, ids)
	}
	ids := idset.New(ranges)
	if to-from > maxUncachedUses {
		r.cache[from] = slices.Clone(ids)
	}
	return ids
}

// resolve finds the parents of a spec that stands for count jobs.
func (r *resolver) resolve(spec *batch.Spec, count int64, faults *validate.Faults) parents {
	p := parents{given: spec.ParentIDs}
	var resolved []batch.IDRange
	for ref := range references(spec) {
		ids := r.idsNamed(ref.Name)
		isExternal := len(ids) == 0
		switch {
		case isExternal && !r.hasOlderJobs:
			faults.Addf(ref.Pointer(), "no job is named %s", batch.Quote(ref.Name))
		case isExternal && ref.Each:
			p.externalAfterEach = append(p.externalAfterEach, ref.Index)
		case isExternal:
			p.externalAfter = append(p.externalAfter, ref.Index)
			p.sentAfter = append(p.sentAfter, ref.Index)
		case ref.Each && len(ids) > 1:
			faults.Addf(ref.Pointer(), "the jobs named %s are not one array", batch.Quote(ref.Name))
		case ref.Each && ids.Len() != count:
			faults.Addf(ref.Pointer(), "needs arrays of the same length, but this one has %d elements and %s has %d",
				count, batch.Quote(ref.Name), ids.Len())
		case ref.Each:
			p.eachArrays = append(p.eachArrays, ids)
		case len(ids) > maxRangesPerName || r.hasOlderJobs:
			// Only the server knows whether the batch's older jobs have the name too.
			p.byName = append(p.byName, ids)
			p.sentAfter = append(p.sentAfter, ref.Index)
		default:
			resolved = append(resolved, ids...)
		}
	}
	p.resolved = idset.New(resolved)
	return p
}

// countEdges is about what a spec counts against Limits.EdgesPerRequest, if it counts as some number of jobs and its
// request's ids start at bunchStart.
func (r *resolver) countEdges(p parents, jobs, bunchStart int64) (edges int64) {
	for _, run := range p.shared() {
		edges += jobs * r.countParents(run, bunchStart)
	}
	for _, array := range p.eachArrays {
		edges += max(jobs, r.countParents(array[0], bunchStart))
	}
	return edges
}

// countParents is how many parents the limit takes a run of ids for.
func (r *resolver) countParents(run batch.IDRange, bunchStart int64) int64 {
	outside := batch.IDRange{First: run.First, Last: min(run.Last, bunchStart-1)}
	n := min(max(0, outside.Len()), plan.MaxEdgesPerRun)
	if run.Last >= bunchStart {
		n += 1 + r.requestJobsUpTo(run.Last-r.firstID) - r.requestJobsUpTo(max(run.First, bunchStart)-r.firstID)
	}
	return n
}

// checkReferences adds the faults of all names to the graph, and counts the edges of all the jobs as one request.
func (r *resolver) checkReferences() (edges int64, err error) {
	if !r.hasEdges {
		return 0, nil
	}
	for index, e := range r.entries {
		spec, given, err := r.spec(int32(index))
		if err != nil {
			return 0, err
		}
		var faults validate.Faults
		edges += r.countEdges(r.resolve(spec, int64(e.count), &faults), spec.RequestJobs(), r.firstID)
		r.addFaults(Fault{Job: index, Origin: string(given.origin)}, faults.Err())
	}
	return edges, nil
}
