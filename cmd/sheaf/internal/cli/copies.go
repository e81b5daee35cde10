package cli

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

const (
	// Small files wait for round trips, so many go at once. A few large ones fill the network.
	smallCopiesAtOnce = 16
	largeCopiesAtOnce = 4
	smallFileBytes    = 1 << 20
)

// copyGroup works on several files at a time, and stops at the first error.
type copyGroup struct {
	ctx   context.Context
	group *errgroup.Group
	room  *semaphore.Weighted
	// stopped is why a copy was not started.
	stopped error
}

func newCopyGroup(ctx context.Context) *copyGroup {
	group, ctx := errgroup.WithContext(ctx)
	return &copyGroup{ctx: ctx, group: group, room: semaphore.NewWeighted(smallCopiesAtOnce)}
}

// start waits for room and then runs do in the background. It returns false once the group has stopped.
func (g *copyGroup) start(size int64, do func(context.Context) error) bool {
	weight := int64(1)
	if size > smallFileBytes {
		weight = smallCopiesAtOnce / largeCopiesAtOnce
	}
	g.stopped = g.room.Acquire(g.ctx, weight)
	if g.stopped != nil {
		return false
	}
	g.group.Go(func() error {
		defer g.room.Release(weight)
		return do(g.ctx)
	})
	return true
}

// wait returns when nothing runs any more.
func (g *copyGroup) wait() error {
	return cmp.Or(g.group.Wait(), g.stopped)
}
