package jobfile

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"

	"example.com/sheaf/batch"
)

// header is the row that names a table's columns.
type header struct {
	row
	// variables has the variable of each column up to the last with a name, or "" if it gives none.
	variables []string
	// isUsed says of each of those columns whether a job is known to read its variable.
	isUsed []bool
}

// newHeader reads the first of rows as the header of the others.
func newHeader(rows []row, used usage) (header, error) {
	h := header{row: rows[0]}
	if len(h.doubts) > 0 {
		return h, errorAt(h.line, "cell %s%d %s", columnLabel(h.doubts[0].column+1, true), h.line, h.doubts[0].cause)
	}
	width := len(h.cells)
	for h.cells[width-1] == "" {
		width--
	}
	for _, cell := range h.cells[:width] {
		name := variableFor(cell)
		h.variables = append(h.variables, name)
		h.isUsed = append(h.isUsed, name != "" && used.reads(name))
	}
	err := h.checkIsHeader(rows[1:], used)
	if err != nil {
		return h, err
	}
	err = h.skipRepeated()
	if err != nil {
		return h, err
	}
	if !slices.ContainsFunc(h.variables, func(name string) bool { return name != "" }) {
		return h, errorAt(h.line, "every column's name is given twice, so the sheet gives no variable; rename them")
	}
	return h, used.respell(h.variables, h.line)
}

var digits = regexp.MustCompile(`\d+`)

// checkIsHeader refuses a first row that is a sample, or that is not the header which the jobs expect.
func (h header) checkIsHeader(below []row, used usage) error {
	const advice = "the sheet must start with a header that names each column"
	givesAny := slices.Contains(h.isUsed, true)
	if !givesAny && len(used.needed) > 0 {
		return errorAt(h.line, "the sheet gives none of the variables that its jobs use (%s), since its header is %s; %s. "+
			"If the jobs get %s in another way, write ${%[4]s:-}",
			"$"+strings.Join(used.needed[:min(len(used.needed), 5)], ", $"),
			batch.Quote(strings.Join(h.cells[:len(h.variables)], ", ")), advice, used.needed[0])
	}
	for i, name := range h.variables {
		// A column such as "#" or "%" is skipped if the row is surely the header.
		if cell := h.cells[i]; numberLike.MatchString(cell) || name == "" && cell != "" && !givesAny {
			return errorAt(h.line, "%s cannot name a variable; %s", batch.Quote(cell), advice)
		}
	}
	if givesAny || len(below) == 0 {
		return nil
	}
	for i, cell := range h.cells {
		if digits.MatchString(cell) && digits.ReplaceAllString(cell, "0") == digits.ReplaceAllString(below[0].cell(i), "0") {
			return errorAt(h.line, "%s looks like a value, as %s below it is; %s",
				batch.Quote(cell), batch.Quote(below[0].cell(i)), advice)
		}
	}
	return nil
}

// skipRepeated gives no variable to columns of one name. A program that reads it unknown to us then
// finds it unset, and never gets the wrong column.
func (h header) skipRepeated() error {
	first := map[string]int{}
	for i, name := range h.variables {
		earlier, isRepeated := first[name]
		switch {
		case name == "":
		case !isRepeated:
			first[name] = i
		case h.isUsed[i]:
			return errorAt(h.line, "columns %d and %d would both be the variable %s, which a job uses; rename one",
				earlier+1, i+1, name)
		default:
			h.variables[earlier] = ""
			h.variables[i] = ""
		}
	}
	return nil
}

// columnLabel names a column, counted from 1, as its user sees it.
func columnLabel(column int, inWorkbook bool) string {
	letters, err := excelize.ColumnNumberToName(column)
	if !inWorkbook || err != nil {
		return strconv.Itoa(column)
	}
	return letters
}
