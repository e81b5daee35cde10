package hailapi_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func (h harness) wantKeys(value any, want string) {
	h.t.Helper()
	if got := keysOf(value); !slices.Equal(got, slices.Sorted(slices.Values(strings.Fields(want)))) {
		h.t.Errorf("got the keys %v, want %s", got, want)
	}
}

func TestShapes(t *testing.T) {
	h := onSQLite(t)
	b := h.createFast([]string{group(1, 0)}, job(1, "true", in(1))).path()
	h.get(b + "/jobs/1/attempts").has("null")
	h.get(b + "/jobs/1/log").has(`{"main":null}`)
	h.get(b + "/jobs/1/log/main").has("")
	h.wantKeys(fromJSON(h.get(b+"/jobs/1/resource_usage").body), "")
	h.drive()
	status := h.until(b, `{"complete":true,"state":"success","user":"admin","billing_project":"test"}`)

	const shared = "state complete n_jobs n_completed n_succeeded n_failed n_cancelled time_created time_completed duration cost cost_breakdown "
	const entry = "batch_id job_id name user billing_project state exit_code end_time duration cost msec_mcpu cost_breakdown always_run display_state "
	h.wantKeys(fromJSON(status.body), shared+"id user billing_project token closed time_closed duration_ms msec_mcpu")
	h.wantKeys(fromJSON(h.get(b+"/job-groups/0").body), shared+"batch_id job_group_id")
	h.wantKeys(fromJSON(h.get(b+"/job-groups/1").body), shared+"batch_id job_group_id")
	h.wantKeys(h.get(b + "/jobs?recursive=true").at("jobs").([]any)[0], entry)
	h.wantKeys(fromJSON(h.get(b+"/jobs/1").body), entry+"status spec inst_coll")
	h.wantKeys(fromJSON(h.get(b + "/jobs/1/attempts").body).([]any)[0],
		"batch_id job_id attempt_id instance_name reason rollup_time start_time end_time start_time_ms end_time_ms duration duration_ms")
	h.get(b + "/jobs/1").has(toJSON(map[string]any{"cost": status.at("cost"), "msec_mcpu": status.at("msec_mcpu")}))
	if at := status.at("time_completed"); !regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$`).MatchString(fmt.Sprint(at)) {
		t.Errorf("time_completed is %v", at)
	}
	if kind := status.header.Get("Content-Type"); kind != "application/json" {
		t.Errorf("the status is typed %q, which the client refuses", kind)
	}
}

func TestHowAJobEnded(t *testing.T) {
	onBoth(t, func(h harness) {
		const files = `"input_files":[{"from":"gs://bucket/a","to":"/io/a"}],"output_files":[{"from":"/io/a","to":"gs://bucket/b"}],"always_copy_output":false`
		steps := func(input, main, output string) string {
			return fmt.Sprintf(`"status":{"container_statuses":{"input":{"state":%q},"main":{"state":%q},"output":{"state":%q}}}`, input, main, output)
		}
		cases := []struct{ command, members, want string }{
			{"exit 0", files, `"state":"Success","exit_code":0,` + steps("succeeded", "succeeded", "succeeded")},
			{"exit 4", files, `"state":"Failed","exit_code":4,` + steps("succeeded", "failed", "pending")},
			{"end copy_failed", files, `"state":"Failed","exit_code":1,` + steps("failed", "pending", "pending")},
			{"end copy_failed 0", files, `"state":"Failed","exit_code":1,` + steps("succeeded", "succeeded", "failed")},
			{"end out_of_memory 137", `"env":[]`, `"state":"Failed","exit_code":137,"status":{"container_statuses":{"main":{"short_error":"out of memory",
				"container_status":{"exit_code":137,"out_of_memory":true}}}}`},
			{"end timed_out", `"env":[]`, `"state":"Error","exit_code":null,"status":{"container_statuses":{"main":{"error":"ContainerTimeoutError: as told"}}}`},
			{"end lost", `"n_max_attempts":2`, `"state":"Error","exit_code":null,"status":{"attempt_id":"2","error":"as told","worker":"bench","region":"local"}`},
		}
		var jobs []string
		for i, c := range cases {
			jobs = append(jobs, job(i+1, c.command, c.members))
		}
		b := h.createFast(nil, jobs...).path()
		h.drive()
		h.until(b, `{"complete":true,"n_failed":6}`)
		for i, entry := range h.get(b + "/jobs").at("jobs").([]any) {
			h.get(fmt.Sprint(b, "/jobs/", i+1)).has("{" + cases[i].want + "}").has(toJSON(entry))
		}
		h.get(b + "/jobs/3/log").has(`{"input":"as told\n","main":"","output":""}`)
		h.get(b + "/jobs/4/log/output").has("as told\n")
		h.get(b+"/jobs/5/log/input").fails(400, "unknown container")
		h.get(b + "/jobs/7/log/main?attempt_id=1").is(200)
		h.get(b+"/jobs/7/log/main?attempt_id=3").fails(404, "no attempt")
		h.get(b + "/jobs/1/resource_usage").has(`{"input":null,"main":{"index":[0]}}`)
	})
}

func TestLiveLog(t *testing.T) {
	h := onSQLite(t)
	b := h.createFast(nil, job(1, "hold")).path()
	h.drive()
	h.until(b+"/jobs/1/log/main", "é\xc3")
	h.get(b + "/jobs/1/log").has(`{"main":"é"}`)
	h.get(b + "/jobs/1").has(`{"state":"Running","duration":null,"status":{"state":"running","container_statuses":{"main":{"container_status":{"state":"running"}}}}}`)
	h.patch(b + "/cancel").is(200)
	h.until(b+"/jobs/1", `{"state":"Cancelled","exit_code":null}`)
	h.get(b+"/jobs/1/log").fails(400, "not valid UTF-8")
}

func TestLongLog(t *testing.T) {
	h := onSQLite(t)
	b := h.createFast(nil, job(1, `repeat "€€`)).path()
	h.drive()
	h.until(b, `{"complete":true}`)
	want := strings.Repeat(`"€€`, 100_000)
	if h.get(b+"/jobs/1/log").is(200).at("main") != want || h.get(b+"/jobs/1/log/main").body != want {
		t.Error("a log of many pieces, with characters across their ends, came back changed")
	}
}

func TestBilling(t *testing.T) {
	onBoth(t, func(h harness) {
		const p, limit = "/billing_projects/lab", "/billing_limits/lab/edit"
		ada := h.newUser("ada@lab", "default")
		ada.post(p+"/create", "").fails(401, "administrator")
		for _, path := range []string{p + "/close", p + "/reopen", p + "/delete", p + "/users/ada@lab/add", limit} {
			h.post(path, `{"limit":1}`).fails(404, "lab")
		}
		h.post("/billing_projects/a%20b/create", "").fails(400, "name must be")
		for range 2 {
			h.post(p+"/create", "").has(`"lab"`)
			h.post(p+"/users/nobody/remove", "").is(200)
		}
		ada.get(p).fails(403, "Unknown")
		h.get("/billing_projects/Lab").fails(403, "Unknown")
		h.post(p+"/users/nobody/add", "").fails(403, "nobody")
		h.post(p+"/users/ada%40lab/add", "").has(`{"billing_project":"lab","user":"ada@lab"}`)
		ada.get(p).has(`{"billing_project":"lab","status":"open","users":["ada@lab"],"limit":null,"accrued_cost":0}`)

		create := func() reply {
			return ada.post("/batches/create-fast", whole("batch", `"billing_project":"lab",`+newToken(), nil, job(1, "true")))
		}
		b := create().path()
		h.post(p+"/close", "").fails(403, "running batches")
		h.post(p+"/delete", "").fails(403, "is open")
		for _, bad := range []string{`{"limit":-1}`, `{"limit":"much"}`, `{"limit":true}`, `{"limit":"inf"}`, `{}`} {
			h.post(limit, bad).fails(400, "limit")
		}
		h.post(limit, `{"limit":"0"}`).has(`{"billing_project":"lab","limit":0}`)
		create().fails(403, "has exceeded the budget")
		ada.post(b+"/updates/create", `{"token":"t","n_jobs":1}`).fails(403, "has exceeded the budget")
		h.post(limit, `{"limit":null}`).has(`{"limit":null}`)
		ada.patch(b + "/cancel").is(200)
		h.until(b, `{"complete":true}`)

		h.post(p+"/close", "").has(`"lab"`)
		create().fails(403, "closed")
		h.post(limit, `{"limit":1}`).fails(403, "closed")
		h.post(p+"/users/ada@lab/remove", "").fails(403, "closed")
		ada.get("/billing_projects?status=closed").has(`[{"billing_project":"lab","status":"closed","users":["ada@lab"],"limit":null,"accrued_cost":0}]`)
		h.post(p+"/delete", "").is(200)
		h.post(p+"/delete", "").is(200)
		h.post(p+"/reopen", "").fails(403, "deleted")
		h.post(p+"/create", "").fails(403, "deleted")
		if left := fromJSON(ada.get("/billing_projects").body).([]any); len(left) != 1 {
			h.t.Errorf("the projects are %v, want only default", left)
		}
	})
}
