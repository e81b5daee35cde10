package db

import (
	"context"
	"fmt"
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

// Folder is whose files are meant. It is stored in file_parts.batch_id.
type Folder int64

// BatchFolder is a batch's files, which go when the batch does.
func BatchFolder(batchID int64) Folder { return Folder(batchID) }

// ProjectFolder is the files that a project's batches share.
func ProjectFolder(projectID int64) Folder { return Folder(-projectID) }

func (t *tx) lockFolder(f Folder) (err error) {
	if f > 0 {
		_, err = t.batch(int64(f), exclusive)
	} else {
		_, err = t.one("SELECT 1 FROM projects WHERE id = ?"+t.lockClause(exclusive), args{-f}, new(int))
	}
	return err
}

// dropFiles needs the folder's lock.
func (t *tx) dropFiles(f Folder, paths ...string) error {
	files, values := "file_parts WHERE batch_id = ? AND kind = ? AND path IN ("+repeated("?", len(paths))+")", append(args{f, filePart}, anys(paths)...)
	old, err := column[string](t, "SELECT object_name FROM "+files, values...)
	if err != nil || len(old) == 0 {
		return err
	}
	return firstError(func() error { return t.releaseObjects(old) }, func() error { return t.exec("DELETE FROM "+files, values...) })
}

// DeleteFiles removes the file at a path and the files under it, some at a time.
func (d *DB) DeleteFiles(ctx context.Context, f Folder, path string) error {
	for {
		files, more, err := d.Files(ctx, f, path, "", 500)
		if err != nil {
			return err
		}
		paths := []string{path}
		for _, file := range files {
			paths = append(paths, file.Path)
		}
		err = d.write(ctx, func(t *tx) error {
			return firstError(func() error { return t.lockFolder(f) }, func() error { return t.dropFiles(f, paths...) })
		})
		if err != nil || !more {
			return err
		}
	}
}

// PutFile makes parts, of which there is at least one, the file in place of any other at the path.
// It refuses a part written before notBefore, which the sweeper may have taken.
func (d *DB) PutFile(ctx context.Context, f Folder, path string, executable bool, parts []Part, notBefore time.Time) error {
	if parts[0].Written.Before(notBefore) {
		return batch.Errorf(batch.CodeUnavailable, "the upload took longer than half the backup window, and was not kept")
	}
	return d.write(ctx, func(t *tx) error {
		rows := newPartRows()
		for _, p := range parts {
			rows.addPart(int64(f), filePart, path, p, executable)
		}
		return firstError(
			func() error { return t.lockFolder(f) },
			func() error { return t.dropFiles(f, path) },
			func() error { return t.insertAll(rows, "") })
	})
}

// File returns a file's parts in order, or none if there is no such file.
func (d *DB) File(ctx context.Context, f Folder, path string) (parts []Part, executable bool, err error) {
	err = d.read(ctx, func(t *tx) error {
		parts, err = collect(t, "SELECT "+partColumns+", executable FROM file_parts WHERE batch_id = ? AND kind = ? AND path = ? ORDER BY start",
			args{f, filePart, path}, func(p *Part) args { return append(partFields(p), &executable) })
		return err
	})
	return parts, executable, err
}

// Files lists the files under a folder, "." for all, whose paths come after the given one.
func (d *DB) Files(ctx context.Context, owner Folder, folder, after string, limit int) (_ []batch.File, more bool, err error) {
	page := pager[batch.File]{limit: limit, entries: []batch.File{}}
	within, values := "", args{owner, filePart, after}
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
