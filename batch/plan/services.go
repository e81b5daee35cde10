package plan

import (
	"slices"
	"strings"

	"example.com/sheaf/batch"
)

// CheckServicesFit adds a fault for each job that could never run together with the services of the
// request that it needs, directly or through other services. tooMuch says why the shapes cannot all
// run at once, or returns "". It must follow Resolve, and start is the first job's id.
func (p *Plan) CheckServicesFit(start int64, tooMuch func([]batch.Shape) string, faults *batch.Faults) {
	if faults.Len() > 0 || !slices.ContainsFunc(p.Shapes, func(s batch.Shape) bool { return s.Instances > 0 }) {
		return
	}
	// services ascend by offset, and needs has for each of them all that it needs, itself included.
	var services []*entry
	needs := map[*entry][]*entry{}
	for i := range p.entries {
		e, isService := &p.entries[i], p.Shapes[p.entries[i].shape].Instances > 0
		together := e.withItsServices(start, services, needs)
		if isService {
			services, needs[e] = append(services, e), together
		} else if len(together) == 1 {
			continue
		}
		shapes, names := make([]batch.Shape, len(together)), []string{}
		for j, member := range together {
			if shapes[j] = p.Shapes[member.shape]; member != e && len(names) < 5 {
				names = append(names, batch.Quote(member.name))
			}
		}
		switch why := tooMuch(shapes); {
		case why == "":
		case len(names) == 0:
			faults.Addf(p.pointer(e)+"/service", "could never have all its instances running: they %s", why)
		default:
			faults.Addf(p.pointer(e)+"/resources", "could never run beside its services (%s): together they %s", strings.Join(names, ", "), why)
		}
	}
}

func (e *entry) withItsServices(start int64, services []*entry, needs map[*entry][]*entry) []*entry {
	together := []*entry{e}
	if e.links == nil {
		return together
	}
	seen := map[*entry]bool{}
	for _, parents := range e.links.parents.Shared(start) {
		at, _ := slices.BinarySearchFunc(services, parents.First-start, func(s *entry, offset int64) int { return int(int64(s.offset) - offset) })
		for ; at < len(services) && int64(services[at].offset) <= parents.Last-start; at++ {
			for _, needed := range needs[services[at]] {
				if !seen[needed] {
					seen[needed], together = true, append(together, needed)
				}
			}
		}
	}
	return together
}
