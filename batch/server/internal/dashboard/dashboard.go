// Package dashboard is Sheaf's web pages, under /ui/. A handler reads its request, calls package
// service and fills a template. The scripts only fetch those pages again, send forms and follow logs.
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
	get := func(path string, handle handler) { r.Get("/ui"+path, d.private(handle)) }
	post := func(path string, handle handler) { r.Post("/ui"+path, d.private(withForm(handle))) }

	r.Get("/ui/static/{version}/{name}", serveStatic)
	r.Get("/ui/signin", d.public(showSignIn))
	r.Post("/ui/signin", d.public(withForm(signIn)))
	r.Post("/ui/signout", d.public(signOut))

	const b, j = "/batches/{id}", "/batches/{id}/jobs/{job_id}"
	get("", httpx.Throttle(showBatches))
	get("/batches", httpx.Throttle(showBatches))
	get(b, httpx.Throttle(showBatch))
	get(b+"/trail", showTrail)
	get(b+"/file", downloadFile)
	post(b+"/cancel", cancelBatch)
	post(b+"/rerun", rerunBatch)
	post(b+"/priority", changeBatch)
	post(b+"/archive", archiveBatch)
	post(b+"/delete", deleteBatch)

	get(j, httpx.Throttle(showJob))
	get(j+"/log", readLog)
	get(j+"/edit", httpx.Throttle(showJobEditor))
	r.Post("/ui"+j+"/edit", d.private(replaceJob))
	post(j+"/cancel", httpx.Throttle(cancelJob))
	post(j+"/priority", httpx.Throttle(changeJob))
	post(j+"/rollout/{action}", steerRollout)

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
