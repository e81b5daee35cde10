package filecopy

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/glob"
)

const maxPathBytes = 4096

// Path is one end of one of a spec's file copies.
type Path struct {
	Text *string
	// Remote is true for the end in gs:// or batch://, and false for the one in the scratch directory.
	Remote bool

	// These locate the path in its spec.
	list  string // "input_files" or "output_files"
	index int
	end   string // "from" or "to"
}

// Paths yields both ends of every input and output file.
func Paths(spec *batch.Spec) iter.Seq[Path] {
	return func(yield func(Path) bool) {
		yieldEnds := func(list string, copies []batch.FileCopy, fromRemote bool) bool {
			for i := range copies {
				from := Path{Text: &copies[i].From, Remote: fromRemote, list: list, index: i, end: "from"}
				to := Path{Text: &copies[i].To, Remote: !fromRemote, list: list, index: i, end: "to"}
				if !yield(from) || !yield(to) {
					return false
				}
			}
			return true
		}
		if !yieldEnds("input_files", spec.InputFiles, true) {
			return
		}
		yieldEnds("output_files", spec.OutputFiles, false)
	}
}

// Pointer locates the path within its spec.
func (p Path) Pointer() string { return fmt.Sprintf("/%s/%d/%s", p.list, p.index, p.end) }

// Variables looks up the value of a ${VAR} in a path.
type Variables func(name string) (value string, ok bool)

// ElementVariables returns the look-up for the variables in the paths of an array's element.
func ElementVariables(index int, item, env map[string]string) Variables {
	return func(name string) (string, bool) {
		if name == batch.ArrayIndexVar {
			return strconv.Itoa(index), true
		}
		if value, ok := item[name]; ok {
			return value, true
		}
		value, ok := env[name]
		return value, ok
	}
}

// HasVariables reports whether the path holds a ${VAR}.
func (p Path) HasVariables() bool { return strings.Contains(*p.Text, "${") }

// Expand returns the path with each ${VAR} replaced by its value. Values are not expanded again.
func (p Path) Expand(value Variables) (string, error) {
	text, _, err := expandPath(*p.Text, value, false)
	return text, err
}

// expandPath replaces each ${VAR}, and also returns the variables that it used, in order. With asPattern it
// escapes the wildcards in their values.
func expandPath(written string, value Variables, asPattern bool) (string, []batch.Var, error) {
	if !strings.Contains(written, "${") {
		return written, nil, nil
	}
	var expanded strings.Builder
	var used []batch.Var
	for rest := written; expanded.Len() <= maxPathBytes; {
		before, after, found := strings.Cut(rest, "${")
		expanded.WriteString(before)
		if !found {
			break
		}
		name, after, closed := strings.Cut(after, "}")
		if !closed {
			return "", nil, errors.New(`has a "${" with no "}"`)
		}
		text, ok := value(name)
		if !ok {
			return "", nil, fmt.Errorf("uses the variable %s, which is in neither the item nor env", batch.Quote(name))
		}
		text = text[:min(len(text), maxPathBytes+1)] // This is still long enough for Check to refuse.
		used = append(used, batch.Var{Name: name, Value: text})
		if asPattern {
			text = glob.Escape(text)
			// A lone backslash before the value would undo the value's first escape.
			if backslashes := len(before) - len(strings.TrimRight(before, `\`)); backslashes%2 == 1 {
				expanded.WriteByte('\\')
			}
		}
		expanded.WriteString(text)
		rest = after
	}
	return expanded.String(), used, nil
}

var bucketPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]$`)

// Check returns why text, the path as written or as expanded, cannot stand at this end of a copy.
func (p Path) Check(text string) error {
	switch {
	case text == "":
		return errors.New("is required")
	case len(text) > maxPathBytes:
		return fmt.Errorf("is longer than the limit of %d bytes", maxPathBytes)
	case strings.ContainsAny(text, "\x00\r\n"):
		return errors.New("holds a NUL character or a line break")
	case strings.Contains(text, "..") && slices.Contains(strings.Split(text, "/"), ".."):
		return fmt.Errorf(`%s cannot have ".." in it`, batch.Quote(text))
	case p.Remote:
		return checkRemotePath(text)
	case strings.Contains(text, "://") || text[0] == '/' && !strings.HasPrefix(text+"/", batch.ScratchPath+"/"):
		return fmt.Errorf("%s must be in the job's scratch directory: a relative path, or one under %s",
			batch.Quote(text), batch.ScratchPath)
	}
	return nil
}

// maxFilePathBytes bounds the path of one of a batch's files.
const maxFilePathBytes = 1024

// CheckFilePath returns why text cannot be a path in a batch's own folder. "." is the folder itself.
func CheckFilePath(text string) error {
	switch {
	case len(text) > maxFilePathBytes:
		return fmt.Errorf("the path %s is longer than the limit of %d bytes", batch.Quote(text), maxFilePathBytes)
	case !fs.ValidPath(text) || strings.ContainsAny(text, "\x00\r\n"):
		return fmt.Errorf(`the path %s must be relative and UTF-8, with no line break and no empty, "." or ".." part`,
			batch.Quote(text))
	}
	return nil
}

func checkRemotePath(text string) error {
	if rest, ok := strings.CutPrefix(text, "gs://"); ok {
		if bucket, _, _ := strings.Cut(rest, "/"); !bucketPattern.MatchString(bucket) {
			return fmt.Errorf("%s is not the name of a bucket", batch.Quote(bucket))
		}
		return nil
	}
	if rest, ok := strings.CutPrefix(text, "batch://"); ok && rest != "" && rest[0] != '/' {
		return CheckFilePath(path.Clean(rest))
	}
	return fmt.Errorf("%s must be gs://BUCKET/PATH or batch://PATH", batch.Quote(text))
}
