package jobfile

import (
	"regexp"
	"slices"
	"strings"

	"example.com/sheaf/batch"
)

var (
	notInName  = regexp.MustCompile(`[^\pL\pM\pN_]+`)
	numberLike = regexp.MustCompile(`^[-+]?\d[\d.,:/-]*$`)
)

// variableFor turns a header such as "Sample ID" into a name that a shell can use.
func variableFor(header string) string {
	return strings.Join(strings.Fields(notInName.ReplaceAllString(header, " ")), "_")
}

// named returns those of the jobs' variables that the row's cells name, in their normalized spelling.
func (r row) named(used usage) map[string]bool {
	named := map[string]bool{}
	for _, cell := range r.cells {
		if name := normalizeName(variableFor(cell)); cell != "" && used.spellings[name] != nil {
			named[name] = true
		}
	}
	return named
}

func (r row) countNamed(used usage) int { return len(r.named(used)) }

func (r row) namesAny(used usage) bool { return r.countNamed(used) > 0 }

func (r row) startsWithHash() bool { return !r.quoted && strings.HasPrefix(r.cells[0], "#") }

// maxTitleRows is how far down a header is looked for.
const maxTitleRows = 50

// isQIIMEHeader reports whether the row is one of the few headers that QIIME lets start with #.
func (r row) isQIIMEHeader() bool {
	return slices.Contains([]string{"#SampleID", "#Sample ID", "#OTUID", "#OTU ID"}, r.cells[0])
}

// fromHeader returns the header and the rows below it.
func (t table) fromHeader(used usage) ([]row, error) {
	rows := t.rows
	for i, r := range rows[:min(len(rows), maxTitleRows)] {
		if r.isQIIMEHeader() {
			return rows[i:], nil
		}
		if !r.startsWithHash() {
			break
		}
	}
	if at := headerOfColumns(rows, used); at >= 0 {
		if rows[at].namesAny(used) {
			return rows[at:], nil
		}
		if at > 0 && rows[at-1].startsWithHash() && rows[at-1].mayHead(rows[at]) {
			return nil, errorAt(rows[at-1].line,
				"this may be a comment or the header, since no job uses a variable that it names; "+
					"remove its # if it is the header, or else the line")
		}
		if at+1 < len(rows) && rows[at+1].namesAny(used) && !rows[at+1].hasValues() {
			return nil, errorAt(rows[at].line,
				"this may be a title or the header, since only the next row names a variable that "+
					"a job uses; remove it if it is a title, or else move the next row down")
		}
		if !slices.ContainsFunc(rows[:at], func(r row) bool { return r.filled == 1 && r.namesAny(used) }) {
			return rows[at:], nil
		}
		if t.text != "" {
			// What looked like a title heads a single column, whose values hold a delimiter.
			var err error
			rows, err = splitRows(t.text, noDelimiter, len(t.text))
			if err != nil {
				return nil, err
			}
		}
	}
	at, err := headerOfColumn(rows, used)
	return rows[at:], err
}

// headerOfColumns finds the header of a sheet with several columns, or returns -1. It passes over
// only what cannot be a header, so that a faulty header is reported and never replaced by a row of values.
func headerOfColumns(rows []row, used usage) int {
	// Each row is compared with many others, so its variables are counted once.
	var named []int
	for _, r := range rows[:min(len(rows), 2*maxTitleRows)] {
		named = append(named, r.countNamed(used))
	}
	for i, r := range rows[:min(len(rows), maxTitleRows)] {
		below := rows[i+1:]
		firstIsVariable := slices.Contains(used.spellings[normalizeName(r.first())], r.first())
		switch {
		case len(r.cells) == 1, r.filled == 1 && !firstIsVariable:
			// A lone cell is a title.
		case hasBetterHeader(r, below, named[i:]):
			// This is a title as wide as the table.
		case named[i] > 0:
			return i
		case r.startsWithHash() && (r.cells[0] == "#" || r.cells[0][1] == ' ' || !r.isAsWideAsTable(below)):
			// This is a comment.
		case !inTitleBlock(r, below, used):
			return i
		}
	}
	return -1
}

// isAsWideAsTable compares a row with the first one below it that is no comment.
func (r row) isAsWideAsTable(below []row) bool {
	next := slices.IndexFunc(below[:min(len(below), maxTitleRows)], func(b row) bool { return !b.startsWithHash() })
	return next < 0 || len(below[next].cells) == len(r.cells)
}

// hasBetterHeader reports whether a row below r names more of the jobs' variables, which makes r a title.
// counts has how many variables r names, followed by the count of each row below it.
//
// A value may be spelt like a variable by chance. So any row but the very next must name at least two,
// and a row that also has other cells must look more like a header than r does.
func hasBetterHeader(r row, below []row, counts []int) bool {
	toBeat := counts[0]
	for i, b := range below[:min(len(below), maxTitleRows)] {
		if b.filled == 1 {
			continue
		}
		if named := counts[i+1]; named > toBeat && (named == b.filled || !b.hasValues() && !r.mayHead(b)) {
			return true
		}
		toBeat = max(toBeat, 1)
	}
	return false
}

var fileLike = regexp.MustCompile(`\w[./]\w`)

// hasValues reports whether a cell looks like a number or a file's name, as a header's cell seldom does.
func (r row) hasValues() bool {
	return slices.ContainsFunc(r.cells, func(cell string) bool {
		return numberLike.MatchString(cell) || fileLike.MatchString(cell)
	})
}

// mayHead reports whether the row, even if it starts as a comment, has a plain name for each column of the next.
func (r row) mayHead(next row) bool {
	return len(r.cells) == len(next.cells) && !next.afterGap && !slices.ContainsFunc(r.cells, func(cell string) bool {
		name := strings.TrimLeft(cell, "# ")
		return name == "" || name != variableFor(name)
	})
}

// inTitleBlock reports whether r is a line such as "Exported,2024-05-01" above the table. An empty row
// separates such lines from a wider header.
func inTitleBlock(r row, below []row, used usage) bool {
	gap := slices.IndexFunc(below[:min(len(below), maxTitleRows)], func(b row) bool { return b.afterGap })
	if gap < 0 || gap == len(below)-1 {
		return false
	}
	header := below[gap]
	if slices.ContainsFunc(below[:gap], func(b row) bool { return b.filled >= header.filled }) {
		return false
	}
	return header.filled > r.filled && (header.namesAny(used) || strings.HasSuffix(r.first(), ":"))
}

// headerOfColumn finds the header of a sheet with one column, where a title has the same shape as a header.
func headerOfColumn(rows []row, used usage) (int, error) {
	top := rows[:min(len(rows), maxTitleRows)]
	if i := slices.IndexFunc(top, func(r row) bool { return r.namesAny(used) }); i >= 0 {
		// The title "Sample" may stand over the header "sample".
		if i+1 < len(rows) && rows[i+1].namesAny(used) {
			i++
		}
		return i, nil
	}
	i := max(0, slices.IndexFunc(top, func(r row) bool { return !r.startsWithHash() }))
	if name := rows[i].first(); name != variableFor(name) || i+1 < len(rows) && rows[i+1].afterGap {
		return 0, errorAt(rows[i].line, "cannot tell whether %s is a title, a header or a value, since no job uses $%s; "+
			"start the sheet with the column's name in one word, or part its columns with commas, semicolons or tabs",
			batch.Quote(name), variableFor(name))
	}
	return i, nil
}
