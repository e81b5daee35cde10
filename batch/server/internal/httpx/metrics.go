package httpx

import (
	"bytes"
	"net/http"
	"strconv"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/common/expfmt"

	"example.com/sheaf/batch/server/internal/app"
)

type metrics struct {
	requests *prometheus.CounterVec
	latency  *prometheus.HistogramVec
	steps    *prometheus.HistogramVec
	jobs     prometheus.Counter
}

func newMetrics(registry *prometheus.Registry, application *app.App) *metrics {
	factory := promauto.With(registry)
	buckets := prometheus.ExponentialBuckets(0.001, 2, 16)
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "sheaf_in_flight_bytes",
		Help: "Bytes held by the requests being handled.",
	}, func() float64 { return float64(application.InFlightBytes()) })
	return &metrics{
		requests: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "sheaf_http_requests_total",
			Help: "Requests answered.",
		}, []string{"method", "route", "status"}),
		latency: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "sheaf_http_request_duration_seconds",
			Help:    "Time to answer a request.",
			Buckets: buckets,
		}, []string{"method", "route"}),
		steps: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "sheaf_submit_step_duration_seconds",
			Help:    "Time in each step of a write.",
			Buckets: buckets,
		}, []string{"step"}),
		jobs: factory.NewCounter(prometheus.CounterOpts{
			Name: "sheaf_jobs_accepted_total",
			Help: "Jobs staged or committed, not counting replays.",
		}),
	}
}

func (m *metrics) observe(c *Call, elapsed time.Duration) {
	method := c.Request.Method
	route := chi.RouteContext(c.ctx).RoutePattern()
	if route == "" || c.status == http.StatusMethodNotAllowed {
		// Labels must not come from the caller, who could make any number of them.
		method = "other"
		route = "other"
	}
	m.requests.WithLabelValues(method, route, strconv.Itoa(c.status)).Inc()
	m.latency.WithLabelValues(method, route).Observe(elapsed.Seconds())
	m.jobs.Add(float64(c.newJobs))
	for step, took := range c.Timings {
		if took > 0 {
			m.steps.WithLabelValues(app.Step(step).String()).Observe(took.Seconds())
		}
	}
}

// SendMetrics replies with all of the server's metrics, in the text format of Prometheus.
func (c *Call) SendMetrics() error {
	families, err := c.router.options.Registry.Gather()
	if err != nil {
		return err
	}
	var text bytes.Buffer
	for _, family := range families {
		_, err := expfmt.MetricFamilyToText(&text, family)
		if err != nil {
			return err
		}
	}
	return c.Send(http.StatusOK, string(expfmt.NewFormat(expfmt.TypeTextPlain)), text.Bytes())
}
