package db

import (
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
)

// defaultChildrenPerStep is how many rows of children one transaction releases. A parent of a million would
// otherwise hold up the driver, and on SQLite every writer, for many seconds.
const defaultChildrenPerStep = 10_000

// parentCompletion is what a range of children get when parents release them, because they have ended or are
// services that have become ready. Each parent of a child is counted exactly once.
type parentCompletion struct {
	children batch.IDRange
	// count is how many parents of each child it stands for, and failed is true if any of them has failed.
	count  int64
	failed bool
}

// releaseChildren takes jobs to which an event has just been applied. For each that has thereby ended or begun
// to serve, and had not released its children before, it releases those that are committed. It overwrites the slice.
func (c *batchChange) releaseChildren(jobs []jobRow) error {
	children, err := c.releaseChildrenInMemory(jobs)
	if err != nil {
		return err
	}
	return c.writeMoves(movesOf(children))
}

// releaseChildrenInMemory is releaseChildren, but returns the children that have changed for the caller to write.
func (c *batchChange) releaseChildrenInMemory(jobs []jobRow) ([]jobRow, error) {
	parents := slices.DeleteFunc(jobs, func(j jobRow) bool {
		return j.previous.ReleasesChildren() || !j.State.ReleasesChildren()
	})
	if len(parents) == 0 {
		return nil, nil
	}
	completions, err := c.completionsOf(parents)
	if err != nil {
		return nil, err
	}
	return c.applyCompletionsInMemory(completions)
}

// completeEarlierParents gives the jobs of an update that is being committed a completion for each parent, in an
// earlier update, that has released its children already.
func (c *batchChange) completeEarlierParents(parents idset.Set, update batch.IDRange) error {
	var released, failed idset.Set
	err := c.eachKeyFilter(c.row.id, parents, func(condition string, among idset.Set) error {
		condition += " AND j.state IN " + releasedStates + " ORDER BY j.last_id"
		rows, err := c.readReleasedParents(condition)
		if err != nil {
			return err
		}
		for _, row := range rows {
			shape, err := c.sharedShape(row.shapeID)
			if err != nil {
				return err
			}
			for _, ids := range among.Within(row.ids) {
				released = released.Append(ids)
				if row.state.FailsNewChildren(shape.IsService()) {
					failed = failed.Append(ids)
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	dependencies, _, err := c.edgesToOtherBunches(c.row.id, released, idset.Set{update}, batch.MaxJobID)
	if err != nil {
		return err
	}
	return c.applyCompletions(completionsFor(dependencies, failed))
}

// releasedParents is consecutive jobs of one state and one row of shapes.
type releasedParents struct {
	ids     batch.IDRange
	shapeID int64
	state   lifecycle.JobState
}

// readReleasedParents returns the rows that match a condition. It joins them as it reads, because an array that has
// run may have millions.
func (c *batchChange) readReleasedParents(condition string) (all []releasedParents, err error) {
	query := "SELECT j.last_id - j.n_before, j.last_id, j.shape_id, j.state FROM jobs j" +
		c.UseIndex("jobs", primaryKey) + " WHERE j.batch_id = ? AND " + condition
	var row releasedParents
	err = c.Each(query, args{c.row.id}, args{&row.ids.First, &row.ids.Last, &row.shapeID, &row.state}, func() error {
		last := len(all) - 1
		if last >= 0 && all[last].ids.Last+1 == row.ids.First && all[last].shapeID == row.shapeID &&
			all[last].state == row.state {
			all[last].ids.Last = row.ids.Last
		} else {
			all = append(all, row)
		}
		return nil
	})
	return all, err
}

// completionsOf returns completions that cover every edge from the parents to a committed job.
func (c *batchChange) completionsOf(parents []jobRow) ([]parentCompletion, error) {
	committed, err := c.committedIDs()
	if err != nil {
		return nil, err
	}
	dependencies, err := c.dependenciesOf(c.row.id, parents, committed)
	if err != nil {
		return nil, err
	}
	var failed []batch.IDRange
	for i := range parents {
		if parents[i].State.FailsChildren() {
			failed = append(failed, parents[i].ids())
		}
	}
	return completionsFor(dependencies, idset.New(failed)), nil
}

// completionsFor returns a completion for each edge, given which of the parents have failed.
func completionsFor(dependencies []plan.Dependency, failed idset.Set) []parentCompletion {
	completions := make([]parentCompletion, 0, len(dependencies))
	for _, d := range dependencies {
		failedParents := failed.Within(d.Parents)
		if !d.Pairwise || len(failedParents) == 0 {
			completions = append(completions, parentCompletion{d.Children, d.ParentsPerChild(), len(failedParents) > 0})
			continue
		}
		for _, parents := range failedParents {
			completions = append(completions, parentCompletion{d.From(parents).Children, 1, true})
		}
		for _, parents := range (idset.Set{d.Parents}).Without(failedParents) {
			completions = append(completions, parentCompletion{d.From(parents).Children, 1, false})
		}
	}
	return completions
}

// applyCompletions releases a bounded number of rows, and leaves the rest to the background task.
func (c *batchChange) applyCompletions(completions []parentCompletion) error {
	children, err := c.applyCompletionsInMemory(completions)
	if err != nil {
		return err
	}
	return c.writeMoves(movesOf(children))
}

// applyCompletionsInMemory is applyCompletions, but returns the children that have changed for the caller to write.
func (c *batchChange) applyCompletionsInMemory(completions []parentCompletion) ([]jobRow, error) {
	if len(completions) == 0 {
		return nil, nil
	}
	limit := int(c.db.ChildrenPerStep)
	totals := sumCompletions(completions)
	// Each total may cut a range, so their number is bounded as well as that of the rows.
	thisStep := totals[:min(len(totals), limit)]
	children, err := c.firstJobRows(c.row.id, childrenIn(thisStep), limit)
	if err != nil {
		return nil, err
	}
	lastReleased := thisStep[len(thisStep)-1].children.Last
	if len(children) == limit {
		lastReleased = min(lastReleased, lastIDIn(children))
	}
	if err := c.deferCompletions(totals.above(lastReleased)); err != nil {
		return nil, err
	}
	children, err = c.split(children, thisStep.cuts())
	if err != nil {
		return nil, err
	}
	// The rest of a range that was cut has no completion, and does not change.
	children = slices.DeleteFunc(children, func(j jobRow) bool { return thisStep.of(j.id).Count == 0 })
	stepEach(c, children, func(j *jobRow) lifecycle.ParentsCompleted { return thisStep.of(j.id) })
	return children, nil
}

// childrenIn returns the ids of all the children that the completions are for.
func childrenIn(completions []parentCompletion) idset.Set {
	ranges := make([]batch.IDRange, len(completions))
	for i, completion := range completions {
		ranges[i] = completion.children
	}
	return idset.New(ranges)
}
