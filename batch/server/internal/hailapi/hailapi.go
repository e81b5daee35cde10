// Package hailapi serves Hail Batch's API, as a translation onto package service. Hail's wording
// and shapes stay here; docs/hail.md says what differs from Hail.
package hailapi

import (
	"net/http"

	"github.com/go-chi/chi/v5"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/httpx"
)

// hailVersion is the release of Hail whose protocol this is.
const hailVersion = "0.2.139"

// Mount adds Hail's routes.
func Mount(router *httpx.Router, config Config) {
	f := &front{router: router, config: config.withDefaults()}
	// The second prefix is where a client with the base path /hail looks.
	for _, prefix := range []string{"/api", "/hail/batch/api"} {
		router.Route(prefix, f.routes)
	}
}

// front is what all of Hail's routes share.
type front struct {
	router *httpx.Router
	config Config
}

func (f *front) routes(r chi.Router) {
	const (
		b = "/v1alpha/batches/{batch_id}"
		g = b + "/job-groups/{job_group_id}"
		j = b + "/jobs/{job_id}"
		u = b + "/updates/{update_id}"
		p = "/v1alpha/billing_projects/{project}"
	)
	r.Post("/v1alpha/batches/create", f.private(createBatch))
	r.Post("/v1alpha/batches/create-fast", f.private(createFast))
	r.Post(b+"/update-fast", f.private(ownerOnly(updateFast)))
	r.Post(b+"/updates/create", f.private(ownerOnly(createUpdate)))
	r.Post(u+"/job-groups/create", f.private(ownerOnly(createGroups)))
	r.Post(u+"/jobs/create", f.private(ownerOnly(createJobs)))
	r.Patch(u+"/commit", f.private(ownerOnly(commitUpdate)))
	r.Post(b+"/jobs/create", f.private(ownerOnly(createJobs)))
	r.Patch(b+"/close", f.private(ownerOnly(commitUpdate)))

	r.Get(b, f.private(getBatch))
	r.Delete(b, f.private(deleteBatch))
	r.Get(g, f.private(getGroup))
	for _, group := range []string{b, g} {
		r.Patch(group+"/cancel", f.private(cancelGroup))
		r.Get(group+"/job-groups", f.private(httpx.Throttle(listGroups)))
	}
	for version, language := range map[string]language{"/v1alpha": version1, "/v2alpha": version2} {
		r.Get(version+"/batches", f.private(httpx.Throttle(language.listBatches)))
		r.Get(version+"/batches/{batch_id}/jobs", f.private(httpx.Throttle(language.listJobs)))
		r.Get(version+"/batches/{batch_id}/job-groups/{job_group_id}/jobs", f.private(httpx.Throttle(language.listJobs)))
	}

	r.Get(j, f.private(httpx.Throttle(getJob)))
	r.Get(j+"/attempts", f.private(httpx.Throttle(listAttempts)))
	r.Get(j+"/resource_usage", f.private(httpx.Throttle(getUsage)))
	r.Get(j+"/log", f.private(httpx.Throttle(getLogs)))
	r.Get(j+"/log/{step}", f.private(getStepLog))

	r.Get("/v1alpha/billing_projects", f.private(listProjects))
	r.Get(p, f.private(getProject))
	r.Post(p+"/create", f.private(adminOnly(createProject)))
	r.Post(p+"/close", f.private(adminOnly(setStatus(batch.ProjectClosed))))
	r.Post(p+"/reopen", f.private(adminOnly(setStatus(batch.ProjectOpen))))
	r.Post(p+"/delete", f.private(adminOnly(setStatus(batch.ProjectDeleted))))
	r.Post(p+"/users/{user}/add", f.private(adminOnly(setMember(true))))
	r.Post(p+"/users/{user}/remove", f.private(adminOnly(setMember(false))))
	r.Post("/v1alpha/billing_limits/{project}/edit", f.private(adminOnly(editLimit)))

	r.Get("/v1alpha/supported_regions", f.private(func(c *call) error { return c.ok(c.config.Regions) }))
	r.Get("/v1alpha/default_region", f.private(func(c *call) error { return c.text(c.config.Regions[0]) }))
	r.Get("/v1alpha/cloud", f.public(func(c *call) error { return c.text("gcp") }))
	r.Get("/v1alpha/version", f.public(func(c *call) error { return c.text(hailVersion) }))

	r.NotFound(f.private(func(c *call) error {
		return refusef(http.StatusNotFound, "there is no route %s", batch.Quote(c.Request.URL.Path))
	}))
	r.MethodNotAllowed(f.private(func(c *call) error {
		return refusef(http.StatusMethodNotAllowed, "%s does not take the method %s", batch.Quote(c.Request.URL.Path), batch.Quote(c.Request.Method))
	}))
}
