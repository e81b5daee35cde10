package jobfile

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/units"
)

// Document is a jobs file that fits in one request, such as the text of the dashboard's editor.
type Document struct {
	body     []byte
	settings Value
	jobs     []Value

	// Sheet is nil unless one was given.
	Sheet     *Sheet
	sheetName string
	// filled says of each job whether it took the sheet.
	filled []bool
}

// SheetFile is a sample sheet as it was saved.
type SheetFile struct {
	Name    string
	Content []byte
	// MaxBytes bounds its size when it is unpacked, and that of its rows as JSON.
	MaxBytes int
}

// Parse reads the text of an editor. If format is "", the text alone decides it, and is never taken
// for a list of commands. name only names a script's job, and may be "".
func Parse(name string, format Format, text []byte) (*Document, error) {
	return ParseWithSheet(name, format, text, nil)
}

// ParseWithSheet is Parse for a script, or for jobs marked `array: each`, that a sheet fills. The
// sheet may be nil. An error in it has no Line, since it starts with the sheet's name and its own line.
func ParseWithSheet(name string, format Format, text []byte, sheet *SheetFile) (*Document, error) {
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
	if sheet != nil {
		d.sheetName = sheet.Name
		d.Sheet, err = f.readSheetFile(sheet)
		if err != nil {
			return nil, err
		}
	}
	// The body is the settings' object, reopened to take the list of jobs.
	d.body = bytes.Clone(f.Settings.JSON[:len(f.Settings.JSON)-1])
	d.body = appendName(d.body, jobsField)
	d.body = append(d.body, '[')
	for job, err := range f.Jobs() {
		if err != nil {
			return nil, err
		}
		if err := d.add(job); err != nil {
			return nil, err
		}
	}
	d.body = append(d.body, "]}"...)
	return d, nil
}

// add appends a job to the body, filled from the sheet if it asks for that.
func (d *Document) add(job Value) error {
	takesSheet := job.TakesSheet()
	if takesSheet && d.Sheet == nil {
		return errorAt(job.Line("/array"), "`array: each` needs a sample sheet; add one")
	}
	if takesSheet {
		job = d.Sheet.Fill(job)
	}
	if len(d.jobs) > 0 {
		d.body = append(d.body, ',')
	}
	d.body = append(d.body, job.JSON...)
	d.filled = append(d.filled, takesSheet)
	// The job's JSON is in the body already, so only its place in the file is kept.
	d.jobs = append(d.jobs, Value{locate: job.locate})

	limit := batch.DefaultLimits().RequestBytes
	if int64(len(d.body)) > limit {
		err := errorAt(job.Line(""), "the jobs up to here take more than %s as JSON; send them with sheaf submit",
			units.FormatBytes(limit))
		err.Code = batch.CodeTooLarge
		return err
	}
	return nil
}

func (f *File) readSheetFile(sheet *SheetFile) (*Sheet, error) {
	if f.Format == Script {
		err := f.SetFields(Fields{TakesSheet: true})
		if err != nil {
			return nil, errorAt(1, "a sample sheet and #SBATCH --array each make an array of the script; remove one of them")
		}
	}
	var sheetJobs []Value
	for job, err := range f.Jobs() {
		if err != nil {
			return nil, err
		}
		if job.TakesSheet() {
			sheetJobs = append(sheetJobs, job)
		}
	}
	if len(sheetJobs) == 0 {
		return nil, errorAt(1, "no job is marked `array: each`, so the sample sheet has nothing to fill")
	}
	s, err := readSheet(sheet.Content, sheetJobs, sheet.MaxBytes)
	if e, ok := errors.AsType[*batch.Error](err); ok {
		return nil, batch.Errorf(e.Code, "%s:%d: %s", sheet.Name, e.Line, e.Detail)
	}
	return s, err
}

// formatInEditor decides the format of a text that has no file name.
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

// Place returns the line of a fault in Body, and the fault as the user should see it. The line is 0 if
// the cause is in the sheet, which the fault then names.
func (d *Document) Place(f batch.Fault) (int, batch.Fault) {
	index, rest, ok := cutJob(f.Pointer)
	if !ok || index >= len(d.jobs) || !d.filled[index] {
		return d.Line(f.Pointer), f
	}
	origin, traced := d.Sheet.Trace(d.sheetName, batch.Fault{Pointer: rest, Detail: f.Detail})
	if origin == "" {
		return d.Line(f.Pointer), batch.Fault{Pointer: f.Pointer, Detail: traced.Detail}
	}
	traced.Pointer = strings.TrimSpace(origin + ": " + traced.Pointer)
	return 0, traced
}

// cutJob splits a pointer such as "/jobs/3/command" into 3 and "/command".
func cutJob(pointer string) (index int, rest string, ok bool) {
	rest, ok = strings.CutPrefix(pointer, "/"+jobsField+"/")
	digits, _, _ := strings.Cut(rest, "/")
	index, err := strconv.Atoi(digits)
	return index, rest[len(digits):], ok && err == nil && index >= 0
}
