package api_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/apptest"
)

// onEveryBatchRoute sends a sound request to each documented route under a batch.
func (c client) onEveryBatchRoute(b string) (replies []*reply) {
	bodies := map[string]any{
		"POST /batches/{id}/jobs": oneJob, "POST /batches/{id}/updates": `{"n_jobs": 1}`, "PATCH /batches/{id}": `{"priority": 1}`,
		"PATCH /batches/{id}/jobs/{job_id}": `{"priority": 1}`, "PUT /batches/{id}/jobs/{job_id}": `{"command": "true"}`,
	}
	for _, name := range slices.Sorted(maps.Keys(operations())) {
		if strings.Contains(name, "/batches/{id}") {
			method, path := sample(strings.Replace(name, "/batches/{id}", b, 1))
			replies = append(replies, c.do(method, path, bodies[name]))
		}
	}
	return replies
}

func TestStrangersColleaguesMissingGrantsAndRevokedTokensAreRefused(t *testing.T) {
	each(t, func(h *harness) {
		ann, colleague, stranger := h.newUser("ann", "lab"), h.newUser("bob", "lab"), h.newUser("eve", "other")
		b := ann.create(oneJobBatch)

		// To a stranger the batch is like one that does not exist.
		absent := stranger.onEveryBatchRoute("/batches/999")
		for i, r := range stranger.onEveryBatchRoute(b) {
			r.refused(batch.CodeNotFound, strings.Replace(absent[i].text("detail"), "999", strings.TrimPrefix(b, "/batches/"), 1))
		}
		for _, route := range []string{"/jobs", "/jobs?dry_run", "/commit", "/updates", "/cancel", "/rerun", "/archive", "/jobs/1/cancel"} {
			stranger.post(b+route, `{"bad`).refused(batch.CodeNotFound)
		}
		stranger.patch(b, `{"bad`).refused(batch.CodeNotFound)
		stranger.patch(b, `{}`).refused(batch.CodeNotFound)
		stranger.patch(b+"/jobs/1", `{"bad`).refused(batch.CodeNotFound)
		stranger.do("PUT", b+"/jobs/1", `{"bad`).refused(batch.CodeNotFound)
		stranger.get(b + "/jobs/1/log?follow").refused(batch.CodeNotFound)
		stranger.with("Accept", "text/event-stream").get(b + "/events").refused(batch.CodeNotFound)

		for _, c := range []client{colleague, h.client} {
			c.post(b+"/jobs", oneJob).refused(batch.CodeForbidden, "owner")
			c.post(b+"/jobs?dry_run", oneJob).refused(batch.CodeForbidden)
			c.post(b+"/updates", `{"n_jobs": 1}`).refused(batch.CodeForbidden)
			c.post(b+"/commit", nil).refused(batch.CodeForbidden)
			c.post(b+"/updates/1/commit", nil).refused(batch.CodeForbidden)
			c.post(b+"/rerun", nil).refused(batch.CodeForbidden, "owner")
			c.do("PUT", b+"/jobs/1", `{"command": "true"}`).refused(batch.CodeForbidden, "owner")
			c.do("PUT", b+"/files/a", "text").refused(batch.CodeForbidden, "owner")
		}

		h.put("/projects/other/secrets/db").is(200)
		ann.post(b+"/jobs", `{"command": "true", "secrets": ["db"]}`).refused(batch.CodeForbidden, `"db"`).at("/secrets/0")
		ann.post("/batches", `{"jobs": [{"command": "true", "secrets": ["db"]}]}`).refused(batch.CodeForbidden).at("/jobs/0/secrets/0")
		ann.get(b).has(`{"n_jobs": 1, "cancel_requested": false}`)

		other := h.startServer()
		ann.via(other).get(b).is(200)
		h.delete("/users/ann/tokens/" + toJSON(h.get("/users/ann/tokens").column("tokens", "id")[0])).is(204)
		ann.get(b).refused(batch.CodeUnauthenticated)
		ann.via(other).get(b).refused(batch.CodeUnauthenticated)
	})
}

func TestMembersReadCancelAndDelete(t *testing.T) {
	each(t, func(h *harness) {
		ann, bob := h.newUser("ann", "lab"), h.newUser("bob")
		b := ann.create(oneJobBatch)
		bob.get(b).refused(batch.CodeNotFound)
		h.put("/projects/lab/members/bob").has(`{"members": ["ann", "bob"]}`)
		bob.get(b + "/jobs/1").has(`{"spec": {"command": "true"}}`)

		h.delete("/projects/lab/members/ann").has(`{"members": ["bob"]}`)
		ann.post(b+"/jobs", oneJob).refused(batch.CodeNotFound)
		bob.post(b+"/cancel", nil).has(`{"user": "ann", "cancel_requested": true}`)
		bob.delete(b).is(204)
		ann.delete(b).refused(batch.CodeNotFound)
	})
}

func TestColleaguesWatchAndSteer(t *testing.T) {
	each(t, func(h *harness) {
		ann, bob := h.newUser("ann", "lab"), h.newUser("bob", "lab")
		b := ann.create(oneJobBatch)
		ann.do("PUT", b+"/files/a", "text").is(200)
		for _, route := range []string{"/events", "/trail", "/jobs/1/log", "/files", "/files/a"} {
			bob.get(b + route).is(200)
		}
		bob.patch(b, `{"priority": 1}`).has(`{"priority": 1}`)
		bob.patch(b+"/jobs/1", `{"priority": 2}`).has(`{"priority": 2}`)
		bob.post(b+"/jobs/1/cancel", nil).has(`{"state": "Cancelled"}`)
		bob.post(b+"/archive", nil).has(`{"archived": true}`)
	})
}

func TestOnlyProbesAndTheDocumentNeedNoToken(t *testing.T) {
	h := onSQLite(t)
	var public []string
	for name, operation := range operations() {
		method, path := sample(name)
		if operation.Security != nil {
			public = append(public, h.as("").do(method, path, nil).is(200).request)
			continue
		}
		h.as("").do(method, path, nil).refused(batch.CodeUnauthenticated, "Bearer")
		h.as("wrong").do(method, path, nil).refused(batch.CodeUnauthenticated)
	}
	if len(public) != 3 {
		t.Errorf("the public routes are %q", public)
	}
	h.as("").with("Authorization", "Basic "+apptest.AdminToken).get("/me").refused(batch.CodeUnauthenticated)
	h.as("").with("Authorization", "bearer  "+apptest.AdminToken).get("/me").has(`{"name": "admin"}`)
	h.as(strings.ToUpper(apptest.AdminToken)).get("/me").refused(batch.CodeUnauthenticated)
}

func TestAdministrationIsForAdministrators(t *testing.T) {
	h := onSQLite(t)
	ann := h.newUser("ann", "default")
	own := []string{"GET /projects", "GET /projects/{project}"}
	for name := range operations() {
		if !strings.Contains(name, " /users") && !strings.Contains(name, " /projects") || slices.Contains(own, name) || strings.Contains(name, "/files") {
			continue
		}
		method, path := sample(strings.NewReplacer("{project}", "default", "{user}", "admin").Replace(name))
		var body any
		if method == "POST" {
			body = `{"name": "new"}`
		}
		ann.do(method, path, body).refused(batch.CodeForbidden, "administrator")
	}
	ann.do("PATCH", "/users/ann", `{"admin": true}`).refused(batch.CodeForbidden)
	ann.delete("/users/ann/tokens/1").refused(batch.CodeNotFound) // the administrator's
	ann.get("/users/ann").has(`{"admin": false}`)
}

func TestBatchGoesToTheOnlyProjectOrTheDefault(t *testing.T) {
	h := onSQLite(t)
	one, several, none := h.newUser("one", "lab"), h.newUser("several", "lab", "zoo"), h.newUser("none")
	one.post("/batches", `{}`).has(`{"project": "lab", "user": "one"}`)
	h.newUser("usual", "lab", "default").post("/batches", `{}`).has(`{"project": "default"}`)
	several.post("/batches", oneJobBatch).refused(batch.CodeInvalid, "lab, zoo").at("/project")
	several.post("/batches", `{"project": "zoo"}`).has(`{"project": "zoo"}`)
	none.post("/batches", oneJobBatch).refused(batch.CodeForbidden).at("/project")
	for _, project := range []string{"zoo", "Lab", "absent"} {
		one.post("/batches", object{"project": project}).refused(batch.CodeForbidden).at("/project")
	}
	h.post("/batches", `{"project": "zoo"}`).has(`{"project": "zoo"}`)
	h.post("/batches", `{"project": "absent"}`).refused(batch.CodeForbidden)
}
