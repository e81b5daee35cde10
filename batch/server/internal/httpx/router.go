// Package httpx is what Sheaf's HTTP fronts (api, hailapi, dashboard and attemptapi) share: request
// ids, authentication, limits on slow clients and on bytes in flight, the log line, metrics, and
// the way in which an error becomes a reply.
//
// Start at Router.Handler, which takes one request through all of these, and at Call, which is what
// a front's handler works with.
package httpx

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/prometheus/client_golang/prometheus"

	"example.com/sheaf/batch/server/internal/app"
)

// DefaultBodyTimeout is the default of Options.BodyTimeout.
const DefaultBodyTimeout = 10 * time.Second

// Options are the settings that apply to every front. All may be left zero.
type Options struct {
	Log *slog.Logger
	// Registry takes the metrics of requests, and is what /metrics shows.
	Registry *prometheus.Registry
	// BodyTimeout is how long a client may pause while it sends a body or receives a reply.
	BodyTimeout time.Duration
	// Stopping ends when the server begins to shut down. Waits then return at once, and /readyz fails.
	Stopping context.Context
}

func (o Options) withDefaults() Options {
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	if o.Registry == nil {
		o.Registry = prometheus.NewRegistry()
	}
	if o.BodyTimeout == 0 {
		o.BodyTimeout = DefaultBodyTimeout
	}
	if o.Stopping == nil {
		o.Stopping = context.Background()
	}
	return o
}

// Router is a server's HTTP handler. Each front has a function Mount, which adds its routes to one.
type Router struct {
	chi.Router
	app     *app.App
	options Options
	metrics *metrics
}

// NewRouter returns a router that has no routes yet.
func NewRouter(application *app.App, options Options) *Router {
	options = options.withDefaults()
	mux := chi.NewRouter()
	mux.Use(middleware.StripSlashes, middleware.GetHead)
	return &Router{
		Router:  mux,
		app:     application,
		options: options,
		metrics: newMetrics(options.Registry, application),
	}
}

// Handler gives a front's handler what every request gets: an id, limits on a slow client, a reply
// for its error, a line in the log, and metrics.
//
// writeError is called for an error that handle returns before it has begun a reply. An error after
// that point cuts the reply off.
func (r *Router) Handler(handle func(*Call) error, writeError func(*Call, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		c := newCall(r, w, request)
		err := run(handle, c)
		cutOff := err != nil && c.Started()
		if err != nil && !cutOff {
			writeError(c, err)
		}
		elapsed := time.Since(c.start)
		c.log(err, elapsed)
		r.metrics.observe(c, elapsed)
		if cutOff {
			// This is the only way left to tell the client that the body is not whole.
			panic(http.ErrAbortHandler)
		}
		c.drainBody()
	}
}

// run calls a handler, turns its panic into an error, and gives back the memory that it reserved.
func run(handle func(*Call) error, c *Call) (err error) {
	defer func() {
		cause := recover()
		if cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		if c.Quota != nil {
			c.Quota.Release()
		}
	}()
	return handle(c)
}
