// Package filecopy gives the paths in a spec's input_files and output_files their meaning: which paths are
// valid, what their ${VAR}s expand to for an array's element, and which are patterns. It copies nothing itself.
// Start at Expand.
package filecopy

import (
	"path"
	"regexp"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/glob"
)

// Error is what is wrong with a file copy for one element of an array.
type Error struct {
	// End is "from" or "to".
	End string
	// Variable is set if the cause is a value that would change what the path means.
	Variable string
	// Problem continues a sentence that starts with the variable, or else with the path.
	Problem string
}

// Expand returns the copy for an element of an array, with each ${VAR} replaced by its value. In From,
// the wildcard characters of a value are escaped, so the result means the same in a plain job.
//
// An optional copy for which the values name no file is skipped. With an error that has a Variable,
// the paths are expanded all the same.
func Expand(c batch.FileCopy, value Variables) (expanded batch.FileCopy, skipped bool, fault *Error) {
	from, fromValues, err := expandPath(c.From, value, false)
	if err == nil && len(fromValues) > 0 && strings.ContainsAny(from, glob.Wildcards) {
		from, _, err = expandPath(c.From, value, true)
	}
	if err != nil {
		return c, false, &Error{End: "from", Problem: err.Error()}
	}
	to, toValues, err := expandPath(c.To, value, false)
	if err != nil {
		return c, false, &Error{End: "to", Problem: err.Error()}
	}
	expanded = batch.FileCopy{From: from, To: to, Optional: c.Optional}

	fault = findMissingName("from", c.From, from, fromValues)
	if fault == nil {
		fault = findMissingName("to", c.To, to, toValues)
	}
	if fault == nil && strings.HasSuffix(from, "/") && LooksLikeFile(to) {
		fault = findAddedSlash("from", c.From, fromValues)
	}
	if fault != nil && c.Optional {
		return expanded, true, nil
	}
	if fault != nil {
		fault.Problem += `; give it a file's name, or skip such a copy with "optional": true`
		return expanded, false, fault
	}
	// A value that is the whole target says for itself whether that is a folder.
	isPartlyWritten := len(toValues) > 0 && toValues[0].Value != to
	if isPartlyWritten && strings.HasSuffix(to, "/") && LooksLikeFile(from) && !glob.HasWildcard(from) {
		fault = findAddedSlash("to", c.To, toValues)
	}
	return expanded, false, fault
}

// findMissingName looks for a value that is empty, or that leaves the path without its last part.
func findMissingName(end, written, expanded string, values []batch.Var) *Error {
	for _, v := range values {
		if strings.TrimSpace(v.Value) == "" {
			problem := "is empty, which would change what the path " + batch.Quote(written) + " means"
			return &Error{End: end, Variable: v.Name, Problem: problem}
		}
	}
	if !endsInVariable(written, values) {
		return nil
	}
	last := values[len(values)-1]
	namesNothing := strings.Trim(last.Value, "./") == "" || strings.HasSuffix(last.Value, "/.")
	if namesNothing && IsWrittenAsFolder(expanded) {
		problem := "is " + batch.Quote(last.Value) + ", which would make " + batch.Quote(written) + " a whole folder"
		return &Error{End: end, Variable: last.Name, Problem: problem}
	}
	return nil
}

// findAddedSlash is for a path that has come to end in a slash, in a copy whose other end is a file.
func findAddedSlash(end, written string, values []batch.Var) *Error {
	if !endsInVariable(written, values) {
		return nil
	}
	name := values[len(values)-1].Name
	problem := "ends in a slash, which would make " + batch.Quote(written) +
		" a folder, though the copy's other end is a file"
	return &Error{End: end, Variable: name, Problem: problem}
}

func endsInVariable(written string, values []batch.Var) bool {
	return len(values) > 0 && strings.HasSuffix(written, "${"+values[len(values)-1].Name+"}")
}

// IsWrittenAsFolder reports whether a path's text says that it is a folder.
func IsWrittenAsFolder(text string) bool {
	return text == "." || text == batch.ScratchPath || strings.HasSuffix(text, "/") || strings.HasSuffix(text, "/.")
}

// extension matches a file's extension. It must have a letter, so that the end of lr-0.01 is not taken for one.
var extension = regexp.MustCompile(`^\.\d?[A-Za-z][A-Za-z0-9]{0,10}$`)

// LooksLikeFile reports whether a path ends in a name with an extension. Few folders do.
func LooksLikeFile(text string) bool {
	if object, ok := strings.CutPrefix(text, "gs://"); ok {
		_, text, _ = strings.Cut(object, "/") // A bucket's name may be a domain, such as example.com.
	}
	ext := path.Ext(text)
	return ext != path.Base(text) && extension.MatchString(ext)
}

// WithPattern returns the copy as it is run: From is the plain name, and Pattern is set if it has a wildcard.
func WithPattern(c batch.FileCopy) batch.FileCopy {
	if glob.HasWildcard(c.From) {
		c.Pattern = c.From
	}
	c.From = glob.Plain(c.From)
	return c
}

// SetPatterns applies WithPattern to the copies of a job that is about to run.
func SetPatterns(s *batch.Spec) {
	if s.IsFromHail() {
		return
	}
	for _, copies := range [][]batch.FileCopy{s.InputFiles, s.OutputFiles} {
		for i := range copies {
			copies[i] = WithPattern(copies[i])
		}
	}
}
