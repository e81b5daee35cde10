package jobfile

import (
	"bufio"
	"errors"
	"io"
	"path/filepath"
	"regexp"
	"strings"
)

// Format is the syntax of a jobs file.
type Format string

// The formats. JSON includes JSON Lines.
const (
	YAML Format = "yaml"
	JSON Format = "json"
	// Script is one job, whose command is the whole text.
	Script Format = "script"
	// Commands is a job for each line.
	Commands Format = "commands"
)

// These match the first line of JSON and of YAML. A bracket alone does not settle it, because a
// command may also start with one, as in `[ -f a ]` or `{ a; b; }`.
var (
	jsonStart = regexp.MustCompile(`^(\[\s*)?\{\s*(["'“}]|$)|^\[\s*(\]|$)|^\["|^//|^/\*`)
	yamlStart = regexp.MustCompile(`^(---|%YAML|-(\s|$)|[\[{\s]*["']?[\w.-]+["']?\s*:(\s|$)|(jobs|name|command):)`)
)

// opening is the start of a text, which is enough to tell what kind of text it is.
type opening struct {
	// first is the first line that is neither blank nor a comment, and line is its number.
	first string
	line  int
	// sample is the first few thousand bytes from that line on.
	sample string
	// isScript is set if the text starts with "#!". Nothing else is then read.
	isScript bool
	// lateShebang is the line of a "#!" that has other comments above it, or 0.
	lateShebang int
}

const sampleBytes = 16 << 10

func readOpening(text io.Reader) (opening, error) {
	lines := bufio.NewReaderSize(text, sampleBytes)
	var o opening
	allBlank := true
	for o.line = 1; ; o.line++ {
		// The start of a very long line is enough.
		start, err := lines.ReadSlice('\n')
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
			return o, err
		}
		line := strings.TrimSpace(string(start))
		switch {
		case allBlank && strings.HasPrefix(line, "#!"):
			return opening{isScript: true}, nil
		case shebang.MatchString(line):
			o.lateShebang = o.line
		case !isBlankOrComment(line):
			o.first = line
			o.sample = string(start)
			// An error here comes again when the jobs are read, and is reported then.
			rest, _ := lines.Peek(sampleBytes)
			o.sample += string(rest)
			return o, nil
		}
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = lines.ReadSlice('\n')
		}
		if errors.Is(err, io.EOF) {
			return o, nil
		}
		if err != nil {
			return o, err
		}
		allBlank = allBlank && line == ""
	}
}

var shebang = regexp.MustCompile(`^#!\s*/`)

// declaredFormat returns the format that a file's name or its opening states. It returns "" if they
// state none, as is always so for a list of commands.
func declaredFormat(name string, o opening) (Format, error) {
	if o.isScript {
		return Script, nil
	}
	switch strings.ToLower(filepath.Ext(name)) {
	case ".yaml", ".yml":
		return YAML, nil
	case ".json", ".jsonl", ".ndjson":
		return JSON, nil
	case ".csv", ".tsv":
		return "", errIsSheet()
	}
	switch {
	case o.lateShebang > 0:
		return "", errorAt(o.lateShebang, `this looks like a script, but its "#!" line is not the first; move it to the top`)
	case o.first == "":
		return "", errorAt(1, "there are no jobs")
	case isOtherLanguage(o.sample):
		// A Makefile or a Snakefile may start as YAML does, and a Nextflow script with a comment that jsonStart matches.
		return "", nil
	case jsonStart.MatchString(o.first):
		return JSON, nil
	case yamlStart.MatchString(o.first):
		return YAML, nil
	}
	return "", nil
}

func errIsSheet() error {
	return errorAt(1, "this is a sample sheet, not a jobs file; give it with --each, beside a jobs file")
}
