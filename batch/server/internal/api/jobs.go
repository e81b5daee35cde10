package api

import (
	"net/http"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/app"
)

func (c *call) sendJob(reply app.Reply[batch.Job], err error) error {
	c.setETag(reply.Body.Version)
	return sendReply(c, http.StatusOK, reply, err)
}

func getJob(c *call) error {
	p := c.params()
	batchID := p.batchID()
	jobID := p.jobID()
	if p.err != nil {
		return p.err
	}
	job, err := c.App.Job(c.Context(), c.Caller, batchID, jobID)
	return c.sendJob(app.Reply[batch.Job]{Body: job}, err)
}

func listJobs(c *call) error {
	p := c.params()
	batchID := p.batchID()
	q := batch.JobQuery{Page: p.page(), Search: p.search(), States: readStates(p, batch.JobStates)}
	if p.err != nil {
		return p.err
	}
	return c.ok(c.App.Jobs(c.Context(), c.Caller, batchID, q))
}

func changeJob(c *call) error {
	t, change, err := readChange(c, func(body batch.JobChange) string { return body.Reason })
	if err != nil {
		return err
	}
	return c.sendJob(c.App.ChangeJob(c.Context(), c.Caller, t.batchID, t.jobID, *change.Priority, t.guard))
}

func cancelJob(c *call) error {
	t, err := readTarget(c)
	if err != nil {
		return err
	}
	return c.sendJob(c.App.CancelJob(c.Context(), c.Caller, t.batchID, t.jobID))
}

func getRollout(c *call) error {
	p := c.params()
	batchID := p.batchID()
	jobID := p.jobID()
	if p.err != nil {
		return p.err
	}
	status, err := c.App.Rollout(c.Context(), c.Caller, batchID, jobID)
	c.setETag(status.Version)
	return c.ok(status, err)
}

func steerRollout(action batch.RolloutAction) handler {
	return func(c *call) error {
		t, err := readTarget(c)
		if err != nil {
			return err
		}
		reply, err := c.App.SteerRollout(c.Context(), c.Caller, t.batchID, t.jobID, action, t.guard)
		c.setETag(reply.Body.Version)
		return sendReply(c, http.StatusOK, reply, err)
	}
}
