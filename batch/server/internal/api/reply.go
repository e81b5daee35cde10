package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/app"
)

// statusClientGone is logged for a request whose client left before the reply. Nobody receives it.
const statusClientGone = 499

func (c *call) writeHeader(status int) {
	c.status = status
	var timing []byte
	for step, d := range c.steps {
		if d > 0 {
			timing = fmt.Appendf(timing, "%s;dur=%.3f, ", app.Step(step), milliseconds(d))
		}
	}
	header := c.w.Header()
	header.Set("Server-Timing", string(fmt.Appendf(timing, "total;dur=%.3f", milliseconds(time.Since(c.start)))))
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	if c.body.unfinished() {
		// Otherwise net/http would wait for the rest of the body before it sends the reply.
		header.Set("Connection", "close")
		_ = c.body.control.EnableFullDuplex()
	}
	c.w.WriteHeader(status)
}

// send writes a whole reply.
func (c *call) send(status int, contentType string, body []byte) error {
	c.w.Header().Set("Content-Type", contentType)
	c.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	c.writeHeader(status)
	_, _ = c.Write(body) // an error is the client's loss, and the request's work stands
	return nil
}

// Write sends a part of the reply's body, giving up on a client that stops reading.
func (c *call) Write(body []byte) (written int, err error) {
	for piece := range slices.Chunk(body, minBytesPerTimeout) {
		_ = c.body.control.SetWriteDeadline(time.Now().Add(c.BodyTimeout))
		n, err := c.w.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	// A stream may now be silent for long, and over HTTP/2 a deadline that passes ends it.
	if c.w.Header().Get("Content-Length") == "" {
		err = c.body.control.Flush()
		_ = c.body.control.SetWriteDeadline(time.Time{})
	}
	return written, err
}

func (c *call) encode(status int, contentType string, body any) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // so that a spec reads back as it was sent
	if err := encoder.Encode(body); err != nil {
		return err
	}
	return c.send(status, contentType, text.Bytes())
}

func (c *call) json(status int, body any) error { return c.encode(status, "application/json", body) }

// ok replies 200 with the result of a service call.
func (c *call) ok(body any, err error) error {
	if err != nil {
		return err
	}
	return c.json(http.StatusOK, body)
}

func (c *call) markReplayed(replayed bool) {
	if replayed {
		c.w.Header().Set("Idempotent-Replayed", "true")
	}
}

// answer replies with the result of a write.
func answer[T any](c *call, status int, reply app.Reply[T], err error) error {
	if err != nil {
		return err
	}
	c.markReplayed(reply.Replayed)
	if reply.DryRun != nil {
		return c.json(http.StatusOK, reply.DryRun)
	}
	return c.json(status, reply.Body)
}

// problem is an RFC 9457 body.
type problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	*batch.Error
	RequestID string `json:"request_id"`
}

func (c *call) problem(err error) {
	e, ok := errors.AsType[*batch.Error](err)
	if !ok {
		e = batch.Errorf(batch.CodeInternal, "something went wrong in the server; its log has the cause under this request's id")
	}
	status := e.Code.Status()
	if e.Code == batch.CodeDrained {
		c.w.Header().Set("Retry-After", "30")
	} else if e.Code.Retryable() {
		c.w.Header().Set("Retry-After", "1")
	}
	if status == http.StatusUnauthorized {
		c.w.Header().Set("WWW-Authenticate", `Bearer realm="sheaf"`)
	}
	_ = c.encode(status, "application/problem+json", problem{"about:blank", http.StatusText(status), status, e, c.id})
	if e.Code == batch.CodeUnavailable && c.ctx.Err() != nil {
		c.status = statusClientGone
	}
}
