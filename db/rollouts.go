package db

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/rollout"
	"example.com/sheaf/batch/rules/validate"
)

// Replacement is what a new spec means for a running service.
type Replacement struct {
	Settings batch.RolloutSettings
	// SameAs are versions whose instances need no restart, because they run just what the new spec says.
	SameAs []int64
	// WhyTooLarge says why instances of these shapes could never run together, or is "" if they could.
	WhyTooLarge func([]batch.Shape) string
}

// beginRollout is called before the job's row takes the new spec. It returns what to save afterwards.
func (c *batchChange) beginRollout(j *jobRow, shape batch.Shape, alwaysRun bool, r Replacement) (*Service, error) {
	s, err := c.service(c.row.id, j)
	switch {
	case err != nil:
		return nil, err
	case s.FinalResult != nil || c.row.job(j).BeingCancelled():
		return nil, wrongState("the service %d is stopping", j.id)
	case shape.Instances == 0:
		return nil, validate.Invalidf("/service", "is required, since the job is running as a service")
	case shape.Pool != j.shape.Pool:
		return nil, validate.Invalidf("/resources", "would move the service from the pool %s to %s, and a running service stays in its pool", j.shape.Pool, shape.Pool)
	case alwaysRun != j.alwaysRun:
		return nil, validate.Invalidf("/always_run", "must stay %t while the service runs", j.alwaysRun)
	case s.Rollout != nil && s.Rollout.Progress().State.Active() && !r.Settings.Supersede:
		return nil, batch.Errorf(batch.CodeRolloutActive, "job %d is in a rollout (%s); wait for it, abort it, or set service.rollout.supersede", j.id, s.Rollout.Progress().State)
	}
	target := j.version + 1
	for _, in := range s.Instances {
		if slices.Contains(r.SameAs, in.Wanted) {
			target = in.Wanted
		}
	}
	last, now := *cmp.Or(s.Rollout, &rollout.State{}), timeOf(c.db.now())
	if slices.Contains(r.SameAs, last.Target) && last.LeadsTo(last.Target, shape.Instances) {
		target = last.Target // which no instance may have yet
	}
	begun, err := rollout.Begin(last, r.Settings, s.ForRollout(), target, shape.Instances, now)
	if err != nil {
		return nil, err
	}
	s.Shapes[target] = shape
	if err := s.checkRoomOnTheWay(begun, r.WhyTooLarge); err != nil {
		return nil, err
	}
	s.handOver(last, begun, now)
	if last.LeadsTo(target, shape.Instances) {
		return s, nil
	}
	s.Before = &priorSpec{ShapeID: j.shapeID}
	s.Before.Object, err = c.replacement(c.row.id, j.id, j.version)
	if err == nil {
		_, err = c.one("SELECT attributes FROM jobs WHERE batch_id = ? AND job_id = ?", args{c.row.id, j.id}, &s.Before.Attributes)
	}
	return s, err
}

// checkRoomOnTheWay refuses a rollout that would wait for ever for room that the service itself holds.
func (s *ServiceState) checkRoomOnTheWay(next rollout.State, tooMuch func([]batch.Shape) string) error {
	instances := s.ForRollout()
	byVersion := map[int64]int{}
	for _, in := range instances {
		byVersion[in.Wanted]++
	}
	waiting := 0
	for i, c := range next.Changes {
		from := instances[c.Instance].Wanted
		byVersion[from]--
		byVersion[c.To]++
		if was, will := s.Shapes[from], s.Shapes[c.To]; will.CoresMcpu > was.CoresMcpu || will.MemoryBytes > was.MemoryBytes {
			waiting++
		} else if waiting == 0 {
			continue
		}
		var shapes []batch.Shape
		for version, n := range byVersion {
			if shape := s.Shapes[version]; version != 0 && n > 0 {
				shape.Instances = n
				shapes = append(shapes, shape)
			}
		}
		if why := tooMuch(shapes); why == "" {
			waiting = 0
		} else if !next.GoesPast(i, waiting) {
			return validate.Invalidf("/service/instances", "cannot change together with resources here; lower one in a rollout of its own, and then raise the other. On the way, old and new instances would %s", why)
		}
	}
	return nil
}

// handOver puts the next rollout in the place of the last, and keeps what that knew of the
// instances. One that was given up on, and that already has the target, starts afresh.
func (s *ServiceState) handOver(last, next rollout.State, now time.Time) {
	inUse := map[int64]bool{next.Target: true}
	for _, c := range next.Changes {
		inUse[c.From] = true
	}
	for i := range s.Instances {
		in := &s.Instances[i]
		unproven := in.Unproven || last.InFlight(i) || last.GaveUpOn(i)
		if in.Wanted == next.Target && in.State == batch.InstanceStopped {
			s.Want(i, next.Target, now)
		}
		in.Unproven = unproven && !next.InFlight(i)
		inUse[in.Wanted], inUse[in.Running] = true, true
	}
	maps.DeleteFunc(s.Shapes, func(version int64, _ batch.Shape) bool { return !inUse[version] })
	s.Rollout = &next
}

// SteerRollout acts on a service's latest rollout.
func (d *DB) SteerRollout(ctx context.Context, actor Actor, batchID, jobID int64, action batch.RolloutAction, g Guard) (Receipt, error) {
	return d.steerJob(ctx, batchID, jobID, g, func(c *batchChange, j *jobRow) error {
		s, err := c.service(batchID, j)
		if err != nil {
			return err
		}
		if s.Rollout == nil {
			return batch.Errorf(batch.CodeNotFound, "the service %d has had no rollout; replace its spec to start one", jobID)
		}
		next, note := rollout.Act(*s.Rollout, action, timeOf(d.now()))
		s.Rollout = &next
		if note != "" {
			c.row.recordAction(actor, batch.ActRollout, single(jobID), note)
		}
		return c.saveService(j, s)
	})
}

func goesBack(state batch.RolloutState) bool {
	return slices.Contains([]batch.RolloutState{batch.RollingBack, batch.RollBackPaused, batch.RollBackAwaitingPulse, batch.RolledBack}, state)
}

// restoreSpec makes the spec from before the rollout the job's next version.
func (c *batchChange) restoreSpec(j *jobRow, s *Service) error {
	before := s.Before
	s.Before, s.Version = nil, j.version+1
	return firstError(
		func() error { return c.reshape(j, before.ShapeID, j.alwaysRun) },
		func() error { return c.writeRestoredLabels(j.id, s.Version, before.Attributes) },
		func() error { return c.insertReplacedSpec(j.id, s.Version, before.Object) })
}
