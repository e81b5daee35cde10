package db

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/rollout"
)

// Service is a service job and what is kept of it, so that any leader can carry on.
type Service struct {
	ServiceState
	// Version is the job's. Serving is true once its dependents have been released.
	Version          int64
	Running, Serving bool
}

// ServiceState is stored as JSON.
type ServiceState struct {
	// Attempt is the job's own attempt that the rest belongs to.
	Attempt int `json:"attempt"`
	// Instances keeps those that were removed too, since their runs are numbered for good.
	Instances []Instance `json:"instances"`
	// Shapes has the resources of one instance, by version.
	Shapes  map[int64]batch.Shape `json:"shapes"`
	Rollout *rollout.State        `json:"rollout,omitempty"`
	// Before is what a rollback makes the job's spec again.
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
	// Wanted is the version that it should run and Running the one that it does. 0 is none.
	Wanted  int64 `json:"wanted"`
	Running int64 `json:"running"`
	// Run counts its runs. One is recorded here before it starts.
	Run       int                 `json:"run"`
	StartedAt time.Time           `json:"started_at,omitzero"`
	State     batch.InstanceState `json:"state"`
	Since     time.Time           `json:"since"`
	// Overdue is true while a run is being stopped because it was not ready in time.
	Overdue bool `json:"overdue,omitempty"`
	// Unproven is true if its version comes from an earlier rollout that did not pass it. Its
	// failures then stop it alone, and not the service.
	Unproven bool `json:"unproven,omitempty"`
	// Failures counts against the job's retry limit, and NotBefore ends a back-off.
	Failures  int               `json:"failures,omitempty"`
	NotBefore time.Time         `json:"not_before,omitzero"`
	Addresses map[string]string `json:"addresses,omitempty"`
	Host      string            `json:"host,omitempty"`
	Message   string            `json:"message,omitempty"`
	// ImageDigest is that of the latest run, once it has ended.
	ImageDigest string `json:"image_digest,omitempty"`
}

type priorSpec struct {
	Object     string `json:"object"`
	ShapeID    int64  `json:"shape_id"`
	Attributes []byte `json:"attributes"`
}

// ForRollout is the instances as a rollout sees them.
func (s *ServiceState) ForRollout() map[int]rollout.Instance {
	seen := map[int]rollout.Instance{}
	for i, in := range s.Instances {
		view := rollout.Instance{Wanted: in.Wanted, Running: in.Running}
		if in.State == batch.InstanceReady {
			view.ReadySince = in.Since
		}
		if view != (rollout.Instance{}) {
			seen[i] = view
		}
	}
	return seen
}

// Want sets the version that an instance should run, and gives it a fresh start.
func (s *ServiceState) Want(instance int, version int64, now time.Time) {
	for len(s.Instances) <= instance {
		s.Instances = append(s.Instances, Instance{State: batch.InstanceStopped, Since: now})
	}
	in := &s.Instances[instance]
	in.Wanted, in.Failures, in.NotBefore, in.Unproven = version, 0, time.Time{}, false
	if in.Running == 0 && version != 0 {
		in.State, in.Since = batch.InstanceWaiting, now
	} else if in.Running == 0 {
		in.State, in.Since = batch.InstanceStopped, now
	}
}

// service makes up the state of an attempt that has stored none yet.
func (t *tx) service(batchID int64, j *jobRow) (*Service, error) {
	if j.shape.Instances == 0 {
		return nil, wrongState("job %d is not a service", j.id)
	}
	s := &Service{Version: j.version, Running: j.State.Shown() == batch.Running, Serving: j.State.IsServing()}
	var text []byte
	if found, err := t.one("SELECT state FROM services WHERE batch_id = ? AND job_id = ?", args{batchID, j.id}, &text); err != nil {
		return nil, err
	} else if found {
		if err := json.Unmarshal(text, &s.ServiceState); err != nil {
			return nil, damaged("the state of a service", err)
		}
	}
	if s.Running && s.Attempt != j.attempts {
		earlier := s.Instances
		s.ServiceState = ServiceState{Attempt: j.attempts, Shapes: map[int64]batch.Shape{j.version: j.shape}}
		for i := range max(len(earlier), j.shape.Instances) {
			s.Want(i, j.version*flag(i < j.shape.Instances), timeOf(j.since))
			if i < len(earlier) {
				s.Instances[i].Run = earlier[i].Run
			}
		}
	}
	return s, nil
}

// Service returns a committed job that is a service.
func (d *DB) Service(ctx context.Context, batchID, jobID int64) (s *Service, err error) {
	err = d.readJob(ctx, batchID, jobID, func(t *tx, _ *batchRow, j *jobRow) error {
		s, err = t.service(batchID, j)
		return err
	})
	return s, err
}

func (c *batchChange) saveService(j *jobRow, s *Service) error {
	if s.Before != nil && s.Rollout != nil && goesBack(s.Rollout.Progress().State) {
		if err := c.restoreSpec(j, s); err != nil {
			return err
		}
	}
	c.pendingSignals.batches = append(c.pendingSignals.batches, c.row.id)
	if err := c.exec("DELETE FROM services WHERE batch_id = ? AND job_id = ?", c.row.id, j.id); err != nil {
		return err
	}
	return c.exec("INSERT INTO services (batch_id, job_id, state) VALUES (?, ?, ?)", c.row.id, j.id, mustJSON(s.ServiceState))
}

// Supervision is what the driver did in one look at a service, beside changing its state.
type Supervision struct {
	// Ended are runs of instances.
	Ended []EndedAttempt
	// Release tells the dependents that the service is ready.
	Release bool
	// Act and Notes, if there are any, make one entry of the reason trail.
	Act   batch.Act
	Notes []string
}

// Supervise lets the driver change a running service. look may be called again after a deadlock.
func (d *DB) Supervise(ctx context.Context, epoch int64, claim RunningAttempt, look func(*Service) Supervision) (s *Service, err error) {
	err = d.asDriver(ctx, epoch, func(t *tx) error {
		b, err := t.batch(claim.BatchID, exclusive)
		if err != nil {
			return err
		}
		c := t.beginChange(b)
		j, err := c.committedJob(b, claim.JobID)
		if err != nil {
			return err
		}
		s, err = c.service(b.id, j)
		if err != nil {
			return err
		}
		did := look(s)
		if len(did.Notes) > 0 {
			notes := make([]string, len(did.Notes))
			for i, note := range did.Notes {
				notes[i] = clipMessage(note)
			}
			b.recordAction(Actor{}, did.Act, single(j.id), strings.Join(notes, "; "))
		}
		records := make([]attemptRecord, len(did.Ended))
		for i := range did.Ended {
			records[i] = attemptRecord{&did.Ended[i], j.shapeID}
			b.mcpuMillis += did.Ended[i].mcpuMillis()
		}
		if did.Release {
			err = c.markServing(j)
			s.Serving = j.State.IsServing()
		}
		if err != nil {
			return err
		}
		return firstError(func() error { return c.recordAttempts(records) }, func() error { return c.saveService(j, s) }, c.save)
	})
	return s, err
}

// ServiceSpecPlace returns where the spec is that a service had at a version.
func (d *DB) ServiceSpecPlace(ctx context.Context, c RunningAttempt, version int64) (place SpecPlace, err error) {
	err = d.read(ctx, func(t *tx) error {
		place, err = t.specPlace(c)
		if err == nil {
			place.Replacement, err = t.replacement(c.BatchID, c.JobID, version)
		}
		return err
	})
	return place, err
}

// instanceRuns is how many runs an instance has begun, and whether the last goes on.
func (t *tx) instanceRuns(batchID int64, j *jobRow, instance int) (runs int, state batch.JobState, err error) {
	s, err := t.service(batchID, j)
	switch {
	case err != nil:
		return 0, "", err
	case instance >= max(len(s.Instances), j.shape.Instances):
		return 0, "", batch.Errorf(batch.CodeNotFound, "the service %d has no instance %d; they count from 0", j.id, instance)
	case instance >= len(s.Instances):
		return 0, j.State.Shown(), nil
	}
	switch in := s.Instances[instance]; {
	case in.Running != 0:
		return in.Run, batch.Running, nil
	case in.State == batch.InstanceWaiting:
		return in.Run, batch.Ready, nil
	default:
		return in.Run, batch.Success, nil
	}
}
