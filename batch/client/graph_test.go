package client_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/batch/rules/decode"
)

// randomGraph has shared names, arrays, elements named by their items, and edges in both directions.
// It also uses the names in older, and names some jobs after them.
func randomGraph(random *rand.Rand, older ...string) *client.BatchBuilder {
	const length = 4
	var jobs []*client.JobBuilder
	var arrays []string
	names := slices.Clone(older)
	for level := range 7 {
		name, size := fmt.Sprint("n", level), batch.Quantity(fmt.Sprint(1+random.IntN(2)))
		link := func(j *client.JobBuilder) *client.JobBuilder {
			for range random.IntN(3) * min(1, len(names)) {
				j.After(names[random.IntN(len(names))])
			}
			return j.CPU(size)
		}
		switch kind := random.IntN(4); kind {
		case 0:
			for range 1 + random.IntN(3) {
				jobs = append(jobs, link(job(name)))
			}
		case 1:
			jobs = append(jobs, link(job("")).Items(map[string]string{"name": name}, nil, map[string]string{"name": name}))
		default:
			array := link(job(name)).Output("out", "batch://${SHEAF_ARRAY_INDEX}")
			if array.Count(length); kind == 3 {
				array.With(func(s *batch.Spec) { s.Array = nil }).Items(slices.Repeat([]map[string]string{{"S": name}}, length)...)
			}
			if len(arrays) > 0 {
				array.AfterEach(arrays[random.IntN(len(arrays))])
			}
			jobs, arrays = append(jobs, array), append(arrays, name)
		}
		names = append(names, name)
	}
	random.Shuffle(len(jobs), func(i, j int) { jobs[i], jobs[j] = jobs[j], jobs[i] })
	return client.NewBatch("").Add(jobs...)
}

func blankItems(n int) []map[string]string { return make([]map[string]string, n) }

// describe has all that matters of each job, whatever way it was sent.
func (w *world) describe(t *testing.T, batchID int64) (jobs []string) {
	for _, summary := range all(t, w.Jobs(t.Context(), batchID, batch.JobQuery{})) {
		j := got(w.Job(t.Context(), batchID, summary.JobID))(t)
		spec := got(decode.Spec(j.Spec))(t)
		slices.SortFunc(spec.Env, func(a, b batch.Var) int { return strings.Compare(a.Name, b.Name) })
		jobs = append(jobs, fmt.Sprintln(j.JobID, j.Name, j.State, j.Attributes, j.ParentIDs, j.Granted.Shape, spec.Env, spec.OutputFiles))
	}
	return jobs
}

// The server's handling of one request is the oracle for the SDK's of many.
func TestBunchesGiveTheSameBatchAsOneRequest(t *testing.T) {
	roomy := idle(t)
	cutters := []*world{roomy, limited(t, "jobs_per_request: 4"), limited(t, "edges_per_request: 10")}
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random, adding := rand.New(rand.NewPCG(seed, 0)), seed%2 == 1
			var older []string
			if adding {
				older = []string{"old"}
			}
			whole := randomGraph(random, older...).Submission()
			cut := whole
			w := cutters[seed%3]
			if w == roomy || seed >= 6 {
				cut.BunchSpecs = 1 + random.IntN(4)
			}
			if adding {
				old := []*client.JobBuilder{job("old"), job("n0"), job("n1"), job("n2")}
				whole.BatchID, cut.BatchID = roomy.submit(old...), w.submit(old...)
			}
			wantDry, gotDry := got(roomy.DryRun(t.Context(), whole))(t), got(w.DryRun(t.Context(), cut))(t)
			for _, dry := range []*batch.DryRun{&wantDry, &gotDry} {
				dry.Names, dry.Estimate = nil, nil
				slices.SortFunc(dry.Sizes, func(a, b batch.Size) int { return int(a.CoresMcpu - b.CoresMcpu) })
			}
			// In bunches, a dry run leaves out the edges to older jobs that share a name with new ones.
			if adding && gotDry.NEdges < wantDry.NEdges {
				wantDry.NEdges = gotDry.NEdges
			}
			equal(t, "dry run", gotDry, wantDry)
			want := roomy.describe(t, got(roomy.Submit(t.Context(), whole))(t).BatchID)
			equal(t, "jobs", w.describe(t, got(w.Submit(t.Context(), cut))(t).BatchID), want)
		})
	}
}

func TestASubmissionKeepsWithinAServersLimits(t *testing.T) {
	t.Parallel()
	w := limited(t, "request_bytes: 1Mi, spec_bytes: 64Ki, jobs_per_request: 500, edges_per_request: 700, attribute_bytes: 1Mi")
	sheet := job("align").After("a", "b")
	for i := range 400 {
		sheet.Items(map[string]string{"S": fmt.Sprint(i), "PAD": strings.Repeat("x", 3000)})
	}
	s := client.NewBatch("").Add(job("sort").Count(400).AfterEach("align"), sheet, job("a"), job("b"), job("many").Count(1200)).Key("k").Submission()
	result := got(w.Submit(t.Context(), s))(t)
	equal(t, "jobs", result.NJobs, 2002)
	equal(t, "the last sort's parent", got(w.Job(t.Context(), result.BatchID, 802))(t).ParentIDs, []int64{402})
	equal(t, "the length of an array by count", got(w.Job(t.Context(), result.BatchID, 2002))(t).Array.Count, 1200)
	if spec := got(w.Job(t.Context(), result.BatchID, 402))(t).Spec; !strings.Contains(string(spec), `"SHEAF_ARRAY_INDEX":"399"`) {
		t.Errorf("the last element has lost its index: %s", spec)
	}
	equal(t, "a repeat", got(w.Submit(t.Context(), s))(t), client.Submitted{Update: result.Update, Replayed: true})

	// Here the first refusal is not a 413, but of too many items. The array by count is one job.
	items := job("items")
	for i := range 501 {
		items.Items(map[string]string{"S": fmt.Sprint(i)})
	}
	for i, array := range []*client.JobBuilder{items, job("count").Count(501)} {
		for _, target := range []int64{0, result.BatchID} {
			s := client.NewBatch("").Add(array).Key(fmt.Sprint(i, target)).Submission()
			s.BatchID = target
			first := got(w.Submit(t.Context(), s))(t)
			equal(t, "jobs", first.NJobs, 501)
			equal(t, "a repeat", got(w.Submit(t.Context(), s))(t), client.Submitted{Update: first.Update, Names: first.Names, Replayed: true})
			equal(t, "it went as one request", first.Names != nil, array != items)
		}
	}

	// No cutting helps one job that is over a limit.
	_, err := w.Submit(t.Context(), client.NewBatch("").Add(job("part").Items(blankItems(701)...), job("gather").After("part")).Submission())
	if f := refusal(t, err, batch.CodeInvalid).Faults[0]; f.Job != 1 || !strings.Contains(f.Detail, "700 edges") {
		t.Errorf("got %+v", f)
	}
	equal(t, "batches", len(w.batches()), 3)
}

func TestBunchesAreCutByTheLimitsThatTheServerTells(t *testing.T) {
	t.Parallel()
	w := limited(t, "request_bytes: 1Mi, spec_bytes: 64Ki, jobs_per_request: 500, edges_per_request: 700, attribute_bytes: 1Mi")
	var refusals atomic.Int32
	w.setFault(func(rw http.ResponseWriter, r *http.Request, pass http.Handler) {
		reply := httptest.NewRecorder()
		pass.ServeHTTP(reply, r)
		if reply.Code >= http.StatusBadRequest {
			refusals.Add(1)
		}
		rw.WriteHeader(reply.Code)
		_, _ = rw.Write(reply.Body.Bytes())
	})
	b := client.NewBatch("").Add(job("a"), job("b"), job("many").Count(1200), job("edges").Items(blankItems(400)...).After("a", "b"))
	for range 100 {
		b.Add(job("long").Attribute("pad", strings.Repeat("x", 50_000)))
	}
	equal(t, "jobs", got(w.Submit(t.Context(), b.Submission()))(t).NJobs, 1702)
	equal(t, "refusals", refusals.Load(), 0)
	equal(t, "reads of the limits", w.seen("GET /limits"), 1)
}

// The SDK cannot count the edges to jobs that the batch already has.
func TestABunchThatIsOverALimitAfterAllIsSplit(t *testing.T) {
	t.Parallel()
	w := limited(t, "edges_per_request: 10")
	s := client.NewBatch("").Add(job("a").After("old"), job("b").After("old"), job("c").Items(blankItems(2)...).After("old")).Key("k").Submission()
	s.BatchID = w.submit(job("old").Count(6))
	got(w.Submit(t.Context(), s))(t)
	equal(t, "parents", got(w.Job(t.Context(), s.BatchID, 10))(t).ParentIDs, []int64{1, 2, 3, 4, 5, 6})
}

// The server sees that a request conflicts with what is stored before it sees that it has too many edges.
func TestASubmissionThatWasCutForItsEdgesCanBeRepeated(t *testing.T) {
	t.Parallel()
	w := limited(t, "edges_per_request: 10")
	old := w.submit(job("old").Count(6))
	for _, target := range []int64{0, old} {
		submission := func(command string) client.Submission {
			b := client.NewBatch("").Key(fmt.Sprint("key ", target))
			if target == 0 {
				b.Add(job("old").Items(blankItems(6)...))
			}
			s := b.Add(job("a").After("old"), job("b").After("old"), job("c").Shell(command).Items(blankItems(2)...).After("old")).Submission()
			s.BatchID = target
			return s
		}
		first := got(w.Submit(t.Context(), submission("true")))(t)
		want := client.Submitted{Update: first.Update, Replayed: true}
		equal(t, "a repeat", got(w.Submit(t.Context(), submission("true")))(t), want)
		_, err := w.Submit(t.Context(), submission("false"))
		refusal(t, err, batch.CodeKeyReused)
	}
	equal(t, "jobs", got(w.Batch(t.Context(), old))(t).NJobs, 10)
	equal(t, "batches", len(w.batches()), 2)
}

func TestASubmissionPassesAProxyThatBoundsBodies(t *testing.T) {
	w := idle(t)
	w.setFault(func(rw http.ResponseWriter, r *http.Request, pass http.Handler) {
		if r.ContentLength > 1000 {
			rw.WriteHeader(http.StatusRequestEntityTooLarge)
		} else {
			pass.ServeHTTP(rw, r)
		}
	})
	random, b := rand.New(rand.NewPCG(1, 2)), client.NewBatch("")
	for range 300 {
		b.Add(job(fmt.Sprint(random.Uint64())))
	}
	s := b.Submission()
	s.BunchSpecs = 100
	id := got(w.Submit(t.Context(), s))(t).BatchID
	equal(t, "jobs", got(w.Batch(t.Context(), id))(t).NJobs, 300)
	equal(t, "requests", w.seen("POST /batches/1/jobs"), 3*(1+4))
}

func TestLongArraysByCountAreSentWhole(t *testing.T) {
	w := idle(t)
	const n = 10_000_000
	s := client.NewBatch("").Add(
		job("sum").After("second").Input("batch://b/*.txt", "in"),
		job("second").Count(n).AfterEach("first").Input("batch://a/${SHEAF_ARRAY_INDEX}.txt", "in").Output("o", "batch://b/${SHEAF_ARRAY_INDEX}.txt"),
		job("first").Count(n).Output("o", "batch://a/${SHEAF_ARRAY_INDEX}.txt"),
	).Submission()
	for _, s.BunchSpecs = range []int{0, 1} {
		dry := got(w.DryRun(t.Context(), s))(t)
		equal(t, "jobs, edges and ready jobs", []int64{dry.NJobs, dry.NEdges, dry.NReady}, []int64{2*n + 1, 2 * n, n})
		id := got(w.Submit(t.Context(), s))(t).BatchID
		equal(t, "bunches", w.seen(fmt.Sprintf("POST /batches/%d/jobs", id)), 3*s.BunchSpecs)
		equal(t, "an element's parents", got(w.Job(t.Context(), id, 2*n))(t).ParentIDs, []int64{n})
		sum := got(w.Job(t.Context(), id, 2*n+1))(t)
		equal(t, "the last job's parents", sum.ParentRanges, []batch.IDRange{{First: n + 1, Last: 2 * n}})
		equal(t, "the list of them", sum.ParentIDs, nil)
	}
}

func TestPathsThatAreTooManyToCompareAreRefusedBeforeTheCommit(t *testing.T) {
	w := idle(t)
	const n = 10_000_000
	s := client.NewBatch("").Add(
		job("first").Count(n).Output("o", "batch://s${SHEAF_ARRAY_INDEX}.txt"),
		job("second").Count(n).AfterEach("first").Input("batch://s${SHEAF_ARRAY_INDEX}*", "in/"),
	).Submission()
	_, dryErr := w.DryRun(t.Context(), s)
	_, err := w.Submit(t.Context(), s)
	for _, err := range []error{dryErr, err} {
		fault := refusal(t, err, batch.CodeInvalid).Faults[0]
		if fault.Job != 1 || fault.Pointer != "/input_files/0/from" || !strings.Contains(fault.Detail, "past the limit") {
			t.Errorf("got %+v", fault)
		}
	}
	equal(t, "batches", len(w.batches()), 0)
}

func TestAJobsParentsAreReadAsRanges(t *testing.T) {
	w := idle(t)
	const n = 100_000
	id := w.submit(job("first").Count(n), job("sum").After("first"))
	var replyBytes atomic.Int64
	w.setFault(func(out http.ResponseWriter, r *http.Request, pass http.Handler) {
		reply := httptest.NewRecorder()
		pass.ServeHTTP(reply, r)
		replyBytes.Add(int64(reply.Body.Len()))
		out.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(out)
	})
	for _, sum := range []batch.Job{
		got(w.Job(t.Context(), id, n+1))(t),
		got(w.ChangeJob(t.Context(), id, n+1, batch.JobChange{Priority: new(1)}))(t),
		got(w.Replace(t.Context(), id, n+1, func(*batch.Spec) error { return nil }))(t),
		got(w.CancelJob(t.Context(), id, n+1))(t),
	} {
		equal(t, "the number of parents", len(sum.ParentIDs), n)
		equal(t, "the last parent", sum.ParentIDs[n-1], n)
	}
	if size := replyBytes.Load(); size == 0 || size > 10_000 {
		t.Errorf("the replies took %d bytes", size)
	}
}

// As ranges, the ids of every other job would not fit in a spec.
func TestAJobFollowsVeryManyScatteredJobs(t *testing.T) {
	t.Parallel()
	const pairs = 25_000
	w := limited(t, "spec_bytes: 100Ki")
	b := client.NewBatch("").Add(job("gather").After("odd"))
	for range pairs {
		b.Add(job("even"), job("odd").Env("PAD", strings.Repeat("x", 200)))
	}
	id := got(w.Submit(t.Context(), b.Submission()))(t).BatchID
	gather := got(w.Job(t.Context(), id, 2*pairs+1))(t)
	if parents := gather.ParentIDs; gather.Name != "gather" || len(parents) != pairs || parents[0] != 2 || parents[pairs-1] != 2*pairs {
		t.Errorf("%s has %d parents", gather.Name, len(parents))
	}
}

// The worst case: each job has a name of its own, and waits for the one on the next line.
func TestMemoryDoesNotGrowWithTheJobsText(t *testing.T) {
	sheaftest.SkipIfShort(t)
	const n, mostPerJob = 100_000, 60
	w := newWorld(t, sheaftest.NewEnv(t), "--executor", "none")
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	padding, before, held := strings.Repeat("x", 100), live(), int64(0)
	dry := got(w.DryRun(t.Context(), client.Submission{
		Jobs: func(yield func(client.Job, error) bool) {
			for i := 0; i < n; i++ {
				j := job(fmt.Sprint(padding, i))
				if i+1 < n {
					j.After(fmt.Sprint(padding, i+1))
				}
				if !yield(client.Job{Spec: new(j.Spec()), Origin: fmt.Sprint(padding, i)}, nil) {
					return
				}
			}
		},
		Progress: func(p client.Progress) {
			if p.Total > 0 && p.Sent == 0 {
				held = live() - before
			}
		},
	}))(t)
	equal(t, "jobs, edges and ready jobs", []int64{dry.NJobs, dry.NEdges, dry.NReady}, []int64{n, n - 1, 1})
	if most := int64(n*mostPerJob + 6<<20); held > most {
		t.Errorf("%d jobs hold %d bytes, want at most %d", n, held, most)
	}
}
