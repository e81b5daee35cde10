package db

import (
	"cmp"
	"maps"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/plan"
)

// change moves committed jobs of one locked batch between states and keeps the counters in step.
// Every such move goes through it, and save ends it.
type change struct {
	*tx
	b       *batchRow
	tallies tallies
	// doomed is true if the change left jobs for a chore to cancel.
	doomed     bool
	visibleSet batch.IDSet
}

func (t *tx) change(b *batchRow) *change { return &change{tx: t, b: b, tallies: tallies{}} }

func (c *change) visible() (_ batch.IDSet, err error) {
	if c.visibleSet == nil {
		c.visibleSet, err = c.visibleIDs(c.b)
	}
	return c.visibleSet, err
}

func (c *change) save() error {
	maps.DeleteFunc(c.tallies, func(_ string, t plan.Tally) bool { return t == plan.Tally{} })
	if err := c.addCommitted(map[int64]tallies{c.b.id: c.tallies}); err != nil {
		return err
	}
	if c.doomed {
		if err := c.addChore(c.b.id); err != nil {
			return err
		}
	}
	return c.saveBatch(c.b)
}

// progress is the part of a job's row that changes as the batch runs.
type progress struct {
	code           jobCode
	pendingParents int64
	parentFailed   bool
}

// jobRow is what a change needs to know of a job.
type jobRow struct {
	id int64
	progress
	alwaysRun bool
	pool      string
	mcpu      int64
	children  []byte
}

// jobRows loads the batch's jobs that match a condition on j, through the given index.
func (t *tx) jobRows(batchID int64, index, condition string) ([]jobRow, error) {
	rows, err := collect(t, `SELECT j.job_id, j.state, j.n_pending_parents, j.parent_failed, j.always_run, COALESCE(s.pool, ''), COALESCE(s.cores_mcpu, 0), j.children
		FROM jobs j`+t.useIndex("jobs", index)+` LEFT JOIN shapes s ON s.id = j.shape_id WHERE j.batch_id = ? AND `+condition, args{batchID},
		func(j *jobRow) args {
			return args{&j.id, &j.code, &j.pendingParents, &j.parentFailed, &j.alwaysRun, &j.pool, &j.mcpu, &j.children}
		})
	if slices.ContainsFunc(rows, func(j jobRow) bool { return !j.code.known() || j.pool == "" }) {
		return nil, damaged("a job's state or shape", nil)
	}
	return rows, err
}

// eachJobRows loads the jobs with these ids, in order, a bounded number at a time.
func (t *tx) eachJobRows(batchID int64, ids batch.IDSet, do func([]jobRow) error) error {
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
func (c *change) move(jobs []jobRow, next func(*jobRow) progress) error {
	groups := map[progress][]batch.IDRange{}
	for i := range jobs {
		j := &jobs[i]
		to := next(j)
		if to == j.progress {
			continue
		}
		c.count(j, -1)
		j.progress = to
		c.count(j, +1)
		c.doomed = c.doomed || to.code == jobDoomed
		groups[to] = append(groups[to], single(j.id))
	}
	for to, ids := range groups {
		err := eachIDFilter("job_id", batch.NewIDSet(ids), func(condition string) error {
			return c.exec("UPDATE jobs"+c.useIndex("jobs", primaryKey)+" SET state = ?, n_pending_parents = ?, parent_failed = ? WHERE batch_id = ? AND "+condition,
				to.code, to.pendingParents, to.parentFailed, c.b.id)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *change) count(j *jobRow, n int64) {
	*c.b.counts.Of(j.code.state()) += n
	if j.code == jobReady {
		tally := c.tallies[j.pool]
		tally.AddReady(n, j.mcpu, j.alwaysRun)
		c.tallies[j.pool] = tally
	}
}

// credit is some children's news that one of their parents has ended.
type credit struct {
	children batch.IDRange
	failed   bool
}

func addCredits(credits []credit, packed []byte, parent int64, failed bool) ([]credit, error) {
	children, err := plan.UnpackIDs(packed, parent)
	if err != nil {
		return nil, damaged("a job's list of children", err)
	}
	for _, r := range children {
		credits = append(credits, credit{r, failed})
	}
	return credits, nil
}

// edgeCredits adds the credits of ended parents' edges into the other bunches that start in into.
func (c *change) edgeCredits(credits []credit, failed map[int64]bool, into batch.IDSet) ([]credit, error) {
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
	err := eachIDFilter("parent_id", batch.NewIDSet(parents), func(condition string) error {
		return c.each("SELECT parent_id, bunch_start, children FROM edges WHERE batch_id = ? AND "+condition+" AND "+bounds,
			args{c.b.id}, args{&parent, &bunchStart, &packed}, func() (err error) {
				if into.Contains(bunchStart) {
					credits, err = addCredits(credits, packed, parent, failed[parent])
				}
				return err
			})
	})
	return credits, err
}

// release tells the committed children of jobs that have just ended.
func (c *change) release(ended []jobRow) error {
	visible, err := c.visible()
	if err != nil {
		return err
	}
	var credits []credit
	failed := make(map[int64]bool, len(ended))
	for _, j := range ended {
		failed[j.id] = j.code != jobSuccess
		if credits, err = addCredits(credits, j.children, j.id, failed[j.id]); err != nil {
			return err
		}
	}
	if credits, err = c.edgeCredits(credits, failed, visible); err != nil {
		return err
	}
	return c.applyCredits(credits)
}

// settle tells the jobs of an update that is being committed which of their earlier parents have ended.
func (c *change) settle(parents batch.IDSet, update batch.IDRange) error {
	failed := map[int64]bool{}
	var id int64
	var code jobCode
	err := eachIDFilter("job_id", parents, func(condition string) error {
		return c.each("SELECT job_id, state FROM jobs"+c.useIndex("jobs", primaryKey)+" WHERE batch_id = ? AND state IN (?, ?, ?, ?) AND "+condition,
			args{c.b.id, jobSuccess, jobFailed, jobError, jobCancelled}, args{&id, &code},
			func() error { failed[id] = code != jobSuccess; return nil })
	})
	if err != nil {
		return err
	}
	credits, err := c.edgeCredits(nil, failed, batch.IDSet{update})
	if err != nil {
		return err
	}
	return c.applyCredits(credits)
}

func (c *change) applyCredits(credits []credit) error {
	totals := newCreditSweep(credits)
	return c.eachJobRows(c.b.id, totals.ids, func(children []jobRow) error {
		return c.move(children, func(j *jobRow) progress {
			ended, failed := totals.at(j.id)
			return j.afterParentsEnd(ended, failed, c.b.cancelled)
		})
	})
}

// afterParentsEnd is the rule by which a job stops waiting. A job waits for all its parents even
// when one has failed, so that an always_run job behind it still comes after all of them.
func (j *jobRow) afterParentsEnd(n int64, anyFailed, batchCancelled bool) progress {
	p := progress{j.code, j.pendingParents - n, j.parentFailed || anyFailed}
	switch {
	case p.code != jobPending || p.pendingParents > 0:
	case !j.alwaysRun && (p.parentFailed || batchCancelled):
		p.code = jobDoomed
	default:
		p.code = jobReady
	}
	return p
}

// creditSweep sums overlapping credits for ascending ids, at a cost that follows the number of
// ranges and not their lengths.
type creditSweep struct {
	ids           batch.IDSet
	steps         []creditStep
	ended, failed int64
}

type creditStep struct{ id, ended, failed int64 }

func newCreditSweep(credits []credit) *creditSweep {
	s := &creditSweep{}
	ranges := make([]batch.IDRange, len(credits))
	for i, c := range credits {
		ranges[i] = c.children
		s.steps = append(s.steps, creditStep{c.children.First, 1, flag(c.failed)}, creditStep{c.children.Last + 1, -1, -flag(c.failed)})
	}
	slices.SortFunc(s.steps, func(a, b creditStep) int { return cmp.Compare(a.id, b.id) })
	s.ids = batch.NewIDSet(ranges)
	return s
}

func (s *creditSweep) at(id int64) (ended int64, anyFailed bool) {
	for ; len(s.steps) > 0 && s.steps[0].id <= id; s.steps = s.steps[1:] {
		s.ended += s.steps[0].ended
		s.failed += s.steps[0].failed
	}
	return s.ended, s.failed > 0
}
