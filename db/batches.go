package db

import (
	"context"
	"fmt"
	"math"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// Owner is whose a batch is.
type Owner struct {
	ProjectID, UserID int64
	Project           string
	Bar               Bar
	// Deleted batches have only a ProjectID.
	Deleted bool
}

// Owner returns the owner of a batch, also a deleted one.
func (d *DB) Owner(ctx context.Context, batchID int64) (o Owner, err error) {
	err = d.read(ctx, func(t *tx) error {
		found, err := t.one("SELECT b.project_id, b.user_id, p.name, "+barColumn+" FROM batches b JOIN projects p ON p.id = b.project_id WHERE b.id = ? AND b.visibility < ?",
			args{batchID, lifecycle.Creating}, &o.ProjectID, &o.UserID, &o.Project, &o.Bar)
		if err != nil || found {
			return err
		}
		o.Deleted, err = t.one("SELECT project_id FROM deleted_batches WHERE id = ?", args{batchID}, &o.ProjectID)
		if err == nil && !o.Deleted {
			return NoBatch(batchID)
		}
		return err
	})
	return o, err
}

// eachBatch reads statuses in one statement, so that a batch's counts and its staged jobs agree.
func (t *tx) eachBatch(ids []int64, visit func(b batch.Batch, size int) error) error {
	if len(ids) == 0 {
		return nil
	}
	var b batch.Batch
	var l labels
	var state int
	var seen lifecycle.Visibility
	var createdAt int64
	var committedAt, endedAt *int64
	return t.each(`SELECT b.id, b.name, b.attributes, p.name, u.name, b.state, b.visibility, b.cancelled, b.priority, b.max_running,
		b.cancel_after_n_failures, COALESCE(b.callback, ''), b.created_at, b.committed_at, b.ended_at, b.cost + b.running_cost, b.version,
		b.mcpu_ms, COALESCE(b.client_token, ''),		(SELECT COALESCE(SUM(s.n_jobs), 0) FROM staging_counters s WHERE s.batch_id = b.id), `+countColumns+`
		FROM batches b`+t.useIndex("batches", primaryKey)+` LEFT JOIN projects p ON p.id = b.project_id LEFT JOIN users u ON u.id = b.user_id
		WHERE b.id IN (`+numberList(ids)+`) AND b.visibility < ? ORDER BY b.id DESC`, args{lifecycle.Creating},
		append(args{&b.ID, &l.name, &l.attributes, &b.Project, &b.User, &state, &seen, &b.CancelRequested, &b.Priority, &b.MaxRunning,
			&b.CancelAfterNFailures, &b.Callback, &createdAt, &committedAt, &endedAt, &b.Cost, &b.Version, &b.McpuMillis, &b.ClientToken, &b.Staged}, countFields(&b.Counts)...),
		func() error {
			if state < 0 || state >= len(stateOfBatchCode) {
				return damaged("a batch's state", nil)
			}
			b.Name, b.Attributes = l.unpack()
			b.State, b.Archived, b.NJobs = stateOfBatchCode[state], seen == lifecycle.Archived, b.Counts.Total()
			b.Complete = b.State.Complete()
			b.CreatedAt, b.CommittedAt, b.EndedAt = timeOf(createdAt), optionalTime(committedAt), optionalTime(endedAt)
			return visit(b, l.size())
		})
}

// Batch returns a batch's status.
func (d *DB) Batch(ctx context.Context, id int64) (status batch.Batch, err error) {
	err = d.read(ctx, func(t *tx) error {
		err := t.eachBatch([]int64{id}, func(b batch.Batch, _ int) error { status = b; return nil })
		if err == nil && status.ID == 0 {
			return NoBatch(id)
		}
		return err
	})
	return status, err
}

// Batches returns a page of batches, and whether more follow. projectIDs is nil for all projects.
// q.Project is not looked at.
func (d *DB) Batches(ctx context.Context, projectIDs []int64, q batch.BatchQuery) (_ []batch.Batch, more bool, err error) {
	page := pager[batch.Batch]{limit: q.Limit, entries: []batch.Batch{}}
	if projectIDs != nil && len(projectIDs) == 0 {
		return page.entries, false, nil
	}
	err = d.snapshot(ctx, func(t *tx) error {
		lanes, err := t.batchLanes(projectIDs, q)
		if err != nil {
			return err
		}
		search, values := searchFilter(q.Search)
		ids := batch.IDRange{First: 1, Last: math.MaxInt64}
		if q.After > 0 {
			ids.Last = q.After - 1
		}
		var newest []int64
		for _, lane := range lanes {
			found, err := column[int64](t, "SELECT id FROM batches"+lane+" AND "+between("id", ids)+search+" ORDER BY id DESC LIMIT ?", append(values, q.Limit+1)...)
			if err != nil {
				return err
			}
			newest = append(newest, found...)
			slices.Sort(newest)
			if len(newest) > q.Limit {
				newest = newest[len(newest)-q.Limit-1:]
				ids.First = newest[0]
			}
		}
		return t.eachBatch(newest, page.add)
	})
	return page.entries, page.more, err
}

// batchLanes splits a query into index ranges that are each in order of id. Merging their heads
// costs the same however many batches there are.
func (t *tx) batchLanes(projectIDs []int64, q batch.BatchQuery) (lanes []string, err error) {
	const mostProjectLanes = 8
	inProjects := ""
	if projectIDs != nil {
		inProjects = " AND project_id IN (" + numberList(projectIDs) + ")"
	}
	var heads []string
	switch {
	case q.User != "":
		userID, err := t.idOf("users", q.User)
		if userID == 0 {
			return nil, err
		}
		heads = []string{fmt.Sprintf("%s WHERE user_id = %d%s AND", t.useIndex("batches", "batches_by_user"), userID, inProjects)}
	case projectIDs != nil && len(projectIDs) <= mostProjectLanes:
		for _, id := range projectIDs {
			heads = append(heads, fmt.Sprintf("%s WHERE project_id = %d AND", t.useIndex("batches", "batches_by_project"), id))
		}
	default:
		heads = []string{t.useIndex("batches", "batches_by_state") + " WHERE TRUE" + inProjects + " AND"}
	}
	seen := lifecycle.Listed
	if q.Archived {
		seen = lifecycle.Archived
	}
	for _, head := range heads {
		for code, state := range stateOfBatchCode {
			if len(q.States) == 0 || slices.Contains(q.States, state) {
				lanes = append(lanes, fmt.Sprintf("%s visibility = %d AND state = %d", head, seen, code))
			}
		}
	}
	return lanes, nil
}
