package client

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"math/rand/v2"
	"net/http"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
)

// Job returns everything about one job.
func (c *Client) Job(ctx context.Context, batchID, jobID int64) (batch.Job, error) {
	return call[batch.Job](ctx, c, get("batches", batchID, "jobs", jobID))
}

// Jobs yields a batch's committed jobs that match, in order of id. q.Limit is the size of a page.
func (c *Client) Jobs(ctx context.Context, batchID int64, q batch.JobQuery) iter.Seq2[batch.JobSummary, error] {
	return pages(ctx, c, func() *request { return search(get("batches", batchID, "jobs"), q.Page, q.Search, q.States) },
		func(p batch.JobPage) ([]batch.JobSummary, *string) { return p.Jobs, p.Next })
}

// ChangeJob sets a job's priority.
func (c *Client) ChangeJob(ctx context.Context, batchID, jobID int64, change batch.JobChange, options ...Option) (batch.Job, error) {
	return call[batch.Job](ctx, c, newRequest(http.MethodPatch, "batches", batchID, "jobs", jobID).json(change).with(options...))
}

// CancelJob cancels one job, and through it those that need it to succeed.
func (c *Client) CancelJob(ctx context.Context, batchID, jobID int64, options ...Option) (batch.Job, error) {
	return call[batch.Job](ctx, c, post("batches", batchID, "jobs", jobID, "cancel").with(options...))
}

// PutSpec gives a job a whole new spec, whatever it had. For a running service that starts a rollout.
func (c *Client) PutSpec(ctx context.Context, batchID, jobID int64, spec json.RawMessage, options ...Option) (batch.Job, error) {
	r := newRequest(http.MethodPut, "batches", batchID, "jobs", jobID).with(options...)
	r.body = spec
	return call[batch.Job](ctx, c, r)
}

// mostConflicts bounds Replace. Each conflict means that another caller succeeded, so this many
// concurrent callers all get through.
const mostConflicts = 100

// Replace reads a job's spec, lets change edit it, and stores the result unless the job was changed
// meanwhile. If it was, Replace starts again, 100 times at most, so change may be called often.
// With [IfVersion] it does not start again. An error from change ends it with nothing stored.
func (c *Client) Replace(ctx context.Context, batchID, jobID int64, change func(*batch.Spec) error, options ...Option) (batch.Job, error) {
	pinned := get().with(options...).version
	for conflicts := 0; ; conflicts++ {
		job, err := c.Job(ctx, batchID, jobID)
		if err != nil {
			return job, err
		}
		spec, err := decode.Spec(job.Spec)
		if err != nil {
			return job, fmt.Errorf("the job's spec is newer than this client: %w", err)
		}
		if err := change(spec); err != nil {
			return job, err
		}
		r := newRequest(http.MethodPut, "batches", batchID, "jobs", jobID).json(spec).with(options...)
		if pinned == 0 {
			r.version = job.Version
		}
		job, err = call[batch.Job](ctx, c, r)
		if batch.CodeOf(err) != batch.CodeStaleVersion || pinned != 0 || conflicts == c.mostConflicts {
			return job, err
		}
		if err := sleep(ctx, rand.N(firstPause<<min(conflicts, 4))); err != nil {
			return job, err
		}
	}
}

// Rollout returns a service's instances and its latest rollout.
func (c *Client) Rollout(ctx context.Context, batchID, jobID int64) (batch.Rollout, error) {
	return call[batch.Rollout](ctx, c, get("batches", batchID, "jobs", jobID, "rollout"))
}

// SteerRollout pauses, resumes, aborts, rolls back or pulses a service's rollout.
func (c *Client) SteerRollout(ctx context.Context, batchID, jobID int64, action batch.RolloutAction, options ...Option) (batch.Rollout, error) {
	r := post("batches", batchID, "jobs", jobID, "rollout", action).with(options...)
	r.json(batch.Reasoned{Reason: r.query.Get("reason")}).query.Del("reason")
	return call[batch.Rollout](ctx, c, r)
}

// WaitRollout follows a service's rollout until none is active, and returns how it ended. A paused
// one is still active. progress, which may be nil, gets it after each of the batch's changes.
func (c *Client) WaitRollout(ctx context.Context, batchID, jobID int64, progress func(batch.Rollout)) (batch.Rollout, error) {
	status, err := c.Batch(ctx, batchID)
	for after := latestAct(status); err == nil; {
		var rollout batch.Rollout
		rollout, err = c.Rollout(ctx, batchID, jobID)
		if err != nil {
			break
		}
		if progress != nil {
			progress(rollout)
		}
		if !rollout.State.Active() {
			return rollout, nil
		}
		// Not every change of an instance is an event, so the wait is short.
		var page batch.EventPage
		page, err = c.nextEvents(ctx, batchID, after, "2s")
		after = max(after, page.LastSerial)
	}
	return batch.Rollout{}, err
}
