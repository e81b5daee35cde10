package jobfile

import (
	"cmp"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/directive"
	"example.com/sheaf/batch/rules/units"
)

// script is a file that is one job.
type script struct {
	text string
	// fileName is without its folder, and "" for a stream.
	fileName string
	asked    sbatchRequest
	// uses has the first use of each variable that a scheduler would set.
	uses []variableMention
}

func (f *File) openScript(name string, r io.Reader) error {
	limit := batch.DefaultLimits().RequestBytes
	content, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return err
	}
	if int64(len(content)) > limit {
		return errorAt(1, "this script is longer than %s; give its data as an input file", units.FormatBytes(limit))
	}
	s, err := parseScript(string(content))
	if err != nil {
		return err
	}
	if name != "" {
		s.fileName = filepath.Base(name)
	}
	f.script, f.Settings = s, s.settings(Fields{})
	f.walk = func(take func(Value) error) error {
		if s.text == "" {
			return nil
		}
		job, err := s.job(f.fields)
		if err != nil {
			return err
		}
		return take(job)
	}
	return nil
}

var (
	hereDocumentStart = regexp.MustCompile(`(?:^|[^<])<<-?\s*["'\\]?([A-Za-z_]\w*)`)
	srunCall          = regexp.MustCompile(`^\s*(time\s+)?srun\s`)
)

// parseScript obeys or refuses each directive. Those that it obeys are disabled in the job's command,
// since the server refuses a command that still has one.
func parseScript(text string) (*script, error) {
	s := &script{asked: sbatchRequest{lines: map[string]int{}}}
	var command strings.Builder
	var errs LineErrors
	var mentions mentionFinder
	number, inHeader, hereDocumentEnd := 0, true, ""
	for line := range strings.Lines(text) {
		number++
		d, isDirective := directive.Parse(line)
		switch {
		case hereDocumentEnd != "": // it may hold another script, whose directives are not this one's
			mentions.scan(line, number)
			if strings.TrimSpace(line) == hereDocumentEnd {
				hereDocumentEnd = ""
			}
		case isDirective && d.Scheduler != directive.Slurm:
			errs.addf(number, "%s is for another scheduler; %s", d, d.Advice())
		case isDirective && !inHeader:
			errs.addf(number, "%s comes after the first command, where Slurm ignores it; move it up, or remove it", d)
		case isDirective:
			s.asked.obey(d, number, &errs)
			line = directive.Disable(line)
		case !isBlankOrComment(line):
			inHeader = false
			mentions.scan(line, number)
			if s.asked.hasDirectives && srunCall.MatchString(line) {
				errs.addf(number, "srun needs Slurm; a job is one task, so start the program without it")
			}
			if match := hereDocumentStart.FindStringSubmatch(line); match != nil {
				hereDocumentEnd = match[1]
			}
		}
		command.WriteString(line)
	}
	s.text = command.String()
	// The "#!" counts only at the very start, and pasted text often has an empty line above it.
	if trimmed := strings.TrimLeft(s.text, " \t\n"); trimmed == "" || strings.HasPrefix(trimmed, "#!") {
		s.text = trimmed
	}
	s.uses = mentions.found
	return s, errs.orNil()
}

func (s *script) name() string {
	return cmp.Or(s.asked.name, s.fileName)
}

// indexes is nil unless the script is an array of numbered tasks.
func (s *script) indexes(fields Fields) *Indexes {
	return cmp.Or(fields.Array, s.asked.array)
}

// settings makes the batch bear the job's name, and limits it as the array asks.
func (s *script) settings(fields Fields) Value {
	settings := []byte("{")
	if s.name() != "" {
		settings = appendText(appendName(settings, "name"), s.name())
	}
	if indexes := s.indexes(fields); indexes != nil && indexes.maxRunning > 0 {
		settings = strconv.AppendInt(appendName(settings, "max_running"), indexes.maxRunning, 10)
	}
	return Value{append(settings, '}'), s.locate}
}

// locate gives the line of the directive that set a field.
func (s *script) locate(path []string) int {
	for ; len(path) > 0; path = path[:len(path)-1] {
		if line := s.asked.lines[strings.Join(path, ".")]; line != 0 {
			return line
		}
	}
	return 1
}

func (s *script) job(fields Fields) (Value, error) {
	spec := &batch.Spec{Name: s.name()}
	if indexes := s.indexes(fields); indexes != nil {
		spec.Array = &batch.Array{Items: indexes.items()}
		spec.Env = indexes.variables()
		if err := s.checkArrayIndex(indexes); err != nil {
			return Value{}, err
		}
	}
	if err := s.applyTo(spec, fields); err != nil {
		return Value{}, err
	}
	job := encode(spec)
	if fields.TakesSheet {
		job = append(appendName(job[:len(job)-1], "array"), `"each"}`...)
	}
	return Value{job, s.locate}, nil
}

// applyTo gives a spec the script, what its directives ask for, and the variables that it expects.
func (s *script) applyTo(spec *batch.Spec, fields Fields) error {
	spec.Command = batch.Command{Shell: s.text}
	s.asked.applyTo(spec, fields)
	fields.applyTo(spec)
	return s.provideVariables(spec, fields)
}

// ScriptOver returns the spec of a stored job with the file's script in it. What neither the script
// nor the file's Fields set stays as it was, and so do the job's name and its place in an array.
// It is for the format Script, and is safe for concurrent use.
func (f *File) ScriptOver(spec *batch.Spec) ([]byte, error) {
	s := f.script
	if s.asked.array != nil && !s.asked.array.made(spec) {
		return nil, errorAt(s.locate([]string{"array"}), "--array cannot be changed; give it as it was, or leave it out")
	}
	if err := s.applyTo(spec, f.fields); err != nil {
		return nil, err
	}
	return encode(spec), nil
}
