package jobfile

import (
	"bytes"
	"io"
	"maps"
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
// variables that those use help to tell the header from a title.
func ReadSheet(r io.Reader, jobs []Value) (*Sheet, error) {
	saved, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(saved, []byte("PK\x03\x04")) || bytes.HasPrefix(saved, []byte("\xD0\xCF\x11\xE0")) {
		return nil, errorAt(1, `this is a workbook; save its sheet as "CSV UTF-8"`)
	}
	text, err := io.ReadAll(plainText(bytes.NewReader(saved)))
	if err != nil {
		return nil, err
	}
	used := variablesIn(jobs)
	rows, err := fromHeader(string(text), used)
	if err != nil {
		return nil, err
	}
	names, err := variablesOf(rows[0])
	if err != nil {
		return nil, err
	}
	if err := checkSpelling(names, used, rows[0].line); err != nil {
		return nil, err
	}
	return sheetOf(names, rows[0], rows[1:])
}

var (
	variableUse = regexp.MustCompile(`\$\{?([\pL_][\pL\pN_]*)`)
	// variableSet finds an assignment, a loop's variable or a name in env, in a job's JSON.
	variableSet = regexp.MustCompile(`(?:\\[nt]|\b)(\w+)=|for (\w+) in|"(\w+)":"|"name":"(\w+)","value"`)
)

// variablesIn returns the variables that the jobs use and would not have without a sheet.
func variablesIn(jobs []Value) map[string]bool {
	used := map[string]bool{}
	for _, job := range jobs {
		for _, match := range variableUse.FindAllSubmatch(job.JSON, -1) {
			used[string(match[1])] = true
		}
	}
	for _, name := range []string{"PATH", "HOME", "USER", "PWD", "TMPDIR", "HOSTNAME", "SHELL", "LANG", "RANDOM"} {
		delete(used, name)
	}
	for _, job := range jobs {
		for _, match := range variableSet.FindAllSubmatch(slices.Concat(job.member("command"), job.member("env")), -1) {
			delete(used, string(bytes.Join(match[1:], nil)))
		}
	}
	return used
}

// checkSpelling catches a job that would run with an empty variable for want of a capital letter.
func checkSpelling(names []string, used map[string]bool, line int) error {
	loosely := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
	for _, wanted := range slices.Sorted(maps.Keys(used)) {
		for _, name := range names {
			if name != "" && !used[name] && loosely(name) == loosely(wanted) && !slices.Contains(names, wanted) {
				return errorAt(line, "a job uses $%s, but this header gives $%s; spell them alike", wanted, name)
			}
		}
	}
	return nil
}

// fromHeader returns the header and the rows below it.
func fromHeader(text string, used map[string]bool) ([]row, error) {
	rows, err := tableOf(text)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, errorAt(1, "the sheet is empty")
	}
	if at := headerOfColumns(rows, used); at >= 0 {
		if rows[at].namesAny(used) || !slices.ContainsFunc(rows[:at], func(r row) bool { return r.filled == 1 && r.namesAny(used) }) {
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

var totalLabel = regexp.MustCompile(`(?i)^(grand )?(totals?|sum):?$`)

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
