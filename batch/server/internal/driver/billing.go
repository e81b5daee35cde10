package driver

import (
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
)

// billingInterval is how stale the cost of running jobs may be, and so how far a project can overspend.
const billingInterval = time.Second

// cost is the price of the cores that a job really gets, for a length of time.
func (d *Driver) cost(shape batch.Shape, length time.Duration) float64 {
	pool, _ := d.config.Pools.Named(shape.Pool) // A pool that has left the config costs nothing.
	mcpu := d.machine.Limit(shape).CoresMcpu
	return pool.PricePerCoreHour * float64(mcpu) / 1000 * max(length, 0).Hours()
}

// bill records the cost of running jobs now and then, and applies the spending limits.
func (s *leaderSession) bill() error {
	if time.Since(s.billedAt) < billingInterval {
		return nil
	}
	if err := s.recordRunningCosts(); err != nil {
		return err
	}
	s.billedAt = time.Now()
	return s.db.CancelOverBudget(s.leaseCtx)
}

func (s *leaderSession) recordRunningCosts() error {
	byBatch, byProject := s.runningCosts(nil)
	// The first bill is recorded even if it is empty, to clear the costs that an earlier leader left.
	if len(byBatch) == 0 && !s.billedAt.IsZero() {
		return nil
	}
	if len(s.endings) > 0 {
		// Until the endings are recorded, they would count neither as running nor as spent.
		s.billInRound = true
		return nil
	}
	return s.db.InRound(s.leaseCtx, s.epoch, func(tx *db.Round) error {
		return tx.SetRunningCost(byBatch, byProject)
	})
}

// runningCosts sums what the running attempts have cost so far. Each batch in ended has an entry
// too, so that its cost is cleared if it runs nothing more.
func (s *leaderSession) runningCosts(ended map[int64][]db.EndedAttempt) (byBatch, byProject map[int64]float64) {
	byBatch = map[int64]float64{}
	byProject = map[int64]float64{}
	for batchID := range ended {
		byBatch[batchID] = 0
	}
	now := s.db.Now()
	for a := range s.allRunning {
		cost := s.costSoFar(a, now)
		if cost > 0 {
			byBatch[a.BatchID] += cost
			byProject[a.ProjectID] += cost
		}
	}
	return byBatch, byProject
}

func (s *leaderSession) costSoFar(a *attempt, now time.Time) float64 {
	if a.diedWithLastLeader {
		return 0
	}
	if a.Shape.IsService() {
		return a.supervisor.Cost(now)
	}
	endedAt := a.endedAt.Load()
	if endedAt != nil {
		return s.cost(a.Shape, a.ageAt(*endedAt))
	}
	return s.cost(a.Shape, a.ageAt(now))
}
