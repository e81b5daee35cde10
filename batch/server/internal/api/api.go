// Package api is Sheaf's native HTTP API. A handler decodes, calls package service and encodes.
package api

import (
	"context"
	_ "embed" // for openapi.yaml
	"log/slog"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/prometheus/client_golang/prometheus"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/app"
)

//go:embed openapi.yaml
var openAPI []byte

// OpenAPI returns the document that describes the native routes. It must not be changed.
func OpenAPI() []byte { return openAPI }

// Options are the settings of the API. All may be left zero.
type Options struct {
	Log *slog.Logger
	// Registry takes the API's metrics, and is what /metrics shows.
	Registry *prometheus.Registry
	// BodyTimeout is how long a client may pause while it sends a body or receives a reply.
	BodyTimeout time.Duration
	// Stopping ends when the server begins to shut down. Waits then return at once, and /readyz fails.
	Stopping context.Context
	Guests   []Guest
}

// DefaultBodyTimeout is the default of Options.BodyTimeout.
const DefaultBodyTimeout = 10 * time.Second

type server struct {
	Options
	service *app.App
	metrics *metrics
}

// New returns the handler of all native routes.
func New(svc *app.App, options Options) http.Handler {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	if options.Registry == nil {
		options.Registry = prometheus.NewRegistry()
	}
	if options.BodyTimeout == 0 {
		options.BodyTimeout = DefaultBodyTimeout
	}
	if options.Stopping == nil {
		options.Stopping = context.Background()
	}
	s := &server{Options: options, service: svc, metrics: newMetrics(options.Registry, svc)}
	r := chi.NewRouter()
	r.Use(middleware.StripSlashes, middleware.GetHead)
	s.routes(r)
	unknown := s.private(func(c *call) error {
		return batch.Errorf(batch.CodeNotFound, "there is no route %s; GET /openapi.yaml lists them", batch.Quote(c.r.URL.Path))
	}, anyParameter)
	home := s.orPage(unknown)
	r.NotFound(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/" {
			home(w, request)
		} else {
			unknown(w, request)
		}
	})
	r.MethodNotAllowed(s.private(func(c *call) error { return refuseMethod(r, c) }, anyParameter))
	for _, guest := range options.Guests {
		guest(r, Host{s})
	}
	return r
}

// routes names each route's query parameters. Any other is refused, so that a mistyped ?dry_run
// does not submit.
func (s *server) routes(r chi.Router) {
	r.Get("/healthz", s.public(health))
	r.Get("/readyz", s.public(ready))
	r.Get("/openapi.yaml", s.public(func(c *call) error { return c.send(http.StatusOK, "application/yaml", openAPI) }))
	r.Get("/metrics", s.private(serveMetrics))
	r.Get("/pools", s.private(listPools))
	r.Get("/capacity", s.private(getCapacity))

	r.Post("/batches", s.private(createBatch, "dry_run", "omits_edges", "reason"))
	r.Get("/batches", s.private(inTurn(listBatches), "cursor", "limit", "state", "attr", "q", "project", "user", "archived"))
	r.Get("/batches/{id}", s.orPage(s.private(getBatch, "wait")))
	r.Delete("/batches/{id}", s.private(deleteBatch))
	r.Post("/batches/{id}/jobs", s.private(addJobs, "update", "dry_run", "omits_edges", "reason"))
	r.Get("/batches/{id}/jobs", s.private(inTurn(listJobs), "cursor", "limit", "state", "attr", "q"))
	r.Get("/batches/{id}/jobs/{job_id}", s.orPage(s.private(inTurn(getJob))))
	r.Post("/batches/{id}/commit", s.private(commit, "reason"))
	r.Post("/batches/{id}/updates", s.private(openUpdate))
	r.Post("/batches/{id}/updates/{update_id}/commit", s.private(commit, "reason"))
	r.Post("/batches/{id}/cancel", s.private(cancelBatch, "reason"))

	r.Patch("/batches/{id}", s.private(changeBatch, "reason"))
	r.Post("/batches/{id}/rerun", s.private(rerunBatch, "reason"))
	r.Post("/batches/{id}/archive", s.private(archiveBatch, "reason"))
	r.Patch("/batches/{id}/jobs/{job_id}", s.private(inTurn(changeJob), "reason"))
	r.Put("/batches/{id}/jobs/{job_id}", s.private(replaceJob, "reason"))
	r.Post("/batches/{id}/jobs/{job_id}/cancel", s.private(inTurn(cancelJob), "reason"))
	r.Get("/batches/{id}/jobs/{job_id}/rollout", s.private(getRollout))
	for _, action := range batch.RolloutActions {
		r.Post("/batches/{id}/jobs/{job_id}/rollout/"+string(action), s.private(steerRollout(action), "reason"))
	}
	r.Get("/queue", s.private(getQueue))
	r.Put("/queue", s.private(setQueue))

	r.Get("/batches/{id}/events", s.private(getEvents, "after", "wait", "limit"))
	r.Get("/batches/{id}/trail", s.private(getTrail, "cursor", "limit"))
	r.Get("/batches/{id}/jobs/{job_id}/log", s.private(getLog, "attempt", "instance", "follow", "offset"))
	for _, folder := range []string{"/batches/{id}/files", "/projects/{project}/files"} {
		r.Get(folder, s.private(getFile, "cursor", "limit"))
		r.Get(folder+"/*", s.private(getFile, "cursor", "limit"))
		r.Put(folder+"/*", s.private(putFile, "executable"))
	}
	r.Delete("/projects/{project}/files/*", s.private(deleteFiles))

	r.Get("/me", s.private(getMe))
	r.Get("/users", s.private(listUsers))
	r.Post("/users", s.private(createUser))
	r.Get("/users/{user}", s.private(getUser))
	r.Patch("/users/{user}", s.private(changeUser))
	r.Get("/users/{user}/tokens", s.private(listTokens))
	r.Post("/users/{user}/tokens", s.private(createToken))
	r.Delete("/users/{user}/tokens/{token_id}", s.private(revokeToken))

	r.Get("/projects", s.private(listProjects))
	r.Post("/projects", s.private(createProject))
	r.Get("/projects/{project}", s.private(getProject))
	r.Patch("/projects/{project}", s.private(changeProject, "dry_run"))
	for _, method := range []string{http.MethodPut, http.MethodDelete} {
		r.Method(method, "/projects/{project}/members/{user}", s.private(setMember))
		r.Method(method, "/projects/{project}/secrets/{name}", s.private(setGrant(batch.GrantSecret)))
		r.Method(method, "/projects/{project}/service_accounts/{name}", s.private(setGrant(batch.GrantServiceAccount)))
		r.Method(method, "/projects/{project}/tiers/{name}", s.private(setGrant(batch.GrantTier)))
		r.Method(method, "/projects/{project}/dedicated/{name}", s.private(setGrant(batch.GrantDedicated)))
	}
}

func refuseMethod(routes chi.Routes, c *call) error {
	path := c.r.URL.Path
	if trimmed := chi.RouteContext(c.ctx).RoutePath; trimmed != "" {
		path = trimmed
	}
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if routes.Match(chi.NewRouteContext(), method, path) {
			c.w.Header().Add("Allow", method)
		}
	}
	return batch.Errorf(batch.CodeMethodNotAllowed, "%s does not take the method %s; it takes %v", batch.Quote(path), batch.Quote(c.r.Method), c.w.Header().Values("Allow"))
}

type status struct {
	Status string `json:"status"`
}

func health(c *call) error { return c.json(http.StatusOK, status{"ok"}) }

func ready(c *call) error {
	// Other parameters are ignored, because some monitors add their own.
	excluded := c.r.URL.Query().Get("exclude")
	if excluded != "" && excluded != "store" {
		return batch.Errorf(batch.CodeInvalid, "exclude must be store, not %s", batch.Quote(excluded))
	}
	if c.Stopping.Err() != nil {
		return batch.Errorf(batch.CodeUnavailable, "the server is shutting down")
	}
	ctx, cancel := context.WithTimeout(c.ctx, 5*time.Second)
	defer cancel()
	err := c.service.CheckDatabase(ctx)
	if err == nil && excluded == "" {
		err = c.service.CheckStore(ctx)
	}
	if err != nil {
		return err
	}
	return health(c)
}
