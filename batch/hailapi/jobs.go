package hailapi

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/decode"
	"example.com/sheaf/batch/service"
)

func (c *call) job() (job batch.Job, spec *batch.Spec, err error) {
	if job, err = c.service.Job(c.Context(), c.caller, c.batchID, c.jobID); err == nil {
		spec, err = decode.Spec(job.Spec)
	}
	return job, spec, err
}

func getJob(c *call) error {
	b, err := c.service.BatchSummary(c.Context(), c.caller, c.batchID)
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

// stepLog returns a step's log. That of a copy step is why it failed, if it did.
func (c *call) stepLog(step string, a batch.Attempt, spec *batch.Spec) (io.Reader, error) {
	switch {
	case step == failedCopy(a, spec):
		return strings.NewReader(a.Message + "\n"), nil
	case step != stepMain || a.Number == 0:
		return strings.NewReader(""), nil
	}
	log, err := c.service.Log(c.Context(), c.caller, service.LogQuery{BatchID: c.batchID, JobID: c.jobID, Attempt: a.Number}, nil)
	return log.Reader(c.Context(), 0), err
}

func getStepLog(c *call) error {
	a, spec, err := c.attempt()
	if err != nil {
		return err
	}
	step := c.name("step")
	if !slices.Contains(stepsOf(spec), step) {
		return refusef(http.StatusBadRequest, "unknown container %s; this job has %s", batch.Quote(step), strings.Join(stepsOf(spec), ", "))
	}
	log, err := c.stepLog(step, a, spec)
	if err != nil {
		return err
	}
	// Damage at the start can still be a status, where later it can only cut the reply off.
	head, err := io.ReadAll(io.LimitReader(log, 32<<10))
	if err == nil {
		_, err = io.Copy(c.Stream(http.StatusOK, "application/octet-stream"), io.MultiReader(bytes.NewReader(head), log))
	}
	return err
}

func getLogs(c *call) error {
	a, spec, err := c.attempt()
	if err != nil {
		return err
	}
	reply, separator := []byte{}, "{"
	for _, step := range stepsOf(spec) {
		log, err := c.stepLog(step, a, spec)
		if err != nil {
			return err
		}
		text, err := io.ReadAll(log)
		if err != nil {
			return err
		}
		if a.EndedAt == nil {
			text = withoutPartialRune(text)
		}
		if reply, separator = append(reply, separator+`"`+step+`":`...), ","; a.Number == 0 {
			reply = append(reply, "null"...)
		} else if reply, err = jsontext.AppendQuote(reply, text); err != nil {
			return refusef(http.StatusBadRequest, "the log for container %s is not valid UTF-8; read its bytes from log/%[1]s", step)
		}
	}
	return c.Send(http.StatusOK, "application/json", append(reply, '}'))
}

// withoutPartialRune drops a last character that a running job has written only a part of.
func withoutPartialRune(text []byte) []byte {
	for start := len(text) - 1; start >= max(0, len(text)-utf8.UTFMax); start-- {
		if utf8.RuneStart(text[start]) && !utf8.FullRune(text[start:]) {
			return text[:start]
		}
	}
	return text
}
