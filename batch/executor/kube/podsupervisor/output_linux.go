package podsupervisor

import (
	"bytes"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// outputTimeout bounds each wait for a runtime that has stopped taking the container's output.
	outputTimeout = 10 * time.Second

	// A runtime holds output in buffers of its own that the container cannot see, and containerd
	// drops what is in them when the container exits. It stores the log a line at a time. So it is
	// given timePerLine for each recent line, up to the time for all that those buffers can hold.
	timePerLine    = 100 * time.Microsecond
	longestBacklog = 2 * time.Second
)

// output passes the command's output and errors, in the order of their writing, to the container's log.
type output struct {
	// pipe is for the job's processes to write to.
	pipe *os.File
	// passed receives the tally when the last of them has closed it.
	passed chan tally
}

// tally describes the output that has been passed on.
type tally struct {
	lines int64
	// storedBy is when even a slow runtime should have stored it.
	storedBy time.Time
}

func (t *tally) add(lines int, now time.Time) {
	backlog := max(t.storedBy.Sub(now), 0) + time.Duration(lines)*timePerLine
	t.storedBy = now.Add(min(backlog, longestBacklog))
	t.lines += int64(lines)
}

func startOutput() (output, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return output{}, err
	}
	o := output{pipe: writer, passed: make(chan tally, 1)}
	go func() {
		var passed tally
		buffer := make([]byte, 64<<10)
		for {
			n, err := reader.Read(buffer)
			if err != nil {
				o.passed <- passed
				return
			}
			_, _ = os.Stdout.Write(buffer[:n]) // The server will find these lines missing, and say so.
			passed.add(bytes.Count(buffer[:n], []byte("\n")), time.Now())
		}
	}()
	return o, nil
}

// finish waits until the container can exit without the loss of its last lines. It returns the
// number of lines, or 0 if that is not known. The job's processes must have been killed.
func (o output) finish() int64 {
	o.pipe.Close()
	select {
	case passed := <-o.passed:
		backlog := time.Until(passed.storedBy)
		awaitEmptyPipe(os.Stdout)
		time.Sleep(backlog)
		return passed.lines
	case <-time.After(outputTimeout):
		return 0
	}
}

func awaitEmptyPipe(pipe *os.File) {
	deadline := time.Now().Add(outputTimeout)
	for time.Now().Before(deadline) {
		unread, err := unix.IoctlGetInt(int(pipe.Fd()), unix.TIOCINQ)
		if err != nil || unread == 0 {
			return
		}
		time.Sleep(2 * time.Millisecond)
	}
}
