package attemptio

import (
	"bytes"
	"fmt"
	"slices"
	"unicode/utf8"

	"example.com/sheaf/batch/rules/units"
)

const (
	// maxLogEndBytes is how much of its end a capped log keeps. That is held in memory.
	maxLogEndBytes = 1 << 20
	// logNoteBytes is room for cappedNote and for the line that follows it.
	logNoteBytes = 200

	// cappedNote tells whoever follows a log why nothing comes for now. It is stored, and resume knows it.
	cappedNote   = "\n[sheaf: the log is at its limit; its end is held back until the attempt ends]\n"
	leftOutNote  = "[sheaf: %d bytes are left out here, to keep the log within %s]\n"
	takeoverNote = "\n[sheaf: output may be left out or repeated here, because another server took over]\n"
)

// logCap decides which bytes of an attempt's output make up its log: all of them if they fit the
// limit, and otherwise the start and the end. It does no I/O.
//
// A log only ever grows, so an offset means the same to every reader at every time. Therefore the
// last bytes below the limit are held back until it is known whether they are the end.
type logCap struct {
	limit int64
	// passed counts the bytes of output that are in the log.
	passed int64
	// buffered has the latest of the bytes that came after those.
	buffered ring
	// isCapped is true once the log has cappedNote.
	isCapped bool
	// repeated is how much of the output to come is in the log already.
	repeated int64
	// mayHaveGap is true if an earlier leader may have held bytes that will not come again.
	mayHaveGap bool
}

func newLogCap(limit int64) *logCap {
	endBytes := min(maxLogEndBytes, limit/4)
	return &logCap{limit: limit, buffered: ring{capacity: int(min(limit, endBytes+logNoteBytes))}}
}

// startBytes is how much output goes to the log as it comes.
func (c *logCap) startBytes() int64 {
	return c.limit - int64(c.buffered.capacity)
}

// room is how many buffered bytes the log can still take.
func (c *logCap) room() int {
	return int(max(0, min(c.limit-c.passed, int64(c.buffered.capacity))))
}

// resume carries on a log of this size, of which tail is the portion that is in the database.
func (c *logCap) resume(size int64, tail []byte, replayed bool) {
	c.passed = size
	c.isCapped = bytes.HasSuffix(tail, []byte(cappedNote))
	if c.isCapped {
		c.passed -= int64(len(cappedNote))
	}
	if replayed {
		c.repeated = c.passed
	} else {
		c.mayHaveGap = c.isCapped || size > 0 && size >= c.startBytes()
	}
}

// take returns the bytes of p that go to the log now, and whether cappedNote must follow them.
func (c *logCap) take(p []byte) (start []byte, capped bool) {
	p = c.skipRepeated(p)
	if c.buffered.total == 0 && !c.isCapped && !c.mayHaveGap {
		n := c.startLength(p)
		start = p[:n]
		p = p[n:]
		c.passed += int64(n)
	}
	c.buffered.write(p)
	capped = !c.isCapped && c.repeated == 0 && c.buffered.total > int64(c.room())
	c.isCapped = c.isCapped || capped
	return start, capped
}

// skipRepeated returns the bytes of p that are new. The rest is held until the replay has caught up,
// because it may never do so: a node that has rotated a pod's log replays only the end of it.
func (c *logCap) skipRepeated(p []byte) []byte {
	if c.repeated == 0 {
		return p
	}
	known := min(int64(len(p)), c.repeated)
	c.repeated -= known
	if c.repeated > 0 {
		c.buffered.write(p)
	} else {
		c.buffered = ring{capacity: c.buffered.capacity}
	}
	return p[known:]
}

// startLength is how many bytes of p belong to the log's start. That ends between two characters,
// so that a log of text stays valid UTF-8, which Hail's API needs.
func (c *logCap) startLength(p []byte) int {
	wanted := c.startBytes() - c.passed
	n := int(max(0, min(int64(len(p)), wanted)))
	for n < len(p) && !utf8.RuneStart(p[n]) && int64(n) < wanted+utf8.UTFMax-1 {
		n++
	}
	return n
}

// rest returns what completes the log once the output has ended.
func (c *logCap) rest() []byte {
	buffered := c.buffered.bytes()
	replayFellShort := c.repeated > 0 && len(buffered) > 0 || c.isCapped && c.buffered.total <= int64(c.room())
	switch {
	case c.mayHaveGap || replayFellShort:
		return append([]byte(takeoverNote), c.endOf(buffered)...)
	case c.isCapped:
		end := c.endOf(buffered)
		note := fmt.Appendf(nil, leftOutNote, c.buffered.total-int64(len(end)), units.FormatBytes(c.limit))
		return append(note, end...)
	default:
		return buffered
	}
}

// endOf returns as many of the last bytes as fit after the notes, starting with a whole character.
func (c *logCap) endOf(buffered []byte) []byte {
	fitting := max(0, c.room()-logNoteBytes)
	end := buffered[max(0, len(buffered)-fitting):]
	for skipped := 0; skipped < utf8.UTFMax-1 && len(end) > 0 && !utf8.RuneStart(end[0]); skipped++ {
		end = end[1:]
	}
	return end
}

// ring keeps the last bytes that were written to it. It takes memory only as it fills.
type ring struct {
	capacity int
	// total counts all that was written. Byte number n is at n % capacity in data.
	total int64
	data  []byte
}

func (r *ring) write(p []byte) {
	filling := min(len(p), r.capacity-len(r.data))
	r.data = append(r.data, p[:filling]...)
	r.total += int64(filling)
	for p = p[filling:]; len(p) > 0; {
		n := copy(r.data[r.total%int64(r.capacity):], p)
		r.total += int64(n)
		p = p[n:]
	}
}

// bytes returns what is kept, oldest first.
func (r *ring) bytes() []byte {
	if r.total <= int64(r.capacity) {
		return r.data
	}
	oldest := r.total % int64(r.capacity)
	return slices.Concat(r.data[oldest:], r.data[:oldest])
}
