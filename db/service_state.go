package db

import (
	"maps"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/rollout"
	"example.com/sheaf/batch/rules/validate"
)

// ServiceState is what is kept of a service, so that any leader can carry on. It is stored as JSON in the table
// services.
type ServiceState struct {
	// Attempt is the job's own attempt that the rest belongs to.
	Attempt int `json:"attempt"`
	// Instances keeps those that were removed too, since the numbers of their runs must never be used again.
	Instances []Instance `json:"instances"`
	// Shapes has the resources of one instance, by version.
	Shapes  map[int64]batch.Shape `json:"shapes"`
	Rollout *rollout.State        `json:"rollout,omitempty"`
	// Before is the spec that a rollback gives the job again.
	Before *priorSpec `json:"before,omitempty"`
	// Cost is that of the runs that have ended.
	Cost float64 `json:"cost"`
	// Caveats are the own caveats of all those runs.
	Caveats lifecycle.Caveats `json:"caveats,omitempty"`
	// FinalResult is set once the service is stopping, and is how it will end.
	FinalResult *FinalResult `json:"verdict,omitempty"`
}

// FinalResult is a lifecycle.Result as it is stored.
type FinalResult struct {
	Outcome  batch.Outcome `json:"outcome"`
	ExitCode *int          `json:"exit_code,omitempty"`
	Message  string        `json:"message"`
}

// Instance is one instance of a service. Its place in ServiceState.Instances is its number.
type Instance struct {
	// Wanted is the version that it should run, and Running the one that it does. 0 is none.
	Wanted  int64 `json:"wanted"`
	Running int64 `json:"running"`
	// Run counts its runs. A run is recorded here before it starts.
	Run       int                 `json:"run"`
	StartedAt time.Time           `json:"started_at,omitzero"`
	State     batch.InstanceState `json:"state"`
	Since     time.Time           `json:"since"`
	// Overdue is true while a run is being stopped because it was not ready in time.
	Overdue bool `json:"overdue,omitempty"`
	// Unproven is true if its version comes from an earlier rollout that did not pass it. Its failures then stop
	// it alone, and not the service.
	Unproven bool `json:"unproven,omitempty"`
	// Failures counts against the job's retry limit.
	Failures int `json:"failures,omitempty"`
	// NotBefore is when its back-off ends.
	NotBefore time.Time         `json:"not_before,omitzero"`
	Addresses map[string]string `json:"addresses,omitempty"`
	Host      string            `json:"host,omitempty"`
	Message   string            `json:"message,omitempty"`
	// ImageDigest is that of the latest run, once it has ended.
	ImageDigest string `json:"image_digest,omitempty"`
}

type priorSpec struct {
	// Object is "" for the spec in the job's bunch.
	Object     string `json:"object"`
	ShapeID    int64  `json:"shape_id"`
	OwnSize    []byte `json:"own_size,omitempty"`
	Attributes []byte `json:"attributes"`
}

// ForRollout returns the instances as a rollout sees them. It leaves out those that were removed.
func (s *ServiceState) ForRollout() map[int]rollout.Instance {
	views := map[int]rollout.Instance{}
	for i, instance := range s.Instances {
		view := rollout.Instance{Wanted: instance.Wanted, Running: instance.Running}
		if instance.State == batch.InstanceReady {
			view.ReadySince = instance.Since
		}
		if view != (rollout.Instance{}) {
			views[i] = view
		}
	}
	return views
}

// Want sets the version that an instance should run, and forgets its earlier failures.
func (s *ServiceState) Want(number int, version int64, now time.Time) {
	for len(s.Instances) <= number {
		s.Instances = append(s.Instances, Instance{State: batch.InstanceStopped, Since: now})
	}
	instance := &s.Instances[number]
	instance.Wanted = version
	instance.Failures = 0
	instance.NotBefore = time.Time{}
	instance.Unproven = false
	if instance.Running != 0 {
		return
	}
	instance.Since = now
	if version == 0 {
		instance.State = batch.InstanceStopped
	} else {
		instance.State = batch.InstanceWaiting
	}
}

// newServiceState is the state with which a job's running attempt begins. Of the instances of an earlier attempt
// it keeps only the count of their runs.
func newServiceState(j *jobRow, earlier []Instance) ServiceState {
	s := ServiceState{Attempt: j.attempts, Shapes: map[int64]batch.Shape{j.version: j.shape}}
	for i := range max(len(earlier), j.shape.Instances) {
		var version int64
		if i < j.shape.Instances {
			version = j.version
		}
		s.Want(i, version, timeOf(j.since))
		if i < len(earlier) {
			s.Instances[i].Run = earlier[i].Run
		}
	}
	return s
}

// checkRoomOnTheWay refuses a rollout that would wait for ever for room that the service itself takes up. It
// plays the rollout's changes in order, and checks the mix of old and new instances after each.
func (s *ServiceState) checkRoomOnTheWay(next rollout.State, whyTooLarge func([]batch.Shape) string) error {
	instances := s.ForRollout()
	countByVersion := map[int64]int{}
	for _, instance := range instances {
		countByVersion[instance.Wanted]++
	}
	// waiting counts the instances that have grown since the service last fitted.
	waiting := 0
	for i, change := range next.Changes {
		from := instances[change.Instance].Wanted
		countByVersion[from]--
		countByVersion[change.To]++
		before, after := s.Shapes[from], s.Shapes[change.To]
		if after.CoresMcpu > before.CoresMcpu || after.MemoryBytes > before.MemoryBytes {
			waiting++
		}
		if waiting == 0 {
			continue
		}
		why := whyTooLarge(s.shapesOf(countByVersion))
		if why == "" {
			waiting = 0
		} else if !next.GoesPast(i, waiting) {
			return validate.Invalidf("/service/instances", "cannot change together with resources here; "+
				"lower one in a rollout of its own, and then raise the other. On the way, old and new instances would %s", why)
		}
	}
	return nil
}

// shapesOf returns a shape for each version that has instances, with their number.
func (s *ServiceState) shapesOf(countByVersion map[int64]int) []batch.Shape {
	var shapes []batch.Shape
	for version, n := range countByVersion {
		if version == 0 || n <= 0 {
			continue
		}
		shape := s.Shapes[version]
		shape.Instances = n
		shapes = append(shapes, shape)
	}
	return shapes
}

// replaceRollout puts the next rollout in the place of the last, and keeps what the last knew of the instances.
// An instance that was given up on, and that already has the target version, starts afresh.
func (s *ServiceState) replaceRollout(last, next rollout.State, now time.Time) {
	versionsInUse := map[int64]bool{next.Target: true}
	for _, change := range next.Changes {
		versionsInUse[change.From] = true
	}
	for i := range s.Instances {
		instance := &s.Instances[i]
		unproven := instance.Unproven || last.InFlight(i) || last.GaveUpOn(i)
		if instance.Wanted == next.Target && instance.State == batch.InstanceStopped {
			s.Want(i, next.Target, now)
		}
		instance.Unproven = unproven && !next.InFlight(i)
		versionsInUse[instance.Wanted] = true
		versionsInUse[instance.Running] = true
	}
	maps.DeleteFunc(s.Shapes, func(version int64, _ batch.Shape) bool { return !versionsInUse[version] })
	s.Rollout = &next
}
