package driver

import (
	"math"
	"slices"
	"strconv"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// How many attempts a job gets when its retry does not say.
const (
	defaultAttemptsWhenLost   = 20
	defaultAttemptsByExitCode = 3
	defaultAttemptsOnTimeout  = 3
)

// nextAttempt decides whether a job whose try-th attempt had this result runs again, after what
// pause, and with what resources.
func (c Config) nextAttempt(policy *batch.Retry, try int, result lifecycle.Result, shape batch.Shape) (again bool, delay time.Duration, next batch.Shape) {
	if policy == nil {
		policy = &batch.Retry{}
	}
	hasTriesLeft := func(byDefault int) bool {
		if policy.Attempts != nil {
			return try < *policy.Attempts
		}
		return try < byDefault
	}
	switch {
	case result.Outcome == batch.OutcomeLost && policy.AttemptsWhenLost != nil:
		return try < *policy.AttemptsWhenLost, c.backoff(try - 1), shape
	case result.Outcome == batch.OutcomeLost:
		// The first loss is not the job's doing; a row of them may be.
		return hasTriesLeft(defaultAttemptsWhenLost), c.backoff(try - 1), shape
	case result.Outcome == batch.OutcomeOutOfMemory && policy.MemoryFactor != nil && *policy.MemoryFactor > 1:
		next = c.Pools.WithMemory(shape, grownMemory(policy, shape.MemoryBytes))
		return next != shape && hasTriesLeft(defaultAttemptsWhenLost), 0, next
	case result.Outcome == batch.OutcomeTimedOut:
		return policy.OnTimeout && hasTriesLeft(defaultAttemptsOnTimeout), c.backoff(try), shape
	case result.State() != batch.Failed:
		return false, 0, shape
	case len(policy.OnExitCodes) > 0:
		listed := result.ExitCode != nil && slices.Contains(policy.OnExitCodes, *result.ExitCode)
		return listed && hasTriesLeft(defaultAttemptsByExitCode), c.backoff(try), shape
	}
	return hasTriesLeft(1), c.backoff(try), shape
}

// withinLimits keeps a retry's memory to what the project's limit in the pool allows, and to what the machine has.
func (d *Driver) withinLimits(policy batch.Retry, poolName, project string) batch.Retry {
	most, err := policy.MaxMemory.Bytes()
	if err != nil {
		most = math.MaxInt64
	}
	pool, _ := d.config.Pools.Named(poolName)
	if limit := pool.Shares[project].LimitMcpu; limit > 0 {
		most = min(most, min(limit, pool.Cores*1000)*pool.MemoryPerCore/1000)
	}
	if d.machine != nil {
		most = min(most, d.machine.MemoryBytes)
	}
	if most < math.MaxInt64 {
		policy.MaxMemory = batch.Quantity(strconv.FormatInt(most, 10) + "B")
	}
	return policy
}

func grownMemory(policy *batch.Retry, bytes int64) int64 {
	grown := int64(math.Ceil(float64(bytes) * *policy.MemoryFactor))
	if most, err := policy.MaxMemory.Bytes(); err == nil {
		return min(grown, most)
	}
	return grown
}

// backoff is the pause after a job's n-th failure.
func (c Config) backoff(n int) time.Duration {
	if n < 1 {
		return 0
	}
	return time.Duration(min(float64(c.Backoff)*math.Pow(2, float64(n-1)), float64(c.MaxBackoff)))
}

// cost is the price of a shape's cores for a length of time.
func (c Config) cost(shape batch.Shape, d time.Duration) float64 {
	pool, _ := c.Pools.Named(shape.Pool)
	return pool.PricePerCoreHour * float64(shape.CoresMcpu) / 1000 * max(d, 0).Hours()
}
