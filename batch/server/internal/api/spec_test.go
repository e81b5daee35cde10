package api_test

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"example.com/sheaf/batch"
)

func TestEveryJobFieldReadsBackAsSent(t *testing.T) {
	each(t, func(h *harness) {
		h.put("/projects/default/secrets/db").is(200)
		h.put("/projects/default/service_accounts/runner").is(200)
		specs := []string{
			`{"command": "true"}`,
			`{"name": "all", "command": ["sh", "-c", "a < b && c > \"$D\""], "image": "alpine:3", "attributes": {"k": "é😀\u0000"},
				"env": {"D": "d"}, "parent_ids": [1], "always_run": true, "priority": -100, "timeout": "2h",
				"resources": {"cpu": 2.50, "memory": "8Gi", "storage": "20Gi", "gpu": 0, "preemptible": false, "pool": "highmem"},
				"retry": {"attempts": 3, "on_exit_codes": [137], "on_timeout": true, "memory_factor": 1.5, "max_memory": "16Gi"},
				"input_files": [{"from": "gs://bucket/in", "to": "in"}], "output_files": [{"from": "/io/out", "to": "batch://out"}],
				"secrets": ["db", {"name": "db", "mount_path": "/etc/db"}], "service_account": "runner", "port": 8080}`,
			`{"command": "x", "env": [{"name": "A", "value": "1"}], "timeout": 90, "pvc_size": "1Gi", "mount_docker_socket": false,
				"attributes": {"name": "labelled"}, "after": ["all"]}`,
			`{"command": "x", "name": null, "image": null, "env": null, "resources": {"cpu": null}, "array": null, "retry": null, "timeout": null,
				"job_id": null, "parent_ids": null, "secrets": null, "attributes": {"gone": null}, "mount_docker_socket": null}`,
		}
		b := h.create(`{"jobs": [` + strings.Join(specs, ",") + `]}`)
		h.restart()
		for i, spec := range specs {
			h.get(jobPath(b, i+1)).is(200).equals("spec", spec)
		}
		h.get(b+"/jobs/1").has(`{"job_id": 1, "name": "", "state": "Ready", "exit_code": null, "priority": 0, "always_run": false,
			"version": 1, "parent_ids": [], "attempts": []}`).equals("attributes", `{}`).equals("granted", `{"pool": "standard", "cores_mcpu": 1000,
			"memory_bytes": 3750000000, "storage_bytes": 0, "gpu": 0, "preemptible": true, "image": "ubuntu:24.04", "secrets": []}`)
		all := h.get(b+"/jobs/2").has(`{"name": "all", "state": "Pending", "priority": -100, "always_run": true, "parent_ids": [1]}`).
			equals("attributes", `{"name": "all", "k": "é😀\u0000"}`).
			equals("granted", `{"pool": "highmem", "cores_mcpu": 2500, "memory_bytes": 8589934592, "storage_bytes": 21474836480, "gpu": 0,
			"preemptible": false, "image": "alpine:3", "secrets": [{"name": "db", "mount_path": "/secrets/db"}, {"name": "db", "mount_path": "/etc/db"}]}`)
		if !bytes.Contains(all.body, []byte("a < b && c >")) {
			h.t.Errorf("%v\nwant the command unescaped", all)
		}
		h.get(b + "/jobs/3").has(`{"name": "labelled", "parent_ids": [2], "granted": {"storage_bytes": 1073741824}}`)
		h.get(b+"/jobs/4").equals("attributes", `{}`)
	})
}

func TestEachJobFieldIsChecked(t *testing.T) {
	h := onSQLite(t)
	b := h.create(`{}`)
	for _, c := range [][2]string{
		{`"image": "has space"`, "/image"},
		{`"name": 1`, "/name"},
		{`"name": "a", "attributes": {"name": "b"}`, "/attributes/name"},
		{`"env": {"A=B": "c"}`, "/env/A=B"},
		{`"env": [{"value": "c"}]`, "/env/0"},
		{`"job_id": 0`, "/job_id"},
		{`"parent_ids": ["5-1"]`, "/parent_ids/0"},
		{`"after": "a"`, "/after"},
		{`"array": {}`, "/array"},
		{`"array": {"count": 0}`, "/array/count"},
		{`"array": {"items": [{"A": "a"}, {"A": 1}]}`, "/array/items/1/A"},
		{`"array": {"count": 2}, "input_files": [{"from": "gs://bucket/${NOPE}", "to": "in"}]`, "/input_files/0/from"},
		{`"always_run": "yes"`, "/always_run"},
		{`"resources": {"gpu": -1}`, "/resources/gpu"},
		{`"cpu": 1`, "/cpu"},
		{`"priority": 101`, "/priority"},
		{`"timeout": "soon"`, "/timeout"},
		{`"retry": {"attempts": 0}`, "/retry/attempts"},
		{`"retry": {"max_memory": "1G"}`, "/retry/max_memory"},
		{`"input_files": [{"from": "/etc/hosts", "to": "in"}]`, "/input_files/0/from"},
		{`"output_files": [{"from": "../out", "to": "batch://out"}]`, "/output_files/0/from"},
		{`"service_account": "Not A Name"`, "/service_account"},
		{`"port": 65536`, "/port"},
		{`"pvc_size": "1Gi", "resources": {"storage": "1Gi"}`, "/pvc_size"},
		{`"mount_docker_socket": true`, "/mount_docker_socket"},
	} {
		h.post(b+"/jobs", `{"command": "true", `+c[0]+`}`).refused(batch.CodeInvalid).at(c[1])
	}
	h.wantObjects(0)
}

func TestEveryFaultIsReportedAtOnce(t *testing.T) {
	each(t, func(h *harness) {
		const body = `{"jobs": [{"command": "a", "resources": {"memroy": "1Gi"}}, {"command": "b", "attributes": {"foo": {}}}, {"name": "c"}]}`
		for _, path := range []string{"/batches", h.create(`{}`) + "/jobs"} {
			sent := h.post(path, body).refused(batch.CodeInvalid).holds(`{"total_errors": 3}`).
				at("/jobs/0/resources/memroy", "/jobs/1/attributes/foo", "/jobs/2/command")
			if first := decoded[batch.Error](sent).Faults[0]; !strings.Contains(first.Detail, `did you mean "memory"`) {
				h.t.Errorf("the first fault is %v", first)
			}
			h.post(path+"?dry_run=true", body).refused(batch.CodeInvalid).equals("errors", toJSON(sent.member("errors")))
		}
		many := h.post("/batches", `{"jobs": [{}`+strings.Repeat(`, {}`, 149)+`]}`).refused(batch.CodeInvalid).holds(`{"total_errors": 150}`)
		if n := len(decoded[batch.Error](many).Faults); n != 100 {
			h.t.Errorf("%d faults are listed, want 100", n)
		}
		h.wantRows("batches", 1)
		h.wantObjects(0)
	})
}

func TestRepeatedParentIsOneEdgeAndImpossibleOnesAreRefused(t *testing.T) {
	each(t, func(h *harness) {
		second := func(links string) string {
			return `{"jobs": [{"name": "a", "command": "true"}, {"name": "b", "command": "true", ` + links + `}, {"name": "c", "command": "true", "after": ["b"]}]}`
		}
		for _, c := range []struct{ links, pointer, says string }{
			{`"parent_ids": [2]`, "/jobs/1/parent_ids/0", "its own parent"},
			{`"parent_ids": [1, 0]`, "/jobs/1/parent_ids/1", "start at 1"},
			{`"parent_ids": [3]`, "/jobs/1/parent_ids/0", "lower"},
			{`"after": ["a", "A"]`, "/jobs/1/after/1", `"A"`},
			{`"after": ["c"]`, "/jobs/1/after/0", `"b" → "c" → "b"`},
			{`"after": ["b"]`, "/jobs/1/after/0", `"b" → "b"`},
		} {
			h.post("/batches", second(c.links)).refused(batch.CodeInvalid, c.says).at(c.pointer)
		}
		h.wantRows("batches", 0)

		h.post("/batches?dry_run", second(`"parent_ids": [1, 1]`)).has(`{"n_edges": 2}`)
		h.get(h.create(second(`"parent_ids": [1, 1]`)) + "/jobs/2").has(`{"parent_ids": [1], "spec": {"parent_ids": [1, 1]}}`)
	})
}

func TestNamesOrderAndLinkJobs(t *testing.T) {
	each(t, func(h *harness) {
		created := h.post("/batches", `{"jobs": [
			{"name": "merge", "command": "true", "after": ["sort"]},
			{"name": "sort", "command": "true", "array": {"count": 2}, "after_each": ["align"]},
			{"name": "index", "command": "true"},
			{"name": "align", "command": "true", "array": {"count": 2}, "after": ["index"]},
			{"name": "twice", "command": "true"}, {"command": "true"}, {"name": "twice", "command": "true"}]}`).
			has(`{"n_jobs": 9, "counts": {"Ready": 4, "Pending": 5}}`).
			equals("names", `{"index": "1", "align": "2-3", "sort": "4-5", "merge": "6", "twice": "7,9"}`)
		b := created.header.Get("Location")

		// A name means its jobs in the request and in the batch.
		h.post(b+"/jobs", `[{"command": "true", "after": ["twice", "index"]}, {"name": "index", "command": "true"},
			{"command": "true", "array": {"count": 2}, "after_each": ["sort"]}]`).equals("names", `{"index": "10"}`)
		for i, parents := range []string{`[]`, `[1]`, `[1]`, `[2]`, `[3]`, `[4, 5]`, `[]`, `[]`, `[]`, `[]`, `[1, 7, 9, 10]`, `[4]`, `[5]`} {
			h.get(jobPath(b, i+1)).has(`{"parent_ids": %s}`, parents)
		}
		h.post(b+"/jobs", `{"command": "true", "array": {"count": 3}, "after_each": ["sort"]}`).refused(batch.CodeInvalid, "same length").at("/after_each/0")
		h.post(b+"/jobs", `{"command": "true", "after_each": ["merge"]}`).refused(batch.CodeInvalid).at("/after_each")

		open := h.create(`{}`)
		h.post(open+"/jobs", `{"name": "staged", "command": "true"}`).fresh()
		h.post(open+"/jobs", `{"command": "true", "after": ["staged"]}`).fresh()
		h.post(open+"/commit", nil).fresh()
		h.get(open + "/jobs/2").has(`{"parent_ids": [1]}`)
	})
}

func TestGivenIDsRiseByOne(t *testing.T) {
	h := onSQLite(t)
	b := h.create(`{}`)
	for _, second := range []string{`{"command": "x"}`, `{"command": "x", "job_id": 2}`, `{"command": "x", "job_id": 4}`} {
		h.post(b+"/jobs", `{"command": "x", "job_id": 1, "array": {"count": 2}}`+second).refused(batch.CodeInvalid).at("/1/job_id")
	}
	h.post(b+"/jobs", `{"name": "a", "command": "x", "job_id": 1, "array": {"count": 2}} {"command": "x", "job_id": 3}`).
		has(`{"n_jobs": 3}`).equals("names", `null`)
	h.post(b+"/commit", `{"n_jobs": 3}`).fresh()
	h.get(b + "/jobs/2").has(`{"spec": {"job_id": 2}}`)
}

func TestArrayElementsReadBackAsJobsThatCanBeSentAgain(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{"jobs": [
			{"name": "fetch", "command": "true", "env": [{"name": "A", "value": "a"}], "array": {"count": 2}},
			{"name": "align", "command": "bwa ${SAMPLE}", "env": {"REF": "hg38"}, "attributes": {"team": "x"}, "after_each": ["fetch"],
				"array": {"items": [{"SAMPLE": "a"}, {"SAMPLE": "b"}]},
				"input_files": [{"from": "gs://bucket/${REF}/${SAMPLE}.fq", "to": "in.fq"}],
				"output_files": [{"from": "out", "to": "batch://${SHEAF_ARRAY_INDEX}.sam"}]},
			{"command": "true", "after": ["align"]}]}`)
		h.get(b+"/jobs/2").equals("spec", `{"name": "fetch", "command": "true", "env": [{"name": "A", "value": "a"}, {"name": "SHEAF_ARRAY_INDEX", "value": "1"}]}`)
		h.get(b+"/jobs/4").equals("attributes", `{"name": "align", "team": "x", "SAMPLE": "b"}`).equals("spec", `{"name": "align",
			"command": "bwa ${SAMPLE}", "env": {"REF": "hg38", "SAMPLE": "b", "SHEAF_ARRAY_INDEX": "1"}, "attributes": {"team": "x", "SAMPLE": "b"},
			"parent_ids": [2], "input_files": [{"from": "gs://bucket/hg38/b.fq", "to": "in.fq"}], "output_files": [{"from": "out", "to": "batch://1.sam"}]}`)

		var specs []any
		for id := 1; id <= 5; id++ {
			specs = append(specs, h.get(jobPath(b, id)).member("spec"))
		}
		again := h.create(object{"jobs": specs})
		for id := 1; id <= 5; id++ {
			first, second := decoded[object](h.get(jobPath(b, id))), decoded[object](h.get(jobPath(again, id)))
			// A job that is sent on its own is no element of an array.
			first["array"] = nil
			second["batch_id"] = first["batch_id"]
			if !reflect.DeepEqual(first, second) {
				h.t.Errorf("job %d was\n%v\nand sent again is\n%v", id, first, second)
			}
		}
	})
}

func TestBatchFieldsReadBack(t *testing.T) {
	each(t, func(h *harness) {
		const fields = `"name": "nightly", "project": "default", "priority": 7, "max_running": 3, "cancel_after_n_failures": 2, "callback": "https://hooks.example/x"`
		for _, jobs := range []string{`"n_jobs": 1`, `"jobs": [{"command": "true"}]`} {
			created := h.post("/batches", `{`+fields+`, "attributes": {"k": "v"}, `+jobs+`}`).is(201).
				has(`{%s, "user": "admin", "update_id": 1, "created_at": "2030-01-01T00:00:00Z", "ended_at": null, "version": 1}`, fields).
				equals("attributes", `{"name": "nightly", "k": "v"}`)
			read := decoded[object](h.get(fmt.Sprint("/batches/", created.member("id"))).is(200))
			delete(read, "trail")
			created.holds("%s", toJSON(read))
		}
		h.post("/batches", `{"priority": 101, "max_running": 0, "cancel_after_n_failures": 0, "callback": "ftp://x", "n_jobs": -1, "namee": "x"}`).
			refused(batch.CodeInvalid, `"name"`).at("/namee", "/priority", "/max_running", "/cancel_after_n_failures", "/callback", "/n_jobs")
	})
}
