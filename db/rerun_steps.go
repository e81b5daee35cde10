package db

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

// A rerun is planned as steps, in ascending order of job id. The request takes the first, and stores the others in
// the table rerun_steps for the background task.
//
// The plan stays true because no job of a batch that is rerunning starts or ends. The driver passes the batch over,
// a cancel's sweep comes after the last step, and a request that would touch a job or add an edge waits. So all
// goes as if the whole rerun had happened in its first transaction.

const (
	defaultJobsPerRerunStep = 5000
	// rerunPatience is how long a request waits for a rerun's last step before it is told to come again.
	rerunPatience = 10 * time.Second
)

// rerunRange is consecutive jobs that a rerun treats alike.
type rerunRange struct {
	ids batch.IDRange
	// parents is how many of each job's parents run again.
	parents int64
	// runsAgain is false for jobs that stay as they ended, and only count services that run again.
	runsAgain bool
}

// rerunStep is a bounded number of ranges, which ascend. If their rows are too many for one transaction, it takes the
// first ones and stores what is left of the step.
type rerunStep []rerunRange

func (s rerunStep) ids() (ids idset.Set) {
	for _, r := range s {
		ids = ids.Append(r.ids)
	}
	return ids
}

// cuts divides rows so that the step treats all the jobs of each alike.
func (s rerunStep) cuts() (all cuts) {
	for _, r := range s {
		all = all.around(r.ids)
	}
	return all
}

// above returns the part of the step that is for ids above id.
func (s rerunStep) above(id int64) (rest rerunStep) {
	for _, r := range s {
		r.ids.First = max(r.ids.First, id+1)
		if r.ids.Len() > 0 {
			rest = append(rest, r)
		}
	}
	return rest
}

// eventFor returns what the step does to a job, or nil.
func (s rerunStep) eventFor(j *jobRow) lifecycle.Event {
	i, _ := slices.BinarySearchFunc(s, j.id, func(r rerunRange, id int64) int { return cmp.Compare(r.ids.Last, id) })
	switch {
	case i == len(s) || s[i].ids.First > j.id:
		return nil
	case s[i].runsAgain:
		return lifecycle.Rerun{Parents: s[i].parents}
	}
	return lifecycle.ParentServicesRerun{Count: s[i].parents}
}

// pack writes four varints for each range: its distance from the one before, its length, parents and runsAgain.
func (s rerunStep) pack() (packed []byte) {
	var previous int64
	for _, r := range s {
		for _, n := range [...]int64{r.ids.First - previous, r.ids.Len(), r.parents, flag(r.runsAgain)} {
			packed = binary.AppendUvarint(packed, uint64(n))
		}
		previous = r.ids.Last
	}
	return packed
}

func unpackRerunStep(packed []byte) (step rerunStep, err error) {
	var previous int64
	for len(packed) > 0 {
		var fields [4]int64
		for i := range fields {
			n, size := binary.Uvarint(packed)
			if size <= 0 || n > batch.MaxJobID {
				return nil, damaged("the plan of a rerun", nil)
			}
			fields[i] = int64(n)
			packed = packed[size:]
		}
		first := previous + fields[0]
		previous = first + fields[1] - 1
		ids := batch.IDRange{First: first, Last: previous}
		step = append(step, rerunRange{ids: ids, parents: fields[2], runsAgain: fields[3] == 1})
	}
	return step, nil
}

// beginRerunSteps takes the first of the steps, and leaves the rest to the background task.
func (c *batchChange) beginRerunSteps(steps []rerunStep) error {
	if len(steps) > 0 {
		left, err := c.applyRerunStep(steps[0])
		if err != nil {
			return err
		}
		steps = steps[1:]
		if len(left) > 0 {
			steps = append([]rerunStep{left}, steps...)
		}
	}
	if len(steps) == 0 {
		c.row.apply(lifecycle.RerunFinished)
		return nil
	}
	c.needsBackgroundTask = true
	rows := c.inserter("rerun_steps", "batch_id, step, jobs")
	for i, step := range steps {
		rows.row([]int64{c.row.id, int64(i + 1)}, step.pack())
	}
	return rows.flush()
}

// applyRerunStep changes a bounded number of rows, and returns what is left of the step.
func (c *batchChange) applyRerunStep(step rerunStep) (left rerunStep, err error) {
	limit := int(c.db.JobsPerRerunStep)
	jobs, err := c.firstJobRows(c.row.id, step.ids(), limit)
	if err != nil {
		return nil, err
	}
	if len(jobs) == limit {
		left = step.above(lastIDIn(jobs))
	}
	jobs, err = c.split(jobs, step.cuts())
	if err != nil {
		return nil, err
	}
	var runAgain, stay []jobRow
	for i := range jobs {
		switch step.eventFor(&jobs[i]).(type) {
		case lifecycle.Rerun:
			runAgain = append(runAgain, jobs[i])
		case lifecycle.ParentServicesRerun:
			stay = append(stay, jobs[i])
		}
	}
	if err := c.writeReruns(stepEach(c, runAgain, step.eventFor)); err != nil {
		return nil, err
	}
	return left, c.writeMoves(stepEach(c, stay, step.eventFor))
}

// rerunStep takes the next step of the batch's rerun, and reports whether one is under way.
func (t *tx) rerunStep(b *batchRow) (bool, error) {
	if !b.Rerunning {
		return false, nil
	}
	type storedStep struct {
		number int64
		packed []byte
	}
	// The second row only tells whether the first is the last.
	const query = "SELECT step, jobs FROM rerun_steps WHERE batch_id = ? ORDER BY step LIMIT 2"
	next, err := collect(t, query, args{b.id}, func(s *storedStep) args { return args{&s.number, &s.packed} })
	if err != nil {
		return false, err
	}
	if len(next) == 0 {
		return false, damaged("the plan of a rerun", nil)
	}
	step, err := unpackRerunStep(next[0].packed)
	if err != nil {
		return false, err
	}
	c := t.beginChange(b)
	left, err := c.applyRerunStep(step)
	if err != nil {
		return false, err
	}
	const where = " WHERE batch_id = ? AND step = ?"
	if len(left) > 0 {
		err = t.Exec("UPDATE rerun_steps SET jobs = ?"+where, left.pack(), b.id, next[0].number)
	} else {
		err = t.Exec("DELETE FROM rerun_steps"+where, b.id, next[0].number)
	}
	if err != nil {
		return false, err
	}
	if len(next) == 1 && len(left) == 0 {
		b.apply(lifecycle.RerunFinished)
		// A step that moves no job has no event, and so would not wake the driver.
		if err := t.wakeDriver(b.id); err != nil {
			return false, err
		}
	}
	return true, c.save()
}

// restOfRerun returns all that the steps which are still to come will do, as one step.
func (t *tx) restOfRerun(batchID int64) (rest rerunStep, err error) {
	var packed []byte
	const query = "SELECT jobs FROM rerun_steps WHERE batch_id = ? ORDER BY step"
	err = t.Each(query, args{batchID}, args{&packed}, func() error {
		step, err := unpackRerunStep(packed)
		rest = append(rest, step...)
		return err
	})
	return rest, err
}

// rerunningError backs a transaction out until a batch's rerun has taken its last step.
type rerunningError struct{ batchID int64 }

func (e *rerunningError) Error() string { return e.Unwrap().Error() }

// Unwrap returns what the caller is told if the wait is too long.
func (e *rerunningError) Unwrap() error {
	return batch.Errorf(batch.CodeUnavailable,
		"batch %d is still resetting its jobs for a rerun; send the request again shortly", e.batchID)
}

// requireNoRerun is for a change that the plan of a rerun would not allow for.
func (b *batchRow) requireNoRerun() error {
	if b.Rerunning {
		return &rerunningError{b.id}
	}
	return nil
}

// awaitRerun waits for some time if err is from requireNoRerun, and reports whether another try is worthwhile.
func (d *DB) awaitRerun(ctx context.Context, err error) bool {
	rerunning, ok := errors.AsType[*rerunningError](err)
	if !ok {
		return false
	}
	watch := d.pollers.reruns.watch(rerunning.batchID, rerunning.batchID, flag(true))
	defer watch.Stop()
	select {
	case <-watch.Changed:
		return true
	case <-time.After(rerunPatience):
	case <-ctx.Done():
	}
	return false
}
