package httpx

import (
	"errors"
	"net/http"

	"example.com/sheaf/batch"
)

// InternalErrorText is all that a client is told of an error that was not written for it.
const InternalErrorText = "something went wrong in the server; its log has the cause under this request's id"

// statusClientGone is logged for a request whose client left before the reply. Nobody receives it.
const statusClientGone = 499

// problem is an error in the form of RFC 9457.
type problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	*batch.Error
	RequestID string `json:"request_id"`
}

// WriteProblem replies with an error in the form that Sheaf's own APIs use.
func WriteProblem(c *Call, err error) {
	shown, ok := errors.AsType[*batch.Error](err)
	if !ok {
		shown = batch.Errorf(batch.CodeInternal, InternalErrorText)
	}
	status := shown.Code.Status()
	switch {
	case shown.Code == batch.CodeDrained:
		c.Header().Set("Retry-After", "30")
	case shown.Code.Retryable():
		c.Header().Set("Retry-After", "1")
	}
	if status == http.StatusUnauthorized {
		c.Header().Set("WWW-Authenticate", `Bearer realm="sheaf"`)
	}
	_ = c.sendJSON(status, "application/problem+json", problem{
		Type:      "about:blank",
		Title:     http.StatusText(status),
		Status:    status,
		Error:     shown,
		RequestID: c.id,
	})
	if shown.Code == batch.CodeUnavailable && c.ctx.Err() != nil {
		c.status = statusClientGone
	}
}
