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
		s.coreLimits[wholePool(pool.Name)] = coreLimit{
			allocation: workers * workerMcpu,
			hardLimit:  pool.Scaling.MaxWorkers * workerMcpu,
		}
	}
}

// NeedsAllocating reports whether a call of Allocate could matter.
func (s *Scheduler) NeedsAllocating() bool {
	return len(s.sharedPools) > 0 && (s.HasQueued() || len(s.reservedRoom) > 0)
}

// Allocations is what the projects may use at one moment.
type Allocations struct {
	coreLimits   map[Scope]coreLimit
	reservedRoom map[Scope]scopeUsage
}

// Allocations returns a copy, by which a caller can tell whether Allocate and Reclaim changed anything.
func (s *Scheduler) Allocations() Allocations {
	return Allocations{maps.Clone(s.coreLimits), maps.Clone(s.reservedRoom)}
}

// Equal reports whether nothing has changed.
func (a Allocations) Equal(other Allocations) bool {
	return maps.Equal(a.coreLimits, other.coreLimits) && maps.Equal(a.reservedRoom, other.reservedRoom)
}

// Allocate divides each shared pool between the projects. readyMcpu is what their Ready jobs ask
// for, by pool and then by project. It returns the projects that have Ready jobs while they use less
// than their reserved cores, for Entitlements.
func (s *Scheduler) Allocate(projectNames map[int64]string, readyMcpu map[string]map[string]int64) []Scope {
	var underserved []Scope
	for _, pool := range s.pools {
		if s.sharedPools[pool.Name] {
			underserved = append(underserved, s.allocatePool(pool, projectNames, readyMcpu[pool.Name])...)
		}
	}
	s.reserveRoomFor(nil)
	return underserved
}

func (s *Scheduler) allocatePool(pool batch.Pool, names map[int64]string, readyMcpu map[string]int64) []Scope {
	total := s.capacity.Mcpu
	if s.boundedByPools {
		total = s.coreLimits[wholePool(pool.Name)].allocation
	}
	demand := map[string]int64{}
	for id, name := range names {
		wanted := s.byScope[Scope{pool.Name, id}].mcpu + readyMcpu[name]
		if wanted > 0 {
			demand[name] = wanted
		}
	}
	allocations := capacity.Divide(total, pool.Shares, demand)
	var underserved []Scope
	for _, id := range slices.Sorted(maps.Keys(names)) {
		name := names[id]
		scope := Scope{pool.Name, id}
		share := pool.Shares[name]
		reserved := min(share.ReservedMcpu, allocations[name])
		s.coreLimits[scope] = coreLimit{allocation: allocations[name], hardLimit: share.LimitMcpu, reserved: reserved}
		if readyMcpu[name] > 0 && s.byScope[scope].mcpu < reserved {
			underserved = append(underserved, scope)
		}
	}
	return underserved
}
