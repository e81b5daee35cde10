package driver

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/capacity"
)

// divisionInterval is how stale the projects' parts of a shared pool may be.
const divisionInterval = 250 * time.Millisecond

var errEvicted = errors.New("it ran on borrowed cores, and the project that reserved them needed them back")

// boundless is the capacity of a cluster, which the pools bound instead.
var boundless = room{math.MaxInt64 / 4, math.MaxInt64 / 4}

func (d *Driver) newScheduler() *scheduler {
	s := newScheduler(boundless)
	if d.info.Cluster == nil {
		s = newScheduler(room{d.info.Mcpu, d.info.MemoryBytes}).capAttempts(d.info.MostAttempts)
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
	if t.info.Cluster == nil {
		return
	}
	for _, pool := range t.config.Pools {
		most := pool.Scaling.MaxWorkers
		t.scheduler.quotas[tenant{pool.Name, wholePool}] = quota{min(max(workers[pool.Name], 1), most) * pool.Cores * 1000, most * pool.Cores * 1000}
	}
	t.due = true
}

// divide gives each project its part of the shared pools, and takes back what was lent.
func (t *term) divide() error {
	if len(t.scheduler.shared) == 0 || len(t.scheduler.batches) == 0 || time.Since(t.dividedAt) < divisionInterval {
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
	before := maps.Clone(t.scheduler.quotas)
	for _, pool := range t.config.Pools {
		if t.scheduler.shared[pool.Name] {
			t.dividePool(pool, names, ready[pool.Name])
		}
	}
	t.due = t.due || !maps.Equal(before, t.scheduler.quotas)
	return nil
}

func (t *term) dividePool(pool batch.Pool, names map[int64]string, ready map[string]int64) {
	s := t.scheduler
	total, used := s.capacity.mcpu, s.used.mcpu
	if whole := (tenant{pool.Name, wholePool}); t.info.Cluster != nil {
		total, used = s.quotas[whole].part, s.mcpu[whole].used
	}
	demand, owed := map[string]int64{}, int64(0)
	for id, name := range names {
		running := s.mcpu[tenant{pool.Name, id}].used
		if wanted := running + ready[name]; wanted > 0 {
			demand[name] = wanted
		}
	}
	parts := capacity.Divide(total, pool.Shares, demand)
	for id, name := range names {
		who, share := tenant{pool.Name, id}, pool.Shares[name]
		s.quotas[who] = quota{parts[name], share.LimitMcpu}
		owed += max(0, min(demand[name], share.ReservedMcpu, parts[name])-s.mcpu[who].used)
	}
	if owed > 0 {
		t.evict(pool.Name, owed-max(0, total-used))
	}
}

// evict stops the youngest preemptible jobs that lie wholly above their project's part, until mcpu is on its way back.
func (t *term) evict(pool string, mcpu int64) {
	var candidates []*attempt
	leaving := map[int64]int64{}
	for _, attempts := range t.live {
		for _, a := range attempts {
			switch {
			case a.holds.Pool != pool || a.supervisor != nil:
			case a.ctx.Err() != nil:
				mcpu, leaving[a.ProjectID] = mcpu-a.holds.CoresMcpu, leaving[a.ProjectID]+a.holds.CoresMcpu
			case a.holds.Preemptible:
				candidates = append(candidates, a)
			}
		}
	}
	slices.SortFunc(candidates, func(a, b *attempt) int {
		return cmp.Or(cmp.Compare(b.StartedAt, a.StartedAt), cmp.Compare(b.JobID, a.JobID))
	})
	for _, a := range candidates {
		who := tenant{pool, a.ProjectID}
		if left := t.scheduler.mcpu[who].used - leaving[a.ProjectID] - a.holds.CoresMcpu; mcpu > 0 && left >= t.scheduler.quotas[who].part {
			a.stop(errEvicted)
			mcpu, leaving[a.ProjectID] = mcpu-a.holds.CoresMcpu, leaving[a.ProjectID]+a.holds.CoresMcpu
		}
	}
}
