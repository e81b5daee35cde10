package db

import (
	"maps"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
)

// batchChange moves committed jobs of one locked batch between states and keeps the counters in step.
// Every such move goes through it, and save ends it.
type batchChange struct {
	*tx
	row     *batchRow
	tallies tallies
	groups  map[int64]groupCounts
	// needsBackgroundTask is true if the change left jobs to cancel or to release.
	needsBackgroundTask bool
	visibleSet          idset.Set
}

func (t *tx) beginChange(b *batchRow) *batchChange {
	return &batchChange{tx: t, row: b, tallies: tallies{}}
}

func (c *batchChange) visible() (_ idset.Set, err error) {
	if c.visibleSet == nil {
		c.visibleSet, err = c.visibleIDs(c.row)
	}
	return c.visibleSet, err
}

func (c *batchChange) save() error {
	if err := c.saveGroups(); err != nil {
		return err
	}
	maps.DeleteFunc(c.tallies, func(_ plan.Bucket, t plan.Tally) bool { return t == plan.Tally{} })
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

func (j *jobRow) in(state lifecycle.JobState) lifecycle.Progress {
	p := j.Progress
	p.State = state
	return p
}

// jobRow is what a change needs to know of a job.
type jobRow struct {
	id int64
	lifecycle.Progress
	alwaysRun      bool
	groupID        int64
	groupCancelled bool
	shapeID        int64
	shape          batch.Shape
	children       []byte
	// attempts counts those begun, and earlier those of them before the last rerun, or is -1.
	attempts, attemptsBeforeRerun int
	since, version                int64
}

// jobRows loads the batch's jobs that match a condition on j, through the given index.
func (t *tx) jobRows(batchID int64, index, condition string) ([]jobRow, error) {
	rows, err := collect(t, `SELECT j.job_id, j.state, j.n_pending_parents, j.parent_failed, j.always_run, j.children,
		j.n_attempts, COALESCE(j.attempts_before, -1), j.since, j.version, j.shape_id, j.group_id
		FROM jobs j`+t.useIndex("jobs", index)+` WHERE j.batch_id = ? AND `+condition, args{batchID},
		func(j *jobRow) args {
			return args{&j.id, &j.State, &j.PendingParents, &j.ParentFailed, &j.alwaysRun, &j.children, &j.attempts, &j.attemptsBeforeRerun, &j.since, &j.version, &j.shapeID, &j.groupID}
		})
	for i := 0; i < len(rows) && err == nil; i++ {
		if j := &rows[i]; !j.State.Valid() {
			err = damaged("a job's state", nil)
		} else {
			j.shape, err = t.shape(j.shapeID)
		}
	}
	if err == nil {
		err = t.markCancelledGroups(batchID, rows)
	}
	return rows, err
}

// eachJobRows loads the jobs with these ids, in order, a bounded number at a time.
func (t *tx) eachJobRows(batchID int64, ids idset.Set, do func([]jobRow) error) error {
	for some := range ids.Chunks(20_000) {
		var all []jobRow
		err := eachIDFilter("j.job_id", some, func(condition string) error {
			rows, err := t.jobRows(batchID, primaryKey, condition+" ORDER BY j.job_id")
			all = append(all, rows...)
			return err
		})
		if err != nil {
			return err
		}
		if err := do(all); err != nil {
			return err
		}
	}
	return nil
}

// move gives each job the progress that next returns for it, with one UPDATE for all that end up alike.
// alsoSet is further assignments for the jobs that change, each led by a comma.
func (c *batchChange) move(jobs []jobRow, alsoSet string, next func(*jobRow) lifecycle.Progress) error {
	groups := map[lifecycle.Progress][]batch.IDRange{}
	entered := map[batch.JobState][]batch.IDRange{}
	for i := range jobs {
		j := &jobs[i]
		to := next(j)
		if to == j.Progress {
			continue
		}
		if state := to.State.Shown(); state != j.State.Shown() {
			entered[state] = append(entered[state], single(j.id))
		}
		c.addUp(j, -1)
		j.Progress = to
		c.addUp(j, +1)
		c.needsBackgroundTask = c.needsBackgroundTask || to.State == lifecycle.CancelPending || to.State == lifecycle.CancelledEarlyDue
		groups[to] = append(groups[to], single(j.id))
	}
	for state, ids := range entered {
		c.row.recordEntered(state, idset.New(ids))
	}
	for to, ids := range groups {
		err := eachIDFilter("job_id", idset.New(ids), func(condition string) error {
			return c.exec("UPDATE jobs"+c.useIndex("jobs", primaryKey)+" SET state = ?, n_pending_parents = ?, parent_failed = ?"+alsoSet+" WHERE batch_id = ? AND "+condition,
				to.State, to.PendingParents, to.ParentFailed, c.row.id)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *batchChange) addUp(j *jobRow, n int64) {
	*c.row.Counts.Of(j.State.Shown()) += n
	c.tallies[j.bucket()] = c.tallies[j.bucket()].Plus(j.tally(n))
	c.countInGroup(j.groupID, countsOfJobs(j.State.Shown(), n))
}

func (j *jobRow) bucket() plan.Bucket {
	return plan.Bucket{Group: jobgroup.Ref{ID: j.groupID}, Pool: j.shape.Pool}
}

// countNewInGroups counts jobs that are being committed.
func (c *batchChange) countNewInGroups(added tallies) {
	for bucket, tally := range added {
		c.countInGroup(bucket.Group.ID, groupCounts{jobs: tally.Jobs})
	}
}

// tally is what n such jobs add to their bucket's counters.
func (j *jobRow) tally(n int64) plan.Tally {
	tally := plan.Tally{Jobs: n}
	if j.State.Shown() == batch.Ready {
		tally.AddReady(n, j.shape.CoresMcpu*j.shape.Copies(), j.alwaysRun)
	}
	return tally
}

// reshape gives a job another shape and always_run.
func (c *batchChange) reshape(j *jobRow, shapeID int64, alwaysRun bool) (err error) {
	c.addUp(j, -1)
	j.shape, err = c.shape(shapeID)
	if err != nil {
		return err
	}
	j.shapeID, j.alwaysRun = shapeID, alwaysRun
	c.addUp(j, +1)
	return c.exec("UPDATE jobs SET shape_id = ?, always_run = ? WHERE batch_id = ? AND job_id = ?", shapeID, alwaysRun, c.row.id, j.id)
}
