package api_test

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
)

func TestTrailSaysWhoDidWhatWhyAndWhen(t *testing.T) {
	each(t, func(h *harness) {
		ann, bob := h.newUser("ann", "lab").with("User-Agent", "pipeline/2"), h.newUser("bob", "lab").with("User-Agent", "curl/8")
		b := ann.create(`{"reason": "nightly"}`)
		ann.post(b+"/jobs", numbered(1, 2)).is(200)
		ann.post(b+"/commit?reason=ignored", `{"reason": "all there"}`).is(200)
		ann.post(b+"/jobs?reason=one+more", oneJob).is(200)
		h.Advance(time.Minute)
		bob.patch(b, `{"priority": 4, "reason": "deadline"}`).is(200)
		bob.patch(b+"/jobs/2?reason=first", `{"priority": 1}`).is(200)
		ann.do("PUT", b+"/jobs/2?reason=typo", `{"command": "true"}`).is(200)
		bob.post(b+"/jobs/3/cancel", nil).is(200)
		bob.post(b+"/cancel", `{"reason": "wrong input"}`).is(200)

		// Neither a repeat nor a refusal is an act.
		bob.post(b+"/cancel", `{"reason": "again"}`).replayed()
		bob.patch(b, `{"priority": 5}`).refused(batch.CodeWrongState)
		h.Housekeep()
		bob.post(b+"/archive?reason=done", nil).is(200)
		ann.post(b+"/rerun", `{"reason": "right after all"}`).is(200)

		const want = `{"trail": [
			{"action": "create", "user": "ann", "client": "pipeline/2", "reason": "nightly", "time": "2030-01-01T00:00:00Z"},
			{"action": "commit", "user": "ann", "reason": "all there", "job_ids": "1-2"},
			{"action": "commit", "user": "ann", "reason": "one more", "job_ids": "3"},
			{"action": "change", "user": "bob", "client": "curl/8", "reason": "deadline", "detail": "priority from 0 to 4", "time": "2030-01-01T00:01:00Z"},
			{"action": "change_job", "user": "bob", "reason": "first", "job_ids": "2"},
			{"action": "replace", "user": "ann", "reason": "typo", "job_ids": "2"},
			{"action": "cancel_job", "user": "bob", "reason": "", "job_ids": "3"},
			{"action": "cancel", "user": "bob", "reason": "wrong input"},
			{"action": "archive", "user": "bob", "reason": "done"},
			{"action": "rerun", "user": "ann", "reason": "right after all"}]}`
		h.restart()
		bob.get(b).has(want)
		bob.get(b + "/trail").has(want)
	})
}

// Small batches that arrive together may share a transaction.
func TestBatchesCreatedTogetherKeepTheirOwnReasons(t *testing.T) {
	each(t, func(h *harness) {
		for i, r := range together(12, func(i int) *reply { return h.post("/batches?reason="+toJSON(i), oneJobBatch) }) {
			h.get(r.is(201).header.Get("Location")).has(`{"trail": [{"user": "admin", "reason": "%d", "job_ids": "1"}]}`, i)
		}
	})
}

func TestLongTrailIsPagedAndTheBatchShowsItsEnds(t *testing.T) {
	each(t, func(h *harness) {
		b, serials := h.create(oneJobBatch), []int{1}
		for priority := 1; priority <= 54; priority++ {
			h.patch(b, object{"priority": priority}).is(200)
			serials = append(serials, priority+1)
		}
		if got := h.pages(b+"/trail?limit=25", "trail", "serial"); got != toJSON([][]int{serials[:25], serials[25:50], serials[50:]}) {
			h.t.Errorf("the pages are %s", got)
		}
		h.get(b).lists("trail", "serial", toJSON(append([]int{1}, serials[5:]...)))
	})
}

func TestTrailKeepsHostileTextAsData(t *testing.T) {
	each(t, func(h *harness) {
		reasons := []string{"'); DROP TABLE trail; --", "<script>\x00\r\n\ndata: x\x1b[2J\\", strings.Repeat("😀", 1000), strings.Repeat("<", 1000)}
		for _, reason := range reasons {
			h.get(h.create(object{"reason": reason})).lists("trail", "reason", toJSON([]string{reason}))
			h.post(h.create(`{}`)+"/cancel?reason="+url.QueryEscape(reason), nil).lists("trail", "reason", toJSON([]string{"", reason}))
		}
		b, long := h.create(oneJobBatch), strings.Repeat("x", 1001)
		h.post(b+"/cancel", object{"reason": long}).refused(batch.CodeInvalid, "1000").at("/reason")
		h.post(b+"/cancel?reason="+long, nil).refused(batch.CodeInvalid, "1000")
		h.post(b+"/cancel?reason=%FF", nil).refused(batch.CodeInvalid, "UTF-8")
		h.with("User-Agent", "\xff"+long).post(b+"/cancel", nil).fresh().has(`{"trail": [{}, {"client": "\ufffd%s"}]}`, long[:199])
	})
}
