package httpx

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"strings"

	"github.com/klauspost/compress/gzip"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/units"
	"example.com/sheaf/batch/server/internal/app"
)

const (
	// SmallBodyBytes bounds the bodies that hold no jobs.
	SmallBodyBytes = 1 << 20
	// RequestOverheadBytes is the memory that is reserved for every body, however short.
	RequestOverheadBytes = 16 << 10
)

var gzipMagic = []byte{0x1f, 0x8b}

// Body streams the body as it was sent.
func (c *Call) Body() io.Reader { return &c.body }

// BodyBroken reports whether the body stopped arriving before its end.
func (c *Call) BodyBroken() bool { return c.body.broken() }

// DescribeBodyError returns an error for the client if err came from reading Body, and otherwise err.
func (c *Call) DescribeBodyError(err error) error {
	if c.body.broken() && errors.Is(err, c.body.err) {
		return c.readError(err, math.MaxInt64)
	}
	return err
}

// UploadBufferBytes is the most memory that storing Body as a file takes at once.
func (c *Call) UploadBufferBytes() int64 {
	buffered := int64(app.TransferBytes)
	if c.Request.ContentLength >= 0 {
		buffered = min(buffered, c.Request.ContentLength)
	}
	return 2 * buffered // the buffer grows by doubling
}

// ReadBody returns the whole body, decompressed, and reserves the memory that decoding it will take.
// It knows gzip by the body's first bytes, whether or not a header announces it.
func (c *Call) ReadBody(limit int64) ([]byte, error) {
	defer c.Timings.Time(app.StepRead)()
	encoding := c.Request.Header.Get("Content-Encoding")
	switch strings.ToLower(encoding) {
	case "", "identity", "gzip", "x-gzip":
	default:
		return nil, batch.Errorf(batch.CodeBadEncoding,
			"the Content-Encoding %s is not supported; use gzip or none", batch.Quote(encoding))
	}
	declared := c.Request.ContentLength // -1 if it is not known
	if declared > limit {
		return nil, tooLarge(limit)
	}
	if declared == 0 {
		return nil, nil
	}
	expected := max(declared, 0)
	if err := c.reserveForBody(expected); err != nil {
		return nil, err
	}
	source, err := decompress(io.LimitReader(&c.body, limit+1))
	if err != nil {
		return nil, c.readError(err, limit)
	}
	body, err := c.readAll(source, expected, limit)
	if err != nil {
		return nil, err
	}
	return body, c.reserveForBody(decodedSize(body))
}

// reserveForBody waits until the request may have a body of this size in memory.
func (c *Call) reserveForBody(size int64) error {
	return c.Quota.GrowTo(c.ctx, RequestOverheadBytes+size)
}

func decompress(body io.Reader) (io.Reader, error) {
	peeker := bufio.NewReaderSize(body, 16)
	start, _ := peeker.Peek(len(gzipMagic)) // the next read meets the error again
	if !bytes.Equal(start, gzipMagic) {
		return peeker, nil
	}
	return gzip.NewReader(bufio.NewReaderSize(peeker, 32<<10))
}

// readAll is like io.ReadAll, but reserves the memory for each growth of the buffer beforehand.
func (c *Call) readAll(source io.Reader, expected, limit int64) ([]byte, error) {
	body := make([]byte, 0, expected+1)
	for {
		if len(body) == cap(body) {
			size := min(max(4*int64(cap(body)), 64<<10), limit+1)
			if err := c.reserveForBody(size); err != nil {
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
			return nil, c.readError(err, limit)
		}
	}
}

// decodedSize estimates the memory that a JSON body takes once it is decoded. Very short objects
// and list entries take many times their text, so they count for more.
func decodedSize(body []byte) int64 {
	objects := bytes.Count(body, []byte("{"))
	entries := bytes.Count(body, []byte(","))
	return int64(max(len(body), 64*objects+16*entries))
}

func tooLarge(limit int64) error {
	return batch.Errorf(batch.CodeTooLarge,
		"the body is larger than the limit of %d bytes (%s) after decompression; send it in several requests",
		limit, units.FormatBytes(limit))
}

// readError tells the client why its body could not be read.
func (c *Call) readError(err error, limit int64) error {
	received := c.body.received
	switch {
	case errors.Is(c.body.err, os.ErrDeadlineExceeded):
		return batch.Errorf(batch.CodeBodyTimeout,
			"the body stopped arriving, or came too slowly, after %d bytes", received)
	case received > limit:
		return tooLarge(limit)
	case c.body.broken():
		return batch.Errorf(batch.CodeMalformedBody, "the body was cut off after %d bytes", received).Because(err)
	}
	return batch.Errorf(batch.CodeMalformedBody,
		"the body starts as gzip but is damaged or cut off (%v); with curl use --data-binary", err)
}
