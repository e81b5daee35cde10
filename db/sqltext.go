package db

import (
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/db/internal/sqlconn"
)

// statementBytes keeps multi-row inserts well under the smallest usual max_allowed_packet, 4 MiB.
const statementBytes = 512 << 10

// inserter writes many rows in few statements. Values go in as numbers and hex literals, which mean
// the same in both dialects and need no escaping.
type inserter struct {
	t    *tx
	head string
	text []byte
	err  error
}

func (t *tx) inserter(table, columns string) *inserter {
	return &inserter{t: t, head: "INSERT INTO " + table + " (" + columns + ") VALUES "}
}

// row adds the numbers and then the blobs. An empty blob is NULL.
func (w *inserter) row(numbers []int64, blobs ...[]byte) {
	if len(w.text) == 0 {
		w.text = append(w.text, w.head...)
	}
	if cap(w.text)-len(w.text) < 256 {
		w.text = slices.Grow(w.text, max(2<<10, 3*len(w.text))) // append would grow it by a quarter at a time
	}
	w.text = append(w.text, '(')
	for _, n := range numbers {
		w.text = append(strconv.AppendInt(w.text, n, 10), ',')
	}
	for _, blob := range blobs {
		if len(blob) == 0 {
			w.text = append(w.text, "NULL,"...)
		} else {
			w.text = append(hex.AppendEncode(append(w.text, "x'"...), blob), "',"...)
		}
	}
	w.text = append(w.text[:len(w.text)-1], "),"...)
	if len(w.text) >= statementBytes {
		_ = w.flush()
	}
}

// flush writes the remaining rows and returns the first error.
func (w *inserter) flush() error {
	if len(w.text) > 0 && w.err == nil {
		w.err = w.t.Exec(string(w.text[:len(w.text)-1]))
	}
	w.text = w.text[:0]
	return w.err
}

// valueRows is the rows of one INSERT whose values are bound, for tables of mixed types.
type valueRows struct {
	table, columns string
	n              int
	values         args
}

func (r *valueRows) add(values ...any) *valueRows {
	r.n, r.values = r.n+1, append(r.values, values...)
	return r
}

func (r *valueRows) statement() string {
	return "INSERT INTO " + r.table + " (" + r.columns + ") VALUES " + repeated("("+repeated("?", len(r.values)/r.n)+")", r.n)
}

// insertAll writes the rows, if there are any. suffix may be an onDuplicate clause.
func (t *tx) insertAll(r *valueRows, suffix string) error {
	const mostValues = 20_000 // SQLite binds at most 32,766
	for rest := r.values; len(rest) > 0; {
		width := len(r.values) / r.n
		some := valueRows{table: r.table, columns: r.columns}
		for size := 0; some.n*width < min(len(rest), mostValues) && size < statementBytes; some.n++ {
			for _, value := range rest[some.n*width:][:width] {
				size += sqlconn.ValueBytes(value)
			}
		}
		some.values, rest = rest[:some.n*width], rest[some.n*width:]
		if err := t.Exec(some.statement()+suffix, some.values...); err != nil {
			return err
		}
	}
	return nil
}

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

func single(id int64) batch.IDRange { return batch.IDRange{First: id, Last: id} }
