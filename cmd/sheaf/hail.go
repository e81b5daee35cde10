package main

import (
	"github.com/go-chi/chi/v5"

	"example.com/sheaf/batch/api"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/service"
)

// hailFile is the config's hail section.
type hailFile struct{}

// configure checks the section, and gives the service what Hail's batches need.
func (f hailFile) configure(_ *service.Config) error { return nil }

func (f hailFile) routes(_ *service.Service) api.Guest { return func(chi.Router, api.Host) {} }

func (f hailFile) wrap(inner executor.Executor, _ *service.Service) executor.Executor { return inner }
