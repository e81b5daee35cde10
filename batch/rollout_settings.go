package batch

import "time"

// Strategy is how a rollout chooses the next instances to change.
type Strategy string

// The strategies.
const (
	// StrategyQueue keeps WaveSize instances in flight, and is the default.
	StrategyQueue Strategy = "queue"
	// StrategyBatch starts the next WaveSize when the whole wave has ended.
	StrategyBatch Strategy = "batch"
	// StrategyVariableBatch is StrategyBatch with WaveSizes, of which the last repeats.
	StrategyVariableBatch Strategy = "variable_batch"
)

// Unlimited stands for no bound in a rollout's failure limits.
const Unlimited = -1

// DefaultWatch is how long a new instance must stay ready if the rollout does not say.
const DefaultWatch = 45 * time.Second

// RolloutSettings says how a running service moves to a new spec. The zero value has Aurora's
// defaults. docs/services.md explains each field.
type RolloutSettings struct {
	Strategy       Strategy `json:"strategy,omitempty"`
	WaveSize       *int     `json:"wave_size,omitempty" validate:"omitnil,min=1"`
	WaveSizes      []int    `json:"wave_sizes,omitempty" validate:"max=1000,dive,min=1"`
	PauseAfterWave bool     `json:"pause_after_wave,omitempty"`
	StartPaused    bool     `json:"start_paused,omitempty"`
	// Watch may be 0.
	Watch Duration `json:"watch,omitempty"`
	// An instance fails with more than MaxInstanceFailures exits, and the rollout with more than
	// MaxFailedInstances such instances.
	MaxInstanceFailures int `json:"max_instance_failures,omitempty" validate:"min=-1"`
	MaxFailedInstances  int `json:"max_failed_instances,omitempty" validate:"min=-1"`
	// RollbackOnFailure is true unless it is set.
	RollbackOnFailure *bool `json:"rollback_on_failure,omitempty"`
	// Ranges, if any, are the only instances that the rollout touches.
	Ranges        []InstanceRange `json:"ranges,omitempty" validate:"max=1000"`
	PulseInterval Duration        `json:"pulse_interval,omitempty"`
	// An instance is stopped only while MinReady others have been ready for MinReadyFor.
	MinReady    int      `json:"min_ready,omitempty" validate:"min=0"`
	MinReadyFor Duration `json:"min_ready_for,omitempty"`
	// InPlace tries to start each instance again on the host that it had.
	InPlace bool `json:"in_place,omitempty"`
	// Supersede aborts a rollout that is under way, where otherwise the new one is refused.
	Supersede bool `json:"supersede,omitempty"`
}

// InstanceRange is the instances from First to Last, both included. Instances count from 0.
type InstanceRange struct {
	First int `json:"first"`
	Last  int `json:"last"`
}
