package plan

import (
	"fmt"
	"maps"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/order"
	"example.com/sheaf/batch/rules/validate"
)

// Found is the result of looking a request's WantedNames up in its batch. Nil means that there is no batch yet.
type Found struct {
	// Searched is the jobs whose names were looked at.
	Searched idset.Set
	ByName   map[string]NamedJobs
}

// NamedJobs is a batch's jobs of one name, sorted by how their updates relate to the one that a request is in.
type NamedJobs struct {
	Earlier idset.Set // committed, in an earlier update
	Staged  idset.Set // in the same update
	Later   idset.Set // committed, in a later update
}

// WantedNames lists the names that the request waits for, in order. The batch may have jobs of any
// of them, also of one that the request's own jobs have.
func (p *Plan) WantedNames() []string {
	wanted := map[string]bool{}
	for i := range p.entries {
		for ref := range p.entries[i].references() {
			if ref.Name != "" {
				wanted[ref.Name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(wanted))
}

// WaitsForNames reports whether any job has after or after_each.
func (p *Plan) WaitsForNames() bool { return p.waitsForNames }

// Searched is the jobs of the batch among which the request's names were resolved.
func (p *Plan) Searched() idset.Set { return p.found.Searched }

// JobNames lists the names of the request's jobs, each once.
func (p *Plan) JobNames() []string {
	names := map[string]bool{}
	for i := range p.entries {
		for name := range p.entries[i].names() {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// jobsMeantBy returns the jobs that a reference means: offsets in the request, and ids in the batch.
// It treats the request and the rest of its update alike, so the way that an update is cut into
// bunches cannot change the graph.
func (p *Plan) jobsMeantBy(ref order.Reference) (offsets, ids idset.Set) {
	offsets = p.named[ref.Name]
	others := p.found.ByName[ref.Name]
	switch {
	case len(offsets) == 0 && len(others.Staged) == 0:
		return nil, union(others.Earlier, others.Later)
	case ref.Each:
		// This means one array. The update's own is meant, even if an earlier pipeline used the name too.
		return offsets, others.Staged
	}
	// A later update is left out, as it would be if it had been a little slower to commit.
	return offsets, union(others.Earlier, others.Staged)
}

// union copies only if it must, since a name can have many ranges and many jobs that wait for it.
func union(a, b idset.Set) idset.Set {
	switch {
	case len(a) == 0:
		return b
	case len(b) == 0:
		return a
	}
	return idset.New(slices.Concat(a, b))
}

// RefuseLateNames refuses jobs whose name an earlier bunch of the update already waits for. waiting gives the ids
// of such a bunch for each name. The error points at the first job of each name, and is nil if there is none.
func (p *Plan) RefuseLateNames(waiting map[string]batch.IDRange) error {
	var faults validate.Faults
	reported := map[string]bool{}
	for i := range p.entries {
		e := &p.entries[i]
		for name, offsets := range e.names() {
			bunch, late := waiting[name]
			if !late || reported[name] {
				continue
			}
			reported[name] = true
			pointer := p.pointer(e)
			if e.name == "" {
				pointer += fmt.Sprintf("/array/items/%d", offsets.First-int64(e.offset))
			}
			faults.Addf(pointer+"/name", "%s comes too late: the bunch with the ids %s, in the same update, already waits for "+
				"that name and would not wait for this job; send all jobs of a name before those that wait for it, "+
				"or use another name", batch.Quote(name), bunch)
		}
	}
	return faults.Err()
}
