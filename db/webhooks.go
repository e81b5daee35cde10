package db

import (
	"context"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// queueWebhook keeps the status of a batch that has just completed until its callback has received it.
func (t *tx) queueWebhook(b *batchRow) error {
	var payload []byte
	err := t.eachBatch([]int64{b.id}, func(status batch.Batch, _ int) error {
		payload = mustJSON(status)
		return nil
	})
	if err != nil {
		return err
	}
	return t.insertWebhook(b.id, b.lastSerial, 0, payload)
}

func (t *tx) insertWebhook(batchID, serial, groupID int64, payload []byte) error {
	t.pendingSignals.webhook = true
	return t.Exec("INSERT INTO webhooks (batch_id, serial, group_id, due_at, tries, payload) VALUES (?, ?, ?, ?, 0, ?)",
		batchID, serial, groupID, t.db.now(), payload)
}

// Webhook is a callback to deliver.
type Webhook struct {
	BatchID, Serial int64
	GroupID         int64
	ClientToken     string
	// Try counts from 1.
	Try         int
	URL, Secret string
	// Payload is a batch.Batch if GroupID is 0, and otherwise a jobgroup.Status.
	Payload []byte
}

const oneWebhook = " WHERE batch_id = ? AND serial = ? AND group_id = ?"

// TakeDueWebhooks returns up to limit callbacks that are due. No other server gets them before the timeout.
func (d *DB) TakeDueWebhooks(ctx context.Context, limit int, timeout time.Duration) ([]Webhook, error) {
	var due []Webhook
	err := d.read(ctx, func(t *tx) (err error) {
		query := `SELECT w.batch_id, w.serial, w.group_id, COALESCE(b.client_token, ''), w.tries + 1,
			COALESCE(g.callback, b.callback), p.webhook_secret, w.payload
			FROM webhooks w` + t.UseIndex("webhooks", "webhooks_by_time") + `
			JOIN batches b ON b.id = w.batch_id JOIN projects p ON p.id = b.project_id
			LEFT JOIN job_groups g ON g.batch_id = w.batch_id AND g.group_id = w.group_id
			WHERE w.due_at <= ? AND b.visibility < ? ORDER BY w.due_at LIMIT ?`
		due, err = collect(t, query, args{d.now(), lifecycle.Creating, limit}, func(w *Webhook) args {
			return args{&w.BatchID, &w.Serial, &w.GroupID, &w.ClientToken, &w.Try, &w.URL, &w.Secret, &w.Payload}
		})
		return err
	})
	if err != nil || len(due) == 0 {
		return nil, err
	}
	var taken []Webhook
	err = d.write(ctx, func(t *tx) error {
		taken = nil
		for _, w := range due {
			// The count of tries has moved on if another server took the callback first.
			n, err := t.ExecCount("UPDATE webhooks SET tries = ?, due_at = ?"+oneWebhook+" AND tries = ?",
				w.Try, d.now()+timeout.Milliseconds(), w.BatchID, w.Serial, w.GroupID, w.Try-1)
			if err != nil {
				return err
			}
			if n > 0 {
				taken = append(taken, w)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return taken, nil
}

// PostponeWebhook sets the time of a callback's next try.
func (d *DB) PostponeWebhook(ctx context.Context, w Webhook, delay time.Duration) error {
	return d.write(ctx, func(t *tx) error {
		return t.Exec("UPDATE webhooks SET due_at = ?"+oneWebhook+" AND tries = ?",
			d.now()+delay.Milliseconds(), w.BatchID, w.Serial, w.GroupID, w.Try)
	})
}

// EndWebhook drops a callback. failure, unless it is empty, says in the batch's trail why it was not delivered.
func (d *DB) EndWebhook(ctx context.Context, w Webhook, failure string) error {
	return d.write(ctx, func(t *tx) error {
		b, err := t.anyBatch(w.BatchID, exclusive)
		if err != nil {
			return err
		}
		n, err := t.ExecCount("DELETE FROM webhooks"+oneWebhook, w.BatchID, w.Serial, w.GroupID)
		if err != nil {
			return err
		}
		if n == 0 || failure == "" || b == nil || b.Visibility == lifecycle.Deleted {
			return nil
		}
		b.recordAction(Actor{}, batch.ActCallbackFailed, noIDs, failure)
		return t.saveBatch(b)
	})
}
