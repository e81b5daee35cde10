package db

import (
	"context"
	"fmt"

	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

// A service's dependents are its children. They wait for it to be ready, not to end, so they get their parent
// completion then. When it ends, they get no second one, but those that have not run no longer can.

// markServing releases the dependents of a service that has become ready, unless it has done so or is stopping.
func (c *batchChange) markServing(service *jobRow) error {
	jobs := []jobRow{*service}
	if err := c.apply(jobs, lifecycle.ServiceReady{}); err != nil {
		return err
	}
	*service = jobs[0]
	if service.State == service.previous {
		return nil
	}
	if err := c.releaseChildren(jobs); err != nil {
		return err
	}
	return c.wakeDriver(c.row.id)
}

func (c *batchChange) dependentIDs(service *jobRow) (idset.Set, error) {
	completions, err := c.completionsOf([]jobRow{*service})
	return childrenIn(completions), err
}

// These conditions are the same under any cancel, which is left to take its own course.
var (
	failedByService = jobsChangedBy(lifecycle.NoCancel, lifecycle.ParentServiceEnded{})
	mayStillRun     = jobsWhere(lifecycle.NoCancel, lifecycle.Job.MayStillRun)
)

// failDependents keeps the dependents of a service that has ended from starting, or from starting again.
func (c *batchChange) failDependents(service *jobRow) error {
	counts := c.row.Counts
	if counts.Pending+counts.Ready+counts.Running == 0 {
		return nil
	}
	dependents, err := c.dependentIDs(service)
	if err != nil {
		return err
	}
	for some := range dependents.Chunks(childrenReleasedPerStep) {
		err := eachIDFilter("j.job_id", some, func(condition string) error {
			jobs, err := c.jobRows(c.row.id, primaryKey, condition+" AND "+failedByService)
			if err != nil {
				return err
			}
			return c.apply(jobs, lifecycle.ParentServiceEnded{})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Dependents tells whether a service is still of use.
type Dependents struct {
	// Exist is true if the service has any dependent, in whatever state.
	Exist bool
	// ActiveID is a dependent that runs or may yet run, or 0 if there is none.
	ActiveID int64
}

// ServiceDependents looks for an active dependent of a service. It tries the one from the last call first, so that
// asking often is cheap however many dependents there are.
func (d *DB) ServiceDependents(
	ctx context.Context, service RunningAttempt, last Dependents,
) (found Dependents, err error) {
	err = d.readJob(ctx, service.BatchID, service.JobID, func(t *tx, b *batchRow, j *jobRow) error {
		findActive := func(condition string) error {
			query := "SELECT job_id FROM jobs j" + t.UseIndex("jobs", primaryKey) +
				" WHERE batch_id = ? AND " + condition + " AND " + mayStillRun + " ORDER BY job_id DESC LIMIT 1"
			_, err := t.One(query, args{b.id}, &found.ActiveID)
			return err
		}
		if last.ActiveID != 0 {
			found.Exist = true
			if err := findActive(fmt.Sprint("job_id = ", last.ActiveID)); err != nil {
				return err
			}
			if found.ActiveID != 0 {
				return nil
			}
		}
		ids, err := t.beginChange(b).dependentIDs(j)
		if err != nil {
			return err
		}
		found.Exist = len(ids) > 0
		return eachIDFilter("job_id", ids, findActive)
	})
	return found, err
}
