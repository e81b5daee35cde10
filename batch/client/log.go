package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

// LogOptions selects a log, and a part of it.
type LogOptions struct {
	// Attempt is 0 for the latest, or, when following a job that waits, for its next.
	Attempt int
	// Instance chooses one of a service's instances, whose runs Attempt then counts.
	Instance *int
	// Follow keeps reading until the attempt ends.
	Follow bool
	// Tail, if it is not 0, leaves out all but this many bytes of what has been written so far.
	Tail int64
}

// Log opens a job's log. If the connection breaks, the reader carries on where it was.
func (c *Client) Log(ctx context.Context, batchID, jobID int64, options LogOptions) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	log := &logReader{
		client: c, ctx: ctx, cancel: cancel, retrier: c.newRetrier(),
		batchID: batchID, jobID: jobID, options: options,
	}
	if err := log.open(); err != nil {
		cancel()
		return nil, err
	}
	return log, nil
}

// logReader reads one attempt's log over as many requests as it takes.
type logReader struct {
	client  *Client
	ctx     context.Context
	cancel  context.CancelFunc
	retrier *retrier

	batchID, jobID int64
	options        LogOptions

	body io.ReadCloser
	// offset is where in the log the next byte of body is.
	offset int64
}

func (l *logReader) request() *request {
	r := get("batches", l.batchID, "jobs", l.jobID, "log").set("attempt", formatNonZero(l.options.Attempt))
	if l.options.Instance != nil {
		r.set("instance", strconv.Itoa(*l.options.Instance))
	}
	switch {
	case l.options.Tail > 0:
		r.header.Set("Range", fmt.Sprintf("bytes=-%d", l.options.Tail))
	case l.options.Follow:
		r.flag("follow", true).set("offset", formatNonZero(l.offset))
	case l.offset > 0:
		r.header.Set("Range", fmt.Sprintf("bytes=%d-", l.offset))
	}
	return r
}

func (l *logReader) open() error {
	reply, err := retry(l.ctx, l.retrier, func() (*http.Response, error) { return l.client.sendOnce(l.ctx, l.request()) })
	if err != nil {
		return err
	}
	// Later requests must ask for the same attempt, since the offset means nothing in another's log.
	l.options.Attempt, _ = strconv.Atoi(reply.Header.Get("Sheaf-Attempt"))
	l.body = reply.Body
	if l.options.Tail <= 0 {
		return nil
	}
	// The header is absent if the tail is the whole log, and the offset then stays 0.
	_, _ = fmt.Sscanf(reply.Header.Get("Content-Range"), "bytes %d-", &l.offset)
	l.options.Tail = 0
	if !l.options.Follow {
		return nil
	}
	// A log is followed from an offset, so this request has served only to find it.
	reply.Body.Close()
	return l.open()
}

func (l *logReader) Read(p []byte) (int, error) {
	for {
		n, err := l.body.Read(p)
		if n > 0 {
			l.offset += int64(n)
			l.retrier.reset()
			return n, nil // If there was an error, it comes again with the next read.
		}
		if err == nil || errors.Is(err, io.EOF) {
			return 0, err
		}
		if err := l.reopen(err); err != nil {
			return 0, err
		}
	}
}

func (l *logReader) reopen(cause error) error {
	l.body.Close()
	if l.options.Follow {
		// The job may have been silent since the last failure, so that time was not spent in retrying.
		l.retrier.failingSince = time.Now()
	}
	if err := l.retrier.wait(l.ctx, transientError{fmt.Errorf("the log was cut off: %w", cause)}); err != nil {
		return err
	}
	return l.open()
}

// Close ends the request, and with it a Read that waits in another goroutine.
func (l *logReader) Close() error {
	l.cancel()
	return nil
}
