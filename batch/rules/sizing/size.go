// Package sizing turns the resources that a job asks for into a pool and a batch.Shape, or explains why no
// pool suits the job. Start at Pools.Size. Machine then cuts a shape down to what a local executor has.
package sizing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/units"
	"example.com/sheaf/batch/rules/validate"
)

// Size chooses the job's pool and computes its resources there. If it cannot, it adds the reasons
// to faults, with pointers relative to the spec, and returns false.
func (pools Pools) Size(spec *batch.Spec, project string, faults *validate.Faults) (batch.Shape, bool) {
	asked, readable := readRequest(spec, faults)
	candidates := pools.candidates(spec.Resources.Pool, project, asked, faults)
	if !readable || len(candidates) == 0 {
		return batch.Shape{}, false
	}
	copies := int64(max(1, spec.Service.Count()))
	var overLimits []string
	for _, pool := range candidates.thatFit(asked) {
		shape := shapeIn(pool, asked)
		projectLimit := pool.Shares[project].LimitMcpu
		workers := workersFor(pool, shape, copies)
		switch {
		case projectLimit > 0 && shape.CoresMcpu > projectLimit/copies:
			overLimits = append(overLimits, explainProjectLimit(pool, shape, asked, copies, project))
		case pool.Scaling.MaxWorkers > 0 && workers > pool.Scaling.MaxWorkers:
			overLimits = append(overLimits, fmt.Sprintf(
				"needs %d workers for its %d instances in the pool %s, whose max_workers is %d",
				workers, copies, pool.Name, pool.Scaling.MaxWorkers))
		default:
			return shape, true
		}
	}
	if len(overLimits) > 0 {
		faults.Addf("/resources", "%s", strings.Join(overLimits, "; "))
	} else {
		candidates.explainTooLarge(asked, faults)
	}
	return batch.Shape{}, false
}

// candidates narrows the pools down by everything but size. The first rule that leaves no pool is the fault.
func (pools Pools) candidates(name, project string, asked request, faults *validate.Faults) Pools {
	noPool := "no pool that this job can use"
	if name != "" {
		noPool = "no pool named " + batch.Quote(name)
	}
	left := slices.Clone(pools)

	left = slices.DeleteFunc(left, func(p batch.Pool) bool { return name != "" && p.Name != name })
	if len(left) == 0 {
		faults.Addf("/resources/pool", "there is %s; the pools are %s", noPool, pools.namesOpenTo(project))
		return nil
	}
	left = slices.DeleteFunc(left, func(p batch.Pool) bool { return !IsOpenTo(p, project) })
	if len(left) == 0 {
		faults.Forbidf("/resources/pool", "%s is open to the project %s", noPool, batch.Quote(project))
		return nil
	}
	left = slices.DeleteFunc(left, func(p batch.Pool) bool { return asked.class != "" && p.MemoryClass != asked.class })
	if len(left) == 0 {
		faults.Addf("/resources/memory", `%s has %s memory; give a size such as "4Gi"`, noPool, asked.class)
		return nil
	}
	left = slices.DeleteFunc(left, func(p batch.Pool) bool { return !asked.preemptible && p.Preemptible })
	if len(left) == 0 {
		faults.Addf("/resources/preemptible", "is false, but %s has workers that are not preemptible", noPool)
		return nil
	}
	left = slices.DeleteFunc(left, func(p batch.Pool) bool { return name == "" && asked.gpu <= 0 && IsKeptForGPUs(p) })
	if len(left) == 0 {
		faults.Unsatisfiablef("/resources", "asks for no GPU, but only GPU pools are open to it; name one in resources.pool")
		return nil
	}
	if !slices.ContainsFunc(left, func(p batch.Pool) bool { return !allowsNoWorker(p) }) {
		faults.Addf("/resources/pool", "the job would never start, since max_workers is 0 in every pool that suits it: %s",
			left.namesOpenTo(project))
		return nil
	}
	return slices.DeleteFunc(left, allowsNoWorker)
}

// thatFit returns the pools that take a job of this size, best first.
func (pools Pools) thatFit(asked request) Pools {
	fit := slices.DeleteFunc(slices.Clone(pools), func(p batch.Pool) bool {
		return asked.mcpu > maxMcpu(p) || asked.memory > maxMemory(p) || asked.storage > p.StorageBytes || asked.gpu > p.GPU
	})
	if len(fit) > 0 && IsMachinePool(fit[0]) {
		// Each of these fits any job, so their order alone would never send a large one to highmem. A job
		// goes where it would among the default pools, or else where its memory costs the fewest cores.
		cost := func(p batch.Pool) int64 { return max(asked.mcpu, mcpuForMemory(p, asked.memory), defaultCores*1000) }
		slices.SortStableFunc(fit, func(a, b batch.Pool) int { return cmp.Compare(cost(a), cost(b)) })
	}
	return fit
}

// shapeIn sizes a request in a pool. The request must fit the pool, which keeps the products from overflowing.
func shapeIn(pool batch.Pool, asked request) batch.Shape {
	memory := asked.memory
	if memory == 0 {
		memory = asked.mcpu * pool.MemoryPerCore / 1000
	}
	return batch.Shape{
		Pool:         pool.Name,
		CoresMcpu:    max(asked.mcpu, min(mcpuForMemory(pool, memory), pool.Cores*1000)),
		MemoryBytes:  memory,
		StorageBytes: asked.storage,
		GPU:          asked.gpu,
		Preemptible:  asked.preemptible,
	}
}

// WithMemory returns the shape with more memory in the same pool, or as much as the pool's workers have.
func (pools Pools) WithMemory(shape batch.Shape, bytes int64) batch.Shape {
	pool, ok := pools.Named(shape.Pool)
	bytes = min(bytes, pool.Memory())
	if !ok || bytes <= shape.MemoryBytes {
		return shape
	}
	return shapeIn(pool, request{
		mcpu:        shape.CoresMcpu,
		memory:      bytes,
		storage:     shape.StorageBytes,
		gpu:         shape.GPU,
		preemptible: shape.Preemptible,
	})
}

// mcpuForMemory returns the millicores whose share of a worker's memory is so many bytes.
func mcpuForMemory(pool batch.Pool, bytes int64) int64 {
	return (bytes*1000 + pool.MemoryPerCore - 1) / pool.MemoryPerCore
}

// workersFor returns the fewest workers that hold some copies of a shape. The shape's cores stand for its
// memory too. A copy that is larger than a worker counts as one worker.
func workersFor(pool batch.Pool, shape batch.Shape, copies int64) int64 {
	copiesThatFit := func(workerHas, copyTakes int64) int64 {
		if copyTakes <= 0 {
			return copies
		}
		return max(1, workerHas/copyTakes)
	}
	perWorker := min(
		copiesThatFit(pool.Cores*1000, shape.CoresMcpu),
		copiesThatFit(pool.StorageBytes, shape.StorageBytes),
		copiesThatFit(int64(pool.GPU), int64(shape.GPU)),
	)
	return (copies-1)/perWorker + 1
}

// DescribeNeeds puts in words what all copies of a job take together.
func DescribeNeeds(shape batch.Shape) string {
	cores := units.FormatCores(shape.CoresMcpu * shape.Copies())
	memory := units.FormatBytes(shape.MemoryBytes * shape.Copies())
	if shape.GPU == 0 {
		return fmt.Sprintf("cpu %s and memory %s", cores, memory)
	}
	return fmt.Sprintf("%s, cpu %s and memory %s", units.FormatGPUs(shape.GPUs()), cores, memory)
}

func explainProjectLimit(pool batch.Pool, shape batch.Shape, asked request, copies int64, project string) string {
	needs := units.FormatCores(shape.CoresMcpu) + " cores"
	if shape.CoresMcpu > asked.mcpu {
		needs += " (for its memory)"
	}
	if copies > 1 {
		needs += fmt.Sprintf(" for each of %d instances", copies)
	}
	return fmt.Sprintf("needs %s in the pool %s, where the limit of the project %s is %s cores in all",
		needs, pool.Name, batch.Quote(project), units.FormatCores(pool.Shares[project].LimitMcpu))
}

// explainTooLarge names each resource that no pool has enough of. If there is none, it blames the combination.
func (pools Pools) explainTooLarge(asked request, faults *validate.Faults) {
	where := "any pool that this job can use"
	if len(pools) == 1 {
		where = "the pool " + pools[0].Name
	}
	var most request
	for _, pool := range pools {
		most.mcpu = max(most.mcpu, maxMcpu(pool))
		most.memory = max(most.memory, maxMemory(pool))
		most.storage = max(most.storage, pool.StorageBytes)
		most.gpu = max(most.gpu, pool.GPU)
	}
	explained := false
	explain := func(pointer, amount, maximum string) {
		explained = true
		// The executor may have refused the same field already, and knows better what to do about it.
		if !faults.Covers(pointer) {
			faults.Unsatisfiablef(pointer, "asks for %s, but the maximum in %s is %s", amount, where, maximum)
		}
	}
	if asked.mcpu > most.mcpu {
		explain("/resources/cpu", units.FormatCores(asked.mcpu)+" cores", units.FormatCores(most.mcpu)+" cores")
	}
	if asked.memory > most.memory {
		explain("/resources/memory", units.FormatBytes(asked.memory), units.FormatBytes(most.memory))
	}
	if asked.storage > most.storage {
		explain(asked.storagePointer, units.FormatBytes(asked.storage), units.FormatBytes(most.storage))
	}
	if asked.gpu > most.gpu {
		explain("/resources/gpu", fmt.Sprint(asked.gpu, " GPUs"), fmt.Sprint(most.gpu, " GPUs"))
	}
	if explained {
		return
	}

	maxima := make([]string, len(pools))
	for i, pool := range pools {
		maxima[i] = pool.Name + " has " + describeResources(pool.Cores*1000, pool.Memory(), pool.StorageBytes, pool.GPU)
	}
	faults.Unsatisfiablef("/resources", "asks for %s, which no one pool has; at the maximum, %s",
		describeResources(asked.mcpu, asked.memory, asked.storage, asked.gpu), strings.Join(maxima, "; "))
}

func describeResources(mcpu, memory, storage int64, gpu int) string {
	return fmt.Sprintf("%s cores, %s of memory, %s of storage and %d GPUs",
		units.FormatCores(mcpu), units.FormatBytes(memory), units.FormatBytes(storage), gpu)
}
