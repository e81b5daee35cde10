package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/capacity"
)

// Planner works out how many workers each pool needs, and keeps the runtimes that it goes by.
type Planner struct {
	s        *App
	observed observed

	workers, needed *prometheus.GaugeVec
	failures        prometheus.Counter
}

// NewPlanner returns the server's one planner. registry may be nil.
func (s *App) NewPlanner(registry prometheus.Registerer) *Planner {
	with := promauto.With(registry)
	byPool := func(name, help string) *prometheus.GaugeVec {
		return with.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"pool"})
	}
	return &Planner{
		s:        s,
		workers:  byPool("sheaf_pool_workers", "Workers that the pool should have. Only the driver reports it."),
		needed:   byPool("sheaf_pool_workers_needed", "Workers that the pool's jobs need, before inertia, compensation and the bounds."),
		failures: with.NewCounter(prometheus.CounterOpts{Name: "sheaf_plan_failures_total", Help: "Cycles of capacity planning that met an error."}),
	}
}

// Observe takes note of an ended attempt, in memory. It is safe for concurrent use.
func (p *Planner) Observe(projectID int64, name string, ran time.Duration) {
	p.observed.add(projectID, capacity.NameOf(name), capacity.Runs{Count: 1, Millis: max(0, ran.Milliseconds())})
}

// planning is one term of a planner.
type planning struct {
	*Planner
	obtained func(pool string) (int64, bool)
	publish  func(workers map[string]int64)
	last     capacity.Memory
	prunedAt time.Time
}

// Run plans at once and then at every interval, until ctx ends. It is for the server that leads.
// obtained, which may be nil, tells how many workers a pool has; publish takes each plan's workers.
func (p *Planner) Run(ctx context.Context, obtained func(pool string) (int64, bool), publish func(workers map[string]int64)) {
	term := &planning{Planner: p, obtained: obtained, publish: publish}
	ticker := time.NewTicker(cmp.Or(p.s.config.PlanInterval, DefaultConfig().PlanInterval))
	defer ticker.Stop()
	for _, pool := range p.s.config.Pools {
		p.workers.WithLabelValues(pool.Name).Set(float64(pool.Scaling.MinWorkers))
		p.needed.WithLabelValues(pool.Name).Set(0)
	}
	for ctx.Err() == nil {
		if err := term.cycle(ctx); err != nil && ctx.Err() == nil {
			p.failures.Inc()
			p.s.log.Error("capacity planning failed, and will be tried again", "error", err)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
	p.workers.Reset()
	p.needed.Reset()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	if err := p.flush(ctx); err != nil {
		p.s.log.Warn("the latest runtimes were not stored", "error", err)
	}
}

func (p *planning) cycle(ctx context.Context) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	// A query that hangs must not keep the next cycle from running.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return errors.Join(p.flush(ctx), p.plan(ctx), p.prune(ctx))
}

func (p *planning) plan(ctx context.Context) error {
	c, err := p.read(ctx)
	if err != nil {
		return err
	}
	plan := batch.Capacity{PlannedAt: new(p.s.db.Now().UTC().Truncate(time.Millisecond))}
	plan.Pools, p.last = c.Plan()
	workers := map[string]int64{}
	for _, pool := range plan.Pools {
		workers[pool.Pool] = pool.Workers
		p.workers.WithLabelValues(pool.Pool).Set(float64(pool.Workers))
		p.needed.WithLabelValues(pool.Pool).Set(float64(pool.Needed))
	}
	p.publish(workers)
	return p.s.db.SetCapacityPlan(ctx, plan)
}

func (p *planning) read(ctx context.Context) (c capacity.Cycle, err error) {
	c = capacity.Cycle{Pools: p.s.config.Pools, Histories: map[int64]capacity.History{}, Obtained: map[string]int64{}, Last: p.last}
	c.Queues, err = p.s.db.Demand(ctx)
	if err != nil {
		return c, err
	}
	names := map[int64]map[capacity.Name]bool{}
	for _, q := range c.Queues {
		if names[q.ProjectID] == nil {
			names[q.ProjectID] = map[capacity.Name]bool{capacity.AllNames: true}
		}
		for _, job := range slices.Concat(q.Ready, q.Running) {
			names[q.ProjectID][job.Name] = true
		}
	}
	for projectID, seen := range names {
		c.Histories[projectID], err = p.s.db.Runtimes(ctx, projectID, slices.Collect(maps.Keys(seen)))
		if err != nil {
			return c, err
		}
	}
	for i := 0; i < len(c.Pools) && p.obtained != nil; i++ {
		if n, known := p.obtained(c.Pools[i].Name); known {
			c.Obtained[c.Pools[i].Name] = n
		}
	}
	return c, nil
}

// flush stores some of what was observed, and keeps what it could not store for the next time.
func (p *Planner) flush(ctx context.Context) (err error) {
	for projectID, runs := range p.observed.take() {
		if err == nil {
			err = p.s.db.AddRuntimes(ctx, projectID, runs)
		}
		if err != nil {
			p.observed.putBack(projectID, runs)
		}
	}
	return err
}

func (p *planning) prune(ctx context.Context) error {
	now := p.s.db.Now()
	if now.Sub(p.prunedAt) < time.Hour {
		return nil
	}
	p.prunedAt = now
	return p.s.db.PruneRuntimes(ctx)
}
