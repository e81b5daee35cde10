package api_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/db/dbtest"
)

// raced models an open batch with one staged job, to find what serial orders of requests would give.
type raced struct {
	withIDs                       bool
	committed, cancelled, deleted bool
	staged, jobs                  int
}

func (m *raced) apply(request string) string {
	switch {
	case m.deleted:
		return string(batch.CodeNotFound)
	case request == "delete":
		m.deleted = true
		return "ok"
	case request == "cancel":
		m.cancelled = true
		return "ok"
	case request == "bunch" && m.committed && m.withIDs:
		return string(batch.CodeUpdateCommitted)
	case m.cancelled:
		return string(batch.CodeBatchCancelled)
	case request == "commit":
		m.committed, m.jobs = true, m.staged
		return fmt.Sprintf("update 1 of %d", m.staged)
	case m.committed:
		m.jobs++
		return "update 2 of 1"
	}
	m.staged++
	return "update 1 of 1"
}

// serialEndings adds what each order of the requests left would answer, with the jobs at the end.
func (m raced) serialEndings(left []string, answers map[string]string, into map[string]bool) {
	if len(left) == 0 {
		answers["end"] = fmt.Sprint(m.jobs, " jobs")
		if m.deleted {
			answers["end"] = string(batch.CodeNotFound)
		}
		into[fmt.Sprint(answers)] = true
	}
	for i, request := range left {
		next := m
		answers[request] = next.apply(request)
		next.serialEndings(slices.Delete(slices.Clone(left), i, i+1), answers, into)
	}
}

func answerOf(r *reply) string {
	switch {
	case r.status >= 400:
		return r.text("code")
	case r.status == 204 || r.member("cancel_requested") == true:
		return "ok"
	}
	return fmt.Sprintf("update %s of %s", r.text("update_id"), r.text("n_jobs"))
}

// race goes through two servers, while a third does the chores that the requests leave.
func race(h *harness, rounds int, requests ...string) {
	if testing.Short() || !dbtest.IsMySQL(h.DatabaseURL) {
		rounds /= 5
	}
	through, janitor := h.spread(2), h.startServer()
	for round := range rounds {
		model := raced{withIDs: round%2 == 0, staged: 1}
		first, second := any(oneJob), any(oneJob)
		if model.withIDs {
			first, second = numbered(1, 1), numbered(2, 2)
		}
		b := h.create(`{}`)
		h.post(b+"/jobs", first).fresh()
		replies := together(len(requests)+1, func(i int) *reply {
			time.Sleep(rand.N(5 * time.Millisecond)) // or the shortest request would always win
			switch {
			case i == len(requests):
				if err := janitor.Housekeeper.RunBackgroundTasks(h.t.Context()); err != nil {
					h.t.Error(err)
				}
				return nil
			case requests[i] == "delete":
				return through(i).delete(b)
			case requests[i] == "bunch":
				return through(i).post(b+"/jobs", second)
			}
			return through(i).post(b+"/"+requests[i], nil)
		})
		answers := map[string]string{}
		for i, request := range requests {
			answers[request] = answerOf(replies[i])
		}
		if end := h.get(b); end.status == 200 {
			answers["end"] = end.has(`{"staged": 0}`).text("n_jobs") + " jobs"
		} else {
			answers["end"] = end.text("code")
		}
		serial := map[string]bool{}
		model.serialEndings(requests, map[string]string{}, serial)
		if !serial[fmt.Sprint(answers)] {
			h.t.Fatalf("round %d ended as\n%v\nbut serial orders give\n%s", round, answers, strings.Join(slices.Sorted(maps.Keys(serial)), "\n"))
		}
	}
	h.Housekeep()
}

func TestRaceOfCancelCommitDeleteAndBunchEndsAsASerialOrder(t *testing.T) {
	each(t, func(h *harness) {
		race(h, 200, "cancel", "commit", "delete", "bunch")
		for _, table := range []string{"batches", "updates", "bunches", "jobs", "staging_counters", "batch_counters", "chores"} {
			h.wantRows(table, 0)
		}
	})
}

// Without the delete, what the race left can be seen.
func TestRaceOfCancelCommitAndBunchKeepsTheAcknowledgedJobs(t *testing.T) {
	each(t, func(h *harness) { race(h, 50, "cancel", "commit", "bunch") })
}

func TestParallelBunchesGetIDsOfTheirOwn(t *testing.T) {
	each(t, func(h *harness) {
		through := h.spread(2)
		for _, b := range []string{h.create(`{}`), h.create(oneJobBatch)} {
			replies := together(12, func(i int) *reply {
				return through(i).post(b+"/jobs", fmt.Sprintf(`[{"name": "a%[1]d", "command": "echo %[1]d"}, {"command": "true", "after": ["a%[1]d"]}]`, i))
			})
			h.post(b+"/commit", nil).is(200)
			for i, r := range replies {
				id := int(decoded[batch.Added](r.fresh()).StartJobID)
				r.equals("names", fmt.Sprintf(`{"a%d": "%d"}`, i, id))
				h.get(jobPath(b, id)).has(`{"spec": {"command": "echo %d"}}`, i)
				h.get(jobPath(b, id+1)).has(`{"parent_ids": [%d]}`, id)
			}
		}
	})
}

func TestOfParallelBunchesThatOverlapOneIsKept(t *testing.T) {
	each(t, func(h *harness) {
		through, b := h.spread(2), h.create(`{}`)
		h.post(b+"/jobs", numbered(100, 100)).fresh()
		kept := 0
		for _, r := range together(8, func(i int) *reply { return through(i).post(b+"/jobs", numbered(1+i, 10+i)) }) {
			if r.status == 200 {
				kept++
			} else {
				r.refused(batch.CodeIDConflict)
			}
		}
		if kept != 1 {
			h.t.Errorf("%d bunches were kept", kept)
		}
		h.get(b).has(`{"staged": 11}`)
	})
}
