package api

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/app"
)

// call is one request and its reply.
type call struct {
	*server
	ctx   context.Context
	w     http.ResponseWriter
	r     *http.Request
	query url.Values
	// caller and hold are nil on public routes.
	caller *app.Caller
	hold   *app.Hold

	id     string
	start  time.Time
	steps  app.Steps
	body   pacedBody
	status int
	// jobs is how many new jobs the request brought.
	jobs int64
	// refuse is set if an error is not to be written as a problem.
	refuse func(error)
}

type handler func(*call) error

const anyParameter = "*"

var requestIDPattern = regexp.MustCompile(`^[A-Za-z0-9._:-]{1,64}$`)

// public wraps a handler with what every request gets: an id, a problem for its error, and a line in the log.
func (s *server) public(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := &call{server: s, ctx: r.Context(), w: w, r: r, id: r.Header.Get("X-Request-Id"), start: time.Now()}
		if !requestIDPattern.MatchString(c.id) {
			c.id = rand.Text()[:16]
		}
		w.Header().Set("X-Request-Id", c.id)
		c.body.begin(w, r, s.BodyTimeout)
		err := c.guard(handle)
		cutOff := err != nil && c.status != 0
		switch {
		case err == nil || cutOff:
		case c.refuse != nil:
			c.refuse(err)
		default:
			c.problem(err)
		}
		c.record(err)
		if cutOff {
			panic(http.ErrAbortHandler) // the only way left to tell the client that the body is not whole
		}
		c.drain()
	}
}

// private is public for a route that needs a token and takes only the named query parameters.
func (s *server) private(handle handler, parameters ...string) http.HandlerFunc {
	return s.public(func(c *call) (err error) {
		token, err := c.bearer()
		if err != nil {
			return err
		}
		c.caller, err = s.service.Authenticate(c.ctx, token)
		if err != nil {
			return err
		}
		if !slices.Contains(parameters, anyParameter) {
			c.query, err = parseQuery(c.r.URL.RawQuery, parameters)
			if err != nil {
				return err
			}
		}
		c.hold = s.service.Admit(c.caller)
		defer c.hold.Release()
		return handle(c)
	})
}

func (c *call) bearer() (string, error) {
	scheme, token, _ := strings.Cut(c.r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	if !strings.EqualFold(scheme, "Bearer") || token == "" {
		return "", batch.Errorf(batch.CodeUnauthenticated, `this route needs the header "Authorization: Bearer TOKEN"`)
	}
	return token, nil
}

// orPage sends a browser, which has no token to give, to the dashboard's page for the same thing.
func (s *server) orPage(route http.HandlerFunc) http.HandlerFunc {
	redirect := s.public(func(c *call) error {
		c.w.Header().Set("Location", "/ui"+c.r.URL.EscapedPath())
		return c.send(http.StatusSeeOther, "text/plain", nil)
	})
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" && strings.Contains(r.Header.Get("Accept"), "text/html") {
			redirect(w, r)
		} else {
			route(w, r)
		}
	}
}

// inTurn is for a handler whose reply can be far larger, or slower to find, than its request.
func inTurn(handle handler) handler {
	return func(c *call) error {
		done, err := c.service.TakeTurn(c.ctx, c.caller)
		if err != nil {
			return err
		}
		defer done()
		return handle(c)
	}
}

func (c *call) guard(handle handler) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return handle(c)
}

// record writes the request's one log line and its metrics. It leaves out the query, the body and
// the detail of a refusal, since each can quote what the caller sent.
func (c *call) record(err error) {
	elapsed, route := time.Since(c.start), chi.RouteContext(c.ctx).RoutePattern()
	attrs := append(make([]slog.Attr, 0, 16), slog.String("id", c.id), slog.String("method", c.r.Method), slog.String("path", c.r.URL.EscapedPath()),
		slog.Int("status", c.status), slog.Float64("total_ms", milliseconds(elapsed)))
	if c.caller != nil {
		attrs = append(attrs, slog.String("user", c.caller.Name))
	}
	if c.jobs > 0 {
		attrs = append(attrs, slog.Int64("jobs", c.jobs))
	}
	for step, d := range c.steps {
		if d > 0 {
			attrs = append(attrs, slog.Float64(app.Step(step).String()+"_ms", milliseconds(d)))
		}
	}
	level := slog.LevelInfo
	if err != nil {
		attrs = append(attrs, slog.String("code", string(batch.CodeOf(err))))
	}
	if err != nil && (c.status >= 500 && batch.CodeOf(err) != batch.CodeDrained || batch.CodeOf(err) == batch.CodeDamaged) {
		level, attrs = slog.LevelError, append(attrs, slog.String("error", err.Error()))
	}
	c.Log.LogAttrs(c.ctx, level, "request", attrs...)
	c.metrics.observe(c, route, elapsed)
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
