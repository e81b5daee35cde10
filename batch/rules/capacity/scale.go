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
	// smoothed is the number of workers that were needed, after inertia.
	smoothed float64
	// compensating is how many were added to that, to stand in for preemptible workers that could not be had.
	compensating int64
	// workers is the sum of both, within the pool's bounds.
	workers int64
}

// Cycle is all that one capacity plan is made from.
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
	capacities := make([]batch.PoolCapacity, len(c.Pools))
	types := make([]workerType, len(c.Pools))
	needed := map[string]int64{}
	for i, pool := range c.Pools {
		types[i] = workerTypeOf(pool)
		capacities[i] = c.needOf(pool)
		needed[pool.Name] = capacities[i].Needed
	}
	next := chooseWorkers(types, needed, c.Obtained, c.Last)
	for i := range capacities {
		p := &capacities[i]
		p.Workers = next[p.Pool].workers
		if p.Needed > p.MaxWorkers {
			p.Notes = append(p.Notes, "The queue needs more than max_workers, so some jobs will start after the target time.")
		}
		if n := next[p.Pool].compensating; n > 0 {
			p.Notes = append(p.Notes, fmt.Sprintf("Workers added for preemptible ones that could not be had: %d.", n))
		}
	}
	return capacities, next
}

// needOf packs a pool's queues, and fills in all of its capacity but Workers.
func (c Cycle) needOf(pool batch.Pool) batch.PoolCapacity {
	worker := workerTypeOf(pool)
	queued := demandOf(pool, c.Queues, c.Histories)
	packed := pack([]workerType{worker}, queued.counts())[pool.Name]
	needed := queued.withReservations(packed.workers())
	notes := append(queued.notes(), packed.notes()...)
	if needed > packed.workers() {
		notes = append(notes, fmt.Sprintf("Workers added for the projects' reservations: %d.", needed-packed.workers()))
	}
	return batch.PoolCapacity{
		Pool:       pool.Name,
		NReady:     queued.nReady,
		NRunning:   queued.nRunning,
		Needed:     needed,
		MinWorkers: worker.MinWorkers,
		MaxWorkers: worker.MaxWorkers,
		Notes:      notes,
	}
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
	for _, other := range types {
		has, known := obtained[other.name]
		if known && other.preemptible && other.Resources == w.Resources {
			n += max(0, last[other.name].workers-has)
		}
	}
	return n
}
