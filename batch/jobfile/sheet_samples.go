package jobfile

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
)

// cell is "" past the row's end, since a workbook does not store empty cells.
func (r row) cell(column int) string {
	if column >= len(r.cells) {
		return ""
	}
	return r.cells[column]
}

// samples returns the rows below a header that are to run. A row that may or may not be one is an error.
func (t table) samples(h header, below []row) ([]row, error) {
	isQIIME := h.isQIIMEHeader() || slices.ContainsFunc(below, row.isQIIMEDirective)
	rows := slices.DeleteFunc(slices.Clone(below), func(r row) bool {
		// QIIME allows no id to start with #. Sheets that were joined repeat their header.
		return r.isQIIMEDirective() || r.startsWithHash() && (isQIIME || t.isComment(h, r)) || slices.Equal(r.cells, h.cells)
	})
	if len(rows) > 0 && declaresTypes(rows[0], rows[1:]) {
		rows = rows[1:]
	}
	if len(rows) == 0 {
		return nil, errorAt(h.line, "there are no rows below this header")
	}
	if isUnits(rows[0]) {
		return nil, errorAt(rows[0].line, "this looks like a second header, of units or dashes; remove it")
	}
	if rows[0].isAllTypes() && !rows[0].quoted && !slices.ContainsFunc(rows[1:], row.hasType) {
		return nil, errorAt(rows[0].line, "this may be the columns' types or a row to run; %s", t.commentOrValue())
	}
	// A note below the table can only come after the last row with several values.
	lastWide := -1
	for i, r := range rows {
		if r.filled > 1 {
			lastWide = i
		}
	}
	for i, r := range rows {
		err := t.checkCells(h, r)
		if err != nil {
			return nil, err
		}
		switch {
		case r.quoted:
		case r.startsWithHash():
			return nil, errorAt(r.line, "%s may be a value or a comment; %s", batch.Quote(r.first()), t.commentOrValue())
		case i == len(rows)-1 && totalLabel.MatchString(r.first()):
			return nil, errorAt(r.line, "%s looks like a row of totals; %s", batch.Quote(r.first()), t.commentOrValue())
		case r.afterGap && h.filled > 1 && i > lastWide:
			return nil, errorAt(r.line, "%s looks like a note below the table; %s", batch.Quote(r.first()), t.commentOrValue())
		}
	}
	return rows, nil
}

func (t table) commentOrValue() string {
	if t.inWorkbook {
		return `start the row with "# " to skip it, or write its first cell as ="…" to run it`
	}
	return `start the row with "# " to skip it, or put its first cell in quotes to run it`
}

// isComment is for a row that starts with #. It holds only for one that cannot be a sample such as #12.
func (t table) isComment(h header, r row) bool {
	first := r.cells[0]
	switch {
	case first == "#", strings.HasPrefix(first, "# "), strings.HasPrefix(first, "##"):
		return true
	case !t.inWorkbook && len(r.cells) < len(h.variables):
		return true
	}
	// A spreadsheet pads a comment to the table's width.
	return r.filled == 1 && h.filled > 1 && strings.Contains(first, " ")
}

// checkCells refuses a row that does not fit the header, or whose values are in doubt.
func (t table) checkCells(h header, r row) error {
	for i, cell := range r.cells {
		if cell == "" || h.cell(i) != "" {
			continue
		}
		advice := "name the column"
		if !t.inWorkbook {
			advice += ", or put a value that holds the separator in quotes"
		}
		return errorAt(r.line, "%s is in column %s, which the header on line %d does not name; %s",
			batch.Quote(cell), columnLabel(i+1, t.inWorkbook), h.line, advice)
	}
	switch {
	case !t.inWorkbook && len(r.cells) < len(h.variables):
		return errorAt(r.line,
			"this row ends after %d of the %d columns that the header on line %d has; complete it or remove it",
			len(r.cells), len(h.variables), h.line)
	case r.hidden:
		return errorAt(r.line,
			"this row is hidden, perhaps by a filter, so it may or may not be one to run; show it or delete it")
	case r.mergedFrom > 0 && r.mergedFrom <= h.line:
		return errorAt(r.line, "this row is merged with the header; give each column its name in one row")
	}
	namesNone := len(r.doubts) > 0 && !slices.Contains(h.isUsed, true)
	for _, d := range r.doubts {
		isVariable := d.column < len(h.variables) && h.variables[d.column] != ""
		// What the user sees will do in a column that the jobs are not known to use, if they name others.
		if isVariable && (r.cell(d.column) == "" || h.isUsed[d.column] || namesNone) {
			return errorAt(r.line, "cell %s%d %s", columnLabel(d.column+1, true), r.line, d.cause)
		}
	}
	return nil
}

var (
	totalLabel = regexp.MustCompile(`(?i)^(grand )?(totals?|sum):?$`)
	unitLabel  = regexp.MustCompile(`^(|:?-+:?|\(.*\)|\[[^\d]*\])$`)
	// shortUnit is a unit only in a row that does not name a sample.
	shortUnit = regexp.MustCompile(`^([µmknc]?([gmlLsM]|mol)(/\w+)?|%|°C|h|min|bp)$`)

	typeLabel = regexp.MustCompile(`(?i)^#?<?(types?|str|string|text|chr|char|character|factor|fct|` +
		`categorical|category|group|` +
		`bool|boolean|logical|lgl|date|datetime|file|path|` + numberTypes + `)>?$`)
	numberTypeLabel = regexp.MustCompile(`(?i)^<?(` + numberTypes + `)>?$`)
)

const numberTypes = `numeric|number|num|int|integer|float|double|dbl|real|decimal`

func isUnits(r row) bool {
	return !r.quoted && r.filled > 0 && !slices.ContainsFunc(r.cells, func(cell string) bool {
		return !unitLabel.MatchString(cell) && (r.cells[0] != "" || !shortUnit.MatchString(cell))
	})
}

// isQIIMEDirective is for rows such as "#q2:types" and "#q2:missing", which R may have put in quotes.
func (r row) isQIIMEDirective() bool { return strings.HasPrefix(r.cells[0], "#q2:") }

func (r row) hasType() bool { return slices.ContainsFunc(r.cells, typeLabel.MatchString) }

func (r row) isAllTypes() bool {
	return r.filled > 1 && !slices.ContainsFunc(r.cells, func(cell string) bool {
		return cell != "" && !typeLabel.MatchString(cell)
	})
}

// declaresTypes reports whether a row surely gives the columns' types. A sweep may also run over names
// of types, so the row must be marked as such, or have numbers below a numeric type.
func declaresTypes(r row, below []row) bool {
	if !r.isAllTypes() {
		return false
	}
	if r.startsWithHash() || r.cells[0] == "TYPE" {
		return true
	}
	for i, cell := range r.cells {
		if len(below) > 0 && numberTypeLabel.MatchString(cell) && isNumber(below[0].cell(i)) {
			return true
		}
	}
	return false
}

func isNumber(text string) bool {
	_, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	return err == nil
}
