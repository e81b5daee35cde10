package jobfile

import (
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
	// quoted is about the first cell, where quotes say that it is a value whatever it looks like.
	quoted   bool
	afterGap bool
}

func (r row) first() string {
	for _, cell := range r.cells {
		if cell != "" {
			return cell
		}
	}
	return ""
}

// noDelimiter, a control character, reads each line as one cell.
const noDelimiter = '\x1F'

var (
	// Spreadsheets write the first to name the delimiter, and the second to keep leading zeros.
	delimiterLine = regexp.MustCompile(`^"?sep=([,;|\t])"?[,;]*\n`)
	textFormula   = regexp.MustCompile(`^="([^"]*)"$`)
)

// tableOf splits a sheet at the delimiter that gives the most rows of one width.
func tableOf(text string) ([]row, error) {
	if named := delimiterLine.FindStringSubmatch(text); named != nil {
		return splitRows("\n"+text[len(named[0]):], named[1][0], math.MaxInt)
	}
	best, most := byte(','), 0
	for _, delimiter := range []byte("\t;,|") {
		rows, _ := splitRows(text, delimiter, 200)
		widths := map[int]int{}
		for _, r := range rows {
			if widths[len(r.cells)]++; len(r.cells) > 1 && widths[len(r.cells)] > most {
				best, most = delimiter, widths[len(r.cells)]
			}
		}
	}
	return splitRows(text, best, math.MaxInt)
}

// splitRows also returns the rows that come before an error. encoding/csv would not do: it either
// refuses 5" and a space after a closing quote, or lets an unclosed quote swallow the rows below.
func splitRows(text string, delimiter byte, limit int) (rows []row, _ error) {
	ends := string([]byte{delimiter, '\n'})
	r := row{line: 1}
	for line, rest := 1, text+"\n"; rest != "" && len(rows) < limit; rest = rest[1:] {
		cell, quoted, after := cutCell(rest, ends)
		if after == "" {
			return rows, errorAt(line, `the quote that opens column %d is not closed at the cell's end; inside quotes, write "" for a quote`, len(r.cells)+1)
		}
		if len(r.cells) == 0 {
			r.quoted = quoted
		}
		if strings.HasPrefix(cell, "=") {
			cell = textFormula.ReplaceAllString(cell, "$1")
		}
		if r.cells = append(r.cells, cell); cell != "" {
			r.filled++
		}
		line, rest = line+strings.Count(rest[:len(rest)-len(after)+1], "\n"), after
		if rest[0] == '\n' {
			if r.filled > 0 {
				rows = append(rows, r)
			}
			r = row{line: line, afterGap: r.filled == 0}
		}
	}
	return rows, nil
}

// cutCell trims a cell that is not in quotes. rest starts with one of ends, or is "" after a stray quote.
func cutCell(text, ends string) (cell string, quoted bool, rest string) {
	inside, quoted := strings.CutPrefix(strings.TrimLeft(text, " "), `"`)
	if !quoted {
		end := strings.IndexAny(text, ends)
		return strings.TrimSpace(text[:end]), false, text[end:]
	}
	for rest = inside; ; rest = rest[1:] {
		if _, rest, _ = strings.Cut(rest, `"`); !strings.HasPrefix(rest, `"`) {
			break
		}
	}
	end := strings.IndexAny(rest, ends)
	if end < 0 || strings.TrimSpace(rest[:end]) != "" {
		return "", true, ""
	}
	return strings.ReplaceAll(inside[:len(inside)-len(rest)-1], `""`, `"`), true, rest[end:]
}
