package jobfile

import (
	"bytes"
	"io"
	"regexp"
	"slices"
	"strings"

	"example.com/sheaf/batch"
)

// Sheet is a sample sheet: an array's element for each row, and a variable for each column.
type Sheet struct {
	// Variables are in the order of the columns.
	Variables []string
	// Lines has the line of each element.
	Lines []int
	array []byte
}

// TakesSheet reports whether a job is marked `array: each`.
func (v Value) TakesSheet() bool { return string(v.member("array")) == `"each"` }

// Fill gives the sheet's rows to a job that takes them, and returns any other as it is.
func (s *Sheet) Fill(job Value) Value {
	if !job.TakesSheet() {
		return job
	}
	return job.with("array", s.array)
}

// with changes the value of a member that v has.
func (v Value) with(name string, value []byte) Value {
	start, end := v.span(name)
	v.JSON = slices.Concat(v.JSON[:start], value, v.JSON[end:])
	return v
}

// ReadSheet reads comma-, semicolon- or tab-separated values for the jobs that take them. The
// variables that those use help to tell the header from a title, and decide how a name is spelt.
func ReadSheet(r io.Reader, jobs []Value) (*Sheet, error) {
	saved, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(saved, []byte("PK\x03\x04")) || bytes.HasPrefix(saved, []byte("\xD0\xCF\x11\xE0")) {
		return nil, errorAt(1, `this is a workbook; save its sheet as "CSV UTF-8"`)
	}
	text, err := io.ReadAll(cleanLines(bytes.NewReader(saved)))
	if err != nil {
		return nil, err
	}
	used := usageOf(jobs)
	rows, err := fromHeader(string(text), used)
	if err != nil {
		return nil, err
	}
	names, err := variablesOf(rows[0])
	if err != nil {
		return nil, err
	}
	if err := used.respell(names, rows[0].line); err != nil {
		return nil, err
	}
	return sheetOf(names, rows[0], rows[1:])
}

// fromHeader returns the header and the rows below it.
func fromHeader(text string, used usage) ([]row, error) {
	rows, err := tableOf(text)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, errorAt(1, "the sheet is empty")
	}
	if at := headerOfColumns(rows, used); at >= 0 {
		if rows[at].namesAny(used) {
			return rows[at:], nil
		}
		if at > 0 && rows[at-1].startsWithHash() && rows[at-1].mayHead(rows[at]) {
			return nil, errorAt(rows[at-1].line, "this may be a comment or the header, since no job uses a variable that it names; remove its # if it is the header, or else the line")
		}
		if at+1 < len(rows) && rows[at+1].namesAny(used) && !rows[at+1].hasValues() {
			return nil, errorAt(rows[at].line, "this may be a title or the header, since only the next row names a variable that a job uses; remove it if it is a title, or else move the next row down")
		}
		if !slices.ContainsFunc(rows[:at], func(r row) bool { return r.filled == 1 && r.namesAny(used) }) {
			return rows[at:], nil
		}
		// What looked like a title heads a single column, whose values hold a delimiter.
		if rows, err = splitRows(text, noDelimiter, len(text)); err != nil {
			return nil, err
		}
	}
	at, err := headerOfColumn(rows, used)
	return rows[at:], err
}

func sheetOf(names []string, header row, rows []row) (*Sheet, error) {
	s := &Sheet{Variables: slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "" }), array: []byte(`{"items":[`)}
	for i, r := range rows {
		isComment := r.startsWithHash() && (strings.HasPrefix(r.cells[0]+" ", "# ") || r.filled == 1 && header.filled > 1)
		if isComment || slices.Equal(r.cells, header.cells) { // sheets that were joined repeat their header
			continue
		}
		if i == 0 && isUnits(r) {
			return nil, errorAt(r.line, "this looks like a second header, of units or dashes; remove it")
		}
		if err := checkRow(names, header, rows[i:]); err != nil {
			return nil, err
		}
		if len(s.Lines) > 0 {
			s.array = append(s.array, ',')
		}
		s.array, s.Lines = append(s.array, '{'), append(s.Lines, r.line)
		for column, name := range names {
			if name != "" {
				s.array = appendText(appendName(s.array, name), r.cells[column])
			}
		}
		s.array = append(s.array, '}')
	}
	if len(s.Lines) == 0 {
		return nil, errorAt(header.line, "there are no rows below this header")
	}
	s.array = append(s.array, "]}"...)
	return s, nil
}

var (
	totalLabel = regexp.MustCompile(`(?i)^(grand )?(totals?|sum):?$`)
	unitLabel  = regexp.MustCompile(`^(|:?-+:?|\(.*\)|\[[^\d]*\])$`)
	// shortUnit is a unit only in a row that does not name a sample.
	shortUnit = regexp.MustCompile(`^([µmknc]?([gmlLsM]|mol)(/\w+)?|%|°C|h|min|bp)$`)
)

func isUnits(r row) bool {
	return !r.quoted && !slices.ContainsFunc(r.cells, func(cell string) bool {
		return !unitLabel.MatchString(cell) && (r.cells[0] != "" || !shortUnit.MatchString(cell))
	})
}

// checkRow refuses the first of rest if it does not fit the header, or may not be meant as a job.
func checkRow(names []string, header row, rest []row) error {
	const ifValue = "remove the row, or put its first cell in quotes if it is one to run"
	r := rest[0]
	for i, cell := range r.cells {
		if cell != "" && (i >= len(names) || names[i] == "") {
			return errorAt(r.line, "%s is in column %d, which the header on line %d does not name; name the column, "+
				"or put a value that holds the separator in quotes", batch.Quote(cell), i+1, header.line)
		}
	}
	switch {
	case len(r.cells) < len(names):
		return errorAt(r.line, "this row ends after %d of the %d columns that the header on line %d has; complete it or remove it", len(r.cells), len(names), header.line)
	case r.quoted:
	case r.startsWithHash():
		return errorAt(r.line, "%s may be a value or a comment; %s", batch.Quote(r.first()), ifValue)
	case len(rest) == 1 && totalLabel.MatchString(r.first()):
		return errorAt(r.line, "%s looks like a row of totals; %s", batch.Quote(r.first()), ifValue)
	case r.afterGap && header.filled > 1 && !slices.ContainsFunc(rest, func(below row) bool { return below.filled > 1 }):
		return errorAt(r.line, "%s looks like a note below the table; %s", batch.Quote(r.first()), ifValue)
	}
	return nil
}
