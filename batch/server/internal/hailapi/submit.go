package hailapi

import (
	"net/http"
	"sync"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/batch/server/internal/app"
)

// startIDs is the part of a reply that lets the client make its relative ids absolute.
type startIDs struct {
	StartJobID   *int64 `json:"start_job_id"`
	StartGroupID *int64 `json:"start_job_group_id"`
}

func startOf(u batch.Update) startIDs { return startIDs{&u.StartJobID, &u.StartGroupID} }

type updateReply struct {
	UpdateID *int64 `json:"update_id"`
	startIDs
}

var firstUpdate = batch.Update{UpdateID: 1, StartJobID: 1, StartGroupID: 1}

// parse reads the body with read, and returns all that is wrong with it.
func (c *call) parse(read func(*parser)) error {
	body, err := c.ReadBody(c.App.Limits().RequestBytes)
	if err != nil {
		return err
	}
	defer c.Timings.Time(app.StepDecode)()
	p := newParser(body, new(validate.Faults))
	read(p)
	if err := p.finish(); err != nil {
		return err
	}
	return p.faults.Err()
}

func (c *call) submission(token string) app.Submission {
	return app.Submission{Caller: c.Caller, Key: token, Faults: new(validate.Faults), Quota: c.Quota, Timings: &c.Timings}
}

// projectFunc returns the name of the batch's project. It may take a query, so it is called only if needed.
type projectFunc func() (string, error)

// setJobs makes a bunch of Hail's jobs the source of a submission's.
func (c *call) setJobs(sub *app.Submission, bunch []byte, ids numbering, project projectFunc) {
	t := &translator{
		ids:     ids,
		regions: c.config.Regions,
		limits:  c.App.Limits(),
		sizer:   sizer{pools: c.App.Pools(c.Caller), project: project},
	}
	faults := sub.Faults
	sub.Jobs = func(sink decode.Sink) error { return t.readBunch(bunch, faults, sink) }
}

func (c *call) projectOfBatch() projectFunc {
	return sync.OnceValues(func() (string, error) {
		b, err := c.App.BatchSummary(c.Context(), c.Caller, c.batchID)
		return b.Project, err
	})
}

// wholeSubmission is the submission of an update that comes in one request.
func (c *call) wholeSubmission(
	w wholeUpdate, spec updateSpec, ids numbering, project projectFunc,
) (app.Submission, error) {
	sub := c.submission(spec.token)
	sub.CommitEmpty = true
	sub.Groups = w.groups
	ids.total = &spec.nJobs
	switch {
	case int64(len(w.groups)) != spec.nGroups:
		return sub, errorf(http.StatusBadRequest,
			"wrong number of job groups: n_job_groups is %d and the request has %d, "+
				"so some ids are missing or out of range",
			spec.nGroups, len(w.groups))
	case w.hasJobs():
		c.setJobs(&sub, w.bunch, ids, project)
	case spec.nJobs > 0:
		return sub, wrongJobCount(spec.nJobs, 0)
	}
	return sub, nil
}

func wrongJobCount(want, got int64) error {
	return errorf(http.StatusBadRequest, "wrong number of jobs: n_jobs is %d and the request has %d", want, got)
}

func createBatch(c *call) error {
	var spec batchSpec
	if err := c.parse(func(p *parser) { spec.read(p, c.App.Limits()) }); err != nil {
		return err
	}
	sub := c.submission(spec.token)
	// The client never commits an update that reserves nothing, so such a one is committed here.
	sub.CommitEmpty = spec.nJobs+spec.nGroups == 0
	created, err := c.App.Create(c.Context(), spec.settings, sub)
	if err != nil {
		return err
	}
	c.recordWrite(created.Replayed, 0)
	reply := struct {
		ID int64 `json:"id"`
		updateReply
	}{ID: created.Body.ID}
	if !sub.CommitEmpty {
		reply.updateReply = updateReply{&firstUpdate.UpdateID, startOf(firstUpdate)}
	}
	return c.ok(reply)
}

// createFast creates a batch and commits all its jobs, in one request.
func createFast(c *call) error {
	var spec batchSpec
	var w wholeUpdate
	err := c.parse(func(p *parser) {
		w.read(p, "batch", func() { spec.read(p, c.App.Limits()) })
	})
	if err != nil {
		return err
	}
	project := func() (string, error) { return spec.settings.Project, nil }
	sub, err := c.wholeSubmission(w, spec.updateSpec, numbering{start: 1}, project)
	if err != nil {
		return err
	}
	created, err := c.App.Create(c.Context(), spec.settings, sub)
	if err != nil {
		return err
	}
	c.recordWrite(created.Replayed, spec.nJobs)
	return c.ok(struct {
		ID int64 `json:"id"`
		startIDs
	}{created.Body.ID, startOf(firstUpdate)})
}

// updateFast adds a whole update to a batch, in one request.
func updateFast(c *call) error {
	var spec updateSpec
	var w wholeUpdate
	err := c.parse(func(p *parser) {
		w.read(p, "update", func() { spec.read(p) })
	})
	if err != nil {
		return err
	}
	sub, err := c.wholeSubmission(w, spec, numbering{}, c.projectOfBatch())
	if err != nil {
		return err
	}
	update, err := c.App.Append(c.Context(), c.batchID, sub)
	return c.sendUpdate(update, spec.nJobs, err)
}

func (c *call) sendUpdate(update app.Reply[batch.Update], nJobs int64, err error) error {
	if err != nil {
		return err
	}
	c.recordWrite(update.Replayed, nJobs)
	return c.ok(updateReply{&update.Body.UpdateID, startOf(update.Body)})
}

func createUpdate(c *call) error {
	var spec updateSpec
	if err := c.parse(spec.read); err != nil {
		return err
	}
	b, err := c.App.BatchSummary(c.Context(), c.Caller, c.batchID)
	if err != nil {
		return err
	}
	// A batch's token is also that of its first update.
	if b.ClientToken == spec.token {
		first, err := c.App.Update(c.Context(), c.Caller, c.batchID, 1)
		if err != nil {
			return err
		}
		if first.NJobs > 0 && first.NJobs == spec.nJobs {
			return c.sendUpdate(app.Reply[batch.Update]{Body: first, Replayed: true}, 0, nil)
		}
		if first.NJobs > 0 {
			return batch.Errorf(batch.CodeKeyReused, "the token is that of the first update")
		}
	}
	update, err := c.App.OpenUpdate(c.Context(), c.Caller, c.batchID, spec.nJobs, spec.nGroups, spec.token)
	return c.sendUpdate(update, 0, err)
}

func createGroups(c *call) error {
	var groups []jobgroup.Spec
	err := c.parse(func(p *parser) {
		p.prefix = "/job_groups"
		groups = readGroups(p)
	})
	if err != nil {
		return err
	}
	replayed, err := c.App.AddGroups(c.Context(), c.Caller, c.batchID, c.updateID, groups)
	if err != nil {
		return withStatus(err, batch.CodeIDConflict, http.StatusBadRequest)
	}
	c.recordWrite(replayed, 0)
	return c.text("")
}

func createJobs(c *call) error {
	body, err := c.ReadBody(c.App.Limits().RequestBytes)
	if err != nil {
		return err
	}
	update := firstUpdate
	if c.updateID != 1 {
		update, err = c.App.Update(c.Context(), c.Caller, c.batchID, c.updateID)
		if err != nil {
			return err
		}
	}
	sub := c.submission("")
	c.setJobs(&sub, body, numbering{start: update.StartJobID}, c.projectOfBatch())
	added, err := c.App.Add(c.Context(), c.batchID, c.updateID, sub)
	if err != nil {
		return err
	}
	c.recordWrite(added.Replayed, added.Body.NJobs)
	return c.text("")
}

func commitUpdate(c *call) error {
	stopTimer := c.Timings.Time(app.StepInsert)
	update, err := c.App.Commit(c.Context(), c.Caller, c.batchID, c.updateID, nil)
	stopTimer()
	if err != nil {
		return err
	}
	c.recordWrite(update.Replayed, 0)
	if c.PathParam("update_id") == "" {
		return c.text("") // the route /close has no body in its reply
	}
	return c.ok(startOf(update.Body))
}
