package housekeeping

import (
	"cmp"
	"context"
)

// RunBackgroundTasks finishes the work that was too large for the request that asked for it. It
// cancels the jobs that a cancel covers, and removes the rows of discarded updates and deleted
// batches, until none is left.
//
// Batches take turns step by step, so that a large one does not hold up the others. A batch whose
// step fails is left out of the later turns, and the first such error is returned at the end.
func (h *Housekeeper) RunBackgroundTasks(ctx context.Context) error {
	failed := map[int64]bool{}
	var firstFailure error
	// after is the last batch that has had its turn in this pass over the batches.
	var after int64
	madeProgress := false
	for {
		batchIDs, err := h.db.BackgroundTasks(ctx, after)
		if err != nil {
			return err
		}
		if len(batchIDs) == 0 {
			if !madeProgress {
				return firstFailure
			}
			after = 0
			madeProgress = false
			continue
		}
		paused, err := h.db.Paused(ctx)
		if err != nil || paused {
			return err
		}
		for _, batchID := range batchIDs {
			after = batchID
			if failed[batchID] {
				continue
			}
			foundWork, err := h.db.StepBackgroundTask(ctx, batchID)
			madeProgress = madeProgress || foundWork
			if err != nil {
				failed[batchID] = true
				firstFailure = cmp.Or(firstFailure, err)
			}
		}
	}
}
