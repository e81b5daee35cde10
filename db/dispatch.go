package db

import (
	"context"
	"fmt"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// Round is one transaction of the driver, in which it records how attempts ended and claims jobs
// to start. A job released by the first can be claimed by the second, so a chain costs one
// transaction a link.
type Round struct {
	t       *tx
	batches map[int64]*roundBatch
	// spent is by project.
	spent map[int64]float64
}

type roundBatch struct {
	*batchChange
	// peeked has the jobs that Peek has returned, by id.
	peeked map[int64]*jobRow
	dirty  bool
}

// Dispatch runs a round under the lease's epoch. do may be called again after a deadlock, so it
// must change nothing outside the round.
func (d *DB) Dispatch(ctx context.Context, epoch int64, do func(*Round) error) error {
	return d.asDriver(ctx, epoch, func(t *tx) error {
		r := &Round{t: t, batches: map[int64]*roundBatch{}, spent: map[int64]float64{}}
		if err := do(r); err != nil {
			return err
		}
		for _, b := range r.batches {
			if b != nil && b.dirty {
				if err := b.save(); err != nil {
					return err
				}
			}
		}
		for projectID, cost := range r.spent {
			if err := t.exec("UPDATE projects SET cost = cost + ? WHERE id = ?", cost, projectID); err != nil {
				return err
			}
		}
		return nil
	})
}

// batch locks a batch for the rest of the round. It returns nil for one that was deleted.
func (r *Round) batch(id int64) (*roundBatch, error) {
	if b, ok := r.batches[id]; ok {
		return b, nil
	}
	row, err := r.t.anyBatch(id, exclusive)
	r.batches[id] = nil
	if err == nil && row != nil && row.Visibility < lifecycle.Creating {
		r.batches[id] = &roundBatch{batchChange: r.t.beginChange(row)}
	}
	return r.batches[id], err
}

// Snapshot returns a batch's standing as the round has left it so far, without Stopping.
func (r *Round) Snapshot(batchID int64) (BatchSnapshot, error) {
	b, err := r.batch(batchID)
	if b == nil {
		return BatchSnapshot{BatchID: batchID, Deleted: true}, err
	}
	return BatchSnapshot{BatchID: batchID, UserID: b.row.userID, ProjectID: b.row.projectID, Priority: b.row.priority,
		HasReady: b.row.Counts.Ready > 0, Running: b.row.Counts.Running > 0, Cancelled: b.row.Cancelled, OverBudget: b.row.OverBudget}, nil
}

// RunningAttempt is an attempt that has been recorded as running.
type RunningAttempt struct {
	BatchID, JobID    int64
	UserID, ProjectID int64
	// Instance is as in lifecycle.AttemptID.
	Instance, Number int
	// Try counts the attempts since the job was submitted or rerun, this one included.
	Try       int
	Shape     batch.Shape
	AlwaysRun bool
	// Changed is true if the job may have had its spec replaced, and Rerun if it is part of a rerun.
	Changed, Rerun bool
	// StartedAt is in Unix milliseconds.
	StartedAt int64
}

// ID names the attempt.
func (c RunningAttempt) ID() lifecycle.AttemptID {
	return lifecycle.AttemptID{BatchID: c.BatchID, JobID: c.JobID, Instance: c.Instance, Number: c.Number}
}

func (b *batchRow) runningAttempt(j *jobRow) RunningAttempt {
	return RunningAttempt{BatchID: b.id, JobID: j.id, UserID: b.userID, ProjectID: b.projectID, Number: j.attempts, Try: j.attempts - max(j.attemptsBeforeRerun, 0),
		Shape: j.shape, AlwaysRun: j.alwaysRun, Changed: j.version > 1, Rerun: j.attemptsBeforeRerun >= 0, StartedAt: j.since}
}

// Start claims jobs that Peek returned for the batch.
func (r *Round) Start(batchID int64, jobIDs []int64) ([]RunningAttempt, error) {
	b, now := r.batches[batchID], r.t.db.now()
	jobs, claims := make([]jobRow, len(jobIDs)), make([]RunningAttempt, len(jobIDs))
	b.dirty = true
	for i, id := range jobIDs {
		jobs[i] = *b.peeked[id]
		jobs[i].attempts, jobs[i].since = jobs[i].attempts+1, now
		claims[i] = b.row.runningAttempt(&jobs[i])
	}
	return claims, b.move(jobs, fmt.Sprintf(", n_attempts = n_attempts + 1, since = %d", now), func(j *jobRow) lifecycle.Progress { return j.in(lifecycle.Running) })
}

// RunningAttempts returns a batch's running attempts.
func (d *DB) RunningAttempts(ctx context.Context, batchID int64) (claims []RunningAttempt, err error) {
	err = d.snapshot(ctx, func(t *tx) error {
		b, err := t.anyBatch(batchID, unlocked)
		if b == nil {
			return err
		}
		jobs, err := t.jobRows(batchID, "jobs_by_state", "j.state IN "+runningCodes)
		if err != nil {
			return err
		}
		for i := range jobs {
			claims = append(claims, b.runningAttempt(&jobs[i]))
		}
		return nil
	})
	return claims, err
}

// SetRunningCost records what the running attempts of batches and of projects have cost so far.
// Projects that are not named have none running.
func (r *Round) SetRunningCost(byBatch, byProject map[int64]float64) error {
	for id, cost := range byBatch {
		b, err := r.batch(id)
		if err != nil {
			return err
		}
		if b != nil && b.row.runningCost != cost {
			b.row.runningCost, b.dirty = cost, true
		}
	}
	ids := []int64{0}
	for id, cost := range byProject {
		ids = append(ids, id)
		if err := r.t.exec("UPDATE projects SET running_cost = ? WHERE id = ?", cost, id); err != nil {
			return err
		}
	}
	return r.t.exec("UPDATE projects SET running_cost = 0 WHERE running_cost <> 0 AND id NOT IN (" + numberList(ids) + ")")
}

// JobOwner is whom a batch's jobs run as.
type JobOwner struct {
	User, Project string
	Admin         bool
}

// JobOwner looks up a claim's user and project.
func (d *DB) JobOwner(ctx context.Context, c RunningAttempt) (r JobOwner, err error) {
	err = d.read(ctx, func(t *tx) error {
		_, err := t.one("SELECT u.name, p.name, u.admin AND NOT u.disabled FROM users u, projects p WHERE u.id = ? AND p.id = ?",
			args{c.UserID, c.ProjectID}, &r.User, &r.Project, &r.Admin)
		return err
	})
	return r, err
}

// ProjectNames returns every project's name by its id.
func (d *DB) ProjectNames(ctx context.Context) (names map[int64]string, err error) {
	var id int64
	var name string
	names = map[int64]string{}
	return names, d.read(ctx, func(t *tx) error {
		return t.each("SELECT id, name FROM projects", nil, args{&id, &name}, func() error { names[id] = name; return nil })
	})
}
