package client_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/e2e/sheaftest"
)

func numbered(n int, command string) (specs []string) {
	for i := range n {
		specs = append(specs, fmt.Sprintf(`{"name": "j%d", "command": %q}`, i, command))
	}
	return specs
}

func TestASmallSubmissionIsOneRequestAndKeepsItsText(t *testing.T) {
	w := idle(t)
	const spec = `{"name":"b","command":"a > b && c","after":["a"]}`
	s := client.Submission{Settings: batch.Settings{Name: "small"}, Jobs: lines(spec, `{"name": "a", "command": "true"}`), Key: "k"}
	first := got(w.Submit(t.Context(), s))(t)
	equal(t, "result", first, client.Submitted{Update: batch.Update{BatchID: 1, UpdateID: 1, StartJobID: 1, NJobs: 2}, Names: batch.Names{"a": "1", "b": "2"}})
	equal(t, "requests", w.requests, []string{"POST /batches"})
	equal(t, "spec", string(got(w.Job(t.Context(), 1, 2))(t).Spec), spec)
	first.Replayed = true
	equal(t, "repeat", got(w.Submit(t.Context(), s))(t), first)
	equal(t, "name", w.batches()[0].Name, "small")
}

func TestBunchesGoInParallelCompressedAndReportProgress(t *testing.T) {
	w := idle(t)
	var arrived atomic.Int32
	together := make(chan struct{})
	w.setFault(func(rw http.ResponseWriter, r *http.Request, pass http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/jobs") {
			if r.Header.Get("Content-Encoding") != "gzip" || r.ContentLength > 2000 {
				t.Errorf("a bunch of %d bytes is not compressed", r.ContentLength)
			}
			if arrived.Add(1) == 3 {
				close(together)
			}
			select {
			case <-together:
			case <-r.Context().Done():
			}
		}
		pass.ServeHTTP(rw, r)
	})
	ctx, cancel := context.WithTimeout(t.Context(), sheaftest.Timeout)
	defer cancel()
	var sent []int64
	got(w.Submit(ctx, client.Submission{Jobs: lines(numbered(50, strings.Repeat("x", 1000))...), BunchBytes: 11_000, Parallel: 3,
		Progress: func(p client.Progress) { equal(t, "total", p.Total, 50); sent = append(sent, p.Sent) }}))(t)
	equal(t, "progress", sent, []int64{0, 10, 20, 30, 40, 50})
	equal(t, "jobs", w.batches()[0].Counts, batch.Counts{Ready: 50})
}

func TestFaultsPointAtTheCallersJob(t *testing.T) {
	w := idle(t)
	narrow := limited(t, "jobs_per_request: 3") // so that arrays go as plain jobs
	old, oldInNarrow := w.submit(job("old")), narrow.submit(job("old"))
	const good, tooBig = `{"name": "good", "command": "true"}`, `"resources": {"cpu": 99}`
	for name, test := range map[string]struct {
		last, pointer, detail string
	}{
		"unknown field":  {`{"command": "true", "namr": "x"}`, "/namr", `did you mean "name"`},
		"no command":     {`{}`, "/command", "required"},
		"no object":      {`5`, "", "object"},
		"syntax":         {`{"command": "true",}`, "", ""},
		"two jobs":       {`{"command": "true"},{"command": "true"}`, "", ""},
		"nothing":        {``, "", ""},
		"only a server":  {`{"command": "true", ` + tooBig + `}`, "/resources/cpu", "16"},
		"after moving":   {`{"name": "first", "command": "true", ` + tooBig + `}`, "/resources/cpu", "16"},
		"unknown name":   {`{"command": "true", "after": ["good", "nobody"]}`, "/after/1", `"nobody"`},
		"cycle":          {`{"name": "first", "command": "true", "after": ["mover"]}`, "", `"first" → "mover"`},
		"lengths":        {`{"command": "true", "array": {"count": 2}, "after_each": ["mover"]}`, "/after_each/0", "same length"},
		"item":           {`{"command": "true", "array": {"items": [{"A": "a"}, {"A": "b"}, {"A": 5}, {"A": "d"}]}}`, "/array/items/2/A", "string"},
		"index":          {`{"command": "true", "array": {"items": [{}, {}, {}, {"SHEAF_ARRAY_INDEX": "1"}]}}`, "/array/items/3/SHEAF_ARRAY_INDEX", "set by the server"},
		"template":       {`{"command": "true", "array": {"items": [{}, {}, {}, {}]}, ` + tooBig + `}`, "/resources/cpu", "16"},
		"one id of many": {`{"command": "true", "job_id": 5}`, "/job_id", "on none"},
		"later parent":   {`{"command": "true", "parent_ids": [1000000]}`, "/parent_ids/0", "lower"},
	} {
		mover := `{"name": "mover", "command": "true"}`
		if strings.Contains(test.last, `"first"`) {
			mover = `{"name": "mover", "command": "true", "after": ["first"]}`
		}
		for way, s := range map[string]client.Submission{
			"one request": {}, "bunches": {BunchSpecs: 2},
			"added": {BatchID: old}, "added in bunches": {BatchID: oldInNarrow, BunchSpecs: 2},
		} {
			t.Run(name+"/"+way, func(t *testing.T) {
				w := w
				if s.BunchSpecs > 0 {
					w = narrow
				}
				s.Jobs = lines(mover, good, good, good, test.last)
				_, submitErr := w.Submit(t.Context(), s)
				_, dryErr := w.DryRun(t.Context(), s)
				for _, err := range []error{submitErr, dryErr} {
					e := refusal(t, err, batch.CodeInvalid)
					want := client.Fault{Job: 4, Origin: "line e", Pointer: test.pointer, Detail: e.Faults[0].Detail}
					if name == "cycle" {
						want.Job, want.Origin, want.Pointer = 0, "line a", "/after/0"
					}
					equal(t, "faults", e.Faults, []client.Fault{want})
					if !strings.HasPrefix(e.Error(), want.Origin+": ") || !strings.Contains(e.Error(), test.detail) {
						t.Errorf("the error %q lacks the origin or %q", err, test.detail)
					}
				}
			})
		}
	}
	for _, w := range []*world{w, narrow} {
		if left := w.batches(); len(left) != 1 || left[0].NJobs != 1 {
			t.Errorf("refusals left something behind: %+v", left)
		}
	}
}

func TestAnInterruptedSubmissionCarriesOn(t *testing.T) {
	w := idle(t)
	for _, target := range []int64{0, w.submit(job("old"))} {
		ctx, interrupt := context.WithCancel(t.Context())
		hooks := 0
		s := client.Submission{BatchID: target, Jobs: lines(numbered(20, "true")...), Key: "k", BunchSpecs: 4, Parallel: 1,
			BeforeCommit: func(context.Context, int64) error { hooks++; return nil },
			Progress: func(p client.Progress) {
				if p.Sent >= 8 {
					interrupt()
				}
			}}
		if _, err := w.Submit(ctx, s); !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v, want an interruption", err)
		}
		id := max(target, 2-target)
		if b := got(w.Batch(t.Context(), id))(t); b.Staged != 8 || b.NJobs != target {
			t.Fatalf("after the interruption: %+v", b)
		}
		wantReused := func() {
			for _, other := range [][]string{numbered(20, "false"), numbered(21, "true"), slices.Insert(numbered(20, "true")[1:], 0, `{"command": "x"}`)} {
				changed := s
				changed.Jobs, changed.Parallel = lines(other...), 5
				_, err := w.Submit(t.Context(), changed)
				refusal(t, err, batch.CodeKeyReused)
			}
		}
		wantReused()
		want := client.Submitted{Update: batch.Update{BatchID: id, UpdateID: 1 + target, StartJobID: 1 + target, NJobs: 20}}
		equal(t, "resumed", got(w.Submit(t.Context(), s))(t), want)
		want.Replayed = true
		equal(t, "repeated", got(w.Submit(t.Context(), s))(t), want)
		wantReused()
		equal(t, "calls of the hook", hooks, 1)
		equal(t, "jobs", got(w.Batch(t.Context(), id))(t).NJobs, 20+target)
	}
	equal(t, "batches", len(w.batches()), 2)
}

func TestAKeyIsForOneContentHoweverItIsSent(t *testing.T) {
	w := idle(t)
	hook := func(context.Context, int64) error { return nil }
	old := w.submit(job("old"))
	ways := []client.Submission{{}, {BeforeCommit: hook}, {BunchSpecs: 1}}
	for i, first := range ways {
		for _, first.BatchID = range []int64{0, old} {
			first.Key, first.Jobs = fmt.Sprint("key ", i), lines(numbered(3, "true")...)
			got(w.Submit(t.Context(), first))(t)
			for _, second := range ways {
				second.BatchID, second.Key, second.Jobs = first.BatchID, first.Key, lines(numbered(3, "false")...)
				_, err := w.Submit(t.Context(), second)
				refusal(t, err, batch.CodeKeyReused)
			}
		}
	}
	equal(t, "batches", len(w.batches()), 1+len(ways))
}

func TestARefusedSubmissionCanBeMendedUnderItsKey(t *testing.T) {
	w := idle(t)
	narrow := limited(t, "jobs_per_request: 2")
	for w, bunchSpecs := range map[*world]int{w: 2, narrow: 0} {
		for _, target := range []int64{0, w.submit(job("old"))} {
			s := client.Submission{BatchID: target, Key: "k", BunchSpecs: bunchSpecs, Parallel: 1, Jobs: lines(append(numbered(5, "true"), `{"command": "true", "resources": {"cpu": 99}}`)...)}
			_, err := w.Submit(t.Context(), s)
			equal(t, "origin", refusal(t, err, batch.CodeInvalid).Faults[0].Origin, "line f")
			s.Jobs = lines(numbered(7, "mended")...)
			mended := got(w.Submit(t.Context(), s))(t)
			equal(t, "jobs", mended.NJobs, 7)
			equal(t, "first id", mended.StartJobID, 1+target)
		}
	}
}

func TestAddedJobsWithIDsCanBeRepeated(t *testing.T) {
	w := idle(t)
	s := client.Submission{BatchID: w.submit(job("old")), Key: "k", BunchSpecs: 1,
		Jobs: lines(`{"job_id": 2, "command": "true", "parent_ids": [1]}`, `{"job_id": 3, "command": "true", "parent_ids": [2]}`)}
	for _, replayed := range []bool{false, true} {
		equal(t, "replayed", got(w.Submit(t.Context(), s))(t).Replayed, replayed)
	}
}

func TestFilesAreUploadedBeforeAnyJobIsVisible(t *testing.T) {
	w := running(t)
	s := client.NewBatch("").Add(client.NewJob("").Shell("cat in").Input("batch://a b/é.txt", "in")).Submission()
	failure := errors.New("no such file")
	s.BeforeCommit = func(context.Context, int64) error { return failure }
	if _, err := w.Submit(t.Context(), s); !errors.Is(err, failure) || len(w.batches()) > 0 {
		t.Fatalf("got %v and the batches %+v, want the hook's error and none", err, w.batches())
	}
	s.BeforeCommit = func(ctx context.Context, id int64) error {
		equal(t, "staged", got(w.Batch(ctx, id))(t).Staged, 1)
		_, err := w.BatchFiles(id).Put(ctx, "a b/é.txt", strings.NewReader("content"), client.PutOptions{})
		return err
	}
	id := got(w.Submit(t.Context(), s))(t).BatchID
	equal(t, "state", got(w.Wait(t.Context(), id, nil))(t).State, batch.StateSuccess)
	equal(t, "log", text(t, got(w.Log(t.Context(), id, 1, client.LogOptions{}))(t)), "content")
}

func TestNothingIsSentIfTheJobsCannotBeRead(t *testing.T) {
	w := idle(t)
	failure := errors.New("the disk failed")
	_, err := w.Submit(t.Context(), client.Submission{BunchSpecs: 1, Jobs: func(yield func(client.Job, error) bool) {
		_ = yield(client.Job{Spec: new(job("a").Spec())}, nil) && yield(client.Job{Spec: new(job("b").Spec())}, nil) && yield(client.Job{}, failure)
	}})
	if _, noJobs := w.Submit(t.Context(), client.Submission{}); !errors.Is(err, failure) || noJobs == nil || len(w.requests) > 0 {
		t.Errorf("got %v and %v, and sent %v", err, noJobs, w.requests)
	}
}

func TestJobsWithIDsCannotNameALaterOne(t *testing.T) {
	w := idle(t)
	_, err := w.Submit(t.Context(), client.Submission{BunchSpecs: 1, Jobs: lines(
		`{"job_id": 1, "name": "a", "command": "true"}`,
		`{"job_id": 2, "command": "true", "after": ["a", "b"]}`,
		`{"job_id": 3, "name": "b", "command": "true"}`)})
	want := client.Fault{Job: 1, Origin: "line b", Pointer: "/after/1", Detail: "names a job whose id is not lower than this job's"}
	equal(t, "faults", refusal(t, err, batch.CodeInvalid).Faults, []client.Fault{want})
}

func TestJobsMayBringTheirOwnIDs(t *testing.T) {
	w := idle(t)
	withIDs := func(first int) []string {
		return []string{
			fmt.Sprintf(`{"job_id": %d, "name": "a", "command": "true", "array": {"count": 2}}`, first),
			fmt.Sprintf(`{"job_id": %d, "command": "true"}`, first+2),
			fmt.Sprintf(`{"job_id": %d, "command": "true", "after": ["a"], "parent_ids": [%d]}`, first+3, first+2),
		}
	}
	for _, specs := range []int{0, 1} {
		id := got(w.Submit(t.Context(), client.Submission{Jobs: lines(withIDs(1)...), BunchSpecs: specs}))(t).BatchID
		more := client.Submission{BatchID: id, Jobs: lines(withIDs(5)...), BunchSpecs: specs}
		equal(t, "edges", got(w.DryRun(t.Context(), more))(t).NEdges, 3)
		got(w.Submit(t.Context(), more))(t)
		equal(t, "parents", got(w.Job(t.Context(), id, 8))(t).ParentIDs, []int64{1, 2, 5, 6, 7})
		_, err := w.Submit(t.Context(), more)
		equal(t, "pointer", refusal(t, err, batch.CodeInvalid).Faults[0].Pointer, "/job_id")
	}
}
