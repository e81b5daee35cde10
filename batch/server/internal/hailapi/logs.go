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
)

const pieceBytes = 32 << 10

// stepLog returns what opens a step's log, with the same bytes each time. That of a copy step is why it failed, if it did.
func (c *call) stepLog(step string, a batch.Attempt, spec *batch.Spec) (open func() io.Reader, err error) {
	if step == stepMain && a.Number > 0 {
		log, err := c.App.Log(c.Context(), c.Caller, app.LogQuery{BatchID: c.batchID, JobID: c.jobID, Attempt: a.Number}, nil)
		return func() io.Reader { return log.Reader(c.Context(), 0) }, err
	}
	var text string
	if step == failedCopy(a, spec) {
		text = a.Message + "\n"
	}
	return func() io.Reader { return strings.NewReader(text) }, nil
}

func getStepLog(c *call) error {
	a, spec, err := c.attempt()
	if err != nil {
		return err
	}
	step := c.PathParam("step")
	if !slices.Contains(stepsOf(spec), step) {
		return refusef(http.StatusBadRequest, "unknown container %s; this job has %s", batch.Quote(step), strings.Join(stepsOf(spec), ", "))
	}
	open, err := c.stepLog(step, a, spec)
	if err != nil {
		return err
	}
	// Damage at the start can still be a status, where later it can only cut the reply off.
	log := bufio.NewReaderSize(open(), pieceBytes)
	if _, err := log.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	_, err = log.WriteTo(c.Stream(http.StatusOK, "application/octet-stream"))
	return err
}

// getLogs reads each log twice, to check it and then to send it, so as never to hold a whole one.
func getLogs(c *call) error {
	a, spec, err := c.attempt()
	if err != nil {
		return err
	}
	steps := stepsOf(spec)
	logs := make([]func() io.Reader, len(steps))
	for i, step := range steps {
		logs[i], err = c.stepLog(step, a, spec)
		if err != nil {
			return err
		}
		err = writeEscaped(io.Discard, logs[i](), a.EndedAt == nil)
		if errors.Is(err, errNotText) {
			return refusef(http.StatusBadRequest, "the log for container %s is not valid UTF-8; read its bytes from log/%[1]s", step)
		} else if err != nil {
			return err
		}
	}
	// The writer keeps its first error for Flush.
	reply, separator := bufio.NewWriterSize(c.Stream(http.StatusOK, "application/json"), pieceBytes), "{"
	for i, step := range steps {
		_, _ = reply.WriteString(separator + `"` + step + `":`)
		separator = ","
		if a.Number == 0 {
			_, _ = reply.WriteString("null")
			continue
		}
		_ = reply.WriteByte('"')
		if err := writeEscaped(reply, logs[i](), a.EndedAt == nil); err != nil {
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
	pieces := bufio.NewReaderSize(log, pieceBytes)
	var quoted []byte
	for {
		piece, readErr := pieces.Peek(pieceBytes)
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		if readErr == nil || growing {
			piece = withoutPartialRune(piece)
		}
		var err error
		quoted, err = jsontext.AppendQuote(quoted[:0], piece)
		if err != nil {
			return errNotText
		}
		if _, err := w.Write(quoted[1 : len(quoted)-1]); err != nil || readErr != nil {
			return err
		}
		_, _ = pieces.Discard(len(piece)) // they are in the buffer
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
