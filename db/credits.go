package db

import (
	"cmp"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
)

// parentCompletion is some children's news that one of their parents has ended.
type parentCompletion struct {
	children batch.IDRange
	failed   bool
}

func addCredits(credits []parentCompletion, packed []byte, parent int64, failed bool) ([]parentCompletion, error) {
	children, err := plan.UnpackIDs(packed, parent)
	if err != nil {
		return nil, damaged("a job's list of children", err)
	}
	for _, r := range children {
		credits = append(credits, parentCompletion{r, failed})
	}
	return credits, nil
}

// edgeCredits adds the credits of ended parents' edges into the other bunches that start in into.
func (c *batchChange) edgeCredits(credits []parentCompletion, failed map[int64]bool, into idset.Set) ([]parentCompletion, error) {
	if len(into) == 0 {
		return credits, nil
	}
	parents := make([]batch.IDRange, 0, len(failed))
	for id := range failed {
		parents = append(parents, single(id))
	}
	bounds := between("bunch_start", batch.IDRange{First: into[0].First, Last: into[len(into)-1].Last})
	var parent, bunchStart int64
	var packed []byte
	err := eachIDFilter("parent_id", idset.New(parents), func(condition string) error {
		return c.each("SELECT parent_id, bunch_start, children FROM edges WHERE batch_id = ? AND "+condition+" AND "+bounds,
			args{c.row.id}, args{&parent, &bunchStart, &packed}, func() (err error) {
				if into.Contains(bunchStart) {
					credits, err = addCredits(credits, packed, parent, failed[parent])
				}
				return err
			})
	})
	return credits, err
}

// release tells the committed children of jobs that have just ended.
func (c *batchChange) release(ended []jobRow) error {
	credits, err := c.childCredits(nil, ended)
	if err != nil {
		return err
	}
	return c.applyCredits(credits)
}

// childCredits adds a credit for every edge from the parents to a committed job.
func (c *batchChange) childCredits(credits []parentCompletion, parents []jobRow) ([]parentCompletion, error) {
	visible, err := c.visible()
	if err != nil {
		return nil, err
	}
	failed := make(map[int64]bool, len(parents))
	for _, j := range parents {
		failed[j.id] = j.State != lifecycle.Success && j.State != lifecycle.Serving
		credits, err = addCredits(credits, j.children, j.id, failed[j.id])
		if err != nil {
			return nil, err
		}
	}
	return c.edgeCredits(credits, failed, visible)
}

// completeEarlierParents tells the jobs of an update that is being committed which of their earlier parents have
// ended, or are services that are ready.
func (c *batchChange) completeEarlierParents(parents idset.Set, update batch.IDRange) error {
	failed := map[int64]bool{}
	type parent struct {
		id, shapeID int64
		code        lifecycle.JobState
	}
	err := eachIDFilter("job_id", parents, func(condition string) error {
		released, err := collect(c.tx, "SELECT job_id, shape_id, state FROM jobs"+c.useIndex("jobs", primaryKey)+" WHERE batch_id = ? AND state IN "+releasedCodes+" AND "+condition,
			args{c.row.id}, func(p *parent) args { return args{&p.id, &p.shapeID, &p.code} })
		for _, p := range released {
			shape, err := c.shape(p.shapeID)
			if err != nil {
				return err
			}
			// A service that has stopped is of no use, however well it did.
			failed[p.id] = p.code != lifecycle.Serving && (p.code != lifecycle.Success || shape.Instances > 0)
		}
		return err
	})
	if err != nil {
		return err
	}
	credits, err := c.edgeCredits(nil, failed, idset.Set{update})
	if err != nil {
		return err
	}
	return c.applyCredits(credits)
}

// applyCredits tells a bounded number of children, and leaves the rest to a chore.
func (c *batchChange) applyCredits(credits []parentCompletion) error {
	var ids idset.Set
	for ids = range creditedIDs(credits).Chunks(childrenToldPerStep) {
		break
	}
	if ids.Len() == childrenToldPerStep {
		if err := c.deferCredits(creditsAbove(credits, ids[len(ids)-1].Last)); err != nil {
			return err
		}
	}
	totals := newCreditSweep(credits)
	return c.eachJobRows(c.row.id, ids, func(children []jobRow) error {
		return c.move(children, "", func(j *jobRow) lifecycle.Progress {
			ended, failed := totals.at(j.id)
			return j.afterParentsEnd(ended, failed, c.row.cancels(j))
		})
	})
}

// afterParentsEnd is the rule by which a job stops waiting. A job waits for all its parents even
// when one has failed, so that an always_run job behind it still comes after all of them.
func (j *jobRow) afterParentsEnd(n int64, anyFailed, cancelled bool) lifecycle.Progress {
	p := lifecycle.Progress{State: j.State, PendingParents: j.PendingParents - n, ParentFailed: j.ParentFailed || anyFailed}
	switch {
	case p.PendingParents > 0:
	case p.State == lifecycle.CancelledEarly:
		p.State = lifecycle.CancelledEarlyDue
	case p.State != lifecycle.Pending:
	case cancelled || p.ParentFailed && !j.alwaysRun:
		p.State = lifecycle.CancelPending
	default:
		p.State = lifecycle.Ready
	}
	return p
}

func creditedIDs(credits []parentCompletion) idset.Set {
	ranges := make([]batch.IDRange, len(credits))
	for i, c := range credits {
		ranges[i] = c.children
	}
	return idset.New(ranges)
}

// creditSweep sums overlapping credits for ascending ids, at a cost that follows the number of
// ranges and not their lengths.
type creditSweep struct {
	steps         []creditStep
	ended, failed int64
}

type creditStep struct{ id, ended, failed int64 }

func newCreditSweep(credits []parentCompletion) *creditSweep {
	s := &creditSweep{}
	for _, c := range credits {
		s.steps = append(s.steps, creditStep{c.children.First, 1, flag(c.failed)}, creditStep{c.children.Last + 1, -1, -flag(c.failed)})
	}
	slices.SortFunc(s.steps, func(a, b creditStep) int { return cmp.Compare(a.id, b.id) })
	return s
}

func (s *creditSweep) at(id int64) (ended int64, anyFailed bool) {
	for ; len(s.steps) > 0 && s.steps[0].id <= id; s.steps = s.steps[1:] {
		s.ended += s.steps[0].ended
		s.failed += s.steps[0].failed
	}
	return s.ended, s.failed > 0
}
