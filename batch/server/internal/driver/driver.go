// Package driver starts ready jobs on an executor and records how they end. Every server may run
// one, and the one that holds the lease leads.
package driver

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/schedule"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/batch/server/internal/capacityplan"
	"example.com/sheaf/db"
)

// Config is a driver's settings. docs/operating.md explains each.
type Config struct {
	Pools sizing.Pools
	// Lease is how long a leader may be silent before another takes over.
	Lease time.Duration
	// Backoff is the pause before a job's first retry. It doubles with each, up to MaxBackoff.
	Backoff, MaxBackoff time.Duration
	// Poll is how soon the driver sees what other servers wrote, and retries that have fallen due.
	Poll time.Duration
	// StopTimeout bounds the wait, at shutdown, for attempts to stop and be recorded.
	StopTimeout time.Duration
	// DeadlockAfter is how long services may keep a batch's own jobs from starting before it fails.
	DeadlockAfter time.Duration
	// PlanInterval is how often the driver works out how many workers the queue needs.
	PlanInterval time.Duration
}

// DefaultConfig is the settings of a server with no config file.
func DefaultConfig() Config {
	return Config{Pools: sizing.DefaultPools(), Lease: 15 * time.Second, Backoff: time.Second, MaxBackoff: 5 * time.Minute,
		Poll: 100 * time.Millisecond, StopTimeout: time.Minute, DeadlockAfter: time.Minute, PlanInterval: capacityplan.DefaultInterval}
}

// Driver runs jobs while it leads.
type Driver struct {
	db       *db.DB
	service  *attemptio.Store
	executor executor.Executor
	info     executor.Info
	// machine is nil on a cluster.
	machine *sizing.Machine
	config  Config
	retries schedule.RetryPolicy
	log     *slog.Logger
	planner *capacityplan.Planner

	leading, running prometheus.Gauge
	attempts         *prometheus.CounterVec
}

// New returns a driver that does nothing until Run. registry may be nil.
func New(database *db.DB, svc *attemptio.Store, exec executor.Executor, config Config, log *slog.Logger, registry prometheus.Registerer) *Driver {
	with := promauto.With(registry)
	return &Driver{
		db: database, service: svc, executor: exec, info: exec.Info(), machine: exec.Info().Machine(),
		config: config, log: log, planner: capacityplan.New(database, config.Pools, config.PlanInterval, log, registry),
		retries:  schedule.RetryPolicy{Backoff: config.Backoff, MaxBackoff: config.MaxBackoff, Pools: config.Pools, Machine: exec.Info().Machine()},
		leading:  with.NewGauge(prometheus.GaugeOpts{Name: "sheaf_driver_leading", Help: "1 while this server is the driver."}),
		running:  with.NewGauge(prometheus.GaugeOpts{Name: "sheaf_attempts_running", Help: "Attempts that this server is running."}),
		attempts: with.NewCounterVec(prometheus.CounterOpts{Name: "sheaf_attempts_ended_total", Help: "Attempts that ended on this server."}, []string{"state"}),
	}
}

// Run leads whenever it can, until ctx ends. It then stops its attempts, which are retried as lost,
// or on a cluster leaves them to the next leader.
func (d *Driver) Run(ctx context.Context) {
	for justStarted := true; ; justStarted = false {
		l := d.awaitLease(ctx, justStarted)
		if l == nil {
			return
		}
		d.log.Info("this server is now the driver", "epoch", l.epoch)
		d.leading.Set(1)
		d.newTerm(l).lead(ctx)
		d.leading.Set(0)
		d.running.Set(0)
	}
}

// pause returns false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
