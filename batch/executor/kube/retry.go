package kube

import (
	"context"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// retryPauses gives the pauses between tries of a request.
func retryPauses() backoff.BackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval:     125 * time.Millisecond,
		MaxInterval:         5 * time.Second,
		Multiplier:          2,
		RandomizationFactor: 0.2,
	}
}

// retryTransient repeats a step until it succeeds, fails for good, or ctx ends.
func retryTransient(ctx context.Context, step func() error) error {
	var last error
	try := func() (struct{}, error) {
		last = step()
		if isTransient(last) {
			return struct{}{}, last
		}
		return struct{}{}, nil
	}
	_, ended := backoff.Retry(ctx, try, backoff.WithBackOff(retryPauses()), backoff.WithMaxElapsedTime(0))
	if ended != nil {
		return fmt.Errorf("%w, after: %w", ended, last)
	}
	return last
}

// doubling gives pauses that double from the first up to the longest.
func doubling(first, longest time.Duration) backoff.BackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2}
}
