package jobfile

import (
	"bytes"
	"io"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
)

// Document is a jobs file that fits in one request.
type Document struct {
	body     []byte
	settings Value
	jobs     []Value
}

// Parse reads a whole file. name may be "", in which case the text alone decides the format.
func Parse(name string, text []byte) (*Document, error) {
	f, err := Open(name, "", io.NewSectionReader(bytes.NewReader(text), 0, int64(len(text))))
	if err != nil {
		return nil, err
	}
	d := &Document{settings: f.Settings}
	d.body = append(appendName(bytes.Clone(f.Settings.JSON[:len(f.Settings.JSON)-1]), jobsField), '[')
	for job, err := range f.Jobs() {
		if err != nil {
			return nil, err
		}
		if len(d.jobs) > 0 {
			d.body = append(d.body, ',')
		}
		d.body, d.jobs = append(d.body, job.JSON...), append(d.jobs, Value{locate: job.locate})
		if limit := batch.DefaultLimits().RequestBytes; int64(len(d.body)) > limit {
			e := errorAt(job.Line(""), "the jobs up to here take more than %s as JSON; send them with sheaf submit", batch.FormatBytes(limit))
			e.Code = batch.CodeTooLarge
			return nil, e
		}
	}
	d.body = append(d.body, "]}"...)
	return d, nil
}

// Body is the body for POST /batches.
func (d *Document) Body() []byte { return d.body }

// Line returns the line of what a JSON Pointer names in Body, or else of its nearest ancestor.
func (d *Document) Line(pointer string) int {
	if index, rest, ok := cutJob(pointer); ok && index < len(d.jobs) {
		return d.jobs[index].Line(rest)
	}
	return d.settings.Line(pointer)
}

// cutJob splits a pointer such as "/jobs/3/command" into 3 and "/command".
func cutJob(pointer string) (index int, rest string, ok bool) {
	rest, ok = strings.CutPrefix(pointer, "/"+jobsField+"/")
	digits, _, _ := strings.Cut(rest, "/")
	index, err := strconv.Atoi(digits)
	return index, rest[len(digits):], ok && err == nil && index >= 0
}
