package app

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/server/internal/webhook"
	"example.com/sheaf/db"
)

const (
	parallelCallbacks = 64
	// With the default back-off, the last try comes about ten hours after the first.
	callbackTries      = 20
	maxCallbackBackoff = time.Hour
)

// DeliverCallbacks sends the callbacks that are due, and those that fall due while it waits for a
// slow receiver. Any number of servers may call it at once.
func (s *App) DeliverCallbacks(ctx context.Context) (err error) {
	done := make(chan error)
	for sending := 0; ; {
		if err == nil && sending < parallelCallbacks {
			var due []db.Webhook
			due, err = s.claimCallbacks(ctx, parallelCallbacks-sending)
			for _, w := range due {
				sending++
				go func() { done <- s.deliver(ctx, w) }()
			}
		}
		if sending == 0 {
			return err
		}
		select {
		case failure := <-done:
			sending, err = sending-1, cmp.Or(err, failure)
		case <-s.db.WebhookAdded():
		case <-time.After(chorePoll):
		}
	}
}

func (s *App) claimCallbacks(ctx context.Context, limit int) ([]db.Webhook, error) {
	if paused, err := s.db.Paused(ctx); paused || err != nil {
		return nil, err
	}
	return s.db.TakeDueWebhooks(ctx, limit, 3*webhook.Timeout)
}

func (s *App) callbackBody(w db.Webhook) ([]byte, error) {
	if s.config.CallbackBody == nil || w.ClientToken == "" && w.GroupID == 0 {
		return w.Payload, nil
	}
	status := batch.Batch{ID: w.BatchID, ClientToken: w.ClientToken}
	var group *jobgroup.Status
	var into any = &status
	if w.GroupID != 0 {
		into = &group
	}
	if err := json.Unmarshal(w.Payload, into); err != nil {
		return nil, err
	}
	return s.config.CallbackBody(status, group), nil
}

func (s *App) deliver(ctx context.Context, w db.Webhook) error {
	id := fmt.Sprintf("%s-%d-%d", s.databaseID, w.BatchID, w.Serial)
	if w.GroupID != 0 {
		id += fmt.Sprint("-", w.GroupID)
	}
	body, err := s.callbackBody(w)
	if err != nil {
		return s.db.EndWebhook(ctx, w, "the stored callback is damaged")
	}
	err = s.webhooks.Send(ctx, webhook.Message{URL: w.URL, Secret: w.Secret, ID: id, Time: s.db.Now(), Body: body})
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
