package api

import (
	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/app"
)

// target is the batch or job that a request changes, and the conditions on that change.
type target struct {
	batchID int64
	jobID   int64 // 0 on a route about a whole batch
	guard   app.Guard
}

// readChange reads a request that changes a batch or a job, and puts its reason in the trail.
// reasonOf finds the reason in the body.
func readChange[Body any](c *call, reasonOf func(Body) string) (target, Body, error) {
	p := c.params()
	t := target{batchID: p.batchID(), guard: app.Guard{Key: p.idempotencyKey(), Version: p.ifMatch()}}
	if c.PathParam("job_id") != "" {
		t.jobID = p.jobID()
	}
	if p.err != nil {
		var none Body
		return t, none, p.err
	}
	body, err := readBatchObject[Body](c, t.batchID)
	if err != nil {
		return t, body, err
	}
	return t, body, c.setReason(reasonOf(body))
}

// readTarget is readChange for a request whose body has at most a reason.
func readTarget(c *call) (target, error) {
	t, _, err := readChange(c, func(body batch.Reasoned) string { return body.Reason })
	return t, err
}
