package schedule

import (
	"cmp"
	"slices"

	"example.com/sheaf/batch"
)

// ServiceGPUs is how many GPUs the running services have.
func (s *Scheduler) ServiceGPUs() int { return int(s.services.GPUs) }

// ServiceShape returns the shape by which to count a service whose instances take total between them.
// They may differ in size during a rollout, so the shape has a single instance as large as all of them.
func ServiceShape(service batch.Shape, total Resources) batch.Shape {
	service.CoresMcpu = total.Mcpu
	service.MemoryBytes = total.Memory
	service.GPU = int(total.GPUs)
	service.Instances = 1
	return service
}

// ResizeService counts a running service with a new shape, unless it could never grow that far, and
// reports whether it did. The room may not be free yet, but it is kept for the service as other jobs end.
func (s *Scheduler) ResizeService(userID, projectID int64, from, to batch.Shape) bool {
	s.RemoveRunning(userID, projectID, from)
	shrinks := ResourcesOf(from).Covers(ResourcesOf(to))
	mayGrow := ResourcesOf(to).GPUs <= s.capacity.GPUs && s.fitsBesideServices(projectID, to)
	if !shrinks && !mayGrow {
		s.AddRunning(userID, projectID, from)
		return false
	}
	s.AddRunning(userID, projectID, to)
	return true
}

// IsOvercommitted reports whether a service that has been resized must still wait for its room,
// because more is counted in than may run at once.
func (s *Scheduler) IsOvercommitted(projectID int64, service batch.Shape) bool {
	for _, scope := range scopesOf(projectID, service) {
		if s.coreLimits[scope].isExceededBy(s.byScope[scope].mcpu) {
			return true
		}
	}
	used := s.total
	if service.GPU == 0 {
		used.GPUs = 0
	}
	return !s.capacity.Covers(used)
}

// IdleBatch is a batch that runs nothing but services that are ready.
type IdleBatch struct {
	ID, ProjectID int64
	// Services has what each of them is counted as.
	Services []batch.Shape
	// Waiting has each shape of the batch's Ready jobs.
	Waiting []batch.Shape
}

// WaitingShapes returns each shape of the jobs that a batch could start, once for each of its ids.
func WaitingShapes(batchID int64, peek PeekFunc) ([]batch.Shape, error) {
	var shapes []batch.Shape
	var skip Skip
	for len(shapes) < maxShapesSkipped {
		// Asking for more each time keeps the queries few if every job has its own size.
		next, err := peek(batchID, len(shapes)+1, skip)
		if err != nil {
			return nil, err
		}
		if len(next) == 0 {
			break
		}
		for _, job := range next {
			if !slices.Contains(skip.ShapeIDs, job.ShapeID) {
				shapes = append(shapes, job.Shape)
				skip.ShapeIDs = append(skip.ShapeIDs, job.ShapeID)
			}
		}
	}
	return shapes, nil
}

// DeadlockVictim returns the id of the batch that must fail to end a deadlock, or 0 if there is none.
func (s *Scheduler) DeadlockVictim(idle []IdleBatch) int64 {
	deadlocked := s.deadlockedAmong(idle)
	if len(deadlocked) == 0 {
		return 0
	}
	slices.SortFunc(deadlocked, func(a, b IdleBatch) int { return cmp.Compare(b.ID, a.ID) })
	// The first choice is the youngest that its own services block, since it must fail anyway.
	for _, candidate := range deadlocked {
		if candidate.isBlockedBy(s.serviceUsage(candidate)) {
			return candidate.ID
		}
	}
	// The second is the youngest whose failure frees another.
	for i, candidate := range deadlocked {
		others := slices.Concat(deadlocked[:i], deadlocked[i+1:])
		if len(s.deadlockedAmong(others)) < len(others) {
			return candidate.ID
		}
	}
	return deadlocked[0].ID
}

// deadlockedAmong returns the batches for whose jobs the services of deadlocked batches leave no
// room. The services of a batch that can go on are only something to wait for.
func (s *Scheduler) deadlockedAmong(idle []IdleBatch) []IdleBatch {
	deadlocked := slices.Clone(idle)
	for {
		before := len(deadlocked)
		services := s.serviceUsage(deadlocked...)
		deadlocked = slices.DeleteFunc(deadlocked, func(b IdleBatch) bool { return !b.isBlockedBy(services) })
		if len(deadlocked) == before {
			return deadlocked
		}
	}
}

// serviceUsage is what would be in use if only the services of these batches ran.
func (s *Scheduler) serviceUsage(batches ...IdleBatch) usage {
	services := newUsage(s.limits)
	for _, b := range batches {
		for _, shape := range b.Services {
			services.add(b.ProjectID, shape)
		}
	}
	return services
}

// isBlockedBy reports whether the batch has waiting jobs, and none of them fits beside the services.
func (b IdleBatch) isBlockedBy(services usage) bool {
	for _, shape := range b.Waiting {
		if services.fitsBesideServices(b.ProjectID, shape) {
			return false
		}
	}
	return len(b.Waiting) > 0
}
