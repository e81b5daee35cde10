package plan

import (
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/order"
	"example.com/sheaf/batch/rules/validate"
)

// Parents is what a job or an array waits for, in a form that holds wherever its bunch is placed.
type Parents struct {
	// Local holds offsets in the same bunch, and Existing ids in the batch.
	Local, Existing idset.Set
	// EachLocal and EachExisting hold the first elements of the arrays named in after_each.
	EachLocal, EachExisting idset.Set
}

// Shared returns the ids that every element waits for, in a bunch whose first id is start.
func (p Parents) Shared(start int64) idset.Set { return shiftedUnion(p.Local, start, p.Existing, 0) }

// Each returns the ids that only the element at index waits for, though Shared may hold them too.
func (p Parents) Each(start int64, index int) idset.Set {
	return shiftedUnion(p.EachLocal, start+int64(index), p.EachExisting, int64(index))
}

func shiftedUnion(local idset.Set, localShift int64, existing idset.Set, existingShift int64) idset.Set {
	if len(local) == 0 && existingShift == 0 {
		return existing
	}
	ranges := make([]batch.IDRange, 0, len(local)+len(existing))
	for _, r := range existing {
		ranges = append(ranges, shift(r, existingShift))
	}
	for _, r := range local {
		ranges = append(ranges, shift(r, localShift))
	}
	return idset.New(ranges)
}

// MayWaitOutside reports whether any job could have a parent that is not in the request.
func (p *Plan) MayWaitOutside() bool {
	hasIDs := func(e entry) bool { return e.links != nil && len(e.links.ids) > 0 }
	return p.waitsForNames || slices.ContainsFunc(p.entries, hasIDs)
}

// Resolve turns names and ranges into Parents, given what the batch has of WantedNames. It may be
// called again, with what the batch has by then.
func (p *Plan) Resolve(found *Found, faults *validate.Faults) {
	p.found = Found{}
	p.edgeBound = 0
	if found != nil {
		p.found = *found
	}
	nRows := p.rows()
	var fewestEdges int64
	for i := range p.entries {
		e := &p.entries[i]
		if e.links == nil {
			continue
		}
		parents := p.resolveEntry(e, faults)
		// The sets may overlap and a run of parents may be one row, so the exact count has to wait for Place.
		fewestEdges += e.rows() * int64(max(len(parents.Local), len(parents.Existing)))
		if fewestEdges > p.limits.EdgesPerRequest {
			p.tooManyEdges(e, faults)
			p.offsetsInvalid = true
			return
		}
		e.links.parents = parents
		p.edgeBound = min(p.edgeBound+parents.estimateRows(int64(e.count), nRows), p.limits.EdgesPerRequest)
	}
}

// estimateRows is about the most rows that the parents of count jobs take, in a request with nRows of its own.
func (p Parents) estimateRows(count, nRows int64) int64 {
	n := p.EachLocal.Len()*min(count, nRows) + p.EachExisting.Len()*min(count, MaxEdgesPerRun)
	for _, run := range p.Local {
		n += min(run.Len(), nRows)
	}
	for _, run := range p.Existing {
		n += min(run.Len(), MaxEdgesPerRun+nRows)
	}
	return n
}

func (p *Plan) tooManyEdges(e *entry, faults *validate.Faults) {
	field := "/after_each"
	if len(e.links.ids) > 0 {
		field = "/parent_ids"
	} else if len(e.links.after) > 0 {
		field = "/after"
	}
	faults.OverLimitf(p.pointer(e)+field, "%d edges; to join two large sets of jobs, put one job between them",
		p.limits.EdgesPerRequest)
}

func (p *Plan) resolveEntry(e *entry, faults *validate.Faults) Parents {
	var existing, eachLocal, eachExisting []batch.IDRange
	local := slices.Clone(e.links.siblings)
	for _, ids := range e.links.ids {
		if ids.First > 0 { // A faulty id was read as 0.
			existing = append(existing, ids)
		}
	}
	// A name that is given twice counts once. Most jobs wait for one name, and need no map for that.
	var seen map[order.Reference]bool
	if len(e.links.after)+len(e.links.afterEach) > 1 {
		seen = map[order.Reference]bool{}
	}
	for ref := range e.references() {
		key := order.Reference{Name: ref.Name, Each: ref.Each}
		if seen[key] {
			continue
		}
		if seen != nil {
			seen[key] = true
		}
		offsets, ids := p.jobsMeantBy(ref)
		count := offsets.Len() + ids.Len()
		switch {
		case count == 0:
			faults.Addf(p.referencePointer(e, ref), "no job in this request or in the batch is named %s", batch.Quote(ref.Name))
		case !ref.Each:
			local = append(local, offsets...)
			existing = append(existing, ids...)
		case len(offsets)+len(ids) > 1:
			faults.Addf(p.referencePointer(e, ref), "the jobs named %s are not one array", batch.Quote(ref.Name))
		case count != int64(e.count):
			faults.Addf(p.referencePointer(e, ref),
				"needs arrays of the same length, but this one has %d elements and %s has %d",
				e.count, batch.Quote(ref.Name), count)
		case len(offsets) > 0:
			eachLocal = append(eachLocal, singleID(offsets[0].First))
		default:
			eachExisting = append(eachExisting, singleID(ids[0].First))
		}
	}
	return Parents{
		Local:        idset.New(local),
		Existing:     idset.New(existing),
		EachLocal:    idset.New(eachLocal),
		EachExisting: idset.New(eachExisting),
	}
}
