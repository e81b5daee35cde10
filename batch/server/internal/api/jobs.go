package api

import (
	"net/http"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/app"
)

// jobReply is the result of a route that replies with one job.
type jobReply = app.Reply[batch.Job]

// omitParentIDs is the query parameter that every such route takes. The list can be 15 MB of a reply.
const omitParentIDs = "omit_parent_ids"

// sendsJob makes the handler of such a route.
func sendsJob(do func(*call) (jobReply, error)) handler {
	return func(c *call) error {
		p := c.params()
		listsParents := !p.flag(omitParentIDs)
		if p.err != nil {
			return p.err
		}
		reply, err := do(c)
		if err != nil {
			return err
		}
		if listsParents {
			reply.Body.ParentIDs = reply.Body.ListParents()
		}
		c.setETag(reply.Body.Version)
		return sendReply(c, http.StatusOK, reply, nil)
	}
}

func getJob(c *call) (jobReply, error) {
	p := c.params()
	batchID := p.batchID()
	jobID := p.jobID()
	if p.err != nil {
		return jobReply{}, p.err
	}
	job, err := c.App.Job(c.Context(), c.Caller, batchID, jobID)
	return jobReply{Body: job}, err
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

func changeJob(c *call) (jobReply, error) {
	t, change, err := readChange(c, func(body batch.JobChange) string { return body.Reason })
	if err != nil {
		return jobReply{}, err
	}
	return c.App.ChangeJob(c.Context(), c.Caller, t.batchID, t.jobID, *change.Priority, t.guard)
}

func cancelJob(c *call) (jobReply, error) {
	t, err := readTarget(c)
	if err != nil {
		return jobReply{}, err
	}
	return c.App.CancelJob(c.Context(), c.Caller, t.batchID, t.jobID)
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
