package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"example.com/sheaf/batch/client"
)

// The exit codes. Any failure of the command itself is 1.
const (
	// exitUnsuccessful is for a batch or rollout that was waited for and did not succeed.
	exitUnsuccessful = 2
	exitTimedOut     = 3
	exitInterrupted  = 130
)

// exitError is an error with an exit code of its own.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// ExitCode is the program's exit code after a command's error.
func ExitCode(err error) int {
	if e, ok := errors.AsType[exitError](err); ok {
		return e.code
	}
	if errors.Is(err, context.Canceled) {
		return exitInterrupted
	}
	return 1
}

// Explain words a command's error for a terminal, with a line for each fault.
func Explain(err error) string {
	lines := strings.Split(err.Error(), "\n")
	if e, ok := err.(*client.Error); ok && e.TotalFaults > 1 { //nolint:errorlint // a wrapped one has its own words
		lines = []string{fmt.Sprintf("%d faults:", e.TotalFaults)}
		for _, fault := range e.Faults {
			lines = append(lines, "  "+fault.String())
		}
		if more := e.TotalFaults - len(e.Faults); more > 0 {
			lines = append(lines, fmt.Sprintf("  and %d more", more))
		}
	} else if err == context.Canceled { //nolint:errorlint // likewise
		return "interrupted"
	}
	for i, line := range lines {
		lines[i] = escape(line, "\t")
	}
	return strings.Join(lines, "\n")
}
