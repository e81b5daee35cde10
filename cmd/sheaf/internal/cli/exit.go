package cli

import (
	"context"
	"errors"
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

// Explain returns a command's error as text for a terminal, with a line for each fault.
//
//nolint:errorlint // An error that wraps one of these has its own words, which must be kept.
func Explain(err error) string {
	if err == context.Canceled {
		return "interrupted"
	}
	lines := strings.Split(err.Error(), "\n")
	if refusal, ok := err.(*client.Error); ok && refusal.TotalFaults > 1 {
		lines = faultLines(refusal, client.Fault.String)
	}
	for i, line := range lines {
		lines[i] = escape(line, "\t")
	}
	return strings.Join(lines, "\n")
}
