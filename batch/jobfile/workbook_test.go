package jobfile_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func addWorksheet(t *testing.T, book *excelize.File, name string, rows [][]any) {
	t.Helper()
	_, err := book.NewSheet(name)
	must(t, err)
	for i, row := range rows {
		must(t, book.SetSheetRow(name, fmt.Sprint("A", i+1), &row))
	}
}

func newWorkbook(t *testing.T, rows [][]any) *excelize.File {
	t.Helper()
	book := excelize.NewFile()
	addWorksheet(t, book, "Sheet1", rows)
	return book
}

func save(t *testing.T, book *excelize.File) string {
	t.Helper()
	saved, err := book.WriteToBuffer()
	must(t, err)
	return saved.String()
}

func zipOf(t *testing.T, parts map[string]string) string {
	t.Helper()
	var saved bytes.Buffer
	archive := zip.NewWriter(&saved)
	for name, content := range parts {
		part, err := archive.Create(name)
		must(t, err)
		_, err = io.WriteString(part, content)
		must(t, err)
	}
	must(t, archive.Close())
	return saved.String()
}

// withRows saves a workbook with this XML as its rows, since excelize cannot write all that other programs do.
func withRows(t *testing.T, book *excelize.File, rows string) string {
	t.Helper()
	saved := save(t, book)
	archive, err := zip.NewReader(strings.NewReader(saved), int64(len(saved)))
	must(t, err)
	parts := map[string]string{}
	for _, file := range archive.File {
		part, err := file.Open()
		must(t, err)
		content, err := io.ReadAll(part)
		must(t, err)
		parts[file.Name] = string(content)
	}
	parts["xl/worksheets/sheet1.xml"] = "<worksheet><sheetData>" + rows + "</sheetData></worksheet>"
	return zipOf(t, parts)
}

func textCell(text string) string { return `<c t="inlineStr"><is><t>` + text + `</t></is></c>` }

// withCell is a workbook whose cell B2, under the header v, has this XML and this format, which is a code or an id.
func withCell(t *testing.T, format any, attributes, content string) string {
	t.Helper()
	book, style := excelize.NewFile(), &excelize.Style{}
	switch format := format.(type) {
	case string:
		style.CustomNumFmt = &format
	case int:
		style.NumFmt = format
	}
	id, err := book.NewStyle(style)
	must(t, err)
	return withRows(t, book, fmt.Sprintf(`<row>%s%s</row><row>%s<c s="%d" %s>%s</c></row>`,
		textCell("id"), textCell("v"), textCell("a"), id, attributes, content))
}

func TestAWorkbookIsReadAsItsTextWouldBe(t *testing.T) {
	book := newWorkbook(t, [][]any{
		{"Run 12"}, {}, {nil, "Sample ID", "note", "ok", "note"}, {nil, " 007 ", "x", true, "y"}, {}, {"# lost"},
		{nil, "é", nil, false},
	})
	must(t, book.MergeCell("Sheet1", "A1", "E2"))
	for _, command := range []string{"run $Sample_ID", "./run.sh"} {
		wantItems(t, command, save(t, book), `{"Sample_ID":"007","ok":"TRUE"},{"Sample_ID":"é","ok":"FALSE"}`)
	}
	sections := newWorkbook(t, [][]any{{"[Header]"}, {"FileFormatVersion", 2}, {}, {"[Data]"}, {"Sample_ID", "index"}, {"s1", "ACGT"}})
	wantItems(t, "./run.sh", save(t, sections), `{"Sample_ID":"s1","index":"ACGT"}`)
}

func TestNumbersAndDatesInAWorkbook(t *testing.T) {
	for _, c := range []struct {
		format       any
		stored, want string
	}{
		{0, "0.10000000000000001", "0.1"}, {0, "0.30000000000000004", "0.3"}, {0, "1000000000000000", "1E+15"}, {0, "1E+15", "1E+15"},
		{0, "123456789012345", "123456789012345"}, {0, "1.0000000000000001E-5", "0.00001"}, {0, "-7", "-7"}, {0, "5E-20", "5E-20"},
		{"000", "7", "007"}, {2, "1.1000000000000001", "1.10"}, {11, "5E-8", "5.00E-08"}, {4, "1234.5", "1234.50"},
		{`"S-"000`, "12", "S-012"}, {9, "0.05", "5%"}, {49, "7", "7"},
		{14, "45323", "2024-02-01"}, {"dd/mm/yyyy", "45323", "2024-02-01"}, {22, "45323.5", "2024-02-01 12:00:00"},
		{"yyyymmdd", "45323", "20240201"}, {21, "0.5", "12:00:00"},
	} {
		wantItems(t, "run $v", withCell(t, c.format, "", "<v>"+c.stored+"</v>"), `{"id":"a","v":"`+c.want+`"}`)
	}
	wantItems(t, "run $v", withCell(t, 2, `t="inlineStr"`, "<is><t>007</t></is>"), `{"id":"a","v":"007"}`)
	wantItems(t, "run $v", withCell(t, 14, `t="d"`, "<v>2024-02-01T00:00:00Z</v>"), `{"id":"a","v":"2024-02-01"}`)
	wantItems(t, "run $v", withCell(t, 0, "", "<f>1+1</f><v>2</v>"), `{"id":"a","v":"2"}`)
	wantItems(t, "run $v", withCell(t, 0, `t="str"`, `<f>""</f><v></v>`), `{"id":"a","v":""}`)
}

func TestCellsThatMayNotBeWhatWasMeant(t *testing.T) {
	for _, c := range []struct {
		format                            any
		attributes, content, cause, shown string
	}{
		{2, "", "<v>0.126</v>", `shows "0.13" but holds 0.126`, "0.13"},
		{9, "", "<v>0.126</v>", `shows "13%" but holds 0.126`, "13%"},
		{0, "", "<v>1234567890123450</v>", "holds 1.23456789012345E+15", "1.23456789012345E+15"},
		{16, "", "<v>45537</v>", `shows "2-Sep" but holds a whole date`, "2-Sep"},
		{0, `t="e"`, "<f>NA()</f><v>#N/A</v>", `has the error "#N/A"`, "#N/A"},
	} {
		saved := withCell(t, c.format, c.attributes, c.content)
		wantRefusal(t, "run $id $v", saved, 2, "cell B2 "+c.cause)
		wantRefusal(t, "./run.sh", saved, 2, "cell B2 "+c.cause)
		wantItems(t, "run $id", saved, `{"id":"a","v":"`+c.shown+`"}`)
	}
	for _, content := range []string{"<f>1+1</f>", "<f>1+1</f><v></v>"} {
		wantRefusal(t, "run $id", withCell(t, 0, "", content), 2, "cell B2 has a formula that was never calculated")
	}
	pending := excelize.NewFile()
	must(t, pending.SetCalcProps(&excelize.CalcPropsOptions{FullCalcOnLoad: new(true)}))
	wantRefusal(t, "run $v", withRows(t, pending, "<row>"+textCell("v")+"</row><row><c><f>1+1</f><v>0</v></c></row>"), 2, "never calculated")
}

func TestHiddenAndMergedCells(t *testing.T) {
	rows := [][]any{{"patient", "id"}, {"p", "a"}, {nil, "b"}, {"q"}}
	book := newWorkbook(t, rows)
	must(t, book.MergeCell("Sheet1", "A2", "A3"))
	must(t, book.SetColVisible("Sheet1", "A", false))
	wantItems(t, "run $id", save(t, book), `{"patient":"p","id":"a"},{"patient":"p","id":"b"},{"patient":"q","id":""}`)
	must(t, book.MergeCell("Sheet1", "A4", "B4"))
	wantRefusal(t, "run $id", save(t, book), 4, "cell B4 is merged")
	must(t, book.SetRowVisible("Sheet1", 3, false))
	wantRefusal(t, "run $id", save(t, book), 3, "hidden")

	book = newWorkbook(t, [][]any{{"id", "reads"}, {nil, "first"}, {"a", "a.fq"}})
	must(t, book.MergeCell("Sheet1", "A1", "A2"))
	wantRefusal(t, "run $id", save(t, book), 2, "merged with the header")
}

func TestTheWorksheetIsTheOneThatNamesTheJobsVariables(t *testing.T) {
	book := newWorkbook(t, [][]any{{"Fill in the next worksheet."}})
	addWorksheet(t, book, "May", [][]any{{"id", "reads"}, {"a", "a.fq"}})
	addWorksheet(t, book, "Empty", nil)
	wantItems(t, "run $id", save(t, book), `{"id":"a","reads":"a.fq"}`)
	wantRefusal(t, "./run.sh", save(t, book), 1, `both worksheet "Sheet1" and worksheet "May"`)

	addWorksheet(t, book, "June", [][]any{{"id", "reads"}, {"b", "b.fq"}, {"Total", 1}})
	wantRefusal(t, "run $id", save(t, book), 1, `both worksheet "May" and worksheet "June"`)
	must(t, book.SetSheetVisible("May", false))
	wantRefusal(t, "run $id", save(t, book), 3, `in worksheet "June", "Total" looks like a row of totals`)
}

func TestFilesThatAreNoUsableWorkbook(t *testing.T) {
	whole := save(t, newWorkbook(t, [][]any{{"id"}, {"a"}}))
	longText := newWorkbook(t, [][]any{{strings.Repeat("x", 30_000)}})
	for cause, files := range map[string][]string{
		".xls":           {"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1"},
		".ods":           {zipOf(t, map[string]string{"mimetype": "", "content.xml": ""})},
		"Numbers":        {zipOf(t, map[string]string{"Index/Document.iwa": ""})},
		"not a workbook": {zipOf(t, map[string]string{"samples.csv": "id\na"})},
		"damaged": {
			whole[:len(whole)/2],
			zipOf(t, map[string]string{"xl/workbook.xml": ""}),
			withRows(t, excelize.NewFile(), "<row>"+textCell("id")+"</row><row><c>"),
			withRows(t, excelize.NewFile(), `<row><c t="s"><v>9</v></c></row>`),
			withRows(t, excelize.NewFile(), `<row r="2"/><row r="1"/>`),
		},
		"more than 64Mi": {
			zipOf(t, map[string]string{"xl/workbook.xml": strings.Repeat(" ", 65<<20)}),
			withRows(t, longText, "<row>"+strings.Repeat(`<c t="s"><v>0</v></c>`, 3000)+"</row>"),
			withRows(t, excelize.NewFile(), `<row><c r="XFD1"><v>1</v></c></row>`+strings.Repeat("<row><c><v>1</v></c></row>", 3000)),
		},
	} {
		for _, saved := range files {
			wantRefusal(t, "run $id", saved, 1, cause)
		}
	}
}
