package app

import (
	"context"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/capacity"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/db"
)

func (a *App) dryRunCreate(ctx context.Context, r *createRequest) (Reply[batch.Created], error) {
	earlier, err := a.db.Replay(ctx, r.key)
	if earlier != nil || err != nil {
		return dryRunOfReplay[batch.Created](earlier, err)
	}
	if err := a.admitNewUpdate(ctx, r.Caller, r.owner); err != nil {
		return Reply[batch.Created]{}, err
	}
	result, err := a.dryRun(ctx, r.Submission, r.owner.ProjectID, r.plan, firstTarget)
	return Reply[batch.Created]{DryRun: result}, err
}

func (a *App) dryRunAdd(ctx context.Context, r *addRequest) (Reply[batch.Added], error) {
	earlier, err := a.db.Replay(ctx, r.key)
	if earlier != nil || err != nil {
		return dryRunOfReplay[batch.Added](earlier, err)
	}
	// ReplayBunch is not given the key, because it would record it.
	earlier, err = a.db.ReplayBunch(ctx, r.batchID, r.plan, nil)
	if earlier != nil || err != nil {
		return dryRunOfReplay[batch.Added](earlier, err)
	}
	target, err := a.resolveTarget(ctx, r)
	if err != nil {
		return Reply[batch.Added]{}, err
	}
	result, err := a.dryRun(ctx, r.Submission, r.owner.ProjectID, r.plan, target)
	return Reply[batch.Added]{DryRun: result}, err
}

// dryRunOfReplay is the dry run of a request that was made before, and so would add nothing.
func dryRunOfReplay[T any](earlier *db.Receipt, err error) (Reply[T], error) {
	if err != nil {
		return Reply[T]{}, err
	}
	return Reply[T]{Replayed: true, DryRun: emptyDryRun(earlier.StartJobID)}, nil
}

func emptyDryRun(startJobID int64) *batch.DryRun {
	return &batch.DryRun{DryRun: true, StartJobID: startJobID, Sizes: []batch.Size{}}
}

// dryRun describes what the plan, which may be nil, would add at the target.
func (a *App) dryRun(
	ctx context.Context, sub Submission, projectID int64, p *plan.Plan, target db.Target,
) (*batch.DryRun, error) {
	result := emptyDryRun(target.Start)
	if p == nil {
		return result, sub.Faults.Err()
	}
	if sub.OmitsEdges {
		p.IgnoreOverlaps()
	}
	layout, err := a.layOut(ctx, sub, p, target)
	if err != nil {
		return nil, err
	}
	lease, err := a.db.Lease(ctx)
	if err != nil {
		return nil, err
	}
	// The plan of a dry run is never stored, so it can have the sizes that the jobs would really get.
	for i, shape := range p.Shapes {
		p.Shapes[i] = a.machine(lease).Limit(shape)
	}
	result.NJobs = p.Len
	result.NEdges = layout.Edges
	result.NReady = layout.Ready()
	result.Names = p.Names(target.Start)
	result.Sizes, result.Totals = p.Sizes(target.Start)
	result.Estimate, err = a.estimate(ctx, projectID, p, layout)
	return result, err
}

// estimate is what a dry run's jobs are expected to need. It is nil if there are none.
func (a *App) estimate(ctx context.Context, projectID int64, p *plan.Plan, l *plan.Layout) (*batch.Estimate, error) {
	if p.Len == 0 {
		return nil, nil
	}
	forecast := capacity.Forecast{Pools: a.config.Pools}
	if info := a.Executor(); info != nil && !info.PoolsBoundCapacity() {
		forecast.Machine = &capacity.Machine{
			Mcpu:     info.Mcpu,
			Memory:   info.MemoryBytes,
			GPUs:     int64(info.GPUs),
			Attempts: info.MostAttempts,
		}
	}
	names, err := a.db.ProjectNames(ctx)
	if err != nil {
		return nil, err
	}
	forecast.Project = names[projectID]
	forecast.History, err = a.db.Runtimes(ctx, projectID, nil)
	if err != nil {
		return nil, err
	}
	return forecast.Estimate(p, l), nil
}
