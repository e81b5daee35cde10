package db

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
)

// groupRow is a job group. It is visible once its update is committed.
type groupRow struct {
	jobgroup.Status
	updateID             int64
	depth                int
	committed            bool
	cancelAfterNFailures *int64
	callback             string
	labels               labels
	createdAt            int64
	endedAt              *int64
}

func (g *groupRow) status(b *batchRow) jobgroup.Status {
	status := g.Status
	_, status.Attributes = g.labels.unpack()
	status.BatchID, status.CancelRequested = b.id, g.CancelRequested || b.Cancelled
	status.CreatedAt, status.EndedAt = timeOf(g.createdAt), optionalTime(g.endedAt)
	return status
}

func (t *tx) groupRows(batchID int64, index, condition string) ([]groupRow, error) {
	return collect(t, `SELECT group_id, parent_id, update_id, depth, committed, cancelled, n_jobs, n_success, n_failed, n_cancelled, cost,
		cancel_after_n_failures, COALESCE(callback, ''), name, attributes, created_at, ended_at
		FROM job_groups`+t.UseIndex("job_groups", index)+` WHERE batch_id = ? AND `+condition, args{batchID}, func(g *groupRow) args {
		return args{&g.ID, &g.ParentID, &g.updateID, &g.depth, &g.committed, &g.CancelRequested, &g.NJobs, &g.NSuccess, &g.NFailed, &g.NCancelled, &g.Cost,
			&g.cancelAfterNFailures, &g.callback, &g.labels.name, &g.labels.attributes, &g.createdAt, &g.endedAt}
	})
}

// groupsByID returns those of the groups that have a row. Group 0 never has.
func (t *tx) groupsByID(batchID int64, ids []int64) (map[int64]*groupRow, error) {
	var wanted []batch.IDRange
	for _, id := range ids {
		if id > 0 {
			wanted = append(wanted, single(id))
		}
	}
	found := map[int64]*groupRow{}
	return found, eachIDFilter("group_id", idset.New(wanted), func(condition string) error {
		rows, err := t.groupRows(batchID, primaryKey, condition)
		for i := range rows {
			found[rows[i].ID] = &rows[i]
		}
		return err
	})
}

// admits says why the group cannot take a job or a group of the update, or returns nil. g is nil
// if there is no such row.
func (g *groupRow) admits(u *updateRow, id int64) error {
	switch {
	case g == nil || !g.committed && g.updateID != u.id:
		return batch.Errorf(batch.CodeInvalid, "the job group %d does not exist", id)
	case g.CancelRequested:
		return batch.Errorf(batch.CodeGroupCancelled, "the job group %d was cancelled, so it takes no more jobs and no groups", id)
	}
	return nil
}

// checkGroups checks the groups that a bunch's jobs go in. One that is cancelled later is seen at the commit.
func (t *tx) checkGroups(b placedBunch) error {
	var ids []int64
	for bucket := range b.Layout.Tallies {
		if g := bucket.Group; g.InUpdate && g.ID > b.update.nGroups {
			return batch.Errorf(batch.CodeInvalid, "the job group id %d is out of range: update %d reserved %d", g.ID, b.update.id, b.update.nGroups)
		} else if g.ID != 0 {
			ids = append(ids, g.In(b.update.startGroup))
		}
	}
	found, err := t.groupsByID(b.update.batchID, ids)
	for i := 0; i < len(ids) && err == nil; i++ {
		err = found[ids[i]].admits(b.update, ids[i])
	}
	return err
}

func (u *updateRow) groupRow(g jobgroup.Spec) *groupRow {
	return &groupRow{
		Status:   jobgroup.Status{ID: u.startGroup + g.ID - 1, ParentID: g.Parent.In(u.startGroup)},
		updateID: u.id, committed: u.state == lifecycle.UpdateCommitted, cancelAfterNFailures: g.CancelAfterNFailures, callback: g.Callback,
		labels: labels{[]byte(g.Attributes["name"]), plan.PackAttributes(g.Attributes)},
	}
}

func (g *groupRow) sameAs(other *groupRow) bool {
	a, b := g.cancelAfterNFailures, other.cancelAfterNFailures
	return g.ParentID == other.ParentID && g.callback == other.callback && (a == b || a != nil && b != nil && *a == *b) &&
		bytes.Equal(g.labels.name, other.labels.name) && bytes.Equal(g.labels.attributes, other.labels.attributes)
}

// insertGroups needs the batch's lock, so that no parent is cancelled meanwhile.
func (t *tx) insertGroups(u *updateRow, groups []jobgroup.Spec) error {
	if len(groups) == 0 {
		return nil
	}
	parents := make([]int64, len(groups))
	for i, g := range groups {
		parents[i] = g.Parent.In(u.startGroup)
	}
	known, err := t.groupsByID(u.batchID, parents)
	if err != nil {
		return err
	}
	known[0] = &groupRow{committed: true}
	rows := &valueRows{table: "job_groups", columns: "batch_id, group_id, parent_id, update_id, depth, committed, cancel_after_n_failures, callback, name, attributes, created_at"}
	for _, sent := range groups {
		g := u.groupRow(sent)
		if err := known[g.ParentID].admits(u, g.ParentID); err != nil {
			return err
		}
		if g.ParentID >= g.ID {
			return batch.Errorf(batch.CodeInvalid, "the parent of job group %d must have a lower id, and %d is not", g.ID, g.ParentID)
		}
		g.depth = known[g.ParentID].depth + 1
		if g.depth > jobgroup.MaxDepth {
			return jobgroup.ErrTooDeep
		}
		known[g.ID] = g
		rows.add(u.batchID, g.ID, g.ParentID, u.id, g.depth, g.committed, g.cancelAfterNFailures, g.callback, blobOrNull(g.labels.name), blobOrNull(g.labels.attributes), t.db.now())
	}
	return t.insertAll(rows, "")
}

// AddGroups stages groups, whose ids rise by 1, in an open update. It reports whether the very same were stored before.
func (d *DB) AddGroups(ctx context.Context, batchID, updateID int64, groups []jobgroup.Spec) (replayed bool, err error) {
	err = d.write(ctx, func(t *tx) error {
		if _, err := t.batch(batchID, exclusive); err != nil {
			return err
		}
		u, err := t.update(batchID, updateID, shared)
		if err != nil {
			return err
		}
		first, last := groups[0].ID, groups[len(groups)-1].ID
		if first < 1 || last > u.nGroups {
			return batch.Errorf(batch.CodeInvalid, "the job group ids %d to %d are out of range: update %d reserved %d", first, last, u.id, u.nGroups)
		}
		ids := batch.IDRange{First: u.startGroup + first - 1, Last: u.startGroup + last - 1}
		stored, err := t.groupRows(batchID, primaryKey, between("group_id", ids)+" ORDER BY group_id")
		if err != nil {
			return err
		}
		replayed = slices.EqualFunc(stored, groups, func(g groupRow, sent jobgroup.Spec) bool { return g.sameAs(u.groupRow(sent)) })
		switch closed := u.requireOpen(); {
		case replayed && u.state <= lifecycle.UpdateCommitted:
			return nil
		case closed != nil:
			return closed
		case len(stored) > 0:
			return batch.Errorf(batch.CodeIDConflict, "some of the job groups %s are already stored with other content; a bunch can only be repeated as it was", ids)
		}
		return t.insertGroups(u, groups)
	})
	return replayed, err
}

// GroupOfJob returns the id of the group that holds a job.
func (d *DB) GroupOfJob(ctx context.Context, batchID, jobID int64) (id int64, err error) {
	err = d.read(ctx, func(t *tx) error {
		_, err := t.One("SELECT group_id FROM jobs WHERE batch_id = ? AND job_id = ?", args{batchID, jobID}, &id)
		return err
	})
	return id, err
}

func (t *tx) commitGroups(u *updateRow) error {
	if u.nGroups == 0 {
		return nil
	}
	ids := batch.IDRange{First: u.startGroup, Last: u.startGroup + u.nGroups - 1}
	n, err := t.ExecCount("UPDATE job_groups SET committed = TRUE WHERE batch_id = ? AND "+between("group_id", ids), u.batchID)
	if err == nil && n != u.nGroups {
		err = batch.Errorf(batch.CodeCountMismatch, "update %d reserved %d job groups, and has %d", u.id, u.nGroups, n).Because(jobgroup.ErrMissing)
	}
	return err
}

func (t *tx) committedGroup(b *batchRow, id int64) (*groupRow, error) {
	found, err := t.groupsByID(b.id, []int64{id})
	if g := found[id]; err != nil || g != nil && g.committed {
		return g, err
	}
	return nil, batch.Errorf(batch.CodeNotFound, "batch %d has no committed job group %d", b.id, id)
}

// Group returns a committed group other than 0.
func (d *DB) Group(ctx context.Context, batchID, groupID int64) (status jobgroup.Status, err error) {
	err = d.read(ctx, func(t *tx) error {
		b, err := t.batch(batchID, unlocked)
		if err != nil {
			return err
		}
		g, err := t.committedGroup(b, groupID)
		if err == nil {
			status = g.status(b)
		}
		return err
	})
	return status, err
}

// Groups returns a page of the committed groups right below one, and whether more follow.
func (d *DB) Groups(ctx context.Context, batchID, parentID int64, p batch.Page) (_ []jobgroup.Status, more bool, err error) {
	page := pager[jobgroup.Status]{limit: p.Limit, entries: []jobgroup.Status{}}
	err = d.snapshot(ctx, func(t *tx) error {
		b, err := t.batch(batchID, unlocked)
		if err == nil && parentID != 0 {
			_, err = t.committedGroup(b, parentID)
		}
		if err != nil {
			return err
		}
		rows, err := t.groupRows(batchID, "job_groups_by_parent", fmt.Sprintf("parent_id = %d AND group_id > %d AND committed ORDER BY group_id LIMIT %d", parentID, p.After, p.Limit+1))
		for _, g := range rows {
			if page.add(g.status(b), g.labels.size()) != nil {
				break
			}
		}
		return err
	})
	return page.entries, page.more, err
}

// markCancelledGroups sets groupCancelled on the jobs.
func (t *tx) markCancelledGroups(batchID int64, jobs []jobRow) error {
	var ids map[int64]bool
	for i := range jobs {
		if jobs[i].groupID != 0 {
			if ids == nil {
				ids = map[int64]bool{}
			}
			ids[jobs[i].groupID] = false
		}
	}
	if ids == nil {
		return nil
	}
	cancelled, err := column[int64](t, "SELECT group_id FROM job_groups WHERE batch_id = ? AND cancelled AND group_id IN ("+numberList(slices.Collect(maps.Keys(ids)))+")", batchID)
	for _, id := range cancelled {
		ids[id] = true
	}
	for i := range jobs {
		jobs[i].groupCancelled = ids[jobs[i].groupID]
	}
	return err
}
