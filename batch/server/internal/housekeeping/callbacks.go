package housekeeping

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/address"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/server/internal/housekeeping/webhook"
	"example.com/sheaf/db"
)

const (
	parallelCallbacks = 64
	// With the default back-off, the last try comes about ten hours after the first.
	callbackTries      = 20
	maxCallbackBackoff = time.Hour
)

// DeliverCallbacks sends the callbacks that are due, and those that fall due while it waits for a
// slow receiver. After an error it starts no more. Any number of servers may call it at once.
func (h *Housekeeper) DeliverCallbacks(ctx context.Context) error {
	results := make(chan error)
	sending := 0
	var err error
	for {
		if err == nil && sending < parallelCallbacks {
			var due []db.Webhook
			due, err = h.takeDueCallbacks(ctx, parallelCallbacks-sending)
			for _, callback := range due {
				sending++
				go func() { results <- h.deliver(ctx, callback) }()
			}
		}
		if sending == 0 {
			return err
		}
		select {
		case result := <-results:
			sending--
			err = cmp.Or(err, result)
		case <-h.db.WebhookAdded():
		case <-time.After(pollInterval):
		}
	}
}

// takeDueCallbacks keeps other servers from the callbacks for longer than a delivery can take.
func (h *Housekeeper) takeDueCallbacks(ctx context.Context, limit int) ([]db.Webhook, error) {
	paused, err := h.db.Paused(ctx)
	if err != nil || paused {
		return nil, err
	}
	return h.db.TakeDueWebhooks(ctx, limit, 3*webhook.Timeout)
}

// deliver tries a callback once and records the result. Its error is the database's, not the receiver's.
func (h *Housekeeper) deliver(ctx context.Context, callback db.Webhook) error {
	id := fmt.Sprintf("%s-%d-%d", h.store.DatabaseID(), callback.BatchID, callback.Serial)
	if callback.GroupID != 0 {
		id += fmt.Sprint("-", callback.GroupID)
	}
	body, err := h.callbackBody(callback)
	if err != nil {
		return h.db.EndWebhook(ctx, callback, "the stored callback is damaged")
	}
	message := webhook.Message{URL: callback.URL, Secret: callback.Secret, ID: id, Time: h.db.Now(), Body: body}
	err = h.webhooks.Send(ctx, message)
	switch {
	case err == nil:
		return h.db.EndWebhook(ctx, callback, "")
	case errors.Is(err, address.ErrRefused):
		return h.db.EndWebhook(ctx, callback, err.Error())
	case callback.Try >= callbackTries:
		return h.db.EndWebhook(ctx, callback, fmt.Sprintf("%d tries failed; the last: %v", callback.Try, err))
	}
	return h.db.PostponeWebhook(ctx, callback, h.pauseAfter(callback.Try))
}

// pauseAfter returns how long a callback waits once so many tries have failed.
func (h *Housekeeper) pauseAfter(tries int) (pause time.Duration) {
	pauses := backoff.ExponentialBackOff{
		InitialInterval: min(h.config.CallbackBackoff, maxCallbackBackoff),
		Multiplier:      2,
		MaxInterval:     maxCallbackBackoff,
	}
	for range tries {
		pause = pauses.NextBackOff()
	}
	return pause
}

// callbackBody returns the stored payload, unless the batch came by a protocol with its own shape for it.
func (h *Housekeeper) callbackBody(callback db.Webhook) ([]byte, error) {
	isNative := callback.ClientToken == "" && callback.GroupID == 0
	if isNative || h.config.CallbackBody == nil {
		return callback.Payload, nil
	}
	status := batch.Batch{ID: callback.BatchID, ClientToken: callback.ClientToken}
	var group *jobgroup.Status
	var payload any = &status
	if callback.GroupID != 0 {
		payload = &group
	}
	if err := json.Unmarshal(callback.Payload, payload); err != nil {
		return nil, err
	}
	return h.config.CallbackBody(status, group), nil
}
