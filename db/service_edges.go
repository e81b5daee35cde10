package db

import (
	"context"
	"fmt"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

// An edge from a service is satisfied when the service is ready. So its children are told then,
// once, and when it ends those that have not run are told only that they cannot.

// serve releases the dependents of a service that has become ready.
func (c *batchChange) serve(j *jobRow) error {
	jobs := []jobRow{*j}
	return firstError(
		func() error {
			return c.move(jobs, "", func(j *jobRow) lifecycle.Progress { return j.in(lifecycle.Serving) })
		},
		func() error { *j = jobs[0]; return c.release(jobs) },
		func() error { return c.wakeDriver(c.row.id) })
}

func (c *batchChange) dependents(j jobRow) (idset.Set, error) {
	credits, err := c.childCredits(nil, []jobRow{j})
	return creditedIDs(credits), err
}

// unendedCodes is the codes of the jobs that are running or may yet run.
var unendedCodes = fmt.Sprintf("(%d, %d, %d, %d, %d, %d, %d)", lifecycle.Pending, lifecycle.Ready, lifecycle.BackingOff, lifecycle.Running, lifecycle.Stopping, lifecycle.Serving, lifecycle.ServingStopping)

// abandonDependents keeps the dependents of a service that has ended from starting, or starting again.
func (c *batchChange) abandonDependents(service jobRow) error {
	ids, err := c.dependents(service)
	if n := c.row.Counts; err != nil || n.Pending+n.Ready+n.Running == 0 {
		return err
	}
	for some := range ids.Chunks(childrenToldPerStep) {
		err := eachIDFilter("j.job_id", some, func(condition string) error {
			jobs, err := c.jobRows(c.row.id, primaryKey, condition+" AND NOT j.always_run AND j.state IN "+unendedCodes)
			if err != nil {
				return err
			}
			return c.move(jobs, "", func(j *jobRow) lifecycle.Progress {
				p := j.Progress
				p.ParentFailed = true
				if p.State.Shown() == batch.Ready {
					p.State = lifecycle.CancelPending
				}
				return p
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Dependents is whether a service is still of use.
type Dependents struct {
	Exist bool
	// ActiveID is a dependent that runs or may yet run, or 0 if there is none.
	ActiveID int64
}

// ServiceDependents looks at the last witness first, so that asking often is cheap however many dependents there are.
func (d *DB) ServiceDependents(ctx context.Context, claim RunningAttempt, last Dependents) (need Dependents, err error) {
	err = d.readJob(ctx, claim.BatchID, claim.JobID, func(t *tx, b *batchRow, j *jobRow) error {
		find := func(condition string) error {
			_, err := t.one("SELECT job_id FROM jobs"+t.useIndex("jobs", primaryKey)+" WHERE batch_id = ? AND "+condition+" AND state IN "+unendedCodes+
				" AND (always_run OR NOT parent_failed OR state IN "+runningCodes+") ORDER BY job_id DESC LIMIT 1", args{b.id}, &need.ActiveID)
			return err
		}
		need.Exist = last.ActiveID != 0
		if need.Exist {
			if err := find(fmt.Sprint("job_id = ", last.ActiveID)); err != nil || need.ActiveID != 0 {
				return err
			}
		}
		ids, err := t.beginChange(b).dependents(*j)
		need.Exist = len(ids) > 0
		if err != nil {
			return err
		}
		return eachIDFilter("job_id", ids, find)
	})
	return need, err
}

// servicesToRerun returns the services that succeeded but are needed again by jobs in again, or by
// each other, with a credit for each of their edges.
func (c *batchChange) servicesToRerun(again idset.Set) (services idset.Set, credits []parentCompletion, err error) {
	jobs, err := c.jobRows(c.row.id, primaryKey, fmt.Sprintf("j.job_id IN (SELECT s.job_id FROM services s WHERE s.batch_id = %d) ORDER BY j.job_id", c.row.id))
	if err != nil {
		return nil, nil, err
	}
	// Dependents have higher ids, so going down meets each service after all that may need it.
	for _, j := range slices.Backward(jobs) {
		own, err := c.childCredits(nil, []jobRow{j})
		if err != nil {
			return nil, nil, err
		}
		ids := creditedIDs(own)
		if j.shape.Instances > 0 && !again.Contains(j.id) && ids.Without(again).Without(services).Len() < ids.Len() {
			services, credits = idset.New(append(services, single(j.id))), append(credits, own...)
		}
	}
	return services, credits, nil
}

// countAgain makes jobs that stay as they ended count their services as parents once more, since
// those will tell all their children when they are ready.
func (c *batchChange) countAgain(credits []parentCompletion, again idset.Set) error {
	parents := newCreditSweep(credits)
	return c.eachJobRows(c.row.id, creditedIDs(credits).Without(again), func(jobs []jobRow) error {
		return c.move(jobs, "", func(j *jobRow) lifecycle.Progress {
			n, _ := parents.at(j.id)
			return lifecycle.Progress{State: j.State, PendingParents: n}
		})
	})
}
