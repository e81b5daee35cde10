package hailapi

import (
	"net/http"
	"strconv"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
)

// job returns the job in the path, and its decoded spec.
func (c *call) job() (batch.Job, *batch.Spec, error) {
	job, err := c.App.Job(c.Context(), c.Caller, c.batchID, c.jobID)
	if err != nil {
		return job, nil, err
	}
	spec, err := decode.Spec(job.Spec)
	return job, spec, err
}

// jobDetails is a job as Hail shows it on its own.
type jobDetails struct {
	jobEntry
	Status     object            `json:"status"`
	Spec       object            `json:"spec"`
	Pool       string            `json:"inst_coll"`
	Attributes map[string]string `json:"attributes,omitempty"`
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
	return c.ok(jobDetails{
		jobEntry:   entryOf(b, recordOf(job)),
		Status:     c.config.workerStatus(b.User, job, spec),
		Spec:       c.config.hailSpec(job, spec),
		Pool:       job.Granted.Pool,
		Attributes: job.Attributes,
	})
}

func listAttempts(c *call) error {
	job, _, err := c.job()
	if err != nil {
		return err
	}
	var attempts []object // null if there is none
	for _, attempt := range job.Attempts {
		attempts = append(attempts, c.config.hailAttempt(job, attempt))
	}
	return c.ok(attempts)
}

// attempt returns the attempt that the request names, or else the latest, with the job's spec. The
// attempt's number is 0 if there has been none.
func (c *call) attempt() (batch.Attempt, *batch.Spec, error) {
	var found batch.Attempt
	params, err := c.query()
	if err != nil {
		return found, nil, err
	}
	job, spec, err := c.job()
	if err != nil {
		return found, nil, err
	}
	id := params.Get("attempt_id")
	for _, attempt := range job.Attempts {
		if id == "" || id == strconv.Itoa(attempt.Number) {
			found = attempt
		}
	}
	if id != "" && found.Number == 0 {
		return found, nil, errorf(http.StatusNotFound, "job %d has had no attempt %s", c.jobID, batch.Quote(id))
	}
	return found, spec, nil
}

func getUsage(c *call) error {
	attempt, spec, err := c.attempt()
	if err != nil {
		return err
	}
	usage := object{}
	if attempt.Number > 0 {
		for _, step := range stepsOf(spec) {
			usage[step] = nil
		}
		usage[stepMain] = usageTable(attempt)
	}
	return c.ok(usage)
}
