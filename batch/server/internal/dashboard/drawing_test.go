package dashboard

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/outline"
	"example.com/sheaf/batch/rules/query"
	"example.com/sheaf/batch/server/internal/api"
)

func TestAnyGraphIsDrawnLeftToRightWithNoNodeOnAnother(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := &outline.Outline{}
		n := rapid.IntRange(1, 30).Draw(t, "nodes")
		for i := range int64(n) {
			o.Nodes = append(o.Nodes, outline.Node{Label: rapid.String().Draw(t, "name"), IDs: idset.Set{{First: i + 1, Last: i + 1}}})
		}
		for _, pair := range rapid.SliceOfDistinct(rapid.IntRange(0, n*n-1), rapid.ID).Draw(t, "edges") {
			if pair/n != pair%n {
				o.Edges = append(o.Edges, outline.Edge{From: pair / n, To: pair % n})
			}
		}
		d := draw(o, nil, 1)
		for i, a := range d.Nodes {
			if a.Width == 0 || a.X+a.Width > d.Width || a.Y < 0 || a.Y+d.NodeHeight > d.Height {
				t.Fatalf("node %d is outside the drawing", i)
			}
			for _, b := range d.Nodes[:i] {
				if a.X < b.X+b.Width && b.X < a.X+a.Width && a.Y < b.Y+d.NodeHeight && b.Y < a.Y+d.NodeHeight {
					t.Fatalf("node %d lies on another", i)
				}
			}
		}
		children := map[int][]int{}
		for _, e := range d.Edges {
			if children[e.From] = append(children[e.From], e.To); !e.Backward && d.Nodes[e.From].X >= d.Nodes[e.To].X {
				t.Fatalf("the edge %v does not run to the right", e.Edge)
			}
		}
		for _, e := range o.Edges {
			reached := map[int]bool{}
			for next := []int{e.From}; len(next) > 0; next = next[1:] {
				if !reached[next[0]] {
					reached[next[0]], next = true, append(next, children[next[0]]...)
				}
			}
			if !reached[e.To] {
				t.Fatalf("no drawn path stands for the edge %v", e)
			}
		}
	})
}

func TestLabelsAndFigures(t *testing.T) {
	family := func(label string) outline.Node {
		return outline.Node{Label: label, Family: true, IDs: idset.Set{{First: 5, Last: 9}}}
	}
	for _, c := range [][2]string{
		{shortLabel(family("mProject_ID*")), "mProject"},
		{shortLabel(family("NFCORE_RNASEQ.RNASEQ.ALIGN_STAR.STAR_ALIGN_*")), "STAR_ALIGN"},
		{shortLabel(family("chr*-merge")), "chr*-merge"},
		{shortLabel(outline.Node{Label: strings.Repeat("é", 30)}), strings.Repeat("é", 11) + "…" + strings.Repeat("é", 10)},
		{linkTo(7, family("chr*-merge-*")), "/ui/batches/7?cursor=4&q=-merge-#jobs"},
		{count(1234567), "1,234,567"},
		{cores(1234500), "1,234.5"},
		{size(8 << 30), "8 GiB"},
		{size(1234567), "1.2 MB"},
		{size(999), "999 B"},
		{size(972 << 10), "972.0 KiB"},
		{size(20000<<20 + 1<<10), "19.5 GiB"},
		{money(1234.567), "1,234.57"},
		{money(0.001), "<0.01"},
		{duration(3725 * time.Second), "1 h 2 min"},
		{commandLine(batch.Command{Argv: []string{"echo", "it's", "", "a=b"}}), `echo 'it'\''s' '' a=b`},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}

func TestTheChartEndsWithTheRun(t *testing.T) {
	at := func(seconds int64, c batch.Counts) batch.Event {
		return batch.Event{Serial: seconds + 1, Time: time.Unix(seconds, 0), State: lifecycle.Batch{FirstUpdate: lifecycle.UpdateCommitted, Counts: c}.State(), Counts: c}
	}
	done := batch.Counts{Success: 1, Failed: 1}
	events := []batch.Event{at(0, batch.Counts{Ready: 2}), at(10, batch.Counts{Running: 2}), at(50, batch.Counts{Running: 1, Success: 1}), at(100, done), at(9000, done)}
	c := plot(events, false)
	got := fmt.Sprintf("%s, %s, %s, %s, %d", c.Running, c.Finished, c.Failed, c.Length, c.SampleOf)
	if want := "M0 100H99V0.0H495V50.0H990V100.0H1000V100, M0 100H495V50.0H990V0.0H1000V100, M0 100H990V50.0H1000V100, 1 min 40 s, 9001"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if plot(events[:1], true) != nil {
		t.Error("there is a chart though nothing has run")
	}
}

func TestFailuresAreGroupedByExitCodeAndReason(t *testing.T) {
	exit := func(code int) query.Failure {
		return query.Failure{Result: lifecycle.Result{Outcome: batch.OutcomeExited, ExitCode: &code}}
	}
	platform := func(message string) query.Failure {
		return query.Failure{Result: lifecycle.Result{Outcome: batch.OutcomeError, Message: message}}
	}
	memory := query.Failure{Result: lifecycle.Result{Outcome: batch.OutcomeOutOfMemory, ExitCode: new(137)}}
	var got []string
	for _, g := range groupFailures([]query.Failure{exit(1), memory, exit(2), exit(2), exit(2), exit(2), exit(2),
		platform("no image: a"), platform("no image: b"), platform("no secret: c")}, batch.Counts{}).Groups {
		got = append(got, fmt.Sprintf("%s %d+%d", g.Reason, len(g.Jobs), g.More))
	}
	if want := "[Exit code 2 4+1 Error 2+0 Exit code 1 1+0 Out of memory, exit code 137 1+0 Error 1+0]"; fmt.Sprint(got) != want {
		t.Errorf("got  %v\nwant %s", got, want)
	}
}

func TestTheReferenceHasEveryOperationWithItsReplies(t *testing.T) {
	var doc struct{ Paths map[string]map[string]any }
	r, err := readReference(api.OpenAPI())
	if err != nil || yaml.Unmarshal(api.OpenAPI(), &doc) != nil {
		t.Fatal(err)
	}
	shown := map[string]bool{}
	for _, group := range r.Groups {
		for _, op := range group.Value {
			shown[op.Method+" "+op.Path] = len(op.Responses) > 0
			for status, reply := range op.Responses {
				if reply.Description == "" {
					t.Errorf("%s %s: the reply %s has no description", op.Method, op.Path, status)
				}
			}
		}
	}
	for path, methods := range doc.Paths {
		for method, value := range methods {
			if _, isOperation := value.(map[string]any); isOperation && !shown[strings.ToUpper(method)+" "+path] {
				t.Errorf("%s %s is not shown", method, path)
			}
		}
	}
}
