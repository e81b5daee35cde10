package driver

import (
	"maps"
	"math"
	"slices"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/capacity"
)

// divisionInterval is how stale the projects' parts of a shared pool may be.
const divisionInterval = 250 * time.Millisecond

// boundless is the capacity of a cluster, which the pools bound instead.
var boundless = room{math.MaxInt64 / 4, math.MaxInt64 / 4, math.MaxInt64 / 4}

func (d *Driver) newScheduler() *scheduler {
	s := newScheduler(boundless)
	if !d.info.PoolsBoundCapacity() {
		s = newScheduler(room{d.info.Mcpu, d.info.MemoryBytes, int64(d.info.GPUs)}).capAttempts(d.info.MostAttempts)
	} else {
		s.pools = d.config.Pools
	}
	s.shared = map[string]bool{}
	for _, pool := range d.config.Pools {
		if len(pool.Shares) > 0 {
			s.shared[pool.Name] = true
		}
	}
	return s
}

// admit lets each pool fill its planned workers. It always has one, so that a first job does not wait for a plan.
func (t *term) admit(workers map[string]int64) {
	if !t.info.PoolsBoundCapacity() {
		return
	}
	for _, pool := range t.config.Pools {
		most := pool.Scaling.MaxWorkers
		t.scheduler.quotas[tenant{pool.Name, wholePool}] = quota{part: min(max(workers[pool.Name], 1), most) * pool.Cores * 1000, limit: most * pool.Cores * 1000}
	}
	t.due = true
}

// divide gives each project its part of the shared pools, and takes back what was lent.
func (t *term) divide() error {
	s := t.scheduler
	if len(s.shared) == 0 || len(s.batches)+len(s.kept) == 0 || time.Since(t.dividedAt) < divisionInterval {
		return nil
	}
	ready, err := t.db.ReadyMcpu(t.held)
	if err != nil {
		return err
	}
	names, err := t.db.ProjectNames(t.held)
	if err != nil {
		return err
	}
	t.dividedAt = time.Now()
	quotas, kept := maps.Clone(s.quotas), s.kept
	var short []tenant
	for _, pool := range t.config.Pools {
		if s.shared[pool.Name] {
			short = append(short, t.dividePool(pool, names, ready[pool.Name])...)
		}
	}
	err = t.reclaim(short)
	t.due = t.due || !maps.Equal(quotas, s.quotas) || !maps.Equal(kept, s.kept)
	return err
}

// dividePool returns the projects that have Ready jobs while they are below their reservation.
func (t *term) dividePool(pool batch.Pool, names map[int64]string, ready map[string]int64) (short []tenant) {
	s := t.scheduler
	total := s.capacity.mcpu
	if t.info.PoolsBoundCapacity() {
		total = s.quotas[tenant{pool.Name, wholePool}].part
	}
	demand := map[string]int64{}
	for id, name := range names {
		running := s.mcpu[tenant{pool.Name, id}].used
		if wanted := running + ready[name]; wanted > 0 {
			demand[name] = wanted
		}
	}
	parts := capacity.Divide(total, pool.Shares, demand)
	for _, id := range slices.Sorted(maps.Keys(names)) {
		who, name := tenant{pool.Name, id}, names[id]
		share := pool.Shares[name]
		s.quotas[who] = quota{part: parts[name], limit: share.LimitMcpu, reserved: min(share.ReservedMcpu, parts[name])}
		if ready[name] > 0 && s.mcpu[who].used < s.quotas[who].reserved {
			short = append(short, who)
		}
	}
	return short
}
