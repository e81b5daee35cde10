package hailapi

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/app"
	"example.com/sheaf/batch/server/internal/httpx"
)

const chunkBytes = 32 << 10

// stepLog returns a function that opens a step's log, with the same bytes each time. The log of a
// copy step says why it failed, and is empty if it did not.
func (c *call) stepLog(step string, attempt batch.Attempt, spec *batch.Spec) (open func() io.Reader, err error) {
	if step == stepMain && attempt.Number > 0 {
		q := app.LogQuery{BatchID: c.batchID, JobID: c.jobID, Attempt: attempt.Number}
		log, err := c.App.Log(c.Context(), c.Caller, q, nil)
		return func() io.Reader { return log.Reader(c.Context(), 0) }, err
	}
	var text string
	if step == failedCopy(attempt, spec) {
		text = attempt.Message + "\n"
	}
	return func() io.Reader { return strings.NewReader(text) }, nil
}

func getStepLog(c *call) error {
	attempt, spec, err := c.attempt()
	if err != nil {
		return err
	}
	step := c.PathParam("step")
	if !slices.Contains(stepsOf(spec), step) {
		return errorf(http.StatusBadRequest, "unknown container %s; this job has %s",
			batch.Quote(step), strings.Join(stepsOf(spec), ", "))
	}
	open, err := c.stepLog(step, attempt, spec)
	if err != nil {
		return err
	}
	log, err := httpx.Prefetch(open(), chunkBytes)
	if err != nil {
		return err
	}
	_, err = log.WriteTo(c.Stream(http.StatusOK, "application/octet-stream"))
	return err
}

// getLogs replies with a JSON object of each step's log. So as never to hold a whole log in memory,
// it reads each twice: first to check that it is text, and then to send it.
func getLogs(c *call) error {
	attempt, spec, err := c.attempt()
	if err != nil {
		return err
	}
	growing := attempt.EndedAt == nil
	steps := stepsOf(spec)
	openLog := make([]func() io.Reader, len(steps))
	for i, step := range steps {
		openLog[i], err = c.stepLog(step, attempt, spec)
		if err != nil {
			return err
		}
		err = writeEscaped(io.Discard, openLog[i](), growing)
		if errors.Is(err, errNotText) {
			return errorf(http.StatusBadRequest,
				"the log for container %s is not valid UTF-8; read its bytes from log/%[1]s", step)
		}
		if err != nil {
			return err
		}
	}

	// The writer keeps its first error for Flush.
	reply := bufio.NewWriterSize(c.Stream(http.StatusOK, "application/json"), chunkBytes)
	_ = reply.WriteByte('{')
	for i, step := range steps {
		if i > 0 {
			_ = reply.WriteByte(',')
		}
		_, _ = reply.WriteString(`"` + step + `":`)
		if attempt.Number == 0 {
			_, _ = reply.WriteString("null")
			continue
		}
		_ = reply.WriteByte('"')
		if err := writeEscaped(reply, openLog[i](), growing); err != nil {
			return err
		}
		_ = reply.WriteByte('"')
	}
	_ = reply.WriteByte('}')
	return reply.Flush()
}

var errNotText = errors.New("not UTF-8")

// writeEscaped writes a log as the inside of a JSON string. A log that is growing may end in a
// part of a character, which is left out.
func writeEscaped(w io.Writer, log io.Reader, growing bool) error {
	chunks := bufio.NewReaderSize(log, chunkBytes)
	var quoted []byte
	for {
		chunk, readErr := chunks.Peek(chunkBytes)
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		if readErr == nil || growing {
			chunk = withoutPartialRune(chunk)
		}
		var err error
		quoted, err = jsontext.AppendQuote(quoted[:0], chunk)
		if err != nil {
			return errNotText
		}
		_, err = w.Write(quoted[1 : len(quoted)-1])
		if err != nil || readErr != nil {
			return err
		}
		_, _ = chunks.Discard(len(chunk)) // they are in the buffer
	}
}

func withoutPartialRune(text []byte) []byte {
	for start := len(text) - 1; start >= max(0, len(text)-utf8.UTFMax); start-- {
		if utf8.RuneStart(text[start]) && !utf8.FullRune(text[start:]) {
			return text[:start]
		}
	}
	return text
}
