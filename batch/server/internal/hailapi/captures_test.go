package hailapi_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// replay sends the requests that Hail's client was recorded sending. Each goes twice, as after a
// lost reply, and all go once more after the last.
func (h harness) replay(capture string, want ...string) {
	h.t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", capture+".json"))
	h.must(err)
	var recorded struct {
		Requests []struct {
			Method, Path string
			Body         *json.RawMessage
		}
	}
	if h.must(json.Unmarshal(text, &recorded)); len(recorded.Requests) != len(want) {
		h.t.Fatalf("%s has %d requests, want %d", capture, len(recorded.Requests), len(want))
	}
	for _, times := range []int{2, 1} {
		for i, request := range recorded.Requests {
			var body string
			if request.Body != nil {
				body = string(*request.Body)
			}
			for range times {
				h.do(request.Method, request.Path, body).has(want[i])
			}
		}
	}
}

func TestCapturesReplay(t *testing.T) {
	onBoth(t, func(h harness) {
		h.replay("create-fast", `{"id":1,"start_job_id":1,"start_job_group_id":1}`)
		h.replay("job-groups", `{"id":2,"start_job_id":1,"start_job_group_id":1}`)
		h.replay("create-bunches-commit", `{"id":3,"update_id":1,"start_job_id":1,"start_job_group_id":1}`, "", "", "", `{"start_job_id":1,"start_job_group_id":1}`)
		h.replay("update-fast", `{"update_id":2,"start_job_id":3,"start_job_group_id":1}`)
		h.replay("update-bunches-commit", `{"update_id":2,"start_job_id":4,"start_job_group_id":2}`, "", "", "", `{"start_job_id":4,"start_job_group_id":2}`)
		h.replay("service-backend", "local", `{"id":4}`)

		h.get("/batches").lists("batches", "n_jobs", "3 5 3 4")
		h.get("/batches/1").has(`{"token":"opHcsCKDhtasH4PLoQ6j1JKQBLmtdzoW_QPQXxMPXKk","attributes":{"name":"create-fast"},"state":"running"}`)
		h.get("/batches/1/jobs/1").has(`{"name":"head","state":"Ready","status":null,"inst_coll":"standard","spec":{
			"job_id":1,"job_group_id":0,"n_max_attempts":3,"always_run":false,"always_copy_output":false,"port":5000,"timeout":5.5,"regions":["local"],
			"process":{"type":"docker","image":"ubuntu:24.04","command":["sh","-c","echo hi > /io/a"]},"env":[{"name":"K","value":"v"}],
			"output_files":[{"from":"/io/a","to":"gs://bucket/a"}],
			"resources":{"req_cpu":"0.25","req_memory":"standard","req_storage":"1Gi","cores_mcpu":250,"memory_bytes":937500000,"storage_gib":10,"preemptible":true}}}`)
		for path, parents := range map[string]string{"1/jobs/2": "[1]", "1/jobs/3": "[2]", "1/jobs/4": "[1,3]", "3/jobs/3": "[1,2]", "3/jobs/4": "[2]", "4/jobs/3": "[1,2]"} {
			h.do("GET", "/batches/"+path, "").has(`{"state":"Pending","parent_ids":` + parents + `}`)
		}
		h.get("/batches/2/job-groups/1").has(`{"n_jobs":2,"attributes":{"name":"outer"}}`)
		h.get("/batches/3/job-groups/1/jobs?recursive=True").lists("jobs", "job_id", "2 4 5")
		h.get("/batches/3/job-groups/2/jobs").lists("jobs", "job_id", "5")
	})
}

// The client would retry a 500 for ever.
func TestNoDamagedBodyIsAServerError(t *testing.T) {
	h := onSQLite(t)
	b := h.open(1, 1)
	sent := job(1, "true", `"in_update_job_group_id":1,"absolute_parent_ids":[],"resources":{"cpu":"1","memory":"1Gi"},"timeout":1.5`,
		`"env":[{"name":"a","value":"\n"}],"attributes":{"a":"b"},"regions":["far"],"always_run":true`)
	groups := []string{group(1, 0, `"attributes":null`)}
	for path, body := range map[string]string{
		"/batches/create-fast":             whole("batch", `"billing_project":"test","token":"t"`, groups, sent),
		b + "/updates/1/jobs/create":       list(sent),
		b + "/updates/1/job-groups/create": list(groups...),
	} {
		for i := range body {
			for _, damaged := range []string{body[:i], body[:i] + body[i+1:], body[:i] + "]" + body[i+1:], body[:i] + "}" + body[i+1:], body[:i] + "9" + body[i+1:]} {
				if r := h.post(path, damaged); r.status >= 500 {
					t.Fatalf("%s\ngave %s", r.request, r.body)
				}
			}
		}
	}
}

func keysOf(value any) (keys []string) {
	for key := range value.(map[string]any) {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return keys
}
