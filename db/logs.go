package db

import (
	"context"
	"fmt"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

func logPath(id lifecycle.AttemptID) string {
	if id.Instance > 0 {
		return fmt.Sprintf("%d.%d/%d", id.JobID, id.Instance-1, id.Number)
	}
	return fmt.Sprintf("%d/%d", id.JobID, id.Number)
}

func (t *tx) dropLogTail(c lifecycle.AttemptID) error {
	return t.exec("DELETE FROM log_tails WHERE batch_id = ? AND path = ?", c.BatchID, logPath(c))
}

// putLogTail replaces the tail from the part's start on, because a repeat may bring more bytes than
// the call whose reply was lost.
func (t *tx) putLogTail(c lifecycle.AttemptID, p Chunk) error {
	path := logPath(c)
	err := t.exec("DELETE FROM log_tails WHERE batch_id = ? AND path = ? AND start >= ?", c.BatchID, path, p.Start)
	if err != nil {
		return err
	}
	return t.exec("INSERT INTO log_tails (batch_id, path, start, bytes) VALUES (?, ?, ?, ?)", c.BatchID, path, p.Start, p.Bytes)
}

// endLog stores the last chunk of an attempt's log, if there is one. A chunk that has an object is only added to
// chunkRows, which the caller must insert.
func (t *tx) endLog(e *EndedAttempt, chunkRows *valueRows) error {
	if e.LogEnd == nil {
		return nil
	}
	// After a long outage of the database, the sweeper may have removed the object.
	if e.LogEnd.Object == "" || t.db.requireFresh(e.LogEnd.Written) != nil {
		return t.putLogTail(e.ID(), *e.LogEnd)
	}
	chunkRows.addLogPart(e.ID(), *e.LogEnd)
	if !e.HasTail {
		return nil
	}
	return t.dropLogTail(e.ID())
}

// AppendLog adds to the log of an attempt, unless it has been recorded as ended. A part with Bytes
// joins the tail; one with an Object takes the whole tail's place. Repeating a call does no harm.
func (d *DB) AppendLog(ctx context.Context, c lifecycle.AttemptID, p Chunk) error {
	return d.write(ctx, func(t *tx) error {
		if _, err := t.batch(c.BatchID, shared); err != nil {
			return err
		}
		if running, err := t.isRunning(c); !running {
			return err
		}
		t.pendingSignals.batches = append(t.pendingSignals.batches, c.BatchID)
		if p.Object == "" {
			return t.putLogTail(c, p)
		}
		return firstError(
			func() error { return d.requireFresh(p.Written) },
			func() error {
				return t.insertAll(newLogRows().addLogPart(c, p), t.onDuplicate("file_parts", "batch_id"))
			},
			func() error { return t.dropLogTail(c) })
	})
}

// Log is an attempt's log as it stands.
type Log struct {
	// Attempt is 0 if the job has not begun one.
	Attempt int
	// Growing is false once nothing more can come.
	Growing bool
	Chunks  []Chunk
}

// Log returns the parts of a log that end after the offset from. id.Number is 0 for the latest
// attempt, or, with next, for the one that runs or is yet to run.
func (d *DB) Log(ctx context.Context, id lifecycle.AttemptID, next bool, from int64) (log Log, err error) {
	err = d.readJob(ctx, id.BatchID, id.JobID, func(t *tx, _ *batchRow, j *jobRow) (err error) {
		whose, begun, state := fmt.Sprint("job ", j.id), j.attempts, j.State.Shown()
		if id.Instance > 0 {
			whose = fmt.Sprintf("instance %d of %s", id.Instance-1, whose)
			begun, state, err = t.instanceRuns(id.BatchID, j, id.Instance-1)
			if err != nil {
				return err
			}
		}
		waits := state == batch.Pending || state == batch.Ready
		switch {
		case id.Number > begun:
			return batch.Errorf(batch.CodeNotFound, "%s has had %d attempts, so there is no log of attempt %d", whose, begun, id.Number)
		case id.Number == 0 && waits && (next || begun == 0):
			log.Growing = true
			return nil
		case id.Number == 0:
			id.Number = begun
		}
		log.Attempt, log.Growing = id.Number, id.Number == begun && state == batch.Running
		stored, err := collect(t, "SELECT "+chunkColumns+" FROM file_parts WHERE batch_id = ? AND kind = ? AND path = ? AND start + size > ? ORDER BY start",
			args{id.BatchID, logChunk, logPath(id), from}, chunkFields)
		if err != nil {
			return err
		}
		tail, err := collect(t, "SELECT start, LENGTH(bytes), bytes FROM log_tails WHERE batch_id = ? AND path = ? AND start + LENGTH(bytes) > ? ORDER BY start",
			args{id.BatchID, logPath(id), from}, func(p *Chunk) args { return args{&p.Start, &p.Size, &p.Bytes} })
		log.Chunks = append(stored, tail...)
		return err
	})
	return log, err
}
