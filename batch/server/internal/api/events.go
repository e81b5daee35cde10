package api

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"example.com/sheaf/batch"
)

// heartbeat is how often a stream checks that its caller may still read it, and shows proxies that it lives.
const heartbeat = 15 * time.Second

// patience returns a channel that closes after a wait, or at shutdown. It is nil for no wait.
func (c *call) patience(wait time.Duration) (until <-chan struct{}, stop func()) {
	if wait <= 0 {
		return nil, func() {}
	}
	waiting, stop := context.WithTimeout(c.Stopping, wait)
	return waiting.Done(), stop
}

// stream calls next with a heartbeat's patience until it reports the end, the caller loses the
// right to read, or the server stops.
func (c *call) stream(next func(until <-chan struct{}) (done bool, err error)) (err error) {
	for checked := time.Now(); c.Stopping.Err() == nil; {
		until, stop := c.patience(heartbeat)
		done, err := next(until)
		stop()
		if done || err != nil {
			return err
		}
		if time.Since(checked) >= heartbeat {
			caller, err := c.service.Refresh(c.ctx, c.caller)
			if err != nil {
				return err
			}
			c.caller, checked = caller, time.Now()
		}
	}
	return batch.Errorf(batch.CodeUnavailable, "the server is shutting down")
}

func getEvents(c *call) error {
	p := c.params()
	batchID, wait := p.batchID(), p.wait()
	page := batch.Page{Limit: int(p.optional("limit", maxPageSize, maxPageSize))}
	// EventSource sends the header when it reconnects, with the URL that it began with.
	for _, after := range []string{c.query.Get("after"), c.r.Header.Get("Last-Event-ID")} {
		if after != "" && after != "0" {
			page.After = p.number("the serial to go on after", after, math.MaxInt64)
		}
	}
	if p.err != nil {
		return p.err
	}
	if strings.Contains(c.r.Header.Get("Accept"), "text/event-stream") {
		return streamEvents(c, batchID, page)
	}
	until, stop := c.patience(wait)
	defer stop()
	return c.ok(c.service.Events(c.ctx, c.caller, batchID, page, until))
}

func streamEvents(c *call, batchID int64, page batch.Page) error {
	err := c.stream(func(until <-chan struct{}) (bool, error) {
		if c.status == 0 {
			until = nil // the client should not have to wait for the headers
		}
		found, err := c.service.Events(c.ctx, c.caller, batchID, page, until)
		if err != nil {
			return false, err
		}
		page.After = found.LastSerial
		if c.status == 0 {
			c.w.Header().Set("Content-Type", "text/event-stream")
			c.w.Header().Set("X-Accel-Buffering", "no")
			c.writeHeader(http.StatusOK)
		}
		var text []byte
		for _, event := range found.Events {
			data, err := json.Marshal(event)
			if err != nil {
				return false, err
			}
			text = fmt.Appendf(text, "id: %d\ndata: %s\n\n", event.Serial, data)
		}
		if len(text) == 0 {
			text = []byte(":\n\n")
		}
		_, err = c.Write(text)
		return err != nil || c.r.Method == http.MethodHead, nil
	})
	if c.status != 0 {
		return nil // a stream of events may end at any time; its client resumes and is told what is wrong
	}
	return err
}

func getTrail(c *call) error {
	p := c.params()
	batchID, page := p.batchID(), p.page()
	if p.err != nil {
		return p.err
	}
	return c.ok(c.service.Trail(c.ctx, c.caller, batchID, page))
}
