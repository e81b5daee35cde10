package cli

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
)

const (
	tailLines = 10
	// A longer line is shown by this much of its start and of its end.
	tailLineEndBytes = 1000
	// firstTailBytes is enough for most logs. Each further try reads tailGrowth times as much.
	firstTailBytes = 16 << 10
	tailGrowth     = 16
)

// showTail prints the last lines of a job's log, indented and cleaned.
func (s *session) showTail(to io.Writer, job batch.Job) error {
	lines, err := lastLines(func(size int64) (io.ReadCloser, error) {
		return s.client.Log(s.ctx, job.BatchID, job.JobID, client.LogOptions{Tail: size})
	})
	for _, line := range lines {
		fmt.Fprintln(to, "  | "+escape(line, "\t"))
	}
	return err
}

// lastLines reads ever more of a log's end until it has enough lines, since one progress bar can
// take megabytes. openEnd opens the last size bytes.
func lastLines(openEnd func(size int64) (io.ReadCloser, error)) ([]string, error) {
	for size := int64(firstTailBytes); ; size *= tailGrowth {
		log, err := openEnd(size)
		if err != nil {
			return nil, err
		}
		var t tail
		read, err := io.Copy(&t, log)
		log.Close()
		if err != nil {
			return nil, err
		}
		t.endLine()
		// Unless the whole log was read, its first line may be only the end of one.
		if read < size || len(t.lines) > tailLines {
			return t.lines[max(0, len(t.lines)-tailLines):], nil
		}
	}
}

// tail keeps the last lines that are written to it, each in the last state in which it was drawn.
// Its memory does not grow with the text.
type tail struct {
	// lines has at most one more than tailLines.
	lines []string
	// blanks counts the empty lines after lines, which are shown only if text follows them.
	blanks int
	// movedUp is set if the last of lines moved the cursor up, as bars that are stacked do.
	movedUp bool

	// state is the last text of the current line that a carriage return ended, and that was not blank.
	state string
	// start and end hold the text since then. isCut is set if some was dropped between them.
	start, end []byte
	isCut      bool
}

func (t *tail) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		at := bytes.IndexAny(rest, "\r\n")
		if at < 0 {
			t.add(rest)
			break
		}
		t.add(rest[:at])
		if rest[at] == '\n' {
			t.endLine()
		} else {
			t.endState()
		}
		rest = rest[at+1:]
	}
	return len(p), nil
}

func (t *tail) add(text []byte) {
	room := min(len(text), tailLineEndBytes-len(t.start))
	t.start = append(t.start, text[:room]...)
	t.end = append(t.end, text[room:]...)
	if extra := len(t.end) - tailLineEndBytes; extra > 0 {
		t.end = append(t.end[:0], t.end[extra:]...)
		t.isCut = true
	}
}

var (
	// invisible matches the text with which a program wipes a line.
	invisible = regexp.MustCompile(`^(\s|\x1b\[[\d;?]*[A-Za-z])*$`)
	cursorUp  = regexp.MustCompile(`\x1b\[\d*A`)
)

// endState keeps the earlier state if the new one is blank, so that neither the CR of a CRLF nor the
// wiping of a line hides what it said.
func (t *tail) endState() {
	text := string(t.start) + string(t.end)
	if t.isCut {
		text = strings.ToValidUTF8(string(t.start)+" … "+string(t.end), "")
	}
	if !invisible.MatchString(text) {
		t.state = text
	}
	t.start = t.start[:0]
	t.end = t.end[:0]
	t.isCut = false
}

func (t *tail) endLine() {
	t.endState()
	line := t.state
	t.state = ""
	if line == "" {
		t.blanks++
		return
	}
	movesUp := cursorUp.MatchString(line)
	if movesUp && t.movedUp {
		t.lines = t.lines[:len(t.lines)-1]
	} else {
		t.lines = append(t.lines, make([]string, min(t.blanks, tailLines))...)
	}
	t.lines = append(t.lines, cursorUp.ReplaceAllString(line, ""))
	t.lines = t.lines[max(0, len(t.lines)-tailLines-1):]
	t.blanks = 0
	t.movedUp = movesUp
}
