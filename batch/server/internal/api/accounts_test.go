package api_test

import (
	"testing"

	"example.com/sheaf/batch"
)

func TestUsers(t *testing.T) {
	each(t, func(h *harness) {
		h.get("/me").has(`{"name": "admin", "admin": true, "disabled": false, "projects": ["default"], "credentials_secret": ""}`)
		const fields = `{"name": "ann+x@example.org", "projects": ["default"], "admin": true, "credentials_secret": "ann-key"}`
		h.post("/users", fields).is(201).has(fields)
		h.get("/users/ann+x@example.org").has(fields)
		h.get("/users/ann%2Bx%40example.org").has(fields)
		h.post("/users", fields).refused(batch.CodeAlreadyExists)
		h.post("/users", `{"name": "Admin"}`).has(`{"admin": false, "projects": []}`)
		h.post("/users", `{"name": "bob", "projects": ["default", "absent"]}`).refused(batch.CodeInvalid).at("/projects/1")
		h.post("/users", `{"name": "a/b", "credentials_secret": "No", "admn": true}`).refused(batch.CodeInvalid).at("/admn", "/name", "/credentials_secret")
		h.get("/users").lists("users", "name", `["Admin", "admin", "ann+x@example.org"]`)
		h.get("/users/bob").refused(batch.CodeNotFound)
		h.do("PATCH", "/users/bob", `{}`).refused(batch.CodeNotFound)
	})
}

func TestChangingAUserTakesEffectAtOnce(t *testing.T) {
	each(t, func(h *harness) {
		ann := h.newUser("ann")
		for _, change := range []string{`{"admin": false}`, `{"disabled": true}`} {
			h.do("PATCH", "/users/admin", change).refused(batch.CodeInvalid, "no administrator")
		}
		h.do("PATCH", "/users/ann", `{"disabled": true}`).has(`{"disabled": true}`)
		ann.get("/me").refused(batch.CodeUnauthenticated)
		h.do("PATCH", "/users/ann", `{"admin": true}`).has(`{"admin": true, "disabled": true}`)
		h.do("PATCH", "/users/ann", `{"disabled": false}`).has(`{"admin": true, "disabled": false}`)
		ann.do("PATCH", "/users/admin", `{"admin": false}`).has(`{"admin": false}`)
		h.get("/users").refused(batch.CodeForbidden)
	})
}

func TestTokens(t *testing.T) {
	each(t, func(h *harness) {
		ann := h.newUser("ann")
		made := ann.key("k").post("/users/ann/tokens", `{"name": "laptop"}`).is(201).has(`{"name": "laptop", "revoked_at": null}`)
		laptop := h.as(made.text("token"))
		laptop.get("/me").has(`{"name": "ann"}`)
		// Only the token that made it can get it back.
		laptop.key("k").post("/users/ann/tokens", `{"name": "laptop"}`).refused(batch.CodeKeyReused)
		if again := ann.post("/users/ann/tokens", `{"name": "laptop"}`).text("token"); again == laptop.token {
			h.t.Error("two tokens are the same")
		}
		for range 2 {
			ann.delete("/users/ann/tokens/" + made.text("id")).is(204)
		}
		laptop.get("/me").refused(batch.CodeUnauthenticated)
		ann.get("/users/ann/tokens").lists("tokens", "revoked_at", `[null, "2030-01-01T00:00:00Z", null]`)
		ann.delete("/users/ann/tokens/999").refused(batch.CodeNotFound)
		ann.delete("/users/ann/tokens/laptop").refused(batch.CodeInvalid, "token id")
		h.post("/users/absent/tokens", nil).refused(batch.CodeNotFound)
		h.get("/users/absent/tokens").refused(batch.CodeNotFound)

		recovered, err := h.App.RecoverToken(h.t.Context(), "ann")
		h.must(err)
		h.as(recovered).get("/me").has(`{"name": "ann"}`)
	})
}

func TestProjects(t *testing.T) {
	each(t, func(h *harness) {
		h.post("/projects", `{"name": "lab"}`).is(201).has(`{"name": "lab", "members": [], "secrets": [], "service_accounts": [], "retention": ""}`)
		h.post("/projects", `{"name": "lab"}`).refused(batch.CodeAlreadyExists)
		h.post("/projects", `{"name": "Lab", "retention": 30}`).refused(batch.CodeInvalid).at("/retention")
		h.post("/projects", `{"name": "Lab", "retention": "1h"}`).has(`{"retention": "1h"}`)
		h.post("/projects", `{"retention": "long"}`).refused(batch.CodeInvalid).at("/name", "/retention")
		h.do("PATCH", "/projects/lab", `{"retention": "7d"}`).has(`{"retention": "7d"}`)
		h.do("PATCH", "/projects/lab", `{}`).has(`{"retention": "7d"}`)
		h.do("PATCH", "/projects/absent", `{}`).refused(batch.CodeNotFound)

		ann := h.newUser("ann")
		ann.get("/projects").lists("projects", "name", `[]`)
		for range 2 {
			h.put("/projects/lab/members/ann").has(`{"members": ["ann"]}`)
		}
		h.get("/projects").lists("projects", "name", `["Lab", "default", "lab"]`)
		ann.get("/projects").lists("projects", "name", `["lab"]`)
		ann.get("/projects/lab").has(`{"members": ["ann"]}`)
		ann.get("/projects/default").refused(batch.CodeNotFound)
		for range 2 {
			h.delete("/projects/lab/members/ann").has(`{"members": []}`)
		}
		h.put("/projects/lab/members/absent").refused(batch.CodeNotFound)
		h.put("/projects/absent/members/ann").refused(batch.CodeNotFound)
	})
}

func TestGrants(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(oneJobBatch)
		const job = `{"command": "true", "secrets": ["x"], "service_account": "x"}`
		h.post(b+"/jobs", job).refused(batch.CodeForbidden).at("/secrets/0", "/service_account")
		for range 2 {
			h.put("/projects/default/secrets/x").has(`{"secrets": ["x"], "service_accounts": []}`)
		}
		h.post(b+"/jobs", job).refused(batch.CodeForbidden).at("/service_account")
		h.put("/projects/default/service_accounts/x").has(`{"secrets": ["x"], "service_accounts": ["x"]}`)
		h.post(b+"/jobs", job).has(`{"start_job_id": 2}`)

		h.delete("/projects/default/secrets/x").has(`{"secrets": [], "service_accounts": ["x"]}`)
		h.delete("/projects/default/service_accounts/x").has(`{"service_accounts": []}`)
		h.post(b+"/jobs", job).refused(batch.CodeForbidden)
		h.get(b + "/jobs/2").has(`{"granted": {"secrets": [{"name": "x"}]}}`)
		// With another fault, getting the grant would not be enough.
		h.post(b+"/jobs", `{"secrets": ["x"]}`).refused(batch.CodeInvalid).at("/command", "/secrets/0")
		h.put("/projects/default/secrets/..%2Fetc").refused(batch.CodeInvalid, `"../etc"`)
		h.put("/projects/absent/secrets/x").refused(batch.CodeNotFound)
	})
}

func TestJobsKeepTheCredentialsSecretThatTheyWereAcceptedWith(t *testing.T) {
	each(t, func(h *harness) {
		h.do("PATCH", "/users/admin", `{"credentials_secret": "admin-key"}`).is(200)
		b := h.create(oneJobBatch)
		h.post(b+"/jobs", `{"command": "true", "secrets": ["admin-key"]}`).refused(batch.CodeForbidden)
		h.do("PATCH", "/users/admin", `{"credentials_secret": ""}`).has(`{"credentials_secret": ""}`)
		h.post(b+"/jobs", oneJob).fresh()
		h.get(b+"/jobs/1").has(`{"granted": {"secrets": [{"name": "admin-key", "mount_path": "/gsa-key"}]}}`).equals("spec", `{"command": "true"}`)
		h.get(b + "/jobs/2").has(`{"granted": {"secrets": []}}`)

		h.put("/projects/default/secrets/db").is(200)
		h.post(b+"/jobs", `{"command": "true", "secrets": [{"name": "db", "mount_path": "/gsa-key/"}]}`).refused(batch.CodeInvalid).at("/secrets/0/mount_path")
	})
}
