package api_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
)

func TestAProjectsFilesAreItsMembersAndOutliveASweep(t *testing.T) {
	each(t, func(h *harness) {
		h.post("/projects", `{"name": "lab"}`).is(201)
		ann, bob := h.newUser("ann", "lab"), h.newUser("bob", "default")
		const folder = "/projects/lab/files"
		for _, path := range []string{"/ref/a", "/ref/deep/b", "/ref2"} {
			ann.upload(folder+path, path).is(200)
		}
		for _, method := range []string{"GET", "PUT", "DELETE"} {
			bob.do(method, folder+"/ref2", nil).refused(batch.CodeNotFound, "no project")
		}
		bob.get("/projects/default/files").has(`{"files": []}`)
		ann.delete(folder + "/ref").is(204)
		ann.delete(folder + "/ref").is(204)
		h.sweepAfterTheBackupWindow()
		ann.get(folder).has(`{"files": [{"path": "ref2"}]}`)
		ann.get(folder+"/ref2").gives(200, "/ref2")
	})
}

func TestAClosedProjectTakesNoWork(t *testing.T) {
	each(t, func(h *harness) {
		const project = "/projects/default"
		ann := h.newUser("ann", "default")
		b := ann.create(`{"jobs": [{"command": "true"}]}`)
		h.patch(project, `{"status": "closed"}`).refused(batch.CodeWrongState, "running batches")
		h.patch(project, `{"status": "deleted"}`).refused(batch.CodeWrongState, "close it first")
		h.patch(project, `{"status": "shut"}`).refused(batch.CodeInvalid, "open, closed, deleted")
		ann.delete(b).is(204)
		h.patch(project, `{"status": "closed"}`).has(`{"status": "closed"}`)
		ann.post("/batches", `{}`).refused(batch.CodeProjectClosed)
		h.patch(project, `{"status": "open"}`).is(200)
		ann.create(`{}`)
		h.patch(project, `{"status": "closed"}`).is(200)
		h.patch(project, `{"status": "deleted"}`).is(200)
		h.patch(project, `{"status": "open"}`).refused(batch.CodeWrongState, "deleted")
	})
}

func TestTiersAndDedicatedNodesNeedAGrant(t *testing.T) {
	h := onSQLite(t)
	const body = `{"jobs": [{"command": "true", "placement": {"tier": "gold", "dedicated": "lab"}}]}`
	h.post("/batches", body).refused(batch.CodeForbidden).at("/jobs/0/placement/tier", "/jobs/0/placement/dedicated")
	h.put("/projects/default/tiers/gold").has(`{"tiers": ["gold"]}`)
	h.put("/projects/default/dedicated/lab").has(`{"dedicated": ["lab"]}`)
	h.create(body)
}

func TestAnAttemptsTokenReachesItsFilesOnlyWhileItRuns(t *testing.T) {
	each(t, func(h *harness) {
		r, far := h.startDriver(1), h.startServer()
		b := h.create(`{"jobs": [{"command": "hold"}]}`)
		h.upload(b+"/files/a", "x").is(200)
		run := r.await(jobPath(b, 1))
		token := run.Files.Token()
		files, err := far.App.FilesOfToken(h.t.Context(), token)
		h.must(err)
		content, err := files.Open(h.t.Context(), "a")
		h.must(err)
		h.must(content.Close())
		h.as(token).get(b).refused(batch.CodeUnauthenticated)
		wantRefused := func(token string) {
			if _, err := far.App.FilesOfToken(h.t.Context(), token); batch.CodeOf(err) != batch.CodeUnauthenticated {
				h.t.Errorf("%q gave %v", token, err)
			}
		}
		wantRefused(strings.Replace(token, ".1.sheaf_", ".2.sheaf_", 1))
		wantRefused("")
		run.exit(0)
		h.completed(b)
		wantRefused(token)
	})
}

func TestServiceAndCapacityRoutesMatchTheDocument(t *testing.T) {
	each(t, func(h *harness) {
		r := h.startDriver(4)
		const spec = `{"name": "db", "command": %q, "service": {"ports": ["sql"], "keep": true, "rollout": {"start_paused": true}}}`
		b := h.create(fmt.Sprintf(`{"jobs": [`+spec+`, {"command": "hold", "after": ["db"]}]}`, "hold"))
		job := jobPath(b, 1)
		r.await(job).ReportEndpoint(executor.Endpoint{Addresses: map[string]string{"sql": "127.0.0.1:1"}, Ready: true})
		if env := r.await(jobPath(b, 2)).Env; !slices.Equal(env, []batch.Var{{Name: "SHEAF_SERVICE_DB_SQL", Value: "127.0.0.1:1"}}) {
			h.t.Errorf("the dependent got %v", env)
		}
		h.get(job + "/rollout").has(`{"state": "none", "instances": [{"instance": 0, "version": 1, "state": "ready"}]}`)
		h.get(jobPath(b, 2)+"/rollout").refused(batch.CodeWrongState, "not a service")
		h.post(job+"/rollout/pause", nil).refused(batch.CodeNotFound, "no rollout")
		h.get(job+"/log?instance=0").gives(200, "")
		h.get(job+"/log?instance=1").refused(batch.CodeNotFound, "no instance 1")
		h.do("PUT", job, fmt.Sprintf(spec, "hold 2")).has(`{"version": 2, "granted": {"instances": 1}}`)
		h.do("PUT", job, fmt.Sprintf(spec, "hold 3")).refused(batch.CodeRolloutActive)
		h.with("If-Match", "1").post(job+"/rollout/abort", nil).refused(batch.CodeStaleVersion)
		h.post(job+"/rollout/abort", `{"reason": "no"}`).has(`{"state": "aborted", "version": 2}`)
		h.get("/capacity").is(200)
	})
}
