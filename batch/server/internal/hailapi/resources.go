package hailapi

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/units"
	"example.com/sheaf/batch/rules/validate"
)

const (
	defaultCPU     = "1"
	defaultMemory  = "standard"
	defaultStorage = "0Gi"

	gib        = 1 << 30
	minMcpu    = 250
	minStorage = 10 * gib
)

// resourceRequest is a job's resources as they were sent. An empty text was absent.
type resourceRequest struct {
	cpu, memory, storage string
	// dedicated is true if preemptible is false.
	dedicated bool
	// form2020 is true for a job with no "process". It is sized as a native job is, which is Hail's rule of 2020.
	form2020 bool
}

// sizedRequest is a resourceRequest as native resources, or else its faults.
type sizedRequest struct {
	resources batch.Resources
	// resourcesJSON and requestJSON go into the stored spec.
	resourcesJSON, requestJSON []byte
	faults                     []batch.Fault
}

// sizer sizes the jobs of one bunch, most of which repeat a request.
type sizer struct {
	pools sizing.Pools
	// project is called only if some pool is not open to all.
	project projectFunc
	known   map[resourceRequest]*sizedRequest
}

func (s *sizer) size(r resourceRequest) (*sizedRequest, error) {
	if result, ok := s.known[r]; ok {
		return result, nil
	}
	var project string
	if slices.ContainsFunc(s.pools, func(p batch.Pool) bool { return len(p.Projects) > 0 }) {
		var err error
		project, err = s.project()
		if err != nil {
			return nil, err
		}
	}
	result := &sizedRequest{requestJSON: encode(r.cpu + "," + r.memory + "," + r.storage)}
	rule := sizeToday
	if r.form2020 {
		rule = size2020
	}
	result.resources, result.faults = rule(r, s.pools, project)
	if r.dedicated {
		result.resources.Preemptible = new(false)
	}
	result.resourcesJSON = encode(result.resources)
	const maxKnown = 1024
	if len(s.known) == 0 || len(s.known) == maxKnown {
		s.known = map[resourceRequest]*sizedRequest{}
	}
	s.known[r] = result
	return result, nil
}

// unsatisfiable has the words that Hail's callers look for.
func unsatisfiable(why string) batch.Fault {
	return batch.Fault{Pointer: "/resources", Detail: "is refused: the resource requests are unsatisfiable: " + why}
}

// size2020 leaves the resources as they are, and only checks that the native rule can size them.
func size2020(r resourceRequest, pools sizing.Pools, project string) (batch.Resources, []batch.Fault) {
	spec := batch.Spec{Resources: batch.Resources{
		CPU:     batch.Quantity(r.cpu),
		Memory:  batch.Quantity(r.memory),
		Storage: batch.Quantity(r.storage),
	}}
	var found validate.Faults
	pools.Size(&spec, project, &found)
	e, ok := errors.AsType[*batch.Error](found.Err())
	if !ok {
		return spec.Resources, nil
	}
	for i, fault := range e.Faults {
		if found.IsUnsatisfiable(fault) {
			e.Faults[i].Detail = unsatisfiable("it " + fault.Detail).Detail
		}
	}
	return spec.Resources, e.Faults
}

// demand is a request in numbers. class is set in place of memory if that was a word.
type demand struct {
	mcpu, memory, storage int64
	class                 string
}

func readDemand(r resourceRequest) (demand, []batch.Fault) {
	var faults []batch.Fault
	fail := func(key, format string, args ...any) {
		faults = append(faults, batch.Fault{Pointer: "/resources/" + key, Detail: fmt.Sprintf(format, args...)})
	}
	var d demand
	var ok bool

	cpu := cmp.Or(r.cpu, defaultCPU)
	d.mcpu, ok = millicores(cpu)
	if !ok {
		fail("cpu", "must match regex: %s", cpuPattern)
	} else if d.mcpu != roundUpMcpu(d.mcpu) {
		fail("cpu", "is a bad resource request for job: cpu must be a power of two with a min of 0.25; found %s", cpu)
	}

	memory := cmp.Or(r.memory, defaultMemory)
	if slices.Contains(sizing.MemoryClasses, memory) {
		d.class = memory
	} else {
		d.memory, ok = byteCount(memory)
		if !ok {
			fail("memory", "must match regex: %s, or else .resources.memory must be one of: %s",
				bytesPattern, strings.Join(sizing.MemoryClasses, ", "))
		}
	}

	d.storage, ok = byteCount(cmp.Or(r.storage, defaultStorage))
	if !ok {
		fail("storage", "must match regex: %s", bytesPattern)
	} else if d.storage > 0 {
		d.storage = max(minStorage, divideUp(d.storage, gib)*gib)
	}
	return d, faults
}

// sizeToday applies Hail's present rule to our pools.
func sizeToday(r resourceRequest, pools sizing.Pools, project string) (batch.Resources, []batch.Fault) {
	d, faults := readDemand(r)
	if faults != nil {
		return batch.Resources{}, faults
	}
	pools = slices.DeleteFunc(slices.Clone(pools), func(p batch.Pool) bool {
		return !sizing.IsOpenTo(p, project) || sizing.IsKeptForGPUs(p) || (r.dedicated && p.Preemptible)
	})
	pool, mcpu := d.choosePool(pools)
	var resources batch.Resources
	switch {
	case mcpu > 0:
		// With no memory named, a native job gets its cores' share, as Hail's does.
		resources.CPU = batch.Quantity(units.FormatCores(mcpu))
		resources.Pool = pool.Name
	case d.class == "" && slices.ContainsFunc(pools, d.fitsMachine):
		// No power of two of the machine's cores stands for this much memory, so it is sized as a native job.
		resources.CPU = batch.Quantity(units.FormatCores(d.mcpu))
		resources.Memory = batch.Quantity(fmt.Sprintf("%dB", d.memory))
	default:
		return batch.Resources{}, []batch.Fault{unsatisfiable(describeMisfit(r, pools))}
	}
	if d.storage > 0 {
		resources.Storage = batch.Quantity(strconv.FormatInt(d.storage/gib, 10) + "Gi")
	}
	return resources, nil
}

// choosePool returns a pool and the millicores that the job takes in it, which are 0 if no pool fits.
// Of the pools that fit, a memory class takes the first. A size of memory takes the one where the job
// costs least, and then the one where it takes least.
func (d demand) choosePool(pools sizing.Pools) (best batch.Pool, bestMcpu int64) {
	hasClass := func(p batch.Pool) bool { return p.MemoryClass == d.class }
	// The client's tools send "standard" unasked, so it must work where no pool has that class.
	anyClass := d.class == "" || (d.class == defaultMemory && !slices.ContainsFunc(pools, hasClass))
	for _, p := range pools {
		if (!anyClass && !hasClass(p)) || d.memory > p.Cores*p.MemoryPerCore || d.storage > p.StorageBytes {
			continue
		}
		mcpu := roundUpMcpu(max(d.mcpu, divideUp(d.memory*1000, p.MemoryPerCore)))
		if mcpu > p.Cores*1000 {
			continue
		}
		cheaper := cmp.Or(
			cmp.Compare(p.PricePerCoreHour*float64(mcpu), best.PricePerCoreHour*float64(bestMcpu)),
			cmp.Compare(mcpu, bestMcpu),
			cmp.Compare(p.MemoryPerCore, best.MemoryPerCore),
		) < 0
		if bestMcpu == 0 || (d.class == "" && cheaper) {
			best = p
			bestMcpu = mcpu
		}
	}
	return best, bestMcpu
}

func (d demand) fitsMachine(p batch.Pool) bool {
	return sizing.IsMachinePool(p) && d.mcpu <= p.Cores*1000 && d.memory <= p.Memory() && d.storage <= p.StorageBytes
}

func describeMisfit(r resourceRequest, pools sizing.Pools) string {
	text := fmt.Sprintf("no pool has cpu=%s, memory=%s, storage=%s, preemptible=%t",
		cmp.Or(r.cpu, defaultCPU), cmp.Or(r.memory, defaultMemory), cmp.Or(r.storage, defaultStorage), !r.dedicated)
	for _, p := range pools {
		text += fmt.Sprintf(" (%s has %d cores, %s of memory and %s of storage)",
			p.Name, p.Cores, units.FormatBytes(p.Memory()), units.FormatBytes(p.StorageBytes))
	}
	return text
}

// roundUpMcpu returns the least of 250, 500, 1000, 2000 and so on that is at least mcpu.
func roundUpMcpu(mcpu int64) int64 {
	return minMcpu << bits.Len64(uint64(max(1, divideUp(mcpu, minMcpu))-1))
}

func divideUp(a, b int64) int64 { return (a + b - 1) / b }
