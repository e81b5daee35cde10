package db

import (
	"encoding/hex"
	"slices"
	"strconv"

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
		// Left to append, it would grow by only a quarter at a time.
		w.text = slices.Grow(w.text, max(2<<10, 3*len(w.text)))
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
		_ = w.flush() // The caller gets the error from its own flush.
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

func (r *valueRows) add(values ...any) {
	r.n++
	r.values = append(r.values, values...)
}

func (r *valueRows) width() int { return len(r.values) / r.n }

func (r *valueRows) statement() string {
	row := "(" + repeated("?", r.width()) + ")"
	return "INSERT INTO " + r.table + " (" + r.columns + ") VALUES " + repeated(row, r.n)
}

// cut returns as many of the first rows as suit one statement, and the others.
func (r *valueRows) cut() (first, rest valueRows) {
	const maxValues = 20_000 // SQLite binds at most 32,766.
	width := r.width()
	var n, size int
	for n < r.n && n*width < maxValues && size < statementBytes {
		for _, value := range r.values[n*width:][:width] {
			size += sqlconn.ValueBytes(value)
		}
		n++
	}
	first = valueRows{table: r.table, columns: r.columns, n: n, values: r.values[:n*width]}
	rest = valueRows{table: r.table, columns: r.columns, n: r.n - n, values: r.values[n*width:]}
	return first, rest
}

// insertAll writes the rows, if there are any. suffix may be an OnDuplicate clause.
func (t *tx) insertAll(rows *valueRows, suffix string) error {
	for rest := *rows; rest.n > 0; {
		var some valueRows
		some, rest = rest.cut()
		if err := t.Exec(some.statement()+suffix, some.values...); err != nil {
			return err
		}
	}
	return nil
}
