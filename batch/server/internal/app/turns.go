package app

import (
	"context"
	"time"

	"example.com/sheaf/batch"
)

const (
	// readsPerUser is well below the database's connections, so that others always find one.
	readsPerUser    = 4
	readSlotTimeout = 30 * time.Second
)

// AcquireReadSlot waits until the caller has few enough reads under way. It is for those whose time or
// memory follows what is stored and not the request: lists, searches, and a job with its parents.
func (s *App) AcquireReadSlot(ctx context.Context, c *Caller) (done func(), err error) {
	stored, _ := s.readSlots.LoadOrStore(c.id, make(chan struct{}, readsPerUser))
	turns := stored.(chan struct{})
	select {
	case turns <- struct{}{}:
		return func() { <-turns }, nil
	case <-ctx.Done():
	case <-time.After(readSlotTimeout):
	}
	return nil, batch.Errorf(batch.CodeOverloaded, "too many of your reads are under way; send it again shortly, or send fewer at once")
}
