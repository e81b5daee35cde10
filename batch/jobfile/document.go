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

// Parse reads the text of an editor. If format is "", the text alone decides it, and is never taken
// for a list of commands. name only names a script's job, and may be "".
func Parse(name string, format Format, text []byte) (*Document, error) {
	if format == "" {
		var err error
		format, err = formatInEditor(text)
		if err != nil {
			return nil, err
		}
	}
	f, err := openAs(name, format, io.NewSectionReader(bytes.NewReader(text), 0, int64(len(text))))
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

func formatInEditor(text []byte) (Format, error) {
	o, err := readOpening(cleanLines(bytes.NewReader(text)))
	if err != nil {
		return "", err
	}
	format, err := declaredFormat("", o)
	if err != nil || format != "" {
		return format, err
	}
	cause := `this does not start as YAML, JSON or a script with "#!" does`
	if like := resemblance(o); like != "" {
		cause = "this looks like " + like
	}
	return "", errorAt(o.line, `%s. To run shell commands, choose the format "One script" or "One command a line"`, cause)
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
