// Package api is Sheaf's native HTTP API, which openapi.yaml describes. A handler decodes its
// request, calls package app and encodes the result.
//
// Start at the table of routes in this file.
package api

import (
	_ "embed" // for openapi.yaml
	"net/http"

	"github.com/go-chi/chi/v5"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/httpx"
)

//go:embed openapi.yaml
var openAPI []byte

// OpenAPI returns the document that describes the native routes. The caller must not change it.
func OpenAPI() []byte { return openAPI }

// router adds the native API's kinds of route to the server's router.
type router struct{ *httpx.Router }

// Mount adds the native routes, and the replies for an unknown path or method.
//
// Each route names its query parameters. Any other is refused, so that a mistyped ?dry_run does
// not submit.
func Mount(root *httpx.Router) {
	r := router{root}
	r.serverRoutes()
	r.batchRoutes()
	r.jobRoutes()
	r.fileRoutes()
	r.userRoutes()
	r.projectRoutes()
	r.fallbackRoutes()
}

func (r router) serverRoutes() {
	r.Get("/healthz", r.public(getHealth))
	r.Get("/readyz", r.public(getReadiness))
	r.Get("/openapi.yaml", r.public(getOpenAPI))
	r.Get("/metrics", r.private(getMetrics))
	r.Get("/pools", r.private(listPools))
	r.Get("/limits", r.private(getLimits))
	r.Get("/capacity", r.private(getCapacity))
	r.Get("/queue", r.private(getQueue))
	r.Put("/queue", r.private(setQueue))
}

func (r router) batchRoutes() {
	r.Post("/batches", r.private(createBatch, "dry_run", "omits_edges", "reason"))
	r.Post("/batches/{id}/jobs", r.private(addJobs, "update", "dry_run", "omits_edges", "reason"))
	r.Post("/batches/{id}/commit", r.private(commit, "reason"))
	r.Post("/batches/{id}/updates", r.private(openUpdate))
	r.Post("/batches/{id}/updates/{update_id}/commit", r.private(commit, "reason"))

	r.Get("/batches",
		r.private(httpx.Throttle(listBatches), "cursor", "limit", "state", "attr", "q", "project", "user", "archived"))
	r.Get("/batches/{id}", r.orDashboard(r.private(getBatch, "wait")))
	r.Get("/batches/{id}/events", r.private(getEvents, "after", "wait", "limit"))
	r.Get("/batches/{id}/trail", r.private(getTrail, "cursor", "limit"))

	r.Patch("/batches/{id}", r.private(changeBatch, "reason"))
	r.Post("/batches/{id}/cancel", r.private(cancelBatch, "reason"))
	r.Post("/batches/{id}/rerun", r.private(rerunBatch, "reason"))
	r.Post("/batches/{id}/archive", r.private(archiveBatch, "reason"))
	r.Delete("/batches/{id}", r.private(deleteBatch))
}

func (r router) jobRoutes() {
	r.Get("/batches/{id}/jobs", r.private(httpx.Throttle(listJobs), "cursor", "limit", "state", "attr", "q"))
	r.Get("/batches/{id}/jobs/{job_id}", r.orDashboard(r.private(httpx.Throttle(sendsJob(getJob)), omitParentIDs)))
	r.Get("/batches/{id}/jobs/{job_id}/log", r.private(getLog, "attempt", "instance", "follow", "offset"))
	r.Get("/batches/{id}/jobs/{job_id}/rollout", r.private(getRollout))

	r.Patch("/batches/{id}/jobs/{job_id}", r.private(httpx.Throttle(sendsJob(changeJob)), "reason", omitParentIDs))
	r.Put("/batches/{id}/jobs/{job_id}", r.private(sendsJob(replaceJob), "reason", omitParentIDs))
	r.Post("/batches/{id}/jobs/{job_id}/cancel",
		r.private(httpx.Throttle(sendsJob(cancelJob)), "reason", omitParentIDs))
	for _, action := range batch.RolloutActions {
		r.Post("/batches/{id}/jobs/{job_id}/rollout/"+string(action), r.private(steerRollout(action), "reason"))
	}
}

func (r router) fileRoutes() {
	for _, folder := range []string{"/batches/{id}/files", "/projects/{project}/files"} {
		r.Get(folder, r.private(getFile, "cursor", "limit"))
		r.Get(folder+"/*", r.private(getFile, "cursor", "limit"))
		r.Put(folder+"/*", r.private(putFile, "executable"))
	}
	r.Delete("/projects/{project}/files/*", r.private(deleteFiles))
}

func (r router) userRoutes() {
	r.Get("/me", r.private(getMe))
	r.Get("/users", r.private(listUsers))
	r.Post("/users", r.private(createUser))
	r.Get("/users/{user}", r.private(getUser))
	r.Patch("/users/{user}", r.private(changeUser))
	r.Get("/users/{user}/tokens", r.private(listTokens))
	r.Post("/users/{user}/tokens", r.private(createToken))
	r.Delete("/users/{user}/tokens/{token_id}", r.private(revokeToken))
}

func (r router) projectRoutes() {
	r.Get("/projects", r.private(listProjects))
	r.Post("/projects", r.private(createProject))
	r.Get("/projects/{project}", r.private(getProject))
	r.Patch("/projects/{project}", r.private(changeProject, "dry_run"))
	for _, method := range []string{http.MethodPut, http.MethodDelete} {
		r.Method(method, "/projects/{project}/members/{user}", r.private(setMember))
		r.Method(method, "/projects/{project}/secrets/{name}", r.private(setGrant(batch.GrantSecret)))
		r.Method(method, "/projects/{project}/service_accounts/{name}", r.private(setGrant(batch.GrantServiceAccount)))
		r.Method(method, "/projects/{project}/tiers/{name}", r.private(setGrant(batch.GrantTier)))
		r.Method(method, "/projects/{project}/dedicated/{name}", r.private(setGrant(batch.GrantDedicated)))
	}
}

func (r router) fallbackRoutes() {
	unknown := r.authenticated(refusePath)
	home := r.orDashboard(unknown)
	r.NotFound(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/" {
			home(w, request)
		} else {
			unknown(w, request)
		}
	})
	r.MethodNotAllowed(r.authenticated(r.refuseMethod))
}

func refusePath(c *call) error {
	return batch.Errorf(batch.CodeNotFound,
		"there is no route %s; GET %s/openapi.yaml lists them", batch.Quote(c.Request.URL.Path), c.PathPrefix())
}

var methods = []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}

func (r router) refuseMethod(c *call) error {
	// RoutePath is set if a slash was stripped from the path's end.
	path := chi.RouteContext(c.Context()).RoutePath
	if path == "" {
		path = c.Request.URL.Path
	}
	for _, method := range methods {
		if r.Match(chi.NewRouteContext(), method, path) {
			c.Header().Add("Allow", method)
		}
	}
	return batch.Errorf(batch.CodeMethodNotAllowed, "%s does not take the method %s; it takes %v",
		batch.Quote(path), batch.Quote(c.Request.Method), c.Header().Values("Allow"))
}
