package db

import (
	"context"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/plan"
)

// NewBatch is a batch to create. Settings.Project must be the name of ProjectID.
type NewBatch struct {
	ProjectID, UserID int64
	Settings          batch.Settings
}

// CreateBatch creates an open batch if b is nil, and otherwise a committed one with b's jobs.
func (d *DB) CreateBatch(ctx context.Context, nb NewBatch, b *Bunch, key *Key) (receipt Receipt, err error) {
	row := &batchRow{projectID: nb.ProjectID, userID: nb.UserID, nUpdates: 1}
	u := &updateRow{id: 1, start: 1, size: nb.Settings.NJobs}
	if b != nil {
		u.source, u.size = idsPrivate, &b.Plan.Len
	}
	if u.size != nil {
		row.reservedIDs = *u.size
	}
	createdAt := d.now()
	create := func(t *tx) (err error) {
		if u.batchID, err = t.insertBatch(row, nb.Settings, createdAt, key); err != nil {
			return err
		}
		return t.insertUpdate(u)
	}
	finish := func(t *tx, row *batchRow) error {
		receipt = u.receipt()
		receipt.Project, receipt.CreatedAt = nb.Settings.Project, createdAt
		if b != nil {
			receipt.NReady, receipt.CommittedAt = b.Layout.Ready(), *row.committedAt
		}
		return t.remember(key, receipt)
	}
	if b == nil {
		err = d.write(ctx, func(t *tx) error {
			return firstError(func() error { return create(t) }, func() error { return finish(t, row) })
		})
		return receipt, err
	}
	if b.shapeIDs, err = d.shapeIDs(ctx, b.Plan.Shapes); err != nil {
		return receipt, err
	}
	if !b.Layout.Large() {
		// The rows are written as the commit would leave them, which spares updating them.
		u.state, row.opening = updateCommitted, updateCommitted
		row.countNew(sum(b.Layout.Tallies))
		err = d.writeBunch(ctx, b, func(t *tx) error {
			return firstError(
				func() error { return create(t) },
				func() error { return t.insertWhole(u, b) },
				func() error { return t.addCommitted(u.batchID, b.Layout.Tallies) },
				func() error { return finish(t, row) })
		})
		return receipt, err
	}
	row.visibility = unborn
	err = d.writeBunch(ctx, b, func(t *tx) error {
		return firstError(func() error { return create(t) }, func() error { return t.claim(u, b, key) })
	})
	if err == nil {
		err = d.fillPrivateClaim(ctx, u, b, func(t *tx, row *batchRow) error {
			row.visibility = listed
			return firstError(func() error { return t.publish(row, u, b.Layout.Tallies, nil) }, func() error { return finish(t, row) })
		})
	}
	return receipt, err
}

func (t *tx) insertBatch(b *batchRow, s batch.Settings, now int64, key *Key) (int64, error) {
	var createKey []byte
	if key != nil {
		createKey = key.Hash[:]
	}
	b.stamp(now)
	return t.insert(`INSERT INTO batches (project_id, user_id, visibility, state, opening, n_updates, reserved_ids, n_pending, n_ready,
		priority, max_running, cancel_after_n_failures, created_at, committed_at, create_key, callback, name, attributes)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		b.projectID, b.userID, b.visibility, batchCode(b.state()), b.opening, b.nUpdates, b.reservedIDs, b.counts.Pending, b.counts.Ready,
		s.Priority, s.MaxRunning, s.CancelAfterNFailures, now, b.committedAt, blobOrNull(createKey), s.Callback,
		blobOrNull([]byte(s.Label())), blobOrNull(plan.PackAttributes(s.Attributes)))
}
