// Package idset holds sets of job ids as sorted ranges, so that a million ids in a row cost no more than one.
package idset

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"example.com/sheaf/batch"
)

// Set is a set of job ids. Its ranges ascend, and neither overlap nor touch.
type Set []batch.IDRange

// New returns the union of the ranges, reusing their slice.
func New(ranges []batch.IDRange) Set {
	slices.SortFunc(ranges, func(a, b batch.IDRange) int { return cmp.Compare(a.First, b.First) })
	set := Set(ranges[:0])
	for _, r := range ranges {
		set = set.Append(r)
	}
	return set
}

// Append adds a range that starts no lower than the set's last range does.
func (s Set) Append(r batch.IDRange) Set {
	if n := len(s); n > 0 && r.First <= s[n-1].Last+1 {
		s[n-1].Last = max(s[n-1].Last, r.Last)
		return s
	}
	return append(s, r)
}

// Len is the number of ids in the set.
func (s Set) Len() (n int64) {
	for _, r := range s {
		n += r.Len()
	}
	return n
}

// from drops the ranges that end below id.
func (s Set) from(id int64) Set {
	i, _ := slices.BinarySearchFunc(s, id, func(r batch.IDRange, id int64) int { return cmp.Compare(r.Last, id) })
	return s[i:]
}

// Contains reports whether id is in the set.
func (s Set) Contains(id int64) bool {
	s = s.from(id)
	return len(s) > 0 && s[0].First <= id
}

// Within returns the ids of the set that lie in bounds.
func (s Set) Within(bounds batch.IDRange) (inside Set) {
	for _, r := range s.from(bounds.First) {
		r = (batch.IDRange{First: max(r.First, bounds.First), Last: min(r.Last, bounds.Last)})
		if r.Len() <= 0 {
			break
		}
		inside = append(inside, r)
	}
	return inside
}

// Intersect returns the ids of the set that are also in other.
func (s Set) Intersect(other Set) Set { return s.Without(s.Without(other)) }

// Without returns the ids of the set that are not in other.
func (s Set) Without(other Set) (rest Set) {
	for _, r := range s {
		for _, cut := range other.Within(r) {
			if cut.First > r.First {
				rest = append(rest, batch.IDRange{First: r.First, Last: cut.First - 1})
			}
			r.First = cut.Last + 1
		}
		if r.Len() > 0 {
			rest = append(rest, r)
		}
	}
	return rest
}

// All yields the ids in ascending order.
func (s Set) All() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for _, r := range s {
			for id := r.First; id <= r.Last; id++ {
				if !yield(id) {
					return
				}
			}
		}
	}
}

// Chunks yields the set in ascending pieces of at most n ids.
func (s Set) Chunks(n int64) iter.Seq[Set] {
	return func(yield func(Set) bool) {
		var chunk Set
		room := n
		for _, r := range s {
			for r.Len() > 0 {
				taken := min(room, r.Len())
				chunk = append(chunk, batch.IDRange{First: r.First, Last: r.First + taken - 1})
				r.First += taken
				room -= taken
				if room == 0 {
					if !yield(chunk) {
						return
					}
					chunk, room = nil, n
				}
			}
		}
		if len(chunk) > 0 {
			yield(chunk)
		}
	}
}

// String writes the set as "1,3-4".
func (s Set) String() string {
	parts := make([]string, len(s))
	for i, r := range s {
		parts[i] = r.String()
	}
	return strings.Join(parts, ",")
}
