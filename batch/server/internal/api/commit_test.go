package api_test

import (
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
)

func TestAnEmptyUpdateNeedsItsCount(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{}`)
		h.post(b+"/commit", nil).refused(batch.CodeCountRequired, "no jobs", `{"n_jobs": 0}`)
		h.get(b).has(`{"state": "open"}`)
		first := h.post(b+"/commit", `{"n_jobs": 0}`).fresh()
		h.post(b+"/commit", nil).replays(first)

		h.post(h.create(`{"n_jobs": 0}`)+"/commit", nil).fresh()
	})
}

func TestACommitAfterARefusedBunchNeedsItsCount(t *testing.T) {
	each(t, func(h *harness) {
		h.Config.Limits.RequestBytes = 1000
		h.restart()
		var batches []string
		for _, refusal := range []struct {
			by   client
			body string
			code batch.Code
		}{
			{h.client, `[{"comand": "true"}]`, batch.CodeInvalid},
			{h.client, `[{"command": `, batch.CodeMalformedBody},
			{h.client, bunchOf(`"after": ["nothing"]`), batch.CodeInvalid},
			{h.client, bunchOf(`"name": "` + strings.Repeat("x", 1000) + `"`), batch.CodeTooLarge},
			{h.with("Content-Encoding", "br"), oneJob, batch.CodeBadEncoding},
			{h.key("first"), bunchOf(align), batch.CodeKeyReused},
		} {
			b := h.create(`{}`)
			h.key("first").post(b+"/jobs", oneJob).fresh()
			refusal.by.post(b+"/jobs", refusal.body).refused(refusal.code)
			h.post(b+"/jobs", oneJob).fresh()
			batches = append(batches, b)
		}
		h.restart()
		h.post(batches[0]+"/commit", nil).refused(batch.CodeCountRequired, "/0/comand")
		for _, b := range batches {
			h.post(b+"/commit", nil).refused(batch.CodeCountRequired, "was refused", "2 jobs")
			h.post(b+"/commit", `{"n_jobs": 3}`).refused(batch.CodeMissingJobs)
			h.post(b+"/commit", `{"n_jobs": 2}`).fresh()
		}

		counted := h.create(`{"n_jobs": 1}`)
		h.post(counted+"/jobs", `[{}]`).refused(batch.CodeInvalid)
		h.post(counted+"/jobs", oneJob).fresh()
		h.post(counted+"/commit", nil).fresh()
	})
}

func TestRefusalsThatDoNotHoldUpACommit(t *testing.T) {
	each(t, func(h *harness) {
		h.Config.AdmissionWait = time.Millisecond
		h.restart()
		ann, bob := h.newUser("ann", "lab"), h.newUser("bob", "lab")
		b := ann.create(`{}`)
		ann.post(b+"/jobs?dry_run=true", `[{}]`).refused(batch.CodeInvalid)
		ann.with("Content-Encoding", "br").post(b+"/jobs?dry_run=true", oneJob).refused(batch.CodeBadEncoding)
		ann.post(b+"/jobs?update=2", oneJob).refused(batch.CodeNotFound)
		bob.post(b+"/jobs", `[{}]`).refused(batch.CodeForbidden)
		bob.with("Content-Encoding", "br").post(b+"/jobs", oneJob).refused(batch.CodeBadEncoding)
		h.store.failPut.Store(true)
		ann.post(b+"/jobs", oneJob).refused(batch.CodeUnavailable)
		caller, err := h.App.Authenticate(t.Context(), ann.token)
		h.must(err)
		hold := h.App.NewQuota(caller)
		h.must(hold.GrowTo(t.Context(), h.Config.InFlightBytes))
		ann.post(b+"/jobs", oneJob).refused(batch.CodeOverloaded)
		hold.Release()

		first := ann.key("k").post(b+"/jobs", oneJob).fresh()
		ann.key("k").post(b+"/jobs", oneJob).replays(first)
		ann.post(b+"/commit", nil).fresh()
	})
}
