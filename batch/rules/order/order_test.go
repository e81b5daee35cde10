package order_test

import (
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"example.com/sheaf/batch/rules/order"
)

// graph has names of one letter, from a to h.
type graph []order.Spec

func (g graph) Len() int { return len(g) }

func (g graph) Spec(position int32) (order.Spec, error) { return g[position], nil }

func (g graph) NameID(name string) (int32, bool) { return int32(name[0] - 'a'), true }

func (g graph) nameCounts() []int32 {
	counts := make([]int32, 8)
	for _, spec := range g {
		for name := range spec.Names() {
			counts[name[0]-'a']++
		}
	}
	return counts
}

func (g graph) waitsFor(waiter, other int32) bool {
	for name := range g[other].Names() {
		if slices.Contains(g[waiter].After, name) || slices.Contains(g[waiter].AfterEach, name) {
			return true
		}
	}
	return false
}

// sortSlowly takes the earliest spec that waits for none of those left, until there is no such spec.
func (g graph) sortSlowly() (sequence, left []int32) {
	for position := range int32(len(g)) {
		left = append(left, position)
	}
	for {
		next := slices.IndexFunc(left, func(waiter int32) bool {
			return !slices.ContainsFunc(left, func(other int32) bool { return g.waitsFor(waiter, other) })
		})
		if next < 0 {
			return sequence, left
		}
		sequence = append(sequence, left[next])
		left = slices.Delete(left, next, next+1)
	}
}

func TestSortTakesTheEarliestSpecThatWaitsForNothing(t *testing.T) {
	name, nameOrNone := rapid.StringMatching("[a-h]"), rapid.StringMatching("[a-h]?")
	spec := rapid.Custom(func(t *rapid.T) order.Spec {
		return order.Spec{
			Name:         nameOrNone.Draw(t, "name"),
			ElementNames: rapid.SliceOfN(nameOrNone, 0, 2).Draw(t, "elements"),
			After:        rapid.SliceOfN(name, 0, 2).Draw(t, "after"),
			AfterEach:    rapid.SliceOfN(name, 0, 1).Draw(t, "after_each"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		g := graph(rapid.SliceOfN(spec, 1, 8).Draw(t, "specs"))
		want, left := g.sortSlowly()
		got, cycles, err := order.Sort(g, g.nameCounts())
		if err != nil || (len(cycles) > 0) != (len(left) > 0) || len(left) == 0 && !slices.Equal(got, want) {
			t.Fatalf("got %v, %v and %v; want %v, with %v in or behind cycles", got, cycles, err, want, left)
		}
	})
}

func TestEachCycleIsReportedOnceAtASpecWithinIt(t *testing.T) {
	g := graph{
		{After: []string{"a"}},
		{Name: "a", After: []string{"h", "b"}},
		{ElementNames: []string{"", "b"}, After: []string{"a"}},
		{Name: "c", AfterEach: []string{"c"}},
	}
	const detail = "makes a cycle, in which each waits for the next: "
	want := []order.Cycle{
		{Position: 1, Pointer: "/after/1", Detail: detail + `"a" → "b" → "a"`},
		{Position: 3, Pointer: "/after_each/0", Detail: detail + `"c" → "c"`},
	}
	if _, got, err := order.Sort(g, g.nameCounts()); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
}

var errUnreadable = errors.New("the disk failed")

type unreadable struct{ graph }

func (unreadable) Spec(int32) (order.Spec, error) { return order.Spec{}, errUnreadable }

func TestAnErrorOfTheGraphEndsTheSort(t *testing.T) {
	if _, _, err := order.Sort(unreadable{graph{{}}}, nil); !errors.Is(err, errUnreadable) {
		t.Errorf("got %v", err)
	}
}
