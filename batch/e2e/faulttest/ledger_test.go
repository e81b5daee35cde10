package faulttest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

// bunch describes one request's jobs, each of which differs from every other job in the test.
type bunch struct {
	tag      string
	start, n int64
	withIDs  bool
	parent   int64 // if set, every other job waits for it
}

func (b bunch) name(i int64) string { return fmt.Sprintf("%s-%d", b.tag, i) }

func (b bunch) waits(i int64) bool { return b.parent != 0 && i%2 == 0 }

func (b bunch) spec(i int64) string {
	spec := fmt.Sprintf(`{"name":%q,"command":"echo %[1]s"`, b.name(i))
	if b.withIDs {
		spec += fmt.Sprintf(`,"job_id":%d`, b.start+i)
	}
	if b.waits(i) {
		spec += fmt.Sprintf(`,"parent_ids":[%d]`, b.parent)
	}
	return spec + "}"
}

func (b bunch) json() string {
	specs := make([]string, b.n)
	for i := range b.n {
		specs[i] = b.spec(i)
	}
	return "[" + strings.Join(specs, ",") + "]"
}

// ledger is what the servers have acknowledged.
type ledger struct {
	mu      sync.Mutex
	batches map[int64]*record
}

type record struct {
	name    string
	bunches []bunch
}

func (l *ledger) addBatch(t *testing.T, id int64, name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if other := l.batches[id]; other != nil && !t.Failed() {
		t.Errorf("%s and %s were both given the id %d", other.name, name, id)
	}
	l.batches[id] = &record{name: name}
}

func (l *ledger) addBunch(batchID int64, b bunch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.batches[batchID].bunches = append(l.batches[batchID].bunches, b)
}

// verify requires that the server shows all that is in the ledger and nothing else, and returns
// the number of jobs.
func (l *ledger) verify(t *testing.T, c *sheaftest.Client) (jobs int64) {
	t.Helper()
	listed := 0
	for cursor := new(""); cursor != nil; {
		page := sheaftest.Get[batch.BatchPage](c, "/batches?limit=1000&cursor=%s", *cursor)
		for _, got := range page.Batches {
			want := l.batches[got.ID]
			if want == nil || want.name != got.Name {
				t.Fatalf("batch %d (%s) was never acknowledged", got.ID, got.Name)
			}
			counts := want.verifyJobs(t, c, got.ID)
			if got.State != batch.StateRunning || got.Counts != counts || got.NJobs != counts.Total() || got.Staged != 0 {
				t.Fatalf("got the batch %+v, want it running with %+v and nothing staged", got, counts)
			}
			jobs += got.NJobs
		}
		listed, cursor = listed+len(page.Batches), page.Next
	}
	if listed != len(l.batches) {
		t.Fatalf("%d batches were acknowledged and %d are listed", len(l.batches), listed)
	}
	return jobs
}

func (r *record) verifyJobs(t *testing.T, c *sheaftest.Client, batchID int64) (counts batch.Counts) {
	t.Helper()
	var jobs []batch.JobSummary
	for cursor := new(""); cursor != nil; {
		page := sheaftest.Get[batch.JobPage](c, "/batches/%d/jobs?limit=1000&cursor=%s", batchID, *cursor)
		jobs, cursor = append(jobs, page.Jobs...), page.Next
	}
	slices.SortFunc(r.bunches, func(a, b bunch) int { return cmp.Compare(a.start, b.start) })
	for _, b := range r.bunches {
		for i := range b.n {
			id, state := b.start+i, batch.Ready
			if b.waits(i) {
				state = batch.Pending
			}
			*counts.Of(state)++
			if len(jobs) == 0 || jobs[0].JobID != id || jobs[0].Name != b.name(i) || jobs[0].State != state {
				t.Fatalf("batch %d: want job %d, %s and %s, but the list goes on with %+v", batchID, id, b.name(i), state, jobs[:min(1, len(jobs))])
			}
			jobs = jobs[1:]
			// A spec takes a request of its own, and a large bunch has ten thousand.
			if b.n >= largeJobs && !*everySpec && i%251 != 0 && i != b.n-1 {
				continue
			}
			if got := sheaftest.Get[batch.Job](c, "/batches/%d/jobs/%d", batchID, id); string(got.Spec) != b.spec(i) {
				t.Fatalf("batch %d, job %d: got the spec %s, want %s", batchID, id, got.Spec, b.spec(i))
			}
		}
	}
	if len(jobs) > 0 {
		t.Fatalf("batch %d has %d jobs that were never acknowledged, from %+v", batchID, len(jobs), jobs[0])
	}
	return counts
}
