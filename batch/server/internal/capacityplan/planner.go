// Package capacityplan works out, again and again, how many workers each pool needs, and stores the
// runtimes that it goes by. The arithmetic is in rules/capacity, and this package reads its inputs
// and publishes its results. The driver runs it, and app shows users the stored capacity plan.
package capacityplan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/capacity"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/db"
)

// DefaultInterval is the time between two cycles on a server with no config file.
const DefaultInterval = 10 * time.Second

const (
	// cycleTimeout keeps a query that hangs from holding up the next cycle.
	cycleTimeout = time.Minute
	// lastFlushTimeout bounds the storing of runtimes when the server stops leading.
	lastFlushTimeout = 3 * time.Second
	pruneInterval    = time.Hour
)

// IsStale reports whether a capacity plan is older than it can be while a planner is at work.
func IsStale(age, interval time.Duration) bool { return age > cycleTimeout+3*interval }

// Planner plans the capacity of a server's pools.
type Planner struct {
	db       *db.DB
	pools    sizing.Pools
	interval time.Duration
	log      *slog.Logger
	observed observed

	workers, needed *prometheus.GaugeVec
	failures        prometheus.Counter
}

// New returns a server's one planner. registry may be nil.
func New(
	database *db.DB, pools sizing.Pools, interval time.Duration, log *slog.Logger, registry prometheus.Registerer,
) *Planner {
	metrics := promauto.With(registry)
	byPool := func(name, help string) *prometheus.GaugeVec {
		return metrics.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"pool"})
	}
	return &Planner{
		db:       database,
		pools:    pools,
		interval: cmp.Or(interval, DefaultInterval),
		log:      log,
		workers:  byPool("sheaf_pool_workers", "Workers that the pool should have. Only the driver reports it."),
		needed: byPool("sheaf_pool_workers_needed",
			"Workers that the pool's jobs need, before inertia, compensation and the bounds."),
		failures: metrics.NewCounter(prometheus.CounterOpts{
			Name: "sheaf_plan_failures_total",
			Help: "Cycles of capacity planning that met an error.",
		}),
	}
}

// Observe takes note of an ended attempt, in memory. It is safe for concurrent use.
func (p *Planner) Observe(projectID int64, name string, ran time.Duration) {
	p.observed.add(projectID, capacity.NameOf(name), capacity.Runs{Count: 1, Millis: max(0, ran.Milliseconds())})
}

// WorkerCounter tells how many workers a pool has now, if that is known.
type WorkerCounter func(pool string) (workers int64, known bool)

// plannerRun is the state of one call of Run.
type plannerRun struct {
	*Planner
	countWorkers WorkerCounter
	publish      func(workers map[string]int64)
	// last is what the previous cycle wants the next to remember.
	last     capacity.ScalerState
	prunedAt time.Time
}

// Run plans at once and then at every interval, until ctx ends. It is for the server that leads.
// countWorkers may be nil. publish takes the workers that each cycle plans, by pool.
func (p *Planner) Run(ctx context.Context, countWorkers WorkerCounter, publish func(workers map[string]int64)) {
	run := &plannerRun{Planner: p, countWorkers: countWorkers, publish: publish}
	ticker := time.NewTicker(p.interval)
	defer ticker.Stop()
	for _, pool := range p.pools {
		p.workers.WithLabelValues(pool.Name).Set(float64(pool.Scaling.MinWorkers))
		p.needed.WithLabelValues(pool.Name).Set(0)
	}
	for ctx.Err() == nil {
		err := run.cycle(ctx)
		if err != nil && ctx.Err() == nil {
			p.failures.Inc()
			p.log.Error("capacity planning failed, and will be tried again", "error", err)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
	p.workers.Reset()
	p.needed.Reset()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastFlushTimeout)
	defer cancel()
	if err := p.flush(ctx); err != nil {
		p.log.Warn("the latest runtimes were not stored", "error", err)
	}
}

// cycle does each of its steps even if an earlier one fails.
func (r *plannerRun) cycle(ctx context.Context) (err error) {
	defer func() {
		cause := recover()
		if cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, cycleTimeout)
	defer cancel()
	flushErr := r.flush(ctx)
	planErr := r.planWorkers(ctx)
	pruneErr := r.prune(ctx)
	return errors.Join(flushErr, planErr, pruneErr)
}

func (r *plannerRun) planWorkers(ctx context.Context) error {
	inputs, err := r.readInputs(ctx)
	if err != nil {
		return err
	}
	result := batch.Capacity{PlannedAt: new(r.db.Now().UTC().Truncate(time.Millisecond))}
	result.Pools, r.last = inputs.CapacityPlan()
	workers := map[string]int64{}
	for _, pool := range result.Pools {
		workers[pool.Pool] = pool.Workers
		r.workers.WithLabelValues(pool.Pool).Set(float64(pool.Workers))
		r.needed.WithLabelValues(pool.Pool).Set(float64(pool.Needed))
	}
	r.publish(workers)
	return r.db.SetCapacityPlan(ctx, result)
}

func (r *plannerRun) readInputs(ctx context.Context) (capacity.Cycle, error) {
	queues, err := r.db.Demand(ctx)
	if err != nil {
		return capacity.Cycle{}, err
	}
	namesByProject := map[int64]map[capacity.Name]bool{}
	for _, queue := range queues {
		if namesByProject[queue.ProjectID] == nil {
			namesByProject[queue.ProjectID] = map[capacity.Name]bool{capacity.AllNames: true}
		}
		for _, job := range slices.Concat(queue.Ready, queue.Running) {
			namesByProject[queue.ProjectID][job.Name] = true
		}
	}
	histories := map[int64]capacity.History{}
	for projectID, names := range namesByProject {
		histories[projectID], err = r.db.Runtimes(ctx, projectID, slices.Collect(maps.Keys(names)))
		if err != nil {
			return capacity.Cycle{}, err
		}
	}
	return capacity.Cycle{
		Pools:     r.pools,
		Queues:    queues,
		Histories: histories,
		Obtained:  r.currentWorkers(),
		Last:      r.last,
	}, nil
}

// currentWorkers leaves out the pools whose number of workers is not known.
func (r *plannerRun) currentWorkers() map[string]int64 {
	byPool := map[string]int64{}
	if r.countWorkers == nil {
		return byPool
	}
	for _, pool := range r.pools {
		if workers, known := r.countWorkers(pool.Name); known {
			byPool[pool.Name] = workers
		}
	}
	return byPool
}

// flush stores some of what was observed. After an error it keeps the rest for the next time.
func (p *Planner) flush(ctx context.Context) error {
	unstored := p.observed.take()
	for projectID, history := range unstored {
		if err := p.db.AddRuntimes(ctx, projectID, history); err != nil {
			p.observed.putBack(unstored)
			return err
		}
		delete(unstored, projectID)
	}
	return nil
}

func (r *plannerRun) prune(ctx context.Context) error {
	now := r.db.Now()
	if now.Sub(r.prunedAt) < pruneInterval {
		return nil
	}
	r.prunedAt = now
	return r.db.PruneRuntimes(ctx)
}
