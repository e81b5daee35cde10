package api

import (
	"net/http"
	"strconv"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/batch/server/internal/app"
)

// readSubmission reads the parameters and the body of a request that brings jobs. It also returns
// the error of any parameter that p has read before.
func (c *call) readSubmission(p *params) (app.Submission, []byte, error) {
	sub := app.Submission{
		Caller:     c.Caller,
		Key:        p.idempotencyKey(),
		DryRun:     p.flag("dry_run"),
		OmitsEdges: p.flag("omits_edges"),
		Faults:     new(validate.Faults),
		Quota:      c.Quota,
		Timings:    &c.Timings,
	}
	if p.err != nil {
		return sub, nil, p.err
	}
	if err := c.setReason(noReasonInBody); err != nil {
		return sub, nil, err
	}
	if sub.Key != "" && !sub.DryRun {
		c.FinishIfLate()
	}
	body, err := c.ReadBody(c.App.Limits().RequestBytes)
	return sub, body, err
}

func createBatch(c *call) error {
	sub, body, err := c.readSubmission(c.params())
	if err != nil {
		return err
	}
	stopTimer := c.Timings.Time(app.StepDecode)
	settings, jobs, err := decode.Create(body, c.App.Limits(), sub.Faults)
	stopTimer()
	if err != nil {
		return err
	}
	sub.Jobs = jobs
	if err := c.setReason(settings.Reason); err != nil {
		return err
	}
	reply, err := c.App.Create(c.Context(), settings, sub)
	if err != nil {
		return err
	}
	if !sub.DryRun {
		c.Header().Set("Location", "/batches/"+strconv.FormatInt(reply.Body.ID, 10))
	}
	if !reply.Replayed {
		c.CountJobs(reply.Body.NJobs)
	}
	return sendReply(c, http.StatusCreated, reply, nil)
}

func addJobs(c *call) error {
	p := c.params()
	batchID := p.batchID()
	var updateID int64 // It stays db.DefaultUpdate unless the query names an update.
	// An empty value is refused and not ignored: jobs meant for an update must not be committed alone.
	if c.query.Has("update") {
		updateID = p.number("update", c.query.Get("update"), batch.MaxJobID)
	}
	sub, body, err := c.readSubmission(p)
	if err != nil && c.BodyBroken() {
		return err // the connection failed, and not the bunch
	}
	if err != nil {
		return c.App.RecordRefusal(c.Context(), batchID, updateID, sub, err)
	}
	sub.Jobs = func(sink decode.Sink) error { return decode.Bunch(body, c.App.Limits(), sub.Faults, sink) }
	reply, err := c.App.Add(c.Context(), batchID, updateID, sub)
	if !reply.Replayed {
		c.CountJobs(reply.Body.NJobs)
	}
	return sendReply(c, http.StatusOK, reply, err)
}

func openUpdate(c *call) error {
	p := c.params()
	batchID := p.batchID()
	key := p.idempotencyKey()
	if p.err != nil {
		return p.err
	}
	request, err := readBatchObject[batch.UpdateRequest](c, batchID)
	if err != nil {
		return err
	}
	const nGroups = 0 // Only Hail's routes make job groups.
	reply, err := c.App.OpenUpdate(c.Context(), c.Caller, batchID, *request.NJobs, nGroups, key)
	return sendReply(c, http.StatusCreated, reply, err)
}

// commit commits the update that the path names, or else the batch's first.
func commit(c *call) error {
	p := c.params()
	batchID := p.batchID()
	updateID := int64(1)
	if c.PathParam("update_id") != "" {
		updateID = p.number("the update id", c.PathParam("update_id"), batch.MaxJobID)
	}
	if p.err != nil {
		return p.err
	}
	request, err := readBatchObject[batch.CommitRequest](c, batchID)
	if err != nil {
		return err
	}
	if err := c.setReason(request.Reason); err != nil {
		return err
	}
	c.FinishIfLate()
	stopTimer := c.Timings.Time(app.StepInsert)
	reply, err := c.App.Commit(c.Context(), c.Caller, batchID, updateID, request.NJobs)
	stopTimer()
	return sendReply(c, http.StatusOK, reply, err)
}

func replaceJob(c *call) (jobReply, error) {
	p := c.params()
	batchID := p.batchID()
	jobID := p.jobID()
	version := p.ifMatch()
	sub, body, err := c.readSubmission(p)
	if err != nil {
		return jobReply{}, err
	}
	sub.Jobs = func(sink decode.Sink) error { return decode.Bunch(body, c.App.Limits(), sub.Faults, sink) }
	return c.App.Replace(c.Context(), batchID, jobID, version, sub)
}
