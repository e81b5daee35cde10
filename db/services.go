package db

import (
	"context"
	"encoding/json"
	"strings"

	"example.com/sheaf/batch"
)

// Service is a job that is a service, with its stored state.
type Service struct {
	ServiceState
	// Version is the job's.
	Version int64
	Running bool
	// Serving is true once its dependents have been released.
	Serving bool
	// OwnerBar, unless it is 0, is why no instance may start.
	OwnerBar OwnerBar
}

// Service returns a committed job that is a service.
func (d *DB) Service(ctx context.Context, batchID, jobID int64) (s *Service, err error) {
	err = d.readJob(ctx, batchID, jobID, func(t *tx, b *batchRow, j *jobRow) error {
		s, err = t.serviceWithOwnerBar(b, j)
		return err
	})
	return s, err
}

func (t *tx) serviceWithOwnerBar(b *batchRow, j *jobRow) (*Service, error) {
	s, err := t.service(b.id, j)
	if err != nil {
		return nil, err
	}
	s.OwnerBar, err = t.ownerBar(b)
	return s, err
}

// service loads a job's state as a service. If its running attempt has stored none yet, it gets a new one.
func (t *tx) service(batchID int64, j *jobRow) (*Service, error) {
	if !j.shape.IsService() {
		return nil, wrongState("job %d is not a service", j.id)
	}
	s := &Service{Version: j.version, Running: j.State.IsRunning(), Serving: j.State.IsServing()}
	var text []byte
	found, err := t.One("SELECT state FROM services WHERE batch_id = ? AND job_id = ?", args{batchID, j.id}, &text)
	if err != nil {
		return nil, err
	}
	if found {
		if err := json.Unmarshal(text, &s.ServiceState); err != nil {
			return nil, damaged("the state of a service", err)
		}
	}
	if s.Running && s.Attempt != j.attempts {
		s.ServiceState = newServiceState(j, s.Instances)
	}
	return s, nil
}

// saveService stores a service's state. If its rollout has turned back, the job gets its earlier spec again.
func (c *batchChange) saveService(j *jobRow, s *Service) error {
	if s.Before != nil && s.Rollout != nil && isRollback(s.Rollout.Progress().State) {
		if err := c.restoreSpec(j, s); err != nil {
			return err
		}
	}
	c.pendingSignals.batches = append(c.pendingSignals.batches, c.row.id)
	if err := c.Exec("DELETE FROM services WHERE batch_id = ? AND job_id = ?", c.row.id, j.id); err != nil {
		return err
	}
	state := mustJSON(s.ServiceState)
	return c.Exec("INSERT INTO services (batch_id, job_id, state) VALUES (?, ?, ?)", c.row.id, j.id, state)
}

// Supervision is what the supervisor did in one look at a service, besides changing its state.
type Supervision struct {
	// Ended are runs of instances.
	Ended []EndedAttempt
	// Release says that the service is ready, which releases its dependents.
	Release bool
	// Act and Notes, if there are any notes, make one entry of the reason trail.
	Act   batch.Act
	Notes []string
}

// Supervise lets the holder of the lease change a running service. look may be called again after a deadlock.
func (d *DB) Supervise(
	ctx context.Context, epoch int64, attempt RunningAttempt, look func(*Service) Supervision,
) (s *Service, err error) {
	err = d.asDriver(ctx, epoch, func(t *tx) error {
		b, err := t.batch(attempt.BatchID, exclusive)
		if err != nil {
			return err
		}
		j, err := t.committedJob(b, attempt.JobID)
		if err != nil {
			return err
		}
		s, err = t.serviceWithOwnerBar(b, j)
		if err != nil {
			return err
		}
		return t.beginChange(b).saveSupervision(j, s, look(s))
	})
	return s, err
}

func (c *batchChange) saveSupervision(j *jobRow, s *Service, did Supervision) error {
	if len(did.Notes) > 0 {
		notes := make([]string, len(did.Notes))
		for i, note := range did.Notes {
			notes[i] = clipMessage(note)
		}
		c.row.recordAction(Actor{}, did.Act, single(j.id), strings.Join(notes, "; "))
	}
	if did.Release {
		if err := c.markServing(j); err != nil {
			return err
		}
		s.Serving = j.State.IsServing()
	}
	records := make([]attemptRecord, len(did.Ended))
	for i := range did.Ended {
		records[i] = j.record(&did.Ended[i])
		c.row.mcpuMillis += did.Ended[i].mcpuMillis()
	}
	if err := c.recordAttempts(records); err != nil {
		return err
	}
	if err := c.saveService(j, s); err != nil {
		return err
	}
	return c.save()
}

// ServiceSpecPlace returns where the spec is that a service had at a version.
func (d *DB) ServiceSpecPlace(ctx context.Context, attempt RunningAttempt, version int64) (place SpecPlace, err error) {
	err = d.read(ctx, func(t *tx) error {
		place, err = t.specPlace(attempt)
		if err != nil {
			return err
		}
		place.Replacement, err = t.replacement(attempt.BatchID, attempt.JobID, version)
		return err
	})
	return place, err
}

// instanceRuns returns how many runs an instance has begun. It also returns the state that a job would be in
// at that point, which tells whether the last run goes on and whether another is to come.
func (t *tx) instanceRuns(batchID int64, j *jobRow, number int) (runs int, state batch.JobState, err error) {
	s, err := t.service(batchID, j)
	if err != nil {
		return 0, "", err
	}
	if number >= max(len(s.Instances), j.shape.Instances) {
		return 0, "", batch.Errorf(batch.CodeNotFound, "the service %d has no instance %d; they count from 0", j.id, number)
	}
	if number >= len(s.Instances) {
		return 0, j.State.Shown(), nil
	}
	instance := s.Instances[number]
	switch {
	case instance.Running != 0:
		return instance.Run, batch.Running, nil
	case instance.State == batch.InstanceWaiting:
		return instance.Run, batch.Ready, nil
	}
	return instance.Run, batch.Success, nil
}
