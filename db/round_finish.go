package db

import (
	"fmt"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

// Finish records the ends of attempts of one batch, moves their jobs on, and releases their children. An end
// that has been recorded before is passed over, so a round whose commit went unanswered can be repeated.
func (r *Round) Finish(batchID int64, ended []EndedAttempt) error {
	b, err := r.lockBatch(batchID)
	if err != nil {
		return err
	}
	if b == nil {
		// Deleting a batch does not undo what it cost.
		for i := range ended {
			r.chargeProject(&ended[i])
		}
		return nil
	}
	byJob := make(map[int64]*EndedAttempt, len(ended))
	ids := make([]batch.IDRange, len(ended))
	for i := range ended {
		byJob[ended[i].JobID] = &ended[i]
		ids[i] = single(ended[i].JobID)
	}
	remembered := rememberedRows(ended)
	if remembered == nil || r.mustRead {
		return b.eachJobRows(batchID, idset.New(ids), func(jobs []jobRow) error {
			return r.finishRows(b, jobs, byJob, b.writeMoves)
		})
	}
	if err := b.markCancelledGroups(batchID, remembered); err != nil {
		return err
	}
	return r.finishRows(b, remembered, byJob, b.writeFirstEnds)
}

// finishRows is Finish for the rows of some of the jobs. It stores their new progress with write.
func (r *Round) finishRows(b *roundBatch, jobs []jobRow, byJob map[int64]*EndedAttempt, write func(moves) error) error {
	if err := b.writeReleased(); err != nil {
		return err
	}
	jobs = slices.DeleteFunc(jobs, func(j jobRow) bool {
		return !j.State.IsRunning() || j.attempts != byJob[j.id].Number
	})
	// The jobs are written first, since that shows whether the end of a remembered one has been recorded before.
	moved := stepEach(b.batchChange, jobs, func(j *jobRow) lifecycle.AttemptEnded { return byJob[j.id].event() })
	if err := write(moved); err != nil {
		return err
	}
	records := make([]attemptRecord, len(jobs))
	for i := range jobs {
		j := &jobs[i]
		records[i] = j.record(byJob[j.id])
		r.chargeProject(byJob[j.id])
		b.chargeBatch(byJob[j.id], j.groupID)
	}
	if err := b.recordAttempts(records); err != nil {
		return err
	}
	if err := b.retryOrRelease(jobs, byJob); err != nil {
		return err
	}
	// The failure limits of groups and of the batch are applied before the round starts anything, so that no
	// job starts after the failure that reaches one.
	if err := b.saveGroups(); err != nil {
		return err
	}
	return b.applyFailureLimit()
}

func (r *Round) chargeProject(e *EndedAttempt) {
	if e.Cost > 0 {
		r.costByProject[e.ProjectID] += e.Cost
	}
}

func (b *roundBatch) chargeBatch(e *EndedAttempt, groupID int64) {
	b.countInGroup(groupID, groupCounts{cost: e.Cost})
	b.row.mcpuMillis += e.mcpuMillis()
	b.row.cost += e.Cost
	b.changed = true
}

// retryOrRelease carries out what lifecycle.AttemptEnded has decided for the jobs.
func (b *roundBatch) retryOrRelease(jobs []jobRow, byJob map[int64]*EndedAttempt) error {
	if b.row.Counts.Running == 0 {
		b.row.runningCost = 0 // A leader that died may have left a cost here.
	}
	for i := range jobs {
		j := &jobs[i]
		if j.State.HasEnded() {
			continue
		}
		if err := b.prepareRetry(j, byJob[j.id].Retry); err != nil {
			return err
		}
	}
	// This comes after all the retries, because it may change those jobs again and leave their rows here stale.
	for i := range jobs {
		if !jobs[i].previous.IsServing() {
			continue
		}
		if err := b.failDependents(&jobs[i]); err != nil {
			return err
		}
	}
	children, err := b.releaseChildrenInMemory(jobs)
	if err != nil {
		return err
	}
	return b.holdReleased(children)
}

// applyFailureLimit cancels the batch if it has reached its cancel_after_n_failures.
func (c *batchChange) applyFailureLimit() error {
	failures := c.row.Counts.Failures()
	limit := c.row.cancelAfterNFailures
	if !c.row.ReachedFailureLimit(limit, failures) {
		return nil
	}
	changed := c.row.apply(lifecycle.BatchCancelled)
	if !changed {
		return nil
	}
	detail := fmt.Sprintf("cancel_after_n_failures is %d, and %d have failed", *limit, failures)
	c.row.recordAction(Actor{}, batch.ActCancel, noIDs, detail)
	return c.beginCancel(c.row, forCancel)
}
