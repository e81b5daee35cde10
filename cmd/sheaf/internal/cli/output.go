package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/term"
)

// steers reports whether a terminal would obey the character and not show it.
func steers(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// clean makes anyone's text safe to print on one line, by spelling out its control characters.
func clean(text string) string { return escape(text, "") }

// escape is clean, but for the characters in keep.
func escape(text, keep string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 || steers(r) && !strings.ContainsRune(keep, r) {
			quoted := strconv.QuoteToASCII(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// print writes value under --json, and otherwise calls forPeople.
func (s *session) print(value any, forPeople func()) error {
	if s.json {
		return s.printJSON(value)
	}
	forPeople()
	return nil
}

// printJSON writes one line. It also escapes the control characters that JSON allows as they are.
func (s *session) printJSON(value any) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	line := make([]byte, 0, text.Len())
	for _, r := range text.String() {
		if r != '\n' && steers(r) {
			line = fmt.Appendf(line, `\u%04x`, utf16.AppendRune(nil, r)[0])
		} else {
			line = utf8.AppendRune(line, r)
		}
	}
	_, err := s.out.Write(line)
	return err
}

// printf writes a line of the result. Others' text must have been through clean.
func (s *session) printf(format string, args ...any) { fmt.Fprintf(s.out, format+"\n", args...) }

// notef writes a line that is no part of the result, over a progress bar if there is one.
func (s *session) notef(format string, args ...any) {
	if isTerminal(s.log) {
		format = clearLine + format
	}
	fmt.Fprintf(s.log, format+"\n", args...)
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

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

func (t table) flush() { _ = t.writer.Flush() }

// count is such as "1 job" or "2 jobs".
func count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// when shows a time in the user's zone.
func when(t *time.Time) string {
	if t == nil {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// optional shows a value that may be absent.
func optional[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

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
	const rowsAligned = 5000 // a table is held in memory until it is flushed
	t, n := s.newTable(), 0
	defer t.flush()
	for entry, err := range entries {
		if err != nil {
			return err
		}
		if n == l.limit && l.limit > 0 {
			t.flush()
			s.notef("These are the first %d; --limit 0 lists all.", n)
			break
		}
		if n%rowsAligned == 0 && !s.json {
			t.flush()
			t.row(l.headings...)
		}
		n++
		var value any = entry
		if l.forJSON != nil {
			value = l.forJSON(entry)
		}
		if err := s.print(value, func() { t.row(l.cells(entry)...) }); err != nil {
			return err
		}
	}
	if n == 0 && !s.json {
		t.row(l.headings...)
	}
	return nil
}

// each turns the result of a call into a list.
func each[T any](entries []T, err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err != nil {
			yield(*new(T), err)
			return
		}
		for _, entry := range entries {
			if !yield(entry, nil) {
				return
			}
		}
	}
}

// field is row for a table of names and values, which leaves out an empty value.
func (t table) field(name string, value any) {
	if fmt.Sprint(value) != "" {
		t.row(name+":", value)
	}
}

// firstFew joins the start of a list, and counts the rest.
func firstFew(texts []string, separator string) string {
	const shown = 5
	if len(texts) <= shown {
		return strings.Join(texts, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(texts[:shown], separator), separator, len(texts)-shown)
}
