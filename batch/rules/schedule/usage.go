package schedule

import (
	"maps"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/capacity"
	"example.com/sheaf/batch/rules/sizing"
)

// Tenant is what a quota applies to: a project in a pool, or a whole pool.
type Tenant struct {
	pool string
	// projectID is 0 for the whole pool.
	projectID int64
}

func wholePool(pool string) Tenant { return Tenant{pool: pool} }

// tenantsOf returns the two tenants that a job counts against.
func tenantsOf(projectID int64, shape batch.Shape) [2]Tenant {
	return [2]Tenant{wholePool(shape.Pool), {shape.Pool, projectID}}
}

// quota is how many millicores a tenant may use.
type quota struct {
	// allocation is what it may use now: a project's fair share, or the cores of a pool's planned workers.
	allocation int64
	// hardLimit is never exceeded. 0 means no limit.
	hardLimit int64
	// reserved is how much of its allocation a project may take back from other projects.
	reserved int64
}

func (q quota) isExceededBy(mcpu int64) bool { return q.hardLimit > 0 && mcpu > q.hardLimit }

// limits is what running jobs must stay within.
type limits struct {
	pools    sizing.Pools
	capacity Resources
	// boundedByPools is true on a cluster, where the capacity is unbounded and each pool has its own workers.
	boundedByPools bool
	// minMcpu is what the smallest job counts as.
	minMcpu int64
	// sharedPools has the pools that are divided between projects.
	sharedPools map[string]bool
	// quotas lacks the tenants that have no bound of their own. But a pool of a cluster that has no
	// quota can run nothing, and nor can a project that has none in a shared pool.
	quotas map[Tenant]quota
	// setAside is the room that projects with reserved cores use or wait for. Others leave it free. They
	// would otherwise take it between two of the project's jobs, only to be evicted.
	setAside map[Tenant]tenantUsage
}

// compete reports whether the jobs of two pools take each other's room, as all do on one machine.
func (l *limits) compete(pool, other string) bool { return !l.boundedByPools || pool == other }

// need is what a job takes of the capacity. One that asks for more cores or memory than there is
// takes all of both, and so runs alone. One that asks for more GPUs than there are is started only
// to end as an Error, and waits for nothing.
func (l *limits) need(shape batch.Shape) Resources {
	need := ResourcesOf(shape)
	if need.GPUs > l.capacity.GPUs {
		return Resources{Mcpu: l.minMcpu}
	}
	need.Mcpu = max(need.Mcpu, l.minMcpu*shape.Copies())
	if l.capacity.Covers(need) {
		return need
	}
	return Resources{Mcpu: l.capacity.Mcpu, Memory: l.capacity.Memory, GPUs: need.GPUs}
}

// charge is the millicores that a job counts as against a tenant's quota.
//
// The quota of a cluster's pool stands for its workers. There, a job that takes half of a worker's
// GPUs or disk counts as at least half of its cores, and a tiny job as one of the pods that it can hold.
func (l *limits) charge(tenant Tenant, shape batch.Shape) int64 {
	mcpu := shape.CoresMcpu
	if !l.boundedByPools || tenant != wholePool(tenant.pool) {
		return mcpu * shape.Copies()
	}
	if pool, ok := l.pools.Named(tenant.pool); ok {
		workerMcpu := pool.Cores * 1000
		ofWorker := max(fraction(int64(shape.GPU), int64(pool.GPU)), fraction(shape.StorageBytes, pool.StorageBytes))
		mcpu = max(mcpu, int64(ofWorker*float64(workerMcpu)), workerMcpu/capacity.MaxJobsPerWorker)
	}
	return mcpu * shape.Copies()
}

func fraction(amount, whole int64) float64 {
	return float64(min(amount, whole)) / float64(max(whole, 1))
}

// usage is what a set of running jobs takes, within some limits.
type usage struct {
	*limits
	total Resources
	// services is how much of the total is taken by services. It is no use to wait for that.
	services Resources
	byTenant map[Tenant]tenantUsage
}

// tenantUsage is what the jobs of one tenant take.
type tenantUsage struct {
	// mcpu counts against the tenant's own quota, and serviceMcpu is how much of it is taken by services.
	mcpu, serviceMcpu int64
	// poolMcpu counts against the quota of the whole pool.
	poolMcpu int64
	// machine counts against the capacity.
	machine Resources
}

// scaledDownTo returns the same mix of resources with at most so many millicores.
func (t tenantUsage) scaledDownTo(mcpu int64) tenantUsage {
	if t.mcpu <= mcpu {
		return t
	}
	scale := func(n int64) int64 { return int64(float64(n) * float64(mcpu) / float64(t.mcpu)) }
	return tenantUsage{
		mcpu:     mcpu,
		poolMcpu: scale(t.poolMcpu),
		machine:  Resources{Mcpu: scale(t.machine.Mcpu), Memory: scale(t.machine.Memory)},
	}
}

func newUsage(bounds *limits) usage {
	return usage{limits: bounds, byTenant: map[Tenant]tenantUsage{}}
}

// clone returns a copy to try things out on. It shares the limits.
func (u usage) clone() usage {
	u.byTenant = maps.Clone(u.byTenant)
	return u
}

func (u *usage) add(projectID int64, shape batch.Shape)    { u.count(projectID, shape, 1) }
func (u *usage) remove(projectID int64, shape batch.Shape) { u.count(projectID, shape, -1) }

func (u *usage) count(projectID int64, shape batch.Shape, sign int64) {
	isService := shape.IsService()
	need := u.need(shape).times(sign)
	u.total = u.total.Plus(need)
	if isService {
		u.services = u.services.Plus(need)
	}
	poolMcpu := sign * u.charge(wholePool(shape.Pool), shape)
	for _, tenant := range tenantsOf(projectID, shape) {
		mcpu := sign * u.charge(tenant, shape)
		used := u.byTenant[tenant]
		used.mcpu += mcpu
		if isService {
			used.serviceMcpu += mcpu
		}
		used.poolMcpu += poolMcpu
		used.machine = used.machine.Plus(need)
		u.byTenant[tenant] = used
	}
}

func (u *usage) freeGPUs() int64 { return max(0, u.capacity.GPUs-u.total.GPUs) }

// fitResult says that a job fits, or what keeps it from starting.
type fitResult int

const (
	fits fitResult = iota
	// behindServices means that there will be no room until a service ends.
	behindServices
	allocationUsed
	poolFull
	machineFull
)

// fit says whether a project's job can start now.
func (u *usage) fit(projectID int64, shape batch.Shape) fitResult {
	project := Tenant{shape.Pool, projectID}
	if !u.fitsBesideServices(projectID, shape) {
		return behindServices
	}
	if u.sharedPools[shape.Pool] && !u.fitsAllocation(project, shape) {
		return allocationUsed
	}
	isReserved := u.byTenant[project].mcpu+ResourcesOf(shape).Mcpu <= u.quotas[project].reserved
	if isReserved {
		return u.fitPoolAndMachine(shape, tenantUsage{})
	}
	return u.fitPoolAndMachine(shape, u.setAsideForOthers(project))
}

// fitsBesideServices reports whether the job could start if all but the services ended.
func (u *usage) fitsBesideServices(projectID int64, shape batch.Shape) bool {
	for _, tenant := range tenantsOf(projectID, shape) {
		serviceMcpu := u.byTenant[tenant].serviceMcpu
		if serviceMcpu > 0 && u.quotas[tenant].isExceededBy(serviceMcpu+u.charge(tenant, shape)) {
			return false
		}
	}
	return u.capacity.Minus(u.services).Covers(u.need(shape))
}

// fitsAllocation reports whether a project may start another job in a shared pool.
func (u *usage) fitsAllocation(project Tenant, shape batch.Shape) bool {
	used, allowed := u.byTenant[project], u.quotas[project]
	if allowed.allocation == 0 {
		return false
	}
	if used.mcpu <= used.serviceMcpu {
		// Only services fill the allocation, and they may be waiting for this very job.
		return true
	}
	// A project may pass its allocation by one job, or allocations smaller than a job would leave cores idle.
	return used.mcpu < allowed.allocation && !allowed.isExceededBy(used.mcpu+ResourcesOf(shape).Mcpu)
}

// fitPoolAndMachine says whether a job fits if some of the free room is not to be used.
func (u *usage) fitPoolAndMachine(shape batch.Shape, unavailable tenantUsage) fitResult {
	pool := wholePool(shape.Pool)
	if allowed, hasQuota := u.quotas[pool]; hasQuota || u.boundedByPools {
		usedMcpu := u.byTenant[pool].mcpu + unavailable.poolMcpu
		// As in fitsAllocation, one job gets past an allocation that only services fill.
		onlyServices := usedMcpu <= u.byTenant[pool].serviceMcpu
		if allowed.allocation == 0 || !onlyServices && usedMcpu+u.charge(pool, shape) > allowed.allocation {
			return poolFull
		}
	}
	if !u.capacity.Minus(u.total).Minus(unavailable.machine).Covers(u.need(shape)) {
		return machineFull
	}
	return fits
}

// hasRoom reports whether the pool and the machine could take a job, whichever project's it is.
func (u *usage) hasRoom(shape batch.Shape) bool {
	return u.fitPoolAndMachine(shape, tenantUsage{}) == fits
}

// hasRoomSetAside reports whether a project has yet to take all the room that is set aside for it.
func (u *usage) hasRoomSetAside(project Tenant) bool {
	return u.byTenant[project].mcpu < u.setAside[project].mcpu
}

// setAsideForOthers is the room that is set aside for other projects, and that they have yet to take.
func (u *usage) setAsideForOthers(project Tenant) tenantUsage {
	var sum tenantUsage
	for other, theirs := range u.setAside {
		if other == project || !u.hasRoomSetAside(other) || !u.compete(project.pool, other.pool) {
			continue
		}
		used := u.byTenant[other]
		sum.machine.Mcpu += max(0, theirs.machine.Mcpu-used.machine.Mcpu)
		sum.machine.Memory += max(0, theirs.machine.Memory-used.machine.Memory)
		sum.poolMcpu += max(0, theirs.poolMcpu-used.poolMcpu)
	}
	return sum
}
