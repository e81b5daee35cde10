package outline

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// graph describes jobs by their ids, so that millions cost nothing. It counts the jobs that are read.
type graph struct {
	ids      idset.Set
	name     func(id int64) string
	children func(id int64) idset.Set
	state    func(id int64) batch.JobState
	read     int
}

func ids(first, last int64) idset.Set { return idset.Set{{First: first, Last: last}} }

func (g *graph) outline(t *testing.T) *Outline {
	t.Helper()
	o, err := Read(g.ids, func(wanted idset.Set) (jobs []Job, whole bool, _ error) {
		for id := range wanted.All() {
			if g.read++; !g.ids.Contains(id) {
				t.Fatalf("job %d was read, and does not exist", id)
			}
			job := Job{ID: id, Name: g.name(id)}
			if g.children != nil {
				job.Children = g.children(id)
			}
			jobs = append(jobs, job)
		}
		return jobs, true, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if o.size() != g.ids.Len() {
		t.Fatalf("the nodes hold %d jobs of %d", o.size(), g.ids.Len())
	}
	return o
}

func (g *graph) In(state batch.JobState, limit int) (seen []JobStatus, _ error) {
	for id := range g.ids.All() {
		if g.state(id) == state && len(seen) < limit {
			seen = append(seen, JobStatus{id, g.name(id), state})
		}
	}
	g.read += len(seen)
	return seen, nil
}

func (g *graph) Of(wanted idset.Set) (seen []JobStatus, _ error) {
	for id := range wanted.All() {
		seen = append(seen, JobStatus{id, g.name(id), g.state(id)})
	}
	g.read += len(seen)
	return seen, nil
}

func (g *graph) tally(t *testing.T, o *Outline) []Tally {
	t.Helper()
	var total batch.Counts
	for id := range g.ids.All() {
		*total.Of(g.state(id))++
	}
	tallies, err := o.Tally(total, g)
	if err != nil {
		t.Fatal(err)
	}
	return tallies
}

func wantOutline(t *testing.T, o *Outline, want string) {
	t.Helper()
	var parts []string
	for _, n := range o.Nodes {
		parts = append(parts, fmt.Sprintf("%s=%d%s", n.Label, n.IDs.Len(), map[bool]string{true: " chained"}[n.Chained]))
	}
	for _, e := range o.Edges {
		parts = append(parts, fmt.Sprintf("%d>%d", e.From, e.To))
	}
	if got := strings.Join(parts, "; "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// pipeline is one index, n aligns, a check, a call for each align, and one merge.
func pipeline(n int64) *graph {
	return &graph{ids: ids(1, 2*n+3), name: func(id int64) string {
		switch {
		case id == 1:
			return "index"
		case id <= n+1:
			return fmt.Sprintf("align_ID%07d", id)
		case id == n+2:
			return "check"
		case id <= 2*n+2:
			return "call"
		}
		return "merge"
	}, children: func(id int64) idset.Set {
		switch {
		case id == 1:
			return ids(2, n+2)
		case id <= n+1:
			return ids(id+n+1, id+n+1)
		case id <= 2*n+2:
			return ids(2*n+3, 2*n+3)
		}
		return nil
	}}
}

func TestAPipelineFoldsAlikeAtAnySize(t *testing.T) {
	for _, n := range []int64{50, 2498, 2499, 500_000, 49_000_000} {
		g := pipeline(n)
		o := g.outline(t)
		wantOutline(t, o, fmt.Sprintf("index=1; align_ID*=%d; check=1; call=%[1]d; merge=1; 0>1; 0>2; 1>3; 2>4; 3>4", n))
		if large := g.ids.Len() > ExactJobs; o.Sampled != large || o.Rough || large && g.read > 500 {
			t.Errorf("at %d: sampled %t, rough %t, %d jobs read", n, o.Sampled, o.Rough, g.read)
		}
	}
}

func TestOneJobInsideALongRunIsFoundThroughItsParents(t *testing.T) {
	const middle = 333_333
	g := &graph{ids: ids(1, 1_000_000), name: func(id int64) string { return map[bool]string{true: "barrier", false: "work"}[id == middle] },
		children: func(id int64) idset.Set { return ids(middle, middle).Without(ids(1, id)) }}
	wantOutline(t, g.outline(t), "work=999999; barrier=1; 0>1")
}

func TestIDsThatAreNotCommittedAreLeftOut(t *testing.T) {
	g := pipeline(100_000)
	g.ids = g.ids.Without(ids(50_002, 125_002))
	wantOutline(t, g.outline(t), "index=1; align_ID*=50000; call=75000; merge=1; 0>1; 1>2; 2>3")
}

func TestInterleavedNamesAreEstimatedAndSaidToBe(t *testing.T) {
	steps := []string{"report", "fetch", "trim", "align"}
	g := &graph{ids: ids(1, 100_000), name: func(id int64) string { return fmt.Sprint(steps[id%4], "-", id/4) },
		children: func(id int64) idset.Set { return map[bool]idset.Set{true: ids(id+1, id+1)}[id%4 != 0] },
		state: func(id int64) batch.JobState {
			return map[bool]batch.JobState{true: batch.Failed, false: batch.Success}[id == 70_002]
		}}
	o := g.outline(t)
	if !o.Rough || len(o.Nodes) != 4 || len(o.Edges) != 3 || g.read > 500 {
		t.Fatalf("rough %t, %d nodes, edges %v, %d jobs read", o.Rough, len(o.Nodes), o.Edges, g.read)
	}
	for i, tally := range g.tally(t, o) {
		if n := o.Nodes[i]; math.Abs(float64(n.IDs.Len()-25_000)) > 10_000 || !tally.Estimated || (tally.Failed == 1) != (n.Label == "trim-*") {
			t.Errorf("%s has %d jobs: %+v", n.Label, n.IDs.Len(), tally)
		}
	}
}

func TestNamesFoldNoFurtherThanTheyMust(t *testing.T) {
	letters := func(id int64) string { return fmt.Sprintf("%c%c", 'a'+id/26, 'a'+id%26) }
	for _, c := range []struct {
		n    int64
		name func(int64) string
		want string
	}{
		{3, func(id int64) string { return fmt.Sprint("step", id) }, "step1=1; step2=1; step3=1"},
		{100, func(id int64) string { return fmt.Sprintf("chr%d-shard-%03d", id%22, id) }, "chr*-shard-*=100"},
		{100, func(id int64) string {
			return fmt.Sprint("pass-", map[bool]int64{true: 1 + id/26, false: id}[id <= 50])
		}, "pass-1=25; pass-2=25; pass-*=50"},
		{200, func(id int64) string { return []string{"align ", "call "}[id/101] + letters(id) }, "align *=100; call *=100"},
		{0, nil, ""},
	} {
		wantOutline(t, (&graph{ids: ids(1, c.n).Within(batch.IDRange{First: 1, Last: c.n}), name: c.name}).outline(t), c.want)
	}
	o := (&graph{ids: ids(1, 600), name: letters}).outline(t)
	if last := o.Nodes[len(o.Nodes)-1]; len(o.Nodes) > MaxNodes || last.Label != Others {
		t.Errorf("names with nothing in common gave %d nodes, the last %s", len(o.Nodes), last.Label)
	}
}

func TestUnnamedJobsFoldByDepth(t *testing.T) {
	g := pipeline(10)
	g.name = func(int64) string { return "" }
	wantOutline(t, g.outline(t), "unnamed, step 1=1; unnamed, step 2=11; unnamed, step 3=10; unnamed, step 4=1; 0>1; 1>2; 1>3; 2>3")
}

func TestAChainOfOneNameIsOneNode(t *testing.T) {
	g := &graph{ids: ids(1, 1_000_000), name: func(id int64) string { return fmt.Sprintf("job-%06d", id) },
		children: func(id int64) idset.Set { return ids(id+1, id+1) }}
	wantOutline(t, g.outline(t), "job-*=1000000 chained")
}

// halfway has half of the aligns done, one failed and three running.
func halfway(n int64) *graph {
	g := pipeline(n)
	g.state = func(id int64) batch.JobState {
		switch {
		case id == n/3:
			return batch.Failed
		case id <= n/2+1:
			return batch.Success
		case id <= n/2+4:
			return batch.Running
		case id <= n+2:
			return batch.Ready
		}
		return batch.Pending
	}
	return g
}

func TestASmallBatchIsCountedExactly(t *testing.T) {
	g := halfway(2000)
	want := []Tally{{Counts: batch.Counts{Success: 1}}, {Counts: batch.Counts{Success: 999, Failed: 1, Running: 3, Ready: 997}},
		{Counts: batch.Counts{Ready: 1}}, {Counts: batch.Counts{Pending: 2000}}, {Counts: batch.Counts{Pending: 1}}}
	if got := g.tally(t, g.outline(t)); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestALargeBatchKeepsItsRareStatesAndEstimatesTheRest(t *testing.T) {
	g := halfway(100_000)
	o := g.outline(t)
	g.read = 0
	got := g.tally(t, o)
	if align := got[1]; align.Failed != 1 || align.Running != 3 || align.Total() != 100_000 || math.Abs(float64(align.Success-50_000)) > 2500 || !align.Estimated {
		t.Errorf("align: %+v", align)
	}
	if got[3].Pending != 100_000 || got[4] != (Tally{Counts: batch.Counts{Pending: 1}}) || g.read > 500 {
		t.Errorf("call: %+v, merge: %+v, %d jobs read", got[3], got[4], g.read)
	}

	g.state = func(id int64) batch.JobState {
		return map[bool]batch.JobState{true: batch.Failed, false: batch.Success}[id == 150_000]
	}
	if call := g.tally(t, o)[3]; call != (Tally{Counts: batch.Counts{Success: 99_999, Failed: 1}}) {
		t.Errorf("with one common state: %+v", call)
	}
}
