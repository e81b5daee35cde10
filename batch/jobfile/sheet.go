package jobfile

import (
	"errors"
	"io"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/units"
)

// Sheet is a sample sheet: an array's element for each row, and a variable for each column.
type Sheet struct {
	// Table names the worksheet or the section that was read. It is "" if the file has nothing else.
	Table string
	// Variables are in the order of the columns.
	Variables []string
	// Skipped has the headers of the columns that give no variable.
	Skipped []string
	// Lines has the line of each element, which in a workbook is its row.
	Lines []int

	// columns has the column of each variable, counted from 1.
	columns    []int
	inWorkbook bool
	array      []byte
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

// maxSheetBytes bounds a sheet's rows as JSON, where each of them repeats the header.
const maxSheetBytes = 1 << 30

// ReadSheet reads a workbook, or text with separated values, for the jobs that take it. The variables
// that those use help to find the table and its header, and decide how a name is spelt.
func ReadSheet(r io.Reader, jobs []Value) (*Sheet, error) {
	saved, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	return readSheet(saved, jobs, maxSheetBytes)
}

// readSheet refuses a sheet that takes more than maxBytes when it is unpacked, or as JSON.
func readSheet(saved []byte, jobs []Value, maxBytes int) (*Sheet, error) {
	tables, err := tablesOf(saved, maxBytes)
	if err != nil {
		return nil, err
	}
	used := usageOf(jobs)
	t, err := chooseTable(tables, used)
	if err != nil {
		return nil, err
	}
	s, err := t.read(used, maxBytes)
	return s, inWorksheet(t.worksheet, err)
}

// inWorksheet says which worksheet an error's line is in, if there is a name.
func inWorksheet(name string, err error) error {
	if e, ok := errors.AsType[*batch.Error](err); ok && name != "" {
		e.Detail = "in worksheet " + batch.Quote(name) + ", " + e.Detail
	}
	return err
}

func (t table) read(used usage, maxBytes int) (*Sheet, error) {
	rows, err := t.fromHeader(used)
	if err != nil {
		return nil, err
	}
	h, err := newHeader(rows, used)
	if err != nil {
		return nil, err
	}
	samples, err := t.samples(h, rows[1:])
	if err != nil {
		return nil, err
	}
	s := &Sheet{Table: t.name(), inWorkbook: t.inWorkbook, array: []byte(`{"items":[`)}
	for i, name := range h.variables {
		switch {
		case name != "":
			s.Variables = append(s.Variables, name)
			s.columns = append(s.columns, i+1)
		case h.cells[i] != "":
			s.Skipped = append(s.Skipped, h.cells[i])
		}
	}
	for _, r := range samples {
		s.add(r)
		if len(s.array) > maxBytes {
			return nil, errorAt(r.line, "the rows up to here take more than %s as JSON; split the sheet",
				units.FormatBytes(int64(maxBytes)))
		}
	}
	s.array = append(s.array, "]}"...)
	return s, nil
}

func (s *Sheet) add(r row) {
	if len(s.Lines) > 0 {
		s.array = append(s.array, ',')
	}
	s.Lines = append(s.Lines, r.line)
	s.array = append(s.array, '{')
	for i, name := range s.Variables {
		s.array = appendText(appendName(s.array, name), r.cell(s.columns[i]-1))
	}
	s.array = append(s.array, '}')
}

// Summary lists the variables, and says which part of the file was read and which columns were not.
func (s *Sheet) Summary() string {
	summary := strings.Join(s.Variables, ", ")
	if s.Table != "" {
		summary += ", from " + s.Table
	}
	if len(s.Skipped) > 0 {
		summary += "; without the columns " + strings.Join(s.Skipped, ", ")
	}
	return summary
}
