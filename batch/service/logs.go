package service

import (
	"context"
	"sync"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/db"
)

// Log is an attempt's log as it stands.
type Log struct {
	Content
	// Attempt is 0 if none has begun. Growing is false once nothing more can come.
	Attempt int
	Growing bool
}

// LogQuery selects a log.
type LogQuery struct {
	BatchID, JobID int64
	// Attempt is 0 for the latest, or, when following a job that waits, for its next.
	Attempt int
	// Instance, if set, selects one of a service's, and Attempt then counts its runs.
	Instance *int
	// From is the offset below which the content is not needed.
	From int64
}

// Log returns a job's log. If until is not nil, it first waits for the log to grow past q.From or
// to end, or for until to close.
func (s *Service) Log(ctx context.Context, c *Caller, q LogQuery, until <-chan struct{}) (log Log, err error) {
	if _, err := s.asMember(ctx, c, q.BatchID); err != nil {
		return log, err
	}
	err = s.await(ctx, q.BatchID, onEveryChange, until, func() (bool, error) {
		id := executor.ID{BatchID: q.BatchID, JobID: q.JobID, Number: q.Attempt}
		if q.Instance != nil {
			id.Instance = *q.Instance + 1
		}
		found, err := s.db.Log(ctx, id, until != nil, q.From)
		log, q.Attempt = Log{Content{s, found.Parts, tryOnce}, found.Attempt, found.Growing}, found.Attempt
		return len(found.Parts) > 0 || !found.Growing, err
	})
	return log, err
}

// logDelay is how far a live log may lag. Jobs shorter than this never write a tail.
const logDelay = 500 * time.Millisecond

// mostTailRows keeps the log of a job that prints a little all the time cheap to read.
const mostTailRows = 64

// LogWriter takes a running attempt's output. Full parts go to the store, and what is left over
// goes to the database now and then, so that any server can show it and a crash keeps it.
type LogWriter struct {
	s       *Service
	ctx     context.Context
	attempt executor.ID

	mu sync.Mutex
	// buffer holds the log from the offset stored, and its first shown bytes are in the tail.
	buffer []byte
	stored int64
	shown  int
	// tailRows counts the tries to add to the tail. Even one that failed may have left a row.
	tailRows int
	timer    *time.Timer
	// limiter decides what goes into the log.
	limiter *logCap
	// closed is true once nothing more is taken, and err is set if some was lost.
	closed bool
	err    error
}

// NewLogWriter starts an attempt's log. ctx bounds its writes, and should outlast the attempt.
func (s *Service) NewLogWriter(ctx context.Context, attempt executor.ID) *LogWriter {
	return &LogWriter{s: s, ctx: ctx, attempt: attempt, limiter: newLogCap(s.config.Limits.LogBytes)}
}

// Resume carries on the log that an earlier leader left. With replayed, the output will be written
// again from its beginning, and what has been kept already is dropped.
func (w *LogWriter) Resume(replayed bool) {
	var log db.Log
	w.err = Persist(w.ctx, func() (err error) { log, err = w.s.db.Log(w.ctx, w.attempt, false, 0); return err })
	for _, part := range log.Parts {
		if part.Object != "" {
			w.stored = part.Start + part.Size
		} else {
			w.buffer, w.tailRows = append(w.buffer, part.Bytes...), w.tailRows+1
		}
	}
	size := w.stored + int64(len(w.buffer))
	w.shown = len(w.buffer)
	// A log that is past the limit already, as when that has been lowered, stays as it is.
	w.closed = w.err != nil || size > w.s.config.Limits.LogBytes
	w.limiter.resume(size, w.buffer, replayed)
}

// Write never fails, so that a job does not die of its log.
func (w *LogWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return len(p), nil
	}
	start, capped := w.limiter.take(p)
	w.add(start)
	if capped && !w.closed {
		// The note is never split by the end of a part, so Resume finds all of it in the tail or none.
		w.buffer = append(w.buffer, cappedNote...)
	}
	if w.timer == nil {
		w.timer = time.AfterFunc(logDelay, w.showTail)
	}
	return len(p), nil
}

func (w *LogWriter) add(p []byte) {
	for len(p) > 0 && w.err == nil {
		n := min(len(p), logPartBytes-len(w.buffer))
		if w.buffer, p = append(w.buffer, p[:n]...), p[n:]; len(w.buffer) < logPartBytes {
			return
		}
		part, err := w.storeBuffer()
		if err == nil {
			err = Persist(w.ctx, func() error { return w.s.db.AppendLog(w.ctx, w.attempt, part) })
		}
		w.buffer, w.stored, w.shown, w.tailRows = w.buffer[:0], w.stored+logPartBytes, 0, 0
		w.closed, w.err = err != nil, err
	}
}

func (w *LogWriter) storeBuffer() (part db.Part, err error) {
	err = Persist(w.ctx, func() (err error) { part, err = w.s.putPart(w.ctx, w.stored, w.buffer); return err })
	return part, err
}

// Flush keeps what has been written so far, for a log that the next leader will carry on.
func (w *LogWriter) Flush() { w.showTail() }

func (w *LogWriter) showTail() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer = nil; w.shown >= len(w.buffer) {
		return
	}
	if w.tailRows++; w.tailRows%mostTailRows == 0 {
		w.shown = 0 // writes the whole tail again as one row
	}
	err := w.s.db.AppendLog(w.ctx, w.attempt, db.Part{Start: w.stored + int64(w.shown), Bytes: w.buffer[w.shown:]})
	if err == nil {
		w.shown = len(w.buffer)
	} else if batch.CodeOf(err).Retryable() && w.ctx.Err() == nil {
		w.timer = time.AfterFunc(logDelay, w.showTail)
	}
}

// Finish stores the rest of the log and notes it in the ending, whose transaction makes it count.
func (w *LogWriter) Finish(ending *db.Ending) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
	}
	defer func() { w.closed, w.buffer, w.limiter = true, nil, nil }()
	if !w.closed {
		// This goes in one part, however long, so that a leader who takes over finds none of it.
		w.buffer = append(w.buffer, w.limiter.rest()...)
	}
	if w.err != nil || len(w.buffer) == 0 {
		return w.err
	}
	part, err := w.storeBuffer()
	if err == nil {
		ending.LogEnd, ending.HasTail = &part, w.tailRows > 0
	}
	return err
}
