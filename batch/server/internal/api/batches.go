package api

import (
	"net/http"
	"strconv"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/server/internal/app"
)

// submission reads the parts that both routes with jobs share.
func (p *params) submission() (app.Submission, []byte, error) {
	sub := app.Submission{Caller: p.caller, Key: p.key(), DryRun: p.flag("dry_run"), Faults: new(batch.Faults), Hold: p.hold, Steps: &p.steps}
	sub.OmitsEdges = p.flag("omits_edges")
	if p.err != nil {
		return sub, nil, p.err
	}
	if err := p.explain(""); err != nil {
		return sub, nil, err
	}
	body, err := p.readBody(p.service.Limits().RequestBytes)
	return sub, body, err
}

func createBatch(c *call) error {
	sub, body, err := c.params().submission()
	if err != nil {
		return err
	}
	var settings batch.Settings
	stop := c.steps.Time(app.StepDecode)
	settings, sub.Jobs, err = decode.Create(body, c.service.Limits(), sub.Faults)
	stop()
	if err != nil {
		return err
	}
	if err := c.explain(settings.Reason); err != nil {
		return err
	}
	reply, err := c.service.Create(c.ctx, settings, sub)
	if err == nil && !sub.DryRun {
		c.w.Header().Set("Location", "/batches/"+strconv.FormatInt(reply.Body.ID, 10))
	}
	if !reply.Replayed {
		c.jobs = reply.Body.NJobs
	}
	return answer(c, http.StatusCreated, reply, err)
}

func addJobs(c *call) error {
	p := c.params()
	batchID, updateID := p.batchID(), int64(0)
	if c.query.Has("update") { // even if empty: jobs meant for an update must not be committed alone
		updateID = p.number("update", c.query.Get("update"), batch.MaxJobID)
	}
	sub, body, err := p.submission()
	if err != nil && c.body.broken() {
		return err // the connection failed, and not the bunch
	}
	if err != nil {
		return c.service.RefuseBunch(c.ctx, batchID, updateID, sub, err)
	}
	sub.Jobs = func(sink decode.Sink) error { return decode.Bunch(body, c.service.Limits(), sub.Faults, sink) }
	reply, err := c.service.Add(c.ctx, batchID, updateID, sub)
	if !reply.Replayed {
		c.jobs = reply.Body.NJobs
	}
	return answer(c, http.StatusOK, reply, err)
}

func openUpdate(c *call) error {
	p := c.params()
	batchID, key := p.batchID(), p.key()
	if p.err != nil {
		return p.err
	}
	request, err := readObject[batch.UpdateRequest](c)
	if err != nil {
		return c.hideBehindAccess(batchID, err)
	}
	reply, err := c.service.OpenUpdate(c.ctx, c.caller, batchID, *request.NJobs, 0, key)
	return answer(c, http.StatusCreated, reply, err)
}

// hideBehindAccess answers for a batch that the caller cannot see in one way, whatever the body was.
func (c *call) hideBehindAccess(batchID int64, bodyErr error) error {
	if _, err := c.service.Batch(c.ctx, c.caller, batchID, nil); batch.CodeOf(err) == batch.CodeNotFound {
		return err
	}
	return bodyErr
}

func commit(c *call) error {
	p := c.params()
	batchID, updateID := p.batchID(), int64(1)
	if text := c.name("update_id"); text != "" {
		updateID = p.number("the update id", text, batch.MaxJobID)
	}
	if p.err != nil {
		return p.err
	}
	request, err := readObject[batch.CommitRequest](c)
	if err != nil {
		return c.hideBehindAccess(batchID, err)
	}
	if err := c.explain(request.Reason); err != nil {
		return err
	}
	stop := c.steps.Time(app.StepInsert)
	reply, err := c.service.Commit(c.ctx, c.caller, batchID, updateID, request.NJobs)
	stop()
	return answer(c, http.StatusOK, reply, err)
}

func deleteBatch(c *call) error {
	p := c.params()
	batchID := p.batchID()
	if p.err != nil {
		return p.err
	}
	replayed, err := c.service.Delete(c.ctx, c.caller, batchID)
	if err == nil {
		c.markReplayed(replayed)
		c.writeHeader(http.StatusNoContent)
	}
	return err
}

func getBatch(c *call) error {
	p := c.params()
	batchID, wait := p.batchID(), p.wait()
	if p.err != nil {
		return p.err
	}
	until, stop := c.patience(wait)
	defer stop()
	status, err := c.service.Batch(c.ctx, c.caller, batchID, until)
	return c.answerBatch(app.Reply[batch.Batch]{Body: status}, err)
}

func listBatches(c *call) error {
	p := c.params()
	q := batch.BatchQuery{Page: p.page(), Search: p.search(), States: states(p, batch.States),
		Project: c.query.Get("project"), User: c.query.Get("user"), Archived: p.flag("archived")}
	if p.err != nil {
		return p.err
	}
	return c.ok(c.service.Batches(c.ctx, c.caller, q))
}

func getJob(c *call) error {
	p := c.params()
	batchID, jobID := p.batchID(), p.jobID()
	if p.err != nil {
		return p.err
	}
	job, err := c.service.Job(c.ctx, c.caller, batchID, jobID)
	return c.answerJob(app.Reply[batch.Job]{Body: job}, err)
}

func listJobs(c *call) error {
	p := c.params()
	batchID, q := p.batchID(), batch.JobQuery{Page: p.page(), Search: p.search(), States: states(p, batch.JobStates)}
	if p.err != nil {
		return p.err
	}
	return c.ok(c.service.Jobs(c.ctx, c.caller, batchID, q))
}

func listPools(c *call) error { return c.ok(map[string]any{"pools": c.service.Pools(c.caller)}, nil) }
