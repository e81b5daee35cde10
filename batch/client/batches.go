package client

import (
	"context"
	"iter"
	"net/http"

	"example.com/sheaf/batch"
)

// Batch returns a batch's status.
func (c *Client) Batch(ctx context.Context, batchID int64) (batch.Batch, error) {
	return call[batch.Batch](ctx, c, get("batches", batchID))
}

// Batches yields the batches that match, newest first. q.Limit is the size of a page.
func (c *Client) Batches(ctx context.Context, q batch.BatchQuery) iter.Seq2[batch.Batch, error] {
	return pages(ctx, c, func() *request {
		return search(get("batches"), q.Page, q.Search, q.States).set("project", q.Project).set("user", q.User).flag("archived", q.Archived)
	}, func(p batch.BatchPage) ([]batch.Batch, *string) { return p.Batches, p.Next })
}

func search[S ~string](r *request, page batch.Page, s batch.Search, states []S) *request {
	for _, state := range states {
		r.query.Add("state", string(state))
	}
	for _, a := range s.Attributes {
		r.query.Add("attr", a.Name+"="+a.Value)
	}
	return r.set("q", s.Text).set("cursor", number(page.After)).set("limit", number(page.Limit))
}

// CreateBatch makes an open batch, for [Client.AddJobs] and [Client.Commit]. [Client.Submit] does all three.
func (c *Client) CreateBatch(ctx context.Context, settings batch.Settings, options ...Option) (batch.Created, error) {
	return call[batch.Created](ctx, c, post("batches").json(settings).with(options...))
}

// OpenUpdate reserves ids for nJobs more jobs.
func (c *Client) OpenUpdate(ctx context.Context, batchID, nJobs int64, options ...Option) (batch.Update, error) {
	return call[batch.Update](ctx, c, post("batches", batchID, "updates").json(batch.UpdateRequest{NJobs: &nJobs}).with(options...))
}

// AddJobs sends one bunch to an update. With an updateID of 0, an open batch stages the jobs and a
// committed one commits them at once.
func (c *Client) AddJobs(ctx context.Context, batchID, updateID int64, jobs []batch.Spec, options ...Option) (batch.Added, error) {
	return call[batch.Added](ctx, c, post("batches", batchID, "jobs").set("update", number(updateID)).json(jobs).with(options...))
}

// Commit makes an update's jobs visible. A batch's first update is 1.
func (c *Client) Commit(ctx context.Context, batchID, updateID int64, commit batch.CommitRequest) (batch.Update, error) {
	return call[batch.Update](ctx, c, post("batches", batchID, "updates", updateID, "commit").json(commit))
}

// ChangeBatch sets a batch's priority or max_running.
func (c *Client) ChangeBatch(ctx context.Context, batchID int64, change batch.Change, options ...Option) (batch.Batch, error) {
	return call[batch.Batch](ctx, c, newRequest(http.MethodPatch, "batches", batchID).json(change).with(options...))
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
	return c.do(ctx, newRequest(http.MethodDelete, "batches", batchID))
}

// Trail yields who did what to a batch and why, oldest first.
func (c *Client) Trail(ctx context.Context, batchID int64) iter.Seq2[batch.TrailEntry, error] {
	return pages(ctx, c, func() *request { return get("batches", batchID, "trail") },
		func(p batch.TrailPage) ([]batch.TrailEntry, *string) { return p.Trail, p.Next })
}

// longPoll is below the minute after which proxies tend to give up.
const longPoll = "30s"

func (c *Client) nextEvents(ctx context.Context, batchID, after int64, wait string) (batch.EventPage, error) {
	return call[batch.EventPage](ctx, c, get("batches", batchID, "events").set("after", number(after)).set("wait", wait))
}

// Events yields a batch's events after a serial, as they come. It ends only with an error, since a
// complete batch may run again.
func (c *Client) Events(ctx context.Context, batchID, after int64) iter.Seq2[batch.Event, error] {
	return func(yield func(batch.Event, error) bool) {
		for last := after; ; {
			page, err := c.nextEvents(ctx, batchID, last, longPoll)
			if err != nil {
				yield(batch.Event{}, err)
				return
			}
			for _, event := range page.Events {
				last = event.Serial
				if !yield(event, nil) {
					return
				}
			}
		}
	}
}

// Wait follows a batch's events until it is complete, and returns its status. A batch that failed
// is no error: look at its State. progress, which may be nil, gets the counts as they change.
func (c *Client) Wait(ctx context.Context, batchID int64, progress func(batch.Counts)) (batch.Batch, error) {
	if progress == nil {
		progress = func(batch.Counts) {}
	}
	for after := int64(0); ; {
		status, err := c.Batch(ctx, batchID)
		if err != nil {
			return status, err
		}
		progress(status.Counts)
		if status.Complete {
			return status, nil
		}
		after = max(after, latestAct(status))
		for ended := false; !ended; {
			page, err := c.nextEvents(ctx, batchID, after, longPoll)
			if err != nil {
				return status, err
			}
			if n := len(page.Events); n > 0 {
				latest := page.Events[n-1]
				after, ended = latest.Serial, latest.State.Complete()
				progress(latest.Counts)
			}
		}
	}
}

// latestAct is a serial to follow a batch from, which spares reading most of its history.
func latestAct(status batch.Batch) int64 {
	if len(status.Trail) == 0 {
		return 0
	}
	return status.Trail[len(status.Trail)-1].Serial
}
