package app

import (
	"context"
	"strconv"
	"time"

	"example.com/sheaf/batch"
)

const (
	// watchPoll is how soon a waiting reader sees what another server wrote.
	watchPoll = 200 * time.Millisecond
	// watchPause turns a burst of changes into one read.
	watchPause = 10 * time.Millisecond
)

// These say what wakes a wait, beside its polls.
const (
	onEveryChange = true
	onCompletion  = false
)

// await calls isDone whenever it is woken, until that returns true. Once until has closed, or if it is nil,
// the next call is the last.
func (a *App) await(
	ctx context.Context, batchID int64, everyChange bool, until <-chan struct{}, isDone func() (bool, error),
) error {
	changed, stop := a.db.Watch(batchID, everyChange)
	defer stop()
	for {
		done, err := isDone()
		if err != nil || done || until == nil {
			return err
		}
		time.Sleep(watchPause)
		select {
		case <-changed:
		case <-time.After(watchPoll):
		case <-until:
			until = nil
		case <-ctx.Done():
			return batch.Errorf(batch.CodeUnavailable, "the wait was cut short").Because(ctx.Err())
		}
	}
}

// Events returns a batch's events after a serial. If there is none and until is not nil, it waits
// for one or for until to close.
func (a *App) Events(
	ctx context.Context, c *Caller, batchID int64, p batch.Page, until <-chan struct{},
) (page batch.EventPage, err error) {
	if _, err := a.asMember(ctx, c, batchID); err != nil {
		return page, err
	}
	err = a.await(ctx, batchID, onEveryChange, until, func() (_ bool, err error) {
		page, err = a.db.Events(ctx, batchID, p.After, p.Limit)
		return len(page.Events) > 0, err
	})
	return page, err
}

// Trail lists a batch's reason trail, oldest first.
func (a *App) Trail(ctx context.Context, c *Caller, batchID int64, p batch.Page) (page batch.TrailPage, err error) {
	if _, err := a.asMember(ctx, c, batchID); err != nil {
		return page, err
	}
	var more bool
	page.Trail, more, err = a.db.Trail(ctx, batchID, p)
	if more {
		page.Next = new(strconv.FormatInt(page.Trail[len(page.Trail)-1].Serial, 10))
	}
	return page, err
}
