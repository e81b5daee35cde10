package cli

import (
	"fmt"
	"iter"
	"strings"
	"text/tabwriter"
)

// table aligns its cells, each of which it cleans.
type table struct{ writer *tabwriter.Writer }

// newTable starts a table, with a row of headings if there are any. It must be flushed.
func (s *session) newTable(headings ...any) table {
	t := table{tabwriter.NewWriter(s.out, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		t.row(headings...)
	}
	return t
}

// row shows an empty cell as a dash, so that columns can be split at spaces.
func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = clean(fmt.Sprint(cell))
		if texts[i] == "" {
			texts[i] = "-"
		}
	}
	fmt.Fprintln(t.writer, strings.Join(texts, "\t"))
}

// field adds a row to a table of names and values, unless the value is empty.
func (t table) field(name string, value any) {
	if fmt.Sprint(value) != "" {
		t.row(name+":", value)
	}
}

func (t table) flush() { _ = t.writer.Flush() }

// lister prints a list as it comes: a table, or under --json a line for each entry.
type lister[T any] struct {
	headings []any
	cells    func(T) []any
	// forJSON, if it is set, returns what stands for an entry under --json.
	forJSON func(T) any
	// limit is 0 for all.
	limit int
}

func (l lister[T]) print(s *session, entries iter.Seq2[T, error]) error {
	// A table is held in memory until it is flushed, so a long list is printed as several.
	const rowsPerTable = 5000
	t := s.newTable()
	defer t.flush()
	printed := 0
	for entry, err := range entries {
		if err != nil {
			return err
		}
		if l.limit > 0 && printed == l.limit {
			t.flush()
			s.notef("These are the first %d; --limit 0 lists all.", printed)
			break
		}
		if printed%rowsPerTable == 0 && !s.json {
			t.flush()
			t.row(l.headings...)
		}
		printed++
		var value any = entry
		if l.forJSON != nil {
			value = l.forJSON(entry)
		}
		if err := s.print(value, func() { t.row(l.cells(entry)...) }); err != nil {
			return err
		}
	}
	if printed == 0 && !s.json {
		t.row(l.headings...)
	}
	return nil
}

// seqOf turns the result of a call into a list for a lister.
func seqOf[T any](entries []T, err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err != nil {
			var none T
			yield(none, err)
			return
		}
		for _, entry := range entries {
			if !yield(entry, nil) {
				return
			}
		}
	}
}
