package sizing

import (
	"slices"
	"strings"
	"time"

	"example.com/sheaf/batch"
)

// Pools is the configured pools, in order of preference.
type Pools []batch.Pool

// defaultCores is the size of a default pool's worker.
const defaultCores = 16

// DefaultPools returns the pools of a server whose config names none.
func DefaultPools() Pools {
	pool := func(name, class string, memoryPerCore int64) batch.Pool {
		return batch.Pool{
			Name:          name,
			Cores:         defaultCores,
			MemoryPerCore: memoryPerCore,
			StorageBytes:  1 << 40,
			MemoryClass:   class,
			Image:         "ubuntu:24.04",
			Scaling:       DefaultScaling(),
		}
	}
	return Pools{pool("standard", "standard", 3.75e9), pool("highmem", "highmem", 6.5e9), pool("highcpu", "lowmem", 0.9e9)}
}

// DefaultScaling returns the scaling of a pool whose config sets none.
func DefaultScaling() batch.Scaling {
	return batch.Scaling{MaxWorkers: 10, TargetTime: 30 * time.Minute, Inertia: 0.1, Overhead: true}
}

// Named returns the pool with a name, if there is one.
func (pools Pools) Named(name string) (batch.Pool, bool) {
	i := slices.IndexFunc(pools, func(p batch.Pool) bool { return p.Name == name })
	if i < 0 {
		return batch.Pool{}, false
	}
	return pools[i], true
}

func (pools Pools) namesOpenTo(project string) string {
	var names []string
	for _, pool := range pools {
		if IsOpenTo(pool, project) {
			names = append(names, pool.Name)
		}
	}
	return strings.Join(names, ", ")
}

// IsOpenTo reports whether the project may use the pool.
func IsOpenTo(pool batch.Pool, project string) bool {
	return len(pool.Projects) == 0 || slices.Contains(pool.Projects, project)
}

// IsMachinePool reports whether the pool is one of MachinePools.
func IsMachinePool(pool batch.Pool) bool { return pool.MachineMemory > 0 }

// IsKeptForGPUs reports whether a job with no GPU gets the pool only by naming it.
func IsKeptForGPUs(pool batch.Pool) bool { return pool.GPU > 0 && !IsMachinePool(pool) }

// allowsNoWorker reports whether max_workers is 0. A Scaling that is not set at all means the default.
func allowsNoWorker(pool batch.Pool) bool {
	return pool.Scaling.MaxWorkers == 0 && pool.Scaling != batch.Scaling{}
}

// maxMcpu is the most millicores that a job may ask for in the pool.
func maxMcpu(pool batch.Pool) int64 {
	if IsMachinePool(pool) {
		return maxMachineCores * 1000
	}
	return pool.Cores * 1000
}

// maxMemory is the most memory that a job may ask for in the pool.
func maxMemory(pool batch.Pool) int64 {
	if IsMachinePool(pool) {
		return maxMachineMemory
	}
	return pool.Memory()
}
