package app

import (
	"cmp"
	"context"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
)

// Rollout returns a service's instances and its latest rollout.
func (a *App) Rollout(ctx context.Context, c *Caller, batchID, jobID int64) (batch.Rollout, error) {
	if _, err := a.asMember(ctx, c, batchID); err != nil {
		return batch.Rollout{}, err
	}
	return a.rollout(ctx, batchID, jobID)
}

func (a *App) rollout(ctx context.Context, batchID, jobID int64) (batch.Rollout, error) {
	service, err := a.db.Service(ctx, batchID, jobID)
	if err != nil {
		return batch.Rollout{}, err
	}
	status := batch.Rollout{
		BatchID:         batchID,
		JobID:           jobID,
		Version:         service.Version,
		Instances:       []batch.Instance{},
		RolloutProgress: batch.RolloutProgress{State: batch.RolloutNone, InFlight: []int{}},
	}
	if service.Rollout != nil {
		status.RolloutProgress = service.Rollout.Progress()
	}
	for i, instance := range service.Instances {
		version := cmp.Or(instance.Running, instance.Wanted)
		if version == 0 {
			continue
		}
		if instance.Addresses == nil {
			instance.Addresses = map[string]string{}
		}
		status.Instances = append(status.Instances, batch.Instance{
			Instance:    i,
			Version:     version,
			State:       instance.State,
			Since:       instance.Since,
			Attempt:     instance.Run,
			Addresses:   instance.Addresses,
			Host:        instance.Host,
			Message:     instance.Message,
			ImageDigest: instance.ImageDigest,
		})
	}
	return status, nil
}

// SteerRollout pauses, resumes, aborts, rolls back or pulses a service's latest rollout. Any member
// of the project may, since a rollout runs only what the batch's owner has sent.
func (a *App) SteerRollout(
	ctx context.Context, c *Caller, batchID, jobID int64, action batch.RolloutAction, guard Guard,
) (Reply[batch.Rollout], error) {
	if _, err := a.asMember(ctx, c, batchID); err != nil {
		return Reply[batch.Rollout]{}, err
	}
	if !slices.Contains(batch.RolloutActions, action) {
		return Reply[batch.Rollout]{}, batch.Errorf(batch.CodeInvalid, "%s is not one of %v",
			batch.Quote(string(action)), batch.RolloutActions)
	}
	key := keyFor(c, guard.Key, batchID, jobAction(string(action), jobID), guard.Version)
	receipt, err := a.onceByKey(ctx, key, func() (db.Receipt, error) {
		return a.db.SteerRollout(ctx, c.actor(), batchID, jobID, action, db.Guard{Version: guard.Version, Key: key})
	})
	if err != nil {
		return Reply[batch.Rollout]{}, err
	}
	status, err := a.rollout(ctx, batchID, jobID)
	return Reply[batch.Rollout]{Body: status, Replayed: receipt.Replayed}, err
}
