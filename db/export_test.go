package db

import (
	"context"
	"database/sql"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/db/internal/sqlconn"
)

const (
	ReservationTimeout = reservationTimeout
	PrivateIdle        = privateIdle
)

// Raw is for tests that look at the tables, or damage them.
func (d *DB) Raw() *sql.DB { return d.conn.Writers() }

type hookedDialect struct {
	sqlconn.Dialect
	hook func()
}

// Classify is called with the result of every transaction that writes, once it has ended.
func (h hookedDialect) Classify(err error) sqlconn.Failure {
	h.hook()
	return h.Dialect.Classify(err)
}

// AfterEachWrite calls hook after each transaction of a DB that one goroutine uses. No lock is held
// then, so the hook can act as another server does while this one stalls.
func (d *DB) AfterEachWrite(hook func()) {
	d.conn.Dialect = hookedDialect{d.conn.Dialect, func() {
		if d.Stats().InUse == 0 {
			hook()
		}
	}}
}

// EndJob ends a Ready job as a worker would.
func (d *DB) EndJob(ctx context.Context, batchID, jobID int64, succeeded bool) error {
	exitCode := 1
	if succeeded {
		exitCode = 0
	}
	ended := lifecycle.AttemptEnded{Result: lifecycle.Result{Outcome: batch.OutcomeExited, ExitCode: &exitCode}}
	return d.write(ctx, func(t *tx) error {
		b, err := t.batch(batchID, exclusive)
		if err != nil {
			return err
		}
		c := t.beginChange(b)
		job, err := c.ownRow(jobID)
		if err != nil {
			return err
		}
		jobs := []jobRow{*job}
		if job.State != lifecycle.Ready {
			return validate.Invalidf("", "job %d is not Ready", jobID)
		}
		if err := c.apply(jobs, lifecycle.Started{}); err != nil {
			return err
		}
		if err := c.applyAndRelease(jobs, ended); err != nil {
			return err
		}
		return c.save()
	})
}

// CreationsWaiting is the number of creations that will share the next transaction.
func (d *DB) CreationsWaiting() int {
	d.creations.mu.Lock()
	defer d.creations.mu.Unlock()
	return len(d.creations.waiting)
}

// RunningCode is how the state Running is stored.
const RunningCode = int(lifecycle.Running)

// JobsWhere returns the ids of the jobs that the SQL for a lifecycle rule selects.
func (d *DB) JobsWhere(ctx context.Context, batchID int64, cancel lifecycle.Cancel, rule func(lifecycle.Job) bool) (ids []int64, err error) {
	err = d.read(ctx, func(t *tx) error {
		ids, err = column[int64](t, "SELECT last_id FROM jobs j WHERE batch_id = ? AND "+jobsWhere(cancel, rule)+" ORDER BY last_id", batchID)
		return err
	})
	return ids, err
}
