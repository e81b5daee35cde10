package api

import (
	"fmt"
	"net/http"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/server/internal/app"
)

// act is a request that steers a batch or, if the route has one, a job.
type act struct {
	batchID, jobID int64
	guard          app.Guard
}

// readAct reads an act and its body, and puts the reason that the body or the query gives in the trail.
func readAct[Body any](c *call, reason func(Body) string) (a act, body Body, err error) {
	p := c.params()
	a = (act{batchID: p.batchID(), guard: app.Guard{Key: p.key(), Version: p.ifMatch()}})
	if c.name("job_id") != "" {
		a.jobID = p.jobID()
	}
	if p.err != nil {
		return a, body, p.err
	}
	body, err = readObject[Body](c)
	if err != nil {
		return a, body, c.hideBehindAccess(a.batchID, err)
	}
	return a, body, c.explain(reason(body))
}

func readPlainAct(c *call) (act, error) {
	a, _, err := readAct(c, func(b batch.Reasoned) string { return b.Reason })
	return a, err
}

// tag sends a version in the form that If-Match takes back.
func (c *call) tag(version int64) {
	if version > 0 {
		c.w.Header().Set("ETag", fmt.Sprintf(`"%d"`, version))
	}
}

func (c *call) answerBatch(reply app.Reply[batch.Batch], err error) error {
	c.tag(reply.Body.Version)
	return answer(c, http.StatusOK, reply, err)
}

func (c *call) answerJob(reply app.Reply[batch.Job], err error) error {
	c.tag(reply.Body.Version)
	return answer(c, http.StatusOK, reply, err)
}

func cancelBatch(c *call) error {
	a, err := readPlainAct(c)
	if err != nil {
		return err
	}
	return c.answerBatch(c.service.Cancel(c.ctx, c.caller, a.batchID))
}

func archiveBatch(c *call) error {
	a, err := readPlainAct(c)
	if err != nil {
		return err
	}
	return c.answerBatch(c.service.Archive(c.ctx, c.caller, a.batchID))
}

func rerunBatch(c *call) error {
	a, err := readPlainAct(c)
	if err != nil {
		return err
	}
	reply, err := c.service.Rerun(c.ctx, c.caller, a.batchID, a.guard.Key)
	return answer(c, http.StatusOK, reply, err)
}

func changeBatch(c *call) error {
	a, change, err := readAct(c, func(b batch.Change) string { return b.Reason })
	if err != nil {
		return err
	}
	return c.answerBatch(c.service.Change(c.ctx, c.caller, a.batchID, change, a.guard))
}

func cancelJob(c *call) error {
	a, err := readPlainAct(c)
	if err != nil {
		return err
	}
	return c.answerJob(c.service.CancelJob(c.ctx, c.caller, a.batchID, a.jobID))
}

func changeJob(c *call) error {
	a, change, err := readAct(c, func(b batch.JobChange) string { return b.Reason })
	if err != nil {
		return err
	}
	return c.answerJob(c.service.ChangeJob(c.ctx, c.caller, a.batchID, a.jobID, *change.Priority, a.guard))
}

func replaceJob(c *call) error {
	p := c.params()
	batchID, jobID, version := p.batchID(), p.jobID(), p.ifMatch()
	sub, body, err := p.submission()
	if err != nil {
		return err
	}
	sub.Jobs = func(sink decode.Sink) error { return decode.Bunch(body, c.service.Limits(), sub.Faults, sink) }
	return c.answerJob(c.service.Replace(c.ctx, batchID, jobID, version, sub))
}

func getRollout(c *call) error {
	p := c.params()
	batchID, jobID := p.batchID(), p.jobID()
	if p.err != nil {
		return p.err
	}
	status, err := c.service.Rollout(c.ctx, c.caller, batchID, jobID)
	c.tag(status.Version)
	return c.ok(status, err)
}

func steerRollout(action batch.RolloutAction) handler {
	return func(c *call) error {
		a, err := readPlainAct(c)
		if err != nil {
			return err
		}
		reply, err := c.service.SteerRollout(c.ctx, c.caller, a.batchID, a.jobID, action, a.guard)
		c.tag(reply.Body.Version)
		return answer(c, http.StatusOK, reply, err)
	}
}

func getCapacity(c *call) error { return c.ok(c.service.Capacity(c.ctx, c.caller)) }

func getQueue(c *call) error { return c.ok(c.service.Queue(c.ctx)) }

func setQueue(c *call) error {
	change, err := readObject[batch.QueueChange](c)
	if err != nil {
		return err
	}
	return c.ok(c.service.SetQueue(c.ctx, c.caller, change))
}
