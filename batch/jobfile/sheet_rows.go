package jobfile

import (
	"encoding/csv"
	"errors"
	"io"
	"math"
	"regexp"
	"strings"
)

// row is a line of a sheet that is not empty.
type row struct {
	line  int
	cells []string
	// filled counts the cells that have a value.
	filled int
	// quoted is true if the first cell is in quotes, which make it a value even if it starts with #.
	quoted bool
	// afterGap is true if an empty row comes just before this one.
	afterGap bool

	// The rest is for the rows of a workbook.

	hidden bool
	// mergedFrom is the highest line from which a merged cell reaches down into this row, or 0.
	mergedFrom int
	// doubts are about cells whose text may not be the value that was meant.
	doubts []cellDoubt
}

func (r row) first() string {
	for _, cell := range r.cells {
		if cell != "" {
			return cell
		}
	}
	return ""
}

func countFilled(cells []string) int {
	filled := 0
	for _, cell := range cells {
		if cell != "" {
			filled++
		}
	}
	return filled
}

// noDelimiter, a control character, reads each line as one cell.
const noDelimiter = '\x1F'

var (
	// Spreadsheets write the first to name the delimiter, and the second to keep leading zeros.
	delimiterLine = regexp.MustCompile(`^"?sep=([,;|\t])"?[,;]*\n`)
	textFormula   = regexp.MustCompile(`^="([^"]*)"$`)
)

// The delimiter is chosen by the start of a sheet.
const sampledRows, sampledBytes = 200, 1 << 20

// rowsOfText splits a sheet at the delimiter that gives the most rows of one width.
func rowsOfText(text string) ([]row, error) {
	if named := delimiterLine.FindStringSubmatch(text); named != nil {
		return splitRows("\n"+text[len(named[0]):], rune(named[1][0]), math.MaxInt)
	}
	best, most := ',', 0
	for _, delimiter := range "\t;,|" {
		rows, _ := splitRows(text[:min(len(text), sampledBytes)], delimiter, sampledRows)
		widths := map[int]int{}
		for _, r := range rows {
			width := len(r.cells)
			widths[width]++
			if width > 1 && widths[width] > most {
				best, most = delimiter, widths[width]
			}
		}
	}
	return splitRows(text, best, math.MaxInt)
}

// splitRows returns up to limit rows. With an error, it returns the rows that come before the mistake.
func splitRows(text string, delimiter rune, limit int) ([]row, error) {
	text = withoutSpaceAroundQuotes(text, delimiter)
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma = delimiter
	reader.FieldsPerRecord = -1
	reader.LazyQuotes = true // for a value such as 5"
	source := cursor{rest: text, line: 1}
	var rows []row
	for nextLine := 1; len(rows) < limit; {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return rows, err
		}
		r := row{cells: cells}
		r.line, _ = reader.FieldPos(0)
		r.afterGap = r.line > nextLine
		lastLine := r.line
		for i, cell := range cells {
			line, column := reader.FieldPos(i)
			typed, quoted := strings.CutPrefix(source.from(line, column), `"`)
			// With lazy quotes, one that is not closed would swallow the rows below.
			if quoted && !strings.HasPrefix(typed, strings.ReplaceAll(cell, `"`, `""`)+`"`) {
				return rows, errorAt(line, `the quote that opens column %d is not closed at the cell's end; `+
					`inside quotes, write "" for a quote`, i+1)
			}
			// Two ditto marks, one below the other, read as one quoted cell that has swallowed a row.
			spansLines := quoted && strings.Contains(cell, "\n")
			if spansLines && isDelimiter(cell[0], delimiter) && isDelimiter(cell[len(cell)-1], delimiter) {
				return rows, errorAt(line, `column %d holds only a quote, which joins this row to one below; `+
					`if it is a ditto mark, write the value out`, i+1)
			}
			r.quoted = r.quoted || quoted && i == 0
			lastLine = line + strings.Count(cell, "\n")
			cells[i] = cellValue(cell, quoted)
		}
		r.filled = countFilled(cells)
		if r.filled > 0 {
			rows = append(rows, r)
			nextLine = lastLine + 1
		}
	}
	return rows, nil
}

func isDelimiter(character byte, delimiter rune) bool {
	return character == '\n' || rune(character) == delimiter
}

func cellValue(cell string, quoted bool) string {
	if !quoted {
		cell = strings.TrimSpace(cell)
	}
	if strings.HasPrefix(cell, "=") {
		return textFormula.ReplaceAllString(cell, "$1")
	}
	return cell
}

// withoutSpaceAroundQuotes lets people type `a, "b,c" ,d`, which encoding/csv does not allow. Every
// cell in quotes is matched whole, so nothing inside one is changed.
func withoutSpaceAroundQuotes(text string, delimiter rune) string {
	spaces := strings.ReplaceAll(" \t\u00A0", string(delimiter), "")
	for _, space := range spaces {
		if strings.Contains(text, string(space)+`"`) || strings.Contains(text, `"`+string(space)) {
			padding := "[" + spaces + "]*"
			quotedCell := `(?m)(^|[` + string(delimiter) + `])` + padding + `("(?:[^"]|"")*")` + padding
			return regexp.MustCompile(quotedCell).ReplaceAllString(text, "$1$2")
		}
	}
	return text
}

// cursor finds the text at a line and column. It only moves forward, so a whole pass takes linear time.
type cursor struct {
	rest string // from the start of line
	line int
}

func (c *cursor) from(line, column int) string {
	for ; c.line < line; c.line++ {
		_, c.rest, _ = strings.Cut(c.rest, "\n")
	}
	return c.rest[column-1:]
}
