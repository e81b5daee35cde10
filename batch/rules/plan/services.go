package plan

import (
	"cmp"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

// maxServiceSteps bounds CheckServicesFit, whose work grows with the square of a chain of services.
// The driver finds what is then left unchecked, as a deadlock.
const maxServiceSteps = 2_000_000

// CheckServicesFit adds a fault for each job that could never run together with the services of the
// request that it needs, directly or through other services. tooMuch says why the shapes cannot all
// run at once, or returns "". It must follow Resolve, and start is the first job's id.
func (p *Plan) CheckServicesFit(start int64, tooMuch func([]batch.Shape) string, faults *validate.Faults) {
	if faults.Len() > 0 || !slices.ContainsFunc(p.Shapes, batch.Shape.IsService) {
		return
	}
	// services are in order of offset. For each of them, needs has all the services that it needs, and itself.
	var services []*entry
	needs := map[*entry][]*entry{}
	steps := 0
	for i := 0; i < len(p.entries) && steps < maxServiceSteps; i++ {
		e := &p.entries[i]
		isService := p.Shapes[e.shape].IsService()
		parents := e.parentsAmong(services, start)
		if len(parents) == 0 && !isService {
			continue
		}
		if len(parents) > 1 {
			p.checkServiceNames(e, parents, faults)
		}
		together := []*entry{e}
		seen := map[*entry]bool{}
		for _, parent := range parents {
			steps += len(needs[parent])
			for _, needed := range needs[parent] {
				if !seen[needed] {
					seen[needed] = true
					together = append(together, needed)
				}
			}
		}
		if isService {
			services = append(services, e)
			needs[e] = together
		}
		p.checkFitTogether(together, tooMuch, faults)
	}
}

// checkFitTogether takes a job followed by the services that it needs, and blames the job if they cannot all run.
func (p *Plan) checkFitTogether(together []*entry, tooMuch func([]batch.Shape) string, faults *validate.Faults) {
	shapes := make([]batch.Shape, len(together))
	for i, e := range together {
		shapes[i] = p.Shapes[e.shape]
	}
	why := tooMuch(shapes)
	if why == "" {
		return
	}
	job, services := together[0], together[1:]
	if len(services) == 0 {
		faults.Addf(p.pointer(job)+"/service", "could never have all its instances running: they %s", why)
		return
	}
	const maxNamed = 5
	var names []string
	for _, service := range services[:min(len(services), maxNamed)] {
		names = append(names, batch.Quote(service.name))
	}
	faults.Addf(p.pointer(job)+"/resources", "could never run beside its services (%s): together they %s",
		strings.Join(names, ", "), why)
}

// parentsAmong returns the job's parents that are in services, which ascend by offset.
func (e *entry) parentsAmong(services []*entry, start int64) (found []*entry) {
	if e.links == nil {
		return nil
	}
	for _, parents := range e.links.parents.Shared(start) {
		at, _ := slices.BinarySearchFunc(services, parents.First-start, func(s *entry, offset int64) int {
			return cmp.Compare(int64(s.offset), offset)
		})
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
