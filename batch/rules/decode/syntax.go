package decode

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/sheaf/batch"
)

const jsonSpace = " \t\r\n"

// jsonText returns a body's text without the white space, or DOS's end-of-file mark, that may follow the JSON.
func jsonText(body []byte) ([]byte, error) {
	text, err := Text(body)
	return bytes.TrimRight(text, jsonSpace+"\x1A"), err
}

func malformedAt(text []byte, offset int, cause string) *batch.Error {
	before := text[:min(offset, len(text))]
	line := bytes.Count(before, []byte("\n")) + 1
	column := utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]) + 1
	e := batch.Errorf(batch.CodeMalformedBody, "line %d, column %d: %s", line, column, cause)
	e.Line, e.Column = line, column
	return e
}

var (
	trailingComma = regexp.MustCompile(`^,\s*[}\]]`)
	fileName      = regexp.MustCompile(`^[\w./~-]{1,200}\.(json|jsonl|gz)$`)
)

// syntaxError words the error that stopped the reader, or returns nil.
func (r *reader) syntaxError() error {
	if r.err == nil {
		return nil
	}
	offset, cause := len(r.text), r.err.Error()
	syntax, _ := errors.AsType[*jsontext.SyntacticError](r.err)
	if syntax != nil && syntax.Err != nil {
		offset, cause = int(syntax.ByteOffset), syntax.Err.Error()
	}
	offset = min(offset, len(r.text))
	comma, isTrailingComma := trailingCommaAt(r.text, offset)
	switch {
	case errors.Is(r.err, io.ErrUnexpectedEOF), errors.Is(r.err, io.EOF):
		offset, cause = len(r.text), "the JSON is cut off before its end"
	case errors.Is(r.err, jsontext.ErrDuplicateName):
		cause = fmt.Sprintf("the key %s is given twice (a duplicate)", batch.Quote(syntax.JSONPointer.LastToken()))
	case strings.Contains(cause, "max depth"):
		cause = "the JSON is nested too deeply"
	case isTrailingComma:
		offset, cause = comma, "not valid JSON: a comma cannot follow the last entry"
	case fileName.Match(r.text):
		cause = "not valid JSON, but it looks like a file's name; with curl, write @ before the name"
	default:
		cause = ExplainSyntax(cause)
	}
	return malformedAt(r.text, offset, cause)
}

// trailingCommaAt reports whether an error at an offset is about a comma after the last entry, and where that
// comma is. The library blames either the comma or the bracket behind it, depending on how it was reading.
func trailingCommaAt(text []byte, offset int) (comma int, found bool) {
	comma = bytes.LastIndexByte(text[:min(offset+1, len(text))], ',')
	if comma < 0 || !trailingComma.Match(text[comma:]) {
		return 0, false
	}
	upToError := text[comma:max(comma, offset)]
	return comma, len(bytes.TrimRight(upToError, jsonSpace)) <= 1
}

// ExplainSyntax rewords a complaint of jsontext. Where the character shows a usual mistake, it names that.
func ExplainSyntax(cause string) string {
	isAbout := func(characters ...string) bool {
		return slices.ContainsFunc(characters, func(c string) bool {
			return strings.Contains(cause, "character '"+c+"'")
		})
	}
	switch {
	case strings.Contains(cause, "in string"), strings.Contains(cause, "in number"):
	case isAbout("/", "#"):
		return "not valid JSON: it cannot hold comments; remove this one"
	case isAbout(`\'`, "“"):
		return `not valid JSON: it takes only straight double quotes (")`
	case isAbout("`"):
		return "not valid JSON: this looks like Markdown; remove the lines of ``` around the text"
	case isAbout(`\u00a0`):
		return "not valid JSON: this is a no-break space, as in text from a web page; type a plain one"
	case isAbout("N", "I", "T", "F") && strings.Contains(cause, "at start of value"):
		return "not valid JSON: it has no NaN, Infinity, None, True or False; " +
			"write a number, null, true, false or text in quotes"
	}
	return "not valid JSON: " + cause
}

// atEnd reports whether the text is used up, or a syntax error ended it.
func (r *reader) atEnd() bool { return r.err != nil || len(r.Rest()) == 0 }

// finish returns the syntax error, if any, of a text that should hold a single value.
func (r *reader) finish() error {
	if !r.atEnd() {
		rest := bytes.TrimLeft(r.Rest(), jsonSpace)
		return malformedAt(r.text, len(r.text)-len(rest),
			"more follows the end of the JSON; only POST /batches/ID/jobs takes jobs in a row")
	}
	return r.syntaxError()
}
