package schedule

import (
	"maps"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/capacity"
)

// SetWorkers lets each pool of a cluster fill its planned workers. A pool always has at least one,
// so that its first job does not wait for a capacity plan.
func (s *Scheduler) SetWorkers(planned map[string]int64) {
	for _, pool := range s.pools {
		workerMcpu := pool.Cores * 1000
		workers := min(max(planned[pool.Name], 1), pool.Scaling.MaxWorkers)
		s.quotas[wholePool(pool.Name)] = quota{
			allocation: workers * workerMcpu,
			hardLimit:  pool.Scaling.MaxWorkers * workerMcpu,
		}
	}
}

// NeedsAllocating reports whether a call of Allocate could matter.
func (s *Scheduler) NeedsAllocating() bool {
	return len(s.sharedPools) > 0 && (s.HasQueued() || len(s.setAside) > 0)
}

// Allocations is what the projects may use at one moment.
type Allocations struct {
	quotas   map[Tenant]quota
	setAside map[Tenant]tenantUsage
}

// Allocations returns a copy, by which a caller can tell whether Allocate and Reclaim changed anything.
func (s *Scheduler) Allocations() Allocations {
	return Allocations{maps.Clone(s.quotas), maps.Clone(s.setAside)}
}

// Equal reports whether nothing has changed.
func (a Allocations) Equal(other Allocations) bool {
	return maps.Equal(a.quotas, other.quotas) && maps.Equal(a.setAside, other.setAside)
}

// Allocate divides each shared pool between the projects. readyMcpu is what their Ready jobs ask
// for, by pool and then by project. It returns the projects that have Ready jobs while they use less
// than their reserved cores, for Entitlements.
func (s *Scheduler) Allocate(projectNames map[int64]string, readyMcpu map[string]map[string]int64) []Tenant {
	var underserved []Tenant
	for _, pool := range s.pools {
		if s.sharedPools[pool.Name] {
			underserved = append(underserved, s.allocatePool(pool, projectNames, readyMcpu[pool.Name])...)
		}
	}
	s.setAsideFor(nil)
	return underserved
}

func (s *Scheduler) allocatePool(pool batch.Pool, names map[int64]string, readyMcpu map[string]int64) []Tenant {
	total := s.capacity.Mcpu
	if s.boundedByPools {
		total = s.quotas[wholePool(pool.Name)].allocation
	}
	demand := map[string]int64{}
	for id, name := range names {
		wanted := s.byTenant[Tenant{pool.Name, id}].mcpu + readyMcpu[name]
		if wanted > 0 {
			demand[name] = wanted
		}
	}
	allocations := capacity.Divide(total, pool.Shares, demand)
	var underserved []Tenant
	for _, id := range slices.Sorted(maps.Keys(names)) {
		name := names[id]
		project := Tenant{pool.Name, id}
		share := pool.Shares[name]
		reserved := min(share.ReservedMcpu, allocations[name])
		s.quotas[project] = quota{allocation: allocations[name], hardLimit: share.LimitMcpu, reserved: reserved}
		if readyMcpu[name] > 0 && s.byTenant[project].mcpu < reserved {
			underserved = append(underserved, project)
		}
	}
	return underserved
}
