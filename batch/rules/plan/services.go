package plan

import (
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

// maxServiceSteps bounds CheckServicesFit, whose work grows with the square of a chain of services.
// What it then leaves unchecked is found as a deadlock.
const maxServiceSteps = 2_000_000

// CheckServicesFit adds a fault for each job that could never run together with the services of the
// request that it needs, directly or through other services. tooMuch says why the shapes cannot all
// run at once, or returns "". It must follow Resolve, and start is the first job's id.
func (p *Plan) CheckServicesFit(start int64, tooMuch func([]batch.Shape) string, faults *validate.Faults) {
	if faults.Len() > 0 || !slices.ContainsFunc(p.Shapes, func(s batch.Shape) bool { return s.Instances > 0 }) {
		return
	}
	// services ascend by offset, and needs has for each of them all that it needs, itself included.
	var services []*entry
	needs := map[*entry][]*entry{}
	for i, steps := 0, 0; i < len(p.entries) && steps < maxServiceSteps; i++ {
		e, isService := &p.entries[i], p.Shapes[p.entries[i].shape].Instances > 0
		parents := e.parentsAmong(services, start)
		if len(parents) == 0 && !isService {
			continue
		}
		if len(parents) > 1 {
			p.checkServiceNames(e, parents, faults)
		}
		together, seen := []*entry{e}, map[*entry]bool{}
		for _, parent := range parents {
			steps += len(needs[parent])
			for _, needed := range needs[parent] {
				if !seen[needed] {
					seen[needed], together = true, append(together, needed)
				}
			}
		}
		if isService {
			services, needs[e] = append(services, e), together
		}
		shapes, names := make([]batch.Shape, len(together)), []string{}
		for j, member := range together {
			shapes[j] = p.Shapes[member.shape]
			if member != e && len(names) < 5 {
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

// parentsAmong returns the job's parents that are in services, which ascend by offset.
func (e *entry) parentsAmong(services []*entry, start int64) (found []*entry) {
	if e.links == nil {
		return nil
	}
	for _, parents := range e.links.parents.Shared(start) {
		at, _ := slices.BinarySearchFunc(services, parents.First-start, func(s *entry, offset int64) int { return int(int64(s.offset) - offset) })
		for ; at < len(services) && int64(services[at].offset) <= parents.Last-start; at++ {
			found = append(found, services[at])
		}
	}
	return found
}

// checkServiceNames refuses a job that would get the addresses of two services in one variable.
func (p *Plan) checkServiceNames(e *entry, services []*entry, faults *validate.Faults) {
	byPrefix := map[string]*entry{}
	for _, service := range services {
		prefix := batch.ServiceVar(service.name, "")
		if other := byPrefix[prefix]; other != nil && other != service {
			faults.Addf(p.pointer(e), "depends on the services %s and %s, whose addresses would both be in %s*; rename one",
				batch.Quote(other.name), batch.Quote(service.name), prefix)
			return
		}
		byPrefix[prefix] = service
	}
}
