// Package decode reads JSON request bodies into the types of package batch. Unlike an ordinary
// unmarshaller it carries on past a wrong or unknown field, so that a caller hears of every fault
// at once, each with its JSON Pointer. Only a syntax error stops it.
//
// Decoded strings share the body's memory, so the caller must not change a body afterwards.
package decode

import (
	"bytes"
	"math"
	"strings"
	"sync"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

// reader walks one JSON text. After a syntax error every method does nothing and peek gives 0.
type reader struct {
	dec    jsontext.Decoder
	source bytes.Buffer
	text   []byte
	err    error

	// faults takes pointers relative to the value at depth base.
	faults *validate.Faults
	base   int
	// Past the offset budget, lists and maps are skipped: their owner is too large and will be
	// refused, and must not cost memory first.
	budget int64
	// items is where the current job's array items lie in text, brackets excluded.
	items span
	// spare is what the job before has left for the next to fill.
	spare spareParts
	// spaced is set by every token that white space precedes, or may lie within.
	spaced bool
	// maxItems stops a list of items from growing once it is certain to be refused.
	maxItems int64
}

type span struct{ start, end int64 }

type spareParts struct {
	labels map[string]string
	argv   []string
	env    batch.Env
}

// take hands out a spare part once, since one job may have two of its kind: a command and a probe's.
func take[T any](spare *T) (part T) {
	part, *spare = *spare, part
	return part
}

var readers = sync.Pool{New: func() any { return new(reader) }}

func newReader(text []byte, faults *validate.Faults) *reader {
	r := readers.Get().(*reader)
	r.text, r.err, r.faults, r.base, r.budget, r.maxItems = text, nil, faults, 0, math.MaxInt64, math.MaxInt64
	// jsontext parses a bytes.Buffer in place, without a copy.
	r.source = *bytes.NewBuffer(text)
	r.dec.Reset(&r.source)
	return r
}

func (r *reader) release() {
	r.text, r.faults, r.spare, r.source = nil, nil, spareParts{}, bytes.Buffer{}
	r.dec.Reset(&r.source)
	readers.Put(r)
}

var kindOfByte = func() (kinds [256]jsontext.Kind) {
	for _, c := range []byte(`ntf"{}[]`) {
		kinds[c] = jsontext.Kind(c)
	}
	for _, c := range []byte("-0123456789") {
		kinds[c] = '0'
	}
	return kinds
}()

// peek goes by the next token's first byte where it can. PeekKind also checks the syntax up to
// there, which reading the token does anyway.
func (r *reader) peek() jsontext.Kind {
	if r.err != nil {
		return 0
	}
	rest := r.text[r.dec.InputOffset():]
	if len(rest) > 0 && (rest[0] == ',' || rest[0] == ':') {
		rest = rest[1:]
	}
	if len(rest) > 0 && kindOfByte[rest[0]] != 0 {
		return kindOfByte[rest[0]]
	}
	r.spaced = true
	kind := r.dec.PeekKind()
	if kind == 0 {
		_, r.err = r.dec.ReadToken()
	}
	return kind
}

// delimiter consumes a bracket or a brace.
func (r *reader) delimiter() {
	if r.err == nil {
		_, r.err = r.dec.ReadToken()
	}
}

// raw consumes a whole value and returns its text.
func (r *reader) raw() (value []byte) {
	if r.err == nil {
		value, r.err = r.dec.ReadValue()
		r.spaced = r.spaced || len(value) > 0 && (value[0] == '{' || value[0] == '[')
	}
	return value
}

// unquoted consumes a string and returns its content, which may alias the text.
func (r *reader) unquoted() []byte {
	quoted := r.raw()
	if r.err != nil {
		return nil
	}
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	content := make([]byte, 0, len(quoted))
	// Scripts are long and have a few plain escapes, so copy what lies between those whole.
	for rest := quoted[1 : len(quoted)-1]; ; {
		before, after, found := bytes.Cut(rest, []byte{'\\'})
		content = append(content, before...)
		if !found {
			return content
		}
		plain := strings.IndexByte(`"\/bfnrt`, after[0])
		if plain < 0 {
			content, r.err = jsontext.AppendUnquote(content[:0], quoted)
			return content
		}
		content, rest = append(content, "\"\\/\b\f\n\r\t"[plain]), after[1:]
	}
}

// sharedString is unquoted as a string, without the copy that would be a fifth of decoding. It is
// safe because a body is never changed once it has been read.
func (r *reader) sharedString() string {
	content := r.unquoted()
	return unsafe.String(unsafe.SliceData(content), len(content))
}

// more reports whether the open list or object has another entry, and closes it if not.
func (r *reader) more() bool {
	switch r.peek() {
	case ']', '}':
		r.delimiter()
		return false
	case 0:
		return false
	}
	return true
}

// open enters a list or an object. Any other value is a fault, and is consumed.
func (r *reader) open(kind jsontext.Kind, want string) bool {
	if r.peek() != kind {
		r.wrongType(want)
		return false
	}
	r.delimiter()
	return true
}

// skipped consumes the next value if it is null, which means absent, or lies past the budget.
func (r *reader) skipped() bool {
	if r.peek() != 'n' && !r.overBudget() {
		return false
	}
	r.raw()
	return true
}

// nextElement is more for a list. It skips the elements that lie past the budget.
func (r *reader) nextElement() bool {
	for r.more() {
		if !r.overBudget() {
			return true
		}
		r.raw()
	}
	return false
}

func (r *reader) overBudget() bool { return r.dec.InputOffset() > r.budget }

// nextOffset is where the next value starts.
func (r *reader) nextOffset() int64 {
	rest := bytes.TrimLeft(r.text[r.dec.InputOffset():], " \t\r\n,:")
	return int64(len(r.text) - len(rest))
}

// faultf blames the value or member name that was consumed last.
func (r *reader) faultf(format string, args ...any) {
	if r.err != nil {
		return
	}
	pointer := ""
	if !r.faults.Full() {
		tokens := strings.Split(string(r.dec.StackPointer()), "/")
		pointer = strings.Join(append(tokens[:1], tokens[1+r.base:]...), "/")
	}
	r.faults.Addf(pointer, format, args...)
}

var kindNames = map[jsontext.Kind]string{
	'n': "null", 't': "true", 'f': "false", '"': "a string", '0': "a number", '{': "an object", '[': "a list",
}

// wrongType consumes the next value and reports it.
func (r *reader) wrongType(want string) {
	kind := r.peek()
	r.raw()
	hint := ""
	if want == "a string" && (kind == '0' || kind == 't' || kind == 'f') {
		hint = "; put it in quotes"
	}
	r.faultf("must be %s, not %s%s", want, kindNames[kind], hint)
}
