package kube

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"time"
)

// errNotALog is for the text with which a kubelet reports a fault in place of a log, under a 200.
var errNotALog = errors.New("the node did not give the log")

// logLines turns streams of timestamped lines, which may overlap, into the log as it was written.
//
// A position in the log is a line's time, since offsets change when the node rotates the file. The
// times of stdout and stderr are not quite in order, and several lines may share one.
type logLines struct {
	to io.Writer
	// last is the time of the last line that was begun.
	last time.Time
	// nth counts that line, from 1, among the consecutive lines with the same time.
	nth int
	// copied is how many bytes of that line have been written.
	copied int
	// newest is the latest time of any line so far.
	newest time.Time
	// midLine is true if what has been written does not end with a line end.
	midLine bool
	// count is how many line ends have been copied.
	count int64
}

// since is where the next stream must begin, at the latest.
func (l *logLines) since() time.Time {
	if l.last.IsZero() {
		return l.last
	}
	return l.last.Add(-time.Second)
}

// copyFrom writes what is new in a stream, until its end.
func (l *logLines) copyFrom(stream io.Reader) error {
	reader := bufio.NewReader(stream)
	// A stream after the first begins with lines that have already been copied.
	catchingUp := l.nth > 0
	var previous time.Time
	nth := 0
	for {
		at, err := readTime(reader)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		nth++
		if !at.Equal(previous) {
			previous = at
			nth = 1
		}

		skip := 0
		switch {
		case !catchingUp:
			l.beginLine(at, nth)
		case at.Equal(l.last) && nth == l.nth:
			catchingUp = false
			skip = l.copied
		case !at.After(l.newest):
			skip = wholeLine
		default:
			// The stream should have repeated the last line that was copied.
			l.note("lines may be missing here, because the node rotated the log")
			catchingUp = false
			l.beginLine(at, nth)
		}
		if err := l.copyLine(reader, skip); err != nil {
			return err
		}
	}
}

func (l *logLines) beginLine(at time.Time, nth int) {
	l.last = at
	l.nth = nth
	l.copied = 0
	if at.After(l.newest) {
		l.newest = at
	}
}

// readTime reads the timestamp that begins a line. It returns io.EOF only at a clean end.
func readTime(reader *bufio.Reader) (time.Time, error) {
	word, err := reader.ReadSlice(' ')
	isBroken := err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull)
	if len(word) == 0 || isBroken {
		return time.Time{}, err
	}
	at, err := time.Parse(time.RFC3339Nano+" ", string(word))
	if err != nil {
		return at, errNotALog
	}
	return at, nil
}

// wholeLine, as the number of bytes to skip, leaves out a line of any length.
const wholeLine = -1

// copyLine copies a line as it arrives, but for its first skip bytes.
func (l *logLines) copyLine(reader *bufio.Reader, skip int) error {
	for ended := false; !ended; {
		_, err := reader.Peek(1)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		part, _ := reader.Peek(reader.Buffered())
		if end := bytes.IndexByte(part, '\n'); end >= 0 {
			part = part[:end+1]
			ended = true
		}
		if skip != wholeLine {
			skipped := min(skip, len(part))
			l.write(part[skipped:])
			skip -= skipped
			l.copied += len(part) - skipped
			if ended && skipped < len(part) {
				l.count++
			}
		}
		_, _ = reader.Discard(len(part)) // It is all in the buffer.
	}
	return nil
}

// note adds a line of our own.
func (l *logLines) note(message string) {
	if l.midLine {
		l.write([]byte("\n"))
	}
	l.write([]byte("sheaf: " + message + "\n"))
}

func (l *logLines) write(p []byte) {
	if len(p) > 0 {
		l.midLine = p[len(p)-1] != '\n'
		_, _ = l.to.Write(p) // It never fails.
	}
}
