package app

import (
	"cmp"
	"context"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/capacity"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/server/internal/capacityplan"
)

// Capacity returns the driver's latest plan for the pools that the caller may use.
func (s *App) Capacity(ctx context.Context, c *Caller) (batch.Capacity, error) {
	stored, err := s.db.CapacityPlan(ctx)
	if err != nil {
		return batch.Capacity{}, err
	}
	stale := stored.PlannedAt != nil && capacityplan.IsStale(s.db.Now().Sub(*stored.PlannedAt), s.config.PlanInterval)
	reply := batch.Capacity{PlannedAt: stored.PlannedAt, Pools: []batch.PoolCapacity{}}
	for _, pool := range s.Pools(c) {
		scaling := cmp.Or(pool.Scaling, sizing.DefaultScaling())
		p := batch.PoolCapacity{Pool: pool.Name, Workers: scaling.MinWorkers, MinWorkers: scaling.MinWorkers, MaxWorkers: scaling.MaxWorkers,
			Notes: []string{"No driver has planned this pool yet."}}
		if i := slices.IndexFunc(stored.Pools, func(p batch.PoolCapacity) bool { return p.Pool == pool.Name }); i >= 0 {
			p = stored.Pools[i]
			if stale {
				p.Notes = append(p.Notes, "This plan is out of date: no server is running jobs, or the driver's log says why it cannot plan.")
			}
		}
		reply.Pools = append(reply.Pools, p)
	}
	return reply, nil
}

// estimate is what a dry run's jobs are expected to need. It is nil if there are none.
func (s *App) estimate(ctx context.Context, projectID int64, p *plan.Plan, l *plan.Layout) (*batch.Estimate, error) {
	if p.Len == 0 {
		return nil, nil
	}
	f := capacity.Forecast{Pools: s.config.Pools}
	if info := s.Executor(); info != nil && !info.PoolsBoundCapacity() {
		f.Machine = &capacity.Machine{Mcpu: info.Mcpu, Memory: info.MemoryBytes, GPUs: int64(info.GPUs), Attempts: info.MostAttempts}
	}
	names, err := s.db.ProjectNames(ctx)
	if err != nil {
		return nil, err
	}
	f.Project = names[projectID]
	f.History, err = s.db.Runtimes(ctx, projectID, nil)
	if err != nil {
		return nil, err
	}
	return f.Estimate(p, l), nil
}
