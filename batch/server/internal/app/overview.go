package app

import (
	"context"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/outline"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/query"
	"example.com/sheaf/db"
)

// What an overview reads at most, whatever the batch's size.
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
func (s *App) Outline(ctx context.Context, c *Caller, batchID int64) (*outline.Outline, error) {
	if _, err := s.asMember(ctx, c, batchID); err != nil {
		return nil, err
	}
	return s.db.Outline(ctx, batchID)
}

// Overview takes the batch's outline.
func (s *App) Overview(ctx context.Context, c *Caller, batchID int64, o *outline.Outline) (v Overview, err error) {
	if _, err := s.asMember(ctx, c, batchID); err != nil {
		return v, err
	}
	v.Tallies, err = s.db.Tally(ctx, batchID, o)
	if err != nil {
		return v, err
	}
	v.History, v.WholeHistory, err = s.db.History(ctx, batchID, overviewEvents)
	if err != nil {
		return v, err
	}
	v.Failures, err = s.db.Failures(ctx, batchID, overviewFailures)
	return v, err
}

// Relatives returns up to limit of a job's parents, and of its children.
func (s *App) Relatives(ctx context.Context, c *Caller, job batch.Job, limit int) (query.Relatives, error) {
	if _, err := s.asMember(ctx, c, job.BatchID); err != nil {
		return query.Relatives{}, err
	}
	return s.db.Relatives(ctx, job.BatchID, job.JobID, job.ParentIDs, limit)
}

// Preview is the outline of the batch that Create would make. sub must have jobs.
func (s *App) Preview(ctx context.Context, settings batch.Settings, sub Submission) (*outline.Outline, error) {
	nb, _, err := s.newBatch(ctx, sub, settings)
	if err != nil {
		return nil, err
	}
	p, err := s.readJobs(ctx, sub, nb.ProjectID, nb.Settings.Project)
	if err != nil {
		return nil, err
	}
	layout, err := s.layOut(ctx, sub, p, db.Target{Start: 1})
	if err != nil {
		return nil, err
	}
	return outline.Read(idset.Set{layout.IDs}, func(ids idset.Set) (jobs []outline.Job, whole bool, err error) {
		for _, r := range ids {
			for row := range layout.Rows(r) {
				children, err := plan.UnpackIDs(row.Children, row.ID)
				if err != nil {
					return nil, false, err
				}
				jobs = append(jobs, outline.Job{ID: row.ID, Name: row.Name, Children: children})
			}
		}
		return jobs, true, nil
	})
}
