package api_test

import (
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
)

// specOf returns a job of exactly size bytes.
func specOf(size int) string {
	const start, end = `{"command":"true","attributes":{"pad":"`, `"}}`
	return start + strings.Repeat("x", size-len(start)-len(end)) + end
}

func TestLargeAttributeComesBackWholeAndOneByteTooManyIsRefused(t *testing.T) {
	each(t, func(h *harness) {
		h.post("/batches", `{"jobs": [{"command": "true"}, `+specOf(1<<20+1)+`]}`).refused(batch.CodeInvalid, "1048577", "limit of 1048576").at("/jobs/1")
		h.wantRows("batches", 0)
		h.wantObjects(0)

		attributes := toJSON(object{"big": strings.Repeat("0123456789abcdé", 200<<10/16)})
		b := h.create(`{"attributes": ` + attributes + `, "jobs": [{"command": "true", "attributes": ` + attributes + `}, ` + specOf(1<<20) + `]}`)
		h.get(b).equals("attributes", attributes)
		h.get(b+"/jobs/1").has(`{"spec": {"attributes": %s}}`, attributes).equals("attributes", attributes)
		h.get(b+"/jobs?limit=1").has(`{"jobs": [{"attributes": %s}]}`, attributes)
		h.get(b+"/jobs/2").equals("spec", specOf(1<<20))
	})
}

func TestAnyUserCanReadTheLimitsInForce(t *testing.T) {
	h := onSQLite(t)
	h.Config.Limits.JobsPerRequest = 7
	h.restart()
	h.newUser("bob").get("/limits").is(200).has(`{"request_bytes": 33554432, "spec_bytes": 1048576, "jobs_per_request": 7,
		"edges_per_request": 2000000, "attribute_bytes": 268435456, "ids_per_batch": 100000000, "log_bytes": 67108864, "file_bytes": 68719476736}`)
	h.as("").get("/limits").refused(batch.CodeUnauthenticated)
}

func TestDefaultLimitsAreRefusedWithTheirValues(t *testing.T) {
	h := onSQLite(t)
	b := h.create(`{"n_jobs": 1}`)
	items := func(n int) string { return `"array": {"items": [{}` + strings.Repeat(",{}", n-1) + `]}` }
	for _, c := range []struct{ path, body, pointer, value string }{
		{"/batches", `{"jobs": [{"command": "x"}, {"command": "x", ` + items(1_000_000) + `}]}`, "/jobs/1/array/items", "1000000 jobs"},
		{"/batches", `{"jobs": [{"command": "x"}, {"command": "x", "array": {"count": 100000000}}]}`, "/jobs/1/array/count", "100000000 job ids"},
		{"/batches", `{"jobs": [{"name": "a", "command": "x", ` + items(2000) + `}, {"command": "x", "after": ["a"], ` + items(1001) + `}]}`,
			"/jobs/1/after", "2000000 edges"},
		{"/batches", `{"jobs": [{"command": "x", ` + items(300_000) + `, "name": "` + strings.Repeat("n", 1000) + `"}]}`, "/jobs/0/array/items", "256Mi"},
		{"/batches", `{"name": "` + strings.Repeat("n", 1<<20) + `"}`, "", "1048576"},
		{"/batches", `{"n_jobs": 100000001}`, "/n_jobs", "100000000 job ids"},
		{b + "/updates", `{"n_jobs": 100000000}`, "/n_jobs", "100000000 job ids"},
		{b + "/updates", `{"n_jobs": 9223372036854775807}`, "/n_jobs", "100000000 job ids"},
	} {
		h.post(c.path, c.body).refused(batch.CodeInvalid, c.value).at(c.pointer)
	}
	h.post("/projects", strings.Repeat(" ", 1<<20+1)).refused(batch.CodeTooLarge, "1048576")
	if !testing.Short() {
		h.post("/batches", gzipped(strings.Repeat(" ", 32<<20+1))).refused(batch.CodeTooLarge, "33554432", "32Mi")
	}
	h.wantObjects(0)
}

func TestBodyLimitCountsBytesAfterDecompression(t *testing.T) {
	h := onSQLite(t)
	const limit = 100_000
	h.Config.Limits.RequestBytes = limit
	h.restart()
	full := oneJobBatch + strings.Repeat(" ", limit-len(oneJobBatch))
	for _, send := range []func(string) any{
		func(text string) any { return text },
		func(text string) any { return gzipped(text) },
		func(text string) any { return chunked(text) },
		func(text string) any { return chunked(gzipped(text)) },
	} {
		h.post("/batches", send(full)).is(201)
		h.post("/batches", send(full+" ")).refused(batch.CodeTooLarge, "100000")
	}
	h.wantRows("batches", 4)
}

func TestBatchTakesNoIDsBeyondItsLimit(t *testing.T) {
	each(t, func(h *harness) {
		h.Config.Limits.IDsPerBatch = 3
		h.restart()
		array := func(n int) []object { return []object{{"command": "true", "array": object{"count": n}}} }
		h.post("/batches", object{"jobs": array(4)}).refused(batch.CodeInvalid, "3 job ids").at("/jobs/0/array/count")
		open := h.create(`{}`)
		h.post(open+"/jobs", array(4)).refused(batch.CodeInvalid, "3 job ids")
		h.post(open+"/jobs", numbered(3, 4)).refused(batch.CodeInvalid, "3 job ids").at("/1/job_id")
		b := h.create(object{"jobs": array(2)})
		h.post(b+"/jobs", array(2)).refused(batch.CodeInvalid, "3 job ids").at("/0/array/count")
		h.post(b+"/jobs", array(1)).has(`{"start_job_id": 3}`)
		h.post(b+"/updates", `{"n_jobs": 1}`).refused(batch.CodeInvalid, "3 job ids")
	})
}

func TestUserWhoFillsTheServerGetsA429AndOthersGetIn(t *testing.T) {
	h := onSQLite(t)
	h.Config.AdmissionWait = time.Millisecond
	h.restart()
	ann := h.newUser("ann", "default")
	caller, err := h.App.Authenticate(t.Context(), ann.token)
	h.must(err)
	hold := h.App.NewQuota(caller)
	h.must(hold.GrowTo(t.Context(), h.Config.InFlightBytes))

	ann.post("/batches", oneJobBatch).refused(batch.CodeOverloaded)
	ann.get("/batches").is(200)
	h.post("/batches", oneJobBatch).is(201)
	hold.Release()
	ann.post("/batches", oneJobBatch).is(201)
}
