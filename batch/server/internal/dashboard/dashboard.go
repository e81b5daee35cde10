// Package dashboard is Sheaf's web pages, under /ui/. A handler reads its request, calls package app
// and fills a template. The scripts in static/ only fetch those pages again, send forms and follow logs.
//
// Start at the table of routes in this file. The template of a page is in templates/.
package dashboard

import (
	"net/http"
	"sync"

	"github.com/go-chi/chi/v5"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/httpx"
)

// dashboard is what all the pages share.
type dashboard struct {
	router   *httpx.Router
	origins  *http.CrossOriginProtection
	outlines outlineCache
	// reference reads the API's document when it is first needed.
	reference func() (reference, error)
}

// Mount adds the dashboard's routes. openAPI is the document that the page of the API's reference shows.
func Mount(router *httpx.Router, openAPI []byte) {
	d := &dashboard{
		router:    router,
		origins:   http.NewCrossOriginProtection(),
		reference: sync.OnceValues(func() (reference, error) { return readReference(openAPI) }),
	}
	d.routes(router)
}

func (d *dashboard) routes(r chi.Router) {
	// These are for a page and for a form. A route that takes another kind of body is added to r directly.
	get := func(path string, handle handler) { r.Get("/ui"+path, d.private(handle)) }
	post := func(path string, handle handler) { r.Post("/ui"+path, d.private(withForm(handle))) }

	r.Get("/ui/static/{version}/{name}", serveStatic)
	r.Get("/ui/signin", d.public(showSignIn))
	r.Post("/ui/signin", d.public(withForm(signIn)))
	r.Post("/ui/signout", d.public(signOut))

	const (
		oneBatch = "/batches/{id}"
		oneJob   = oneBatch + "/jobs/{job_id}"
	)
	get("", httpx.Throttle(showBatches))
	get("/batches", httpx.Throttle(showBatches))
	get(oneBatch, httpx.Throttle(showBatch))
	get(oneBatch+"/trail", showTrail)
	get(oneBatch+"/file", downloadFile)
	post(oneBatch+"/cancel", cancelBatch)
	post(oneBatch+"/rerun", rerunBatch)
	post(oneBatch+"/priority", changeBatch)
	post(oneBatch+"/archive", archiveBatch)
	post(oneBatch+"/delete", deleteBatch)

	get(oneJob, httpx.Throttle(showJob))
	get(oneJob+"/log", readLog)
	get(oneJob+"/edit", httpx.Throttle(showJobEditor))
	r.Post("/ui"+oneJob+"/edit", d.private(replaceJob))
	post(oneJob+"/cancel", httpx.Throttle(cancelJob))
	post(oneJob+"/priority", httpx.Throttle(changeJob))
	post(oneJob+"/rollout/{action}", steerRollout)

	get("/submit", showSubmit)
	r.Post("/ui/submit", d.private(submit))
	r.Post("/ui/submit/text", d.private(decodeFile))

	get("/admin", showAdmin)
	post("/queue", setQueue)
	post("/users", createUser)
	get("/users/{user}", showUser)
	post("/users/{user}", changeUser)
	get("/users/{user}/tokens", showUser) // where the browser is left by createToken
	post("/users/{user}/tokens", createToken)
	post("/users/{user}/tokens/{token_id}/revoke", revokeToken)
	get("/projects", showProjects)
	post("/projects", createProject)
	get("/projects/{project}", showProject)
	post("/projects/{project}", changeProject)
	post("/projects/{project}/members", setMember)
	post("/projects/{project}/grants", setGrant)

	get("/capacity", showCapacity)
	get("/api", showReference)
	get("/*", func(*call) error { return batch.Errorf(batch.CodeNotFound, "there is no page at this address") })
}
