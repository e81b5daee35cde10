package hailapi_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"testing"
)

func in(group int) string { return fmt.Sprintf(`"in_update_job_group_id":%d`, group) }

func TestGroupsAreStagedAndChecked(t *testing.T) {
	onBoth(t, func(h harness) {
		b := h.open(1, 3)
		groups, jobs := b+"/updates/1/job-groups/create", b+"/updates/1/jobs/create"
		h.post(groups, list(group(2, 1))).fails(400, "does not exist")
		h.post(jobs, list(job(1, "true", in(1)))).fails(400, "does not exist")
		h.post(groups, list(group(1, 0), group(3, 0))).fails(400, "ids rise by 1")
		h.post(groups, list(group(4, 0))).fails(400, "out of range")
		h.post(groups, list(group(1, 0), group(2, 1))).is(200)
		h.post(groups, list(group(2, 1), group(3, 0))).fails(400, "other content")
		h.post(groups, list(group(1, 0, `"attributes":{"a":"b"}`))).fails(400, "other content")
		h.post(groups, list(group(3, 2))).fails(400, "job group exceeded the maximum level of nesting")
		h.post(jobs, list(job(1, "true", in(2)))).is(200)
		h.patch(b+"/updates/1/commit").fails(400, "wrong number of job groups")
		h.get(b+"/job-groups/1").fails(404, "no committed job group")
		h.get(b+"/job-groups/1/jobs").fails(404, "no committed job group")
		h.get(b+"/job-groups/1/job-groups").fails(403, "no committed job group")
		h.patch(b+"/job-groups/1/cancel").fails(403, "no committed job group")
		h.get(b+"/job-groups").lists("job_groups", "job_group_id", "")
		h.updateFast(b, nil, job(1, "true", `"absolute_job_group_id":1`)).fails(400, "does not exist")

		h.post(groups, list(group(3, 0))).is(200)
		h.patch(b + "/updates/1/commit").is(200)
		h.get(b+"/job-groups/0/job-groups").lists("job_groups", "n_jobs", "1 0").lists("job_groups", "state", "running success")
		h.updateFast(b, []string{`{"job_group_id":1,"absolute_parent_id":3,"in_update_parent_id":0}`}).has(`{"update_id":2,"start_job_id":2,"start_job_group_id":4}`)
		h.post(b+"/updates/create", `{"token":"t","n_jobs":0,"n_job_groups":1}`).has(`{"update_id":3,"start_job_group_id":5}`)
		h.updateFast(b, []string{group(1, 0)}, job(1, "true", in(1)), job(2, "true", `"absolute_job_group_id":4`, in(1))).has(`{"start_job_group_id":6}`)
		h.post(b+"/updates/3/job-groups/create", list(group(1, 0))).is(200)
		h.patch(b + "/updates/3/commit").is(200)
		h.get(b+"/job-groups").lists("job_groups", "job_group_id", "1 3 5 6").lists("job_groups", "n_jobs", "1 1 0 1")
		h.get(b+"/job-groups/3/job-groups").lists("job_groups", "job_group_id", "4")

		h.do("DELETE", v1+b, "").is(200)
		h.must(h.Housekeeper.RunBackgroundTasks(h.t.Context()))
		h.get(h.createFast([]string{group(1, 0)}).path() + "/job-groups/1").has(`{"complete":true,"n_jobs":0,"duration":0}`)
	})
}

func TestGroupCancel(t *testing.T) {
	onBoth(t, func(h harness) {
		b := h.createFast([]string{group(1, 0), group(2, 1), group(3, 0)},
			job(1, "true", in(1)), job(2, "hold", in(2)), job(3, "hold", in(3)),
			job(4, "true", in(2), `"in_update_parent_ids":[3]`), job(5, "true", in(1), `"in_update_parent_ids":[2],"always_run":true`),
			job(6, "true", `"in_update_parent_ids":[2]`)).path()
		h.drive()
		h.until(b+"/job-groups/1", `{"n_succeeded":1}`)
		h.until(b+"/jobs/2", `{"state":"Running"}`)
		h.until(b+"/jobs/3", `{"state":"Running"}`)
		h.post(b+"/updates/create", `{"token":"t","n_jobs":1,"n_job_groups":1}`).is(200)
		h.post(b+"/updates/2/job-groups/create", `[{"job_group_id":1,"absolute_parent_id":1}]`).is(200)
		h.post(b+"/updates/2/jobs/create", list(job(1, "hold", in(1)))).is(200)

		h.patch(b + "/job-groups/1/cancel").is(200)
		h.patch(b + "/job-groups/1/cancel").is(200)
		h.patch(b + "/updates/2/commit").is(200)
		h.until(b, `{"n_completed":5}`)
		h.get(b+"/jobs?recursive=1").lists("jobs", "state", "Success Cancelled Running Pending Success Cancelled Cancelled")
		h.get(b + "/job-groups/1").has(`{"state":"cancelled","complete":false,"n_jobs":5,"n_succeeded":2,"n_cancelled":2,"time_completed":null}`)
		h.get(b + "/job-groups/3").has(`{"state":"running"}`)
		h.updateFast(b, nil, job(1, "true", `"absolute_job_group_id":2`)).fails(400, "bunch contains job where the job group has already been cancelled")
		h.updateFast(b, []string{`{"job_group_id":1,"absolute_parent_id":1}`}).fails(400, "cancelled")

		h.patch(b + "/job-groups/3/cancel").is(200)
		h.until(b+"/job-groups/2", `{"complete":true,"n_cancelled":2}`)
		outer, other, all := h.get(b+"/job-groups/1"), h.get(b+"/job-groups/3"), h.until(b, `{"complete":true}`)
		if sum, want := outer.at("cost").(float64)+other.at("cost").(float64), all.at("cost").(float64); want <= 0 || sum < want*0.999 || sum > want*1.001 {
			h.t.Errorf("the groups cost %v, and the batch %v", sum, want)
		}
		h.updateFast(b, nil, job(1, "true")).is(200)
		h.until(b+"/jobs/8", `{"state":"Success"}`)
	})
}

func TestCancelOfAGroupThatHasNotStarted(t *testing.T) {
	onBoth(t, func(h harness) {
		jobs := []string{job(1, "true")}
		for id := 2; id <= 1500; id++ {
			jobs = append(jobs, job(id, "true", in(1+id%2)))
		}
		b := h.createFast([]string{group(1, 0), group(2, 0)}, jobs...).path()
		h.patch(b + "/job-groups/1/cancel").is(200)
		h.until(b+"/job-groups/1", `{"complete":true,"n_cancelled":750}`)
		h.get(b + "/job-groups/2").has(`{"state":"running","n_completed":0}`)
		h.patch(b + "/cancel").is(200)
		h.until(b+"/job-groups/2", `{"state":"cancelled","n_cancelled":749}`)
	})
}

func TestGroupsInABunchOfSeveralTransactions(t *testing.T) {
	if testing.Short() {
		t.Skip("writes many rows")
	}
	onBoth(t, func(h harness) {
		var jobs []string
		for id := 1; id <= 10_500; id++ {
			jobs = append(jobs, job(id, "true", in(id%3)))
		}
		groups := []string{group(1, 0), group(2, 1)}
		b := h.createFast(groups, jobs...).path()
		h.updateFast(b, groups, jobs...).has(`{"start_job_id":10501,"start_job_group_id":3}`)
		h.get(b+"/job-groups").lists("job_groups", "n_jobs", "7000 7000")
		h.get(b + "/jobs/10502").has(`{"spec":{"job_group_id":4}}`)
	})
}

func TestFailuresCancelAGroupAndCallbacksAreStatuses(t *testing.T) {
	onBoth(t, func(h harness) {
		bodies := make(chan [2]string, 10)
		receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			bodies <- [2]string{r.URL.Path, string(body)}
		}))
		defer receiver.Close()
		callback := func(path string) string { return fmt.Sprintf(`"callback":"%s%s"`, receiver.URL, path) }
		wantCallbacks := func(n int) {
			h.t.Helper()
			if h.must(h.Housekeeper.DeliverCallbacks(h.t.Context())); len(bodies) != n {
				h.t.Fatalf("%d callbacks came, want %d", len(bodies), n)
			}
			for range n {
				if got := <-bodies; !reflect.DeepEqual(fromJSON(got[1]), fromJSON(h.get(got[0]).body)) {
					h.t.Errorf("the callback is %s, and the status %s", got[1], h.get(got[0]).body)
				}
			}
		}
		b := h.post("/batches/create-fast", whole("batch", `"billing_project":"test","token":"t",`+callback("/batches/1"), nil)).path()
		wantCallbacks(0)
		h.updateFast(b, []string{group(1, 0, `"cancel_after_n_failures":2`, callback("/batches/1/job-groups/1")), group(2, 1, `"attributes":{"a":"b"}`, callback("/batches/1/job-groups/2"))},
			job(1, "exit 1", in(1)), job(2, "end error", in(2), `"always_run":true,"in_update_parent_ids":[1]`), job(3, "hold", in(2)), job(4, "true")).is(200)
		h.drive()
		h.until(b, `{"complete":true,"state":"failure","n_failed":2,"n_cancelled":1,"n_succeeded":1}`)
		wantCallbacks(3)
		h.updateFast(b, nil, job(1, "true")).is(200)
		h.until(b, `{"n_completed":5}`)
		wantCallbacks(1)
	})
}

func TestRerunKeepsGroupCounters(t *testing.T) {
	onBoth(t, func(h harness) {
		b := h.createFast([]string{group(1, 0)}, job(1, "exit 1", in(1)), job(2, "true", in(1), `"in_update_parent_ids":[1]`)).path()
		h.drive()
		h.until(b+"/job-groups/1", `{"complete":true,"n_failed":1,"n_cancelled":1}`)
		h.do("PUT", b+"/jobs/1", `{"command":["true"]}`).is(200)
		h.do("POST", b+"/rerun", "").is(200)
		h.until(b+"/job-groups/1", `{"complete":true,"state":"success","n_succeeded":2}`)
	})
}
