//go:build !linux && !darwin

package local

import (
	"fmt"
	"log/slog"
	"runtime"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/validate"
)

// Executor cannot be made on this system.
type Executor struct{ executor.Executor }

// New always fails on this system.
func New(Config, *slog.Logger) (*Executor, error) {
	return nil, fmt.Errorf("the local executor needs Linux or macOS, not %s: "+
		"use --executor none, or run the server in WSL or a container", runtime.GOOS)
}

// Close does nothing.
func (*Executor) Close() error { return nil }

// Refuse is never reached, since New fails.
func (*Executor) Refuse(*batch.Spec, bool, *validate.Faults) {}
