package service

import (
	"example.com/sheaf/batch/executor"
)

// SetExecutor tells the service what runs the jobs, so that it can refuse those which never could
// run. It must come before the first request. A server that runs no jobs refuses none.
func (s *Service) SetExecutor(info executor.Info, refusals Refusals) {
	s.executor, s.refusals = &info, refusals
}

// Executor describes this server's executor, or is nil if it has none.
func (s *Service) Executor() *executor.Info { return s.executor }
