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
	// watchRest turns a burst of changes into one read.
	watchRest = 10 * time.Millisecond
)

// What a wait is woken by, beside its polls.
const (
	onEveryChange = true
	onTheEnd      = false
)

// await calls look whenever it is woken, until look returns true or until closes.
func (s *App) await(ctx context.Context, batchID int64, wake bool, until <-chan struct{}, look func() (bool, error)) error {
	changed, stop := s.db.Watch(batchID, wake)
	defer stop()
	for {
		if done, err := look(); done || err != nil || until == nil {
			return err
		}
		time.Sleep(watchRest)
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
func (s *App) Events(ctx context.Context, c *Caller, batchID int64, p batch.Page, until <-chan struct{}) (page batch.EventPage, err error) {
	if _, err := s.asMember(ctx, c, batchID); err != nil {
		return page, err
	}
	err = s.await(ctx, batchID, onEveryChange, until, func() (_ bool, err error) {
		page, err = s.db.Events(ctx, batchID, p.After, p.Limit)
		return len(page.Events) > 0, err
	})
	return page, err
}

// Trail lists a batch's reason trail, oldest first.
func (s *App) Trail(ctx context.Context, c *Caller, batchID int64, p batch.Page) (page batch.TrailPage, err error) {
	if _, err := s.asMember(ctx, c, batchID); err != nil {
		return page, err
	}
	var more bool
	page.Trail, more, err = s.db.Trail(ctx, batchID, p)
	if more {
		page.Next = new(strconv.FormatInt(page.Trail[len(page.Trail)-1].Serial, 10))
	}
	return page, err
}

// Refresh authenticates the caller again, for a stream that may outlast its token or membership.
func (s *App) Refresh(ctx context.Context, c *Caller) (*Caller, error) {
	return s.Authenticate(ctx, c.token)
}
