package db

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// A log is chunks in the object store, listed in the table file_parts, followed by a tail. The tail is the latest
// bytes, kept in the table log_tails until there are enough of them for an object. A small log never has enough, so
// it stays there, as one row.

// SmallLogBytes is the size up to which the log of an attempt that has ended gets no object. Such a log takes about
// one page of the database at most, where a file would take one block. The logs of a round's 2,000 endings then add
// at most 8 MiB to its transaction.
const SmallLogBytes = 4 << 10

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum is the CRC32C that is recorded for the bytes of a chunk.
func Checksum(content []byte) uint32 { return crc32.Checksum(content, castagnoli) }

// logPath names an attempt's log in both tables.
func logPath(id lifecycle.AttemptID) string {
	if id.Instance > 0 {
		return fmt.Sprintf("%d.%d/%d", id.JobID, id.Instance-1, id.Number)
	}
	return fmt.Sprintf("%d/%d", id.JobID, id.Number)
}

func newLogRows() *valueRows {
	return &valueRows{table: "file_parts", columns: "batch_id, kind, path, executable, written_at, " + chunkColumns}
}

func (r *valueRows) addLogChunk(id lifecycle.AttemptID, chunk Chunk) *valueRows {
	r.add(id.BatchID, logChunk, logPath(id), false, chunk.Written.UnixMilli(),
		chunk.Start, chunk.Size, int64(chunk.Checksum), chunk.Object)
	return r
}

func newTailRows() *valueRows {
	return &valueRows{table: "log_tails", columns: "batch_id, path, start, bytes, checksum"}
}

func (r *valueRows) addTailPiece(id lifecycle.AttemptID, chunk Chunk) *valueRows {
	r.add(id.BatchID, logPath(id), chunk.Start, chunk.Bytes, int64(Checksum(chunk.Bytes)))
	return r
}

// tailPiece is a row of log_tails.
type tailPiece struct {
	start int64
	bytes []byte
	// checksum is nil in a row that was written before schema 6.
	checksum *uint32
}

const tailPieceColumns = "start, bytes, checksum"

func tailPieceFields(p *tailPiece) args { return args{&p.start, &p.bytes, &p.checksum} }

func (p *tailPiece) isDamaged() bool { return p.checksum != nil && *p.checksum != Checksum(p.bytes) }

func (t *tx) dropLogTails(batchID int64, paths ...string) error {
	for some := range slices.Chunk(paths, pathsPerStatement) {
		query := t.DeleteBy("log_tails", primaryKey) + " WHERE batch_id = ? AND path IN (" + repeated("?", len(some)) + ")"
		if err := t.Exec(query, append(args{batchID}, anys(some)...)...); err != nil {
			return err
		}
	}
	return nil
}

// putLogTail replaces the tail from the chunk's start on, because a repeat may bring more bytes than the call whose
// reply was lost.
func (t *tx) putLogTail(id lifecycle.AttemptID, chunk Chunk) error {
	path := logPath(id)
	err := t.Exec("DELETE FROM log_tails WHERE batch_id = ? AND path = ? AND start >= ?", id.BatchID, path, chunk.Start)
	if err != nil {
		return err
	}
	return t.insertAll(newTailRows().addTailPiece(id, chunk), "")
}

// AppendLog adds to the log of an attempt, unless it has been recorded as ended. A chunk with Bytes joins the tail,
// and one with an Object takes the whole tail's place. Repeating a call does no harm.
func (d *DB) AppendLog(ctx context.Context, id lifecycle.AttemptID, chunk Chunk) error {
	return d.write(ctx, func(t *tx) error {
		if _, err := t.batch(id.BatchID, shared); err != nil {
			return err
		}
		running, err := t.isRunning(id)
		if err != nil || !running {
			return err
		}
		t.pendingSignals.batches = append(t.pendingSignals.batches, id.BatchID)
		if chunk.Object == "" {
			return t.putLogTail(id, chunk)
		}
		if err := d.requireFresh(chunk.Written); err != nil {
			return err
		}
		if err := t.insertAll(newLogRows().addLogChunk(id, chunk), t.OnDuplicate("file_parts", "batch_id")); err != nil {
			return err
		}
		return t.dropLogTails(id.BatchID, logPath(id))
	})
}

// endLogs removes the tails that the last chunks of these attempts' logs replace. It returns the rows of those chunks,
// for file_parts and for log_tails, which the caller must insert.
func (c *batchChange) endLogs(records []attemptRecord) (chunks, smallLogs *valueRows, err error) {
	chunks, smallLogs = newLogRows(), newTailRows()
	var replacedTails []string
	for _, e := range records {
		last := e.LogEnd
		switch {
		case last == nil:
			continue
		case last.Object != "" && c.db.requireFresh(last.Written) == nil:
			chunks.addLogChunk(e.ID(), *last)
		case last.Start == 0 && len(last.Bytes) <= SmallLogBytes:
			smallLogs.addTailPiece(e.ID(), *last)
		default:
			// The store did not take these bytes, or the sweeper may have removed their object during a long outage
			// of the database.
			if err := c.putLogTail(e.ID(), *last); err != nil {
				return nil, nil, err
			}
			continue
		}
		if e.HasTail {
			replacedTails = append(replacedTails, logPath(e.ID()))
		}
	}
	return chunks, smallLogs, c.dropLogTails(c.row.id, replacedTails...)
}

// Log is an attempt's log as it stands.
type Log struct {
	// Attempt is 0 if the job has not begun one.
	Attempt int
	// Awaited is the number that the next attempt will have, if the log is that attempt's. Otherwise it is 0.
	Awaited int
	// Growing is false once nothing more can come.
	Growing bool
	Chunks  []Chunk
}

// Log returns the chunks of a log that end after the offset from. An id.Number of 0 means the latest attempt or,
// with next, the one that runs or is yet to run.
func (d *DB) Log(ctx context.Context, id lifecycle.AttemptID, next bool, from int64) (log Log, err error) {
	err = d.readJob(ctx, id.BatchID, id.JobID, func(t *tx, _ *batchRow, j *jobRow) (err error) {
		whose := fmt.Sprint("job ", j.id)
		begun := j.attempts
		state := j.State.Shown()
		if id.Instance > 0 {
			whose = fmt.Sprintf("instance %d of %s", id.Instance-1, whose)
			begun, state, err = t.instanceRuns(id.BatchID, j, id.Instance-1)
			if err != nil {
				return err
			}
		}
		waiting := state == batch.Pending || state == batch.Ready
		switch {
		case id.Number > begun:
			return batch.Errorf(batch.CodeNotFound, "%s has had %d attempts, so there is no log of attempt %d",
				whose, begun, id.Number)
		case id.Number == 0 && waiting && (next || begun == 0):
			log.Awaited = begun + 1
			log.Growing = true
			return nil
		case id.Number == 0:
			id.Number = begun
		}
		log.Attempt = id.Number
		log.Growing = id.Number == begun && state == batch.Running
		log.Chunks, err = t.logChunks(id, from)
		return err
	})
	return log, err
}

// logChunks returns, in order, the stored chunks and the pieces of the tail that end after the offset from.
func (t *tx) logChunks(id lifecycle.AttemptID, from int64) ([]Chunk, error) {
	const storedQuery = "SELECT " + chunkColumns + ` FROM file_parts
		WHERE batch_id = ? AND kind = ? AND path = ? AND start + size > ? ORDER BY start`
	chunks, err := collect(t, storedQuery, args{id.BatchID, logChunk, logPath(id), from}, chunkFields)
	if err != nil {
		return nil, err
	}
	const tailQuery = "SELECT " + tailPieceColumns + ` FROM log_tails
		WHERE batch_id = ? AND path = ? AND start + LENGTH(bytes) > ? ORDER BY start`
	tail, err := collect(t, tailQuery, args{id.BatchID, logPath(id), from}, tailPieceFields)
	if err != nil {
		return nil, err
	}
	for _, piece := range tail {
		if piece.isDamaged() {
			return nil, damaged("this log", nil)
		}
		chunks = append(chunks, Chunk{Start: piece.start, Size: int64(len(piece.bytes)), Bytes: piece.bytes})
	}
	return chunks, nil
}

// checkLogTails verifies the checksums of what the database holds of the batch's logs.
func (a *auditor) checkLogTails() error {
	var path string
	var piece tailPiece
	const query = "SELECT " + tailPieceColumns + ", path FROM log_tails WHERE batch_id = ?"
	return a.Each(query, args{a.BatchID}, append(tailPieceFields(&piece), &path), func() error {
		if piece.isDamaged() {
			a.problemf("the log %s (job/attempt) has a wrong checksum in the database", path)
		}
		return nil
	})
}
