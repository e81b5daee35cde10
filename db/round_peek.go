package db

import (
	"fmt"
	"slices"
	"strings"

	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/schedule"
)

// Peek returns up to limit jobs that the batch could start now: by priority, and then in order of id.
// skip.Chosen must be jobs that it has returned before.
func (r *Round) Peek(batchID int64, limit int, skip schedule.Skip) ([]schedule.Candidate, error) {
	b, err := r.lockBatch(batchID)
	if err != nil || b == nil {
		return nil, err
	}
	chosen := int64(len(skip.Chosen))
	room := min(int64(limit), b.row.Counts.Ready-chosen)
	if b.row.maxRunning != nil {
		room = min(room, *b.row.maxRunning-b.row.Counts.Running-chosen)
	}
	if room <= 0 || b.row.Rerunning || b.row.failingDependents || b.row.Cancel() == lifecycle.TotalCancel {
		return nil, nil
	}
	if b.ownerBar != 0 {
		// The driver will drop the batch from its queue, and so must not miss the lifting of the bar.
		b.ownerBar, err = b.settledOwnerBar(b.row)
		if err != nil || b.ownerBar != 0 {
			return nil, err
		}
	}
	worthReading, err := b.queueWorthReading(skip)
	if err != nil || !worthReading {
		return nil, err
	}
	filter := queueFilter(b.whollyChosen(skip.Chosen), skip, b.row.Cancel())
	head, err := b.queueHeadWithReleased(int(room), filter)
	if err != nil {
		return nil, err
	}
	wasStopped, err := b.stoppedForBackfill(batchID, head)
	if err != nil {
		return nil, err
	}
	if b.peeked == nil {
		b.peeked = make(map[int64]*jobRow, len(head))
	}
	isChosen := make(map[int64]bool, len(skip.Chosen))
	for _, id := range skip.Chosen {
		isChosen[id] = true
	}
	candidates := make([]schedule.Candidate, 0, len(head))
	for i := range head {
		j := &head[i]
		if !b.row.job(j).CanStart() {
			// Its group is cancelled. The background task that ends it will wake the driver for the jobs behind it.
			continue
		}
		for id := j.ids().First; id <= j.id && int64(len(candidates)) < room; id++ {
			if isChosen[id] {
				continue
			}
			b.peeked[id] = j
			candidates = append(candidates, schedule.Candidate{
				JobID:      id,
				ShapeID:    schedule.ShapeID{Shared: j.shapeID, Size: string(j.ownSize)},
				Shape:      j.shape,
				Attempt:    j.attempts + 1,
				WasStopped: wasStopped[id],
			})
		}
	}
	return candidates, nil
}

// whollyChosen returns the keys of the peeked rows in which every job has been chosen.
func (b *roundBatch) whollyChosen(chosen []int64) (keys []int64) {
	nChosen := map[int64]int64{}
	for _, id := range chosen {
		row := b.peeked[id]
		nChosen[row.id]++
		if nChosen[row.id] == row.ids().Len() {
			keys = append(keys, row.id)
		}
	}
	return keys
}

// queueWorthReading asks the counters whether there is anything behind the jobs that Peek would pass over,
// since passing over jobs means reading them.
func (c *batchChange) queueWorthReading(skip schedule.Skip) (bool, error) {
	cancelled := c.row.Cancel() != lifecycle.NoCancel
	if !cancelled && len(skip.Pools) == 0 {
		return true, nil
	}
	counters, err := c.committedTallies(c.row.id)
	if err != nil {
		return false, err
	}
	for bucket, tally := range c.tallies {
		counters[bucket] = counters[bucket].Plus(tally)
	}
	if cancelled && sumTallies(counters).ReadyCancellable > jobsCancelledPerStep {
		// The background task will soon have cancelled those that are in the way.
		return false, nil
	}
	for bucket, tally := range counters {
		if tally.Ready > 0 && !slices.Contains(skip.Pools, bucket.Pool) {
			return true, nil
		}
	}
	return false, nil
}

// queueFilter returns conditions on the table j, each led by AND.
func queueFilter(chosenRows []int64, skip schedule.Skip, cancel lifecycle.Cancel) string {
	var filter string
	if len(chosenRows) > 0 {
		filter += " AND j.last_id NOT IN (" + numberList(chosenRows) + ")"
	}
	if len(skip.ShapeIDs) > 0 {
		pairs := make([]string, len(skip.ShapeIDs))
		for i, id := range skip.ShapeIDs {
			pairs[i] = fmt.Sprintf("(%d, x'%x')", id.Shared, id.Size)
		}
		filter += " AND (j.shape_id, COALESCE(j.own_size, x'')) NOT IN (" + strings.Join(pairs, ", ") + ")"
	}
	for _, pool := range skip.Pools {
		filter += " AND (SELECT s.pool FROM shapes s WHERE s.id = j.shape_id) <> " + textLiteral(pool)
	}
	if cancel != lifecycle.NoCancel {
		filter += " AND " + jobsWhere(cancel, lifecycle.Job.CanStart)
	}
	return filter
}

// textLiteral needs no escaping, and compares equal to a text column in both dialects.
func textLiteral(text string) string { return fmt.Sprintf("CAST(x'%x' AS CHAR)", text) }

// queueHead loads the first rows of committed Ready jobs that pass the filter.
func (c *batchChange) queueHead(limit int, filter string) ([]jobRow, error) {
	if c.row.Counts.Total() == c.row.reservedIDs {
		condition := fmt.Sprintf("j.state = %d%s ORDER BY j.priority DESC, j.last_id LIMIT %d",
			lifecycle.Ready, filter, limit)
		return c.jobRows(c.row.id, "jobs_by_state", condition)
	}
	// Some rows are not committed, so seek to the committed ranges within each priority.
	committed, err := c.committedIDs()
	if err != nil {
		return nil, err
	}
	var head []jobRow
	err = c.eachPriority(c.row.id, lifecycle.Ready, func(ofPriority string) error {
		for _, ids := range committed {
			condition := fmt.Sprintf("%s AND %s%s ORDER BY j.last_id LIMIT %d",
				ofPriority, between("j.last_id", ids), filter, limit-len(head))
			jobs, err := c.jobRows(c.row.id, "jobs_by_state", condition)
			if err != nil {
				return err
			}
			head = append(head, jobs...)
			if len(head) == limit {
				return errStop
			}
		}
		return nil
	})
	return head, err
}

// AtMaxRunning reports whether a batch has Ready jobs that its max_running keeps from starting.
func (r *Round) AtMaxRunning(batchID int64) (bool, error) {
	b, err := r.lockBatch(batchID)
	if err != nil || b == nil || b.row.maxRunning == nil {
		return false, err
	}
	return b.row.Counts.Ready > 0 && b.row.Counts.Running >= *b.row.maxRunning, nil
}
