package dbtest

import (
	"sync/atomic"
	"time"
)

// Clock is the time by which a database stamps and expires its rows. It is safe for concurrent use.
type Clock struct {
	base     func() time.Time
	advanced atomic.Int64
}

// StoppedClock returns a clock that stays at the start of 2030, except when a test moves it.
func StoppedClock() *Clock {
	return &Clock{base: func() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }}
}

// RunningClock returns a clock that follows the real one, and that a test can move ahead of it.
func RunningClock() *Clock { return &Clock{base: time.Now} }

// Now returns the clock's time.
func (c *Clock) Now() time.Time { return c.base().Add(time.Duration(c.advanced.Load())) }

// Advance moves the clock forward.
func (c *Clock) Advance(d time.Duration) { c.advanced.Add(int64(d)) }
