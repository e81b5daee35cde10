package hailapi_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
)

func (h harness) search(version int, path, query string) reply {
	return h.do("GET", fmt.Sprintf("/api/v%dalpha%s?q=%s", version, path, url.QueryEscape(query)), "")
}

func TestJobQueries(t *testing.T) {
	onBoth(t, func(h harness) {
		b := h.createFast(nil,
			job(1, "exit 0", `"attributes":{"name":"align-é","sample":"a'%","zone":"x"}`),
			job(2, "exit 3", `"attributes":{"name":"call","sample":"b","zone":"a'%"},"resources":{"memory":"highmem"}`),
			job(3, "end timed_out", `"attributes":{"sample":""}`),
			job(4, "hold"), job(5, "true", `"in_update_parent_ids":[4]`), job(6, "true", `"in_update_parent_ids":[2]`), job(7, "end copy_failed")).path()
		h.drive()
		h.until(b, `{"n_completed":5}`)
		h.until(b+"/jobs/4", `{"state":"Running"}`)
		for query, want := range map[string]string{
			"": "1 2 3 4 5 6 7", "sample=a'%": "1", "sample=": "3", "!sample=b": "1 3 4 5 6 7", "Sample=b": "", "name=call": "2", "!name=call done": "1 3 6 7",
			"has:sample": "1 2 3", "!has:name": "3 4 5 6 7", "job_id=4": "4", "live": "4", "bad": "2 3 7", "pending": "5", "cancelled": "6", "creating": "", " success\n": "1",
		} {
			h.search(1, b+"/jobs", query).lists("jobs", "job_id", want)
		}
		for query, want := range map[string]string{
			"job_id >= 2\n job_id<4 \n": "2 3", "job_id != 1\nstate == bad": "2 3 7", "state != done": "4 5",
			"exit_code = 0": "1", "exit_code>0": "2 7", "exit_code != 3": "1 7", "exit_code = NULL": "3 4 5 6", "exit_code != null": "1 2 7",
			"sample != b": "1 3", "sample =~ '%": "1", "sample !~ a": "2 3", "sample =~ x": "", "name =~ -é": "1", "name !~ align": "2", "name != call": "1",
			"lign": "1", "a'": "1 2", "zon": "1 2", "nam": "1 2", `"call"`: "2", `"cal"`: "", `"zone"`: "1 2", `"b"`: "2", `"two words"`: "",
			"instance = bench": "1 2 3 4 7", "instance !~ ben": "", "enc": "1 2 3 4 7",
			"instance_collection = highmem": "2", "instance_collection =~ high": "2", "instance_collection != standard": "2",
			"start_time > 2001-01-01T00:00:00Z": "1 2 3 4 7", "start_time < 2001-01-01T00:00:00.5+01:00": "", "end_time >= 2001-01-01T00:00:00+0000": "1 2 3 7",
			"duration > 0.001": "1 2 3 7", "duration > 1e6": "", "cost > $0": "1 2 3 7", "cost <= 0": "4 5 6",
		} {
			h.search(2, b+"/job-groups/0/jobs", query).lists("jobs", "job_id", want)
		}
	})
}

func TestBatchQueries(t *testing.T) {
	onBoth(t, func(h harness) {
		ada := h.newUser("ada", "default")
		good := h.post("/batches/create-fast", whole("batch", `"billing_project":"test","token":"t","attributes":{"name":"one","tag":"x"}`, nil, job(1, "true"))).path()
		failing := h.createFast(nil, job(1, "exit 1"), job(2, "hold")).path()
		h.patch(h.open(1, 0) + "/cancel").is(200)
		ada.post("/batches/create", `{"billing_project":"default","token":"t","n_jobs":1}`).is(200)
		h.drive()
		h.until(good, `{"complete":true}`)
		h.until(failing, `{"state":"failure","complete":false}`)
		h.get("/batches").lists("batches", "id", "3 2 1")
		for query, want := range map[string]string{
			"": "4 3 2 1", "open": "", "closed": "4 3 2 1", "running": "2", "complete": "4 3 1", "cancelled": "3", "failure": "2", "success !cancelled": "4 1",
			"user:ada": "4", "user:Ada": "", "!user:ada": "3 2 1", "user:ada user:admin": "", "billing_project:test": "3 2 1", "tag=x has:name": "1",
		} {
			h.search(1, "/batches", query).lists("batches", "id", want)
		}
		for query, want := range map[string]string{
			"batch_id > 2": "4 3", "user != admin": "4", "billing_project == default": "4", "state != running": "4 3 1", "one": "1", `"x"`: "1", "tag !~ y": "1",
			"cost > 0\nbatch_id != 2": "1", "duration >= 0": "3 1", "end_time > 2001-01-01T00:00Z": "3 1", "start_time < 2001-01-01T00:00:00Z": "",
		} {
			h.search(2, "/batches", query).lists("batches", "id", want)
		}
	})
}

func TestBadQueries(t *testing.T) {
	h := onSQLite(t)
	jobs := h.createFast(nil).path() + "/jobs"
	for query, want := range map[string]string{
		"a = b c": "could not parse term", "= b": "could not parse term", "a=b=c": "could not parse term", `"a`: "could not parse term", "a b": "could not parse term",
		"job_id =~ 1": "unexpected operator", "a > b": "unexpected operator", "state =~ bad": "unexpected operator", "exit_code > NULL": "unexpected operator",
		"state = open": "unknown state", "job_id = x": "expected int, but found", "cost > NaN": "expected float, but found",
		"end_time > 2020-01-01T00:00:00": "expected date, but found", "\xff": "not UTF-8", strings.Repeat("a\n", 101): "limit of 100 terms",
	} {
		h.search(2, jobs, query).fails(400, want)
	}
	h.search(2, jobs, strings.Repeat("a =~ b\n", 100)).is(200)
	h.search(2, "/batches", "user =~ a").fails(400, "unexpected operator")
	h.search(1, jobs, "user:ada").fails(400, "Invalid search term")
	h.search(1, "/batches", "!").fails(400, "Invalid search term")
	h.get(jobs+"?recursive=maybe").fails(400, "recursive")
	h.get(jobs+"?last_job_id=x").fails(400, "last_job_id")
}

func span(first, last, step int) string {
	ids := fmt.Sprint(first)
	for id := first; id != last; {
		id += step
		ids += fmt.Sprint(" ", id)
	}
	return ids
}

func TestPages(t *testing.T) {
	onBoth(t, func(h harness) {
		var groups, jobs []string
		for id := 1; id <= 51; id++ {
			groups, jobs = append(groups, group(id, 0)), append(jobs, job(id, "true"))
		}
		b := h.createFast(groups, jobs[:30]...).path()
		h.post(b+"/updates/create", `{"token":"left open","n_jobs":10}`).is(200)
		h.post(b+"/updates/2/jobs/create", list(jobs[:10]...)).is(200)
		h.updateFast(b, nil, jobs[:21]...).is(200)
		for range 50 {
			h.createFast(nil).is(200)
		}
		for _, c := range []struct{ path, list, id, first, last string }{
			{b + "/jobs", "jobs", "job_id", span(1, 30, 1) + " " + span(41, 60, 1), "61"},
			{b + "/job-groups", "job_groups", "job_group_id", span(1, 50, 1), "51"},
			{"/batches", "batches", "id", span(51, 2, -1), "1"},
		} {
			cursor := "last_" + strings.Replace(c.id, "id", "batch_id", strings.Count(c.list, "batches"))
			after := h.get(c.path).lists(c.list, c.id, c.first).at(cursor)
			if more := h.get(fmt.Sprint(c.path, "?", cursor, "=", after)).lists(c.list, c.id, c.last).at(cursor); more != nil {
				h.t.Errorf("the last page of %s has the cursor %v", c.path, more)
			}
		}
	})
}
