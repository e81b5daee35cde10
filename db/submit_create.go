package db

import (
	"context"
	"database/sql"
	"errors"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/db/internal/sqlconn"
)

// NewBatch is a batch to create. Settings.Project must be the name of ProjectID.
type NewBatch struct {
	ProjectID, UserID int64
	Settings          batch.Settings
	// CommitEmpty commits a batch that has no jobs, which would otherwise stay open.
	CommitEmpty bool
	// Groups are for a batch that is committed at once.
	Groups []jobgroup.Spec
}

// creation is a request for a new batch.
type creation struct {
	NewBatch
	actor Actor
	// bunch is nil for a batch without jobs.
	bunch     *Bunch
	key       *Key
	labels    labels
	createdAt int64
}

// CreateBatch creates an open batch if bunch is nil, and otherwise a committed one with the bunch's jobs.
// After an error, RolledBack says whether the bunch's object may be deleted.
func (d *DB) CreateBatch(ctx context.Context, actor Actor, nb NewBatch, bunch *Bunch, key *Key) (Receipt, error) {
	c := &creation{
		NewBatch:  nb,
		actor:     actor,
		key:       key,
		labels:    labels{[]byte(nb.Settings.Label()), plan.PackAttributes(nb.Settings.Attributes)},
		createdAt: d.now(),
	}
	if bunch != nil {
		var err error
		c.bunch, err = d.withShapeRefs(ctx, bunch)
		if err != nil {
			return Receipt{}, err
		}
	}
	switch {
	case c.isLarge():
		return d.createInSteps(ctx, c)
	case !c.isSmall():
		return d.createAlone(ctx, c)
	case ctx.Err() != nil:
		// This is the last chance to give up, since a shared transaction cannot be cancelled.
		return Receipt{}, sqlconn.Unavailable(ctx.Err())
	}
	return d.creations.do(c) // This calls createTogether.
}

// isLarge reports whether the creation is too much for one transaction.
func (c *creation) isLarge() bool { return c.bunch != nil && c.bunch.Layout.Large() }

// isSmall reports whether the creation can share a transaction without holding the others up.
func (c *creation) isSmall() bool {
	const maxJobs, maxLabelBytes = 32, 8 << 10
	var jobs int64
	labelBytes := len(c.labels.name) + len(c.labels.attributes)
	if c.bunch != nil {
		jobs = c.bunch.Plan.Len
		labelBytes += c.bunch.Layout.LabelBytes
	}
	return jobs <= maxJobs && labelBytes <= maxLabelBytes && len(c.Groups) == 0
}

// createAlone creates a batch in a transaction of its own.
func (d *DB) createAlone(ctx context.Context, c *creation) (Receipt, error) {
	receipts, err := valueOf(ctx, d.write, func(t *tx) ([]Receipt, error) { return t.createBatches(c) })
	if err != nil {
		return Receipt{}, err
	}
	return receipts[0], nil
}

// createTogether creates small batches in one pipelined transaction. If one of them is at fault, it
// tries each alone.
func (d *DB) createTogether(ctx context.Context, all []*creation) []result[Receipt] {
	receipts, err := valueOf(ctx, d.writeCreations, func(t *tx) ([]Receipt, error) { return t.createBatches(all...) })
	if len(all) == 1 || !isRefusal(err) {
		return resultsOf(len(all), receipts, err)
	}
	results := make([]result[Receipt], len(all))
	for i, c := range all {
		results[i].value, results[i].err = d.createAlone(ctx, c)
	}
	return results
}

func (d *DB) writeCreations(ctx context.Context, do func(*tx) error) error {
	return d.conn.WritePipelined(ctx, sqlconn.Creations, d.withTx(do))
}

// isRefusal reports whether an error is a request's own, such as a key that is taken, and not the
// database's. Such an error has no cause in the driver, and its transaction was rolled back.
func isRefusal(err error) bool {
	e, ok := errors.AsType[*batch.Error](err)
	return ok && e.Cause == nil
}

// createBatches writes all that makes up new batches, and returns their receipts in the same order.
func (t *tx) createBatches(all ...*creation) ([]Receipt, error) {
	batches, err := t.insertBatches(all...)
	if err != nil {
		return nil, err
	}
	var bunches []placedBunch
	counters := map[int64]tallies{}
	rows := make([]*batchRow, len(all))
	keys := make([]*Key, len(all))
	receipts := make([]Receipt, len(all))
	for i, b := range batches {
		b.recordCreation()
		rows[i] = b.row
		keys[i] = b.key
		receipts[i] = b.receipt()
		if b.bunch != nil {
			placed := placedBunch{b.bunch, b.update}
			bunches = append(bunches, placed)
			counters[b.row.id] = placed.tallies()
		}
	}

	if err := t.insertWhole(bunches...); err != nil {
		return nil, err
	}
	if err := t.addCommitted(counters); err != nil {
		return nil, err
	}
	for _, row := range rows {
		change := t.beginChange(row)
		change.countNewInGroups(counters[row.id])
		if err := change.saveGroups(); err != nil {
			return nil, err
		}
	}
	if err := t.publishEvents(rows...); err != nil {
		return nil, err
	}
	return receipts, t.insertKeys(keys, receipts)
}

// createInSteps creates a batch whose bunch is too large for one transaction. The batch stays hidden
// until all its rows are written.
func (d *DB) createInSteps(ctx context.Context, c *creation) (Receipt, error) {
	reserved, err := valueOf(ctx, d.write, func(t *tx) (placedBunch, error) {
		batches, err := t.insertBatches(c)
		if err != nil {
			return placedBunch{}, err
		}
		placed := placedBunch{c.bunch, batches[0].update}
		return placed, t.insertReservation(placed, c.key)
	})
	if err != nil {
		return Receipt{}, err
	}
	receipt, err := d.fillAndCreate(ctx, c, reserved)
	if err != nil {
		d.abandonUpdate(ctx, reserved.update)
		if batch.CodeOf(err) == batch.CodeNotFound {
			err = errReservationLost // The request stalled until its hidden batch was purged.
		}
		return Receipt{}, partlyWritten{err}
	}
	return receipt, nil
}

// fillAndCreate writes a reservation's rows, and then makes its hidden batch visible.
func (d *DB) fillAndCreate(ctx context.Context, c *creation, reserved placedBunch) (Receipt, error) {
	if err := d.fillReservation(ctx, reserved); err != nil {
		return Receipt{}, err
	}
	return valueOf(ctx, d.write, func(t *tx) (Receipt, error) {
		row, whole, err := t.completeOwnUpdate(reserved)
		if err != nil {
			return Receipt{}, err
		}
		b := insertedBatch{creation: c, row: row, update: whole.update}
		b.recordCreation()
		row.lastSerial = 0 // Saving the row makes it 1, the serial of every batch's first event.
		if err := t.makeVisible(c.actor, row, whole.update, whole.tallies(), nil); err != nil {
			return Receipt{}, err
		}
		receipt := b.receipt()
		return receipt, t.insertKey(c.key, receipt)
	})
}

// insertedBatch is a creation with the rows of its batch and its first update.
type insertedBatch struct {
	*creation
	row    *batchRow
	update *updateRow
}

// newRows returns the creation's rows, which still lack the batch's id. Those of a batch that is
// committed at once are as the commit would leave them, which spares updating them.
func (c *creation) newRows() insertedBatch {
	nGroups := c.Settings.NGroups
	row := &batchRow{projectID: c.ProjectID, userID: c.UserID, nUpdates: 1, lastSerial: 1, reservedGroups: nGroups}
	update := &updateRow{id: 1, start: 1, size: c.Settings.NJobs, startGroup: 1, nGroups: nGroups}
	if c.bunch != nil {
		update.source = idsPrivate
		update.size = &c.bunch.Plan.Len
	}
	switch {
	case c.isLarge():
		row.Visibility = lifecycle.Creating
	case c.bunch != nil:
		update.markCommitted(row)
		row.countNew(sumTallies(c.bunch.Layout.Tallies))
	case c.CommitEmpty:
		update.size = new(int64(0))
		update.markCommitted(row)
	}
	if update.size != nil {
		row.reservedIDs = *update.size
	}
	row.updateTimes(c.createdAt)
	return insertedBatch{creation: c, row: row, update: update}
}

// insertBatches writes the rows of new batches, which gives them their ids, and those of their first
// updates and job groups.
func (t *tx) insertBatches(all ...*creation) ([]insertedBatch, error) {
	rows := &valueRows{table: "batches", columns: `project_id, user_id, visibility, state, opening, n_updates,
		reserved_ids, n_pending, n_ready, priority, max_running, cancel_after_n_failures,
		created_at, committed_at, ended_at, create_key, callback,
		name, attributes, reserved_groups, client_token`}
	batches := make([]insertedBatch, len(all))
	for i, c := range all {
		batches[i] = c.newRows()
		b := batches[i].row
		s := &c.Settings
		var createKey []byte
		if c.key != nil {
			createKey = c.key.Hash[:]
		}
		clientToken := sql.NullString{String: s.ClientToken, Valid: s.ClientToken != ""}
		rows.add(b.projectID, b.userID, b.Visibility, batchCode(b.State()), b.FirstUpdate, b.nUpdates,
			b.reservedIDs, b.Counts.Pending, b.Counts.Ready, s.Priority, s.MaxRunning, s.CancelAfterNFailures,
			c.createdAt, b.committedAt, b.endedAt, blobOrNull(createKey), s.Callback,
			blobOrNull(c.labels.name), blobOrNull(c.labels.attributes), b.reservedGroups, clientToken)
	}
	reportedID, err := t.Insert(rows.statement(), rows.values...)
	if err != nil {
		return nil, err
	}

	firstID := t.FirstInsertID(reportedID, len(all))
	updates := make([]*updateRow, len(all))
	for i, b := range batches {
		b.row.id = firstID + int64(i)
		b.update.batchID = b.row.id
		updates[i] = b.update
	}
	if err := t.insertUpdates(updates...); err != nil {
		return nil, err
	}
	for _, b := range batches {
		if err := t.insertGroups(b.update, b.Groups); err != nil {
			return nil, err
		}
	}
	return batches, nil
}

// recordCreation notes the creation for the batch's first event and its trail.
func (b insertedBatch) recordCreation() {
	ids := noIDs
	if b.bunch != nil {
		ids = b.bunch.Layout.IDs
	}
	b.row.recordAction(b.actor, batch.ActCreate, ids, "")
}

func (b insertedBatch) receipt() Receipt {
	r := b.update.receipt()
	r.Project = b.Settings.Project
	r.CreatedAt = b.createdAt
	if b.bunch != nil && b.row.committedAt != nil {
		r.NReady = b.bunch.Layout.Ready()
		r.CommittedAt = *b.row.committedAt
	}
	return r
}
