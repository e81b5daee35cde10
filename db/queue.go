package db

import (
	"context"
	"encoding/json"

	"example.com/sheaf/batch"
)

// Queue returns whether the queue is drained.
func (d *DB) Queue(ctx context.Context) (q batch.Queue, err error) {
	text, err := d.Setting(ctx, settingDrain)
	if err != nil || text == "" {
		return q, err
	}
	if err := json.Unmarshal([]byte(text), &q); err != nil {
		return q, damaged("the queue's drain", err)
	}
	return q, nil
}

// SetQueue drains the queue or opens it, for every server.
func (d *DB) SetQueue(ctx context.Context, q batch.Queue) error {
	return d.write(ctx, func(t *tx) error {
		if err := t.exec("DELETE FROM settings WHERE name = ?", settingDrain); err != nil || !q.Drained {
			return err
		}
		return t.exec("INSERT INTO settings (name, value) VALUES (?, ?)", settingDrain, string(mustJSON(q)))
	})
}
