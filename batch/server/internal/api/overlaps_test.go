package api_test

import (
	"fmt"
	"testing"

	"example.com/sheaf/batch"
)

const (
	writesPart = `"name": "part", "output_files": [{"from": "a.txt", "to": "batch://parts/a.txt"}]`
	readsParts = `"name": "merge", "input_files": [{"from": "batch://parts/", "to": "parts"}]`
	writesRows = `"name": "rows", "array": {"items": [{"s": "b"}, {"s": "a"}]},
		"output_files": [{"from": "a.txt", "to": "batch://parts/${s}.txt"}]`
	readsRows = `"name": "use", "array": {"items": [{"s": "b"}, {"s": "a"}]},
		"input_files": [{"from": "batch://parts/${s}.txt", "to": "a.txt"}]`
	readsKept = `"input_files": [{"from": "batch://jobs/1", "to": "kept"}]`
	fromHail  = `"annotations": {"hail": "{}"}, `
	noFiles   = `"name": "between"`
)

// staged opens a batch and sends each job, or array, as a bunch of its own.
func (h *harness) staged(jobs ...string) string {
	b := h.create(`{}`)
	for _, job := range jobs {
		h.post(b+"/jobs", bunchOf(job)).fresh()
	}
	return b
}

func TestACommitRefusesUnorderedJobsThatShareAPath(t *testing.T) {
	each(t, func(h *harness) {
		for want, jobs := range map[string][]string{
			`job 2 ("merge"), at /input_files/0/from: reads "batch://parts", but does not wait for job 1 ("part")`: {
				writesPart, readsParts},
			`does not wait for job 3 ("part")`:                         {readsParts, noFiles, writesPart},
			`writes "batch://parts/a.txt", and so does job 1 ("part")`: {writesPart, writesPart},
			`jobs 2-3 ("rows"), at /array/items/1: writes`:             {writesPart, writesRows},
			`does not wait for job 1 ("between")`:                      {noFiles, readsKept},
		} {
			b := h.staged(jobs...)
			h.post(b+"/commit", nil).refused(batch.CodeInvalid, want, "delete the batch")
			h.get(b).has(`{"state": "open", "n_jobs": 0}`)
		}
	})
}

func TestACommitAcceptsOrderedJobsThatShareAPath(t *testing.T) {
	each(t, func(h *harness) {
		for _, jobs := range [][]string{
			{writesPart, readsParts + `, "after": ["part"]`},
			{writesPart, writesPart + `, "parent_ids": [1]`},
			{writesPart, noFiles + `, "after": ["part"]`, readsParts + `, "after": ["between"]`},
			{writesRows, readsRows + `, "after_each": ["rows"]`},
			{noFiles, readsKept + `, "parent_ids": [1]`},
			{`"output_files": []`, readsKept},
			{fromHail + writesPart, writesPart},
		} {
			h.post(h.staged(jobs...)+"/commit", nil).fresh()
		}
	})
}

func TestSharedPathsAreFoundWhateverTheOrderOfBunches(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{"jobs": ` + oneJob + `}`)
		send := func(update int, jobs ...string) *reply {
			start := decoded[batch.Update](h.post(b+"/updates", `{"n_jobs": 2}`)).StartJobID
			together(len(jobs), func(i int) *reply {
				job := fmt.Sprintf(`"job_id": %d, %s`, start+int64(i), jobs[i])
				return h.post(fmt.Sprintf("%s/jobs?update=%d", b, update), bunchOf(job))
			})
			return h.post(fmt.Sprintf("%s/updates/%d/commit", b, update), nil)
		}
		send(2, writesPart, readsParts).refused(batch.CodeInvalid, `job 3 ("merge")`, `job 2 ("part")`, "in a new update")
		send(3, writesPart, readsParts+`, "parent_ids": [4]`).fresh()
		h.get(b).has(`{"n_jobs": 3}`)
	})
}

func TestABunchThatArrivesDuringACommitIsCompared(t *testing.T) {
	each(t, func(h *harness) {
		b := h.staged(writesPart, noFiles)
		h.store.beforeNextRead.Store(new(func() { h.post(b+"/jobs", bunchOf(readsParts)).fresh() }))
		h.post(b+"/commit", nil).refused(batch.CodeInvalid, `job 3 ("merge")`)
	})
}

func TestACommitReadsNoSpecsUnlessBunchesMayShareAPath(t *testing.T) {
	each(t, func(h *harness) {
		oneBunch := h.create(`{}`)
		h.post(oneBunch+"/jobs", bunchOf(writesPart, readsParts+`, "after": ["part"]`)).fresh()
		batches := []string{oneBunch, h.staged(noFiles, noFiles), h.staged(readsParts, readsParts)}
		h.store.beforeNextRead.Store(new(func() { h.t.Error("a commit read the store") }))
		for _, b := range batches {
			h.post(b+"/commit", nil).fresh()
		}
		h.store.beforeNextRead.Store(nil)
	})
}
