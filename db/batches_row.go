package db

import (
	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/db/internal/sqlconn"
)

// batchRow is the part of a batch that transactions change.
type batchRow struct {
	id, projectID, userID int64
	lifecycle.Batch
	batchSettings
	nUpdates int64
	// reservedIDs and reservedGroups are the highest job id and job group id that updates have been given.
	reservedIDs, reservedGroups int64
	committedAt, endedAt        *int64
	// cost is that of the attempts that have ended, and runningCost that of the others so far.
	cost, runningCost float64
	mcpuMillis        int64
	// lastSerial is the serial of the batch's latest event.
	lastSerial int64
	// failingDependents is true while the table ended_services has a row of the batch. No job starts meanwhile.
	failingDependents bool

	// indexed is what the table's indexes say of the batch. It is nil unless the row was read or saved.
	indexed *indexedColumns
	// event is what saveBatch will record as an event, if anything.
	event *pendingEvent
}

// indexedColumns are those of the table batches that both change and are part of an index.
type indexedColumns struct {
	visibility lifecycle.Visibility
	stateCode  int
}

type batchSettings struct {
	priority                         int
	maxRunning, cancelAfterNFailures *int64
	hasCallback, hasClientToken      bool
	version                          int64
}

const countColumns = "n_pending, n_ready, n_running, n_success, n_failed, n_error, n_cancelled"

func countFields(c *batch.Counts) args {
	return args{&c.Pending, &c.Ready, &c.Running, &c.Success, &c.Failed, &c.Error, &c.Cancelled}
}

// NoBatch is the error for a batch that does not exist or that the caller may not know of.
func NoBatch(id int64) error {
	return batch.Errorf(batch.CodeNotFound, "there is no batch %d in your projects", id)
}

func cancelledBatch(id int64) error {
	return batch.Errorf(batch.CodeBatchCancelled, "batch %d was cancelled, so it takes no more jobs and no commit", id)
}

// anyBatch reads a batch, even one that is being created or has been deleted. It returns nil if there is no row.
func (t *tx) anyBatch(id int64, lock sqlconn.Lock) (*batchRow, error) {
	return t.anyBatchWith(id, lock, "")
}

// anyBatchWith is anyBatch, and scans further columns of the batch b in the same query. Each is led by a comma.
func (t *tx) anyBatchWith(id int64, lock sqlconn.Lock, moreColumns string, moreFields ...any) (*batchRow, error) {
	query := `SELECT project_id, user_id, visibility, opening, cancelled, halted, rerunning, failing_dependents,
		n_updates, reserved_ids, committed_at, ended_at,
		priority, max_running, cancel_after_n_failures, COALESCE(callback, '') <> '', version,
		cost, running_cost, last_serial, client_token IS NOT NULL, reserved_groups, mcpu_ms, state,
		` + countColumns + moreColumns + ` FROM batches b WHERE id = ?` + t.LockClause(lock)
	b := &batchRow{id: id, indexed: &indexedColumns{}}
	fields := append(args{
		&b.projectID, &b.userID, &b.Visibility, &b.FirstUpdate, &b.Cancelled, &b.Halted, &b.Rerunning, &b.failingDependents,
		&b.nUpdates, &b.reservedIDs, &b.committedAt, &b.endedAt,
		&b.priority, &b.maxRunning, &b.cancelAfterNFailures, &b.hasCallback, &b.version,
		&b.cost, &b.runningCost, &b.lastSerial, &b.hasClientToken, &b.reservedGroups, &b.mcpuMillis,
		&b.indexed.stateCode,
	}, countFields(&b.Counts)...)
	found, err := t.One(query, args{id}, append(fields, moreFields...)...)
	if err != nil || !found {
		return nil, err
	}
	b.indexed.visibility = b.Visibility
	return b, nil
}

// batch reads a batch that callers may know of.
func (t *tx) batch(id int64, lock sqlconn.Lock) (*batchRow, error) {
	b, err := t.anyBatch(id, lock)
	if err != nil {
		return nil, err
	}
	if b == nil || !b.Exists() {
		return nil, NoBatch(id)
	}
	return b, nil
}

// apply moves the batch on by an event, and reports whether that changed it. The caller must save it.
func (b *batchRow) apply(event lifecycle.BatchEvent) (changed bool) {
	before := b.Batch
	b.Batch = before.Step(event)
	return b.Batch != before
}

// job returns what the lifecycle rules need to know of one of the batch's jobs.
func (b *batchRow) job(j *jobRow) lifecycle.Job {
	return lifecycle.Job{Progress: j.Progress, AlwaysRun: j.alwaysRun, Cancel: b.CancelInGroup(j.groupCancelled)}
}

// updateTimes keeps the batch's times in step with its state.
func (b *batchRow) updateTimes(now int64) {
	if b.FirstUpdate == lifecycle.UpdateCommitted && b.committedAt == nil {
		b.committedAt = &now
	}
	b.apply(lifecycle.JobsChanged)
	if !b.State().Complete() {
		b.endedAt = nil
	} else if b.endedAt == nil {
		b.endedAt = &now
	}
}

// saveBatch writes the row and tells whoever should know: readers of events, the driver and the callback.
// It needs the batch's lock.
func (t *tx) saveBatch(b *batchRow) error {
	wasComplete := b.endedAt != nil
	b.updateTimes(t.db.now())
	if b.event != nil {
		b.lastSerial++
	}
	if err := t.writeBatch(b); err != nil {
		return err
	}
	if !wasComplete && b.endedAt != nil && b.wantsCallback() {
		if err := t.queueWebhook(b); err != nil {
			return err
		}
	}
	return t.publishEvents(b)
}

func (t *tx) writeBatch(b *batchRow) error {
	assignments := `opening = ?, cancelled = ?, halted = ?, rerunning = ?,
		failing_dependents = ?, n_updates = ?, reserved_ids = ?, committed_at = ?, ended_at = ?,
		n_pending = ?, n_ready = ?, n_running = ?, n_success = ?, n_failed = ?, n_error = ?, n_cancelled = ?,
		priority = ?, max_running = ?, version = ?, cost = ?, running_cost = ?,
		last_serial = ?, reserved_groups = ?, mcpu_ms = ?`
	n := b.Counts
	values := args{b.FirstUpdate, b.Cancelled, b.Halted, b.Rerunning,
		b.failingDependents, b.nUpdates, b.reservedIDs, b.committedAt, b.endedAt,
		n.Pending, n.Ready, n.Running, n.Success, n.Failed, n.Error, n.Cancelled,
		b.priority, b.maxRunning, b.version, b.cost, b.runningCost,
		b.lastSerial, b.reservedGroups, b.mcpuMillis}
	// SQLite writes a page of each index whose column is assigned, even if the value stays the same.
	indexed := indexedColumns{visibility: b.Visibility, stateCode: batchCode(b.State())}
	if b.indexed == nil || *b.indexed != indexed {
		assignments += ", visibility = ?, state = ?"
		values = append(values, indexed.visibility, indexed.stateCode)
		b.indexed = &indexed
	}
	return t.Exec("UPDATE batches SET "+assignments+" WHERE id = ?", append(values, b.id)...)
}

// wantsCallback reports whether the batch's completion is to be announced. To Hail's protocol, whose batches
// have a client token, a batch with no job was complete all along.
func (b *batchRow) wantsCallback() bool {
	return b.hasCallback && b.Exists() && (!b.hasClientToken || b.Counts.Total() > 0)
}

// visibleIDs returns the ids of the batch's committed jobs. It needs no lock: an update that opens
// after b was read lies above b.reservedIDs, and one that is discarded stays on record.
func (t *tx) visibleIDs(b *batchRow) (idset.Set, error) {
	if b.reservedIDs == 0 {
		return nil, nil
	}
	all := idset.Set{{First: 1, Last: b.reservedIDs}}
	if b.Counts.Total() == b.reservedIDs {
		return all, nil
	}
	query := "SELECT start_job_id, start_job_id + n_jobs - 1 FROM updates" + t.UseIndex("updates", "updates_by_state") +
		" WHERE state IN (?, ?, ?) AND batch_id = ? AND n_jobs > 0"
	values := args{lifecycle.UpdateOpen, lifecycle.UpdateDiscarding, lifecycle.UpdateDiscarded, b.id}
	hidden, err := collect(t, query, values, func(r *batch.IDRange) args { return args{&r.First, &r.Last} })
	return all.Without(idset.New(hidden)), err
}
