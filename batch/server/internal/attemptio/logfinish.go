package attemptio

import (
	"cmp"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"example.com/sheaf/db"
)

const (
	// logWaitNotice is how long an attempt waits for its log before users are told.
	logWaitNotice = time.Second
	// The store counts as stalled when it has taken no chunk for storeStallAfter. An attempt that has
	// been stopped waits for a store that has not stalled, but no longer than stoppedLogWait.
	storeStallAfter = 3 * time.Second
	stoppedLogWait  = 20 * time.Second

	// The database keeps this much of the start and of the end of what the store did not take.
	rescuedStartBytes = logChunkBytes
	rescuedEndBytes   = 256 << 10
	// At its own floor it keeps only this much of each, beyond what it has, since many attempts may end at once.
	rescuedAtFloorBytes = 2 << 10

	notStoredNote = "\n[sheaf: %d bytes are left out here, because the object store did not take them]\n"
)

// LogWait says how long Finish waits for the store.
type LogWait struct {
	// Stop closes when the attempt must end, even at the cost of some of its log.
	Stop <-chan struct{}
	// PreferDatabase ends the wait for a stalled store if the database can keep all that is left.
	PreferDatabase bool
	// Began, which may be nil, is called once if the wait lasts and the attempt has not been stopped.
	Began func()
}

// Finish stores the rest of the log and notes it in the ending, whose transaction makes it count.
// A small log goes into the ending whole, with no wait. So does what the database can keep of the
// rest of any other, if the wait ends first.
// An error means that the log is not whole, and is fit to show to users.
func (w *LogWriter) Finish(ending *db.EndedAttempt, wait LogWait) error {
	w.mu.Lock()
	if !w.closed {
		// This goes in one chunk, however long, so that a leader who takes over finds none of it.
		w.backlog.open = append(w.backlog.open, w.limiter.rest()...)
	}
	w.closed = true
	if w.goesToDatabase() {
		w.last = &db.Chunk{Size: w.backlog.end(), Bytes: w.backlog.open}
	} else if len(w.backlog.open) > 0 {
		w.backlog.queueOpenChunk()
		w.complete = true
	}
	w.startUpload()
	w.mu.Unlock()

	w.awaitUpload(wait)
	var lossErr error
	ending.LogEnd, ending.HasTail, lossErr = w.release()
	return lossErr
}

// goesToDatabase reports whether a log that has ended is small, and there is room for it. It needs mu.
func (w *LogWriter) goesToDatabase() bool {
	size := w.backlog.end()
	if size == 0 || size > db.SmallLogBytes || w.backlog.openStart > 0 {
		return false
	}
	// At the floor a small log waits as any other does. The store's disk is not measured here, because it may hang.
	return !w.store.AtFloor() && !w.store.databaseIsAtFloor()
}

// Flush keeps what it can of what has been written so far, for a log that the next leader will carry on.
func (w *LogWriter) Flush() {
	stop := make(chan struct{})
	close(stop)
	w.awaitUpload(LogWait{Stop: stop})
	rest, _, _ := w.release() // If bytes are left out, the log says so.
	if rest != nil {
		_ = w.store.db.AppendLog(w.ctx, w.attempt, *rest) // A server that is leaving cannot wait for the database.
	}
}

// awaitUpload returns when no upload is under way, having cancelled it if the wait is over.
func (w *LogWriter) awaitUpload(wait LogWait) {
	w.mu.Lock()
	upload := w.upload
	w.mu.Unlock()
	if upload == nil {
		return
	}
	tick := time.NewTicker(logWaitNotice / 4)
	defer tick.Stop()
	began := time.Now()
	var stoppedAt time.Time
	for {
		select {
		case <-upload.done:
			return
		case <-wait.Stop:
			stoppedAt = time.Now()
			wait.Stop = nil
			wait.Began = nil
		case <-tick.C:
		}
		if wait.Began != nil && time.Since(began) >= logWaitNotice {
			wait.Began()
			wait.Began = nil
		}
		w.mu.Lock()
		stalled := min(time.Since(began), time.Since(w.storedAt)) >= storeStallAfter
		w.mu.Unlock()
		stopped := !stoppedAt.IsZero()
		overdue := stopped && time.Since(stoppedAt) >= stoppedLogWait
		if overdue || stalled && (stopped || wait.PreferDatabase && w.fitsDatabase()) {
			upload.cancel()
			<-upload.done
			return
		}
	}
}

func (w *LogWriter) fitsDatabase() bool {
	w.dbMu.Lock()
	defer w.dbMu.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	gapStart, gapEnd := w.gap()
	return gapStart == gapEnd
}

// gap returns the part of the backlog that the database could not keep. It needs dbMu and mu.
func (w *LogWriter) gap() (start, end int64) {
	b := &w.backlog
	switch {
	case w.store.databaseIsAtFloor():
		start, end = w.tailEnd+rescuedAtFloorBytes, b.end()-rescuedAtFloorBytes
	case b.end()-b.start > rescuedStartBytes+rescuedEndBytes:
		// A log only grows, so all that readers may have seen stays.
		start, end = max(b.start+rescuedStartBytes, min(b.firstChunkEnd(), w.tailLimit)), b.end()-rescuedEndBytes
	}
	if start >= end {
		return b.end(), b.end()
	}
	return b.nextCharacter(start), b.nextCharacter(end)
}

// release ends the writer, once no upload is under way. It returns the chunk that has yet to be recorded, if any.
func (w *LogWriter) release() (rest *db.Chunk, hasTail bool, lossErr error) {
	w.dbMu.Lock()
	defer w.dbMu.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
	}
	rest = w.last
	if rest == nil && w.tailEnd < w.backlog.end() {
		rest, lossErr = w.rescue()
	}
	w.backlog.clear()
	w.closed = true
	w.tailLimit = 0
	w.limiter = nil
	w.last = nil
	return rest, w.tailRows > 0 || w.resumed, cmp.Or(w.lossErr, lossErr)
}

// rescue returns what the tail is to gain from a backlog that will not reach the store: all of it
// if that fits, and otherwise its start and its end, with an error. It needs dbMu and mu.
func (w *LogWriter) rescue() (*db.Chunk, error) {
	b := &w.backlog
	gapStart, gapEnd := w.gap()
	start, startErr := b.read(w.tailEnd, gapStart)
	end, endErr := b.read(gapEnd, b.end())
	err := cmp.Or(startErr, endErr)
	if err != nil {
		w.fail(errLogUnrecorded, err)
		return nil, errLogUnrecorded
	}
	leftOut := gapEnd - gapStart
	if leftOut == 0 {
		return &db.Chunk{Start: w.tailEnd, Bytes: slices.Concat(start, end)}, nil
	}
	note := fmt.Appendf(nil, notStoredNote, leftOut)
	lossErr := fmt.Errorf("%d bytes of the log could not be stored, because the object store did not take them", leftOut)
	return &db.Chunk{Start: w.tailEnd, Bytes: slices.Concat(start, note, end)}, lossErr
}

// nextCharacter moves an offset to the start of a character, so that a log of text that is cut
// there stays valid UTF-8, which Hail's API needs.
func (b *logBacklog) nextCharacter(offset int64) int64 {
	ahead, _ := b.read(offset, min(offset+utf8.UTFMax-1, b.end())) // After an error the offset stays.
	for len(ahead) > 0 && !utf8.RuneStart(ahead[0]) {
		ahead = ahead[1:]
		offset++
	}
	return offset
}
