package client

import (
	"encoding/json"
	"maps"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/validate"
)

// mostRanges bounds the ranges that a name is turned into, since they count against a spec's size.
const mostRanges = 10_000

// links is what one spec waits for, with the submission's own names turned into ids.
type links struct {
	// given is the spec's own parent_ids, and resolved what its names in after came to.
	given    []batch.IDRange
	resolved idset.Set
	// scattered has the ids of the names that are left to the server although their jobs are ours.
	scattered []idset.Set
	// each has the ids of our arrays that after_each names.
	each []idset.Set
	// foreign indexes the names in after that are not ours, and left all that go to the server.
	foreign, left []int
	// foreignEach indexes the names in after_each that are not ours.
	foreignEach []int
}

// resolver turns names into ids, once the graph is ordered.
type resolver struct {
	*graph
	start int64
	// adding is true if the batch has jobs from before, which may bear any name.
	adding bool
	// shared remembers the names that many jobs bear.
	shared map[int]idset.Set
}

func newResolver(g *graph, start int64, adding bool) *resolver {
	return &resolver{graph: g, start: start, adding: adding, shared: map[int]idset.Set{}}
}

func (r *resolver) idsNamed(name string) idset.Set {
	const many = 16
	from, to := r.find(name)
	if ids, known := r.shared[from]; known && from < to {
		return ids
	}
	ranges := make([]batch.IDRange, 0, to-from)
	for _, b := range r.bearers[from:to] {
		e := r.entries[b.entry]
		ids := batch.IDRange{First: r.start + int64(e.offset), Last: r.start + int64(e.offset+e.count) - 1}
		if b.element != wholeEntry {
			ids = batch.IDRange{First: ids.First + int64(b.element), Last: ids.First + int64(b.element)}
		}
		ranges = append(ranges, ids)
	}
	ids := idset.New(ranges)
	if to-from > many {
		r.shared[from] = slices.Clone(ids)
	}
	return ids
}

func (r *resolver) resolve(spec *batch.Spec, count int64, faults *validate.Faults) links {
	l := links{given: spec.ParentIDs}
	var resolved []batch.IDRange
	for ref := range references(spec) {
		ids, each, i, name := r.idsNamed(ref.Name), ref.Each, ref.Index, ref.Name
		switch {
		case len(ids) == 0 && !r.adding:
			faults.Addf(ref.Pointer(), "no job is named %s", batch.Quote(name))
		case len(ids) == 0 && each:
			l.foreignEach = append(l.foreignEach, i)
		case len(ids) == 0:
			l.foreign, l.left = append(l.foreign, i), append(l.left, i)
		case each && len(ids) > 1:
			faults.Addf(ref.Pointer(), "the jobs named %s are not one array", batch.Quote(name))
		case each && ids.Len() != count:
			faults.Addf(ref.Pointer(), "needs arrays of the same length, but this one has %d elements and %s has %d", count, batch.Quote(name), ids.Len())
		case each:
			l.each = append(l.each, ids)
		case len(ids) > mostRanges || r.adding:
			// Only the server knows whether the batch's older jobs bear the name too.
			l.scattered, l.left = append(l.scattered, ids), append(l.left, i)
		default:
			resolved = append(resolved, ids...)
		}
	}
	l.resolved = idset.New(resolved)
	return l
}

// common is the parents of every element, as far as they are known here.
func (l links) common() idset.Set {
	return idset.New(slices.Concat(l.given, l.resolved, slices.Concat(l.scattered...)))
}

// edges counts those of count elements, but not the ones that a name in the batch adds.
func (l links) edges(count int64) int64 {
	common := l.common()
	return count*common.Len() + idset.New(slices.Concat(l.each...)).Without(common).Len()
}

// members is a spec's fields, as text.
type members map[string]json.RawMessage

// setList writes a field, or removes it if the list is empty.
func setList[T any](m members, name string, list []T) {
	delete(m, name)
	if len(list) > 0 {
		m[name], _ = marshal(list) // names and ids cannot fail
	}
}

func (m members) without(names ...string) members {
	m = maps.Clone(m)
	for _, name := range names {
		delete(m, name)
	}
	return m
}

func pick(names []string, indexes []int) (picked []string) {
	for _, i := range indexes {
		picked = append(picked, names[i])
	}
	return picked
}

// check finds the faults of names and ids, and counts the edges.
func (r *resolver) check() (edges int64, err error) {
	for index, e := range r.entries {
		if !r.linked {
			break
		}
		spec, record, err := r.spec(int32(index))
		if err != nil {
			return 0, err
		}
		var faults validate.Faults
		edges += r.resolve(spec, int64(e.count), &faults).edges(int64(e.count))
		r.blame(index, string(record.origin), "", faults.Err())
	}
	return edges, nil
}
