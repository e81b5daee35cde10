package db

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// An attempt gets its row in the table attempts when it ends. While it runs, its job's row is its only record.

// RunningAttempt is an attempt that has been recorded as running.
type RunningAttempt struct {
	BatchID, JobID    int64
	UserID, ProjectID int64
	// Instance and Number are as in lifecycle.AttemptID.
	Instance, Number int
	// Try counts the attempts since the job was submitted or rerun, this one included.
	Try       int
	Shape     batch.Shape
	AlwaysRun bool
	// Changed is true if the job may have had its spec replaced.
	Changed bool
	// Rerun is true if the job is part of a rerun.
	Rerun bool
	// StartedAt is in Unix milliseconds.
	StartedAt int64

	// row is the job's row as Round.Start left it, or nil. See round_remembered.go.
	row *jobRow
}

// ID names the attempt.
func (a RunningAttempt) ID() lifecycle.AttemptID {
	return lifecycle.AttemptID{BatchID: a.BatchID, JobID: a.JobID, Instance: a.Instance, Number: a.Number}
}

// runningAttempt describes the latest attempt of one of the batch's jobs.
func (b *batchRow) runningAttempt(j *jobRow) RunningAttempt {
	return RunningAttempt{
		BatchID:   b.id,
		JobID:     j.id,
		UserID:    b.userID,
		ProjectID: b.projectID,
		Number:    j.attempts,
		Try:       j.attempts - max(j.attemptsBeforeRerun, 0),
		Shape:     j.shape,
		AlwaysRun: j.alwaysRun,
		Changed:   j.version > 1,
		Rerun:     j.attemptsBeforeRerun >= 0,
		StartedAt: j.since,
	}
}

// RunningAttempts returns a batch's running attempts.
func (d *DB) RunningAttempts(ctx context.Context, batchID int64) (attempts []RunningAttempt, err error) {
	err = d.snapshot(ctx, func(t *tx) error {
		b, err := t.anyBatch(batchID, unlocked)
		if err != nil || b == nil {
			return err
		}
		jobs, err := t.jobRows(batchID, "jobs_by_state", "j.state IN "+runningStates)
		if err != nil {
			return err
		}
		for i := range jobs {
			attempts = append(attempts, b.runningAttempt(&jobs[i]))
		}
		return nil
	})
	return attempts, err
}

// Running reports whether an attempt that was begun has yet to be recorded as ended.
func (d *DB) Running(ctx context.Context, id lifecycle.AttemptID) (running bool, err error) {
	err = d.read(ctx, func(t *tx) error {
		running, err = t.isRunning(id)
		return err
	})
	return running, err
}

func (t *tx) isRunning(id lifecycle.AttemptID) (bool, error) {
	jobRuns := `SELECT 1 FROM jobs j JOIN batches b ON b.id = j.batch_id
		WHERE j.batch_id = ? AND j.last_id = ? AND b.visibility < ? AND j.state IN ` + runningStates
	if id.Instance == 0 {
		return t.One(jobRuns+" AND j.n_attempts = ?", args{id.BatchID, id.JobID, lifecycle.Creating, id.Number}, new(int))
	}
	const notRecorded = ` AND NOT EXISTS (SELECT 1 FROM attempts a
		WHERE a.batch_id = j.batch_id AND a.job_id = j.last_id AND a.instance = ? AND a.attempt = ?)`
	return t.One(jobRuns+notRecorded, args{id.BatchID, id.JobID, lifecycle.Creating, id.Instance, id.Number}, new(int))
}

// JobOwner is whom a batch's jobs run as.
type JobOwner struct {
	User, Project string
	Admin         bool
}

// JobOwner looks up the user and the project of an attempt.
func (d *DB) JobOwner(ctx context.Context, attempt RunningAttempt) (owner JobOwner, err error) {
	const query = `SELECT u.name, p.name, u.is_admin AND NOT u.disabled FROM users u, projects p
		WHERE u.id = ? AND p.id = ?`
	err = d.read(ctx, func(t *tx) error {
		_, err := t.One(query, args{attempt.UserID, attempt.ProjectID}, &owner.User, &owner.Project, &owner.Admin)
		return err
	})
	return owner, err
}

// AttemptKey returns the secret with which all servers sign the tokens of attempts. The first call makes it.
func (d *DB) AttemptKey(ctx context.Context) (string, error) {
	const name = "attempt_key"
	key, err := d.Setting(ctx, name)
	if err != nil || key != "" {
		return key, err
	}
	if err := d.addSetting(ctx, name, rand.Text()); err != nil {
		return "", err
	}
	// Another server may have added its key first.
	return d.Setting(ctx, name)
}

// EndedAttempt is how an attempt ended.
type EndedAttempt struct {
	// RunningAttempt has the shape that the attempt really got.
	RunningAttempt
	// Limited is true if that shape is less than the job's.
	Limited bool
	Result  lifecycle.Result
	Caveats lifecycle.Caveats
	EndedAt time.Time
	Cost    float64
	// Retry is the further attempt that the job's retry policy allows, or nil. It is one input of
	// lifecycle.AttemptEnded, which decides whether the job runs again.
	Retry *Retry
	// LogEnd is the last chunk of the log, if there is one. It always has Bytes, which stay in the log's tail if
	// it has no Object to rely on. A small log is one such chunk.
	LogEnd *Chunk
	// HasTail is true if AppendLog may have added rows to the tail, which an Object or a small log replaces.
	HasTail bool
}

func (e *EndedAttempt) event() lifecycle.AttemptEnded {
	if e.Retry == nil {
		return lifecycle.AttemptEnded{Result: e.Result}
	}
	return lifecycle.AttemptEnded{Result: e.Result, PolicyAllowsRetry: true, RetryDelay: e.Retry.Delay}
}

// mcpuMillis is 0 for a service's own attempt, since each run of its instances is counted.
func (e *EndedAttempt) mcpuMillis() int64 {
	if e.Shape.IsService() {
		return 0
	}
	return e.Shape.CoresMcpu * max(0, e.EndedAt.UnixMilli()-e.StartedAt)
}

// attemptRecord is all that goes into a row of attempts.
type attemptRecord struct {
	*EndedAttempt
	shapeID int64
	// These two are what the attempt got. They are nil if that is what the row of shapes has.
	coresMcpu, memoryBytes *int64
}

// record returns the record of one of the job's attempts.
func (j *jobRow) record(e *EndedAttempt) attemptRecord {
	switch {
	case e.Limited:
		return attemptRecord{e, j.shapeID, new(e.Shape.CoresMcpu), new(e.Shape.MemoryBytes)}
	case len(j.ownSize) > 0:
		return attemptRecord{e, j.shapeID, new(j.shape.CoresMcpu), new(j.shape.MemoryBytes)}
	}
	return attemptRecord{EndedAttempt: e, shapeID: j.shapeID}
}

// recordAttempts writes the rows of attempts that have ended, the ends of their logs, and their outputs.
func (c *batchChange) recordAttempts(records []attemptRecord) error {
	attempts := attemptRows(c.row.id, records)
	logChunks, smallLogs, err := c.endLogs(records)
	if err != nil {
		return err
	}
	for _, rows := range []*valueRows{attempts, logChunks, smallLogs} {
		err := c.insertAll(rows, "")
		if c.isDuplicate(err) {
			// Under the batch's lock no other transaction can have written the row, so a retry would fail for ever.
			return damaged("the record of an attempt", nil)
		}
		if err != nil {
			return err
		}
	}
	return c.endStaging(records)
}

// attemptRows leaves out the columns that none of the attempts sets, since much of MySQL's work is to parse values.
func attemptRows(batchID int64, records []attemptRecord) *valueRows {
	hasUsage := slices.ContainsFunc(records, func(e attemptRecord) bool { return e.Result.Usage != batch.Usage{} })
	hasOwnSize := slices.ContainsFunc(records, func(e attemptRecord) bool {
		return e.coresMcpu != nil || e.memoryBytes != nil
	})
	hasNotes := slices.ContainsFunc(records, func(e attemptRecord) bool {
		return e.Result.Exemption != lifecycle.NotExempt || e.Result.Message != "" || e.Result.ImageDigest != ""
	})
	rows := &valueRows{
		table:   "attempts",
		columns: "batch_id, job_id, instance, attempt, outcome, shape_id, caveats, exit_code, started_at, ended_at, cost",
	}
	if hasUsage {
		rows.columns += ", peak_bytes, cpu_ms"
	}
	if hasOwnSize {
		rows.columns += ", cores_mcpu, memory_bytes"
	}
	if hasNotes {
		rows.columns += ", exemption, message, image_digest"
	}
	var values args
	for _, e := range records {
		result := &e.Result
		values = append(values[:0], batchID, e.JobID, e.Instance, e.Number, slices.Index(outcomeOfCode, result.Outcome),
			e.shapeID, e.Caveats|result.Caveats, result.ExitCode,
			e.StartedAt, max(e.StartedAt, e.EndedAt.UnixMilli()), e.Cost)
		if hasUsage {
			values = append(values, result.PeakMemoryBytes, result.CPUMillis)
		}
		if hasOwnSize {
			values = append(values, e.coresMcpu, e.memoryBytes)
		}
		if hasNotes {
			values = append(values, result.Exemption,
				blobOrNull([]byte(clipMessage(result.Message))), blobOrNull([]byte(clipMessage(result.ImageDigest))))
		}
		rows.add(values...)
	}
	return rows
}

// clipMessage bounds a message from an executor.
func clipMessage(message string) string {
	const maxBytes = 2000
	return strings.ToValidUTF8(message[:min(len(message), maxBytes)], "\uFFFD")
}
