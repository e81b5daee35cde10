package client

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"

	"example.com/sheaf/batch"
)

// load is what a request holds, in each measure that has a limit.
type load struct{ specs, bytes, jobs, edges, labels int64 }

func (l load) plus(m load) load {
	return load{l.specs + m.specs, l.bytes + m.bytes, l.jobs + m.jobs, l.edges + m.edges, l.labels + m.labels}
}

func (l load) within(most load) bool {
	return l.specs <= most.specs && l.bytes <= most.bytes && l.jobs <= most.jobs && l.edges <= most.edges && l.labels <= most.labels
}

// bunch is the jobs of one request.
type bunch struct {
	load
	// offset is that of its first id from the submission's first.
	offset int64
	// text is its specs, with commas between them.
	text  []byte
	parts []part
	// needsEarlier is true if it names jobs that the server must have been given before.
	needsEarlier bool
}

// part says where one spec of a bunch came from.
type part struct {
	entry, element int32
	// after and afterEach hold the caller's index of each name that was sent, unless all were.
	after, afterEach []int
}

func (b *bunch) add(text []byte, p part, l load) {
	if len(b.parts) > 0 {
		b.text = append(b.text, ',')
	}
	b.text, b.parts, b.load = append(b.text, text...), append(b.parts, p), b.plus(l)
}

// into makes the bunch the compressed body of a request, beside the fields of settings, if any.
func (b *bunch) into(r *request, settings *batch.Settings) *request {
	opening := []byte("{")
	if settings != nil {
		r.json(settings)
		if len(r.body) > len("{}") {
			opening = append(r.body[:len(r.body)-1], ',')
		}
	}
	var body bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&body, gzip.BestSpeed)
	for _, piece := range [][]byte{opening, []byte(`"jobs":[`), b.text, []byte("]}")} {
		_, _ = zipped.Write(piece) // a buffer takes everything
	}
	zipped.Close()
	r.body = body.Bytes()
	r.header.Set("Content-Encoding", "gzip")
	return r
}

// whole is all the jobs as they were given, for the server to resolve.
func (g *graph) whole() (*bunch, error) {
	b := &bunch{}
	for i, e := range g.entries {
		r, err := g.record(int32(i))
		if err != nil {
			return nil, err
		}
		b.add(r.text, part{entry: int32(i), element: wholeEntry}, load{jobs: int64(e.count)})
	}
	return b, nil
}

// attribute makes the faults of a bunch's refusal point at the caller's jobs. It leaves their
// origins to finish, because it is called from several goroutines.
func (b *bunch) attribute(err error) error {
	e, ok := faulted(err)
	if !ok {
		return err
	}
	var faults []Fault
	for _, f := range e.Faults {
		position, rest, isJob := cutIndex(f.Pointer, "/jobs/")
		if isJob && position < len(b.parts) {
			p := b.parts[position]
			f.Job, f.Pointer = int(p.entry), restoreIndex(restoreIndex(rest, "/after/", p.after), "/after_each/", p.afterEach)
			// A fault of an array's template comes back once for each element.
			if p.element != wholeEntry && slices.ContainsFunc(faults, func(known Fault) bool { return known.Job == f.Job && known.Pointer == f.Pointer }) {
				e.TotalFaults--
				continue
			} else if p.element != wholeEntry {
				f.Detail = fmt.Sprintf("for element %d: %s", p.element, f.Detail)
			}
		}
		faults = append(faults, f)
	}
	e.Faults = faults
	return e
}

// cutIndex splits a pointer that is prefix, a list's index and the rest.
func cutIndex(pointer, prefix string) (index int, rest string, ok bool) {
	tail, ok := strings.CutPrefix(pointer, prefix)
	digits, _, _ := strings.Cut(tail, "/")
	index, err := strconv.Atoi(digits)
	return index, tail[len(digits):], ok && err == nil && index >= 0
}

func restoreIndex(pointer, prefix string, indexes []int) string {
	if i, rest, ok := cutIndex(pointer, prefix); ok && i < len(indexes) {
		return prefix + strconv.Itoa(indexes[i]) + rest
	}
	return pointer
}

// finish adds the origins to the faults that attribute placed.
func (g *graph) finish(err error) error {
	e, ok := faulted(err)
	if !ok {
		return err
	}
	for i, f := range e.Faults {
		if f.Job < 0 || f.Job >= len(g.entries) {
			continue
		}
		if r, err := g.record(int32(f.Job)); err == nil {
			e.Faults[i].Origin = string(r.origin)
		}
	}
	return e.summarise()
}

func readMembers(text []byte) (m members, err error) {
	err = json.Unmarshal(text, &m)
	return m, err
}
