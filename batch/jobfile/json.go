package jobfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
)

// lineCounter tells the lines of rising offsets in what passes through it.
type lineCounter struct {
	io.Reader
	read int64
	// ends has the offsets of the line ends that no question has passed yet.
	ends   []int64
	passed int
}

func (c *lineCounter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	for i, b := range p[:n] {
		if b == '\n' {
			c.ends = append(c.ends, c.read+int64(i))
		}
	}
	c.read += int64(n)
	return n, err
}

func (c *lineCounter) lineAt(offset int64) int {
	n, _ := slices.BinarySearch(c.ends, offset)
	c.ends, c.passed = c.ends[n:], c.passed+n
	return c.passed + 1
}

// jsonReader reads a jobs file one job at a time, and knows the line of each.
type jsonReader struct {
	decode.Scanner
	lines *lineCounter
	// valueLine is where the value that could not be read starts, or 0.
	valueLine int
	// refusal is an error other than the scanner's own that ended the reading.
	refusal error
}

func newJSONReader(text io.Reader) *jsonReader {
	r := &jsonReader{lines: &lineCounter{Reader: text}}
	r.ResetStream(r.lines)
	return r
}

// refuse ends the reading with an error.
func (r *jsonReader) refuse(err error) {
	r.refusal = err
	r.Stop()
}

// nextLine is where the token that Peek saw starts.
func (r *jsonReader) nextLine() int { return r.lines.lineAt(r.NextOffset()) }

// value consumes a whole value. It returns the zero Value after an error.
func (r *jsonReader) value() Value {
	if r.Peek() == 0 {
		return Value{}
	}
	line := r.nextLine()
	raw := r.ReadValue()
	if r.Err() != nil {
		r.valueLine = line
		return Value{}
	}
	compact := decode.AppendCompact(make([]byte, 0, len(raw)), raw)
	var typed []byte
	if bytes.IndexByte(raw, '\n') >= 0 {
		typed = bytes.Clone(raw)
	}
	return Value{compact, func(path []string) int { return line + linesBefore(typed, path) }}
}

// linesBefore counts the line ends in valid JSON before the member or element at path.
func linesBefore(text []byte, path []string) int {
	r, line := newJSONReader(bytes.NewReader(text)), 1
	for _, step := range path {
		kind := r.Peek()
		if kind != '{' && kind != '[' {
			break
		}
		r.ReadToken()
		for i := 0; ; i++ {
			if !r.More() {
				return line - 1
			}
			at, name := r.nextLine(), strconv.Itoa(i)
			if kind == '{' {
				name = r.ReadToken().String()
			}
			if name == step {
				line = at
				break
			}
			r.ReadValue()
		}
	}
	return line - 1
}

// failure words the error that ended the reading. The end of the text is none.
func (r *jsonReader) failure() error {
	if r.refusal != nil {
		return r.refusal
	}
	err := r.Err()
	if errors.Is(err, io.EOF) {
		return nil
	}
	if ofText, ok := errors.AsType[*batch.Error](err); ok {
		return ofText
	}
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return err
	}
	line := r.lines.lineAt(syntax.ByteOffset)
	cause := jsonCause(syntax)
	if r.valueLine != 0 && r.valueLine != line {
		cause += fmt.Sprintf(" (in what starts on line %d)", r.valueLine)
	}
	return errorAt(line, "%s", cause)
}

func jsonCause(e *jsontext.SyntacticError) string {
	cause := e.Err.Error()
	switch {
	case errors.Is(e, io.ErrUnexpectedEOF):
		return "the JSON is cut off before its end"
	case errors.Is(e, jsontext.ErrDuplicateName):
		return fmt.Sprintf("the key %s is given twice", batch.Quote(e.JSONPointer.LastToken()))
	case strings.Contains(cause, `character ','`), strings.Contains(cause, `'}' at start of`),
		strings.Contains(cause, `']' at start of`):
		return "not valid JSON: a comma is one too many here, or a value is missing"
	}
	return decode.ExplainSyntax(cause)
}

// openJSON reads all of the first object, since a batch's settings may follow its jobs.
func (f *File) openJSON(text func() io.Reader) error {
	r := newJSONReader(text())
	wrapped := false
	if r.Peek() == '{' {
		settings, names := r.batch(func(Value) error { return nil })
		err := r.failure()
		if err != nil {
			return err
		}
		wrapped, err = isBatch(names, settings.Line(""))
		if err != nil {
			return err
		}
		if wrapped {
			f.Settings = settings
		}
	}
	f.walk = func(take func(Value) error) error {
		r := newJSONReader(text())
		if wrapped {
			r.batch(take)
		}
		for r.Peek() != 0 {
			if r.Peek() == '[' {
				r.jobList(take)
			} else {
				r.job(take)
			}
		}
		return r.failure()
	}
	return r.failure()
}

// batch reads an object. It returns the members other than the jobs, and the names of all.
func (r *jsonReader) batch(take func(Value) error) (settings Value, names []string) {
	r.Peek()
	start, members, lines, text := r.nextLine(), map[string]Value{}, map[string]int{}, []byte("{")
	r.ReadToken()
	for r.More() {
		line := r.nextLine()
		name := r.ReadToken().String()
		names, lines[name] = append(names, name), line
		if name != jobsField {
			members[name] = r.value()
			text = append(appendName(text, name), members[name].JSON...)
		} else if kind := r.Peek(); kind == '[' {
			r.jobList(take)
		} else if kind != 0 {
			r.refuse(errJobsNotList(line))
		}
	}
	return Value{append(text, '}'), func(path []string) int {
		if len(path) == 0 || lines[path[0]] == 0 {
			return start
		}
		if member, ok := members[path[0]]; ok && len(path) > 1 {
			return member.locate(path[1:])
		}
		return lines[path[0]]
	}}, names
}

// appendName starts the next member of the object that is open at the end of dst.
func appendName(dst []byte, name string) []byte {
	if dst[len(dst)-1] != '{' {
		dst = append(dst, ',')
	}
	return append(appendText(dst, name), ':')
}

func (r *jsonReader) jobList(take func(Value) error) {
	r.ReadToken()
	for r.More() {
		r.job(take)
	}
}

func (r *jsonReader) job(take func(Value) error) {
	job := r.value()
	switch {
	case r.Err() != nil:
	case job.JSON[0] != '{':
		r.refuse(errNotJob(job.Line("")))
	case r.Depth() == 0 && job.member(jobsField) != nil:
		r.refuse(errSecondBatch(job.Line("")))
	default:
		if err := take(job); err != nil {
			r.refuse(err)
		}
	}
}

// member returns the JSON of one member of an object, as a part of v.JSON, or nil.
func (v Value) member(name string) []byte {
	start, end := v.span(name)
	if start == end {
		return nil
	}
	return v.JSON[start:end]
}

// span is where a member's value lies in v.JSON. It is empty if there is no such member.
func (v Value) span(name string) (start, end int) {
	if !bytes.Contains(v.JSON, []byte(name+`":`)) { // This spares most jobs a parse.
		return 0, 0
	}
	var scanner decode.Scanner
	scanner.Reset(v.JSON)
	scanner.ReadToken()
	for scanner.Peek() == '"' {
		key := scanner.ReadString()
		start := scanner.NextOffset()
		scanner.ReadValue()
		if key == name {
			return int(start), int(scanner.Offset())
		}
	}
	return 0, 0
}
