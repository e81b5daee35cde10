package main

import (
	"example.com/sheaf/batch/api"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/hailapi"
	"example.com/sheaf/batch/service"
)

// hailFile is the config's hail section, which docs/hail.md explains.
type hailFile struct {
	Regions []string          `yaml:"regions"`
	Worker  string            `yaml:"worker"`
	Buckets map[string]string `yaml:"buckets"`
}

// configure checks the section, and gives the service what Hail's batches need.
func (f hailFile) configure(c *service.Config) error {
	c.CallbackBody = hailapi.CallbackBody
	return hailapi.Config(f).Check()
}

func (f hailFile) routes(svc *service.Service) api.Guest {
	return hailapi.Routes(svc, hailapi.Config(f))
}

func (f hailFile) wrap(inner executor.Executor, svc *service.Service) executor.Executor {
	return hailapi.Executor(inner, svc, hailapi.Config(f))
}
