// Package capacity works out how many workers a queue needs, and how projects share a pool's cores.
// It does no I/O. The packing follows Toil's cluster scaler, and the sharing Peloton's resource
// pools; docs/capacity.md explains both.
//
// There are three ways in. Cycle.CapacityPlan (scale.go) says how many workers each pool should have now,
// Forecast.Estimate (forecast.go) what the jobs of a dry run would need, and Divide (share.go) how many cores
// each project gets. The first two pack jobs onto workers (pack.go, timeline.go).
package capacity

import (
	"cmp"
	"math"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/sizing"
)

// MaxJobsPerWorker is how many pods a kubelet takes by default.
const MaxJobsPerWorker = 110

// Resources is what a job takes or a worker has. Memory and Storage are bytes.
type Resources struct{ Mcpu, Memory, Storage, GPU int64 }

func resourcesOf(s batch.Shape) Resources {
	return Resources{Mcpu: s.CoresMcpu, Memory: s.MemoryBytes, Storage: s.StorageBytes, GPU: int64(s.GPU)}
}

func (r Resources) holds(need Resources) bool {
	return need.Mcpu <= r.Mcpu && need.Memory <= r.Memory && need.Storage <= r.Storage && need.GPU <= r.GPU
}

// copies is how many times over r holds need.
func (r Resources) copies(need Resources) int64 {
	times := func(has, takes int64) int64 {
		if takes == 0 {
			return math.MaxInt64
		}
		return has / takes
	}
	return min(
		times(r.Mcpu, need.Mcpu),
		times(r.Memory, need.Memory),
		times(r.Storage, need.Storage),
		times(r.GPU, need.GPU),
	)
}

// minus returns what is left of r after n jobs have each taken need.
func (r Resources) minus(n int64, need Resources) Resources {
	r.Mcpu -= n * need.Mcpu
	r.Memory -= n * need.Memory
	r.Storage -= n * need.Storage
	r.GPU -= n * need.GPU
	return r
}

func (r Resources) atMost(o Resources) Resources {
	return Resources{
		Mcpu:    min(r.Mcpu, o.Mcpu),
		Memory:  min(r.Memory, o.Memory),
		Storage: min(r.Storage, o.Storage),
		GPU:     min(r.GPU, o.GPU),
	}
}

func (r Resources) atLeast(o Resources) Resources {
	return Resources{
		Mcpu:    max(r.Mcpu, o.Mcpu),
		Memory:  max(r.Memory, o.Memory),
		Storage: max(r.Storage, o.Storage),
		GPU:     max(r.GPU, o.GPU),
	}
}

// lacks names the resources of which r has less than need.
func (r Resources) lacks(need Resources) (names []string) {
	if r.Mcpu < need.Mcpu {
		names = append(names, "cores")
	}
	if r.Memory < need.Memory {
		names = append(names, "memory")
	}
	if r.Storage < need.Storage {
		names = append(names, "storage")
	}
	if r.GPU < need.GPU {
		names = append(names, "GPUs")
	}
	return names
}

// compareShapes puts the preemptible first, and then the smaller.
func compareShapes(a, b Resources, aPreemptible, bPreemptible bool) int {
	if aPreemptible != bPreemptible {
		if aPreemptible {
			return -1
		}
		return 1
	}
	return cmp.Or(
		cmp.Compare(a.Memory, b.Memory),
		cmp.Compare(a.Mcpu, b.Mcpu),
		cmp.Compare(a.Storage, b.Storage),
		cmp.Compare(a.GPU, b.GPU),
	)
}

// workerType is a pool as packing sees it.
type workerType struct {
	name string
	Resources
	preemptible bool
	batch.Scaling
}

func workerTypeOf(p batch.Pool) workerType {
	return workerType{
		name:        p.Name,
		Resources:   Resources{Mcpu: p.Cores * 1000, Memory: p.Memory(), Storage: p.StorageBytes, GPU: int64(p.GPU)},
		preemptible: p.Preemptible,
		Scaling:     cmp.Or(p.Scaling, sizing.DefaultScaling()),
	}
}

func ascending(types []workerType) []workerType {
	return slices.SortedStableFunc(slices.Values(types), func(a, b workerType) int {
		return compareShapes(a.Resources, b.Resources, a.preemptible, b.preemptible)
	})
}

// usable is what a worker has for jobs. A byte is always left, so that a job which is cut down to
// fit still keeps others off.
func (w workerType) usable() Resources {
	r := w.Resources
	if w.Overhead {
		r.Memory = max(1, r.Memory-memoryOverhead(r.Memory))
		r.Storage = max(1, r.Storage-5e9-r.Storage/20)
	}
	return r
}

// memoryOverhead is what the system keeps of a worker's memory: a falling percentage of each further band.
func memoryOverhead(memory int64) int64 {
	const mi, gi = 1 << 20, 1 << 30
	if memory < gi {
		return 255 * mi
	}
	bands := []struct{ size, percent int64 }{{4 * gi, 25}, {4 * gi, 20}, {8 * gi, 10}, {112 * gi, 6}, {math.MaxInt64, 2}}
	overhead := int64(100 * mi)
	for _, band := range bands {
		inBand := min(memory, band.size)
		overhead += inBand * band.percent / 100
		memory -= inBand
	}
	return overhead
}

func (w workerType) clamp(workers int64) int64 { return max(w.MinWorkers, min(workers, w.MaxWorkers)) }

func divideUp(a, b int64) int64 { return (a + b - 1) / b }
