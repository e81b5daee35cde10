package db

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/sheaf/batch"
)

// Part is a stretch of a file or a log.
type Part struct {
	Start, Size int64
	Checksum    uint32
	Written     time.Time
	Object      string
	// Bytes is set, in place of Object, for the tail of a log.
	Bytes []byte
}

const partColumns = "start, size, checksum, object_name"

func partFields(p *Part) args { return args{&p.Start, &p.Size, &p.Checksum, &p.Object} }

func newPartRows() *valueRows {
	return &valueRows{table: "file_parts", columns: "batch_id, kind, path, executable, written_at, " + partColumns}
}

func (r *valueRows) addPart(batchID int64, kind partKind, path string, p Part, executable bool) *valueRows {
	return r.add(batchID, kind, path, executable, p.Written.UnixMilli(), p.Start, p.Size, int64(p.Checksum), p.Object)
}

// PutFile makes parts, of which there is at least one, a batch's file in place of any other at the path.
// It refuses a part written before notBefore, which the sweeper may have taken.
func (d *DB) PutFile(ctx context.Context, batchID int64, path string, executable bool, parts []Part, notBefore time.Time) error {
	if parts[0].Written.Before(notBefore) {
		return batch.Errorf(batch.CodeUnavailable, "the upload took longer than half the backup window, and was not kept")
	}
	const file = "file_parts WHERE batch_id = ? AND kind = ? AND path = ?"
	return d.write(ctx, func(t *tx) error {
		if _, err := t.batch(batchID, exclusive); err != nil {
			return err
		}
		old, err := column[string](t, "SELECT object_name FROM "+file, batchID, filePart, path)
		if err == nil && len(old) > 0 {
			err = firstError(func() error { return t.releaseObjects(old) }, func() error { return t.exec("DELETE FROM "+file, batchID, filePart, path) })
		}
		for some := range slices.Chunk(parts, 500) {
			rows := newPartRows()
			for _, p := range some {
				rows.addPart(batchID, filePart, path, p, executable)
			}
			if err == nil {
				err = t.insertAll(rows, "")
			}
		}
		return err
	})
}

// File returns a file's parts in order, or none if there is no such file.
func (d *DB) File(ctx context.Context, batchID int64, path string) (parts []Part, executable bool, err error) {
	err = d.read(ctx, func(t *tx) error {
		parts, err = collect(t, "SELECT "+partColumns+", executable FROM file_parts WHERE batch_id = ? AND kind = ? AND path = ? ORDER BY start",
			args{batchID, filePart, path}, func(p *Part) args { return append(partFields(p), &executable) })
		return err
	})
	return parts, executable, err
}

// Files lists the files under a folder, "." for all, whose paths come after the given one.
func (d *DB) Files(ctx context.Context, batchID int64, folder, after string, limit int) (_ []batch.File, more bool, err error) {
	page := pager[batch.File]{limit: limit, entries: []batch.File{}}
	within, values := "", args{batchID, filePart, after}
	if folder != "." {
		within, values = " AND path > ? AND path < ?", append(values, folder+"/", folder+"0") // '0' follows '/'
	}
	err = d.read(ctx, func(t *tx) error {
		var f batch.File
		var writtenAt int64
		return t.each("SELECT path, SUM(size), MAX(executable), MAX(written_at) FROM file_parts WHERE batch_id = ? AND kind = ? AND path > ?"+within+
			" GROUP BY path ORDER BY path LIMIT ?", append(values, limit+1), args{&f.Path, &f.Size, &f.Executable, &writtenAt}, func() error {
			f.WrittenAt = timeOf(writtenAt)
			return page.add(f, len(f.Path))
		})
	})
	return page.entries, page.more, err
}

func logPath(jobID int64, attempt int) string { return fmt.Sprintf("%d/%d", jobID, attempt) }

func (t *tx) dropLogTail(c Claim) error {
	return t.exec("DELETE FROM log_tails WHERE batch_id = ? AND path = ?", c.BatchID, logPath(c.JobID, c.Number))
}

// AppendLog adds to the log of an attempt, unless it has been recorded as ended. A part with Bytes
// joins the tail; one with an Object takes the whole tail's place. Repeating a call does no harm.
func (d *DB) AppendLog(ctx context.Context, c Claim, p Part) error {
	path := logPath(c.JobID, c.Number)
	return d.write(ctx, func(t *tx) error {
		if _, err := t.batch(c.BatchID, shared); err != nil {
			return err
		}
		running, err := t.one("SELECT 1 FROM jobs WHERE batch_id = ? AND job_id = ? AND n_attempts = ? AND state IN (?, ?)",
			args{c.BatchID, c.JobID, c.Number, jobRunning, jobStopping}, new(int))
		if !running {
			return err
		}
		t.raised.batches = append(t.raised.batches, c.BatchID)
		if p.Object == "" {
			// A repeat may bring more bytes than the call whose reply was lost.
			if err := t.exec("DELETE FROM log_tails WHERE batch_id = ? AND path = ? AND start >= ?", c.BatchID, path, p.Start); err != nil {
				return err
			}
			return t.exec("INSERT INTO log_tails (batch_id, path, start, bytes) VALUES (?, ?, ?, ?)", c.BatchID, path, p.Start, p.Bytes)
		}
		return firstError(
			func() error { return d.requireFresh(p.Written) },
			func() error {
				return t.insertAll(newPartRows().addPart(c.BatchID, logPart, path, p, false), t.onDuplicate("file_parts", "batch_id"))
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
	Parts   []Part
}

// Log returns the parts of a log that end after the offset from. attempt is 0 for the latest, or,
// with next, for the one that runs or is yet to run.
func (d *DB) Log(ctx context.Context, batchID, jobID int64, attempt int, next bool, from int64) (log Log, err error) {
	err = d.readJob(ctx, batchID, jobID, func(t *tx, _ *batchRow, j *jobRow) error {
		state := j.code.state()
		waits := state == batch.Pending || state == batch.Ready
		switch log.Attempt = attempt; {
		case attempt > j.attempts:
			return batch.Errorf(batch.CodeNotFound, "job %d has had %d attempts, so there is no log of attempt %d", jobID, j.attempts, attempt)
		case attempt == 0 && waits && (next || j.attempts == 0):
			log.Growing = true
			return nil
		case attempt == 0:
			log.Attempt = j.attempts
		}
		log.Growing = log.Attempt == j.attempts && state == batch.Running
		path := logPath(jobID, log.Attempt)
		stored, err := collect(t, "SELECT "+partColumns+" FROM file_parts WHERE batch_id = ? AND kind = ? AND path = ? AND start + size > ? ORDER BY start",
			args{batchID, logPart, path, from}, partFields)
		if err != nil {
			return err
		}
		tail, err := collect(t, "SELECT start, LENGTH(bytes), bytes FROM log_tails WHERE batch_id = ? AND path = ? AND start + LENGTH(bytes) > ? ORDER BY start",
			args{batchID, path, from}, func(p *Part) args { return args{&p.Start, &p.Size, &p.Bytes} })
		log.Parts = append(stored, tail...)
		return err
	})
	return log, err
}
