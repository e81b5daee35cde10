package api

import (
	"bytes"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/common/expfmt"

	"example.com/sheaf/batch/server/internal/app"
)

type metrics struct {
	requests       *prometheus.CounterVec
	latency, steps *prometheus.HistogramVec
	jobs           prometheus.Counter
}

func newMetrics(registry *prometheus.Registry, svc *app.App) *metrics {
	with, buckets := promauto.With(registry), prometheus.ExponentialBuckets(0.001, 2, 16)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "sheaf_in_flight_bytes", Help: "Bytes held by the requests being handled."},
		func() float64 { return float64(svc.InFlightBytes()) })
	return &metrics{
		requests: with.NewCounterVec(prometheus.CounterOpts{Name: "sheaf_http_requests_total", Help: "Requests answered."},
			[]string{"method", "route", "status"}),
		latency: with.NewHistogramVec(prometheus.HistogramOpts{Name: "sheaf_http_request_duration_seconds", Help: "Time to answer a request.", Buckets: buckets},
			[]string{"method", "route"}),
		steps: with.NewHistogramVec(prometheus.HistogramOpts{Name: "sheaf_submit_step_duration_seconds", Help: "Time in each step of a write.", Buckets: buckets},
			[]string{"step"}),
		jobs: with.NewCounter(prometheus.CounterOpts{Name: "sheaf_jobs_accepted_total", Help: "Jobs staged or committed, not counting replays."}),
	}
}

func (m *metrics) observe(c *call, route string, elapsed time.Duration) {
	method := c.r.Method
	if route == "" || c.status == http.StatusMethodNotAllowed {
		// Labels must not come from the caller, who could make any number of them.
		method, route = "other", "other"
	}
	m.requests.WithLabelValues(method, route, strconv.Itoa(c.status)).Inc()
	m.latency.WithLabelValues(method, route).Observe(elapsed.Seconds())
	m.jobs.Add(float64(c.jobs))
	for step, d := range c.steps {
		if d > 0 {
			m.steps.WithLabelValues(app.Step(step).String()).Observe(d.Seconds())
		}
	}
}

func serveMetrics(c *call) error {
	families, err := c.Registry.Gather()
	if err != nil {
		return err
	}
	var text bytes.Buffer
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			return err
		}
	}
	return c.send(http.StatusOK, string(expfmt.NewFormat(expfmt.TypeTextPlain)), text.Bytes())
}
