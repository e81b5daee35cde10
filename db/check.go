package db

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
)

// Audit is the result of recounting one batch.
type Audit struct {
	BatchID  int64
	Jobs     int64
	Problems []string
	// Objects are the objects that the batch's rows point at, with the number of jobs that each must hold.
	Objects []StoredObject
	// Chunks are those of its files and logs.
	Chunks []Chunk
}

// StoredObject names an object and the number of jobs in it.
type StoredObject struct {
	Name string
	Jobs int64
}

func (a *Audit) problemf(format string, values ...any) {
	const mostListed = 20
	if len(a.Problems) < mostListed {
		a.Problems = append(a.Problems, fmt.Sprintf(format, values...))
	}
}

// Audit recounts every batch that is not deleted, each from a snapshot, so servers may be running.
func (d *DB) Audit(ctx context.Context, report func(Audit) error) error {
	for after := int64(0); ; {
		var ids []int64
		err := d.read(ctx, func(t *tx) (err error) {
			ids, err = column[int64](t, "SELECT id FROM batches WHERE id > ? ORDER BY id LIMIT 1000", after)
			return err
		})
		if err != nil || len(ids) == 0 {
			return err
		}
		for _, after = range ids {
			a := auditor{Audit: Audit{BatchID: after}}
			err := d.snapshot(ctx, a.run)
			if batch.CodeOf(err) == batch.CodeDamaged {
				a.problemf("%v", err)
			} else if err != nil {
				return err
			}
			if a.b != nil && a.b.Visibility != lifecycle.Deleted {
				if err := report(a.Audit); err != nil {
					return err
				}
			}
		}
	}
}

// ProjectChunks returns the parts of all projects' files.
func (d *DB) ProjectChunks(ctx context.Context) (parts []Chunk, err error) {
	err = d.read(ctx, func(t *tx) error {
		parts, err = collect(t, "SELECT "+chunkColumns+" FROM file_parts WHERE batch_id < 0 AND object_name <> ''", nil, chunkFields)
		return err
	})
	return parts, err
}

type auditor struct {
	Audit
	*tx
	b *batchRow
	// whole is the ids of whole bunches, and taken those of claims too.
	visible, whole, taken idset.Set
}

func (a *auditor) run(t *tx) (err error) {
	a.tx = t
	a.b, err = t.anyBatch(a.BatchID, unlocked)
	if err != nil || a.b == nil || a.b.Visibility == lifecycle.Deleted {
		return err
	}
	// Without counts, visibleIDs cannot take the short cut that trusts them.
	a.visible, err = t.visibleIDs(&batchRow{id: a.b.id, reservedIDs: a.b.reservedIDs})
	if err != nil {
		return err
	}
	return firstError(a.checkBunches, a.checkCommitted, a.checkGroupCounts, a.checkStaged, a.checkWaiting, a.checkAttempts,
		a.checkNames, a.checkStagedFiles, a.listOtherObjects)
}

func (a *auditor) checkBunches() error {
	var b bunchRow
	err := a.each("SELECT "+bunchColumns+" FROM bunches WHERE batch_id = ? ORDER BY start_job_id", args{a.BatchID}, bunchFields(&b), func() error {
		if a.taken.Contains(b.ids.First) {
			a.problemf("the bunch %s overlaps another", b.ids)
		}
		a.taken = a.taken.Append(b.ids)
		if b.state == bunchWhole {
			a.whole = a.whole.Append(b.ids)
		}
		if b.state != bunchVacated {
			a.Objects = append(a.Objects, StoredObject{b.object, b.ids.Len()})
		}
		return nil
	})
	if err != nil {
		return err
	}
	if missing := a.visible.Without(a.whole); len(missing) > 0 {
		a.problemf("the committed jobs %s are in no bunch", abridge(missing))
	}
	for _, gap := range (idset.Set{everyID}).Without(a.taken) {
		var id int64
		if found, err := a.one("SELECT job_id FROM jobs WHERE batch_id = ? AND "+between("job_id", gap)+" LIMIT 1", args{a.BatchID}, &id); err != nil {
			return err
		} else if found {
			a.problemf("job %d has a row but is in no bunch", id)
		}
	}
	return nil
}

func (a *auditor) listOtherObjects() (err error) {
	replaced, err := column[string](a.tx, "SELECT object_name FROM replaced_specs WHERE batch_id = ? AND object_name <> ''", a.BatchID)
	if err != nil {
		return err
	}
	for _, name := range replaced {
		a.Objects = append(a.Objects, StoredObject{name, 1})
	}
	const withObjects = " WHERE batch_id = ? AND object_name <> ''"
	query := "SELECT " + chunkColumns + " FROM file_parts" + withObjects + " UNION ALL SELECT " + chunkColumns + " FROM staged_parts" + withObjects
	a.Chunks, err = collect(a.tx, query, args{a.BatchID, a.BatchID}, chunkFields)
	return err
}

// checkStagedFiles verifies that no attempt that has ended still has outputs staged.
func (a *auditor) checkStagedFiles() error {
	var jobID int64
	found, err := a.one("SELECT job_id FROM staged_parts JOIN attempts USING (batch_id, job_id, instance, attempt) WHERE batch_id = ? LIMIT 1",
		args{a.BatchID}, &jobID)
	if found {
		a.problemf("an attempt of job %d has ended, but its outputs are still staged", jobID)
	}
	return err
}

// checkAttempts verifies that each attempt that a job began, and is not running, was recorded.
func (a *auditor) checkAttempts() error {
	var begun, recorded int64
	var cost float64
	_, err := a.one(`SELECT (SELECT COALESCE(SUM(n_attempts), 0) FROM jobs WHERE batch_id = ?), COUNT(*), COALESCE(SUM(cost), 0)
		FROM attempts WHERE batch_id = ? AND instance = 0`, args{a.BatchID, a.BatchID}, &begun, &recorded, &cost)
	if err != nil {
		return err
	}
	if begun != recorded+a.b.Counts.Running {
		a.problemf("its jobs began %d attempts, but %d have ended and %d are running", begun, recorded, a.b.Counts.Running)
	}
	if math.Abs(cost-a.b.cost) > 1e-6*cost+1e-12 {
		a.problemf("its cost is %g, but its attempts add up to %g", a.b.cost, cost)
	}
	return nil
}

// recount counts the rows with these ids, and notes if any is missing.
func (a *auditor) recount(ids idset.Set) (counts batch.Counts, byPool tallies, err error) {
	byPool = tallies{}
	err = a.eachJobRows(a.BatchID, ids, func(jobs []jobRow) error {
		for _, j := range jobs {
			*counts.Of(j.State.Shown())++
			byPool[j.bucket()] = byPool[j.bucket()].Plus(j.tally(1))
		}
		return nil
	})
	if err == nil && counts.Total() != ids.Len() {
		a.problemf("the ids %s should be %d jobs, but there are %d rows", abridge(ids), ids.Len(), counts.Total())
	}
	return counts, byPool, err
}

func (a *auditor) compareTallies(what string, stored, recounted tallies) {
	maps.DeleteFunc(stored, func(_ plan.Bucket, t plan.Tally) bool { return t == plan.Tally{} })
	if !maps.Equal(stored, recounted) {
		a.problemf("%s are %+v, but a recount gives %+v", what, stored, recounted)
	}
}

func (a *auditor) checkCommitted() error {
	counts, byPool, err := a.recount(a.visible)
	if err != nil {
		return err
	}
	a.Jobs = counts.Total()
	if counts != a.b.Counts {
		a.problemf("the counters by state are %+v, but a recount gives %+v", a.b.Counts, counts)
	}
	var state int
	if _, err := a.one("SELECT state FROM batches WHERE id = ?", args{a.BatchID}, &state); err != nil {
		return err
	}
	if state != batchCode(a.b.State()) {
		a.problemf("the stored state is not %s, which its counters say", a.b.State())
	}
	stored, err := a.committedTallies(a.BatchID)
	if err == nil {
		a.compareTallies("the counters by pool", stored, byPool)
	}
	return err
}

func (a *auditor) checkStaged() error {
	open, err := a.updatesIn(a.BatchID, lifecycle.UpdateOpen)
	if err != nil {
		return err
	}
	counted, err := column[int64](a.tx, "SELECT DISTINCT update_id FROM staging_counters WHERE batch_id = ?", a.BatchID)
	if err != nil {
		return err
	}
	for _, id := range counted {
		if !slices.Contains(open, id) {
			a.problemf("update %d has staging counters but is not open", id)
		}
	}
	for _, id := range open {
		u, err := a.anyUpdate(a.BatchID, id, unlocked)
		if err != nil {
			return err
		}
		_, byPool, err := a.recount(a.whole.Within(u.ids()))
		if err != nil {
			return err
		}
		stored, bunches, err := a.stagedTallies(u)
		if err != nil {
			return err
		}
		a.compareTallies(fmt.Sprintf("the staging counters of update %d", id), stored, byPool)
		hasLinks, err := a.one("SELECT 1 FROM bunches WHERE batch_id = ? AND "+between("start_job_id", u.ids())+" AND state = ? AND lowest_parent < ? LIMIT 1",
			args{a.BatchID, bunchWhole, u.start}, new(int))
		if err != nil {
			return err
		}
		if hasLinks && bunches.linked == 0 {
			a.problemf("update %d has parents in earlier updates, but its staging counters say that it has none", id)
		}
	}
	return nil
}

// checkWaiting recounts, for each committed job, the parents that have not ended. Parents have
// lower ids, so one ascending pass does it.
func (a *auditor) checkWaiting() error {
	// steps[id] is how many more parents id waits for than id-1 does.
	steps := map[int64]int64{}
	add := func(credits []parentCompletion) {
		for _, c := range credits {
			steps[c.children.First]++
			steps[c.children.Last+1]--
		}
	}
	deferred, err := a.deferredCompletions(a.BatchID)
	if err != nil {
		return err
	}
	add(deferred)
	var waiting, previous int64
	return a.eachJobRows(a.BatchID, a.visible, func(jobs []jobRow) error {
		unended := slices.DeleteFunc(slices.Clone(jobs), func(j jobRow) bool { return j.State.ReleasesChildren() })
		credits, err := (&batchChange{tx: a.tx, row: a.b, committed: a.visible}).completionsOf(unended)
		if err != nil {
			return err
		}
		add(credits)
		for _, j := range jobs {
			if j.id != previous+1 {
				waiting = 0 // no range of children spans ids that are not committed
			}
			waiting, previous = waiting+steps[j.id], j.id
			delete(steps, j.id)
			if j.PendingParents != waiting || j.State == lifecycle.Pending && waiting == 0 {
				a.problemf("job %d is %s and counts %d parents that have not ended, but its edges give %d", j.id, j.State.Shown(), j.PendingParents, waiting)
			}
		}
		return nil
	})
}

// checkGroupCounts compares every group's counters with a recount of its committed jobs.
func (a *auditor) checkGroupCounts() error {
	if a.b.reservedGroups == 0 {
		return nil
	}
	recounted := a.beginChange(a.b)
	err := a.eachJobRows(a.BatchID, a.visible, func(jobs []jobRow) error {
		for _, j := range jobs {
			recounted.countInGroup(j.groupID, countsOfJobs(j.State.Shown(), 1))
		}
		return nil
	})
	if err != nil {
		return err
	}
	want, _, err := a.withAncestors(a.BatchID, recounted.groups)
	if err != nil {
		return err
	}
	groups, err := a.groupRows(a.BatchID, primaryKey, "TRUE")
	if err != nil {
		return err
	}
	for _, g := range groups {
		stored := groupCounts{jobs: g.NJobs, success: g.NSuccess, failed: g.NFailed, cancelled: g.NCancelled}
		if stored != want[g.ID] {
			a.problemf("the counters of job group %d are %+v, but a recount gives %+v", g.ID, stored, want[g.ID])
		}
	}
	return nil
}
