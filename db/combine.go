package db

import (
	"context"
	"slices"
	"sync"
	"time"
)

// combiner lets requests that arrive while an earlier one is at the database go there together.
// The cost of a small request is its statements and its commit, hardly its rows, so sharing them
// multiplies the rate. A request that arrives alone waits for nothing, and none is answered by a
// statement that began before it arrived. The zero value is ready.
type combiner[T any] struct {
	// linger is the longest pause after a crowd, which is likely to be followed by more, to let them gather.
	linger time.Duration

	mu      sync.Mutex
	waiting []combined[T]
	busy    bool
}

type combined[T any] struct {
	request T
	done    chan error
}

const (
	mostCombined    = 64
	combinedTimeout = 15 * time.Second
)

// do returns run's error for the request. It cannot be cancelled, since the request may be written
// all the same. run returns one error for each request; every caller passes the same.
func (c *combiner[T]) do(request T, run func(context.Context, []T) []error) error {
	done := make(chan error, 1)
	c.mu.Lock()
	c.waiting = append(c.waiting, combined[T]{request, done})
	if !c.busy {
		c.busy = true
		go c.drain(run)
	}
	c.mu.Unlock()
	return <-done
}

func (c *combiner[T]) drain(run func(context.Context, []T) []error) {
	for {
		c.mu.Lock()
		n := min(len(c.waiting), mostCombined)
		group := c.waiting[:n]
		c.waiting, c.busy = c.waiting[n:], n > 0
		if n == 0 {
			c.waiting = nil
			c.mu.Unlock()
			return
		}
		c.mu.Unlock()
		requests := make([]T, n)
		for i := range group {
			requests[i] = group[i].request
		}
		ctx, cancel := context.WithTimeout(context.Background(), combinedTimeout)
		start := time.Now()
		for i, err := range run(ctx, requests) {
			group[i].done <- err
		}
		cancel()
		if n > 1 && n < mostCombined {
			time.Sleep(min(time.Since(start), c.linger))
		}
	}
}

// readTogether is do for a read, whose error all the requests share.
func readTogether[T any](d *DB, c *combiner[T], request T, read func(*tx, []T) error) error {
	return c.do(request, func(ctx context.Context, all []T) []error {
		return slices.Repeat([]error{d.read(ctx, func(t *tx) error { return read(t, all) })}, len(all))
	})
}
