package api

import (
	"io"
	"math"
	"net/http"
	"strconv"

	"example.com/sheaf/batch/server/internal/app"
)

func logHeaders(log app.Log) map[string]string {
	return map[string]string{"Content-Type": "text/plain; charset=utf-8", "Sheaf-Attempt": strconv.Itoa(log.Attempt)}
}

// instance returns the number of a service's instance, which starts at 0, or nil if none is named.
func (p *params) instance() *int {
	text := p.query.Get("instance")
	switch text {
	case "":
		return nil
	case "0":
		return new(0)
	}
	return new(int(p.number("instance", text, math.MaxInt16)))
}

func getLog(c *call) error {
	p := c.params()
	q := app.LogQuery{
		BatchID:  p.batchID(),
		JobID:    p.jobID(),
		Attempt:  int(p.optionalNumber("attempt", 0, math.MaxInt32)),
		Instance: p.instance(),
	}
	follow := p.flag("follow") && c.Request.Method != http.MethodHead
	offset := c.query.Get("offset")
	if offset != "" && !follow {
		p.failf("offset goes with follow=true; without it, use a Range header")
	} else if offset != "0" {
		q.From = p.optionalNumber("offset", 0, math.MaxInt64)
	}
	if p.err != nil {
		return p.err
	}
	if follow {
		return followLog(c, q)
	}
	log, err := c.App.Log(c.Context(), c.Caller, q, nil)
	if err != nil {
		return err
	}
	return c.sendContent(log.Content, logHeaders(log))
}

// followLog streams one attempt's log to its end, waiting for the attempt to begin if need be.
func followLog(c *call, q app.LogQuery) error {
	return c.stream(func(until <-chan struct{}) (done bool, _ error) {
		if !c.Started() {
			// The client should not have to wait for the headers.
			now := make(chan struct{})
			close(now)
			until = now
		}
		log, err := c.App.Log(c.Context(), c.Caller, q, until)
		if err != nil {
			return false, err
		}
		q.Attempt = log.Attempt // stay with this attempt, even if another begins
		if !c.Started() {
			c.disableProxyBuffering()
			c.beginContent(http.StatusOK, logHeaders(log))
		}
		n, copyErr := io.Copy(c, log.Reader(c.Context(), q.From))
		q.From += n
		// The headers must go out even if there was nothing to copy, or the copy failed.
		err = c.Flush()
		if copyErr != nil {
			return false, copyErr
		}
		return !log.Growing, err
	})
}
