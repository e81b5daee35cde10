package db

import (
	"context"
	"sync"
	"time"
)

// combiner lets requests that arrive while an earlier one is at the database go there together.
// The cost of a small request is its statements and its commit, hardly its rows, so sharing them
// multiplies the rate. A request that arrives alone waits for nothing, and none is answered by a
// statement that began before it arrived.
type combiner[Request, Reply any] struct {
	// run serves a group of requests, and returns their results in the same order.
	run func(context.Context, []Request) []result[Reply]

	mu      sync.Mutex
	waiting []waitingRequest[Request, Reply]
	// draining is true while a goroutine runs drain.
	draining bool
}

type waitingRequest[Request, Reply any] struct {
	request Request
	done    chan result[Reply]
}

type result[T any] struct {
	value T
	err   error
}

const (
	maxCombined     = 64
	combinedTimeout = 15 * time.Second
)

// do returns run's result for the request. It cannot be cancelled, since the request may be written
// all the same.
func (c *combiner[Request, Reply]) do(request Request) (Reply, error) {
	done := make(chan result[Reply], 1)
	c.mu.Lock()
	c.waiting = append(c.waiting, waitingRequest[Request, Reply]{request, done})
	if !c.draining {
		c.draining = true
		go c.drain()
	}
	c.mu.Unlock()
	r := <-done
	return r.value, r.err
}

// drain serves groups of requests until none is waiting.
func (c *combiner[Request, Reply]) drain() {
	for {
		group := c.takeGroup()
		if len(group) == 0 {
			return
		}
		requests := make([]Request, len(group))
		for i := range group {
			requests[i] = group[i].request
		}
		ctx, cancel := context.WithTimeout(context.Background(), combinedTimeout)
		for i, r := range c.run(ctx, requests) {
			group[i].done <- r
		}
		cancel()
	}
}

// takeGroup returns the requests that are next in line. If there are none, drain must end.
func (c *combiner[Request, Reply]) takeGroup() []waitingRequest[Request, Reply] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waiting) == 0 {
		c.waiting = nil
		c.draining = false
		return nil
	}
	group := c.waiting[:min(len(c.waiting), maxCombined)]
	c.waiting = c.waiting[len(group):]
	return group
}

// resultsOf gives each of n requests its value, or else the error that they all share.
func resultsOf[T any](n int, values []T, err error) []result[T] {
	results := make([]result[T], n)
	for i := range results {
		if err != nil {
			results[i].err = err
		} else {
			results[i].value = values[i]
		}
	}
	return results
}

// combinedRead returns a combiner's run for a read that finds one value for each request.
func combinedRead[Request, Reply any](
	d *DB, read func(*tx, []Request) ([]Reply, error),
) func(context.Context, []Request) []result[Reply] {
	return func(ctx context.Context, requests []Request) []result[Reply] {
		values, err := valueOf(ctx, d.read, func(t *tx) ([]Reply, error) { return read(t, requests) })
		return resultsOf(len(requests), values, err)
	}
}
