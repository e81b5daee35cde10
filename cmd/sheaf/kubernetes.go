package main

import (
	"errors"
	"log/slog"

	"github.com/go-chi/chi/v5"
	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/api"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/service"
)

// kubernetesFile is the config's kubernetes section.
type kubernetesFile struct{}

// check refuses a section that does not go with the pools. It is called whatever the executor.
func (f kubernetesFile) check(_ batch.Pools) error { return nil }

// open returns the executor, and what it refuses at submission.
func (f kubernetesFile) open(_ batch.Pools, _ string, _ *slog.Logger) (executor.Executor, service.Refusals, error) {
	return nil, nil, errors.New("not wired")
}

// attemptRoutes serve the files of running attempts to their pods.
func attemptRoutes(_ *service.Service) api.Guest { return func(chi.Router, api.Host) {} }

// podCommands are what runs inside a pod.
func podCommands() []*cobra.Command { return nil }
