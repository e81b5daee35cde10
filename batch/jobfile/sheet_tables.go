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

// A table is a header, with perhaps a title above it, and its rows. A file has several if it is a
// workbook with several worksheets, or has sections.
type table struct {
	// worksheet is "" unless the file has several. section is "" or a heading such as "[Data]".
	worksheet, section string
	rows               []row
	inWorkbook         bool
	// text is set if the table is the whole of a text file.
	text string
}

// name is for messages, and is "" for a file's only table.
func (t table) name() string {
	if t.worksheet == "" {
		return t.section
	}
	return strings.TrimSpace("worksheet " + batch.Quote(t.worksheet) + " " + t.section)
}

// tablesOf returns the tables, none of them empty, that may hold a file's samples.
func tablesOf(saved []byte, maxBytes int) ([]table, error) {
	if isWorkbook(saved) {
		return tablesOfWorkbook(saved, min(maxBytes, maxWorkbookBytes))
	}
	text, err := io.ReadAll(cleanLines(bytes.NewReader(saved)))
	if err != nil {
		return nil, err
	}
	whole := table{text: string(text)}
	whole.rows, err = rowsOfText(whole.text)
	if err != nil {
		return nil, err
	}
	return whole.sections(), nil
}

var (
	sectionHeading = regexp.MustCompile(`^\[\pL[\w .-]*\]$`)
	// sampleSection matches Illumina's [Data] and [BCLConvert_Data], and Cell Ranger's [libraries] and
	// [samples]. Their other sections hold settings.
	sampleSection = regexp.MustCompile(`(?i)^\[((.*[_ ])?data|libraries|samples)\]$`)
	// mainSection lists what was sequenced. Other sections, such as [Cloud_Data], add to it.
	mainSection = regexp.MustCompile(`(?i)^\[(bclconvert_)?data\]$`)
)

func (r row) isHeading() bool { return r.filled == 1 && sectionHeading.MatchString(r.cells[0]) }

// hasSections tells headings from values that happen to be in brackets.
func (t table) hasSections() bool {
	first := slices.IndexFunc(t.rows, func(r row) bool { return !r.startsWithHash() })
	if first >= 0 && t.rows[first].isHeading() {
		return true
	}
	return slices.ContainsFunc(t.rows, func(r row) bool { return r.isHeading() && sampleSection.MatchString(r.cells[0]) })
}

// sections returns the sections that are known to list samples or, if there are none, all of them.
func (t table) sections() []table {
	all := []table{t}
	if t.hasSections() {
		all = []table{{worksheet: t.worksheet, inWorkbook: t.inWorkbook}}
		for _, r := range t.rows {
			if r.isHeading() {
				all = append(all, table{worksheet: t.worksheet, section: r.cells[0], inWorkbook: t.inWorkbook})
				continue
			}
			last := &all[len(all)-1]
			last.rows = append(last.rows, r)
		}
		holdsSamples := func(section table) bool { return sampleSection.MatchString(section.section) }
		if slices.ContainsFunc(all, holdsSamples) {
			all = slices.DeleteFunc(all, func(section table) bool { return !holdsSamples(section) })
		}
	}
	return slices.DeleteFunc(all, func(section table) bool { return len(section.rows) == 0 })
}

// named returns the loose spellings of the jobs' variables that the table's header names.
func (t table) named(used usage) map[string]bool {
	rows, err := t.fromHeader(used)
	if err != nil {
		// A table whose header is in doubt stays in the running, so that it is never silently passed over.
		rows = t.rows[:min(len(t.rows), maxTitleRows)]
		return slices.MaxFunc(rows, func(a, b row) int { return a.countNamed(used) - b.countNamed(used) }).named(used)
	}
	return rows[0].named(used)
}

// chooseTable returns the table whose header names the most of the jobs' variables.
func chooseTable(tables []table, used usage) (table, error) {
	switch len(tables) {
	case 0:
		return table{}, errorAt(1, "the sheet is empty, or has no samples")
	case 1:
		return tables[0], nil
	}
	named := make([]map[string]bool, len(tables))
	most := 0
	for i, t := range tables {
		named[i] = t.named(used)
		most = max(most, len(named[i]))
	}
	var best, main []int
	for i, t := range tables {
		if len(named[i]) == most {
			best = append(best, i)
		}
		if len(named[i]) == most && mainSection.MatchString(t.section) {
			main = append(main, i)
		}
	}
	if len(main) > 0 {
		best = main
	}
	chosen := tables[best[0]]
	missing := map[string]string{}
	for _, needed := range used.needed {
		if !named[best[0]][normalizeName(needed)] {
			missing[normalizeName(needed)] = needed
		}
	}
	for i, other := range tables {
		for _, name := range slices.Sorted(maps.Keys(named[i])) {
			if needed := missing[name]; needed != "" {
				return table{}, errorAt(other.rows[0].line, "$%s is a column of %s, but the jobs also use columns of %s; "+
					"put them all in one table", needed, other.name(), chosen.name())
			}
		}
	}
	if len(best) > 1 {
		other := tables[best[1]]
		return table{}, errorAt(other.rows[0].line, "both %s and %s may hold the samples, since each names %d of the jobs' "+
			"variables; remove one of them, or hide it if it is a worksheet", chosen.name(), other.name(), most)
	}
	return chosen, nil
}
