package db

import (
	"cmp"
	"slices"

	"example.com/sheaf/batch/rules/lifecycle"
)

// A job that a round makes Ready often starts in that same round. So the round counts the job as Ready at once, but
// writes its row only when it knows whether the job starts. That spares such a job one of its three writes, and an
// entry at the head of jobs_by_state, which MySQL must step over in every round until it has purged it.
//
// Meanwhile the row still says Pending. Whatever else reads Ready or Pending jobs must call writeReleased first.

// holdReleased takes the children that Finish has released in memory. It keeps the Ready ones in b.released, and
// writes the others.
func (b *roundBatch) holdReleased(children []jobRow) error {
	var others []jobRow
	for _, j := range children {
		// A range must be stored as it is before a start can split it.
		if j.previous == lifecycle.Pending && j.State == lifecycle.Ready && !j.isRange() {
			b.released = append(b.released, j)
		} else {
			others = append(others, j)
		}
	}
	slices.SortFunc(b.released, inQueueOrder)
	return b.writeMoves(movesOf(others))
}

// writeReleased writes the released jobs that have not started.
func (b *roundBatch) writeReleased() error {
	released := b.released
	b.released = nil
	return b.writeMoves(movesOf(released))
}

// dropReleased is for jobs whose rows are about to be written anyway.
func (b *roundBatch) dropReleased(jobIDs []int64) {
	sorted := slices.Sorted(slices.Values(jobIDs))
	b.released = slices.DeleteFunc(b.released, func(j jobRow) bool {
		_, found := slices.BinarySearch(sorted, j.id)
		return found
	})
}

// queueHeadWithReleased is queueHead with the released jobs in their places. If it cannot tell those places from a
// short read, it writes the jobs and leaves the order to the database.
func (b *roundBatch) queueHeadWithReleased(limit int, filter string) ([]jobRow, error) {
	if len(b.released) > 0 && filter == "" {
		head, certain, err := b.mergeReleased(limit)
		if err != nil || certain {
			return head, err
		}
	}
	if err := b.writeReleased(); err != nil {
		return nil, err
	}
	return b.queueHead(limit, filter)
}

// mergeReleased reads only as many rows of the stored queue as the released jobs leave room for, and one more. The
// head is certain if that last row is not part of it, since no unread row can be either.
func (b *roundBatch) mergeReleased(limit int) (head []jobRow, certain bool, err error) {
	// A failure limit may have cancelled a group since the jobs were read.
	if err := b.markCancelledGroups(b.row.id, b.released); err != nil {
		return nil, false, err
	}
	released := b.released[:min(limit, len(b.released))]
	wanted := limit - len(released) + 1
	var stored []jobRow
	if b.row.Counts.Ready > int64(len(b.released)) {
		stored, err = b.queueHead(wanted, "")
		if err != nil {
			return nil, false, err
		}
	}
	if len(stored) == wanted && inQueueOrder(stored[wanted-1], released[len(released)-1]) < 0 {
		return nil, false, nil
	}
	head = slices.Concat(released, stored)
	slices.SortFunc(head, inQueueOrder)
	return head[:min(limit, len(head))], true, nil
}

// inQueueOrder is the order of queueHead.
func inQueueOrder(a, b jobRow) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.id, b.id))
}
