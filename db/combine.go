package db

import (
	"context"
	"errors"
	"sync"
	"time"

	"example.com/sheaf/batch"
)

// combiner lets requests that arrive while an earlier one is at the database go there together.
// The cost of a small request is its statements and its commit, hardly its rows, so sharing them
// multiplies the rate. A request that arrives alone waits for nothing. The zero value is ready.
type combiner[T any] struct {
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
	combinedTimeout = 30 * time.Second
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
		if c.waiting, c.busy = c.waiting[n:], n > 0; n == 0 {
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
		for i, err := range run(ctx, requests) {
			group[i].done <- err
		}
		cancel()
	}
}

// small reports whether the creation can share a transaction without holding the others up.
func (c *creation) small() bool {
	jobs, bytes := int64(0), len(c.name)+len(c.attributes)
	if c.bunch != nil {
		jobs, bytes = c.bunch.Plan.Len, bytes+c.bunch.Layout.LabelBytes
	}
	return jobs <= 32 && bytes <= 8<<10
}

func (d *DB) createTogether(ctx context.Context, c *creation) error {
	if err := ctx.Err(); err != nil {
		return d.translate(err)
	}
	return d.creations.do(c, func(ctx context.Context, all []*creation) []error {
		errs := make([]error, len(all))
		rolledBack, err := d.createWhole(ctx, all...)
		// An error with no cause in the driver is one request's own, such as a key that a twin took.
		e, _ := errors.AsType[*batch.Error](err)
		for i := range all {
			if errs[i] = err; e != nil && e.Cause == nil && rolledBack && len(all) > 1 {
				_, errs[i] = d.createWhole(ctx, all[i])
			}
		}
		return errs
	})
}
