package jobfile

import (
	"slices"

	"example.com/sheaf/batch"
)

func errorAt(line int, format string, args ...any) *batch.Error {
	e := batch.Errorf(batch.CodeMalformedBody, format, args...)
	e.Line = line
	return e
}

// LineErrors is what is wrong with a text, in the order of its lines. It is never empty.
type LineErrors []*batch.Error

// Error is the first error's text.
func (errs LineErrors) Error() string { return errs[0].Error() }

// Unwrap returns the first error.
func (errs LineErrors) Unwrap() error { return errs[0] }

// addf adds an error, but keeps no more errors than a reply of the server would list.
func (errs *LineErrors) addf(line int, format string, args ...any) {
	if len(*errs) < batch.MaxFaults {
		*errs = append(*errs, errorAt(line, format, args...))
	}
}

func (errs LineErrors) orNil() error {
	if len(errs) == 0 {
		return nil
	}
	slices.SortStableFunc(errs, func(a, b *batch.Error) int { return a.Line - b.Line })
	return errs
}

func errJobsNotList(line int) error { return errorAt(line, `"jobs" must be a list`) }

func errSecondBatch(line int) error {
	return errorAt(line, `a batch starts here, but a file holds only one, at its top; give each batch its own file`)
}

func errNotJob(line int) error {
	return errorAt(line, `a job must be an object with a "command"`)
}
