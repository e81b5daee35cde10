package db

import (
	"context"
	"errors"
	"slices"

	"example.com/sheaf/batch/rules/lifecycle"
)

// Round is one transaction of the driver, in which it records how attempts ended (Finish), looks at the jobs
// that could start (Peek) and starts some (Start). A job that Finish makes Ready can start in the same round, so
// a chain of jobs costs one transaction for each link.
type Round struct {
	tx *tx
	// batches are those that the round has locked. A deleted batch has a nil entry.
	batches       map[int64]*roundBatch
	costByProject map[int64]float64
	// mustRead is true if Finish may not go by remembered rows, because an earlier try found one out of date.
	mustRead bool
}

type roundBatch struct {
	*batchChange
	ownerBar OwnerBar
	// peeked has the row of each job that Peek has returned, by the job's id.
	peeked map[int64]*jobRow
	// released has the jobs that are counted as Ready and not yet written, in queue order. See round_released.go.
	released []jobRow
	// changed is true if the batch must be saved at the end of the round.
	changed bool
}

// InRound runs do in one transaction, which fails with ErrNotLeader unless epoch is still the lease's. Besides
// starting and finishing jobs, the driver uses it for billing, and for other work that needs that fence or Peek.
//
// do must return the errors of the round's methods, after some of which it is called again. The commit may also fail
// after it has returned. So whatever it changes outside the round must be safe to repeat, and the caller must put it
// right if InRound fails, as the driver does with its queue. What cannot be undone, such as launching an attempt, must
// wait until InRound has succeeded.
func (d *DB) InRound(ctx context.Context, epoch int64, do func(*Round) error) error {
	mustRead := false
	transact := func(t *tx) error {
		r := &Round{tx: t, batches: map[int64]*roundBatch{}, costByProject: map[int64]float64{}, mustRead: mustRead}
		if err := do(r); err != nil {
			return err
		}
		return r.save()
	}
	err := d.asDriver(ctx, epoch, transact)
	if errors.Is(err, errRowChanged) {
		mustRead = true
		return d.asDriver(ctx, epoch, transact)
	}
	return err
}

func (r *Round) save() error {
	for _, b := range r.batches {
		if b == nil || !b.changed {
			continue
		}
		if err := b.writeReleased(); err != nil {
			return err
		}
		if err := b.save(); err != nil {
			return err
		}
	}
	for projectID, cost := range r.costByProject {
		if err := r.tx.Exec("UPDATE projects SET cost = cost + ? WHERE id = ?", cost, projectID); err != nil {
			return err
		}
	}
	return nil
}

// lockBatch locks a batch for the rest of the round. It returns nil for one that was deleted.
func (r *Round) lockBatch(id int64) (*roundBatch, error) {
	if b, ok := r.batches[id]; ok {
		return b, nil
	}
	var bar OwnerBar
	row, err := r.tx.anyBatchWith(id, exclusive, ", "+ownerBarColumn, &bar)
	if err != nil {
		return nil, err
	}
	var b *roundBatch
	if row != nil && row.Exists() {
		b = &roundBatch{batchChange: r.tx.beginChange(row), ownerBar: bar}
	}
	r.batches[id] = b
	return b, nil
}

// Snapshot returns a batch as the round has left it so far. It does not fill in Stopping.
func (r *Round) Snapshot(batchID int64) (BatchSnapshot, error) {
	b, err := r.lockBatch(batchID)
	if err != nil || b == nil {
		return BatchSnapshot{BatchID: batchID, Deleted: true}, err
	}
	return BatchSnapshot{
		BatchID:   batchID,
		UserID:    b.row.userID,
		ProjectID: b.row.projectID,
		Priority:  b.row.priority,
		HasReady:  b.row.Counts.Ready > 0,
		Running:   b.row.Counts.Running > 0,
		Cancelled: b.row.Cancelled,
		Halted:    b.row.Halted,
	}, nil
}

// Start records an attempt of each of the jobs as running. They must be jobs that Peek has returned for the batch
// since its last Start.
//
// A job that cannot start fails the whole round. Peek returns none, since it applies the same rule under the
// batch's lock. Only a Finish in between could cancel one, by reaching a failure limit, so call Finish before Peek.
func (r *Round) Start(batchID int64, jobIDs []int64) ([]RunningAttempt, error) {
	b := r.batches[batchID]
	b.changed = true
	now := r.tx.db.now()
	if err := b.splitOff(jobIDs); err != nil {
		return nil, err
	}
	jobs := make([]jobRow, len(jobIDs))
	attempts := make([]RunningAttempt, len(jobIDs))
	for i, id := range jobIDs {
		j := &jobs[i]
		*j = b.peeked[id].part(single(id))
		if !b.row.job(j).CanStart() {
			return nil, wrongState("job %d was cancelled after it was chosen to start", id)
		}
		j.attempts++
		j.since = now
		attempts[i] = b.row.runningAttempt(j)
	}
	b.peeked = nil
	b.dropReleased(jobIDs)
	moved := stepEach(b.batchChange, jobs, func(*jobRow) lifecycle.Started { return lifecycle.Started{} })
	for i := range jobs {
		attempts[i].row = rowToRemember(&jobs[i])
	}
	return attempts, b.writeStarts(moved, now)
}

// splitOff gives a row of its own to each of these peeked jobs that is in a range.
func (b *roundBatch) splitOff(jobIDs []int64) error {
	var ranges []jobRow
	var at cuts
	for _, id := range slices.Sorted(slices.Values(jobIDs)) {
		row := b.peeked[id]
		if !row.isRange() {
			continue
		}
		at = at.around(single(id))
		if len(ranges) == 0 || lastIDIn(ranges) != row.id {
			ranges = append(ranges, *row)
		}
	}
	_, err := b.split(ranges, at)
	return err
}

// SetRunningCost records what the running attempts of batches and of projects have cost so far. Projects that
// are not named have none running.
func (r *Round) SetRunningCost(byBatch, byProject map[int64]float64) error {
	for id, cost := range byBatch {
		b, err := r.lockBatch(id)
		if err != nil {
			return err
		}
		if b != nil && b.row.runningCost != cost {
			b.row.runningCost = cost
			b.changed = true
		}
	}
	named := []int64{0} // No project has this id, which keeps the list from being empty.
	for id, cost := range byProject {
		named = append(named, id)
		if err := r.tx.Exec("UPDATE projects SET running_cost = ? WHERE id = ?", cost, id); err != nil {
			return err
		}
	}
	return r.tx.Exec("UPDATE projects SET running_cost = 0 WHERE running_cost <> 0 AND id NOT IN (" +
		numberList(named) + ")")
}
