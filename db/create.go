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
	// Whole commits a batch that has no jobs. Groups go with that, or with a bunch.
	Whole  bool
	Groups []jobgroup.Spec
}

// creation is a new batch with its first update, and maybe that update's only bunch.
type creation struct {
	settings         batch.Settings
	name, attributes []byte
	row              *batchRow
	update           *updateRow
	bunch            *Bunch
	groups           []jobgroup.Spec
	key              *Key
	createdAt        int64
	actor            Actor
}

func (d *DB) newCreation(ctx context.Context, actor Actor, nb NewBatch, b *Bunch, key *Key) *creation {
	c := &creation{
		settings: nb.Settings, name: []byte(nb.Settings.Label()), attributes: plan.PackAttributes(nb.Settings.Attributes),
		row:    &batchRow{projectID: nb.ProjectID, userID: nb.UserID, nUpdates: 1, lastSerial: 1, reservedGroups: nb.Settings.NGroups},
		update: &updateRow{id: 1, start: 1, size: nb.Settings.NJobs, startGroup: 1, nGroups: nb.Settings.NGroups},
		bunch:  b, groups: nb.Groups, key: key, createdAt: d.now(), actor: actor,
	}
	if b != nil {
		c.update.source, c.update.size = idsPrivate, &b.Plan.Len
	} else if nb.Whole {
		c.update.size = new(int64(0))
		c.update.markCommitted(c.row)
	}
	if c.update.size != nil {
		c.row.reservedIDs = *c.update.size
	}
	return c
}

func (c *creation) receipt() Receipt {
	r := c.update.receipt()
	r.Project, r.CreatedAt = c.settings.Project, c.createdAt
	if c.bunch != nil && c.row.committedAt != nil {
		r.NReady, r.CommittedAt = c.bunch.Layout.Ready(), *c.row.committedAt
	}
	return r
}

// created returns the batch's row with the news of its creation.
func (c *creation) created() *batchRow {
	ids := noIDs
	if c.bunch != nil {
		ids = c.bunch.Layout.IDs
	}
	c.row.recordAction(c.actor, batch.ActCreate, ids, "")
	return c.row
}

// CreateBatch creates an open batch if b is nil, and otherwise a committed one with b's jobs.
func (d *DB) CreateBatch(ctx context.Context, actor Actor, nb NewBatch, b *Bunch, key *Key) (_ Receipt, err error) {
	c := d.newCreation(ctx, actor, nb, b, key)
	if b != nil {
		b.shapeIDs, err = d.shapeIDs(ctx, b.Plan.Shapes)
		if err != nil {
			return Receipt{}, err
		}
		if b.Layout.Large() {
			err = d.createInSteps(ctx, c)
			if batch.CodeOf(err) == batch.CodeNotFound {
				err = errReservationLost // it stalled until its hidden batch was purged
			}
			return c.receipt(), err
		}
		// The rows are written as the commit would leave them, which spares updating them.
		c.update.markCommitted(c.row)
		c.row.countNew(sumTallies(b.Layout.Tallies))
	}
	if c.small() {
		err = d.createTogether(ctx, c)
	} else {
		_, err = d.createWhole(ctx, false, c)
	}
	return c.receipt(), err
}

// small reports whether the creation can share a transaction without holding the others up.
func (c *creation) small() bool {
	jobs, bytes := int64(0), len(c.name)+len(c.attributes)
	if c.bunch != nil {
		jobs, bytes = c.bunch.Plan.Len, bytes+c.bunch.Layout.LabelBytes
	}
	return jobs <= 32 && bytes <= 8<<10 && len(c.groups) == 0
}

func (d *DB) createTogether(ctx context.Context, c *creation) error {
	if err := ctx.Err(); err != nil {
		return sqlconn.Unavailable(err)
	}
	return d.creations.do(c, func(ctx context.Context, all []*creation) []error {
		errs := make([]error, len(all))
		rolledBack, err := d.createWhole(ctx, true, all...)
		// An error with no cause in the driver is one request's own, such as a key that a twin took.
		e, _ := errors.AsType[*batch.Error](err)
		for i := range all {
			errs[i] = err
			if e != nil && e.Cause == nil && rolledBack && len(all) > 1 {
				_, errs[i] = d.createWhole(ctx, false, all[i])
			}
		}
		return errs
	})
}

// createWhole writes batches in one transaction. After an error, certain says that it was rolled back.
func (d *DB) createWhole(ctx context.Context, pipelined bool, all ...*creation) (certain bool, err error) {
	certain = true
	write := d.write
	if pipelined {
		write = func(ctx context.Context, do func(*tx) error) error {
			return d.conn.WritePipelined(ctx, sqlconn.Creations, d.withTx(do))
		}
	}
	err = write(ctx, func(t *tx) error {
		if err := t.insertBatches(all...); err != nil {
			return err
		}
		var bunches []placedBunch
		rows := make([]*batchRow, len(all))
		counters := map[int64]tallies{}
		keys, receipts := make([]*Key, len(all)), make([]Receipt, len(all))
		for i, c := range all {
			rows[i] = c.created()
			keys[i], receipts[i] = c.key, c.receipt()
			if c.bunch != nil {
				placed := placedBunch{c.bunch, c.update}
				bunches, counters[c.row.id] = append(bunches, placed), placed.tallies()
			}
		}
		err := firstError(
			func() error { return t.insertWhole(bunches...) },
			func() error { return t.addCommitted(counters) },
			func() error { return t.countInNewGroups(rows, counters) },
			func() error { return t.publishEvents(rows...) },
			func() error { return t.insertKeys(keys, receipts) },
			t.Flush)
		if err == nil {
			certain = false
			for _, b := range bunches {
				b.Referenced = true
			}
		}
		return err
	})
	return certain, err
}

func (t *tx) countInNewGroups(rows []*batchRow, counters map[int64]tallies) error {
	for _, b := range rows {
		c := t.beginChange(b)
		c.countNewInGroups(counters[b.id])
		if err := c.saveGroups(); err != nil {
			return err
		}
	}
	return nil
}

// createInSteps keeps the batch hidden until all its rows are written.
func (d *DB) createInSteps(ctx context.Context, c *creation) error {
	c.row.Visibility = lifecycle.Creating
	err := d.writeBunch(ctx, c.bunch, func(t *tx) error {
		return firstError(func() error { return t.insertBatches(c) }, func() error { return t.claim(c.update, c.bunch, c.key) })
	})
	if err != nil {
		return err
	}
	return d.fillPrivateClaim(ctx, c.update, c.bunch, func(t *tx, row *batchRow) error {
		c.row = row
		c.created().lastSerial = 0 // saveBatch makes it 1
		if err := t.publish(c.actor, row, c.update, placedBunch{c.bunch, c.update}.tallies(), nil); err != nil {
			return err
		}
		return t.insertKey(c.key, c.receipt())
	})
}

// insertBatches gives the batches their ids and writes their rows and those of their first updates and job groups.
func (t *tx) insertBatches(all ...*creation) error {
	rows := &valueRows{table: "batches", columns: `project_id, user_id, visibility, state, opening, n_updates, reserved_ids, n_pending, n_ready,
		priority, max_running, cancel_after_n_failures, created_at, committed_at, ended_at, create_key, callback, name, attributes, reserved_groups, client_token`}
	for _, c := range all {
		var createKey []byte
		if c.key != nil {
			createKey = c.key.Hash[:]
		}
		b, s := c.row, c.settings
		clientToken := sql.NullString{String: s.ClientToken, Valid: s.ClientToken != ""}
		b.stamp(c.createdAt)
		rows.add(b.projectID, b.userID, b.Visibility, batchCode(b.State()), b.FirstUpdate, b.nUpdates, b.reservedIDs, b.Counts.Pending, b.Counts.Ready,
			s.Priority, s.MaxRunning, s.CancelAfterNFailures, c.createdAt, b.committedAt, b.endedAt, blobOrNull(createKey), s.Callback, blobOrNull(c.name), blobOrNull(c.attributes),
			b.reservedGroups, clientToken)
	}
	reported, err := t.Insert(rows.statement(), rows.values...)
	if err != nil {
		return err
	}
	updates := make([]*updateRow, len(all))
	for i, c := range all {
		c.row.id = t.FirstInsertID(reported, len(all)) + int64(i)
		c.update.batchID, updates[i] = c.row.id, c.update
	}
	err = t.insertUpdates(updates)
	for i := 0; i < len(all) && err == nil; i++ {
		if len(all[i].groups) > 0 {
			err = t.insertGroups(all[i].update, all[i].groups)
		}
	}
	return err
}
