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
// A place in the log is a line's time, since offsets change when the node rotates the file. The
// times of stdout and stderr are not quite in order, and several lines may share one.
type logLines struct {
	to io.Writer
	// The last line that was begun is the nth in a row with the time last, and has had copied bytes.
	last   time.Time
	nth    int
	copied int
	// newest is the latest time of any line so far.
	newest  time.Time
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
	catchingUp := l.nth > 0
	var previous time.Time
	for nth := 0; ; {
		at, err := readTime(reader)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		nth++
		if !at.Equal(previous) {
			previous, nth = at, 1
		}
		var done int
		switch {
		case catchingUp && at.Equal(l.last) && nth == l.nth:
			catchingUp, done = false, l.copied
		case catchingUp && !at.After(l.newest):
			done = -1
		default:
			if catchingUp {
				// The stream should have repeated the last line that was copied.
				l.note("lines may be missing here, because the node rotated the log")
			}
			catchingUp, l.last, l.nth, l.copied = false, at, nth, 0
			if at.After(l.newest) {
				l.newest = at
			}
		}
		if err := l.copyLine(reader, done); err != nil {
			return err
		}
	}
}

// readTime returns io.EOF only at a clean end.
func readTime(reader *bufio.Reader) (time.Time, error) {
	word, err := reader.ReadSlice(' ')
	if len(word) == 0 || err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return time.Time{}, err
	}
	at, bad := time.Parse(time.RFC3339Nano+" ", string(word))
	if bad != nil {
		return at, errNotALog
	}
	return at, nil
}

// copyLine copies a line as it arrives, but for its first done bytes, or none of it if done is -1.
func (l *logLines) copyLine(reader *bufio.Reader, done int) error {
	for whole := false; !whole; {
		if _, err := reader.Peek(1); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		part, _ := reader.Peek(reader.Buffered())
		if end := bytes.IndexByte(part, '\n'); end >= 0 {
			part, whole = part[:end+1], true
		}
		if done >= 0 {
			skipped := min(done, len(part))
			l.write(part[skipped:])
			done, l.copied = done-skipped, l.copied+len(part)-skipped
			if whole && skipped < len(part) {
				l.count++
			}
		}
		_, _ = reader.Discard(len(part)) // it is all in the buffer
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
		_, _ = l.to.Write(p) // it never fails
	}
}
