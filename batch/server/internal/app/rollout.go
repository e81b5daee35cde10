package app

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/units"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// Rollout returns a service's instances and its latest rollout.
func (s *App) Rollout(ctx context.Context, c *Caller, batchID, jobID int64) (batch.Rollout, error) {
	if _, err := s.asMember(ctx, c, batchID); err != nil {
		return batch.Rollout{}, err
	}
	return s.rollout(ctx, batchID, jobID)
}

func (s *App) rollout(ctx context.Context, batchID, jobID int64) (batch.Rollout, error) {
	service, err := s.db.Service(ctx, batchID, jobID)
	if err != nil {
		return batch.Rollout{}, err
	}
	status := batch.Rollout{BatchID: batchID, JobID: jobID, Version: service.Version, Instances: []batch.Instance{},
		RolloutProgress: batch.RolloutProgress{State: batch.RolloutNone, InFlight: []int{}}}
	if service.Rollout != nil {
		status.RolloutProgress = service.Rollout.Progress()
	}
	for i, in := range service.Instances {
		if version := cmp.Or(in.Running, in.Wanted); version != 0 {
			if in.Addresses == nil {
				in.Addresses = map[string]string{}
			}
			status.Instances = append(status.Instances, batch.Instance{Instance: i, Version: version, State: in.State, Since: in.Since,
				Attempt: in.Run, Addresses: in.Addresses, Host: in.Host, Message: in.Message, ImageDigest: in.ImageDigest})
		}
	}
	return status, nil
}

// SteerRollout pauses, resumes, aborts, rolls back or pulses a service's latest rollout. Any member
// of the project may, since a rollout runs only what the batch's owner has sent.
func (s *App) SteerRollout(ctx context.Context, c *Caller, batchID, jobID int64, action batch.RolloutAction, g Guard) (none Reply[batch.Rollout], _ error) {
	if _, err := s.asMember(ctx, c, batchID); err != nil {
		return none, err
	}
	if !slices.Contains(batch.RolloutActions, action) {
		return none, batch.Errorf(batch.CodeInvalid, "%s is not one of %v", batch.Quote(string(action)), batch.RolloutActions)
	}
	key := keyFor(c, g.Key, batchID, jobAction(string(action), jobID), g.Version)
	return guarded(ctx, s, key, func() (db.Receipt, error) {
		return s.db.SteerRollout(ctx, c.actor(), batchID, jobID, action, db.Guard{Version: g.Version, Key: key})
	}, func(db.Receipt) (batch.Rollout, error) { return s.rollout(ctx, batchID, jobID) })
}

// versionsLike returns the versions in use in a running service whose instances the new spec would not change.
func (s *App) versionsLike(ctx context.Context, specs *attemptio.SpecReader, job db.StoredJob, spec batch.Spec) (same []int64, err error) {
	if spec.Name != job.Name {
		return nil, validate.Invalidf("/name", "must stay %s while the service runs, since its dependents find it by name", batch.Quote(job.Name))
	}
	service, err := s.db.Service(ctx, job.BatchID, job.JobID)
	if err != nil {
		return nil, err
	}
	for version, shape := range service.Shapes {
		old, err := specs.RunnableAt(ctx, db.RunningAttempt{BatchID: job.BatchID, JobID: job.JobID, Shape: shape}, version)
		if err != nil {
			return nil, err
		}
		next := spec
		next.Env = specs.Env(&spec, shape)
		if fingerprint(whatAnInstanceRuns(*old.Spec)) == fingerprint(whatAnInstanceRuns(next)) {
			same = append(same, version)
		}
	}
	return same, nil
}

// whatAnInstanceRuns clears the parts of a spec that can change with no restart.
func whatAnInstanceRuns(spec batch.Spec) batch.Spec {
	spec.Name, spec.Attributes, spec.Annotations, spec.Priority, spec.Retry, spec.AlwaysRun = "", nil, nil, 0, nil, false
	spec.JobID, spec.ParentIDs, spec.After = nil, nil, nil
	if spec.Service != nil {
		spec.Service = &batch.Service{Ports: spec.Service.Ports, Ready: spec.Service.Ready}
	}
	return spec
}

// checkServicesFit refuses services that could never run beside their dependents.
func (s *App) checkServicesFit(p *plan.Plan, start int64, faults *validate.Faults) {
	p.CheckServicesFit(start, s.tooMuchFor(p.Project), faults)
}

// tooMuchFor returns a function that says why a project could never run some jobs together, or "".
func (s *App) tooMuchFor(project string) func([]batch.Shape) string {
	return func(shapes []batch.Shape) string {
		var mcpu, memory int64
		var gpus int
		byPool := map[string]int64{}
		for _, shape := range shapes {
			mcpu, memory = mcpu+shape.CoresMcpu*shape.Copies(), memory+shape.MemoryBytes*shape.Copies()
			gpus += shape.GPUs()
			byPool[shape.Pool] += shape.CoresMcpu * shape.Copies()
		}
		cluster := s.executor != nil && s.executor.PoolsBoundCapacity()
		if machine := s.executor; machine != nil && !cluster && (mcpu > machine.Mcpu || memory > machine.MemoryBytes) {
			return fmt.Sprintf("need %s cores and %s of memory, and the server has %s and %s; ask for less in resources",
				units.FormatCores(mcpu), units.FormatBytes(memory), units.FormatCores(machine.Mcpu), units.FormatBytes(machine.MemoryBytes))
		}
		if machine := s.executor; machine != nil && !cluster && gpus > machine.GPUs {
			return fmt.Sprintf("need %s, and the server has %s; `sheaf serve --gpus` sets how many",
				units.FormatGPUs(gpus), units.FormatGPUs(machine.GPUs))
		}
		for _, pool := range s.config.Pools {
			most := pool.Shares[project].LimitMcpu
			if all := pool.Scaling.MaxWorkers * pool.Cores * 1000; cluster && (most == 0 || all < most) {
				most = all
			}
			if most > 0 && byPool[pool.Name] > most {
				return fmt.Sprintf("need %s cores in the pool %s, where the project can have at most %s", units.FormatCores(byPool[pool.Name]), pool.Name, units.FormatCores(most))
			}
		}
		return ""
	}
}
