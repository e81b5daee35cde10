package driver

import (
	"maps"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/capacity"
	"example.com/sheaf/batch/rules/sizing"
)

// room is an amount of an executor's capacity.
type room struct{ mcpu, memory, gpus int64 }

func (r room) plus(o room) room   { return room{r.mcpu + o.mcpu, r.memory + o.memory, r.gpus + o.gpus} }
func (r room) minus(o room) room  { return room{r.mcpu - o.mcpu, r.memory - o.memory, r.gpus - o.gpus} }
func (r room) times(n int64) room { return room{r.mcpu * n, r.memory * n, r.gpus * n} }

// holds is true of what needs no GPU even while the GPUs are overdrawn, as they are when a service waits to grow.
func (r room) holds(o room) bool {
	return o.mcpu <= r.mcpu && o.memory <= r.memory && o.gpus <= max(r.gpus, 0)
}

func roomOf(shape batch.Shape) room {
	return room{shape.CoresMcpu, shape.MemoryBytes, int64(shape.GPU)}.times(shape.Copies())
}

// tenant is a project in a pool. With wholePool as its project, it is the pool itself.
type tenant struct {
	pool    string
	project int64
}

const wholePool = 0

// quota bounds a tenant's millicores: now by part, and ever by limit. A limit of 0 is none.
// reserved is how much of a project's part it may take back from others.
type quota struct{ part, limit, reserved int64 }

// bounds is what jobs must stay within.
type bounds struct {
	capacity room
	// leastMcpu is what the smallest job counts as.
	leastMcpu int64
	// pools is set on a cluster, where only they bound what runs.
	pools sizing.Pools
	// quotas lacks the pools that have no bound of their own. On a cluster a pool with no quota has
	// no part, and nor has a project with none in a shared pool.
	quotas map[tenant]quota
	shared map[string]bool
	// kept is the room that projects with a reservation have or wait for. Others leave it free, or they
	// would take it between two of the project's jobs, only to be evicted.
	kept map[tenant]taken
}

// compete reports whether jobs of two pools take each other's room, as all do on one machine.
func (b *bounds) compete(pool, other string) bool { return b.pools == nil || pool == other }

// charge is the millicores that a job counts as for a tenant. A pool's stand for its workers, so
// there a job that takes half of a worker's GPUs or disk counts as at least half of its cores,
// and a tiny one as one of the pods that a worker holds.
func (b *bounds) charge(who tenant, shape batch.Shape) int64 {
	mcpu := shape.CoresMcpu
	if pool, ok := b.pools.Named(who.pool); ok && who.project == wholePool {
		part := max(fraction(int64(shape.GPU), int64(pool.GPU)), fraction(shape.StorageBytes, pool.StorageBytes))
		mcpu = max(mcpu, int64(part*float64(pool.Cores*1000)), pool.Cores*1000/capacity.MaxJobsPerWorker)
	}
	return mcpu * shape.Copies()
}

func fraction(part, whole int64) float64 { return float64(min(part, whole)) / float64(max(whole, 1)) }

// ledger is what running jobs take.
type ledger struct {
	// held is the part of used that services have, for which it is no use to wait.
	used, held room
	mcpu       map[tenant]taken
}

// taken is a tenant's millicores, and what its jobs take of the machine and are charged by the pool.
type taken struct {
	used, held int64
	machine    room
	pool       int64
}

// within scales down to at most so many millicores.
func (t taken) within(mcpu int64) taken {
	if t.used <= mcpu {
		return t
	}
	scale := func(n int64) int64 { return int64(float64(n) * float64(mcpu) / float64(t.used)) }
	return taken{used: mcpu, machine: room{mcpu: scale(t.machine.mcpu), memory: scale(t.machine.memory)}, pool: scale(t.pool)}
}

func (l ledger) clone() ledger {
	l.mcpu = maps.Clone(l.mcpu)
	return l
}

// need is what a job takes. One that asks for more cores or memory than there is takes all of both,
// and so runs alone. One that asks for more GPUs than there are is started only to end as an Error,
// and waits for nothing.
func (b *bounds) need(shape batch.Shape) room {
	need := roomOf(shape)
	if need.gpus > b.capacity.gpus {
		return room{mcpu: b.leastMcpu}
	}
	need.mcpu = max(need.mcpu, b.leastMcpu*shape.Copies())
	if b.capacity.holds(need) {
		return need
	}
	return room{b.capacity.mcpu, b.capacity.memory, need.gpus}
}

// freeGPUs is how many GPUs no job has. It is never less than 0.
func (l *ledger) freeGPUs(b *bounds) int64 { return max(0, b.capacity.gpus-l.used.gpus) }

// enter counts a job in, or with n of -1 out.
func (l *ledger) enter(b *bounds, projectID int64, shape batch.Shape, n int64) {
	service := int64(min(shape.Instances, 1))
	need := b.need(shape).times(n)
	l.used, l.held = l.used.plus(need), l.held.plus(need.times(service))
	if l.mcpu == nil {
		l.mcpu = map[tenant]taken{}
	}
	whole := tenant{shape.Pool, wholePool}
	for _, who := range [...]tenant{whole, {shape.Pool, projectID}} {
		t, mcpu := l.mcpu[who], b.charge(who, shape)*n
		l.mcpu[who] = taken{t.used + mcpu, t.held + mcpu*service, t.machine.plus(need), t.pool + b.charge(whole, shape)*n}
	}
}

// verdict is what keeps a job from starting.
type verdict int

const (
	fits verdict = iota
	// behindServices means that there will be no room until a service ends.
	behindServices
	poolFull
	shareUsed
	machineFull
)

// fitsBesideServices reports whether the job could start if all but the services ended.
func (l *ledger) fitsBesideServices(b *bounds, projectID int64, shape batch.Shape) bool {
	for _, who := range [...]tenant{{shape.Pool, wholePool}, {shape.Pool, projectID}} {
		if held, limit := l.mcpu[who].held, b.quotas[who].limit; held > 0 && limit > 0 && held+b.charge(who, shape) > limit {
			return false
		}
	}
	return b.capacity.minus(l.held).holds(b.need(shape))
}

// judge lets one job past a part that only services fill, since they may be waiting for it. A
// project may also pass its part by one job, or parts smaller than a job would leave cores idle.
func (l *ledger) judge(b *bounds, projectID int64, shape batch.Shape) verdict {
	who := tenant{shape.Pool, projectID}
	project, share := l.mcpu[who], b.quotas[who]
	switch {
	case !l.fitsBesideServices(b, projectID, shape):
		return behindServices
	case b.shared[shape.Pool] && (share.part == 0 || project.used > project.held && (project.used >= share.part || share.limit > 0 && project.used+roomOf(shape).mcpu > share.limit)):
		return shareUsed
	case project.used+roomOf(shape).mcpu <= share.reserved:
		return l.space(b, shape, taken{})
	}
	return l.space(b, shape, l.keptFrom(b, who))
}

// isShort reports whether a tenant has yet to take the room that is kept for it.
func (l *ledger) isShort(b *bounds, who tenant) bool { return l.mcpu[who].used < b.kept[who].used }

// keptFrom is the room that is kept for others than the tenant, and that they have yet to take.
func (l *ledger) keptFrom(b *bounds, who tenant) (aside taken) {
	for owner, kept := range b.kept {
		if has := l.mcpu[owner]; owner != who && l.isShort(b, owner) && b.compete(who.pool, owner.pool) {
			lacks := kept.machine.minus(has.machine)
			aside.machine = aside.machine.plus(room{mcpu: max(0, lacks.mcpu), memory: max(0, lacks.memory)})
			aside.pool += max(0, kept.pool-has.pool)
		}
	}
	return aside
}

// space is the verdict of the pool and the machine, with some of their room set aside.
func (l *ledger) space(b *bounds, shape batch.Shape, aside taken) verdict {
	whole := tenant{shape.Pool, wholePool}
	used := l.mcpu[whole].used + aside.pool
	switch admitted, bounded := b.quotas[whole]; {
	case (bounded || b.pools != nil) && (admitted.part == 0 || used > l.mcpu[whole].held && used+b.charge(whole, shape) > admitted.part):
		return poolFull
	case !b.capacity.minus(l.used).minus(aside.machine).holds(b.need(shape)):
		return machineFull
	}
	return fits
}

func (l *ledger) hasRoom(b *bounds, shape batch.Shape) bool {
	return l.space(b, shape, taken{}) == fits
}

// overdrawn reports whether more is counted in than may ever run, which a service that grows can bring about.
func (l *ledger) overdrawn(b *bounds, projectID int64, service batch.Shape) bool {
	for _, who := range [...]tenant{{service.Pool, wholePool}, {service.Pool, projectID}} {
		if limit := b.quotas[who].limit; limit > 0 && l.mcpu[who].used > limit {
			return true
		}
	}
	used := l.used
	if service.GPU == 0 {
		used.gpus = 0
	}
	return !b.capacity.holds(used)
}
