package db

import (
	"context"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// Owner is whose a batch is.
type Owner struct {
	ProjectID, UserID int64
	Project           string
	Blocked           BlockReason
	// Deleted batches have only a ProjectID.
	Deleted bool
}

// Owner returns the owner of a batch, also a deleted one.
func (d *DB) Owner(ctx context.Context, batchID int64) (o Owner, err error) {
	err = d.read(ctx, func(t *tx) error {
		found, err := t.One("SELECT b.project_id, b.user_id, p.name, "+blockReasonColumn+" FROM batches b JOIN projects p ON p.id = b.project_id WHERE b.id = ? AND b.visibility < ?",
			args{batchID, lifecycle.Creating}, &o.ProjectID, &o.UserID, &o.Project, &o.Blocked)
		if err != nil || found {
			return err
		}
		o.Deleted, err = t.One("SELECT project_id FROM deleted_batches WHERE id = ?", args{batchID}, &o.ProjectID)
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
	return t.Each(`SELECT b.id, b.name, b.attributes, p.name, u.name, b.state, b.visibility, b.cancelled, b.priority, b.max_running,
		b.cancel_after_n_failures, COALESCE(b.callback, ''), b.created_at, b.committed_at, b.ended_at, b.cost + b.running_cost, b.version,
		b.mcpu_ms, COALESCE(b.client_token, ''),		(SELECT COALESCE(SUM(s.n_jobs), 0) FROM staging_counters s WHERE s.batch_id = b.id), `+countColumns+`
		FROM batches b`+t.UseIndex("batches", primaryKey)+` LEFT JOIN projects p ON p.id = b.project_id LEFT JOIN users u ON u.id = b.user_id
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
