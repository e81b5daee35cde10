package db

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// FindBatches returns a page of the listed batches that pass a filter, newest first, and whether
// more follow. projectIDs is nil for all projects.
func (d *DB) FindBatches(ctx context.Context, projectIDs []int64, filter batch.Filter, p batch.Page) (_ []batch.Batch, more bool, err error) {
	page := pager[batch.Batch]{limit: p.Limit, entries: []batch.Batch{}}
	where, err := batchColumns.where(filter)
	if err != nil || projectIDs != nil && len(projectIDs) == 0 {
		return page.entries, false, err
	}
	below := int64(math.MaxInt64)
	if p.After > 0 {
		below = p.After
	}
	err = d.snapshot(ctx, func(t *tx) error {
		lanes, err := t.batchLanes(projectIDs, batch.BatchQuery{User: onlyUser(filter)})
		var ids []int64
		for i := 0; i < len(lanes) && err == nil; i++ {
			var head []int64
			head, err = column[int64](t, fmt.Sprintf("SELECT id FROM batches%s AND id < %d%s ORDER BY id DESC LIMIT %d", lanes[i], below, where, p.Limit+1))
			ids = append(ids, head...)
		}
		slices.Sort(ids)
		if err != nil {
			return err
		}
		return t.eachBatch(ids[max(0, len(ids)-p.Limit-1):], page.add)
	})
	return page.entries, page.more, err
}

// onlyUser returns the user that the filter insists on, if any, for whom there is an index.
func onlyUser(filter batch.Filter) string {
	for _, term := range filter {
		if !term.Not && len(term.Any) == 1 && term.Any[0].Field == batch.FieldUser && term.Any[0].Op == batch.OpEqual {
			return term.Any[0].Text
		}
	}
	return ""
}

// FindJobs returns a page of the committed jobs that pass a filter, and whether more follow.
func (d *DB) FindJobs(ctx context.Context, batchID int64, q batch.JobFilter) (_ []batch.JobRecord, more bool, err error) {
	page := pager[batch.JobRecord]{limit: q.Limit, entries: []batch.JobRecord{}}
	where, err := jobColumns.where(q.Filter)
	if err != nil {
		return nil, false, err
	}
	switch {
	case !q.Recursive:
		where += fmt.Sprintf(" AND group_id = %d", q.GroupID)
	case q.GroupID != 0:
		// With jobgroup.MaxDepth at 2, a group's children have none of their own.
		where += fmt.Sprintf(" AND (group_id = %d OR group_id IN (SELECT g.group_id FROM job_groups g WHERE g.batch_id = %d AND g.parent_id = %[1]d))", q.GroupID, batchID)
	}
	err = d.snapshot(ctx, func(t *tx) error {
		b, err := t.batch(batchID, unlocked)
		if err == nil && q.GroupID != 0 {
			_, err = t.committedGroup(b, q.GroupID)
		}
		if err != nil {
			return err
		}
		visible, err := t.visibleIDs(b)
		visible = visible.Within(batch.IDRange{First: min(q.After, batch.MaxJobID) + 1, Last: batch.MaxJobID})
		for i := 0; i < len(visible) && err == nil && !page.more; i++ {
			err = t.addRecords(&page, batchID, between("job_id", visible[i])+where)
		}
		return err
	})
	return page.entries, page.more, err
}

var recordColumns = strings.Join([]string{
	"job_id, name, attributes, state, priority, always_run, version",
	jobColumns[batch.FieldExitCode], ofLastAttempt("a.started_at", endedStates...), jobColumns[batch.FieldEnd], jobColumns[batch.FieldCost],
	"(SELECT COALESCE(SUM(s.cores_mcpu * (a.ended_at - a.started_at)), 0) FROM attempts a JOIN shapes s ON s.id = a.shape_id WHERE " + ownAttempts + ")",
}, ", ")

func (t *tx) addRecords(page *pager[batch.JobRecord], batchID int64, condition string) error {
	r := batch.JobRecord{JobSummary: batch.JobSummary{BatchID: batchID}}
	var l labels
	var code lifecycle.JobState
	var started, ended *int64
	query := fmt.Sprintf("SELECT %s FROM jobs%s WHERE batch_id = %d AND %s ORDER BY job_id LIMIT %d",
		recordColumns, t.useIndex("jobs", primaryKey), batchID, condition, page.limit+1-len(page.entries))
	into := args{&r.JobID, &l.name, &l.attributes, &code, &r.Priority, &r.AlwaysRun, &r.Version, &r.ExitCode, &started, &ended, &r.Cost, &r.McpuMillis}
	return t.each(query, nil, into, func() error {
		if !code.Valid() {
			return damaged(fmt.Sprintf("the state of job %d", r.JobID), nil)
		}
		r.State, r.StartedAt, r.EndedAt = code.Shown(), optionalTime(started), optionalTime(ended)
		r.Name, r.Attributes = l.unpack()
		return page.add(r, l.size())
	})
}
