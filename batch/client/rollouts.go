package client

import (
	"context"

	"example.com/sheaf/batch"
)

// Rollout returns a service's instances and its latest rollout.
func (c *Client) Rollout(ctx context.Context, batchID, jobID int64) (batch.Rollout, error) {
	return call[batch.Rollout](ctx, c, get("batches", batchID, "jobs", jobID, "rollout"))
}

// SteerRollout pauses, resumes, aborts, rolls back or pulses a service's rollout.
func (c *Client) SteerRollout(
	ctx context.Context, batchID, jobID int64, action batch.RolloutAction, options ...Option,
) (batch.Rollout, error) {
	r := post("batches", batchID, "jobs", jobID, "rollout", action).with(options...)
	// The reason goes in the body here, and not in the query, where WithReason puts it.
	r.withJSON(batch.Reasoned{Reason: r.query.Get("reason")})
	r.query.Del("reason")
	return call[batch.Rollout](ctx, c, r)
}

// WaitRollout follows a service's rollout until none is active, and returns how it ended. A paused
// one is still active. progress, which may be nil, gets it after each of the batch's changes.
func (c *Client) WaitRollout(
	ctx context.Context, batchID, jobID int64, progress func(batch.Rollout),
) (batch.Rollout, error) {
	status, err := c.Batch(ctx, batchID)
	if err != nil {
		return batch.Rollout{}, err
	}
	after := latestTrailSerial(status)
	for {
		rollout, err := c.Rollout(ctx, batchID, jobID)
		if err != nil {
			return batch.Rollout{}, err
		}
		if progress != nil {
			progress(rollout)
		}
		if !rollout.State.Active() {
			return rollout, nil
		}
		// Not every change of an instance is an event, so the wait is short.
		page, err := c.nextEvents(ctx, batchID, after, "2s")
		if err != nil {
			return batch.Rollout{}, err
		}
		after = max(after, page.LastSerial)
	}
}
