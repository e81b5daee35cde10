package server

import (
	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/batch/server/internal/hailapi"
	"example.com/sheaf/batch/server/internal/housekeeping"
)

// hailFile is the config's hail section, which docs/hail.md explains.
type hailFile struct {
	Regions []string          `yaml:"regions"`
	Worker  string            `yaml:"worker"`
	Buckets map[string]string `yaml:"buckets"`
}

// configure checks the section, and gives housekeeping what Hail's batches need.
func (f hailFile) configure(c *housekeeping.Config) error {
	c.CallbackBody = hailapi.CallbackBody
	return hailapi.Config(f).Check()
}

// routeJobs sends Hail's jobs through its adapter, and all others straight to the executor.
func (f hailFile) routeJobs(base executor.Executor, store *attemptio.Store) executor.Executor {
	adapter := hailapi.NewAdapter(base, store, hailapi.Config(f))
	return executor.Route(base, (*batch.Spec).IsFromHail, adapter)
}
