package api_test

import (
	"testing"

	"example.com/sheaf/batch"
)

func TestFixATypoRerunAndKeepWhatPassed(t *testing.T) {
	each(t, func(h *harness) {
		r := h.startDriver(1)
		b := h.create(`{"jobs": [{"name": "a", "command": "true"}, {"name": "typo", "command": "ehco hi", "after": ["a"]}, {"name": "z", "command": "true", "after": ["typo"]}]}`)
		h.completed(b).has(`{"state": "failure"}`)
		const fixed = `{"name": "fixed", "command": "echo hi", "resources": {"cpu": 0.5}, "attributes": {"k": "v"}, "priority": 3}`
		h.with("If-Match", `"1"`).do("PUT", b+"/jobs/2", fixed).with("ETag", `"2"`).equals("spec", fixed).
			has(`{"state": "Failed", "name": "fixed", "priority": 3, "parent_ids": [1], "granted": {"cores_mcpu": 500}}`)
		h.get(b+"/jobs?attr=k=v").lists("jobs", "job_id", `[2]`)

		h.post(b+"/rerun", nil).has(`{"n_rerun": 2}`)
		h.completed(b).has(`{"state": "success"}`)
		r.wantStarted("a typo fixed z")
		h.get(b+"/jobs/2/log").gives(200, "hi\n")
		h.get(b + "/jobs/2").has(`{"attempts": [{"exit_code": 127, "cores_mcpu": 1000}, {"exit_code": 0, "cores_mcpu": 500}]}`)
	})
}

func TestEverySpecThatIsReadCanBeSentBack(t *testing.T) {
	each(t, func(h *harness) {
		named := h.create(`{"jobs": [
			{"name": "index", "command": ["a", "<b>"], "env": {"X": "1"}, "timeout": "2h", "retry": {"attempts": 2}},
			{"name": "align", "command": "b", "after": ["index"], "array": {"items": [{"S": "x"}, {"S": "y"}]}, "output_files": [{"from": "o", "to": "batch://${S}"}]},
			{"name": "sort", "command": "c", "after": ["index"], "after_each": ["align"], "array": {"count": 2}},
			{"command": "d", "after": ["sort", "index", "sort"], "always_run": true}]}`)
		withIDs := h.create(`{"jobs": [
			{"job_id": 1, "name": "a", "command": "a", "array": {"count": 2}},
			{"job_id": 3, "command": "b", "parent_ids": [1], "after_each": ["a"], "array": {"count": 2}},
			{"job_id": 5, "command": "c", "parent_ids": ["1-3", 2], "array": {"count": 2}}]}`)
		for _, b := range []string{named, withIDs} {
			for id := 1; id <= 6; id++ {
				job := decoded[object](h.get(jobPath(b, id)))
				for _, job["version"] = range []int{2, 3} {
					h.do("PUT", jobPath(b, id), job["spec"]).has("%s", toJSON(job)).equals("spec", toJSON(job["spec"]))
				}
			}
		}
	})
}

func TestReplacingAnElementLeavesItsArrayAlone(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{"jobs": [{"command": "echo old", "array": {"count": 3}}]}`)
		h.do("PUT", b+"/jobs/2", `{"command": "echo draft"}`).is(200)
		h.do("PUT", b+"/jobs/2", `{"command": "echo new"}`).is(200)
		h.Advance(30 * day)
		h.Housekeep()
		h.startDriver(3)
		h.completed(b)
		for i, want := range []string{"old\n", "new\n", "old\n"} {
			h.get(jobPath(b, i+1)+"/log").gives(200, want)
		}
		h.delete(b).is(204)
		h.sweepAfterTheBackupWindow()
		h.wantObjects(0)
	})
}

func TestAJobTellsItsPlaceInAnArrayEvenOnceReplaced(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{"jobs": [{"command": "a", "env": {"SHEAF_ARRAY_INDEX": "0"}}, {"command": "b", "array": {"count": 1}}]}`)
		h.post(b+"/jobs", `[{"command": "c", "after": ["d"], "array": {"count": 2}},
			{"name": "d", "command": "d", "array": {"items": [{"S": "x", "name": "n"}, {}, {"S": "\u00e9"}]}}]`)
		for i, want := range []string{
			`null`,
			`{"first_job_id": 2, "count": 1, "index": 0, "item": {}}`,
			`{"first_job_id": 3, "count": 3, "index": 0, "item": {"S": "x", "name": "n"}}`,
			`{"first_job_id": 3, "count": 3, "index": 1, "item": {}}`,
			`{"first_job_id": 3, "count": 3, "index": 2, "item": {"S": "é"}}`,
			`{"first_job_id": 6, "count": 2, "index": 0, "item": {}}`,
			`{"first_job_id": 6, "count": 2, "index": 1, "item": {}}`,
		} {
			job := jobPath(b, i+1)
			h.get(job).equals("array", want)
			h.do("PUT", job, `{"command": "new", "env": {"S": "other"}}`).is(200).equals("array", want)
			h.get(job).equals("array", want)
		}
	})
}

func TestReplacementIsCheckedAsAtSubmission(t *testing.T) {
	h := onSQLite(t)
	b := h.create(`{"jobs": [{"name": "a", "command": "true"}, {"name": "b", "command": "true"}, {"command": "true", "after": ["a"]}]}`)
	job := b + "/jobs/3"
	for pointer, member := range map[string]string{
		"/parent_ids": `"parent_ids": [2]`, "/after": `"after": ["b"]`, "/after_each": `"after_each": ["a"]`, "/job_id": `"job_id": 2`,
		"/array": `"array": {"count": 2}`, "/imagee": `"imagee": "x"`, "/resources/cpu": `"resources": {"cpu": 1000}`, "/priority": `"priority": 101`,
	} {
		h.do("PUT", job, `{"command": "x", `+member+`}`).refused(batch.CodeInvalid).at(pointer)
	}
	for _, body := range []string{oneJob, oneJobBatch, `[]`, `{"jobs": []}`, `{"jobs": null}`, `null`, `3`, `{}`, `{"command": "a"} {"command": "b"}`} {
		h.do("PUT", job, body).refused(batch.CodeInvalid)
	}
	h.do("PUT", job, nil).refused(batch.CodeMalformedBody)
	h.do("PUT", job, specOf(1<<20+1)).refused(batch.CodeInvalid, "limit")
	h.do("PUT", b+"/jobs/4", `{"command": "x"}`).refused(batch.CodeNotFound)
	const secret = `{"command": "x", "secrets": ["db"], "parent_ids": [1], "job_id": 3, "resources": {"memory": "highmem"}}`
	h.do("PUT", job, secret).refused(batch.CodeForbidden).at("/secrets/0")
	h.get(job).has(`{"version": 1, "spec": {"command": "true"}}`)
	h.wantObjects(1)

	h.put("/projects/default/secrets/db").is(200)
	h.do("PUT", job, secret).has(`{"granted": {"pool": "highmem", "secrets": [{"name": "db"}]}}`)
}

func TestReplaceHeedsStateVersionAndKey(t *testing.T) {
	each(t, func(h *harness) {
		const spec = `{"command": "echo new"}`
		r := h.startDriver(1)
		b := h.create(`{"jobs": [{"name": "a", "command": "true"}, {"name": "b", "command": "hold"}, {"command": "x", "after": ["b"]}]}`)
		running := r.await(b + "/jobs/2")
		h.do("PUT", b+"/jobs/1", spec).refused(batch.CodeWrongState, "Success")
		h.do("PUT", b+"/jobs/2", spec).refused(batch.CodeWrongState, "Running")
		h.with("If-Match", "2").do("PUT", b+"/jobs/3", spec).refused(batch.CodeStaleVersion)
		h.wantObjects(1)

		keyed := h.key("k").with("If-Match", "1")
		keyed.do("PUT", b+"/jobs/3", spec).fresh().has(`{"state": "Pending", "version": 2}`)
		keyed.do("PUT", b+"/jobs/3", `{"command": "other"}`).refused(batch.CodeKeyReused)
		h.wantObjects(2)
		running.exit(0)
		h.completed(b).has(`{"state": "success"}`)
		keyed.do("PUT", b+"/jobs/3", spec).replayed().has(`{"state": "Success", "version": 2}`)
	})
}
