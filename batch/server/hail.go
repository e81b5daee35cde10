package server

import (
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/server/internal/app"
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

func (f hailFile) wrap(inner executor.Executor, svc *app.App) executor.Executor {
	return hailapi.Executor(inner, svc.Store(), hailapi.Config(f))
}
