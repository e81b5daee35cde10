// Package hailapi serves Hail Batch's API by translating it into calls of package app. Hail's wording
// and the shapes of its replies stay here. docs/hail.md says what differs from Hail.
//
// Start at the table of routes in this file. A submission goes from submit.go to translator.go,
// which turns each of Hail's jobs into a native one. A search is parsed in query.go.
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
		oneBatch   = "/v1alpha/batches/{batch_id}"
		oneGroup   = oneBatch + "/job-groups/{job_group_id}"
		oneJob     = oneBatch + "/jobs/{job_id}"
		oneUpdate  = oneBatch + "/updates/{update_id}"
		oneProject = "/v1alpha/billing_projects/{project}"
	)
	r.Post("/v1alpha/batches/create", f.private(createBatch))
	r.Post("/v1alpha/batches/create-fast", f.private(createFast))
	r.Post(oneBatch+"/update-fast", f.private(withSubmitErrors(updateFast)))
	r.Post(oneBatch+"/updates/create", f.private(withSubmitErrors(createUpdate)))
	r.Post(oneUpdate+"/job-groups/create", f.private(withSubmitErrors(createGroups)))
	r.Post(oneUpdate+"/jobs/create", f.private(withSubmitErrors(createJobs)))
	r.Patch(oneUpdate+"/commit", f.private(withSubmitErrors(commitUpdate)))
	// These two are the routes of 2020, when a batch had only one update.
	r.Post(oneBatch+"/jobs/create", f.private(withSubmitErrors(createJobs)))
	r.Patch(oneBatch+"/close", f.private(withSubmitErrors(commitUpdate)))

	r.Get(oneBatch, f.private(getBatch))
	r.Delete(oneBatch, f.private(deleteBatch))
	r.Get(oneGroup, f.private(getGroup))
	for _, group := range []string{oneBatch, oneGroup} {
		r.Patch(group+"/cancel", f.private(cancelGroup))
		r.Get(group+"/job-groups", f.private(httpx.Throttle(listGroups)))
	}
	for version, language := range map[string]language{"/v1alpha": version1, "/v2alpha": version2} {
		r.Get(version+"/batches", f.private(httpx.Throttle(language.listBatches)))
		r.Get(version+"/batches/{batch_id}/jobs", f.private(httpx.Throttle(language.listJobs)))
		r.Get(version+"/batches/{batch_id}/job-groups/{job_group_id}/jobs",
			f.private(httpx.Throttle(language.listJobs)))
	}

	r.Get(oneJob, f.private(httpx.Throttle(getJob)))
	r.Get(oneJob+"/attempts", f.private(httpx.Throttle(listAttempts)))
	r.Get(oneJob+"/resource_usage", f.private(httpx.Throttle(getUsage)))
	r.Get(oneJob+"/log", f.private(httpx.Throttle(getLogs)))
	r.Get(oneJob+"/log/{step}", f.private(getStepLog))

	r.Get("/v1alpha/billing_projects", f.private(listProjects))
	r.Get(oneProject, f.private(getProject))
	r.Post(oneProject+"/create", f.private(adminOnly(createProject)))
	r.Post(oneProject+"/close", f.private(adminOnly(setStatus(batch.ProjectClosed))))
	r.Post(oneProject+"/reopen", f.private(adminOnly(setStatus(batch.ProjectOpen))))
	r.Post(oneProject+"/delete", f.private(adminOnly(setStatus(batch.ProjectDeleted))))
	r.Post(oneProject+"/users/{user}/add", f.private(adminOnly(setMember(true))))
	r.Post(oneProject+"/users/{user}/remove", f.private(adminOnly(setMember(false))))
	r.Post("/v1alpha/billing_limits/{project}/edit", f.private(adminOnly(editLimit)))

	r.Get("/v1alpha/supported_regions", f.private(func(c *call) error { return c.ok(c.config.Regions) }))
	r.Get("/v1alpha/default_region", f.private(func(c *call) error { return c.text(c.config.Regions[0]) }))
	r.Get("/v1alpha/cloud", f.public(func(c *call) error { return c.text("gcp") }))
	r.Get("/v1alpha/version", f.public(func(c *call) error { return c.text(hailVersion) }))

	r.NotFound(f.private(func(c *call) error {
		return errorf(http.StatusNotFound, "there is no route %s", batch.Quote(c.Request.URL.Path))
	}))
	r.MethodNotAllowed(f.private(func(c *call) error {
		return errorf(http.StatusMethodNotAllowed, "%s does not take the method %s",
			batch.Quote(c.Request.URL.Path), batch.Quote(c.Request.Method))
	}))
}
