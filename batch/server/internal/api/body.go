package api

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/server/internal/app"
)

const (
	// minBytesPerTimeout is the slowest that a client may be on average: 16 KiB/s by default.
	minBytesPerTimeout = 160 << 10
	// smallBodyBytes bounds the bodies that hold no jobs.
	smallBodyBytes = 1 << 20
	// requestOverhead is held for every body, however short.
	requestOverhead = 16 << 10
)

// pacedBody reads a request's body, and fails when the client pauses too long or only trickles.
type pacedBody struct {
	source   io.Reader
	control  *http.ResponseController
	timeout  time.Duration
	declared int64

	started  time.Time
	received int64
	err      error
}

func (b *pacedBody) begin(w http.ResponseWriter, r *http.Request, timeout time.Duration) {
	*b = pacedBody{source: r.Body, control: http.NewResponseController(w), timeout: timeout, declared: r.ContentLength}
	// A deadline stays on the connection from one request to the next.
	_ = b.control.SetWriteDeadline(time.Time{})
	if b.declared == 0 {
		b.err = io.EOF
	}
}

func (b *pacedBody) unfinished() bool { return !errors.Is(b.err, io.EOF) }

// broken reports whether the body stopped arriving before its end.
func (b *pacedBody) broken() bool { return b.err != nil && b.unfinished() }

func (b *pacedBody) Read(p []byte) (n int, _ error) {
	if b.err != nil {
		return 0, b.err
	}
	now := time.Now()
	if b.started.IsZero() {
		b.started = now
	}
	earned := time.Duration(float64(b.timeout) * (1 + float64(b.received)/minBytesPerTimeout))
	_ = b.control.SetReadDeadline(now.Add(min(b.timeout, earned-now.Sub(b.started))))
	n, b.err = b.source.Read(p)
	b.received += int64(n)
	if !b.unfinished() {
		_ = b.control.SetReadDeadline(time.Time{})
	}
	return n, b.err
}

// drain reads and drops what is left of a body after its reply. Most clients write all of a body
// before they read, and would see a reset connection in place of the reply.
func (c *call) drain() {
	if !c.body.unfinished() {
		return
	}
	most := int64(smallBodyBytes)
	if c.caller != nil {
		most = 4 * c.service.Limits().RequestBytes
	}
	awaitsContinue := c.body.started.IsZero() && c.r.Header.Get("Expect") != ""
	if c.body.control.Flush() == nil && !awaitsContinue && c.body.declared <= most {
		_, _ = io.CopyN(io.Discard, &c.body, most)
	}
	if c.body.unfinished() {
		_ = c.body.control.SetReadDeadline(time.Now()) // net/http must not wait for it either
	}
}

// readBody returns the body, decompressed. The body decides: gzip is known by its first bytes.
func (c *call) readBody(limit int64) ([]byte, error) {
	defer c.steps.Time(app.StepRead)()
	switch encoding := c.r.Header.Get("Content-Encoding"); strings.ToLower(encoding) {
	case "", "identity", "gzip", "x-gzip":
	default:
		return nil, batch.Errorf(batch.CodeBadEncoding, "the Content-Encoding %s is not supported; use gzip or none", batch.Quote(encoding))
	}
	if c.body.declared > limit {
		return nil, tooLarge(limit)
	}
	if c.body.declared == 0 {
		return nil, nil
	}
	expected := max(c.body.declared, 0)
	if err := c.hold.Cover(c.ctx, requestOverhead+expected); err != nil {
		return nil, err
	}
	wire := bufio.NewReaderSize(io.LimitReader(&c.body, limit+1), 16)
	var source io.Reader = wire
	if magic, _ := wire.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(bufio.NewReaderSize(wire, 32<<10))
		if err != nil {
			return nil, c.unreadable(err, limit)
		}
		source = unzipped
	}
	body, err := c.readAll(source, expected, limit)
	if err != nil {
		return nil, err
	}
	return body, c.hold.Cover(c.ctx, requestOverhead+decodedWeight(body))
}

// readAll covers each growth of the buffer before it allocates it.
func (c *call) readAll(source io.Reader, expected, limit int64) ([]byte, error) {
	body := make([]byte, 0, expected+1)
	for {
		if len(body) == cap(body) {
			size := min(max(4*int64(cap(body)), 64<<10), limit+1)
			if err := c.hold.Cover(c.ctx, requestOverhead+size); err != nil {
				return nil, err
			}
			body = append(make([]byte, 0, size), body...)
		}
		n, err := source.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case int64(len(body)) > limit:
			return nil, tooLarge(limit)
		case errors.Is(err, io.EOF):
			return body, nil
		case err != nil:
			return nil, c.unreadable(err, limit)
		}
	}
}

// decodedWeight is what a body is charged once it is read. Very short objects and list entries
// take many times their text when decoded, so they count for more.
func decodedWeight(body []byte) int64 {
	return int64(max(len(body), 64*bytes.Count(body, []byte("{"))+16*bytes.Count(body, []byte(","))))
}

func tooLarge(limit int64) error {
	return batch.Errorf(batch.CodeTooLarge, "the body is larger than the limit of %d bytes (%s) after decompression; send it in several requests", limit, batch.FormatBytes(limit))
}

func (c *call) unreadable(err error, limit int64) error {
	switch {
	case errors.Is(c.body.err, os.ErrDeadlineExceeded):
		return batch.Errorf(batch.CodeBodyTimeout, "the body stopped arriving, or came too slowly, after %d bytes", c.body.received)
	case c.body.received > limit:
		return tooLarge(limit)
	case c.body.broken():
		return batch.Errorf(batch.CodeMalformedBody, "the body was cut off after %d bytes", c.body.received).Because(err)
	}
	return batch.Errorf(batch.CodeMalformedBody, "the body starts as gzip but is damaged or cut off (%v); with curl use --data-binary", err)
}

// readObject reads and checks a body that holds no jobs.
func readObject[T any](c *call) (object T, err error) {
	body, err := c.readBody(smallBodyBytes)
	if err == nil {
		err = decode.Object(body, &object)
	}
	return object, err
}
