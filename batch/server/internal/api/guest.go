package api

import (
	"context"
	"io"
	"net/http"

	"github.com/go-chi/chi/v5"

	"example.com/sheaf/batch/server/internal/app"
)

// A Guest adds routes of another package, such as the dashboard's, beside the native ones.
type Guest func(chi.Router, Host)

// Host gives a guest's routes what the native ones have: request ids, the log line, metrics, limits
// on slow clients, and the bound on bytes in flight.
type Host struct{ s *server }

// Handle makes a route's handler. refuse writes the reply for an error that handle returned before
// it wrote one; if it is nil, that is a native problem.
func (h Host) Handle(handle func(Exchange) error, refuse func(Exchange, error)) http.HandlerFunc {
	return h.s.public(func(c *call) error {
		if refuse != nil {
			c.refuse = func(err error) { refuse(Exchange{c}, err) }
		}
		defer func() {
			if c.hold != nil {
				c.hold.Release()
			}
		}()
		return handle(Exchange{c})
	})
}

// Stopping ends when the server begins to shut down, and with it should every wait.
func (h Host) Stopping() context.Context { return h.s.Stopping }

// Exchange is one request to a guest, and its reply.
type Exchange struct{ c *call }

// Context is the request's, with the actor of Explain.
func (e Exchange) Context() context.Context { return e.c.ctx }

// Request is for the URL and the headers. Its body must be read with ReadBody or Body.
func (e Exchange) Request() *http.Request { return e.c.r }

// Header is the reply's.
func (e Exchange) Header() http.Header { return e.c.w.Header() }

// Bearer returns the token of the Authorization header, or the error for a request without one.
func (e Exchange) Bearer() (string, error) { return e.c.bearer() }

// Admit names the caller in the log, and counts the body against the caller's share of memory.
func (e Exchange) Admit(caller *app.Caller) {
	e.c.caller, e.c.hold = caller, e.c.service.Admit(caller)
}

// Explain puts the request's writes in the reason trail under the admitted caller.
func (e Exchange) Explain(reason string) error { return e.c.explain(reason) }

// Hold is nil until Admit.
func (e Exchange) Hold() *app.Hold { return e.c.hold }

// Steps takes the times that the log and the metrics show.
func (e Exchange) Steps() *app.Steps { return &e.c.steps }

// CountJobs notes how many new jobs the request brought.
func (e Exchange) CountJobs(n int64) { e.c.jobs = n }

// ReadBody returns the whole body, decompressed.
func (e Exchange) ReadBody(limit int64) ([]byte, error) { return e.c.readBody(limit) }

// Body streams the body as it was sent.
func (e Exchange) Body() io.Reader { return &e.c.body }

// Send writes a whole reply.
func (e Exchange) Send(status int, contentType string, body []byte) error {
	return e.c.send(status, contentType, body)
}

// JSON writes a whole reply.
func (e Exchange) JSON(status int, body any) error { return e.c.json(status, body) }

// Stream begins a reply whose body goes to the writer. An error that the handler then returns cuts the reply off.
func (e Exchange) Stream(status int, contentType string) io.Writer {
	e.Header().Set("Content-Type", contentType)
	e.c.writeHeader(status)
	return e.c
}
