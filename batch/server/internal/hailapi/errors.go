package hailapi

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/server/internal/httpx"
)

// codeOfStatus gives this package's own refusals the code that the log and the metrics show.
var codeOfStatus = map[int]batch.Code{
	http.StatusBadRequest:       batch.CodeInvalid,
	http.StatusUnauthorized:     batch.CodeUnauthenticated,
	http.StatusForbidden:        batch.CodeForbidden,
	http.StatusNotFound:         batch.CodeNotFound,
	http.StatusMethodNotAllowed: batch.CodeMethodNotAllowed,
}

func refusef(status int, format string, args ...any) error {
	return batch.Errorf(codeOfStatus[status], format, args...)
}

// recast gives an error of one code the status that Hail has for it on this route.
func recast(err error, from batch.Code, status int) error {
	if e, ok := errors.AsType[*batch.Error](err); ok && e.Code == from {
		return refusef(status, "%s", e.Detail)
	}
	return err
}

// hailWording holds the phrases that Hail's callers look for in an error.
var hailWording = map[batch.Code]string{
	batch.CodeBatchCancelled: "Cannot submit new jobs or job groups to a cancelled batch",
	batch.CodeGroupCancelled: "bunch contains job where the job group has already been cancelled",
	batch.CodeMissingJobs:    "wrong number of jobs",
	batch.CodeSpendingLimit:  "the billing project has exceeded the budget",
}

// explain returns the status and the text of an error. The client retries 500 for ever, so a fault
// of ours that will not pass is a 501.
func explain(err error) (status int, text string) {
	e, ok := errors.AsType[*batch.Error](err)
	if !ok {
		return http.StatusNotImplemented, httpx.InternalErrorText
	}
	status, text = e.Code.Status(), e.Detail
	switch {
	case status == http.StatusInternalServerError:
		status = http.StatusNotImplemented
	case e.Code == batch.CodeKeyReused:
		text = "the token was used before, for a request with other content"
	case e.Code == batch.CodeIDConflict:
	case status == http.StatusConflict || status == http.StatusGone:
		status = http.StatusBadRequest
	case len(e.Faults) > 0:
		text = listFaults(e)
		if e.Faults[0].Pointer != "/project" {
			status = http.StatusBadRequest // also for a secret that is not granted
		}
	}
	lead := hailWording[e.Code]
	if errors.Is(err, jobgroup.ErrMissing) {
		lead = "wrong number of job groups"
	} else if errors.Is(err, jobgroup.ErrTooDeep) {
		lead = "job group exceeded the maximum level of nesting"
	}
	if lead != "" {
		text = lead + ": " + text
	}
	return status, text
}

func listFaults(e *batch.Error) string {
	lines := make([]string, len(e.Faults))
	for i, fault := range e.Faults {
		lines[i] = fieldPath(fault.Pointer) + " " + fault.Detail
	}
	if rest := e.TotalFaults - len(e.Faults); rest > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", rest))
	}
	return strings.Join(lines, "; ")
}

// hailFields names the fields that the service knows by another name.
var hailFields = map[string]string{"": "the body", "/project": "billing_project", "/jobs": "jobs"}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// fieldPath writes a JSON Pointer as Hail does, such as jobs[0].resources.memory.
func fieldPath(pointer string) string {
	if name, ok := hailFields[pointer]; ok {
		return name
	}
	var path strings.Builder
	for i, part := range strings.Split(pointer, "/")[1:] {
		_, err := strconv.ParseUint(part, 10, 32)
		switch {
		case err == nil && i == 0:
			path.WriteString("jobs[" + part + "]")
		case err == nil:
			path.WriteString("[" + part + "]")
		case i > 0:
			path.WriteByte('.')
			fallthrough
		default:
			path.WriteString(strings.Trim(batch.Quote(pointerEscapes.Replace(part)), `"`))
		}
	}
	return path.String()
}

func writeError(c *httpx.Call, err error) {
	status, text := explain(err)
	switch {
	case status == http.StatusUnauthorized:
		c.Header().Set("WWW-Authenticate", "Bearer")
	case status == http.StatusForbidden:
		// The client retries a 403 with this word for ever, and the text may quote the caller.
		text = strings.ReplaceAll(text, "rateLimitExceeded", "rateLimit…")
	case batch.CodeOf(err).Retryable():
		c.Header().Set("Retry-After", "1")
	}
	_ = c.Send(status, plainText, fmt.Appendf(nil, "%d: %s", status, strings.ToValidUTF8(text, "\uFFFD")))
}
