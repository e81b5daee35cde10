package db

import (
	"context"
	"slices"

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

// beginRollout is called before the job's row takes the new spec. It returns the state to save afterwards.
func (c *batchChange) beginRollout(j *jobRow, shape batch.Shape, alwaysRun bool, r Replacement) (*Service, error) {
	s, err := c.service(c.row.id, j)
	if err != nil {
		return nil, err
	}
	switch {
	case s.FinalResult != nil || c.row.job(j).BeingCancelled():
		return nil, wrongState("the service %d is stopping", j.id)
	case !shape.IsService():
		return nil, validate.Invalidf("/service", "is required, since the job is running as a service")
	case shape.Pool != j.shape.Pool:
		return nil, validate.Invalidf("/resources",
			"would move the service from the pool %s to %s, and a running service stays in its pool", j.shape.Pool, shape.Pool)
	case alwaysRun != j.alwaysRun:
		return nil, validate.Invalidf("/always_run", "must stay %t while the service runs", j.alwaysRun)
	case s.Rollout != nil && s.Rollout.Progress().State.Active() && !r.Settings.Supersede:
		return nil, batch.Errorf(batch.CodeRolloutActive,
			"job %d is in a rollout (%s); wait for it, abort it, or set service.rollout.supersede",
			j.id, s.Rollout.Progress().State)
	}
	var last rollout.State
	if s.Rollout != nil {
		last = *s.Rollout
	}
	now := timeOf(c.db.now())
	target := s.targetVersion(last, r.SameAs, shape.Instances)
	next, err := rollout.Begin(last, r.Settings, s.ForRollout(), target, shape.Instances, now)
	if err != nil {
		return nil, err
	}
	s.Shapes[target] = shape
	if err := s.checkRoomOnTheWay(next, r.WhyTooLarge); err != nil {
		return nil, err
	}
	s.replaceRollout(last, next, now)
	if last.LeadsTo(target, shape.Instances) {
		// The new rollout carries the last one on, so a rollback still returns to the spec from before that.
		return s, nil
	}
	s.Before, err = c.currentSpec(j)
	return s, err
}

// targetVersion is the version that a rollout to a new spec gives the instances. It is an earlier version if that
// is the same spec, so that the instances which run it are not restarted.
func (s *Service) targetVersion(last rollout.State, sameAs []int64, instances int) int64 {
	if slices.Contains(sameAs, last.Target) && last.LeadsTo(last.Target, instances) {
		return last.Target // No instance need have reached it yet.
	}
	for _, instance := range slices.Backward(s.Instances) {
		if slices.Contains(sameAs, instance.Wanted) {
			return instance.Wanted
		}
	}
	return s.Version + 1
}

// currentSpec returns what restoreSpec needs in order to give the job its present spec again.
func (c *batchChange) currentSpec(j *jobRow) (*priorSpec, error) {
	object, err := c.replacement(c.row.id, j.id, j.version)
	if err != nil {
		return nil, err
	}
	spec := &priorSpec{Object: object, ShapeID: j.shapeID, OwnSize: j.ownSize}
	_, err = c.One("SELECT attributes FROM jobs WHERE batch_id = ? AND last_id = ?",
		args{c.row.id, j.id}, &spec.Attributes)
	return spec, err
}

// SteerRollout acts on a service's latest rollout.
func (d *DB) SteerRollout(
	ctx context.Context, actor Actor, batchID, jobID int64, action batch.RolloutAction, guard Guard,
) (Receipt, error) {
	return d.steerJob(ctx, batchID, jobID, guard, func(c *batchChange, j *jobRow) error {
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

func isRollback(state batch.RolloutState) bool {
	switch state {
	case batch.RollingBack, batch.RollBackPaused, batch.RollBackAwaitingPulse, batch.RolledBack:
		return true
	}
	return false
}

// restoreSpec makes the spec from before the rollout the job's next version.
func (c *batchChange) restoreSpec(j *jobRow, s *Service) error {
	before := s.Before
	s.Before = nil
	s.Version = j.version + 1
	if err := c.reshape(j, shapeRef{before.ShapeID, before.OwnSize}, j.alwaysRun); err != nil {
		return err
	}
	if err := c.writeRestoredLabels(j.id, s.Version, before.Attributes); err != nil {
		return err
	}
	return c.insertReplacedSpec(j.id, s.Version, before.Object)
}
