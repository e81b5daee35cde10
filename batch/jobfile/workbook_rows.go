package jobfile

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"
)

// excelize's reader of rows gives each cell as it is shown, but not its type, its formula or what is
// merged. Its other calls give those at a cost that a small file can make huge, since they fill in
// every cell between the stored ones. So these facts are read from the worksheet's XML.

type worksheet struct {
	name string
	xml  []byte
}

type storedWorksheet struct {
	Rows   []storedRow `xml:"sheetData>row"`
	Merges []struct {
		Range string `xml:"ref,attr"`
	} `xml:"mergeCells>mergeCell"`
}

type storedRow struct {
	Number int          `xml:"r,attr"`
	Hidden bool         `xml:"hidden,attr"`
	Cells  []storedCell `xml:"c"`
}

type storedCell struct {
	Name    string  `xml:"r,attr"`
	Type    string  `xml:"t,attr"`
	Style   int     `xml:"s,attr"`
	Formula *string `xml:"f"`
	Value   *string `xml:"v"`
	// Inline is set for a text that is stored in the cell itself.
	Inline *struct{} `xml:"is"`
	// column counts from 0.
	column int
}

func (w *workbook) visibleWorksheets() ([]worksheet, error) {
	var links struct {
		All []struct {
			ID     string `xml:"Id,attr"`
			Target string `xml:"Target,attr"`
		} `xml:"Relationship"`
	}
	err := xml.Unmarshal(w.part("xl/_rels/workbook.xml.rels"), &links)
	if err != nil {
		return nil, err
	}
	targets := map[string]string{}
	for _, link := range links.All {
		targets[link.ID] = link.Target
	}
	var visible []worksheet
	for _, sheet := range w.file.WorkBook.Sheets.Sheet {
		target, isAbsolute := strings.CutPrefix(targets[sheet.ID], "/")
		if !isAbsolute {
			target = path.Join("xl", target)
		}
		if cmp.Or(sheet.State, "visible") == "visible" && !strings.Contains(target, "chartsheets/") {
			visible = append(visible, worksheet{sheet.Name, w.part(target)})
		}
	}
	// Several worksheets may name one part, which is then parsed for each.
	unpacked := 0
	for _, sheet := range visible {
		unpacked += len(sheet.xml)
	}
	if unpacked > w.maxBytes {
		return nil, errTooLarge(w.maxBytes)
	}
	return visible, nil
}

// part returns a file of the archive, or nil.
func (w *workbook) part(name string) []byte {
	stored, _ := w.file.Pkg.Load(name)
	content, _ := stored.([]byte)
	return content
}

// rows returns the rows of a worksheet that are not empty.
func (w *workbook) rows(sheet worksheet) ([]row, error) {
	var stored storedWorksheet
	err := xml.Unmarshal(sheet.xml, &stored)
	if err != nil {
		return nil, err
	}
	err = w.measureSharedTexts(sheet.name)
	if err != nil {
		return nil, err
	}
	shownRows, err := w.file.Rows(sheet.name)
	if err != nil {
		return nil, err
	}
	defer shownRows.Close()
	var rows []row
	line, nextLine, width := 0, 1, 0
	for _, s := range stored.Rows {
		s.Number = cmp.Or(s.Number, line+1)
		if s.Number <= line || s.Number > excelize.TotalRows {
			return nil, fmt.Errorf("row %d is out of order", s.Number)
		}
		err = w.placeCells(s.Cells, s.Number-line)
		if err != nil {
			return nil, err
		}
		var shown []string
		for ; line < s.Number; line++ {
			shownRows.Next()
			shown, err = shownRows.Columns()
			if err != nil {
				return nil, err
			}
		}
		r := w.row(s, shown)
		if r.filled > 0 || len(r.doubts) > 0 {
			r.afterGap = r.line > nextLine
			rows = append(rows, r)
			nextLine, width = r.line+1, max(width, len(r.cells))
		}
	}
	err = w.spend(len(rows) * width * cellBytes)
	if err != nil {
		return nil, err
	}
	// Rows of one width are what a spreadsheet would save as text, so both are read alike.
	for i := range rows {
		rows[i].cells = append(rows[i].cells, make([]string, width-len(rows[i].cells))...)
	}
	for _, merge := range stored.Merges {
		err = w.spread(rows, merge.Range)
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// These are what a cell counts for beside its text, and a doubt about it.
const cellBytes, doubtBytes = 2, 8

// measureSharedTexts has excelize load the texts that cells share, which it does at its first row.
func (w *workbook) measureSharedTexts(sheetName string) error {
	if w.sharedBytes != nil {
		return nil
	}
	rows, err := w.file.Rows(sheetName)
	if err != nil {
		return err
	}
	defer rows.Close()
	_, err = rows.Columns() // before Next, this reads no cell
	if err != nil {
		return err
	}
	w.sharedBytes = make([]int, len(w.file.SharedStrings.SI))
	for i, text := range w.file.SharedStrings.SI {
		w.sharedBytes[i] = len(text.String()) + len(text.R)
	}
	return nil
}

// placeCells gives each cell of a row its column, and pays for the row before excelize builds it.
// advance is how many lines the row is below the one before.
func (w *workbook) placeCells(cells []storedCell, advance int) error {
	next, width, bytes := 0, 0, advance
	for i := range cells {
		c := &cells[i]
		c.column = next
		if c.Name != "" {
			column, _, err := excelize.CellNameToCoordinates(c.Name)
			if err != nil {
				return err
			}
			c.column = column - 1
		}
		if c.column < next {
			return fmt.Errorf("cell %s is out of order", c.Name)
		}
		next = c.column + 1
		if c.isBlank() {
			continue
		}
		width = next
		format, err := w.format(c.Style)
		if err != nil {
			return err
		}
		textBytes := len(c.value())
		if c.Type == "s" && c.value() != "" {
			index, err := strconv.Atoi(c.value())
			if err != nil || index < 0 || index >= len(w.sharedBytes) {
				return errors.New("a cell refers to a text that is missing")
			}
			textBytes = w.sharedBytes[index]
		}
		bytes += textBytes*max(1, strings.Count(format.code, "@")) + len(format.code)/8
	}
	return w.spend(bytes + width*cellBytes)
}

func (c storedCell) isBlank() bool { return c.Value == nil && c.Formula == nil && c.Inline == nil }

func (c storedCell) value() string {
	if c.Value == nil {
		return ""
	}
	return strings.TrimSpace(*c.Value)
}

func (w *workbook) row(stored storedRow, shown []string) row {
	r := row{line: stored.Number, hidden: stored.Hidden, cells: shown}
	for _, c := range stored.Cells {
		if c.isBlank() || c.column >= len(shown) {
			continue
		}
		text, doubt := w.cellText(c, strings.TrimSpace(shown[c.column]))
		r.cells[c.column] = text
		if doubt != "" {
			r.doubts = append(r.doubts, cellDoubt{c.column, doubt})
		}
		if c.column == 0 {
			// An error such as #N/A must not pass for a comment.
			r.quoted = c.Type == "e" || c.Formula != nil && textFormula.MatchString("="+*c.Formula)
		}
	}
	r.filled = countFilled(r.cells)
	return r
}

// spread gives the value of merged cells to each of their rows. The columns after their first are
// left empty, so that a title stays one cell.
func (w *workbook) spread(rows []row, merged string) error {
	first, last, _ := strings.Cut(merged, ":")
	left, top, err := excelize.CellNameToCoordinates(first)
	if err != nil {
		return err
	}
	right, bottom, err := excelize.CellNameToCoordinates(cmp.Or(last, first))
	if err != nil {
		return err
	}
	start, found := slices.BinarySearchFunc(rows, top, func(r row, line int) int { return r.line - line })
	if !found || rows[start].cell(left-1) == "" {
		return nil
	}
	value := rows[start].cells[left-1]
	doubt := slices.IndexFunc(rows[start].doubts, func(d cellDoubt) bool { return d.column == left-1 })
	for i := start; i < len(rows) && rows[i].line <= bottom; i++ {
		r := &rows[i]
		err := w.spend(len(value) + len(r.cells) + max(0, min(right, len(r.cells))-left)*doubtBytes)
		if err != nil {
			return err
		}
		for column := left; column < min(right, len(r.cells)); column++ {
			r.cells[column] = ""
			r.doubts = append(r.doubts, cellDoubt{column, "is merged with the cell to its left; give each column its own value"})
		}
		if i > start {
			r.cells[left-1] = value
			r.mergedFrom = min(top, cmp.Or(r.mergedFrom, top))
		}
		if i > start && doubt >= 0 {
			r.doubts = append(r.doubts, rows[start].doubts[doubt])
		}
		r.filled = countFilled(r.cells)
	}
	return nil
}
