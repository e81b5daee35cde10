package plan_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/plan"
)

// A fixed seed makes a run repeatable. Search further with -rapid.seed=0 -rapid.checks=100000.
func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}

type edge struct{ parent, child int64 }

type fataler interface{ Fatalf(string, ...any) }

// edgesInRows reads the graph as the database would hold it after these ranges.
func edgesInRows(t fataler, l *plan.Layout, ranges []batch.IDRange) map[edge]bool {
	edges, parents := map[edge]bool{}, map[int64]int{}
	addAll := func(dependencies []plan.Dependency) {
		for _, d := range dependencies {
			for parent := d.Parents.First; parent <= d.Parents.Last; parent++ {
				for child := range (idset.Set{d.From(ids(parent, parent)).Children}).All() {
					if edges[edge{parent, child}] || child <= parent || child < l.IDs.First || child > l.IDs.Last {
						t.Fatalf("the edge from %d to %d is repeated or impossible", parent, child)
					}
					edges[edge{parent, child}] = true
					parents[child]++
				}
			}
		}
	}
	add := func(row batch.IDRange, children plan.PackedChildren) {
		dependencies, err := children.AppendDependencies(nil, row)
		if err != nil {
			t.Fatalf("the children of %s: %v", row, err)
		}
		addAll(dependencies)
	}
	addAll(l.RangeEdges)
	next, ready := l.IDs.First, int64(0)
	for _, step := range ranges {
		for parent, packed := range l.OutsideEdges(step) {
			add(ids(parent, parent), plan.PackedChildren{Relative: packed})
		}
		for row := range l.Rows(step) {
			for id := row.IDs.First; id <= row.IDs.Last; id++ {
				if id != next || row.Parents != parents[id] {
					t.Fatalf("got %+v, want job %d with %d parents", row, next, parents[next])
				}
				if next++; row.Parents == 0 {
					ready++
				}
			}
			add(row.IDs, row.Children)
		}
	}
	if next != l.IDs.Last+1 || l.Edges != int64(len(edges)) || l.Ready() != ready {
		t.Fatalf("%s has %d edges and %d ready jobs, but its rows end before %d with %d and %d", l.IDs, l.Edges, l.Ready(), next, len(edges), ready)
	}
	return edges
}

// edgesInSpecs reads the graph as the object store would hold it.
func edgesInSpecs(t fataler, p *plan.Plan, start int64) map[edge]bool {
	edges, id := map[edge]bool{}, start
	for stored := range p.Specs() {
		parents, err := plan.UnpackParents(stored.Parents)
		if err != nil {
			t.Fatalf("the parents of %d: %v", id, err)
		}
		for i := range stored.Count {
			for parent := range idset.New(slices.Concat(parents.Shared(start), parents.Each(start, i))).All() {
				edges[edge{parent, id}] = true
			}
			id++
		}
	}
	return edges
}

// drawGraph returns specs in which each waits only for earlier ones, or for the 6 jobs that the batch holds.
func drawGraph(t *rapid.T, start int64) (specs []batch.Spec) {
	sizes := map[string]int64{"held": 3}
	for i := range rapid.IntRange(1, 8).Draw(t, "specs") {
		s := batch.Spec{Name: fmt.Sprint("n", i), Command: batch.Command{Shell: "x"}, Array: &batch.Array{Count: new(rapid.Int64Range(1, 3).Draw(t, "count"))}}
		for _, name := range slices.Sorted(maps.Keys(sizes)) {
			how := rapid.IntRange(0, 7).Draw(t, name)
			if how == 5 || how == 7 {
				s.After = append(s.After, name)
			}
			if how >= 6 && sizes[name] == s.Array.Len() {
				s.AfterEach = append(s.AfterEach, name)
			}
		}
		for range rapid.IntRange(0, 2).Draw(t, "ranges") {
			first := rapid.Int64Range(1, start-1).Draw(t, "first")
			s.ParentIDs = append(s.ParentIDs, ids(first, rapid.Int64Range(first, start-1).Draw(t, "last")))
		}
		sizes[s.Name], specs = s.Array.Len(), append(specs, s)
	}
	return specs
}

// naiveOrder takes, again and again, the first spec whose names have all been placed.
func naiveOrder(specs []batch.Spec, start int64, at map[string]batch.IDRange) (ordered []batch.Spec) {
	for left := slices.Clone(specs); len(left) > 0; {
		i := slices.IndexFunc(left, func(s batch.Spec) bool {
			return !slices.ContainsFunc(slices.Concat(s.After, s.AfterEach), func(name string) bool { return at[name].First == 0 })
		})
		at[left[i].Name] = ids(start, start+left[i].Array.Len()-1)
		start += left[i].Array.Len()
		ordered, left = append(ordered, left[i]), slices.Delete(left, i, i+1)
	}
	return ordered
}

func naiveEdges(specs []batch.Spec, at map[string]batch.IDRange) map[edge]bool {
	edges := map[edge]bool{}
	for _, s := range specs {
		for i := range s.Array.Len() {
			parents := slices.Clone(s.ParentIDs)
			for _, name := range s.After {
				parents = append(parents, at[name])
			}
			for _, name := range s.AfterEach {
				parents = append(parents, ids(at[name].First+i, at[name].First+i))
			}
			for _, r := range parents {
				for parent := r.First; parent <= r.Last; parent++ {
					edges[edge{parent, at[s.Name].First + i}] = true
				}
			}
		}
	}
	return edges
}

func TestLayoutAgreesWithANaiveComputation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const start = 7
		defer func(usual int64) { plan.MaxEdgesPerRun = usual }(plan.MaxEdgesPerRun)
		plan.MaxEdgesPerRun = rapid.Int64Range(1, 6).Draw(t, "the longest run with a row for each parent")
		at := map[string]batch.IDRange{"held": ids(2, 4)}
		specs := rapid.Permutation(drawGraph(t, start)).Draw(t, "order")
		ordered := naiveOrder(specs, start, at)
		if rapid.Bool().Draw(t, "own ids") {
			specs = ordered
			for i := range specs {
				s := &specs[i]
				s.JobID = new(at[s.Name].First)
				if rapid.Bool().Draw(t, "parent in the bunch") {
					s.ParentIDs = append(s.ParentIDs, ids(rapid.Int64Range(1, *s.JobID-1).Draw(t, "from"), *s.JobID-1))
				}
			}
		}
		body, _ := json.Marshal(specs)
		p, l, err := request{body: string(body), start: start, held: map[string]idset.Set{"held": {at["held"]}}}.plan()
		if err != nil {
			t.Fatalf("%s: %v", body, err)
		}
		for row := range l.Rows(l.IDs) {
			if r := at[row.Name]; row.IDs.First < r.First || row.IDs.Last > r.Last {
				t.Fatalf("%s: %s has the ids %s, want %s", body, row.Name, row.IDs, r)
			}
		}
		cut := rapid.Int64Range(1, l.IDs.Last).Draw(t, "cut")
		want := naiveEdges(specs, at)
		for where, got := range map[string]map[edge]bool{
			"rows":               edgesInRows(t, l, l.IDRanges),
			"rows cut elsewhere": edgesInRows(t, l, []batch.IDRange{ids(1, cut-1), ids(cut, batch.MaxJobID)}),
			"specs":              edgesInSpecs(t, p, start),
		} {
			if !maps.Equal(got, want) {
				t.Fatalf("%s: the %s have %v, want %v", body, where, got, want)
			}
		}
	})
}

func TestAnArrayIsCutOnlyWhereItsEdgesDiffer(t *testing.T) {
	const a = `"name":"a","array":{"count":9}`
	for body, want := range map[string]string{
		jobs(a): "[1-9]",
		jobs(a, `"name":"b","after_each":["a"],"array":{"count":9}`, `"after":["a","b"]`): "[1-9 10-18 19]",
		jobs(a, `"parent_ids":["3-4",9]`):                                                 "[1-2 3-4 5-8 9 10]",
		jobs(a, `"after_each":["a"],"parent_ids":[5],"array":{"count":9}`):                "[1-4 5 6-9 10-13 14 15-18]",
	} {
		_, l := request{body: body}.accepted(t)
		var rows []batch.IDRange
		for row := range l.Rows(l.IDs) {
			rows = append(rows, row.IDs)
		}
		if fmt.Sprint(rows) != want {
			t.Errorf("%s: the rows are %v, want %s", body, rows, want)
		}
		edgesInRows(t, l, l.IDRanges)
	}
}

func TestConsecutiveJobsShareTheEdgeFromALongRun(t *testing.T) {
	const both = `"parent_ids":["1-2000","3001-5000"]`
	body := jobs(both, both, both+`,"array":{"count":3}`, `"parent_ids":["1-2000"]`, both)
	_, l := request{body: body, start: 6001}.accepted(t)
	want := "[{1-2000 6001-6007 false} {3001-5000 6001-6005 false} {3001-5000 6007 false}]"
	if got := fmt.Sprint(l.RangeEdges); got != want {
		t.Errorf("the edges are %s, want %s", got, want)
	}
	edgesInRows(t, l, l.IDRanges)
}

// items is the members of an array whose elements each take a row.
func items(n int) string { return `"array":{"items":[{}` + strings.Repeat(",{}", n-1) + `]}` }

func TestIDRanges(t *testing.T) {
	var scattered []string
	for id := 1; id <= 11_000; id += 1000 {
		scattered = append(scattered, fmt.Sprintf(`"%d-%d"`, id, id+998))
	}
	for _, c := range []struct {
		name, body, ranges string
		large              bool
	}{
		{"a full range", jobs(items(10240)), "[1-10240]", false},
		{"one job more", jobs(items(10241)), "[1-10240 10241]", true},
		{"jobs that are alike", jobs(`"array":{"count":20000}`), "[1-20000]", false},
		{"a few parents", jobs(`"job_id":20000,"parent_ids":[1,"5-9"]`), "[1-9 20000]", false},
		{"many parents", jobs(`"job_id":20000,"parent_ids":[` + strings.Join(scattered, ",") + `]`), "[1-10250 10251-10999 20000]", true},
		{"a long run of parents", jobs(`"job_id":20000,"parent_ids":["1-10241"]`), "[20000]", false},
		{"long labels", jobs(`"name":"` + strings.Repeat("x", 512<<10) + `",` + items(17)), "[1-16 17]", true},
		{"a join", jobs(`"name":"a",`+items(20000), `"after":["a"]`), "[1-10240 10241-20001]", true},
	} {
		_, l := request{body: c.body}.accepted(t)
		if fmt.Sprint(l.IDRanges) != c.ranges || l.Large() != c.large {
			t.Errorf("%s: the ranges are %v and Large is %t", c.name, l.IDRanges, l.Large())
		}
		edgesInRows(t, l, l.IDRanges)
	}
}
