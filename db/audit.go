package db

import (
	"context"
	"fmt"
	"math"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

// Audit is the result of recounting one batch, for `sheaf admin check`.
type Audit struct {
	BatchID  int64
	Jobs     int64
	Problems []string
	// Objects are the objects of specs that the batch's rows point at.
	Objects []StoredObject
	// Chunks are those of its files and logs.
	Chunks []Chunk
}

// StoredObject names an object, and the number of jobs that it must hold.
type StoredObject struct {
	Name string
	Jobs int64
}

func (a *Audit) problemf(format string, values ...any) {
	const maxListed = 20
	if len(a.Problems) < maxListed {
		a.Problems = append(a.Problems, fmt.Sprintf(format, values...))
	}
}

// Audit recounts every batch that is not deleted. It reads each from a snapshot, so servers may be running.
func (d *DB) Audit(ctx context.Context, report func(Audit) error) error {
	var after int64
	for {
		var ids []int64
		err := d.read(ctx, func(t *tx) (err error) {
			ids, err = column[int64](t, "SELECT id FROM batches WHERE id > ? ORDER BY id LIMIT 1000", after)
			return err
		})
		if err != nil || len(ids) == 0 {
			return err
		}
		for _, id := range ids {
			if err := d.auditBatch(ctx, id, report); err != nil {
				return err
			}
		}
		after = ids[len(ids)-1]
	}
}

func (d *DB) auditBatch(ctx context.Context, batchID int64, report func(Audit) error) error {
	a := auditor{Audit: Audit{BatchID: batchID}}
	err := d.snapshot(ctx, a.run)
	if batch.CodeOf(err) == batch.CodeDamaged {
		a.problemf("%v", err)
	} else if err != nil {
		return err
	}
	if a.row == nil || a.row.Visibility == lifecycle.Deleted {
		return nil
	}
	return report(a.Audit)
}

// ProjectChunks returns the chunks of all projects' files.
func (d *DB) ProjectChunks(ctx context.Context) (chunks []Chunk, err error) {
	const query = "SELECT " + chunkColumns + " FROM file_parts WHERE batch_id < 0 AND object_name <> ''"
	err = d.read(ctx, func(t *tx) error {
		chunks, err = collect(t, query, nil, chunkFields)
		return err
	})
	return chunks, err
}

// auditor checks one batch. A check notes what is wrong with problemf, and returns an error only if it cannot go on.
type auditor struct {
	Audit
	*tx
	row *batchRow
	// visible is the ids of the committed jobs.
	visible idset.Set
	// whole is the ids of the bunches that have all their rows. checkBunches sets it.
	whole idset.Set
	// bunchEnds has the cuts between the bunches. checkBunches sets it.
	bunchEnds cuts
}

func (a *auditor) run(t *tx) (err error) {
	a.tx = t
	a.row, err = t.anyBatch(a.BatchID, unlocked)
	if err != nil || a.row == nil || a.row.Visibility == lifecycle.Deleted {
		return err
	}
	// Given no counts, visibleIDs cannot take the short cut that trusts them.
	a.visible, err = t.visibleIDs(&batchRow{id: a.row.id, reservedIDs: a.row.reservedIDs})
	if err != nil {
		return err
	}
	steps := []func() error{
		a.checkBunches,
		a.checkRanges,
		a.checkCommitted,
		a.checkGroupCounts,
		a.checkOpenUpdates,
		a.checkPendingParents,
		a.checkAttempts,
		a.checkNames,
		a.checkStagedFiles,
		a.checkLogTails,
		a.listOtherObjects,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// checkBunches verifies that the bunches do not overlap, and that every job is in one. It lists their objects.
func (a *auditor) checkBunches() error {
	var taken idset.Set
	var b bunchRow
	query := "SELECT " + bunchColumns + " FROM bunches WHERE batch_id = ? ORDER BY start_job_id"
	err := a.Each(query, args{a.BatchID}, bunchFields(&b), func() error {
		if taken.Contains(b.ids.First) {
			a.problemf("the bunch %s overlaps another", b.ids)
		}
		taken = taken.Append(b.ids)
		a.bunchEnds = a.bunchEnds.around(b.ids)
		if b.state == bunchWhole {
			a.whole = a.whole.Append(b.ids)
		}
		if b.state != bunchReservedForRetry {
			a.Objects = append(a.Objects, StoredObject{Name: b.object, Jobs: b.ids.Len()})
		}
		return nil
	})
	if err != nil {
		return err
	}
	missing := a.visible.Without(a.whole)
	if len(missing) > 0 {
		a.problemf("the committed jobs %s are in no bunch", abridge(missing))
	}
	for _, gap := range (idset.Set{everyID}).Without(taken) {
		var id int64
		query := "SELECT last_id FROM jobs WHERE batch_id = ? AND " + between("last_id", gap) + " LIMIT 1"
		found, err := a.One(query, args{a.BatchID}, &id)
		if err != nil {
			return err
		}
		if found {
			a.problemf("job %d has a row but is in no bunch", id)
		}
	}
	return nil
}

// checkRanges verifies that each range lies in one bunch, and has nothing that only a single job can have.
func (a *auditor) checkRanges() error {
	ranges, err := a.jobRows(a.BatchID, primaryKey, "j.n_before <> 0")
	if err != nil {
		return err
	}
	for _, j := range ranges {
		if len(a.bunchEnds.inside(j.rowIDs)) > 0 {
			a.problemf("the jobs %s are one row, but are not in one bunch", j.ids())
		}
		if j.attempts > 0 || j.version != 1 || j.since != 0 {
			a.problemf("the jobs %s are one row, but it has had an attempt or a change", j.ids())
		}
	}
	return nil
}

// checkPendingParents recounts, for each committed job, the parents that have yet to release it. Parents have lower
// ids than their children, so one ascending pass does it.
func (a *auditor) checkPendingParents() error {
	// expected has the completions that are still to come, for the jobs that have not been checked yet.
	expected, err := a.deferredCompletions(a.BatchID)
	if err != nil {
		return err
	}
	rest, err := a.restOfRerun(a.BatchID)
	if err != nil {
		return err
	}
	if a.row.Rerunning != (len(rest) > 0) {
		a.problemf("it is marked as rerunning but has no steps left, or has steps but no such mark")
	}
	graph := a.beginChange(a.row)
	graph.committed = a.visible
	rerunCuts := rest.cuts()
	return a.eachJobRows(a.BatchID, a.visible, func(jobs []jobRow) error {
		// Jobs that a rerun has yet to reach are checked as it will leave them.
		jobs = cutRows(jobs, rerunCuts)
		for i := range jobs {
			if event := rest.eventFor(&jobs[i]); event != nil {
				jobs[i].Progress = lifecycle.Step(a.row.job(&jobs[i]), event)
			}
		}
		awaited := slices.DeleteFunc(slices.Clone(jobs), func(j jobRow) bool { return j.State.ReleasesChildren() })
		completions, err := graph.completionsOf(awaited)
		if err != nil {
			return err
		}
		totals := sumCompletions(append(expected, completions...))
		expected = totals.above(lastIDIn(jobs))
		for _, j := range cutRows(jobs, totals.cuts()) {
			pending := totals.of(j.id).Count
			if j.PendingParents != pending || (j.State == lifecycle.Pending && pending == 0) {
				a.problemf("job %d is %s and counts %d parents that have not ended, but its edges give %d",
					j.id, j.State.Shown(), j.PendingParents, pending)
			}
		}
		return nil
	})
}

// checkAttempts verifies that each attempt that a job began, and that is not running, was recorded and charged.
func (a *auditor) checkAttempts() error {
	const query = `SELECT (SELECT COALESCE(SUM(n_attempts), 0) FROM jobs WHERE batch_id = ?),
		COUNT(*), COALESCE(SUM(cost), 0) FROM attempts WHERE batch_id = ? AND instance = 0`
	var begun, recorded int64
	var cost float64
	if _, err := a.One(query, args{a.BatchID, a.BatchID}, &begun, &recorded, &cost); err != nil {
		return err
	}
	running := a.row.Counts.Running
	if begun != recorded+running {
		a.problemf("its jobs began %d attempts, but %d have ended and %d are running", begun, recorded, running)
	}
	if math.Abs(cost-a.row.cost) > 1e-6*cost+1e-12 {
		a.problemf("its cost is %g, but its attempts add up to %g", a.row.cost, cost)
	}
	return nil
}

// checkStagedFiles verifies that no attempt that has ended still has outputs staged.
func (a *auditor) checkStagedFiles() error {
	const query = `SELECT job_id FROM staged_parts JOIN attempts USING (batch_id, job_id, instance, attempt)
		WHERE batch_id = ? LIMIT 1`
	var jobID int64
	found, err := a.One(query, args{a.BatchID}, &jobID)
	if found {
		a.problemf("an attempt of job %d has ended, but its outputs are still staged", jobID)
	}
	return err
}

// listOtherObjects lists the objects of replaced specs, files and logs.
func (a *auditor) listOtherObjects() error {
	const withObjects = " WHERE batch_id = ? AND object_name <> ''"
	replaced, err := column[string](a.tx, "SELECT object_name FROM replaced_specs"+withObjects, a.BatchID)
	if err != nil {
		return err
	}
	for _, name := range replaced {
		a.Objects = append(a.Objects, StoredObject{Name: name, Jobs: 1})
	}
	const query = "SELECT " + chunkColumns + " FROM file_parts" + withObjects +
		" UNION ALL SELECT " + chunkColumns + " FROM staged_parts" + withObjects
	a.Chunks, err = collect(a.tx, query, args{a.BatchID, a.BatchID}, chunkFields)
	return err
}
