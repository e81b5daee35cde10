package db

import (
	"maps"

	"example.com/sheaf/batch/rules/jobgroup"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
)

// batchChange applies lifecycle events to the committed jobs of one locked batch, and keeps the counters in
// step. Every change of a job's shown state goes through it, and save ends it.
type batchChange struct {
	*tx
	row *batchRow
	// tallies and groups are what save will add to the counters by pool and to those of job groups.
	tallies tallies
	groups  map[int64]groupCounts
	// needsBackgroundTask is true if the change has left jobs to cancel, or children to release.
	needsBackgroundTask bool
	// committed is the ids of the batch's committed jobs, once committedIDs has read them.
	committed idset.Set
}

func (t *tx) beginChange(b *batchRow) *batchChange {
	return &batchChange{tx: t, row: b, tallies: tallies{}}
}

func (c *batchChange) committedIDs() (idset.Set, error) {
	if c.committed != nil {
		return c.committed, nil
	}
	ids, err := c.visibleIDs(c.row)
	if err != nil {
		return nil, err
	}
	c.committed = ids
	return ids, nil
}

// save writes the counters and the batch's row.
func (c *batchChange) save() error {
	if err := c.saveGroups(); err != nil {
		return err
	}
	dropZeroTallies(c.tallies)
	if err := c.addCommitted(map[int64]tallies{c.row.id: c.tallies}); err != nil {
		return err
	}
	if c.needsBackgroundTask {
		if err := c.addBackgroundTask(c.row.id); err != nil {
			return err
		}
	}
	return c.saveBatch(c.row)
}

// apply moves all the jobs of some rows on by an event, and writes those that it changes.
func (c *batchChange) apply(jobs []jobRow, event lifecycle.Event) error {
	return c.writeMoves(stepEach(c, jobs, func(*jobRow) lifecycle.Event { return event }))
}

// applyAndRelease is apply for an event that may end the jobs, whose children must then be released. It
// overwrites the slice.
func (c *batchChange) applyAndRelease(jobs []jobRow, event lifecycle.Event) error {
	if err := c.apply(jobs, event); err != nil {
		return err
	}
	return c.releaseChildren(jobs)
}

// moves has the keys of the rows that have changed, by their new progress.
type moves map[lifecycle.Progress][]batch.IDRange

// movesOf returns the moves that store these rows' progress.
func movesOf(jobs []jobRow) moves {
	moved := moves{}
	for i := range jobs {
		j := &jobs[i]
		moved[j.Progress] = append(moved[j.Progress], single(j.id))
	}
	return moved
}

// stepEach moves each job on by its own event, in memory, and counts the changes. The caller must write the
// moves that it returns. It is not a method, since methods cannot be generic; see lifecycle.Step.
func stepEach[E lifecycle.Event](c *batchChange, jobs []jobRow, eventFor func(*jobRow) E) moves {
	moved := moves{}
	entered := map[batch.JobState][]batch.IDRange{}
	for i := range jobs {
		j := &jobs[i]
		j.previous = j.State
		next := lifecycle.Step(c.row.job(j), eventFor(j))
		if next == j.Progress {
			continue
		}
		c.countJob(j, -1)
		j.Progress = next
		c.countJob(j, +1)
		moved[next] = append(moved[next], single(j.id))

		shown := j.State.Shown()
		if shown != j.previous.Shown() {
			entered[shown] = append(entered[shown], j.ids())
		}
		if j.State.NeedsSweep() {
			c.needsBackgroundTask = true
		}
	}
	for shown, ids := range entered {
		c.row.recordEntered(shown, idset.New(ids))
	}
	return moved
}

// reshape gives a job another shape and always_run.
func (c *batchChange) reshape(j *jobRow, ref shapeRef, alwaysRun bool) error {
	shape, err := c.shape(ref)
	if err != nil {
		return err
	}
	c.countJob(j, -1)
	j.shape = shape
	j.shapeRef = ref
	j.alwaysRun = alwaysRun
	c.countJob(j, +1)
	return c.writeShape(j)
}

// countJob adds a row's jobs, as they are now, to all the counters. With a sign of -1 it takes them out.
func (c *batchChange) countJob(j *jobRow, sign int64) {
	n := sign * j.ids().Len()
	shown := j.State.Shown()
	*c.row.Counts.Of(shown) += n
	c.tallies[j.bucket()] = c.tallies[j.bucket()].Plus(j.tally(n))
	c.countInGroup(j.groupID, countsOfJobs(shown, n))
}

func (j *jobRow) bucket() plan.Bucket {
	return plan.Bucket{Group: jobgroup.Ref{ID: j.groupID}, Pool: j.shape.Pool}
}

// tally is what n such jobs add to their bucket's counters.
func (j *jobRow) tally(n int64) plan.Tally {
	tally := plan.Tally{Jobs: n}
	if j.State.IsReady() {
		tally.AddReady(n, j.shape.CoresMcpu*j.shape.Copies(), j.alwaysRun)
	}
	return tally
}

func dropZeroTallies(counters tallies) {
	maps.DeleteFunc(counters, func(_ plan.Bucket, tally plan.Tally) bool { return tally == plan.Tally{} })
}
