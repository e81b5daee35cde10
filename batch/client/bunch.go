package client

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"

	"example.com/sheaf/batch"
)

// bunch is the jobs of one request.
type bunch struct {
	size requestSize
	// offset is the distance of its first id from the submission's first.
	offset int64
	// text is its specs, with commas between them. sources has an element for each.
	text    []byte
	sources []specSource
	// needsEarlier is true if it names jobs that the server must have been given before.
	needsEarlier bool
}

// specSource says which of the caller's jobs a spec in a bunch was made from.
type specSource struct {
	entry int32
	// element is its index if it is an array's element that goes as a plain job, and otherwise wholeSpec.
	element int32
	// after and afterEach hold the caller's index of each name that was sent. They are nil for a spec
	// that was sent as it was given.
	after, afterEach []int
}

func (b *bunch) add(text []byte, source specSource, size requestSize) {
	if len(b.sources) > 0 {
		b.text = append(b.text, ',')
	}
	b.text = append(b.text, text...)
	b.sources = append(b.sources, source)
	b.size = b.size.plus(size)
}

// withBunch makes a bunch the compressed body of the request, beside the fields of settings, which may be nil.
func (r *request) withBunch(b *bunch, settings *batch.Settings) *request {
	opening := []byte("{")
	if settings != nil {
		r.withJSON(settings)
		if len(r.body) > len("{}") {
			opening = append(bytes.TrimSuffix(r.body, []byte("}")), ',')
		}
	}
	var body bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&body, gzip.BestSpeed)
	for _, piece := range [][]byte{opening, []byte(`"jobs":[`), b.text, []byte("]}")} {
		_, _ = zipped.Write(piece) // Writing to a buffer cannot fail.
	}
	zipped.Close()
	r.body = body.Bytes()
	r.header.Set("Content-Encoding", "gzip")
	return r
}

// refusedAsTooLarge reports whether err refuses the bunch for its size, and smaller ones could be made of it.
func (b *bunch) refusedAsTooLarge(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && b.size.jobs > 1 && (refusal.Code == batch.CodeTooLarge || refusal.overLimit)
}

// locateFaults makes the faults of the bunch's refusal point at the caller's jobs. It is called from
// several goroutines and so cannot read the spool, which leaves their origins to graph.addOrigins.
func (b *bunch) locateFaults(err error) error {
	refusal, ok := asFaults(err)
	if !ok {
		return err
	}
	var located []Fault
	for _, fault := range refusal.Faults {
		position, pointer, isInJob := cutIndex(fault.Pointer, "/jobs/")
		if !isInJob || position >= len(b.sources) {
			located = append(located, fault)
			continue
		}
		source := b.sources[position]
		pointer = restoreIndex(pointer, "/after/", source.after)
		fault.Pointer = restoreIndex(pointer, "/after_each/", source.afterEach)
		fault.Job = int(source.entry)
		if source.element != wholeSpec {
			// A fault of an array's template comes back once for each element.
			isSame := func(other Fault) bool { return other.Job == fault.Job && other.Pointer == fault.Pointer }
			if slices.ContainsFunc(located, isSame) {
				refusal.TotalFaults--
				continue
			}
			fault.Detail = fmt.Sprintf("for element %d: %s", source.element, fault.Detail)
		}
		located = append(located, fault)
	}
	refusal.Faults = located
	return refusal
}

// cutIndex splits a pointer that consists of prefix, an index in a list, and the rest.
func cutIndex(pointer, prefix string) (index int, rest string, ok bool) {
	tail, hasPrefix := strings.CutPrefix(pointer, prefix)
	digits, _, _ := strings.Cut(tail, "/")
	index, err := strconv.Atoi(digits)
	return index, tail[len(digits):], hasPrefix && err == nil && index >= 0
}

// restoreIndex turns a pointer's index in a list that was sent into the index in the caller's list.
func restoreIndex(pointer, prefix string, callersIndexes []int) string {
	sent, rest, ok := cutIndex(pointer, prefix)
	if !ok || sent >= len(callersIndexes) {
		return pointer
	}
	return prefix + strconv.Itoa(callersIndexes[sent]) + rest
}
