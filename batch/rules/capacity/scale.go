package capacity

import (
	"fmt"
	"math"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/sizing"
)

// ScalerState is what one cycle hands to the next, by pool. The first starts from nil.
type ScalerState map[string]poolState

type poolState struct {
	smoothed float64
	// compensating is the part of workers, before the bounds, that stands in for preemptible ones.
	compensating, workers int64
}

// Cycle is all that one plan is made from.
type Cycle struct {
	Pools  sizing.Pools
	Queues []*Queue
	// Histories is by project id.
	Histories map[int64]History
	// Obtained is the workers that each pool has now, where that is known.
	Obtained map[string]int64
	Last     ScalerState
}

// CapacityPlan returns how many workers each pool should have, in the order of the pools.
func (c Cycle) CapacityPlan() ([]batch.PoolCapacity, ScalerState) {
	plans, types, needed := make([]batch.PoolCapacity, len(c.Pools)), make([]workerType, len(c.Pools)), map[string]int64{}
	for i, pool := range c.Pools {
		w, d := workerTypeOf(pool), demandOf(pool, c.Queues, c.Histories)
		packed := pack([]workerType{w}, d.counts())[pool.Name]
		types[i], needed[pool.Name] = w, d.withReservations(packed.workers())
		plans[i] = batch.PoolCapacity{Pool: pool.Name, NReady: d.nReady, NRunning: d.nRunning, Needed: needed[pool.Name],
			MinWorkers: w.MinWorkers, MaxWorkers: w.MaxWorkers, Notes: append(d.notes(), packed.notes()...)}
		if more := needed[pool.Name] - packed.workers(); more > 0 {
			plans[i].Notes = append(plans[i].Notes, fmt.Sprintf("Workers added for the projects' reservations: %d.", more))
		}
	}
	next := chooseWorkers(types, needed, c.Obtained, c.Last)
	for i := range plans {
		p := &plans[i]
		p.Workers = next[p.Pool].workers
		if p.Needed > p.MaxWorkers {
			p.Notes = append(p.Notes, "The queue needs more than max_workers, so some jobs will start after the target time.")
		}
		if n := next[p.Pool].compensating; n > 0 {
			p.Notes = append(p.Notes, fmt.Sprintf("Workers added for preemptible ones that could not be had: %d.", n))
		}
	}
	return plans, next
}

// chooseWorkers applies inertia, compensation and the bounds to what packing gave.
func chooseWorkers(types []workerType, needed, obtained map[string]int64, last ScalerState) ScalerState {
	next := make(ScalerState, len(types))
	for _, w := range types {
		s := poolState{smoothed: (1-w.Inertia)*float64(needed[w.name]) + w.Inertia*last[w.name].smoothed}
		if !w.preemptible {
			s.compensating = int64(math.Round(float64(missingPreemptible(w, types, obtained, last)) * w.Compensation))
		}
		s.workers = w.clamp(int64(math.Round(s.smoothed)) + s.compensating)
		next[w.name] = s
	}
	return next
}

// missingPreemptible is how many preemptible workers of w's size the last cycle wanted and did not get.
func missingPreemptible(w workerType, types []workerType, obtained map[string]int64, last ScalerState) (n int64) {
	for _, twin := range types {
		if has, known := obtained[twin.name]; known && twin.preemptible && twin.Resources == w.Resources {
			n += max(0, last[twin.name].workers-has)
		}
	}
	return n
}
