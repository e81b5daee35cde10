package app

import (
	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// Refusals adds a fault for each part of a spec that an executor cannot honour. admin is true if
// the job is an administrator's.
type Refusals func(spec *batch.Spec, admin bool, faults *validate.Faults)

// SetExecutor tells the app what runs the jobs, so that it can refuse those which never could
// run. It must come before the first request. A server that runs no jobs refuses none.
func (a *App) SetExecutor(info executor.Info, refusals Refusals) {
	a.executor = &info
	a.refusals = refusals
}

// Executor describes this server's executor, or is nil if it has none.
func (a *App) Executor() *executor.Info { return a.executor }

// refuse adds a fault for each part of a spec that this server's executor could never honour.
// The server must have one.
func (a *App) refuse(spec *batch.Spec, admin bool, faults *validate.Faults) {
	why := a.executor.Machine().LacksGPUs(spec.Resources.GPU)
	if why != "" {
		faults.Addf("/resources/gpu", "%s", why)
	}
	if a.refusals != nil {
		a.refusals(spec, admin, faults)
	}
}

// newSpecReader returns a reader for the jobs that this server would start.
func (a *App) newSpecReader() *attemptio.SpecReader {
	if a.executor == nil {
		return a.store.NewSpecReader(nil)
	}
	return a.store.NewSpecReader(a.executor.Machine())
}

// machine returns where the next job will run. That is the driver's machine, which may be another
// server's. While there is no driver it is this server's, or else the last driver's.
func (a *App) machine(lease db.Lease) *sizing.Machine {
	if !lease.Live && a.executor != nil {
		return a.executor.Machine()
	}
	return lease.Machine
}

// granted returns what a job runs with or, once it has ended, what it ran with.
func (a *App) granted(job db.StoredJob, stored attemptio.StoredSpec) batch.Granted {
	granted := a.machine(job.Lease).Grant(stored.Granted, stored.Spec)
	if len(job.Attempts) == 0 {
		return granted
	}
	last := job.Attempts[len(job.Attempts)-1]
	// A job that did not succeed may have been given a new spec since, which has yet to run.
	mayBeNew := job.Place.Replacement != "" && job.State != batch.Success
	if last.State == job.State && !mayBeNew {
		granted.CoresMcpu = last.CoresMcpu
		granted.MemoryBytes = last.MemoryBytes
	}
	return granted
}
