// Package jobfile reads the files in which people write jobs: YAML, JSON, JSON Lines, a script, or
// one shell command a line. It turns them into the JSON that the server takes, and traces a JSON
// Pointer in the server's reply back to a line. Checking the jobs is left to the server.
//
// Start at [Open] for a jobs file, [ReadSheet] for a sample sheet, and [Inputs] for local files to upload.
//
// A mistake in a file's text is reported as a *batch.Error, whose Line is set and not repeated in
// Detail. Mistakes on several lines are reported as a [LineErrors].
package jobfile

import (
	"encoding/json"
	"io"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"example.com/sheaf/batch"
)

// Value is a job, or a batch's own fields, and its place in a file.
type Value struct {
	// JSON has no white space outside its strings.
	JSON []byte
	// locate returns the line of the value at a path of member names and indexes.
	locate func(path []string) int
}

var pointerUnescapes = strings.NewReplacer("~1", "/", "~0", "~")

// Line returns the line of what a JSON Pointer names, or else of its nearest ancestor.
func (v Value) Line(pointer string) int {
	path := strings.Split(pointer, "/")[1:]
	for i, token := range path {
		path[i] = pointerUnescapes.Replace(token)
	}
	return v.locate(path)
}

// Label is a job's name, whether it was given as "name" or as an attribute.
func (v Value) Label() string {
	var label string
	for _, text := range [][]byte{v.member("attributes"), v.JSON} {
		if name := (Value{JSON: text}).member("name"); name != nil {
			_ = json.Unmarshal(name, &label) // The server reports a name that is not a string.
		}
	}
	return label
}

func onLine(line int) func([]string) int { return func([]string) int { return line } }

// File is a jobs file. YAML and a script are held in memory; the other formats are read again for each pass.
type File struct {
	Format Format
	// Settings is an object of the batch's own fields, and {} if the file has only jobs.
	Settings Value
	walk     walker

	// script is nil for the other formats.
	script *script
	fields Fields
}

// A walker hands each job to take, and stops at the first error, take's included.
type walker func(take func(Value) error) error

// Open reads as much of content as it needs to find the batch's settings. name is "" for a stream.
// If format is "", the name or else the text decides it.
func Open(name string, format Format, content *io.SectionReader) (*File, error) {
	if format != "" {
		return openAs(name, format, content)
	}
	if strings.EqualFold(filepath.Ext(name), ".xlsx") {
		return nil, errIsSheet()
	}
	o, err := readOpening(cleanLines(fromStart(content)))
	if err != nil {
		return nil, err
	}
	format, err = declaredFormat(name, o)
	if err != nil {
		return nil, err
	}
	if format != "" {
		return openAs(name, format, content)
	}
	// Text that states no format is taken for a list of commands, unless it looks like something else.
	if err := checkGuess(name, o, cleanLines(fromStart(content))); err != nil {
		return nil, err
	}
	return openAs(name, Commands, content)
}

func fromStart(content *io.SectionReader) io.Reader {
	return io.NewSectionReader(content, 0, content.Size())
}

func openAs(name string, format Format, content *io.SectionReader) (*File, error) {
	text := func() io.Reader { return cleanLines(fromStart(content)) }
	f := &File{Format: format, Settings: Value{JSON: []byte("{}"), locate: onLine(1)}}
	switch format {
	case YAML:
		return f, f.openYAML(text())
	case JSON:
		return f, f.openJSON(text)
	case Script:
		return f, f.openScript(name, scriptLines(fromStart(content)))
	case Commands:
		f.walk = func(take func(Value) error) error { return walkCommands(text(), f.fields.json(), take) }
		return f, nil
	}
	return nil, batch.Errorf(batch.CodeInvalid, "%s is not a format; choose %s, %s, %s or %s",
		batch.Quote(string(format)), YAML, JSON, Script, Commands)
}

var errStopped = batch.Errorf(batch.CodeInternal, "the caller wants no more jobs")

// Jobs yields the jobs in order, then an error if the file has a fault or no job. It may be used
// any number of times.
func (f *File) Jobs() iter.Seq2[Value, error] {
	return func(yield func(Value, error) bool) {
		found, stopped := false, false
		err := f.walk(func(job Value) error {
			found = true
			stopped = !yield(job, nil)
			if stopped {
				return errStopped
			}
			return nil
		})
		if err == nil && !found {
			err = errorAt(f.Settings.Line("/jobs"), "there are no jobs")
		}
		if err != nil && !stopped {
			yield(Value{}, err)
		}
	}
}

const jobsField = "jobs"

// isBatch tells a batch from a job, by the names of an object's members.
func isBatch(names []string, line int) (bool, error) {
	if slices.Contains(names, jobsField) {
		return true, nil
	}
	if slices.Contains(names, "command") {
		return false, nil
	}
	for _, name := range names {
		batchOnly := settingsFields()[name] != nil && specFields()[name] == nil
		if batchOnly || strings.EqualFold(strings.TrimSuffix(strings.ToLower(name), "s"), "job") {
			return false, errorAt(line, `a batch needs "jobs", with the list of its jobs`)
		}
	}
	return false, nil
}
