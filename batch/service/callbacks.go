package service

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"example.com/sheaf/batch/webhook"
	"example.com/sheaf/db"
)

const (
	parallelCallbacks = 16
	// With the default back-off, the last try comes about ten hours after the first.
	callbackTries      = 20
	maxCallbackBackoff = time.Hour
)

// DeliverCallbacks sends the callbacks that are due. Any number of servers may call it at once.
func (s *Service) DeliverCallbacks(ctx context.Context) error {
	for {
		if paused, err := s.db.Paused(ctx); paused || err != nil {
			return err
		}
		due, err := s.db.ClaimWebhooks(ctx, parallelCallbacks, 3*webhook.Timeout)
		if err != nil || len(due) == 0 {
			return err
		}
		errs := make([]error, len(due))
		var wg sync.WaitGroup
		for i, w := range due {
			wg.Go(func() { errs[i] = s.deliver(ctx, w) })
		}
		wg.Wait()
		if err := errors.Join(errs...); err != nil {
			return err
		}
	}
}

func (s *Service) deliver(ctx context.Context, w db.Webhook) error {
	err := s.webhooks.Send(ctx, webhook.Message{
		URL: w.URL, Secret: w.Secret, ID: fmt.Sprintf("%s-%d-%d", s.databaseID, w.BatchID, w.Serial), Time: s.db.Now(), Body: w.Payload,
	})
	switch {
	case err == nil:
		return s.db.EndWebhook(ctx, w, "")
	case errors.Is(err, webhook.ErrRefused):
		return s.db.EndWebhook(ctx, w, err.Error())
	case w.Try >= callbackTries:
		return s.db.EndWebhook(ctx, w, fmt.Sprintf("%d tries failed; the last: %v", w.Try, err))
	}
	return s.db.PostponeWebhook(ctx, w, min(min(s.config.CallbackBackoff, maxCallbackBackoff)<<(w.Try-1), maxCallbackBackoff))
}
