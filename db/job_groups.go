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
	status.BatchID = b.id
	status.CancelRequested = g.CancelRequested || b.Cancelled
	status.CreatedAt = timeOf(g.createdAt)
	status.Rerunning = b.Rerunning
	if !b.Rerunning {
		status.EndedAt = optionalTime(g.endedAt)
	}
	return status
}

// groupRows reads the groups that match a condition, which may end in ORDER BY or LIMIT.
func (t *tx) groupRows(batchID int64, index, condition string) ([]groupRow, error) {
	query := `SELECT group_id, parent_id, update_id, depth, committed, cancelled,
		n_jobs, n_success, n_failed, n_cancelled, cost,
		cancel_after_n_failures, COALESCE(callback, ''), name, attributes, created_at, ended_at
		FROM job_groups` + t.UseIndex("job_groups", index) + " WHERE batch_id = ? AND " + condition
	return collect(t, query, args{batchID}, func(g *groupRow) args {
		return args{
			&g.ID, &g.ParentID, &g.updateID, &g.depth, &g.committed, &g.CancelRequested,
			&g.NJobs, &g.NSuccess, &g.NFailed, &g.NCancelled, &g.Cost,
			&g.cancelAfterNFailures, &g.callback, &g.labels.name, &g.labels.attributes, &g.createdAt, &g.endedAt,
		}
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
	err := eachIDFilter("group_id", idset.New(wanted), func(condition string) error {
		rows, err := t.groupRows(batchID, primaryKey, condition)
		for i := range rows {
			found[rows[i].ID] = &rows[i]
		}
		return err
	})
	return found, err
}

// admits says why the group cannot take a job or a group of the update, or returns nil. g is nil
// if there is no such row.
func (g *groupRow) admits(u *updateRow, id int64) error {
	switch {
	case g == nil || !g.committed && g.updateID != u.id:
		return batch.Errorf(batch.CodeInvalid, "the job group %d does not exist", id)
	case g.CancelRequested:
		return batch.Errorf(batch.CodeGroupCancelled,
			"the job group %d was cancelled, so it takes no more jobs and no groups", id)
	}
	return nil
}

// checkGroups checks the groups that a bunch's jobs go in. One that is cancelled later is seen at the commit.
func (t *tx) checkGroups(b placedBunch) error {
	var ids []int64
	for bucket := range b.Layout.Tallies {
		group := bucket.Group
		if group.InUpdate && group.ID > b.update.nGroups {
			return batch.Errorf(batch.CodeInvalid, "the job group id %d is out of range: update %d reserved %d",
				group.ID, b.update.id, b.update.nGroups)
		}
		if group.ID != 0 {
			ids = append(ids, group.In(b.update.startGroup))
		}
	}
	found, err := t.groupsByID(b.update.batchID, ids)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if err := found[id].admits(b.update, id); err != nil {
			return err
		}
	}
	return nil
}

func (u *updateRow) groupRow(g jobgroup.Spec) *groupRow {
	return &groupRow{
		Status:               jobgroup.Status{ID: u.startGroup + g.ID - 1, ParentID: g.Parent.In(u.startGroup)},
		updateID:             u.id,
		committed:            u.state == lifecycle.UpdateCommitted,
		cancelAfterNFailures: g.CancelAfterNFailures,
		callback:             g.Callback,
		labels:               labels{[]byte(g.Attributes["name"]), plan.PackAttributes(g.Attributes)},
	}
}

func (g *groupRow) sameAs(other *groupRow) bool {
	a, b := g.cancelAfterNFailures, other.cancelAfterNFailures
	sameFailureLimit := a == b || a != nil && b != nil && *a == *b
	return g.ParentID == other.ParentID && g.callback == other.callback && sameFailureLimit &&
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
	rows := &valueRows{table: "job_groups", columns: "batch_id, group_id, parent_id, update_id, depth, committed, " +
		"cancel_after_n_failures, callback, name, attributes, created_at"}
	for _, sent := range groups {
		g := u.groupRow(sent)
		if err := known[g.ParentID].admits(u, g.ParentID); err != nil {
			return err
		}
		if g.ParentID >= g.ID {
			return batch.Errorf(batch.CodeInvalid,
				"the parent of job group %d must have a lower id, and %d is not", g.ID, g.ParentID)
		}
		g.depth = known[g.ParentID].depth + 1
		if g.depth > jobgroup.MaxDepth {
			return jobgroup.ErrTooDeep
		}
		known[g.ID] = g
		rows.add(u.batchID, g.ID, g.ParentID, u.id, g.depth, g.committed,
			g.cancelAfterNFailures, g.callback, blobOrNull(g.labels.name), blobOrNull(g.labels.attributes), t.db.now())
	}
	return t.insertAll(rows, "")
}

// AddGroups stages groups, whose ids rise by 1, in an open update. It reports whether the very same were
// stored before.
func (d *DB) AddGroups(ctx context.Context, batchID, updateID int64, groups []jobgroup.Spec) (bool, error) {
	return valueOf(ctx, d.write, func(t *tx) (replayed bool, err error) {
		if _, err := t.batch(batchID, exclusive); err != nil {
			return false, err
		}
		u, err := t.update(batchID, updateID, shared)
		if err != nil {
			return false, err
		}
		first := groups[0].ID
		last := groups[len(groups)-1].ID
		if first < 1 || last > u.nGroups {
			return false, batch.Errorf(batch.CodeInvalid,
				"the job group ids %d to %d are out of range: update %d reserved %d", first, last, u.id, u.nGroups)
		}
		ids := batch.IDRange{First: u.startGroup + first - 1, Last: u.startGroup + last - 1}
		stored, err := t.groupRows(batchID, primaryKey, between("group_id", ids)+" ORDER BY group_id")
		if err != nil {
			return false, err
		}
		same := slices.EqualFunc(stored, groups, func(g groupRow, sent jobgroup.Spec) bool {
			return g.sameAs(u.groupRow(sent))
		})
		if same && (u.state == lifecycle.UpdateOpen || u.state == lifecycle.UpdateCommitted) {
			return true, nil
		}
		if err := u.requireOpen(); err != nil {
			return false, err
		}
		if len(stored) > 0 {
			return false, batch.Errorf(batch.CodeIDConflict, "some of the job groups %s are already stored "+
				"with other content; a bunch can only be repeated as it was", ids)
		}
		return false, t.insertGroups(u, groups)
	})
}

// GroupOfJob returns the id of the group that holds a job.
func (d *DB) GroupOfJob(ctx context.Context, batchID, jobID int64) (id int64, err error) {
	err = d.read(ctx, func(t *tx) error {
		rows, err := jobRowQuery.first(t, batchID, idset.Set{single(jobID)}, 1)
		if len(rows) > 0 {
			id = rows[0].groupID
		}
		return err
	})
	return id, err
}

// commitGroups makes an update's groups visible. All that it reserved must be there.
func (t *tx) commitGroups(u *updateRow) error {
	if u.nGroups == 0 {
		return nil
	}
	ids := batch.IDRange{First: u.startGroup, Last: u.startGroup + u.nGroups - 1}
	query := "UPDATE job_groups SET committed = TRUE WHERE batch_id = ? AND " + between("group_id", ids)
	n, err := t.ExecCount(query, u.batchID)
	if err != nil {
		return err
	}
	if n != u.nGroups {
		return batch.Errorf(batch.CodeCountMismatch, "update %d reserved %d job groups, and has %d",
			u.id, u.nGroups, n).Because(jobgroup.ErrMissing)
	}
	return nil
}

func (t *tx) committedGroup(b *batchRow, id int64) (*groupRow, error) {
	found, err := t.groupsByID(b.id, []int64{id})
	if err != nil {
		return nil, err
	}
	group := found[id]
	if group == nil || !group.committed {
		return nil, batch.Errorf(batch.CodeNotFound, "batch %d has no committed job group %d", b.id, id)
	}
	return group, nil
}

// Group returns a committed group other than 0.
func (d *DB) Group(ctx context.Context, batchID, groupID int64) (jobgroup.Status, error) {
	return valueOf(ctx, d.read, func(t *tx) (jobgroup.Status, error) {
		b, err := t.batch(batchID, unlocked)
		if err != nil {
			return jobgroup.Status{}, err
		}
		group, err := t.committedGroup(b, groupID)
		if err != nil {
			return jobgroup.Status{}, err
		}
		return group.status(b), nil
	})
}

// Groups returns a page of the committed groups right below one, and whether more follow.
func (d *DB) Groups(ctx context.Context, batchID, parentID int64, p batch.Page) ([]jobgroup.Status, bool, error) {
	page := pager[jobgroup.Status]{limit: p.Limit, entries: []jobgroup.Status{}}
	err := d.snapshot(ctx, func(t *tx) error {
		b, err := t.batch(batchID, unlocked)
		if err != nil {
			return err
		}
		if parentID != 0 {
			if _, err := t.committedGroup(b, parentID); err != nil {
				return err
			}
		}
		condition := fmt.Sprintf("parent_id = %d AND group_id > %d AND committed ORDER BY group_id LIMIT %d",
			parentID, p.After, p.Limit+1)
		rows, err := t.groupRows(batchID, "job_groups_by_parent", condition)
		if err != nil {
			return err
		}
		for _, group := range rows {
			if err := page.add(group.status(b), group.labels.size()); err != nil {
				break // The page is full.
			}
		}
		return nil
	})
	return page.entries, page.more, err
}

// markCancelledGroups sets groupCancelled on the jobs.
func (t *tx) markCancelledGroups(batchID int64, jobs []jobRow) error {
	// The map is made only if a job is in a group, since few are and every round comes here.
	var isCancelled map[int64]bool
	for i := range jobs {
		if jobs[i].groupID == 0 {
			continue
		}
		if isCancelled == nil {
			isCancelled = map[int64]bool{}
		}
		isCancelled[jobs[i].groupID] = false
	}
	if isCancelled == nil {
		return nil
	}
	query := "SELECT group_id FROM job_groups WHERE batch_id = ? AND cancelled AND group_id IN (" +
		numberList(slices.Collect(maps.Keys(isCancelled))) + ")"
	cancelled, err := column[int64](t, query, batchID)
	if err != nil {
		return err
	}
	for _, id := range cancelled {
		isCancelled[id] = true
	}
	for i := range jobs {
		jobs[i].groupCancelled = isCancelled[jobs[i].groupID]
	}
	return nil
}
