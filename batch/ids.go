package batch

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
)

// MaxJobID is the highest id that can be stored. Limits.IDsPerBatch is usually lower.
const MaxJobID = math.MaxInt32

// IDRange is the job ids from First to Last, both included. Its JSON form is 7 or "1-50000".
type IDRange struct{ First, Last int64 }

// ParseIDRange reads "7" or "1-50000".
func ParseIDRange(text string) (IDRange, error) {
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	a, errFirst := strconv.ParseUint(strings.TrimSpace(first), 10, 63)
	b, errLast := strconv.ParseUint(strings.TrimSpace(last), 10, 63)
	switch {
	case errFirst != nil || errLast != nil:
		return IDRange{}, fmt.Errorf(`%s is not a job id or a range such as "1-50"; names go in "after"`, Quote(text))
	case a == 0:
		return IDRange{}, fmt.Errorf("%s is out of range: job ids start at 1", Quote(text))
	case a > b:
		return IDRange{}, fmt.Errorf(`the range %s runs backwards; write "%d-%d"`, Quote(text), b, a)
	case b > MaxJobID:
		return IDRange{}, fmt.Errorf("%s is out of range: no job id exceeds %d", Quote(text), MaxJobID)
	}
	return IDRange{int64(a), int64(b)}, nil
}

// Len is the number of ids in the range.
func (r IDRange) Len() int64 { return r.Last - r.First + 1 }

func (r IDRange) String() string {
	if r.First == r.Last {
		return strconv.FormatInt(r.First, 10)
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

// MarshalJSON writes a single id as a number and a longer range as a string.
func (r IDRange) MarshalJSON() ([]byte, error) {
	if r.First == r.Last {
		return []byte(r.String()), nil
	}
	return []byte(`"` + r.String() + `"`), nil
}

// IDSet is a set of job ids. Its ranges ascend, and neither overlap nor touch.
type IDSet []IDRange

// NewIDSet returns the union of the ranges, reusing their slice.
func NewIDSet(ranges []IDRange) IDSet {
	slices.SortFunc(ranges, func(a, b IDRange) int { return cmp.Compare(a.First, b.First) })
	set := IDSet(ranges[:0])
	for _, r := range ranges {
		set = set.Append(r)
	}
	return set
}

// Append adds a range that starts no lower than the set's last range does.
func (s IDSet) Append(r IDRange) IDSet {
	if n := len(s); n > 0 && r.First <= s[n-1].Last+1 {
		s[n-1].Last = max(s[n-1].Last, r.Last)
		return s
	}
	return append(s, r)
}

// Len is the number of ids in the set.
func (s IDSet) Len() (n int64) {
	for _, r := range s {
		n += r.Len()
	}
	return n
}

// from drops the ranges that end below id.
func (s IDSet) from(id int64) IDSet {
	i, _ := slices.BinarySearchFunc(s, id, func(r IDRange, id int64) int { return cmp.Compare(r.Last, id) })
	return s[i:]
}

// Contains reports whether id is in the set.
func (s IDSet) Contains(id int64) bool {
	s = s.from(id)
	return len(s) > 0 && s[0].First <= id
}

// Within returns the ids of the set that lie in bounds.
func (s IDSet) Within(bounds IDRange) (inside IDSet) {
	for _, r := range s.from(bounds.First) {
		r = (IDRange{max(r.First, bounds.First), min(r.Last, bounds.Last)})
		if r.Len() <= 0 {
			break
		}
		inside = append(inside, r)
	}
	return inside
}

// Intersect returns the ids of the set that are also in other.
func (s IDSet) Intersect(other IDSet) IDSet { return s.Without(s.Without(other)) }

// Without returns the ids of the set that are not in other.
func (s IDSet) Without(other IDSet) (rest IDSet) {
	for _, r := range s {
		for _, cut := range other.Within(r) {
			if cut.First > r.First {
				rest = append(rest, IDRange{r.First, cut.First - 1})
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
func (s IDSet) All() iter.Seq[int64] {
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
func (s IDSet) Chunks(n int64) iter.Seq[IDSet] {
	return func(yield func(IDSet) bool) {
		var chunk IDSet
		room := n
		for _, r := range s {
			for r.Len() > 0 {
				taken := min(room, r.Len())
				chunk = append(chunk, IDRange{r.First, r.First + taken - 1})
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
func (s IDSet) String() string {
	parts := make([]string, len(s))
	for i, r := range s {
		parts[i] = r.String()
	}
	return strings.Join(parts, ",")
}
