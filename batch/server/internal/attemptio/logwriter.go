package attemptio

import (
	"context"
	"errors"
	"sync"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/db"
	"example.com/sheaf/specstore/diskspace"
)

// logDelay is how far a live log may lag. Jobs shorter than this never write a tail.
const logDelay = 500 * time.Millisecond

// maxTailRows keeps the log of a job that prints a little all the time cheap to read.
const maxTailRows = 64

// These errors say why a log is not whole. Users see them.
var (
	// ErrLogNoRoom is no fault of the job.
	ErrLogNoRoom = errors.New("the log could not be stored: " +
		"the object store fell behind, and the server's disk had no room for it")
	errLogUnrecorded = errors.New("the log could not be stored: " +
		"the server met an error, which its own log has")
)

const noRoomNote = "\n[sheaf: the rest of the log is lost, " +
	"because neither the object store nor the server's disk took it]\n"

// LogWriter takes a running attempt's output, and never makes it wait for the store or the database.
// Full chunks go to the store in the background, in order. The chunk that is next in line also goes to
// the database now and then, as the log's tail, so that any server can show it and a crash keeps it.
// A small log never reaches the store: the transaction that ends its attempt keeps it in the database.
type LogWriter struct {
	store   *Store
	ctx     context.Context
	attempt lifecycle.AttemptID
	// resumed is true if an earlier leader began the log. A write of its own to the tail may still be under way.
	resumed bool

	// dbMu is held, and taken before mu, while the log's rows are written. It guards tailEnd and tailRows.
	dbMu sync.Mutex
	// tailEnd is the offset up to which the database has the log. It is within the backlog's first chunk.
	tailEnd int64
	// tailRows counts the tries to add to the tail. Even one that failed may have left a row.
	tailRows int

	// mu guards the rest. It is never held during a call to the store or the database.
	mu      sync.Mutex
	backlog logBacklog
	// limiter decides what goes into the log.
	limiter *logCap
	// timer is set while a call of appendTail is due.
	timer *time.Timer
	// upload is nil while no chunk is queued.
	upload *logUpload
	// storedAt is when the store last took a chunk.
	storedAt time.Time
	// closed is true once nothing more is taken, and lossErr is set if some was lost.
	closed  bool
	lossErr error
	// tailLimit is where the tail must end. What completes a capped log is recorded only with the
	// ending, so that a leader who takes over before that finds none of it.
	tailLimit int64
	// complete is true once the last chunk in the queue is the log's last. When that has been
	// stored it moves to last, for the ending to record. A small log goes to last without being stored.
	complete bool
	last     *db.Chunk
}

// logUpload is a goroutine that stores the chunks in the queue until none is left.
type logUpload struct {
	cancel context.CancelFunc
	done   chan struct{}
}

// NewLogWriter starts an attempt's log. ctx bounds its writes, and should end later than the attempt.
// The caller must end with Finish or Flush.
func (s *Store) NewLogWriter(ctx context.Context, attempt lifecycle.AttemptID) *LogWriter {
	return &LogWriter{
		store:   s,
		ctx:     ctx,
		attempt: attempt,
		backlog: logBacklog{area: s.spill},
		limiter: newLogCap(s.config.LogBytes),
	}
}

// Resume carries on the log that an earlier leader left. What is written next is added to its end.
func (w *LogWriter) Resume() { w.resume(false) }

// ResumeForReplay is Resume for output that will be written again from its beginning. As much of that
// as has been kept already is dropped.
func (w *LogWriter) ResumeForReplay() { w.resume(true) }

func (w *LogWriter) resume(replayed bool) {
	w.resumed = true
	var log db.Log
	err := retryUntilDone(w.ctx, func() (err error) {
		log, err = w.store.db.Log(w.ctx, w.attempt, false, 0)
		return err
	})
	if err != nil {
		w.fail(errLogUnrecorded, err)
		return
	}
	backlog := &w.backlog
	for _, chunk := range log.Chunks {
		if chunk.Object != "" {
			backlog.start = chunk.Start + chunk.Size
		} else {
			backlog.open = append(backlog.open, chunk.Bytes...)
			w.tailRows++
		}
	}
	backlog.openStart = backlog.start
	w.tailEnd = backlog.end()
	w.tailLimit = backlog.end()
	// A log that is past the limit already, as when that has been lowered, stays as it is.
	w.closed = backlog.end() > w.store.config.LogBytes
	w.limiter.resume(backlog.end(), backlog.open, replayed)
}

// fail stops the log from growing. The caller holds mu, if other goroutines have the writer.
func (w *LogWriter) fail(lossErr, cause error) {
	w.closed = true
	w.lossErr = lossErr
	if w.ctx.Err() == nil && batch.CodeOf(cause) != batch.CodeNotFound {
		w.store.log.Error("a log could not be stored",
			"batch", w.attempt.BatchID, "job", w.attempt.JobID, "error", cause)
	}
}

// Write never fails, so that a job does not die of its log.
func (w *LogWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return len(p), nil
	}
	start, capped := w.limiter.take(p)
	err := w.backlog.write(start)
	if err != nil {
		w.backlog.open = append(w.backlog.open, noRoomNote...)
		w.fail(ErrLogNoRoom, err)
	} else if capped {
		// The note is never split by the end of a chunk, so Resume finds all of it in the tail or none.
		w.backlog.open = append(w.backlog.open, cappedNote...)
	}
	w.tailLimit = w.backlog.end()
	w.startUpload()
	w.scheduleTail()
	return len(p), nil
}

// startUpload needs mu.
func (w *LogWriter) startUpload() {
	if w.upload != nil || len(w.backlog.queue) == 0 {
		return
	}
	ctx, cancel := context.WithCancel(w.ctx)
	upload := &logUpload{cancel: cancel, done: make(chan struct{})}
	w.upload = upload
	go func() {
		defer close(upload.done)
		defer cancel()
		for more := true; more; {
			err := w.storeFirstChunk(ctx)
			more = w.uploadGoesOn(ctx, err)
		}
	}()
}

// uploadGoesOn takes the result of storing a chunk, and reports whether there is another to store.
func (w *LogWriter) uploadGoesOn(ctx context.Context, err error) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil && ctx.Err() == nil {
		w.fail(errLogUnrecorded, err)
	}
	if err != nil || len(w.backlog.queue) == 0 {
		w.upload = nil
	}
	return w.upload != nil
}

// storeFirstChunk waits out any outage, for as long as ctx lasts.
func (w *LogWriter) storeFirstChunk(ctx context.Context) error {
	w.mu.Lock()
	start := w.backlog.start
	isLast := w.complete && len(w.backlog.queue) == 1
	content, err := w.backlog.firstChunk()
	w.mu.Unlock()
	if err != nil {
		return err
	}
	var stored *db.Chunk
	warned := false
	return retryUntilDone(ctx, func() error {
		// The database refuses an object that has grown old while it was away.
		if stored == nil || w.store.db.Now().Sub(stored.Written) > db.MaxObjectAge {
			chunk, err := w.store.putChunk(ctx, start, content, diskspace.Space.Room)
			if err != nil && !warned && ctx.Err() == nil {
				w.store.log.Warn("a log waits for the object store",
					"batch", w.attempt.BatchID, "job", w.attempt.JobID, "error", err)
				warned = true
			}
			if err != nil {
				return err
			}
			stored = &chunk
		}
		if isLast {
			stored.Bytes = content
		}
		return w.recordChunk(*stored, isLast)
	})
}

// recordChunk moves the first chunk out of the backlog, now that the store has it.
func (w *LogWriter) recordChunk(chunk db.Chunk, isLast bool) error {
	w.dbMu.Lock()
	defer w.dbMu.Unlock()
	if !isLast {
		err := w.store.db.AppendLog(w.ctx, w.attempt, chunk)
		if err != nil {
			return err
		}
		w.tailRows = 0
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.backlog.dropFirstChunk()
	w.tailEnd = w.backlog.start
	w.storedAt = time.Now()
	if isLast {
		w.last = &chunk
	} else {
		w.scheduleTail()
	}
	return nil
}

// scheduleTail needs mu.
func (w *LogWriter) scheduleTail() {
	if w.timer == nil && w.ctx.Err() == nil {
		w.timer = time.AfterFunc(logDelay, w.appendTail)
	}
}

// appendTail adds what is new in the backlog's first chunk to the tail.
func (w *LogWriter) appendTail() {
	w.dbMu.Lock()
	defer w.dbMu.Unlock()
	tail, err := w.nextTailRow()
	if err != nil || len(tail.Bytes) == 0 {
		return // A chunk that cannot be read fails its upload too.
	}
	err = w.store.db.AppendLog(w.ctx, w.attempt, tail)
	if err == nil {
		w.tailEnd = tail.Start + int64(len(tail.Bytes))
		return
	}
	if batch.CodeOf(err).Retryable() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.scheduleTail()
	}
}

// nextTailRow needs dbMu.
func (w *LogWriter) nextTailRow() (db.Chunk, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = nil
	end := min(w.backlog.firstChunkEnd(), w.tailLimit)
	if w.tailEnd >= end {
		return db.Chunk{}, nil
	}
	if w.store.databaseIsAtFloor() {
		w.scheduleTail()
		return db.Chunk{}, nil
	}
	w.tailRows++
	if w.tailRows%maxTailRows == 0 {
		w.tailEnd = w.backlog.start // This writes the whole tail again as one row.
	}
	content, err := w.backlog.read(w.tailEnd, end)
	return db.Chunk{Start: w.tailEnd, Bytes: content}, err
}
