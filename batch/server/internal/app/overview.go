package app

import (
	"context"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/outline"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/query"
)

// These bound what an overview reads, whatever the batch's size.
const (
	overviewEvents   = 120
	overviewFailures = 500
)

// Overview is how a batch is doing, at a cost that does not grow with the batch.
type Overview struct {
	// Tallies go with the nodes of the outline.
	Tallies []outline.Tally
	// History is all of the batch's events if WholeHistory, and otherwise a sample.
	History      []batch.Event
	WholeHistory bool
	// Failures may be fewer than the batch has.
	Failures []query.Failure
}

// Outline folds a batch's graph. Only an act that enters the trail changes the result.
func (a *App) Outline(ctx context.Context, c *Caller, batchID int64) (*outline.Outline, error) {
	if _, err := a.asMember(ctx, c, batchID); err != nil {
		return nil, err
	}
	return a.db.Outline(ctx, batchID)
}

// Overview says how a batch is doing. o is the batch's Outline.
func (a *App) Overview(ctx context.Context, c *Caller, batchID int64, o *outline.Outline) (view Overview, err error) {
	if _, err := a.asMember(ctx, c, batchID); err != nil {
		return view, err
	}
	view.Tallies, err = a.db.Tally(ctx, batchID, o)
	if err != nil {
		return view, err
	}
	view.History, view.WholeHistory, err = a.db.History(ctx, batchID, overviewEvents)
	if err != nil {
		return view, err
	}
	view.Failures, err = a.db.Failures(ctx, batchID, overviewFailures)
	return view, err
}

// Relatives returns up to limit of a job's parents, and of its children.
func (a *App) Relatives(ctx context.Context, c *Caller, job batch.Job, limit int) (query.Relatives, error) {
	if _, err := a.asMember(ctx, c, job.BatchID); err != nil {
		return query.Relatives{}, err
	}
	var firstParents []int64
	for id := range idset.Set(job.ParentRanges).All() {
		if len(firstParents) == limit {
			break
		}
		firstParents = append(firstParents, id)
	}
	return a.db.Relatives(ctx, job.BatchID, job.JobID, firstParents, limit)
}

// Preview is the outline of the batch that Create would make. sub must have jobs.
func (a *App) Preview(ctx context.Context, settings batch.Settings, sub Submission) (*outline.Outline, error) {
	owner, err := a.chooseProject(ctx, sub, settings.Project)
	if err != nil {
		return nil, err
	}
	p, err := a.readJobs(ctx, sub, owner)
	if err != nil {
		return nil, err
	}
	layout, err := a.layOut(ctx, sub, p, firstTarget)
	if err != nil {
		return nil, err
	}
	return outline.Read(idset.Set{layout.IDs}, func(ids idset.Set) (jobs []outline.Job, whole bool, err error) {
		for _, r := range ids {
			for row := range layout.Rows(r) {
				for id := row.IDs.First; id <= row.IDs.Last; id++ {
					dependencies, err := row.Children.AppendDependencies(nil, batch.IDRange{First: id, Last: id})
					if err != nil {
						return nil, false, err
					}
					jobs = append(jobs, outline.Job{ID: id, Name: row.Name, Children: plan.ChildrenIn(dependencies)})
				}
			}
		}
		return jobs, true, nil
	})
}
