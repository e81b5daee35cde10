package decode

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/sheaf/batch"
)

const jsonSpace = " \t\r\n"

// plainText undoes what editors add to a file: a byte-order mark, UTF-16, and DOS's end-of-file mark.
func plainText(body []byte) ([]byte, error) {
	var err error
	switch {
	case bytes.HasPrefix(body, []byte{0xFF, 0xFE}), len(body) >= 2 && body[0] != 0 && body[1] == 0:
		body, err = fromUTF16(body, binary.LittleEndian)
	case bytes.HasPrefix(body, []byte{0xFE, 0xFF}), len(body) >= 2 && body[0] == 0 && body[1] != 0:
		body, err = fromUTF16(body, binary.BigEndian)
	}
	return bytes.TrimRight(bytes.TrimPrefix(body, []byte("\uFEFF")), jsonSpace+"\x1A"), err
}

// fromUTF16 refuses broken text, where the usual decoders would quietly replace characters.
func fromUTF16(body []byte, order binary.ByteOrder) ([]byte, error) {
	text := make([]byte, 0, len(body)/2)
	for len(body) >= 2 {
		r, size := rune(order.Uint16(body)), 2
		if utf16.IsSurrogate(r) {
			if len(body) < 4 {
				break
			}
			if r, size = utf16.DecodeRune(r, rune(order.Uint16(body[2:]))), 4; r == utf8.RuneError {
				break
			}
		}
		text, body = utf8.AppendRune(text, r), body[size:]
	}
	if len(body) > 0 {
		return nil, malformedAt(text, len(text), "the body starts as UTF-16 but is not valid as such; send UTF-8, and with curl use --data-binary")
	}
	return text, nil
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
	// jsontext blames a trailing comma or the bracket behind it, depending on how it was reading.
	offset = min(offset, len(r.text))
	comma := bytes.LastIndexByte(r.text[:min(offset+1, len(r.text))], ',')
	switch {
	case errors.Is(r.err, io.ErrUnexpectedEOF), errors.Is(r.err, io.EOF):
		offset, cause = len(r.text), "the JSON is cut off before its end"
	case errors.Is(r.err, jsontext.ErrDuplicateName):
		cause = fmt.Sprintf("the key %s is given twice (a duplicate)", batch.Quote(syntax.JSONPointer.LastToken()))
	case strings.Contains(cause, "max depth"):
		cause = "the JSON is nested too deeply"
	case strings.Contains(cause, "invalid UTF-8"):
		cause = "invalid UTF-8; save the file as UTF-8"
	case comma >= 0 && trailingComma.Match(r.text[comma:]) && len(bytes.TrimRight(r.text[comma:max(comma, offset)], jsonSpace)) <= 1:
		offset, cause = comma, "not valid JSON: a comma cannot follow the last entry"
	case fileName.Match(r.text):
		cause = "not valid JSON, but it looks like a file's name; with curl, write @ before the name"
	default:
		cause = "not valid JSON: " + cause
	}
	return malformedAt(r.text, offset, cause)
}

// atEnd reports whether the text is used up, or a syntax error ended it.
func (r *reader) atEnd() bool { return r.err != nil || r.dec.InputOffset() == int64(len(r.text)) }

// finish returns the syntax error, if any, of a text that should hold a single value.
func (r *reader) finish() error {
	if !r.atEnd() {
		rest := bytes.TrimLeft(r.text[r.dec.InputOffset():], jsonSpace)
		return malformedAt(r.text, len(r.text)-len(rest), "more follows the end of the JSON; only POST /batches/ID/jobs takes jobs in a row")
	}
	return r.syntaxError()
}

// AppendCompact appends valid JSON without the white space between its tokens. jsontext can do
// that too, but only by parsing the text a second time.
func AppendCompact(dst, valid []byte) []byte {
	kept := 0
	for i := 0; i < len(valid); i++ {
		switch c := valid[i]; {
		case c <= ' ':
			dst = append(dst, valid[kept:i]...)
			kept = i + 1
		case c == '"':
			i = closingQuote(valid, i)
		}
	}
	return append(dst, valid[kept:]...)
}

func closingQuote(valid []byte, i int) int {
	for {
		i += 1 + bytes.IndexByte(valid[i+1:], '"')
		backslashes := 0
		for valid[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i
		}
	}
}
