package db

import (
	"context"
	"fmt"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

// Rerun lifts a complete batch's cancel, and makes the jobs that did not succeed wait to run again, with all their
// descendants and the services that they need. Its cost follows the number of those jobs, not the batch's size.
func (d *DB) Rerun(ctx context.Context, actor Actor, batchID int64, key *Key) (Receipt, error) {
	return d.steer(ctx, batchID, key, func(c *batchChange) (Receipt, error) {
		if !c.row.State().Complete() {
			return Receipt{}, notComplete(c.row, "rerun")
		}
		if c.row.FirstUpdate != lifecycle.UpdateCommitted && c.row.Counts.Total() == 0 {
			return Receipt{}, batch.Errorf(batch.CodeBatchCancelled,
				"batch %d ended before its first commit, so it has nothing to rerun; submit a new one", batchID)
		}
		n, err := c.rerun()
		if err != nil {
			return Receipt{}, err
		}
		c.row.recordAction(actor, batch.ActRerun, noIDs, fmt.Sprintf("%d jobs", n))
		return Receipt{NRerun: n}, nil
	})
}

// rerunSet is jobs that run again.
type rerunSet struct {
	ids idset.Set
	// edges are the completions that these jobs will send their children. Here they only serve to count parents.
	edges []parentCompletion
}

// rerun returns the number of jobs that will run again.
func (c *batchChange) rerun() (int64, error) {
	jobs, err := c.jobsToRerun()
	if err != nil {
		return 0, err
	}
	services, err := c.servicesToRerun(jobs.ids)
	if err != nil {
		return 0, err
	}
	all := rerunSet{ids: idset.New(append(jobs.ids, services.ids...)), edges: append(jobs.edges, services.edges...)}

	// The children of those services that do not run again will be released by them all the same.
	serviceParents := newCompletionTotals(services.edges)
	err = c.eachJobRows(c.row.id, childrenIn(services.edges).Without(all.ids), func(children []jobRow) error {
		return c.writeMoves(stepEach(c, children, func(j *jobRow) lifecycle.ParentServicesRerun {
			return lifecycle.ParentServicesRerun{Count: serviceParents.of(j.id).Count}
		}))
	})
	if err != nil {
		return 0, err
	}
	// In a complete batch, deferred completions can only be for jobs whose parents are now counted anew.
	if _, err := c.takeDeferredCompletions(); err != nil {
		return 0, err
	}
	if err := c.Exec("UPDATE job_groups SET cancelled = FALSE WHERE batch_id = ?", c.row.id); err != nil {
		return 0, err
	}
	c.row.apply(lifecycle.BatchRerun)

	parents := newCompletionTotals(all.edges)
	err = c.eachJobRows(c.row.id, all.ids, func(jobs []jobRow) error {
		return c.writeReruns(stepEach(c, jobs, func(j *jobRow) lifecycle.Rerun {
			return lifecycle.Rerun{Parents: parents.of(j.id).Count}
		}))
	})
	return all.ids.Len(), err
}

// jobsToRerun returns the jobs that did not succeed, with all their descendants.
func (c *batchChange) jobsToRerun() (rerunSet, error) {
	frontier, err := c.unsuccessfulJobs()
	if err != nil {
		return rerunSet{}, err
	}
	var set rerunSet
	// A descendant has succeeded only if it is always_run or follows such a job, so there are few passes.
	for len(frontier) > 0 {
		set.ids = idset.New(append(set.ids, frontier...))
		known := len(set.edges)
		err := c.eachJobRows(c.row.id, frontier, func(jobs []jobRow) error {
			edges, err := c.completionsOf(jobs)
			set.edges = append(set.edges, edges...)
			return err
		})
		if err != nil {
			return rerunSet{}, err
		}
		frontier = childrenIn(set.edges[known:]).Without(set.ids)
	}
	return set, nil
}

func (c *batchChange) unsuccessfulJobs() (idset.Set, error) {
	var ranges []batch.IDRange
	var id int64
	query := c.selectInStates("job_id", c.row.id, lifecycle.StatesWhere(lifecycle.JobState.NeedsRerun)...)
	err := c.Each(query, nil, args{&id}, func() error {
		// Joining consecutive ids as they come keeps the list short.
		last := len(ranges) - 1
		if last >= 0 && ranges[last].Last == id-1 {
			ranges[last].Last = id
		} else {
			ranges = append(ranges, single(id))
		}
		return nil
	})
	return idset.New(ranges), err
}

// servicesToRerun returns the services that succeeded, but are needed again by the jobs that are rerun or by each
// other.
func (c *batchChange) servicesToRerun(rerunJobs idset.Set) (rerunSet, error) {
	condition := fmt.Sprintf("j.job_id IN (SELECT s.job_id FROM services s WHERE s.batch_id = %d)", c.row.id)
	services, err := c.jobRows(c.row.id, primaryKey, condition+" ORDER BY j.job_id")
	if err != nil {
		return rerunSet{}, err
	}
	var set rerunSet
	// Dependents have higher ids, so going down meets each service after all that may need it.
	for _, service := range slices.Backward(services) {
		if !service.shape.IsService() || rerunJobs.Contains(service.id) {
			continue
		}
		edges, err := c.completionsOf([]jobRow{service})
		if err != nil {
			return rerunSet{}, err
		}
		dependents := childrenIn(edges)
		notRerun := dependents.Without(rerunJobs).Without(set.ids)
		if notRerun.Len() < dependents.Len() {
			set.ids = idset.New(append(set.ids, single(service.id)))
			set.edges = append(set.edges, edges...)
		}
	}
	return set, nil
}
