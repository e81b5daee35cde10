package api_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/batch/server/internal/apptest"
)

func TestServerTimingHasEachStep(t *testing.T) {
	h := onSQLite(t)
	duration := regexp.MustCompile(`;dur=\d+\.\d{3}`)
	const all = "read, decode, validate, store, insert, total"
	b := h.create(`{}`)
	for r, want := range map[*reply]string{
		h.post("/batches", oneJobBatch):         all,
		h.post(b+"/jobs", oneJob):               all,
		h.post("/batches?dry_run", oneJobBatch): "read, decode, validate, total",
		h.get(b):                                "total",
	} {
		if timing := r.header.Get("Server-Timing"); duration.ReplaceAllString(timing, "") != want {
			t.Errorf("%s has the Server-Timing %q, want %s", r.request, timing, want)
		}
	}
}

func TestEachRequestLogsOneLineWithNoSecret(t *testing.T) {
	each(t, func(h *harness) {
		const job = `{"name": "PRIVATE", "command": "echo PRIVATE", "env": {"PASSWORD": "PRIVATE"}}`
		const body = `{"jobs": [` + job + `]}`
		created := h.key("PRIVATE").with("X-Request-Id", "trace-1").post("/batches", body).is(201)
		b, token := created.header.Get("Location"), h.post("/users/admin/tokens", nil).is(201)
		h.store.failPut.Store(true)
		failed := h.post(b+"/jobs", job).is(503)
		replies := []*reply{
			created, token, failed,
			h.get(b + "/jobs/1").is(200),
			h.as(token.text("token")).get(b + "/jobs?q=PRIVATE").is(200),
			h.as("PRIVATE").get("/me").is(401),
			h.as("").get("/me?token=PRIVATE").is(401),
			h.post("/batches", `{"jobs": [{"command": "x", "timeout": "PRIVATE", "env": {"PRIVATE=": ""}}]}`).is(400),
			h.post("/batches", body[:len(body)-4]).is(400),
			h.with("X-Request-Id", "not PRIVATE").get("/absent").is(404),
			h.put("/batches").is(405),
			h.get("/healthz").is(200),
		}
		h.stop() // a line is written after its reply
		log := h.log.String()
		for _, secret := range []string{"PRIVATE", apptest.AdminToken, token.text("token")} {
			if strings.Contains(log, secret) {
				h.t.Errorf("the log holds %q:\n%s", secret, log)
			}
		}
		lines := map[any]object{}
		for text := range strings.Lines(log) {
			line := fromJSON(text).(object)
			lines[line["id"]] = line
		}
		if n := strings.Count(log, "\n"); n != len(replies) {
			h.t.Errorf("%d requests left %d lines:\n%s", len(replies), n, log)
		}
		wantLine := func(r *reply, want string) {
			h.t.Helper()
			if line := lines[r.header.Get("X-Request-Id")]; !contains(line, fromJSON(want)) {
				h.t.Errorf("%s logged %v, want %s", r.request, line, want)
			}
		}
		for _, r := range replies {
			wantLine(r, fmt.Sprintf(`{"msg": "request", "status": %d}`, r.status))
		}
		wantLine(created, `{"level": "INFO", "id": "trace-1", "method": "POST", "path": "/batches", "user": "admin", "jobs": 1}`)
		wantLine(failed, `{"level": "ERROR", "code": "unavailable"}`)
		for _, step := range []string{"read", "decode", "validate", "store", "insert", "total"} {
			if lines["trace-1"][step+"_ms"] == nil {
				h.t.Errorf("the line has no time for %s: %v", step, lines["trace-1"])
			}
		}
		if !strings.Contains(log, errInjected.Error()) || strings.Contains(string(failed.body), errInjected.Error()) {
			h.t.Errorf("the cause of a 503 belongs in the log only: %v\n%s", failed, log)
		}
	})
}

func TestPanicIsA500(t *testing.T) {
	h := onSQLite(t)
	h.store.afterPut.Store(new(func() { panic("a bug") }))
	h.key("k").post("/batches", oneJobBatch).refused(batch.CodeInternal)
	h.key("k").post("/batches", oneJobBatch).fresh()
	sheaftest.Eventually(h.t, "the panic is logged", func() bool { return strings.Contains(h.log.String(), "panic: a bug") })
}

func TestMetrics(t *testing.T) {
	h := onSQLite(t)
	for range 2 {
		h.key("k").create(object{"jobs": numbered(1, 3)})
	}
	h.post("/batches?dry_run", oneJobBatch).is(200)
	h.post("/batches/1/jobs", oneJob).fresh()
	h.get("/batches/777").is(404)
	h.get("/invented/777").is(404)
	h.do("INVENTED", "/batches", nil).is(405)
	h.as("").do("INVENTED", "/batches", nil).is(401)
	var text string
	for _, want := range []string{
		`sheaf_http_requests_total{method="POST",route="/batches",status="201"} 2`,
		`sheaf_http_requests_total{method="GET",route="/batches/{id}",status="404"} 1`,
		`sheaf_http_requests_total{method="other",route="other",status="404"} 1`,
		`sheaf_http_requests_total{method="other",route="other",status="405"} 1`,
		`sheaf_http_requests_total{method="other",route="other",status="401"} 1`,
		`sheaf_http_request_duration_seconds_count{method="POST",route="/batches"} 3`,
		`sheaf_submit_step_duration_seconds_count{step="store"} 2`,
		`sheaf_jobs_accepted_total 4`,
		`sheaf_in_flight_bytes 0`,
	} {
		// A request is counted after its reply.
		sheaftest.Eventually(h.t, "the metrics have "+want, func() bool {
			text = string(h.get("/metrics").is(200).body)
			return strings.Contains(text, want+"\n")
		})
	}
	if strings.Contains(strings.ToLower(text), "invented") {
		t.Errorf("a caller chose a label:\n%s", text)
	}
}
