// Package dashboard is Sheaf's web pages, under /ui/. A handler reads its request, calls package
// service and fills a template. The scripts only fetch those pages again, send forms and follow logs.
package dashboard

import (
	"net/http"

	"github.com/go-chi/chi/v5"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/api"
	"example.com/sheaf/batch/server/internal/app"
)

type dashboard struct {
	service  *app.App
	host     api.Host
	origins  *http.CrossOriginProtection
	outlines outlineCache
}

// Routes returns the dashboard's routes.
func Routes(svc *app.App) api.Guest {
	return func(r chi.Router, host api.Host) {
		d := &dashboard{service: svc, host: host, origins: http.NewCrossOriginProtection()}
		d.routes(r)
	}
}

func (d *dashboard) routes(r chi.Router) {
	get := func(path string, handle handler) { r.Get("/ui"+path, d.private(handle)) }
	post := func(path string, handle handler) { r.Post("/ui"+path, d.private(withForm(handle))) }

	r.Get("/ui/static/{version}/{name}", serveStatic)
	r.Get("/ui/signin", d.public(showSignIn))
	r.Post("/ui/signin", d.public(withForm(signIn)))
	r.Post("/ui/signout", d.public(signOut))

	const b, j = "/batches/{id}", "/batches/{id}/jobs/{job_id}"
	get("", inTurn(showBatches))
	get("/batches", inTurn(showBatches))
	get(b, inTurn(showBatch))
	get(b+"/trail", showTrail)
	get(b+"/file", downloadFile)
	post(b+"/cancel", cancelBatch)
	post(b+"/rerun", rerunBatch)
	post(b+"/priority", changeBatch)
	post(b+"/archive", archiveBatch)
	post(b+"/delete", deleteBatch)

	get(j, inTurn(showJob))
	get(j+"/log", readLog)
	get(j+"/edit", inTurn(showJobEditor))
	r.Post("/ui"+j+"/edit", d.private(replaceJob))
	post(j+"/cancel", inTurn(cancelJob))
	post(j+"/priority", inTurn(changeJob))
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
	get("/*", func(*visit) error { return batch.Errorf(batch.CodeNotFound, "there is no page at this address") })
}
