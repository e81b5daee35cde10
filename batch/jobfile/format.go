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
	YAML     Format = "yaml"
	JSON     Format = "json"
	Commands Format = "commands"
)

// How a first line looks. A command may also start with a bracket, as in `[ -f a ]` or `{ a; b; }`.
var (
	jsonStart = regexp.MustCompile(`^(\[\s*)?\{\s*(["'“}]|$)|^\[\s*(\]|$)|^\["|^//|^/\*`)
	yamlStart = regexp.MustCompile(`^(---|%YAML|-(\s|$)|[\[{\s]*["']?[\w.-]+["']?\s*:(\s|$)|(jobs|name|command):)`)
)

func formatOf(name string, text io.Reader) (Format, error) {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".yaml", ".yml":
		return YAML, nil
	case ".json", ".jsonl", ".ndjson":
		return JSON, nil
	case ".csv", ".tsv":
		return "", errorAt(1, "this is a sample sheet, not a jobs file; give it with --each, beside a jobs file")
	}
	lines := bufio.NewReader(text)
	for first := true; ; first = false {
		// The start of a very long line is enough.
		start, err := lines.ReadSlice('\n')
		line := strings.TrimSpace(string(start))
		switch {
		case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull):
			return "", err
		case first && strings.HasPrefix(line, "#!"):
			return "", errorAt(1, `this is a script, but each line would become a job of its own; if you want that, remove the "#!" line`)
		case jsonStart.MatchString(line):
			return JSON, nil
		case yamlStart.MatchString(line):
			return YAML, nil
		case err != nil || !isBlankOrComment(line):
			return Commands, nil
		}
	}
}
