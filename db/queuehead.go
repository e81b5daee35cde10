package db

import (
	"fmt"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// Candidate is a job that could start.
type Candidate struct {
	JobID, ShapeID int64
	Shape          batch.Shape
}

// Skip is the jobs that a look at a batch's queue passes over.
type Skip struct {
	// Chosen have been picked in this round, and count against max_running.
	Chosen   []int64
	Pools    []string
	ShapeIDs []int64
}

// Peek returns up to limit jobs that the batch could start now, best first.
func (r *Round) Peek(batchID int64, limit int, skip Skip) ([]Candidate, error) {
	b, err := r.batch(batchID)
	if b == nil {
		return nil, err
	}
	chosen := int64(len(skip.Chosen))
	room := min(int64(limit), b.row.Counts.Ready-chosen)
	if b.row.maxRunning != nil {
		room = min(room, *b.row.maxRunning-b.row.Counts.Running-chosen)
	}
	if room <= 0 || b.row.OverBudget {
		return nil, nil
	}
	filter, worthLooking, err := b.queueFilter(skip)
	if !worthLooking {
		return nil, err
	}
	head, err := b.queueHead(int(room), filter)
	if b.peeked == nil {
		b.peeked = make(map[int64]*jobRow, len(head))
	}
	candidates := make([]Candidate, 0, len(head))
	for i := range head {
		// The chore that ends the jobs of a cancelled group wakes the driver for those behind them.
		if j := &head[i]; !b.row.cancels(j) {
			b.peeked[j.id], candidates = j, append(candidates, Candidate{j.id, j.shapeID, j.shape})
		}
	}
	return candidates, err
}

// queueFilter returns conditions on j, each led by AND. Passing over jobs means reading them, so it
// asks the counters first whether there is anything behind them.
func (c *batchChange) queueFilter(skip Skip) (filter string, worthLooking bool, err error) {
	if len(skip.Chosen) > 0 {
		filter += " AND j.job_id NOT IN (" + numberList(skip.Chosen) + ")"
	}
	if len(skip.ShapeIDs) > 0 {
		filter += " AND j.shape_id NOT IN (" + numberList(skip.ShapeIDs) + ")"
	}
	if !c.row.Cancelled && len(skip.Pools) == 0 {
		return filter, true, nil
	}
	counters, err := c.committedTallies(c.row.id)
	if err != nil {
		return "", false, err
	}
	for bucket, tally := range c.tallies {
		counters[bucket] = counters[bucket].Plus(tally)
	}
	for bucket, tally := range counters {
		worthLooking = worthLooking || tally.Ready > 0 && !slices.Contains(skip.Pools, bucket.Pool)
	}
	for _, pool := range skip.Pools {
		filter += fmt.Sprintf(" AND (SELECT s.pool FROM shapes s WHERE s.id = j.shape_id) <> %s", textLiteral(pool))
	}
	if c.row.Cancelled {
		// Only always_run jobs may start, and the chore will soon have cancelled the others.
		filter, worthLooking = filter+" AND j.always_run", worthLooking && sumTallies(counters).ReadyCancellable <= jobsCancelledPerStep
	}
	return filter, worthLooking, nil
}

// textLiteral needs no escaping, and compares equal to a text column in both dialects.
func textLiteral(text string) string { return fmt.Sprintf("CAST(x'%x' AS CHAR)", text) }

func (c *batchChange) queueHead(limit int, filter string) (head []jobRow, err error) {
	if c.row.Counts.Total() == c.row.reservedIDs {
		return c.jobRows(c.row.id, "jobs_by_state", fmt.Sprintf("j.state = %d%s ORDER BY j.priority DESC, j.job_id LIMIT %d", lifecycle.Ready, filter, limit))
	}
	// Some rows are staged, so seek to the committed ranges within each priority.
	visible, err := c.visible()
	if err != nil {
		return nil, err
	}
	err = c.eachPriority(c.row.id, lifecycle.Ready, func(lane string) error {
		for _, ids := range visible {
			jobs, err := c.jobRows(c.row.id, "jobs_by_state", fmt.Sprintf("%s AND %s%s ORDER BY j.job_id LIMIT %d", lane, between("j.job_id", ids), filter, limit-len(head)))
			head = append(head, jobs...)
			if err != nil {
				return err
			}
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
	b, err := r.batch(batchID)
	return b != nil && b.row.Counts.Ready > 0 && b.row.maxRunning != nil && b.row.Counts.Running >= *b.row.maxRunning, err
}
