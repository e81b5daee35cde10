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

// jsonReader holds one job at a time. After an error every method does nothing, and peek gives 0.
type jsonReader struct {
	dec   *jsontext.Decoder
	lines *lineCounter
	err   error
}

func newJSONReader(text io.Reader) *jsonReader {
	lines := &lineCounter{Reader: text}
	return &jsonReader{dec: jsontext.NewDecoder(lines), lines: lines}
}

// peek also gives 0 at the end of the text.
func (r *jsonReader) peek() jsontext.Kind {
	if r.err != nil {
		return 0
	}
	kind := r.dec.PeekKind()
	if kind == 0 {
		if _, err := r.dec.ReadToken(); !errors.Is(err, io.EOF) {
			r.fail(err, 0)
		}
	}
	return kind
}

// nextLine is where the token that peek saw starts.
func (r *jsonReader) nextLine() int {
	unread := r.dec.UnreadBuffer()
	gap := len(unread) - len(bytes.TrimLeft(unread, " \t\n,:"))
	return r.lines.lineAt(r.dec.InputOffset() + int64(gap))
}

func (r *jsonReader) token() string {
	if r.err != nil {
		return ""
	}
	token, err := r.dec.ReadToken()
	if err != nil {
		r.fail(err, 0)
		return ""
	}
	return token.String()
}

// more reports whether the open list or object has another entry, and closes it if not.
func (r *jsonReader) more() bool {
	kind := r.peek()
	if kind == ']' || kind == '}' {
		r.token()
		return false
	}
	return kind != 0
}

func (r *jsonReader) value() (none Value) {
	if r.peek() == 0 {
		return none
	}
	line := r.nextLine()
	raw, err := r.dec.ReadValue()
	if err != nil {
		r.fail(err, line)
		return none
	}
	compact, typed := decode.AppendCompact(make([]byte, 0, len(raw)), raw), []byte(nil)
	if bytes.IndexByte(raw, '\n') >= 0 {
		typed = bytes.Clone(raw)
	}
	return Value{compact, func(path []string) int { return line + linesBefore(typed, path) }}
}

// linesBefore counts the line ends in valid JSON before the member or element at path.
func linesBefore(text []byte, path []string) int {
	r, line := newJSONReader(bytes.NewReader(text)), 1
	for _, step := range path {
		kind := r.peek()
		if kind != '{' && kind != '[' {
			break
		}
		r.token()
		for i := 0; ; i++ {
			if !r.more() {
				return line - 1
			}
			at, name := r.nextLine(), strconv.Itoa(i)
			if kind == '{' {
				name = r.token()
			}
			if name == step {
				line = at
				break
			}
			r.err = r.dec.SkipValue()
		}
	}
	return line - 1
}

// fail words a syntax error. start is the line of the value that was being read, or 0.
func (r *jsonReader) fail(err error, start int) {
	r.err = err
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if ofText, isOfText := errors.AsType[*batch.Error](err); isOfText {
		r.err = ofText
	} else if ok {
		line, cause := r.lines.lineAt(syntax.ByteOffset), jsonCause(syntax)
		if start != 0 && start != line {
			cause += fmt.Sprintf(" (in what starts on line %d)", start)
		}
		r.err = errorAt(line, "%s", cause)
	}
}

func jsonCause(e *jsontext.SyntacticError) string {
	cause := e.Err.Error()
	switch {
	case errors.Is(e, io.ErrUnexpectedEOF):
		return "the JSON is cut off before its end"
	case errors.Is(e, jsontext.ErrDuplicateName):
		return fmt.Sprintf("the key %s is given twice", batch.Quote(e.JSONPointer.LastToken()))
	case strings.Contains(cause, `character ','`), strings.Contains(cause, `'}' at start of`), strings.Contains(cause, `']' at start of`):
		return "not valid JSON: a comma is one too many here, or a value is missing"
	}
	return decode.ExplainSyntax(cause)
}

// openJSON reads all of the first object, since a batch's settings may follow its jobs.
func (f *File) openJSON(text func() io.Reader) error {
	r, wrapped := newJSONReader(text()), false
	if r.peek() == '{' {
		settings, names := r.batch(func(Value) error { return nil })
		if r.err != nil {
			return r.err
		}
		wrapped, r.err = isBatch(names, settings.Line(""))
		if wrapped {
			f.Settings = settings
		}
	}
	f.walk = func(take func(Value) error) error {
		r := newJSONReader(text())
		if wrapped {
			r.batch(take)
		}
		for kind := r.peek(); kind != 0; kind = r.peek() {
			if kind == '[' {
				r.jobList(take)
			} else {
				r.job(take)
			}
		}
		return r.err
	}
	return r.err
}

// batch reads an object. It returns the members other than the jobs, and the names of all.
func (r *jsonReader) batch(take func(Value) error) (settings Value, names []string) {
	r.peek()
	start, members, lines, text := r.nextLine(), map[string]Value{}, map[string]int{}, []byte("{")
	for r.token(); r.more(); {
		line := r.nextLine()
		name := r.token()
		names, lines[name] = append(names, name), line
		if name != jobsField {
			members[name] = r.value()
			text = append(appendName(text, name), members[name].JSON...)
		} else if kind := r.peek(); kind == '[' {
			r.jobList(take)
		} else if kind != 0 {
			r.err = errJobsNotList(line)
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
	for r.token(); r.more(); {
		r.job(take)
	}
}

func (r *jsonReader) job(take func(Value) error) {
	switch job := r.value(); {
	case r.err != nil:
	case job.JSON[0] != '{':
		r.err = errNotJob(job.Line(""))
	case r.dec.StackDepth() == 0 && job.member(jobsField) != nil:
		r.err = errSecondBatch(job.Line(""))
	default:
		r.err = take(job)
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
	if !bytes.Contains(v.JSON, []byte(name+`":`)) { // spares most jobs a parse
		return 0, 0
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(v.JSON))
	for _, err := dec.ReadToken(); err == nil && dec.PeekKind() == '"'; {
		key, _ := dec.ReadToken()
		found, start := key.String() == name, int(dec.InputOffset())+len(":")
		err = dec.SkipValue()
		if found {
			return start, int(dec.InputOffset())
		}
	}
	return 0, 0
}
