package api_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
)

// spread returns clients for one server, where twins take turns in the process, or for several,
// where only the database can tell them apart.
func (h *harness) spread(n int) func(i int) client {
	servers := []*server{h.server}
	for len(servers) < n {
		servers = append(servers, h.startServer())
	}
	return func(i int) client { return h.via(servers[i%n]) }
}

// wantTwins wants one request to have done the work and the others to replay it.
func wantTwins(t *testing.T, replies []*reply) *reply {
	t.Helper()
	first := replies[max(0, slices.IndexFunc(replies, func(r *reply) bool { return !r.isReplay() }))].fresh()
	for _, r := range replies {
		if r != first {
			r.replays(first)
		}
	}
	return first
}

func TestParallelCreatesWithOneKeyMakeOneBatch(t *testing.T) {
	each(t, func(h *harness) {
		batches := 0
		for _, servers := range []int{1, 2} {
			through := h.spread(servers)
			for _, body := range []string{`{"jobs": [{"name": "a", "command": "true"}]}`, `{"n_jobs": 3}`} {
				batches++
				wantTwins(h.t, together(20, func(i int) *reply { return through(i).key(fmt.Sprint(batches)).post("/batches", body) })).is(201)
				h.wantRows("batches", batches)
			}
		}
		h.wantRows("jobs", 2)
	})
}

func TestParallelUpdatesGetIDsThatDoNotOverlap(t *testing.T) {
	each(t, func(h *harness) {
		for _, servers := range []int{1, 2} {
			b, through := h.create(oneJobBatch), h.spread(servers)
			var updates []batch.Update
			for i, r := range together(20, func(i int) *reply {
				return through(i).key(fmt.Sprint(i)).post(b+"/updates", object{"n_jobs": i + 1})
			}) {
				updates = append(updates, decoded[batch.Update](r.is(201).fresh().has(`{"n_jobs": %d}`, i+1)))
			}
			slices.SortFunc(updates, func(a, b batch.Update) int { return cmp.Compare(a.UpdateID, b.UpdateID) })
			next := int64(2)
			for i, u := range updates {
				if u.UpdateID != int64(i+2) || u.StartJobID != next {
					h.t.Fatalf("the updates do not follow each other: %+v", updates)
				}
				next += u.NJobs
			}
		}
	})
}

func TestTwinsOnTwoServersWriteOnce(t *testing.T) {
	each(t, func(h *harness) {
		through := h.spread(2)
		twins := func(key, path string, body any) *reply {
			h.t.Helper()
			return wantTwins(h.t, together(10, func(i int) *reply {
				if key == "" {
					return through(i).post(path, body)
				}
				return through(i).key(key).post(path, body)
			}))
		}
		b := h.create(`{}`)
		twins("", b+"/jobs", numbered(3, 4))
		twins("", b+"/jobs", numbered(1, 2))
		twins("", b+"/commit", nil).has(`{"n_jobs": 4}`)
		twins("append", b+"/jobs", oneJob).has(`{"update_id": 2, "start_job_id": 5}`)
		twins("update", b+"/updates", `{"n_jobs": 1}`).has(`{"update_id": 3, "start_job_id": 6}`)
		twins("fill", b+"/jobs?update=3", oneJob).has(`{"start_job_id": 6}`)
		twins("", b+"/updates/3/commit", nil)
		h.get(b).has(`{"n_jobs": 6, "staged": 0}`)
		h.wantRows("jobs", 6)

		twins("project", "/projects", `{"name": "lab"}`)
		twins("user", "/users", `{"name": "ann"}`)
		twins("token", "/users/ann/tokens", nil)
		h.wantRows("tokens", 2)
	})
}

func TestEveryWriteCanBeSentTwice(t *testing.T) {
	each(t, func(h *harness) {
		var earlier []func()
		// write repeats every write so far, so each is seen before and after each commit and restart.
		write := func(c client, path string, body any) *reply {
			h.t.Helper()
			first := c.post(path, body).fresh()
			earlier = append(earlier, func() { c.post(path, body).replays(first) })
			puts := h.store.puts.Load()
			for range 2 {
				h.Advance(time.Second)
				for _, repeat := range earlier {
					repeat()
				}
				h.restart()
			}
			if h.store.puts.Load() != puts {
				h.t.Errorf("a replay wrote an object after %v", first)
			}
			return first
		}
		write(h.key("one step"), "/batches", `{"name": "n", "jobs": [{"name": "a", "command": "true"}, {"command": "true", "after": ["a"]}]}`)
		b := write(h.key("open"), "/batches", `{"n_jobs": 2}`).header.Get("Location")
		write(h.client, b+"/jobs", numbered(1, 2))
		write(h.client, b+"/commit", nil)
		write(h.key("update"), b+"/updates", `{"n_jobs": 1}`)
		write(h.key("staged"), b+"/jobs?update=2", `{"name": "c", "command": "true"}`).has(`{"names": {"c": "3"}}`)
		write(h.client, b+"/updates/2/commit", `{"n_jobs": 1}`)
		write(h.key("appended"), b+"/jobs", `{"command": "true", "after": ["c"]}`).has(`{"start_job_id": 4}`)
		write(h.key("project"), "/projects", `{"name": "lab"}`)
		write(h.key("user"), "/users", `{"name": "ann"}`)
		write(h.key("token"), "/users/ann/tokens", nil)
		write(h.client, b+"/cancel", nil).has(`{"n_jobs": 4}`)
		h.wantRows("jobs", 6)

		deleted := h.delete(b).fresh()
		h.delete(b).replays(deleted)
		h.Housekeep()
		h.restart()
		h.delete(b).replays(deleted)
	})
}

func TestSameKeyOrIDsWithOtherContentConflict(t *testing.T) {
	each(t, func(h *harness) {
		changed := numbered(1, 2)
		changed[1]["command"] = "echo other"

		b := h.key("k").create(object{"jobs": numbered(1, 2)})
		h.key("k").post("/batches", object{"jobs": changed}).refused(batch.CodeKeyReused)
		h.key("k").post("/batches", object{"jobs": numbered(1, 2), "name": "other"}).refused(batch.CodeKeyReused)
		h.wantNumbered(b, 2)

		b = h.create(`{}`)
		h.key("k").post(b+"/jobs", numbered(1, 2)).fresh()
		h.key("k").post(b+"/jobs", changed).refused(batch.CodeKeyReused)
		h.key("k").post(b+"/jobs", numbered(3, 4)).refused(batch.CodeKeyReused)
		h.post(b+"/jobs", changed).refused(batch.CodeIDConflict, "1-2")
		h.post(b+"/commit", `{"n_jobs": 2}`).fresh()
		h.key("k").post(b+"/jobs", changed).refused(batch.CodeKeyReused)
		h.post(b+"/jobs", changed).refused(batch.CodeUpdateCommitted)
		h.wantNumbered(b, 2)

		h.key("k").post(b+"/updates", `{"n_jobs": 1}`).fresh()
		h.key("k").post(b+"/updates", `{"n_jobs": 2}`).refused(batch.CodeKeyReused)
		h.wantRows("batches", 2)
		h.wantObjects(2)
	})
}

func TestReplayIgnoresTheBodysForm(t *testing.T) {
	h := onSQLite(t)
	b := h.create(`{}`)
	first := h.key("k").post(b+"/jobs", `[{"command":"a"},{"command":"b"}]`).fresh()
	h.key("k").post(b+"/jobs", gzipped("{ \"command\": \"a\" }\r\n{\"command\": \"b\"}\r\n")).replays(first)
}

func TestKeysBelongToAUserAndAPath(t *testing.T) {
	each(t, func(h *harness) {
		ann := h.newUser("ann", "default")
		one, other := h.key("k").create(oneJobBatch), ann.key("k").create(oneJobBatch)
		third := h.key("K").create(oneJobBatch)
		if one == other || one == third {
			h.t.Errorf("the batches are %s, %s and %s", one, other, third)
		}
		h.key("k").post(one+"/jobs", oneJob).fresh()
		h.key("k").post(third+"/jobs", oneJob).fresh()

		// With neither key nor ids, a request is new.
		h.post(one+"/jobs", oneJob).fresh().has(`{"start_job_id": 3}`)
		h.post(one+"/jobs", oneJob).fresh().has(`{"start_job_id": 4}`)

		// A refusal is not remembered, and a key ends with its batch.
		h.key("new").post("/batches", `{"jobs": [{}]}`).refused(batch.CodeInvalid)
		h.key("new").post("/batches", oneJobBatch).fresh()
		h.delete(one).is(204)
		h.key("k").post("/batches", oneJobBatch).fresh()
	})
}

func TestReplayOutlivesTheGrantsAndPoolsOfTheFirstRequest(t *testing.T) {
	h := onSQLite(t)
	h.put("/projects/default/secrets/db").is(200)
	const body = `{"jobs": [{"name": "a", "command": "true", "secrets": ["db"], "resources": {"pool": "highmem"}}]}`
	first := h.key("k").post("/batches", body).fresh()
	h.delete("/projects/default/secrets/db").is(200)
	h.Config.Pools = h.Config.Pools[:1]
	h.restart()
	h.key("k").post("/batches", body).replays(first)
}

func TestRepeatOfASmallBatchLeavesNoObjectAndNeedsNoStore(t *testing.T) {
	h := onSQLite(t)
	first := h.key("k").post("/batches", oneJobBatch).fresh()
	h.key("k").post("/batches", oneJobBatch).replays(first)
	h.store.failPut.Store(true)
	h.key("k").post("/batches", oneJobBatch).replays(first)
	h.wantObjects(1)
}

func TestUnusableKeysAreRefused(t *testing.T) {
	h := onSQLite(t)
	for _, c := range []client{h.key(""), h.key(strings.Repeat("k", 256)), h.key("a").key("b")} {
		c.post("/batches", `{}`).refused(batch.CodeInvalid, "Idempotency-Key", "255")
	}
	h.key(strings.Repeat("k", 255)).post("/batches", `{}`).fresh()
}
