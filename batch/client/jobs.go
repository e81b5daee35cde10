package client

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"time"

	"github.com/cenkalti/backoff/v5"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
)

// Job returns everything about one job.
func (c *Client) Job(ctx context.Context, batchID, jobID int64) (batch.Job, error) {
	return c.callForJob(ctx, get("batches", batchID, "jobs", jobID))
}

// callForJob lists the job's parents itself, which is far quicker than reading a million of them as JSON.
func (c *Client) callForJob(ctx context.Context, r *request) (batch.Job, error) {
	job, err := call[batch.Job](ctx, c, r.flag("omit_parent_ids", true))
	if err != nil {
		return job, err
	}
	job.ParentIDs = job.ListParents()
	return job, nil
}

// Jobs yields a batch's committed jobs that match, in order of id. q.Limit is the size of a page.
func (c *Client) Jobs(ctx context.Context, batchID int64, q batch.JobQuery) iter.Seq2[batch.JobSummary, error] {
	first := func() *request { return withSearch(get("batches", batchID, "jobs"), q.Page, q.Search, q.States) }
	return pages(ctx, c, first, func(p batch.JobPage) ([]batch.JobSummary, *string) { return p.Jobs, p.Next })
}

// ChangeJob sets a job's priority.
func (c *Client) ChangeJob(
	ctx context.Context, batchID, jobID int64, change batch.JobChange, options ...Option,
) (batch.Job, error) {
	return c.callForJob(ctx, patch("batches", batchID, "jobs", jobID).withJSON(change).with(options...))
}

// CancelJob cancels one job, and through it those that need it to succeed.
func (c *Client) CancelJob(ctx context.Context, batchID, jobID int64, options ...Option) (batch.Job, error) {
	return c.callForJob(ctx, post("batches", batchID, "jobs", jobID, "cancel").with(options...))
}

// PutSpec gives a job a whole new spec, whatever it had. For a running service that starts a rollout.
func (c *Client) PutSpec(
	ctx context.Context, batchID, jobID int64, spec json.RawMessage, options ...Option,
) (batch.Job, error) {
	r := put("batches", batchID, "jobs", jobID).with(options...)
	r.body = spec
	return c.callForJob(ctx, r)
}

// maxConflicts bounds Replace. Each conflict means that another caller succeeded, so this many
// concurrent callers all get through.
const maxConflicts = 100

// Replace reads a job's spec, lets change edit it, and stores the result unless the job was changed
// meanwhile. If it was, Replace starts again, 100 times at most, so change may be called often.
// With [IfVersion] it does not start again. An error from change ends it with nothing stored.
func (c *Client) Replace(
	ctx context.Context, batchID, jobID int64, change func(*batch.Spec) error, options ...Option,
) (batch.Job, error) {
	isPinned := get().with(options...).version != 0
	// A pause is between 0 and a bound that doubles from 50 ms to 800 ms.
	pauses := backoff.ExponentialBackOff{
		InitialInterval:     25 * time.Millisecond,
		MaxInterval:         400 * time.Millisecond,
		Multiplier:          2,
		RandomizationFactor: 1,
	}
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
		r := put("batches", batchID, "jobs", jobID).withJSON(spec).with(options...)
		if !isPinned {
			r.version = job.Version
		}
		job, err = c.callForJob(ctx, r)
		if batch.CodeOf(err) != batch.CodeStaleVersion || isPinned || conflicts == c.maxConflicts {
			return job, err
		}
		if err := sleep(ctx, pauses.NextBackOff()); err != nil {
			return job, err
		}
	}
}
