package db

import (
	"context"
	"slices"

	"example.com/sheaf/batch"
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

// mayStillRun is the same under any cancel, which is left to take its own course.
var mayStillRun = jobsWhere(lifecycle.NoCancel, lifecycle.Job.MayStillRun)

// failDependents keeps the dependents of a service that has ended from starting, or from starting again.
//
// If there are too many for one transaction, it sees only to those that run, since their attempts may end at any
// time. The others are left to dependentsStep, and the batch starts no job until that has reached them all.
func (c *batchChange) failDependents(service *jobRow) error {
	counts := c.row.Counts
	if counts.Pending+counts.Ready+counts.Running == 0 {
		return nil
	}
	dependents, err := c.dependentIDs(service)
	if err != nil {
		return err
	}
	if dependents.Len() <= c.db.ChildrenPerStep {
		return c.failAllDependents(dependents)
	}
	query := c.selectInStates("last_id", c.row.id, lifecycle.StatesWhere(lifecycle.JobState.IsRunning)...)
	running, err := column[int64](c.tx, query)
	if err != nil {
		return err
	}
	var runningDependents []batch.IDRange
	for _, id := range running {
		if dependents.Contains(id) {
			runningDependents = append(runningDependents, single(id))
		}
	}
	if err := c.failAllDependents(idset.New(runningDependents)); err != nil {
		return err
	}
	c.row.failingDependents = true
	c.needsBackgroundTask = true
	return c.Exec("INSERT INTO ended_services (batch_id, job_id, done_through) VALUES (?, ?, 0)", c.row.id, service.id)
}

func (c *batchChange) failAllDependents(dependents idset.Set) error {
	return c.eachJobRows(c.row.id, dependents, func(jobs []jobRow) error { return c.applyServiceEnded(jobs, dependents) })
}

// applyServiceEnded tells those of the rows' jobs that are among the dependents that their service has ended.
func (c *batchChange) applyServiceEnded(jobs []jobRow, dependents idset.Set) error {
	jobs, err := c.split(jobs, cutsAround(dependents))
	if err != nil {
		return err
	}
	jobs = slices.DeleteFunc(jobs, func(j jobRow) bool { return !dependents.Contains(j.id) })
	return c.apply(jobs, lifecycle.ParentServiceEnded{})
}

// dependentsStep does some of what failDependents has left, and reports whether there was any.
func (t *tx) dependentsStep(b *batchRow) (bool, error) {
	if !b.failingDependents {
		return false, nil
	}
	var serviceID, doneThrough int64
	const query = "SELECT job_id, done_through FROM ended_services WHERE batch_id = ? ORDER BY job_id LIMIT 1"
	found, err := t.One(query, args{b.id}, &serviceID, &doneThrough)
	if err != nil {
		return false, err
	}
	c := t.beginChange(b)
	if found {
		err = c.failNextDependents(serviceID, doneThrough)
	} else {
		b.failingDependents = false
		err = t.wakeDriver(b.id)
	}
	if err != nil {
		return false, err
	}
	return true, c.save()
}

// failNextDependents moves a row of ended_services on by one step, or removes it if no dependent is left.
func (c *batchChange) failNextDependents(serviceID, doneThrough int64) error {
	service, err := c.committedJob(c.row, serviceID)
	if err != nil {
		return err
	}
	dependents, err := c.dependentIDs(service)
	if err != nil {
		return err
	}
	dependents = dependents.Within(idsAbove(doneThrough))
	next, err := c.firstJobRows(c.row.id, dependents, int(c.db.ChildrenPerStep))
	if err != nil {
		return err
	}
	if len(next) == 0 {
		return c.Exec("DELETE FROM ended_services WHERE batch_id = ? AND job_id = ?", c.row.id, serviceID)
	}
	doneThrough = lastIDIn(next)
	if err := c.applyServiceEnded(next, dependents); err != nil {
		return err
	}
	const query = "UPDATE ended_services SET done_through = ? WHERE batch_id = ? AND job_id = ?"
	return c.Exec(query, doneThrough, c.row.id, serviceID)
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
		findActive := func(condition string, among idset.Set) error {
			condition += " AND " + mayStillRun + " ORDER BY j.last_id DESC LIMIT 1"
			rows, err := rowIDsOnly.where(t, b.id, primaryKey, condition)
			if active := among.Intersect(idsOf(rows)); len(active) > 0 {
				found.ActiveID = spanOf(active).Last
			}
			return err
		}
		if last.ActiveID != 0 {
			found.Exist = true
			if err := t.eachKeyFilter(b.id, idset.Set{single(last.ActiveID)}, findActive); err != nil {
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
		return t.eachKeyFilter(b.id, ids, findActive)
	})
	return found, err
}
