package db

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// idGroups yields a set in ascending parts, each of which suits one idCondition.
func idGroups(ids idset.Set) iter.Seq[idset.Set] {
	const shortRange, longestList = 64, 2000
	return func(yield func(idset.Set) bool) {
		for rest := ids; len(rest) > 0; {
			n := 1
			size := rest[0].Len()
			for n < len(rest) && size < longestList && max(rest[0].Len(), rest[n].Len()) <= shortRange {
				size += rest[n].Len()
				n++
			}
			if !yield(rest[:n:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// idCondition selects a part from idGroups. It is a BETWEEN or an IN list, the two forms that both planners always
// turn into seeks.
func idCondition(column string, group idset.Set) string {
	if len(group) == 1 {
		return between(column, group[0])
	}
	return column + " IN (" + numberList(slices.Collect(group.All())) + ")"
}

// eachIDFilter calls do with conditions on column that between them select the set, in ascending order.
func eachIDFilter(column string, ids idset.Set, do func(condition string) error) error {
	for group := range idGroups(ids) {
		if err := do(idCondition(column, group)); err != nil {
			return err
		}
	}
	return nil
}

func between(column string, r batch.IDRange) string {
	return column + " BETWEEN " + strconv.FormatInt(r.First, 10) + " AND " + strconv.FormatInt(r.Last, 10)
}

func numberList(numbers []int64) string {
	var text []byte
	for i, n := range numbers {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, n, 10)
	}
	return string(text)
}

// repeated joins n copies of a placeholder, or a row of them, with commas.
func repeated(placeholder string, n int) string {
	return strings.TrimSuffix(strings.Repeat(placeholder+",", n), ",")
}

func anys[T any](values []T) args {
	all := make(args, len(values))
	for i, v := range values {
		all[i] = v
	}
	return all
}

// blobOrNull binds bytes so that none is stored as NULL by both drivers.
func blobOrNull(b []byte) any {
	if len(b) == 0 {
		return nil
	}
	return b
}

// flag is how a boolean goes into an inserter, or a counter.
func flag(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

var (
	everyID = batch.IDRange{First: 1, Last: batch.MaxJobID}
	noIDs   = batch.IDRange{First: 1}
)

// firstIDs returns the lowest n ids of a set.
func firstIDs(ids idset.Set, n int64) idset.Set {
	for first := range ids.Chunks(n) {
		return first
	}
	return nil
}

func single(id int64) batch.IDRange { return batch.IDRange{First: id, Last: id} }

// idsAbove is all the ids that are higher than id.
func idsAbove(id int64) batch.IDRange { return batch.IDRange{First: id + 1, Last: batch.MaxJobID} }
