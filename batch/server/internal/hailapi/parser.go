package hailapi

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

// parser reads one JSON text in a single pass. A value of the wrong type is a fault, and is
// skipped; after a syntax error every method does nothing. Strings share the text's memory.
type parser struct {
	dec  *jsontext.Decoder
	text []byte
	err  error
	// faults takes pointers that are relative to the value at depth base, and led by prefix.
	faults *validate.Faults
	base   int
	prefix string
}

func newParser(text []byte, faults *validate.Faults) *parser {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	// jsontext parses a bytes.Buffer in place.
	return &parser{dec: jsontext.NewDecoder(bytes.NewBuffer(text)), text: text, faults: faults}
}

// finish returns the syntax error, if there is one.
func (p *parser) finish() error {
	switch {
	case errors.Is(p.err, io.EOF), errors.Is(p.err, io.ErrUnexpectedEOF):
		return batch.Errorf(batch.CodeMalformedBody, "the body is empty or its JSON is cut off")
	case p.err != nil:
		cause := strings.TrimPrefix(p.err.Error(), "jsontext: ")
		return batch.Errorf(batch.CodeMalformedBody, "the body is not valid JSON: %.300s", cause)
	case len(bytes.TrimSpace(p.text[p.dec.InputOffset():])) > 0:
		return batch.Errorf(batch.CodeMalformedBody, "the body is not valid JSON: more follows its end, at byte %d", p.dec.InputOffset())
	}
	return nil
}

// failf blames the value that was read last, or with a path such as "/name" a member of it.
func (p *parser) failf(path, format string, args ...any) {
	if p.faults.Full() {
		p.faults.Addf("", "") // only counted
	} else if p.err == nil {
		parts := strings.Split(string(p.dec.StackPointer()), "/")
		parts[p.base] = p.prefix
		p.faults.Addf(strings.Join(parts[p.base:], "/")+path, format, args...)
	}
}

func (p *parser) next() (kind jsontext.Kind) {
	if p.err == nil {
		kind = p.dec.PeekKind()
		if kind == 0 {
			p.token()
		}
	}
	return kind
}

func (p *parser) token() { _, p.err = p.dec.ReadToken() }

func (p *parser) skip() (value []byte) {
	if p.err == nil {
		value, p.err = p.dec.ReadValue()
	}
	return value
}

// expect reports whether the next value is of a kind, and skips it if not.
func (p *parser) expect(kind jsontext.Kind, want string) bool {
	if p.next() == kind {
		return true
	}
	p.skip()
	p.failf("", "must be %s", want)
	return false
}

// null skips the next value if it is null.
func (p *parser) null() bool { return p.next() == 'n' && p.skip() != nil }

// since returns the text of the value that was read after the decoder stood at an offset.
func (p *parser) since(offset int64) []byte {
	value := p.text[offset:p.dec.InputOffset()]
	for len(value) > 0 && (value[0] <= ' ' || value[0] == ':' || value[0] == ',') {
		value = value[1:]
	}
	return value
}

// each calls read for every entry between two brackets, and returns the text of the whole.
func (p *parser) each(opening, closing jsontext.Kind, want string, read func()) []byte {
	start := p.dec.InputOffset()
	if !p.expect(opening, want) {
		return nil
	}
	for p.token(); p.next() != closing; read() {
		if p.err != nil {
			return nil
		}
	}
	p.token()
	return p.since(start)
}

func (p *parser) list(read func()) []byte { return p.each('[', ']', "a list", read) }

// object calls read at each member's value. read returns false, having read nothing, for a name that it does not know.
func (p *parser) object(read func(name string) bool, required ...string) []byte {
	var seen uint
	text := p.each('{', '}', "an object", func() {
		name := p.unquote(p.skip())
		for i := range required {
			if required[i] == name {
				seen |= 1 << i
			}
		}
		if !read(name) {
			p.skip()
			p.failf("", "is an unknown key")
		}
	})
	for i, name := range required {
		if text != nil && seen&(1<<i) == 0 {
			p.failf("/"+name, "is required")
		}
	}
	return text
}

func (p *parser) unquote(quoted []byte) string {
	if p.err != nil {
		return ""
	}
	content := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(content, '\\') >= 0 {
		content = unescape(quoted)
	}
	return unsafe.String(unsafe.SliceData(content), len(content))
}

var commonEscapes = [256]byte{'"': '"', '\\': '\\', 'n': '\n', 't': '\t'}

// unescape takes a string that the decoder has checked. Scripts are long and their escapes few, so
// it does not look at the bytes between those again, as jsontext would.
func unescape(quoted []byte) []byte {
	plain, rest := make([]byte, 0, len(quoted)), quoted[1:len(quoted)-1]
	for at := bytes.IndexByte(rest, '\\'); at >= 0; at = bytes.IndexByte(rest, '\\') {
		meant := commonEscapes[rest[at+1]]
		if meant == 0 {
			plain, _ = jsontext.AppendUnquote(plain[:0], quoted)
			return plain
		}
		plain, rest = append(append(plain, rest[:at]...), meant), rest[at+2:]
	}
	return append(plain, rest...)
}

// quoted returns a string and its JSON.
func (p *parser) quoted() (string, []byte) {
	if !p.expect('"', "a string") {
		return "", nil
	}
	text := p.skip()
	return p.unquote(text), text
}

func (p *parser) str() string {
	s, _ := p.quoted()
	return s
}

// word reads a string that cannot be empty.
func (p *parser) word() string {
	s, text := p.quoted()
	if text != nil && s == "" {
		p.failf("", "cannot be empty")
	}
	return s
}

// whole reads a number from least up to what the database can keep.
func (p *parser) whole(least int64) int64 {
	if !p.expect('0', "a whole number") {
		return least
	}
	text := p.skip()
	n, err := strconv.ParseInt(string(text), 10, 32)
	if err != nil || n < least {
		p.failf("", "is out of range: it must be a whole number from %d to %d, not %.30s", least, batch.MaxJobID, text)
		return least
	}
	return n
}

func (p *parser) flag() bool {
	kind := p.next()
	p.skip()
	if kind != 't' && kind != 'f' {
		p.failf("", "must be true or false")
	}
	return kind == 't'
}

// labels reads an object of strings into a map.
func (p *parser) labels(into map[string]string) []byte {
	return p.object(func(name string) bool { into[name] = p.str(); return true })
}

// pair reads an object of two required strings.
func (p *parser) pair(first, second string) (a, b string) {
	p.object(func(name string) bool {
		switch name {
		case first:
			a = p.str()
		case second:
			b = p.str()
		default:
			return false
		}
		return true
	}, first, second)
	return a, b
}
