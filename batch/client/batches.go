package client

import (
	"context"
	"iter"

	"example.com/sheaf/batch"
)

// Batch returns a batch's status.
func (c *Client) Batch(ctx context.Context, batchID int64) (batch.Batch, error) {
	return call[batch.Batch](ctx, c, get("batches", batchID))
}

// Batches yields the batches that match, newest first. q.Limit is the size of a page.
func (c *Client) Batches(ctx context.Context, q batch.BatchQuery) iter.Seq2[batch.Batch, error] {
	first := func() *request {
		r := withSearch(get("batches"), q.Page, q.Search, q.States)
		return r.set("project", q.Project).set("user", q.User).flag("archived", q.Archived)
	}
	return pages(ctx, c, first, func(p batch.BatchPage) ([]batch.Batch, *string) { return p.Batches, p.Next })
}

// withSearch adds the parameters that lists of batches and of jobs share.
func withSearch[S ~string](r *request, page batch.Page, search batch.Search, states []S) *request {
	for _, state := range states {
		r.query.Add("state", string(state))
	}
	for _, attribute := range search.Attributes {
		r.query.Add("attr", attribute.Name+"="+attribute.Value)
	}
	return r.set("q", search.Text).set("cursor", formatNonZero(page.After)).set("limit", formatNonZero(page.Limit))
}

// CreateBatch makes an open batch, for [Client.AddJobs] and [Client.Commit]. [Client.Submit] does all three.
func (c *Client) CreateBatch(ctx context.Context, settings batch.Settings, options ...Option) (batch.Created, error) {
	return call[batch.Created](ctx, c, post("batches").withJSON(settings).with(options...))
}

// OpenUpdate reserves ids for nJobs more jobs.
func (c *Client) OpenUpdate(ctx context.Context, batchID, nJobs int64, options ...Option) (batch.Update, error) {
	r := post("batches", batchID, "updates").withJSON(batch.UpdateRequest{NJobs: &nJobs}).with(options...)
	return call[batch.Update](ctx, c, r)
}

// AddJobs sends one bunch to an update. With an updateID of 0, an open batch stages the jobs and a
// committed one commits them at once.
func (c *Client) AddJobs(
	ctx context.Context, batchID, updateID int64, jobs []batch.Spec, options ...Option,
) (batch.Added, error) {
	r := post("batches", batchID, "jobs").set("update", formatNonZero(updateID)).withJSON(jobs).with(options...)
	return call[batch.Added](ctx, c, r)
}

// Commit makes an update's jobs visible. A batch's first update is 1.
func (c *Client) Commit(
	ctx context.Context, batchID, updateID int64, commit batch.CommitRequest,
) (batch.Update, error) {
	return call[batch.Update](ctx, c, post("batches", batchID, "updates", updateID, "commit").withJSON(commit))
}

// ChangeBatch sets a batch's priority or max_running.
func (c *Client) ChangeBatch(
	ctx context.Context, batchID int64, change batch.Change, options ...Option,
) (batch.Batch, error) {
	return call[batch.Batch](ctx, c, patch("batches", batchID).withJSON(change).with(options...))
}

// CancelBatch cancels a batch, and does not wait for its jobs to stop.
func (c *Client) CancelBatch(ctx context.Context, batchID int64, options ...Option) (batch.Batch, error) {
	return call[batch.Batch](ctx, c, post("batches", batchID, "cancel").with(options...))
}

// RerunBatch runs again what did not succeed in a complete batch.
func (c *Client) RerunBatch(ctx context.Context, batchID int64, options ...Option) (batch.Rerun, error) {
	return call[batch.Rerun](ctx, c, post("batches", batchID, "rerun").with(options...))
}

// ArchiveBatch hides a complete batch from the ordinary list.
func (c *Client) ArchiveBatch(ctx context.Context, batchID int64, options ...Option) (batch.Batch, error) {
	return call[batch.Batch](ctx, c, post("batches", batchID, "archive").with(options...))
}

// DeleteBatch stops a batch and removes it with its logs and files.
func (c *Client) DeleteBatch(ctx context.Context, batchID int64) error {
	return c.do(ctx, del("batches", batchID))
}

// Trail yields who did what to a batch and why, oldest first.
func (c *Client) Trail(ctx context.Context, batchID int64) iter.Seq2[batch.TrailEntry, error] {
	first := func() *request { return get("batches", batchID, "trail") }
	return pages(ctx, c, first, func(p batch.TrailPage) ([]batch.TrailEntry, *string) { return p.Trail, p.Next })
}
