package db

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

// errPlanOutdated means that a batch has changed since its rerun was planned.
var errPlanOutdated = errors.New("the batch has changed")

// Rerun lifts a complete batch's cancel, and makes the jobs that did not succeed wait to run again, with all their
// descendants and the services that they need. Its cost follows the rows of those jobs, not the batch's size.
//
// It finds the jobs without a lock, and changes them in the steps of rerun_steps.go. The batch is running from
// the first step on, which is when Rerun returns.
func (d *DB) Rerun(ctx context.Context, actor Actor, batchID int64, key *Key) (Receipt, error) {
	for {
		planned, err := valueOf(ctx, d.read, func(t *tx) (rerunPlan, error) { return t.planRerun(batchID) })
		if err != nil {
			return Receipt{}, err
		}
		receipt, err := d.steer(ctx, batchID, key, func(c *batchChange) (Receipt, error) {
			return Receipt{NRerun: planned.nJobs}, c.beginRerun(actor, planned)
		})
		if !errors.Is(err, errPlanOutdated) {
			return receipt, err
		}
	}
}

// rerunPlan is all that a rerun will do.
type rerunPlan struct {
	// serial is that of the batch's last event. The plan holds until the next.
	serial int64
	// nJobs is the number of jobs that will run again.
	nJobs int64
	steps []rerunStep
}

// rerunSet is jobs that run again.
type rerunSet struct {
	ids idset.Set
	// edges are the completions that these jobs will send their children. Here they only serve to count parents.
	edges []parentCompletion
}

func (t *tx) planRerun(batchID int64) (rerunPlan, error) {
	b, err := t.batch(batchID, unlocked)
	if err != nil {
		return rerunPlan{}, err
	}
	if !b.State().Complete() {
		return rerunPlan{}, notComplete(b, "rerun")
	}
	if b.FirstUpdate != lifecycle.UpdateCommitted && b.Counts.Total() == 0 {
		return rerunPlan{}, batch.Errorf(batch.CodeBatchCancelled,
			"batch %d ended before its first commit, so it has nothing to rerun; submit a new one", batchID)
	}
	graph := t.beginChange(b)
	jobs, err := graph.jobsToRerun()
	if err != nil {
		return rerunPlan{}, err
	}
	services, err := graph.servicesToRerun(jobs.ids)
	if err != nil {
		return rerunPlan{}, err
	}
	runAgain := idset.New(slices.Concat(jobs.ids, services.ids))
	ranges := rerunRanges(runAgain, sumCompletions(append(jobs.edges, services.edges...)))
	steps := slices.Collect(slices.Chunk(ranges, int(t.db.JobsPerRerunStep)))
	return rerunPlan{serial: b.lastSerial, nJobs: runAgain.Len(), steps: steps}, nil
}

// rerunRanges returns all that a rerun does, given the jobs that run again and how many parents of each job do.
func rerunRanges(runAgain idset.Set, parents completionTotals) (ranges rerunStep) {
	for _, ids := range runAgain.Without(childrenIn(parents)) {
		ranges = append(ranges, rerunRange{ids: ids, runsAgain: true})
	}
	for _, total := range parents {
		for _, ids := range runAgain.Within(total.children) {
			ranges = append(ranges, rerunRange{ids: ids, parents: total.count, runsAgain: true})
		}
		// The children of services that run again will be released by them, even those that do not run again.
		for _, ids := range (idset.Set{total.children}).Without(runAgain) {
			ranges = append(ranges, rerunRange{ids: ids, parents: total.count})
		}
	}
	slices.SortFunc(ranges, func(a, b rerunRange) int { return cmp.Compare(a.ids.First, b.ids.First) })
	return ranges
}

func (c *batchChange) beginRerun(actor Actor, planned rerunPlan) error {
	if c.row.lastSerial != planned.serial {
		return errPlanOutdated
	}
	// In a complete batch, deferred completions can only be for jobs whose parents are now counted anew.
	if _, err := c.takeDeferredCompletions(); err != nil {
		return err
	}
	// Nor may the end of a service's last run reach dependents that are to run again.
	if err := c.Exec("DELETE FROM ended_services WHERE batch_id = ?", c.row.id); err != nil {
		return err
	}
	c.row.failingDependents = false
	if err := c.Exec("UPDATE job_groups SET cancelled = FALSE WHERE batch_id = ? AND cancelled", c.row.id); err != nil {
		return err
	}
	c.row.apply(lifecycle.BatchRerun)
	c.row.recordAction(actor, batch.ActRerun, noIDs, fmt.Sprintf("%d jobs", planned.nJobs))
	return c.beginRerunSteps(planned.steps)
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
			set.edges = append(set.edges, sumCompletions(edges)...)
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
	var ids batch.IDRange
	states := lifecycle.StatesWhere(lifecycle.JobState.NeedsRerun)
	query := c.selectInStates("last_id - n_before, last_id", c.row.id, states...)
	err := c.Each(query, nil, args{&ids.First, &ids.Last}, func() error {
		// Joining consecutive ids as they come keeps the list short.
		last := len(ranges) - 1
		if last >= 0 && ranges[last].Last == ids.First-1 {
			ranges[last].Last = ids.Last
		} else {
			ranges = append(ranges, ids)
		}
		return nil
	})
	return idset.New(ranges), err
}

// servicesToRerun returns the services that succeeded, but are needed again by the jobs that are rerun or by each
// other.
func (c *batchChange) servicesToRerun(rerunJobs idset.Set) (rerunSet, error) {
	condition := fmt.Sprintf("j.last_id IN (SELECT s.job_id FROM services s WHERE s.batch_id = %d)", c.row.id)
	services, err := c.jobRows(c.row.id, primaryKey, condition+" ORDER BY j.last_id")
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
