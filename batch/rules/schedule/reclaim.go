package schedule

import (
	"cmp"
	"slices"

	"example.com/sheaf/batch"
)

// RunningJob is a job that has been counted in with AddRunning.
type RunningJob struct {
	BatchID, JobID int64
	ProjectID      int64
	Shape          batch.Shape
	// StartedAt is in Unix milliseconds.
	StartedAt int64
	// Stopping is true if it has been told to stop, so that its room will soon be free.
	Stopping bool
}

// Entitlement is the next jobs of a project, as far as its reserved cores cover them.
type Entitlement struct {
	project Tenant
	jobs    []batch.Shape
}

// Entitlements reads what the projects that Allocate returned are entitled to start. It changes nothing.
func (s *Scheduler) Entitlements(projects []Tenant, running []RunningJob, peek PeekFunc) ([]Entitlement, error) {
	entitlements := make([]Entitlement, len(projects))
	for i, project := range projects {
		jobs, err := s.entitledJobs(project, running, peek)
		if err != nil {
			return nil, err
		}
		entitlements[i] = Entitlement{project, jobs}
	}
	return entitlements, nil
}

func (s *Scheduler) entitledJobs(project Tenant, running []RunningJob, peek PeekFunc) ([]batch.Shape, error) {
	var skip Skip
	for _, pool := range s.pools {
		if pool.Name != project.pool {
			skip.Pools = append(skip.Pools, pool.Name)
		}
	}
	// If the project's own jobs and the services leave no room for a job, no eviction can make any.
	unevictable := newUsage(s.limits)
	for _, job := range running {
		if job.Shape.IsService() || job.ProjectID == project.projectID {
			unevictable.add(job.ProjectID, job.Shape)
		}
	}
	// Only cores are reserved. None are set aside, or taken back, for a job that would still wait for a GPU.
	freeGPUs := s.freeGPUs()
	mcpuLeft := s.quotas[project].reserved - s.byTenant[project].mcpu
	var entitled []batch.Shape
	for _, queued := range s.firstBatchesOf(project.projectID) {
		limit := min(mcpuLeft, int64(MaxJobsPerPass-len(entitled)))
		candidates, err := peek(queued.ID, int(limit), skip)
		if err != nil {
			return nil, err
		}
		for _, job := range candidates {
			gpus := s.need(job.Shape).GPUs
			if job.Shape.Pool != project.pool || gpus > freeGPUs || !s.fitsBesideServices(project.projectID, job.Shape) {
				continue
			}
			mcpuLeft -= ResourcesOf(job.Shape).Mcpu
			if mcpuLeft < 0 || !unevictable.hasRoom(job.Shape) {
				return entitled, nil
			}
			unevictable.add(project.projectID, job.Shape)
			freeGPUs -= gpus
			entitled = append(entitled, job.Shape)
		}
	}
	return entitled, nil
}

// firstBatchesOf returns as many of a project's queued batches as one pass may look at, in order.
func (s *Scheduler) firstBatchesOf(projectID int64) []Batch {
	var own []Batch
	for _, queued := range s.batches {
		if queued.ProjectID == projectID {
			own = append(own, queued)
		}
	}
	slices.SortFunc(own, compareBatches)
	return own[:min(len(own), maxBatchesPerPass)]
}

// setAsideFor sets aside what each project will take of its reserved cores once its entitled jobs have started.
func (s *Scheduler) setAsideFor(entitlements []Entitlement) {
	future := s.usage.clone()
	for _, entitlement := range entitlements {
		for _, job := range entitlement.jobs {
			future.add(entitlement.project.projectID, job)
		}
	}
	s.setAside = map[Tenant]tenantUsage{}
	for tenant, allowed := range s.quotas {
		room := future.byTenant[tenant].scaledDownTo(allowed.reserved)
		if room.mcpu > 0 {
			s.setAside[tenant] = room
		}
	}
}

// Reclaim sets room aside for the entitled jobs, and returns the running jobs that must be evicted
// for them to fit. It evicts only preemptible jobs, none that would not help a job to start, and
// none of a project that is within its own reserved cores.
func (s *Scheduler) Reclaim(entitlements []Entitlement, running []RunningJob) []RunningJob {
	s.setAsideFor(entitlements)
	e := evictor{usage: s.usage.clone()}
	for _, job := range running {
		switch {
		case job.Shape.IsService():
		case job.Stopping:
			e.remove(job.ProjectID, job.Shape)
		case job.Shape.Preemptible:
			e.youngestFirst = append(e.youngestFirst, &evictable{RunningJob: job})
		}
	}
	slices.SortFunc(e.youngestFirst, func(a, b *evictable) int {
		return cmp.Or(cmp.Compare(b.StartedAt, a.StartedAt), cmp.Compare(b.JobID, a.JobID))
	})
	for _, entitlement := range entitlements {
		for _, job := range entitlement.jobs {
			madeRoom := e.makeRoomFor(job)
			if !madeRoom {
				break
			}
			e.add(entitlement.project.projectID, job)
		}
	}
	return e.evicted
}

// evictor works out evictions on a copy of the usage.
type evictor struct {
	usage
	youngestFirst []*evictable
	evicted       []RunningJob
}

type evictable struct {
	RunningJob
	// removed is true while the job is left out of the evictor's usage.
	removed bool
}

// makeRoomFor evicts the jobs that are in the way of one job. If that would not be enough, it evicts
// none and returns false.
func (e *evictor) makeRoomFor(job batch.Shape) bool {
	// Projects that are above their allocation give way before those that are only above their reserved cores.
	overAllocation := e.removeUntilFits(job, func(q quota) int64 { return q.allocation })
	overReserved := e.removeUntilFits(job, func(q quota) int64 { return q.reserved })
	enough := e.hasRoom(job)
	// A large job that was removed late may have made the removal of younger ones needless.
	for _, victim := range slices.Backward(append(overAllocation, overReserved...)) {
		e.add(victim.ProjectID, victim.Shape)
		if enough && !e.hasRoom(job) {
			e.remove(victim.ProjectID, victim.Shape)
			e.evicted = append(e.evicted, victim.RunningJob)
		} else {
			victim.removed = false
		}
	}
	return enough
}

// removeUntilFits removes the youngest jobs of the projects that use more than they may keep, and returns them.
func (e *evictor) removeUntilFits(job batch.Shape, mayKeep func(quota) int64) []*evictable {
	var removed []*evictable
	for _, victim := range e.youngestFirst {
		if e.hasRoom(job) {
			break
		}
		project := Tenant{victim.Shape.Pool, victim.ProjectID}
		if victim.removed || !e.compete(project.pool, job.Pool) || e.byTenant[project].mcpu <= mayKeep(e.quotas[project]) {
			continue
		}
		e.remove(victim.ProjectID, victim.Shape)
		victim.removed = true
		removed = append(removed, victim)
	}
	return removed
}
