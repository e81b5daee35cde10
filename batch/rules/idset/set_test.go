package idset_test

import (
	"flag"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// A fixed seed makes a run repeatable. Search further with -rapid.seed=0 -rapid.checks=100000.
func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}

func drawRange(t *rapid.T) batch.IDRange {
	first := rapid.Int64Range(1, 50).Draw(t, "first")
	return batch.IDRange{First: first, Last: first + rapid.Int64Range(0, 9).Draw(t, "more")}
}

func drawSet(t *rapid.T) (idset.Set, map[int64]bool) {
	ranges, members := rapid.SliceOfN(rapid.Custom(drawRange), 0, 8).Draw(t, "ranges"), map[int64]bool{}
	for _, r := range ranges {
		for id := r.First; id <= r.Last; id++ {
			members[id] = true
		}
	}
	return idset.New(ranges), members
}

func TestIDSetAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		set, members := drawSet(t)
		other, inOther := drawSet(t)
		bounds, size := drawRange(t), rapid.IntRange(1, 12).Draw(t, "chunk")
		all := slices.Sorted(maps.Keys(members))
		same := func(what string, got idset.Set, keep func(id int64) bool) {
			want := slices.DeleteFunc(slices.Clone(all), func(id int64) bool { return !keep(id) })
			if !slices.Equal(slices.Collect(got.All()), want) || got.Len() != int64(len(want)) {
				t.Fatalf("%s is %s, want %v", what, got, want)
			}
			for i, r := range got {
				if r.Len() < 1 || i > 0 && r.First <= got[i-1].Last+1 {
					t.Fatalf("%s has ranges that are empty or touch: %s", what, got)
				}
			}
		}
		same("Within", set.Within(bounds), func(id int64) bool { return bounds.First <= id && id <= bounds.Last })
		same("Intersect", set.Intersect(other), func(id int64) bool { return inOther[id] })
		same("Without", set.Without(other), func(id int64) bool { return !inOther[id] })
		chunks, want := slices.Collect(set.Chunks(int64(size))), slices.Collect(slices.Chunk(all, size))
		if len(chunks) != len(want) {
			t.Fatalf("the chunks are %v, want %v", chunks, want)
		}
		for i, chunk := range chunks {
			same("a chunk", chunk, func(id int64) bool { return slices.Contains(want[i], id) })
		}
		same("the set", set, func(int64) bool { return true })
		for id := range int64(62) {
			if set.Contains(id) != members[id] {
				t.Fatalf("%s: Contains(%d) is wrong", set, id)
			}
		}
	})
}
