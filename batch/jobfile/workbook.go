package jobfile

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/units"
)

// maxWorkbookBytes bounds a workbook's unpacked size, which may be a thousand times that of its file.
const maxWorkbookBytes = 64 << 20

const (
	zipSignature = "PK\x03\x04"
	// oleSignature starts an .xls file, and an .xlsx file that has a password.
	oleSignature = "\xD0\xCF\x11\xE0"

	saveAsXLSX = `save it as .xlsx or as "CSV UTF-8"`
)

func isWorkbook(saved []byte) bool {
	return bytes.HasPrefix(saved, []byte(zipSignature)) || bytes.HasPrefix(saved, []byte(oleSignature))
}

// UnpackedSize is how many bytes reading a sheet starts from. For a workbook that is the size which its
// archive declares, and which archive/zip holds it to.
func UnpackedSize(saved []byte) int64 {
	archive, err := zip.NewReader(bytes.NewReader(saved), int64(len(saved)))
	if err != nil {
		return int64(len(saved))
	}
	var size int64
	for _, part := range archive.File {
		size += int64(min(part.UncompressedSize64, maxWorkbookBytes+1))
	}
	return size
}

// checkArchive refuses what is not an .xlsx file, or is too large, before anything is unpacked.
func checkArchive(saved []byte, maxBytes int) error {
	if bytes.HasPrefix(saved, []byte(oleSignature)) {
		return errorAt(1, "this is an old Excel workbook (.xls), or has a password; %s, with no password", saveAsXLSX)
	}
	archive, err := zip.NewReader(bytes.NewReader(saved), int64(len(saved)))
	if err != nil {
		return errDamaged(err)
	}
	has := func(suffix string) bool {
		return slices.ContainsFunc(archive.File, func(part *zip.File) bool { return strings.HasSuffix(part.Name, suffix) })
	}
	switch {
	case has("workbook.xml"):
	case has("content.xml"):
		return errorAt(1, "this is an OpenDocument file (.ods); %s", saveAsXLSX)
	case has(".iwa"), has("Index.zip"):
		return errorAt(1, "this is a Numbers file; export it to Excel or to CSV")
	case has("workbook.bin"):
		return errorAt(1, "this is a binary workbook (.xlsb); %s", saveAsXLSX)
	default:
		return errorAt(1, "this is a zip archive but not a workbook; unpack the sheet from it")
	}
	if UnpackedSize(saved) > int64(maxBytes) {
		return errTooLarge(maxBytes)
	}
	return nil
}

func errDamaged(cause any) error {
	return errorAt(1, "this workbook is damaged or cut off (%.200s); open it, and %s", fmt.Sprint(cause), saveAsXLSX)
}

func errTooLarge(maxBytes int) error {
	return errorAt(1, `this workbook takes more than %s when it is unpacked; save its samples as "CSV UTF-8"`,
		units.FormatBytes(int64(maxBytes)))
}

// workbook is an open .xlsx file.
type workbook struct {
	file *excelize.File
	// spent is the size of the cells so far. It needs a limit of its own, since a few bytes can repeat
	// a long text, or put a cell thousands of columns to the right.
	spent, maxBytes int
	// sharedBytes has the length of each text that cells refer to by its index.
	sharedBytes []int
	formats     map[int]numberFormat
}

func (w *workbook) spend(bytes int) error {
	w.spent += bytes
	if w.spent > w.maxBytes {
		return errTooLarge(w.maxBytes)
	}
	return nil
}

// tablesOfWorkbook returns the tables of the worksheets that are not hidden.
func tablesOfWorkbook(saved []byte, maxBytes int) (tables []table, err error) {
	defer func() {
		// excelize trusts some of a file's indexes.
		if cause := recover(); cause != nil {
			tables, err = nil, errDamaged(cause)
		}
		if _, isWorded := errors.AsType[*batch.Error](err); err != nil && !isWorded {
			err = errDamaged(err)
		}
	}()
	err = checkArchive(saved, maxBytes)
	if err != nil {
		return nil, err
	}
	// With both limits alike, nothing is unpacked to disk.
	limits := excelize.Options{UnzipSizeLimit: int64(maxBytes), UnzipXMLSizeLimit: int64(maxBytes)}
	file, err := excelize.OpenReader(bytes.NewReader(saved), limits)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	w := &workbook{file: file, maxBytes: maxBytes, formats: map[int]numberFormat{}}
	worksheets, err := w.visibleWorksheets()
	if err != nil {
		return nil, err
	}
	for _, sheet := range worksheets {
		whole := table{inWorkbook: true}
		if len(file.WorkBook.Sheets.Sheet) > 1 {
			whole.worksheet = sheet.name
		}
		whole.rows, err = w.rows(sheet)
		if err != nil {
			return nil, err
		}
		tables = append(tables, whole.sections()...)
	}
	return tables, nil
}
