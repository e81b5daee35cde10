package client

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"example.com/sheaf/batch"
)

// Error is a refusal. batch.CodeOf gives its Code, also when it is wrapped.
type Error struct {
	Code   batch.Code
	Detail string
	// Faults holds the first batch.MaxFaults of TotalFaults.
	Faults      []Fault
	TotalFaults int
	// MissingIDs, such as "3-4,9", names the first ids that keep a commit from succeeding.
	MissingIDs string
	// Status is 0 if the SDK found the faults itself. RequestID names a line in the server's log.
	Status    int
	RequestID string
	// RetryAfter is the pause that the server asked for, if any.
	RetryAfter time.Duration

	overLimit bool
}

// Fault is one thing wrong with what was sent.
type Fault struct {
	// Job counts from 0 among the jobs of a Submission, and Origin is that job's. For any other
	// fault Job is -1.
	Job    int
	Origin string
	// Pointer is a JSON Pointer into that job's spec, or else into the request's body.
	Pointer string
	Detail  string
}

func (f Fault) String() string {
	var parts []string
	if f.Job >= 0 {
		parts = append(parts, cmp.Or(f.Origin, fmt.Sprintf("jobs[%d]", f.Job)))
	}
	if f.Pointer != "" {
		parts = append(parts, f.Pointer)
	}
	return strings.Join(append(parts, f.Detail), ": ")
}

func (e *Error) Error() string { return e.Detail }

// Unwrap returns the refusal as a *batch.Error.
func (e *Error) Unwrap() error {
	plain := &batch.Error{Code: e.Code, Detail: e.Detail, TotalFaults: e.TotalFaults, MissingIDs: e.MissingIDs}
	for _, f := range e.Faults {
		plain.Faults = append(plain.Faults, batch.Fault{Pointer: f.Pointer, Detail: f.Detail})
	}
	return plain
}

func (e *Error) addFault(f Fault) {
	e.TotalFaults++
	if len(e.Faults) < batch.MaxFaults {
		e.Faults = append(e.Faults, f)
	}
}

// summarise words Detail after the faults, of which there must be one.
func (e *Error) summarise() *Error {
	e.Detail = e.Faults[0].String()
	if e.TotalFaults > 1 {
		e.Detail += fmt.Sprintf(" (and %d more)", e.TotalFaults-1)
	}
	return e
}

// faulted returns the Error in err's chain if it lists faults.
func faulted(err error) (*Error, bool) {
	e, ok := errors.AsType[*Error](err)
	return e, ok && len(e.Faults) > 0
}

// readRefusal also understands a reply that is no problem, as a proxy's is not.
func readRefusal(reply *http.Response) *Error {
	defer reply.Body.Close()
	e := &Error{Status: reply.StatusCode, RequestID: reply.Header.Get("X-Request-Id"), RetryAfter: retryAfter(reply.Header.Get("Retry-After"))}
	var problem batch.Error
	if json.NewDecoder(io.LimitReader(reply.Body, 64<<20)).Decode(&problem) == nil && problem.Code != "" {
		e.Code, e.Detail, e.TotalFaults, e.MissingIDs = problem.Code, problem.Detail, problem.TotalFaults, problem.MissingIDs
		e.overLimit = problem.OverLimit
		for _, f := range problem.Faults {
			e.Faults = append(e.Faults, Fault{Job: -1, Pointer: f.Pointer, Detail: f.Detail})
		}
		return e
	}
	e.Code, e.Detail = batch.CodeInternal, fmt.Sprintf("%s answered %s, and not as Sheaf does", reply.Request.URL.Host, reply.Status)
	switch reply.StatusCode {
	case http.StatusTooManyRequests:
		e.Code = batch.CodeOverloaded
	case http.StatusRequestTimeout, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		e.Code = batch.CodeUnavailable
	case http.StatusRequestEntityTooLarge:
		e.Code = batch.CodeTooLarge
	}
	if to := reply.Header.Get("Location"); to != "" {
		e.Detail += "; it redirects to " + batch.Quote(to)
	}
	return e
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(header); err == nil {
		return max(0, time.Until(at))
	}
	return 0
}
