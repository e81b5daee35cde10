package app

import (
	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// SetExecutor tells the service what runs the jobs, so that it can refuse those which never could
// run. It must come before the first request. A server that runs no jobs refuses none.
func (s *App) SetExecutor(info executor.Info, refusals Refusals) {
	s.executor, s.refusals = &info, refusals
}

// Executor describes this server's executor, or is nil if it has none.
func (s *App) Executor() *executor.Info { return s.executor }

// refuse adds a fault for each part of a spec that this server's executor could never honour.
func (s *App) refuse(spec *batch.Spec, admin bool, faults *validate.Faults) {
	if s.executor == nil {
		return
	}
	if why := s.executor.Machine().LacksGPUs(spec.Resources.GPU); why != "" {
		faults.Addf("/resources/gpu", "%s", why)
	}
	if s.refusals != nil {
		s.refusals(spec, admin, faults)
	}
}

// newSpecReader returns a reader for the jobs that this server would start.
func (s *App) newSpecReader() *attemptio.SpecReader {
	if s.executor == nil {
		return s.store.NewSpecReader(nil)
	}
	return s.store.NewSpecReader(s.executor.Machine())
}

// machine returns where the next job will run. That is the driver's machine, which may be another
// server's. While there is no driver it is this server's, or else the last driver's.
func (s *App) machine(lease db.Lease) *sizing.Machine {
	if !lease.Live && s.executor != nil {
		return s.executor.Machine()
	}
	return lease.Machine
}

// granted returns what a job runs with or, once it has ended, what it ran with.
func (s *App) granted(job db.StoredJob, full attemptio.StoredSpec) batch.Granted {
	granted := s.machine(job.Lease).Grant(full.Granted, full.Spec)
	if len(job.Attempts) == 0 {
		return granted
	}
	last := job.Attempts[len(job.Attempts)-1]
	// A job that did not succeed may have been given a new spec since, which has yet to run.
	mayBeNew := job.Place.Replacement != "" && job.State != batch.Success
	if last.State == job.State && !mayBeNew {
		granted.CoresMcpu, granted.MemoryBytes = last.CoresMcpu, last.MemoryBytes
	}
	return granted
}
