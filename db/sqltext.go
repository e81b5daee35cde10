package db

import (
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// eachIDFilter calls do with conditions on column that between them select the set, in ascending
// order. Each is a BETWEEN or an IN list, the two forms that both planners always turn into seeks.
func eachIDFilter(column string, ids idset.Set, do func(condition string) error) error {
	const shortRange, longestList = 64, 2000
	var list []int64
	flush := func() error {
		if len(list) == 0 {
			return nil
		}
		condition := column + " IN (" + numberList(list) + ")"
		list = list[:0]
		return do(condition)
	}
	for _, r := range ids {
		if r.Len() > shortRange || len(list) >= longestList {
			if err := flush(); err != nil {
				return err
			}
		}
		if r.Len() > shortRange {
			if err := do(between(column, r)); err != nil {
				return err
			}
			continue
		}
		for id := r.First; id <= r.Last; id++ {
			list = append(list, id)
		}
	}
	return flush()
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
