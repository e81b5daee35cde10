package hailapi

import (
	"net/http"
	"strconv"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
)

func (c *call) job() (job batch.Job, spec *batch.Spec, err error) {
	job, err = c.App.Job(c.Context(), c.Caller, c.batchID, c.jobID)
	if err == nil {
		spec, err = decode.Spec(job.Spec)
	}
	return job, spec, err
}

func getJob(c *call) error {
	b, err := c.App.BatchSummary(c.Context(), c.Caller, c.batchID)
	if err != nil {
		return err
	}
	job, spec, err := c.job()
	if err != nil {
		return err
	}
	return c.ok(struct {
		jobEntry
		Status     object            `json:"status"`
		Spec       object            `json:"spec"`
		Pool       string            `json:"inst_coll"`
		Attributes map[string]string `json:"attributes,omitempty"`
	}{entryOf(b, recordOf(job)), c.config.workerStatus(b.User, job, spec), c.config.hailSpec(job, spec), job.Granted.Pool, job.Attributes})
}

func listAttempts(c *call) error {
	job, _, err := c.job()
	if err != nil {
		return err
	}
	var attempts []object // null if there is none
	for _, a := range job.Attempts {
		attempts = append(attempts, c.config.hailAttempt(job, a))
	}
	return c.ok(attempts)
}

// attempt returns the one that the request names, or else the latest. Its number is 0 if there has been none.
func (c *call) attempt() (a batch.Attempt, spec *batch.Spec, err error) {
	query, err := c.query()
	if err != nil {
		return a, nil, err
	}
	job, spec, err := c.job()
	id := query.Get("attempt_id")
	for _, each := range job.Attempts {
		if id == "" || id == strconv.Itoa(each.Number) {
			a = each
		}
	}
	if err == nil && id != "" && a.Number == 0 {
		err = refusef(http.StatusNotFound, "job %d has had no attempt %s", c.jobID, batch.Quote(id))
	}
	return a, spec, err
}

func getUsage(c *call) error {
	a, spec, err := c.attempt()
	if err != nil {
		return err
	}
	usage := object{}
	if a.Number > 0 {
		for _, step := range stepsOf(spec) {
			usage[step] = nil
		}
		usage[stepMain] = usageTable(a)
	}
	return c.ok(usage)
}
