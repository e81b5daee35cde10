package jobfile

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"

	"example.com/sheaf/batch"
)

// A cellDoubt is a reason why a cell's text may not be the value that was meant.
type cellDoubt struct {
	// column counts from 0.
	column int
	// cause continues a sentence that starts with the cell's name.
	cause string
}

// cellText returns what a job gets for a cell, and perhaps a doubt about it.
func (w *workbook) cellText(c storedCell, shown string) (text, doubt string) {
	switch {
	case w.lacksResult(c):
		return "", "has a formula that was never calculated; open the workbook in a spreadsheet and save it again"
	case c.Type == "e":
		return shown, fmt.Sprintf("has the error %s; mend its formula, or type a value", batch.Quote(shown))
	case c.Type == "d":
		return strings.TrimSuffix(strings.TrimSuffix(c.value(), "Z"), "T00:00:00"), ""
	case c.Type != "" && c.Type != "n":
		return shown, ""
	}
	number, err := strconv.ParseFloat(c.value(), 64)
	if err != nil {
		return shown, ""
	}
	switch w.formats[c.Style].kind {
	case general:
		return generalNumber(number)
	case localDate:
		return w.isoDate(number, shown)
	case partialDate:
		return shown, fmt.Sprintf("shows %s but holds a whole date, which a spreadsheet may have made of a name or a range; "+
			"format the column as text and type the value again, or format it as yyyy-mm-dd", batch.Quote(shown))
	case unambiguousTime:
		return shown, ""
	}
	return formattedNumber(number, shown)
}

// lacksResult is for the formulas that a program has written. Some leave the result out. Others write
// 0, and ask for everything to be calculated when the file is opened.
func (w *workbook) lacksResult(c storedCell) bool {
	if c.Formula == nil || c.Inline != nil {
		return false
	}
	calculation := w.file.WorkBook.CalcPr
	isPending := calculation != nil && calculation.FullCalcOnLoad != nil && *calculation.FullCalcOnLoad
	return c.Value == nil || c.value() == "" && (c.Type != "str" || isPending) || c.value() == "0" && isPending
}

// A spreadsheet keeps this many digits of a number, and turns the rest into zeros.
const keptDigits = 15

func rounded(number float64) float64 {
	number, _ = strconv.ParseFloat(strconv.FormatFloat(number, 'G', keptDigits, 64), 64)
	return number
}

// significantDigits leaves out an exponent, and the zeros at both ends.
func significantDigits(number string) string {
	mantissa, _, _ := strings.Cut(strings.ReplaceAll(number, "E-", "E+"), "E+")
	return strings.Trim(strings.Join(digits.FindAllString(mantissa, -1), ""), "0")
}

// generalNumber writes a number that has no format as it was typed, whatever the column's width.
func generalNumber(number float64) (text, doubt string) {
	number = rounded(number)
	size := math.Abs(number)
	if size == 0 || size >= 1e-9 && size < 1e15 {
		return strconv.FormatFloat(number, 'f', -1, 64), ""
	}
	text = strconv.FormatFloat(number, 'E', -1, 64)
	// A spreadsheet shows six digits of such a number. One with more was typed in full, as an id is.
	if size > 1 && len(significantDigits(text)) > 6 {
		return text, fmt.Sprintf("holds %s, and a spreadsheet keeps only %d digits of a number; "+
			"format the column as text and type the value again", text, keptDigits)
	}
	return text, ""
}

// numberDecoration is what differs with the reader's country, and no program takes as part of a number.
var numberDecoration = regexp.MustCompile(`[,\s\p{Zs}\p{Sc}]`)

// formattedNumber keeps what a format adds, as in 007, 1.10 or S-12, and has a doubt if it hides anything.
func formattedNumber(number float64, shown string) (text, doubt string) {
	held, doubt := generalNumber(number)
	plain := numberDecoration.ReplaceAllString(shown, "")
	shownNumber, err := strconv.ParseFloat(plain, 64)
	if err == nil && rounded(shownNumber) == rounded(number) {
		return plain, doubt
	}
	showsAll := strings.Contains(strings.Join(digits.FindAllString(shown, -1), ""), significantDigits(held))
	if err != nil && showsAll && digits.MatchString(shown) && (number >= 0 || strings.Contains(shown, "-")) {
		return shown, doubt
	}
	return shown, fmt.Sprintf("shows %s but holds %s; "+
		"format the column as General to use what it holds, or type what it shows",
		batch.Quote(shown), held)
}

func (w *workbook) isoDate(days float64, shown string) (text, doubt string) {
	properties := w.file.WorkBook.WorkbookPr
	date, err := excelize.ExcelDateToTime(days, properties != nil && properties.Date1904)
	if err != nil || days < 1 || date.Year() > 9999 {
		return shown, fmt.Sprintf("is formatted as a date but holds %v; format it as General", days)
	}
	return strings.TrimSuffix(date.Round(time.Second).Format(time.DateTime), " 00:00:00"), ""
}

type formatKind int

const (
	general formatKind = iota
	otherNumber
	// localDate does not start with the year, so it reads differently from country to country.
	localDate
	// partialDate lacks the year or the day.
	partialDate
	// unambiguousTime is a time of day, a duration, or a date that starts with its year.
	unambiguousTime
)

type numberFormat struct {
	kind formatKind
	// code is "" for one that is built in.
	code string
}

// maxFormatBytes allows for the 255 characters that Excel does.
const maxFormatBytes = 1 << 10

func (w *workbook) format(style int) (numberFormat, error) {
	if format, isKnown := w.formats[style]; isKnown {
		return format, nil
	}
	var format numberFormat
	if styles := w.file.Styles; styles != nil && styles.CellXfs != nil && style > 0 && style < len(styles.CellXfs.Xf) {
		if id := styles.CellXfs.Xf[style].NumFmtID; id != nil {
			format = w.formatByID(*id)
		}
	}
	if len(format.code) > maxFormatBytes {
		return format, errors.New("a number format is too long")
	}
	w.formats[style] = format
	return format, nil
}

// formatByID knows the built-in formats by the numbers that ECMA-376 gives them in section 18.8.30.
func (w *workbook) formatByID(id int) numberFormat {
	if custom := w.file.Styles.NumFmts; custom != nil {
		for _, format := range custom.NumFmt {
			if format.NumFmtID == id {
				return numberFormat{kindOfFormat(format.FormatCode), format.FormatCode}
			}
		}
	}
	switch {
	case id == 0, id == 49:
		return numberFormat{kind: general}
	case id == 16, id == 17:
		return numberFormat{kind: partialDate}
	case id >= 18 && id <= 21, id >= 45 && id <= 47:
		return numberFormat{kind: unambiguousTime}
	case id == 14, id == 15, id == 22, id >= 27 && id <= 36, id >= 50 && id <= 58:
		return numberFormat{kind: localDate}
	}
	return numberFormat{kind: otherNumber}
}

// formatLiteral matches what a format shows as it is, and its colours, conditions and languages.
var formatLiteral = regexp.MustCompile(`"[^"]*"|[\\_*].|\[[^\]hms][^\]]*\]|\[magenta\]|general`)

func kindOfFormat(code string) formatKind {
	code = strings.ToLower(code)
	if code == "general" || code == "@" {
		return general
	}
	// The system's own long date is shown in the reader's order, whatever the code says.
	isSystemDate := strings.Contains(code, "f800]") || strings.Contains(code, "sysdate]")
	code = formatLiteral.ReplaceAllString(code, "")
	hasYear, hasDay := strings.Contains(code, "y"), strings.Contains(code, "d")
	switch {
	case strings.HasPrefix(code, "yyyy") && !isSystemDate:
		return unambiguousTime
	case hasYear && hasDay:
		return localDate
	case hasYear, hasDay:
		return partialDate
	case strings.ContainsAny(code, "hs"):
		return unambiguousTime
	}
	return otherNumber
}
