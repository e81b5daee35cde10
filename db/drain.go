package db

import (
	"context"

	"example.com/sheaf/batch"
)

// Queue returns whether the queue is drained.
func (d *DB) Queue(ctx context.Context) (batch.Queue, error) {
	return jsonSetting[batch.Queue](ctx, d, settingDrain, "the queue's drain")
}

// SetQueue drains the queue or opens it, for every server.
func (d *DB) SetQueue(ctx context.Context, queue batch.Queue) error {
	return d.write(ctx, func(t *tx) error {
		if err := t.Exec("DELETE FROM settings WHERE name = ?", settingDrain); err != nil {
			return err
		}
		if !queue.Drained {
			return nil
		}
		return t.Exec("INSERT INTO settings (name, value) VALUES (?, ?)", settingDrain, string(mustJSON(queue)))
	})
}
