package batch

import "time"

// Scaling says how many workers a pool may have, and how they are planned. docs/capacity.md explains each field.
// The zero Scaling stands for the defaults. It is part of the server's config, and no reply includes it.
type Scaling struct {
	MinWorkers, MaxWorkers int64
	// TargetTime is how soon every queued job should start.
	TargetTime            time.Duration
	Inertia, Compensation float64
	// Overhead takes the system's own needs off each worker.
	Overhead bool
}

// Share is how much of a pool's cores a project is entitled to. Like Scaling, it is in no reply.
type Share struct {
	ReservedMcpu int64
	// LimitMcpu is 0 for no limit.
	LimitMcpu int64
	// Weight divides what is left after the reservations.
	Weight float64
	// Static keeps the reservation from being lent while the project is idle.
	Static bool
}

// Capacity is the latest capacity plan: how many workers the queue needs.
type Capacity struct {
	// PlannedAt is nil if no driver has made a plan yet.
	PlannedAt *time.Time     `json:"planned_at"`
	Pools     []PoolCapacity `json:"pools"`
}

// PoolCapacity is the capacity plan for one pool.
type PoolCapacity struct {
	Pool     string `json:"pool"`
	NReady   int64  `json:"n_ready"`
	NRunning int64  `json:"n_running"`
	// Needed is the workers that the jobs and the reservations ask for.
	Needed int64 `json:"needed"`
	// Workers is Needed after inertia, compensation and the bounds.
	Workers    int64 `json:"workers"`
	MinWorkers int64 `json:"min_workers"`
	MaxWorkers int64 `json:"max_workers"`
	// Notes says what the plan had to guess or leave out.
	Notes []string `json:"notes"`
}

// Estimate is what a dry run's jobs are expected to need.
type Estimate struct {
	// Workers is by pool.
	Workers map[string]int64 `json:"workers"`
	// Seconds and Cost are nil if there is no history to go by.
	Seconds *float64 `json:"seconds"`
	Cost    *float64 `json:"cost"`
	// NWithHistory counts the jobs whose name has run before.
	NWithHistory int64 `json:"n_with_history"`
	// Basis says in words what the figures rest on.
	Basis string `json:"basis"`
}
