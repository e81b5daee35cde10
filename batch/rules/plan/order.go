package plan

import (
	"iter"
	"slices"

	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/order"
	"example.com/sheaf/batch/rules/validate"
)

// maxOutsideNames bounds the names that a request waits for, beyond as many as its own jobs have. A
// name takes a few bytes to send, and hundreds to look up.
const maxOutsideNames = 100_000

func (e *entry) orderSpec() order.Spec {
	spec := order.Spec{Name: e.name}
	if e.items != nil {
		spec.ElementNames = e.items.names
	}
	if e.links != nil {
		spec.After = e.links.after
		spec.AfterEach = e.links.afterEach
	}
	return spec
}

func (e *entry) references() iter.Seq[order.Reference] { return e.orderSpec().References() }

func (p *Plan) referencePointer(e *entry, ref order.Reference) string {
	return p.pointer(e) + ref.Pointer()
}

// order gives each entry its offset. When the server gives the ids, entries keep the order of the
// request, except that one gets a higher id than those that it names.
func (p *Plan) order(faults *validate.Faults) {
	nameIDs := p.numberWantedNames(faults)
	p.waitsForNames = len(nameIDs) > 0
	if p.waitsForNames {
		p.sortEntries(nameIDs, faults)
	}
	p.named = make(map[string]idset.Set, len(nameIDs))
	var next int32
	for i := range p.entries {
		e := &p.entries[i]
		e.offset = next
		next += e.count
		for name, offsets := range e.names() {
			if _, wanted := nameIDs[name]; wanted {
				p.named[name] = p.named[name].Append(offsets)
			}
		}
	}
}

// numberWantedNames gives an id to each name that some entry waits for. If there are too many, it
// adds a fault and drops all the links, so that no later step looks the names up.
func (p *Plan) numberWantedNames(faults *validate.Faults) map[string]int32 {
	limit := maxOutsideNames
	for i := range p.entries {
		for range p.entries[i].names() {
			limit++
		}
	}
	var ids map[string]int32
	for i := range p.entries {
		for ref := range p.entries[i].references() {
			if _, known := ids[ref.Name]; known {
				continue
			}
			if len(ids) == limit {
				pointer := p.referencePointer(&p.entries[i], ref)
				faults.OverLimitf(pointer, "%d different names of jobs outside it; use parent_ids", maxOutsideNames)
				for i := range p.entries {
					p.entries[i].links = nil
				}
				return nil
			}
			if ids == nil {
				ids = map[string]int32{}
			}
			ids[ref.Name] = int32(len(ids))
		}
	}
	return ids
}

// sortEntries reports cycles, and otherwise moves the entries unless they bring their own ids.
func (p *Plan) sortEntries(nameIDs map[string]int32, faults *validate.Faults) {
	nameCounts := make([]int32, len(nameIDs))
	for i := range p.entries {
		for name := range p.entries[i].names() {
			if id, wanted := nameIDs[name]; wanted {
				nameCounts[id]++
			}
		}
	}
	sequence, cycles, _ := order.Sort(entryGraph{p.entries, nameIDs}, nameCounts) // An entryGraph has no errors.
	for _, cycle := range cycles {
		faults.Addf(p.pointer(&p.entries[cycle.Position])+cycle.Pointer, "%s", cycle.Detail)
		p.offsetsInvalid = true
	}
	if len(cycles) > 0 || p.HasOwnIDs() || slices.IsSorted(sequence) {
		return
	}
	sorted := make([]entry, len(sequence))
	for i, position := range sequence {
		sorted[i] = p.entries[position]
	}
	p.entries = sorted
}

// entryGraph is a request's entries as an order.Graph.
type entryGraph struct {
	entries []entry
	nameIDs map[string]int32
}

func (g entryGraph) Len() int { return len(g.entries) }

func (g entryGraph) Spec(position int32) (order.Spec, error) {
	return g.entries[position].orderSpec(), nil
}

func (g entryGraph) NameID(name string) (int32, bool) {
	id, ok := g.nameIDs[name]
	return id, ok
}
