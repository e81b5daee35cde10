package db

import (
	"context"
	"fmt"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

// Rerun clears a complete batch's cancel and makes what did not succeed, with all its descendants
// and the services that they need, wait to run again. Its cost follows those jobs, not the batch.
func (d *DB) Rerun(ctx context.Context, batchID int64, key *Key) (Receipt, error) {
	return d.steer(ctx, batchID, key, func(c *batchChange) (none Receipt, _ error) {
		if !c.row.State().Complete() {
			return none, notComplete(c.row, "rerun")
		}
		if c.row.FirstUpdate != lifecycle.UpdateCommitted && c.row.Counts.Total() == 0 {
			return none, batch.Errorf(batch.CodeBatchCancelled, "batch %d ended before its first commit, so it has nothing to rerun; submit a new one", batchID)
		}
		again, credits, err := c.rerunSet()
		if err != nil {
			return none, err
		}
		services, serviceCredits, err := c.servicesToRerun(again)
		if err != nil {
			return none, err
		}
		again, credits = idset.New(append(again, services...)), append(credits, serviceCredits...)
		if err := c.countAgain(serviceCredits, again); err != nil {
			return none, err
		}
		// In a complete batch they can only be for jobs whose parents are counted anew.
		if _, err := c.takeDeferred(); err != nil {
			return none, err
		}
		if err := c.exec("UPDATE job_groups SET cancelled = FALSE WHERE batch_id = ?", batchID); err != nil {
			return none, err
		}
		c.row.Cancelled, c.row.OverBudget = false, false
		c.row.recordAction(actorOf(ctx), batch.ActRerun, noIDs, fmt.Sprintf("%d jobs", again.Len()))
		// Every parent outside the set has succeeded, so a job waits for just its parents within it.
		parents := newCreditSweep(credits)
		return Receipt{NRerun: again.Len()}, c.eachJobRows(batchID, again, func(jobs []jobRow) error {
			return c.move(jobs, ", attempts_before = n_attempts", func(j *jobRow) lifecycle.Progress {
				if n, _ := parents.at(j.id); n > 0 {
					return lifecycle.Progress{State: lifecycle.Pending, PendingParents: n}
				}
				return lifecycle.Progress{State: lifecycle.Ready}
			})
		})
	})
}

// rerunSet returns the jobs to run again, and a credit for each edge between them.
func (c *batchChange) rerunSet() (again idset.Set, credits []parentCompletion, err error) {
	var unsuccessful []batch.IDRange
	var id int64
	err = c.each(c.selectInStates("job_id", c.row.id, lifecycle.Failed, lifecycle.Errored, lifecycle.Cancelled, lifecycle.CancelledEarly, lifecycle.CancelledEarlyDue),
		nil, args{&id}, func() error {
			if last := len(unsuccessful) - 1; last >= 0 && unsuccessful[last].Last == id-1 {
				unsuccessful[last].Last = id
			} else {
				unsuccessful = append(unsuccessful, single(id))
			}
			return nil
		})
	// A descendant has succeeded only if it is always_run or follows one, so there are few rounds.
	for frontier := idset.New(unsuccessful); len(frontier) > 0 && err == nil; {
		again = idset.New(append(again, frontier...))
		known := len(credits)
		err = c.eachJobRows(c.row.id, frontier, func(jobs []jobRow) (err error) {
			credits, err = c.childCredits(credits, jobs)
			return err
		})
		if err == nil {
			frontier = creditedIDs(credits[known:]).Without(again)
		}
	}
	return again, credits, err
}
