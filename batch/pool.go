package batch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Pool is a kind of worker.
type Pool struct {
	Name          string `json:"name"`
	Cores         int64  `json:"cores"`
	MemoryPerCore int64  `json:"memory_per_core_bytes"`
	StorageBytes  int64  `json:"storage_bytes"`
	GPU           int    `json:"gpu"`
	Preemptible   bool   `json:"preemptible"`
	// MemoryClass is the word for resources.memory that selects this pool, if any.
	MemoryClass string `json:"memory_class,omitempty"`
	// Image is for jobs that name none, on a cluster.
	Image            string  `json:"image"`
	PricePerCoreHour float64 `json:"price_per_core_hour"`
	// Projects may use the pool. If there are none, all may.
	Projects []string `json:"-"`
	Scaling  Scaling  `json:"-"`
	// Shares is by project. If there are any, a project that is not named has a weight of 1 and nothing else.
	Shares map[string]Share `json:"-"`
	// MachineMemory is set only by MachinePools, to the memory of the machine that the pool stands for.
	MachineMemory int64 `json:"-"`
}

// Memory is the most memory that a job can have in the pool.
func (p Pool) Memory() int64 { return max(p.Cores*p.MemoryPerCore, p.MachineMemory) }

// IsMachine reports whether the pool is one of MachinePools.
func (p Pool) IsMachine() bool { return p.MachineMemory > 0 }

// maxMcpu is the most millicores that a job may ask for in the pool.
func (p Pool) maxMcpu() int64 {
	if p.IsMachine() {
		return mostCores * 1000
	}
	return p.Cores * 1000
}

// maxMemory is the most memory that a job may ask for in the pool.
func (p Pool) maxMemory() int64 {
	if p.IsMachine() {
		return mostMemory
	}
	return p.Memory()
}

// KeptForGPUs reports whether a job with no GPU gets the pool only by naming it.
func (p Pool) KeptForGPUs() bool { return p.GPU > 0 && !p.IsMachine() }

// Pools is the configured pools, in order of preference.
type Pools []Pool

// MemoryClasses are the words that resources.memory takes in place of a size.
var MemoryClasses = []string{"lowmem", "standard", "highmem"}

// defaultCores is the size of a default pool's worker.
const defaultCores = 16

// DefaultPools are the pools of a server whose config names none.
func DefaultPools() Pools {
	pool := func(name, class string, memoryPerCore int64) Pool {
		return Pool{Name: name, Cores: defaultCores, MemoryPerCore: memoryPerCore, StorageBytes: 1 << 40, MemoryClass: class, Image: "ubuntu:24.04", Scaling: DefaultScaling()}
	}
	return Pools{pool("standard", "standard", 3.75e9), pool("highmem", "highmem", 6.5e9), pool("highcpu", "lowmem", 0.9e9)}
}

// OpenTo reports whether the project may use the pool.
func (p Pool) OpenTo(project string) bool {
	return len(p.Projects) == 0 || slices.Contains(p.Projects, project)
}

// Shape is the resources that a job is granted.
type Shape struct {
	Pool         string `json:"pool"`
	CoresMcpu    int64  `json:"cores_mcpu"`
	MemoryBytes  int64  `json:"memory_bytes"`
	StorageBytes int64  `json:"storage_bytes"`
	GPU          int    `json:"gpu"`
	// Preemptible says whether the job may run on a worker that can be taken away.
	Preemptible bool `json:"preemptible"`
	// Instances is 0 unless the job is a service. The other fields are then for each instance.
	Instances int `json:"instances,omitempty"`
}

// Copies is how many times over the job takes its resources.
func (s Shape) Copies() int64 { return int64(max(1, s.Instances)) }

// Needs puts in words what all copies of the job take together.
func (s Shape) Needs() string {
	cores, memory := FormatCores(s.CoresMcpu*s.Copies()), FormatBytes(s.MemoryBytes*s.Copies())
	if s.GPU == 0 {
		return fmt.Sprintf("cpu %s and memory %s", cores, memory)
	}
	return fmt.Sprintf("%s, cpu %s and memory %s", FormatGPUs(s.GPUs()), cores, memory)
}

// GPUs is how many GPUs all copies of the job take together.
func (s Shape) GPUs() int { return s.GPU * int(s.Copies()) }

// demand is a job's resources as numbers.
type demand struct {
	mcpu, memory, storage int64 // memory 0 means the cores' share
	gpu                   int
	preemptible           bool
	class                 string
	storagePointer        string
}

func (q Quantity) memory() (int64, error) {
	bytes, err := q.Bytes()
	if err == nil && bytes == 0 {
		err = errors.New("memory must be more than 0")
	}
	return bytes, err
}

func readDemand(s *Spec, faults *Faults) (d demand, ok bool) {
	r := s.Resources
	d = demand{mcpu: 1000, gpu: r.GPU, preemptible: r.Preemptible == nil || *r.Preemptible, storagePointer: "/resources/storage"}
	ok = r.GPU >= 0
	read := func(pointer string, q Quantity, parse func(Quantity) (int64, error), into *int64) {
		if q == "" {
			return
		}
		var err error
		*into, err = parse(q)
		if err != nil {
			faults.Addf(pointer, "%v", err)
			ok = false
		}
	}
	if word := strings.ToLower(string(r.Memory)); slices.Contains(MemoryClasses, word) {
		d.class, r.Memory = word, ""
	}
	if r.Storage == "" && s.PVCSize != "" {
		r.Storage, d.storagePointer = s.PVCSize, "/pvc_size"
	}
	read("/resources/cpu", r.CPU, Quantity.Millicores, &d.mcpu)
	read("/resources/memory", r.Memory, Quantity.memory, &d.memory)
	read(d.storagePointer, r.Storage, Quantity.Bytes, &d.storage)
	return d, ok
}

// Size chooses the job's pool and computes its resources there. If it cannot, it adds the reasons
// to faults, with pointers relative to the spec, and returns false.
func (pools Pools) Size(s *Spec, project string, faults *Faults) (Shape, bool) {
	d, readable := readDemand(s, faults)
	candidates := pools.candidates(s.Resources.Pool, project, d, faults)
	if !readable || len(candidates) == 0 {
		return Shape{}, false
	}
	copies := int64(max(1, s.Service.Count()))
	var limited []string
	for _, p := range candidates.thatFit(d) {
		shape, limit := p.grant(d), p.Shares[project].LimitMcpu
		switch workers := p.workersFor(shape, copies); {
		case limit > 0 && shape.CoresMcpu > limit/copies:
			limited = append(limited, p.explainLimit(shape, d, copies, project))
		case p.Scaling.MaxWorkers > 0 && workers > p.Scaling.MaxWorkers:
			limited = append(limited, fmt.Sprintf("needs %d workers for its %d instances in the pool %s, whose max_workers is %d", workers, copies, p.Name, p.Scaling.MaxWorkers))
		default:
			return shape, true
		}
	}
	if len(limited) > 0 {
		faults.Addf("/resources", "%s", strings.Join(limited, "; "))
	} else {
		candidates.explainMisfit(d, faults)
	}
	return Shape{}, false
}

// thatFit returns the pools that take a job of this size, best first.
func (pools Pools) thatFit(d demand) Pools {
	fit := slices.DeleteFunc(slices.Clone(pools), func(p Pool) bool {
		return d.mcpu > p.maxMcpu() || d.memory > p.maxMemory() || d.storage > p.StorageBytes || d.gpu > p.GPU
	})
	if len(fit) > 0 && fit[0].IsMachine() {
		// Each of these fits any job, so their order alone would never send a large one to highmem. A job
		// goes where it would among the default pools, or else where its memory costs the fewest cores.
		cores := func(p Pool) int64 { return max(d.mcpu, p.mcpuFor(d.memory), defaultCores*1000) }
		slices.SortStableFunc(fit, func(a, b Pool) int { return cmp.Compare(cores(a), cores(b)) })
	}
	return fit
}

// mcpuFor returns the millicores whose share of a worker's memory is so many bytes.
func (p Pool) mcpuFor(memory int64) int64 {
	return (memory*1000 + p.MemoryPerCore - 1) / p.MemoryPerCore
}

// workersFor is the fewest workers that hold some copies of a shape. Its cores stand for its memory too.
// A copy that is larger than a worker is cut down to one.
func (p Pool) workersFor(shape Shape, copies int64) int64 {
	each := copies
	for _, r := range [][2]int64{{p.Cores * 1000, shape.CoresMcpu}, {p.StorageBytes, shape.StorageBytes}, {int64(p.GPU), int64(shape.GPU)}} {
		if has, takes := r[0], r[1]; takes > 0 {
			each = min(each, max(1, has/takes))
		}
	}
	return (copies-1)/each + 1
}

func (p Pool) explainLimit(shape Shape, d demand, copies int64, project string) string {
	needs := FormatCores(shape.CoresMcpu) + " cores"
	if shape.CoresMcpu > d.mcpu {
		needs += " (for its memory)"
	}
	if copies > 1 {
		needs += fmt.Sprintf(" for each of %d instances", copies)
	}
	return fmt.Sprintf("needs %s in the pool %s, where the limit of the project %s is %s cores in all",
		needs, p.Name, Quote(project), FormatCores(p.Shares[project].LimitMcpu))
}

// closed reports whether the pool may have no worker. A Scaling that is not set at all means the default.
func (p Pool) closed() bool { return p.Scaling.MaxWorkers == 0 && p.Scaling != Scaling{} }

// grant sizes a demand that fits the pool, which also keeps the products from overflowing.
func (p Pool) grant(d demand) Shape {
	shape := Shape{Pool: p.Name, CoresMcpu: d.mcpu, MemoryBytes: d.memory, StorageBytes: d.storage, GPU: d.gpu, Preemptible: d.preemptible}
	if d.memory == 0 {
		shape.MemoryBytes = d.mcpu * p.MemoryPerCore / 1000
	}
	shape.CoresMcpu = max(d.mcpu, min(p.mcpuFor(shape.MemoryBytes), p.Cores*1000))
	return shape
}

// candidates narrows the pools down by everything but size. The first rule that leaves none is the fault.
func (pools Pools) candidates(name, project string, d demand, faults *Faults) Pools {
	left := slices.Clone(pools)
	keep := func(suits func(Pool) bool) bool {
		left = slices.DeleteFunc(left, func(p Pool) bool { return !suits(p) })
		return len(left) > 0
	}
	which := "no pool that this job can use"
	if name != "" {
		which = "no pool named " + Quote(name)
	}
	switch {
	case !keep(func(p Pool) bool { return name == "" || p.Name == name }):
		faults.Addf("/resources/pool", "there is %s; the pools are %s", which, pools.namesOpenTo(project))
	case !keep(func(p Pool) bool { return p.OpenTo(project) }):
		faults.Forbidf("/resources/pool", "%s is open to the project %s", which, Quote(project))
	case !keep(func(p Pool) bool { return d.class == "" || p.MemoryClass == d.class }):
		faults.Addf("/resources/memory", `%s has %s memory; give a size such as "4Gi"`, which, d.class)
	case !keep(func(p Pool) bool { return d.preemptible || !p.Preemptible }):
		faults.Addf("/resources/preemptible", "is false, but %s has workers that are not preemptible", which)
	case !keep(func(p Pool) bool { return name != "" || d.gpu > 0 || !p.KeptForGPUs() }):
		faults.Addf("/resources", "asks for no GPU, but only GPU pools are open to it; name one in resources.pool")
	case !slices.ContainsFunc(left, func(p Pool) bool { return !p.closed() }):
		faults.Addf("/resources/pool", "the job would never start, since max_workers is 0 in every pool that suits it: %s", left.namesOpenTo(project))
	}
	return slices.DeleteFunc(left, Pool.closed)
}

func (pools Pools) namesOpenTo(project string) string {
	var names []string
	for _, p := range pools {
		if p.OpenTo(project) {
			names = append(names, p.Name)
		}
	}
	return strings.Join(names, ", ")
}

// WithMemory returns the shape with more memory in the same pool, or as much as its workers have.
func (pools Pools) WithMemory(shape Shape, bytes int64) Shape {
	p, ok := pools.Named(shape.Pool)
	bytes = min(bytes, p.Memory())
	if !ok || bytes <= shape.MemoryBytes {
		return shape
	}
	return p.grant(demand{mcpu: shape.CoresMcpu, memory: bytes, storage: shape.StorageBytes, gpu: shape.GPU, preemptible: shape.Preemptible})
}

// Named returns the pool with a name, if there is one.
func (pools Pools) Named(name string) (Pool, bool) {
	if i := slices.IndexFunc(pools, func(p Pool) bool { return p.Name == name }); i >= 0 {
		return pools[i], true
	}
	return Pool{}, false
}

// explainMisfit names each resource that no pool has enough of, or else the combination.
func (pools Pools) explainMisfit(d demand, faults *Faults) {
	where := "any pool that this job can use"
	if len(pools) == 1 {
		where = "the pool " + pools[0].Name
	}
	explained := false
	exceeds := func(pointer string, asked int64, has func(Pool) int64, format func(int64) string) {
		var most int64
		for _, p := range pools {
			most = max(most, has(p))
		}
		if asked <= most {
			return
		}
		explained = true
		// The executor may have refused the same field already, and knows better what to do about it.
		if !faults.Covers(pointer) {
			faults.Addf(pointer, "asks for %s, but the maximum in %s is %s", format(asked), where, format(most))
		}
	}
	exceeds("/resources/cpu", d.mcpu, Pool.maxMcpu, func(n int64) string { return FormatCores(n) + " cores" })
	exceeds("/resources/memory", d.memory, Pool.maxMemory, FormatBytes)
	exceeds(d.storagePointer, d.storage, func(p Pool) int64 { return p.StorageBytes }, FormatBytes)
	exceeds("/resources/gpu", int64(d.gpu), func(p Pool) int64 { return int64(p.GPU) }, func(n int64) string { return fmt.Sprint(n, " GPUs") })
	if explained {
		return
	}
	describe := func(mcpu, memory, storage int64, gpu int) string {
		return fmt.Sprintf("%s cores, %s of memory, %s of storage and %d GPUs", FormatCores(mcpu), FormatBytes(memory), FormatBytes(storage), gpu)
	}
	maxima := make([]string, len(pools))
	for i, p := range pools {
		maxima[i] = p.Name + " has " + describe(p.Cores*1000, p.Memory(), p.StorageBytes, p.GPU)
	}
	faults.Addf("/resources", "asks for %s, which no one pool has; at the maximum, %s", describe(d.mcpu, d.memory, d.storage, d.gpu), strings.Join(maxima, "; "))
}
