// Package hailapi serves Hail Batch's API, as a translation onto package service. Hail's wording
// and shapes stay here; docs/hail.md says what differs from Hail.
package hailapi

import (
	"net/http"

	"github.com/go-chi/chi/v5"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/api"
	"example.com/sheaf/batch/server/internal/app"
)

// hailVersion is the release of Hail whose protocol this is.
const hailVersion = "0.2.139"

// Routes returns Hail's routes.
func Routes(svc *app.App, config Config) api.Guest {
	config = config.withDefaults()
	return func(root chi.Router, host api.Host) {
		s := &server{service: svc, config: config, host: host}
		// The second is where a client with the base path /hail looks.
		for _, prefix := range []string{"/api", "/hail/batch/api"} {
			root.Route(prefix, s.routes)
		}
	}
}

type server struct {
	service *app.App
	config  Config
	host    api.Host
}

func (s *server) routes(r chi.Router) {
	const (
		b = "/v1alpha/batches/{batch_id}"
		g = b + "/job-groups/{job_group_id}"
		j = b + "/jobs/{job_id}"
		u = b + "/updates/{update_id}"
		p = "/v1alpha/billing_projects/{project}"
	)
	r.Post("/v1alpha/batches/create", s.private(createBatch))
	r.Post("/v1alpha/batches/create-fast", s.private(createFast))
	r.Post(b+"/update-fast", s.private(ownerOnly(updateFast)))
	r.Post(b+"/updates/create", s.private(ownerOnly(createUpdate)))
	r.Post(u+"/job-groups/create", s.private(ownerOnly(createGroups)))
	r.Post(u+"/jobs/create", s.private(ownerOnly(createJobs)))
	r.Patch(u+"/commit", s.private(ownerOnly(commitUpdate)))
	r.Post(b+"/jobs/create", s.private(ownerOnly(createJobs)))
	r.Patch(b+"/close", s.private(ownerOnly(commitUpdate)))

	r.Get(b, s.private(getBatch))
	r.Delete(b, s.private(deleteBatch))
	r.Get(g, s.private(getGroup))
	for _, group := range []string{b, g} {
		r.Patch(group+"/cancel", s.private(cancelGroup))
		r.Get(group+"/job-groups", s.private(inTurn(listGroups)))
	}
	for version, language := range map[string]language{"/v1alpha": version1, "/v2alpha": version2} {
		r.Get(version+"/batches", s.private(inTurn(language.listBatches)))
		r.Get(version+"/batches/{batch_id}/jobs", s.private(inTurn(language.listJobs)))
		r.Get(version+"/batches/{batch_id}/job-groups/{job_group_id}/jobs", s.private(inTurn(language.listJobs)))
	}

	r.Get(j, s.private(inTurn(getJob)))
	r.Get(j+"/attempts", s.private(inTurn(listAttempts)))
	r.Get(j+"/resource_usage", s.private(inTurn(getUsage)))
	r.Get(j+"/log", s.private(inTurn(getLogs)))
	r.Get(j+"/log/{step}", s.private(getStepLog))

	r.Get("/v1alpha/billing_projects", s.private(listProjects))
	r.Get(p, s.private(getProject))
	r.Post(p+"/create", s.private(adminOnly(createProject)))
	r.Post(p+"/close", s.private(adminOnly(setStatus(batch.ProjectClosed))))
	r.Post(p+"/reopen", s.private(adminOnly(setStatus(batch.ProjectOpen))))
	r.Post(p+"/delete", s.private(adminOnly(setStatus(batch.ProjectDeleted))))
	r.Post(p+"/users/{user}/add", s.private(adminOnly(setMember(true))))
	r.Post(p+"/users/{user}/remove", s.private(adminOnly(setMember(false))))
	r.Post("/v1alpha/billing_limits/{project}/edit", s.private(adminOnly(editLimit)))

	r.Get("/v1alpha/supported_regions", s.private(func(c *call) error { return c.ok(c.config.Regions) }))
	r.Get("/v1alpha/default_region", s.private(func(c *call) error { return c.text(c.config.Regions[0]) }))
	r.Get("/v1alpha/cloud", s.public(func(c *call) error { return c.text("gcp") }))
	r.Get("/v1alpha/version", s.public(func(c *call) error { return c.text(hailVersion) }))

	r.NotFound(s.private(func(c *call) error {
		return refusef(http.StatusNotFound, "there is no route %s", batch.Quote(c.Request().URL.Path))
	}))
	r.MethodNotAllowed(s.private(func(c *call) error {
		return refusef(http.StatusMethodNotAllowed, "%s does not take the method %s", batch.Quote(c.Request().URL.Path), batch.Quote(c.Request().Method))
	}))
}
