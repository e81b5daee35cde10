package db

import (
	"context"
	"fmt"
	"math"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

// SpecPlace is where a job's spec is stored.
type SpecPlace struct {
	// Bunch is the object that holds the jobs IDs, and their parents.
	Bunch string
	IDs   batch.IDRange
	// Replacement is the object of the spec that stands in for the one in Bunch, if any.
	Replacement string
	// Rights is set for a job that was rerun, which gets what its owner has now and not what was granted at first.
	Rights *Rights
}

// Rights is what a batch's jobs may use.
type Rights struct {
	CredentialsSecret string
	Grants            map[batch.Grant]bool
}

// StoredJob is what the database knows of a job.
type StoredJob struct {
	batch.JobSummary
	GroupID  int64
	Shape    batch.Shape
	Place    SpecPlace
	Attempts []batch.Attempt
	// Caveats are those of the latest attempt.
	Caveats lifecycle.Caveats
	// Waiting is nil once the job's command has started. It has no ParentIDs.
	Waiting *batch.Waiting
	// Lease is as it stood when the job was read.
	Lease Lease
}

// committedJob returns one job. If it has had an attempt and b is locked, it may be changed; otherwise see ownRow.
func (t *tx) committedJob(b *batchRow, jobID int64) (*jobRow, error) {
	whole, err := t.committedRow(b, jobID)
	if err != nil {
		return nil, err
	}
	return new(whole.part(single(jobID))), nil
}

// committedRow returns the row that holds a job.
func (t *tx) committedRow(b *batchRow, jobID int64) (*jobRow, error) {
	visible, err := t.visibleIDs(b)
	if err != nil {
		return nil, err
	}
	if !visible.Contains(jobID) {
		return nil, noJob(b.id, jobID)
	}
	jobs, err := t.jobRows(b.id, primaryKey, firstRowFrom(jobID))
	if err != nil {
		return nil, err
	}
	if len(jobs) == 0 || jobs[0].ids().First > jobID {
		return nil, damaged(fmt.Sprintf("job %d of batch %d", jobID, b.id), nil)
	}
	return &jobs[0], nil
}

// readJob runs do on a snapshot of a committed job.
func (d *DB) readJob(ctx context.Context, batchID, jobID int64, do func(*tx, *batchRow, *jobRow) error) error {
	return d.snapshot(ctx, func(t *tx) error {
		b, err := t.batch(batchID, unlocked)
		if err != nil {
			return err
		}
		j, err := t.committedJob(b, jobID)
		if err != nil {
			return err
		}
		return do(t, b, j)
	})
}

// Job returns a committed job.
func (d *DB) Job(ctx context.Context, batchID, jobID int64) (job StoredJob, err error) {
	err = d.readJob(ctx, batchID, jobID, func(t *tx, b *batchRow, j *jobRow) error {
		job, err = t.storedJob(b, j)
		return err
	})
	return job, err
}

func (t *tx) storedJob(b *batchRow, j *jobRow) (StoredJob, error) {
	job := StoredJob{Shape: j.shape, GroupID: j.groupID}
	rows := jobSelection{condition: fmt.Sprint("last_id >= ", j.id), limit: 1, among: idset.Set{j.ids()}}
	err := t.eachJob(b.id, rows, func(summary batch.JobSummary, _ int) error {
		job.JobSummary = summary
		return nil
	})
	if err != nil {
		return StoredJob{}, err
	}
	job.Place, err = t.specPlace(b.runningAttempt(j))
	if err != nil {
		return StoredJob{}, err
	}
	job.Lease, err = t.lease()
	if err != nil {
		return StoredJob{}, err
	}
	job.Attempts, job.Caveats, err = t.attempts(b.id, j, job.Lease)
	if err != nil {
		return StoredJob{}, err
	}
	job.Waiting, err = t.waiting(b, j, job.Lease)
	return job, err
}

func (t *tx) specPlace(attempt RunningAttempt) (SpecPlace, error) {
	bunch, err := t.lastBunchIn(attempt.BatchID, single(attempt.JobID))
	if err != nil {
		return SpecPlace{}, err
	}
	if bunch == nil {
		return SpecPlace{}, damaged(fmt.Sprintf("job %d of batch %d", attempt.JobID, attempt.BatchID), nil)
	}
	place := SpecPlace{Bunch: bunch.object, IDs: bunch.ids}
	if attempt.Changed {
		place.Replacement, err = t.replacement(attempt.BatchID, attempt.JobID, math.MaxInt32)
		if err != nil {
			return SpecPlace{}, err
		}
	}
	if attempt.Rerun {
		place.Rights, err = t.rights(attempt.UserID, attempt.ProjectID)
	}
	return place, err
}

func (t *tx) rights(userID, projectID int64) (*Rights, error) {
	var rights Rights
	_, err := t.One("SELECT credentials_secret FROM users WHERE id = ?", args{userID}, &rights.CredentialsSecret)
	if err != nil {
		return nil, err
	}
	rights.Grants, err = t.grants(projectID)
	return &rights, err
}

// replacement returns the object of the spec that a job had at a version, or "" for the one in its bunch.
func (t *tx) replacement(batchID, jobID, version int64) (object string, err error) {
	const query = `SELECT object_name FROM replaced_specs WHERE batch_id = ? AND job_id = ? AND version <= ?
		ORDER BY version DESC LIMIT 1`
	_, err = t.One(query, args{batchID, jobID, version}, &object)
	return object, err
}

// SpecPlace returns where the spec of a running attempt's job is.
func (d *DB) SpecPlace(ctx context.Context, attempt RunningAttempt) (SpecPlace, error) {
	return valueOf(ctx, d.read, func(t *tx) (SpecPlace, error) { return t.specPlace(attempt) })
}

// attempts returns a job's attempts, the running one too, and the caveats of the latest.
func (t *tx) attempts(batchID int64, j *jobRow, lease Lease) ([]batch.Attempt, lifecycle.Caveats, error) {
	all := []batch.Attempt{}
	if j.attempts == 0 {
		return all, 0, nil
	}
	const query = `SELECT a.attempt, a.outcome, a.message, a.exit_code,
		COALESCE(a.cores_mcpu, s.cores_mcpu), COALESCE(a.memory_bytes, s.memory_bytes),
		a.started_at, a.ended_at, a.cost, a.caveats, a.peak_bytes, a.cpu_ms, a.image_digest
		FROM attempts a JOIN shapes s ON s.id = a.shape_id
		WHERE a.batch_id = ? AND a.job_id = ? AND a.instance = 0 ORDER BY a.attempt`
	var a batch.Attempt
	var caveats lifecycle.Caveats
	var outcome int
	var message, digest []byte
	var startedAt, endedAt int64
	fields := args{
		&a.Number, &outcome, &message, &a.ExitCode, &a.CoresMcpu, &a.MemoryBytes,
		&startedAt, &endedAt, &a.Cost, &caveats, &a.PeakMemoryBytes, &a.CPUMillis, &digest,
	}
	err := t.Each(query, args{batchID, j.id}, fields, func() error {
		if outcome < 0 || outcome >= len(outcomeOfCode) {
			return damaged("an attempt's outcome", nil)
		}
		a.Outcome = outcomeOfCode[outcome]
		a.State = lifecycle.Result{Outcome: a.Outcome, ExitCode: a.ExitCode}.State()
		a.Message = string(message)
		a.ImageDigest = string(digest)
		a.StartedAt = timeOf(startedAt)
		a.EndedAt = optionalTime(&endedAt)
		all = append(all, a)
		return nil
	})
	if err != nil || j.State.Shown() != batch.Running {
		return all, caveats, err
	}
	granted := lease.Machine.Limit(j.shape)
	running := batch.Attempt{
		Number:      j.attempts,
		State:       batch.Running,
		CoresMcpu:   granted.CoresMcpu,
		MemoryBytes: granted.MemoryBytes,
		StartedAt:   timeOf(j.since),
	}
	return append(all, running), lease.Caveats, nil
}

// Unended returns the first limit of the given jobs that have not ended.
func (d *DB) Unended(ctx context.Context, batchID int64, ids idset.Set, limit int) ([]int64, error) {
	return valueOf(ctx, d.read, func(t *tx) (unended []int64, err error) {
		err = t.eachKeyFilter(batchID, ids, func(condition string, among idset.Set) error {
			condition += fmt.Sprintf(" AND j.state NOT IN %s ORDER BY j.last_id LIMIT %d", releasedStates, limit)
			rows, err := rowIDsOnly.where(t, batchID, primaryKey, condition)
			if err != nil {
				return err
			}
			for id := range among.Intersect(idsOf(rows)).All() {
				unended = append(unended, id)
				if len(unended) == limit {
					return errStop
				}
			}
			return nil
		})
		return unended, err
	})
}
