package httpx

import (
	"log/slog"
	"net/http"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/app"
)

// log writes the request's one log line. It leaves out the query, the body and the detail of a
// client's error, since each can quote what the caller sent.
func (c *Call) log(err error, elapsed time.Duration) {
	attrs := append(make([]slog.Attr, 0, 16),
		slog.String("id", c.id),
		slog.String("method", c.Request.Method),
		slog.String("path", c.Request.URL.EscapedPath()),
		slog.Int("status", c.status),
		slog.Float64("total_ms", milliseconds(elapsed)))
	if c.Caller != nil {
		attrs = append(attrs, slog.String("user", c.Caller.Name))
	}
	if c.newJobs > 0 {
		attrs = append(attrs, slog.Int64("jobs", c.newJobs))
	}
	for step, took := range c.Timings {
		if took > 0 {
			attrs = append(attrs, slog.Float64(app.Step(step).String()+"_ms", milliseconds(took)))
		}
	}
	level := slog.LevelInfo
	if err != nil {
		code := batch.CodeOf(err)
		attrs = append(attrs, slog.String("code", string(code)))
		if isServerError(c.status, code) {
			level = slog.LevelError
			attrs = append(attrs, slog.String("error", err.Error()))
		}
	}
	c.router.options.Log.LogAttrs(c.ctx, level, "request", attrs...)
}

// isServerError reports whether an operator should look into an error. A drained queue is the
// operator's own doing. Damaged data counts even if it was met after the status had been sent.
func isServerError(status int, code batch.Code) bool {
	return code == batch.CodeDamaged || (status >= http.StatusInternalServerError && code != batch.CodeDrained)
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
