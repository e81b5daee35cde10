package api_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/db/dbtest"
)

// large is more jobs than one transaction takes.
const large = 10_241

// largeJobs is large-1 jobs, with a row each, and one that follows them all.
var largeJobs = fmt.Sprintf(`[{"name": "part", "command": "true", "array": {"items": [{}%s]}}, {"name": "sum", "command": "sum", "after": ["part"]}]`,
	strings.Repeat(",{}", large-2))

func (c client) wantParents(job string, first, last int) {
	c.h.t.Helper()
	ids := decoded[batch.Job](c.get(job).has(`{"state": "Pending"}`)).ParentIDs
	if len(ids) != last-first+1 || ids[0] != int64(first) || ids[len(ids)-1] != int64(last) {
		c.h.t.Errorf("%s has %d parents, want %d-%d", job, len(ids), first, last)
	}
}

func TestOneJobFollowsFiftyThousand(t *testing.T) {
	heavy(t, func(h *harness) {
		for _, link := range []string{`"after": ["part"]`, `"parent_ids": ["1-50000"]`} {
			body := `{"jobs": [` + strings.Repeat(`{"name": "part", "command": "true"},`, 50_000) + `{"command": "sum", ` + link + `}]}`
			b := h.create(body)
			h.get(b).has(`{"n_jobs": 50001, "counts": {"Ready": 50000, "Pending": 1}}`)
			h.wantParents(b+"/jobs/50001", 1, 50_000)
		}
	})
}

// Each request fails in its second step of rows, and is then sent again through two servers at once.
func TestLargeRequestIsAllOrNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("writes many rows")
	}
	t.Parallel()
	for name, test := range map[string]func(h *harness, fail, retry func(path, body string) *reply){
		"in one step": func(h *harness, fail, retry func(path, body string) *reply) {
			fail("/batches", `{"jobs": `+largeJobs+`}`)
			h.get("/batches").lists("batches", "id", `[]`)
			b := retry("/batches", `{"jobs": `+largeJobs+`}`).has(`{"n_jobs": %d, "state": "running"}`, large).header.Get("Location")
			h.wantParents(jobPath(b, large), 1, large-1)
			h.Housekeep()
			h.wantRows("batches", 1)
			h.wantRows("jobs", large)

			h.post(b+"/cancel", nil).fresh()
			h.Housekeep()
			h.get(b).has(`{"state": "cancelled", "counts": {"Cancelled": %d}}`, large)
			h.delete(b).fresh()
			h.Housekeep()
			h.wantRows("jobs", 0)
		},
		"in an open update": func(h *harness, fail, retry func(path, body string) *reply) {
			b := h.create(`{}`)
			fail(b+"/jobs", largeJobs)
			h.get(b).has(`{"n_jobs": 0, "staged": 0}`)
			retry(b+"/jobs", largeJobs).has(`{"start_job_id": 1, "names": {"sum": "%d"}}`, large)
			h.get(b).has(`{"n_jobs": 0, "staged": %d}`, large)
			h.post(b+"/commit", nil).has(`{"n_jobs": %d}`, large)
			h.wantParents(jobPath(b, large), 1, large-1)
			h.wantRows("jobs", large)
		},
		"in a committed batch": func(h *harness, fail, retry func(path, body string) *reply) {
			b := h.create(oneJobBatch)
			fail(b+"/jobs", largeJobs)
			h.get(b).has(`{"n_jobs": 1, "staged": 0}`)
			h.get(b+"/jobs").lists("jobs", "job_id", `[1]`)
			start := int(decoded[batch.Added](retry(b+"/jobs", largeJobs)).StartJobID)
			h.wantParents(jobPath(b, start+large-1), start, start+large-2)

			// So many edges into an earlier update take several transactions too.
			added := h.post(b+"/jobs", `{"command": "true", "after": ["part", "sum"]}`).fresh()
			h.wantParents(b+"/jobs/"+added.text("start_job_id"), start, start+large-1)
			h.get(b).has(`{"n_jobs": %d, "counts": {"Pending": 2}}`, large+2)
			h.Housekeep()
			h.wantRows("jobs", large+2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dbtest.Each(t, func(t *testing.T, url string) {
				h, commits := newBreakableHarness(t, url)
				through := h.spread(2)
				test(h, func(path, body string) *reply {
					commits.failNth(3) // after the claim and the first step
					return h.key("k").post(path, body).refused(batch.CodeUnavailable)
				}, func(path, body string) *reply {
					return wantTwins(t, together(2, func(i int) *reply { return through(i).key("k").post(path, body) }))
				})
			})
		})
	}
}

func TestLargeBunchWithIDsIsRecognisedAgain(t *testing.T) {
	heavy(t, func(h *harness) {
		b, through, body := h.create(object{"n_jobs": large + 1}), h.spread(2), toJSON(numbered(2, large+1))
		wantTwins(h.t, together(2, func(i int) *reply { return through(i).post(b+"/jobs", body) }))
		h.post(b+"/jobs", numbered(large, large)).refused(batch.CodeIDConflict)
		h.post(b+"/jobs", numbered(1, 1)).fresh()
		h.post(b+"/commit", nil).has(`{"n_jobs": %d}`, large+1)
		for _, id := range []int{1, 2, large, large + 1} {
			h.get(jobPath(b, id)).has(`{"spec": {"command": "echo %d"}}`, id)
		}
	})
}
