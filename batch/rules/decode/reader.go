package decode

import (
	"math"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

// reader is a Scanner that reads a body: it records faults, and keeps to the limits on a job's size.
type reader struct {
	Scanner

	// faults takes pointers relative to the value at faultDepth.
	faults     *validate.Faults
	faultDepth int
	// Past limitOffset, lists and maps are skipped: their owner is too large and will be refused, and must not
	// cost memory first.
	limitOffset int64
	// maxItems stops a list of items from growing once it is certain to be refused.
	maxItems int64
	// items is where the current job's array items lie in the text, without the brackets.
	items span
	// reusable is the memory that the job before has left for the next one to fill.
	reusable reusableParts
}

type span struct{ start, end int64 }

type reusableParts struct {
	labels map[string]string
	argv   []string
	env    batch.Env
}

// take hands out a reusable part only once, since one job may have two of its kind: its command and its probe's.
func take[T any](reusable *T) T {
	var zero T
	part := *reusable
	*reusable = zero
	return part
}

var readers = sync.Pool{New: func() any { return new(reader) }}

// newReader returns a reader from the pool. The caller must release it.
func newReader(text []byte, faults *validate.Faults) *reader {
	r := readers.Get().(*reader)
	r.Reset(text)
	r.faults = faults
	r.faultDepth = 0
	r.limitOffset = math.MaxInt64
	r.maxItems = math.MaxInt64
	return r
}

// release returns the reader to the pool, without anything that would keep the body in memory.
func (r *reader) release() {
	r.Reset(nil)
	r.faults = nil
	r.reusable = reusableParts{}
	readers.Put(r)
}

// open enters a list or an object. Any other value is a fault, and is consumed.
func (r *reader) open(kind jsontext.Kind, want string) bool {
	if r.Peek() != kind {
		r.wrongType(want)
		return false
	}
	r.ReadToken()
	return true
}

// skipIfAbsent consumes the next value if it is null, which means absent, or if it lies past the limit.
func (r *reader) skipIfAbsent() bool {
	if r.Peek() != 'n' && !r.isPastLimit() {
		return false
	}
	r.ReadValue()
	return true
}

// moreElements is More for a list. It skips the elements that lie past the limit.
func (r *reader) moreElements() bool {
	for r.More() {
		if !r.isPastLimit() {
			return true
		}
		r.ReadValue()
	}
	return false
}

func (r *reader) isPastLimit() bool { return r.Offset() > r.limitOffset }

// faultf blames the value or member name that was consumed last.
func (r *reader) faultf(format string, args ...any) {
	if r.err != nil {
		return
	}
	pointer := ""
	if !r.faults.Full() { // A fault that is only counted is not worth finding the pointer for.
		pointer = r.Pointer(r.faultDepth)
	}
	r.faults.Addf(pointer, format, args...)
}

var kindNames = map[jsontext.Kind]string{
	'n': "null", 't': "true", 'f': "false", '"': "a string", '0': "a number", '{': "an object", '[': "a list",
}

// wrongType consumes the next value and reports it.
func (r *reader) wrongType(want string) {
	kind := r.Peek()
	r.ReadValue()
	hint := ""
	if want == "a string" && (kind == '0' || kind == 't' || kind == 'f') {
		hint = "; put it in quotes"
	}
	r.faultf("must be %s, not %s%s", want, kindNames[kind], hint)
}
