package db

import (
	"cmp"
	"context"
	"crypto/sha256"
	"iter"
	"maps"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/plan"
)

// The index of names is job_names, and name_indexes says which jobs it covers. Look-ups extend it,
// and submissions never do, so a batch in which no name is looked up has none. It covers only jobs
// of whole bunches, whose ids are never given out again.

// nameKey stands for a name in a table's key, since a name may be as long as a spec. It starts as
// the name does: jobs with near ids tend to have near names, so a step of indexing writes few pages.
type nameKey string

// keyOfName returns a short name as it is, and cuts a long one and adds a hash of all of it.
func keyOfName(name []byte) nameKey {
	const longestPlain, hashBytes = 112, 16
	if len(name) <= longestPlain {
		return nameKey(name)
	}
	sum := sha256.Sum256(name)
	return nameKey(name[:longestPlain]) + nameKey(sum[:hashBytes])
}

// nameSet is some names by their keys.
type nameSet map[nameKey]string

func newNameSet(names []string) nameSet {
	set := make(nameSet, len(names))
	for _, name := range names {
		set[keyOfName([]byte(name))] = name
	}
	return set
}

// conditions yields conditions on name_key, with their values, that between them select the set.
func (s nameSet) conditions() iter.Seq2[string, args] {
	const longestList = 1000
	return func(yield func(string, args) bool) {
		for keys := range slices.Chunk(slices.Collect(maps.Keys(s)), longestList) {
			values := make(args, len(keys))
			for i := range keys {
				values[i] = []byte(keys[i])
			}
			if !yield("name_key IN ("+repeated("?", len(keys))+")", values) {
				return
			}
		}
	}
}

// nameRun is consecutive jobs of one name.
type nameRun struct {
	key nameKey
	ids batch.IDRange
}

// namedRow is a row of jobs with its name, which is nil if it has none.
type namedRow struct {
	rowIDs
	name []byte
}

var namedRowQuery = rowQuery[namedRow]{
	columns: ", j.name",
	fields:  func(r *namedRow) args { return args{&r.id, &r.nBefore, &r.name} },
}

// scanNames reads the names of these jobs from their rows, and returns them in order of id.
func (t *tx) scanNames(batchID int64, ids idset.Set) (runs []nameRun, err error) {
	err = namedRowQuery.each(t, batchID, ids, func(rows []namedRow) error {
		runs = appendNameRuns(runs, rows, ids)
		return nil
	})
	return runs, err
}

// appendNameRuns adds the names of those of the rows' jobs that are in among, and joins neighbours of one name.
func appendNameRuns(runs []nameRun, rows []namedRow, among idset.Set) []nameRun {
	for _, row := range rows {
		if row.name != nil {
			runs = appendNameRun(runs, nameRun{keyOfName(row.name), row.ids()}, among)
		}
	}
	return runs
}

// appendNameRun adds the part of a run that is in among to runs that are in order of id.
func appendNameRun(runs []nameRun, run nameRun, among idset.Set) []nameRun {
	for _, ids := range among.Within(run.ids) {
		last := len(runs) - 1
		if last >= 0 && runs[last].key == run.key && runs[last].ids.Last == ids.First-1 {
			runs[last].ids.Last = ids.Last
		} else {
			runs = append(runs, nameRun{run.key, ids})
		}
	}
	return runs
}

// readNameRuns returns the rows of the index that match a condition, which may end in ORDER BY or LIMIT.
func (t *tx) readNameRuns(where string, values args) (runs []nameRun, err error) {
	var run nameRun
	query := "SELECT name_key, first_job_id, last_job_id FROM job_names" + t.UseIndex("job_names", primaryKey) +
		" WHERE " + where
	err = t.Each(query, values, args{&run.key, &run.ids.First, &run.ids.Last}, func() error {
		runs = append(runs, run)
		return nil
	})
	return runs, err
}

// insertNameRuns sorts the runs by key, so that each page of the table is visited once.
func (t *tx) insertNameRuns(batchID int64, runs []nameRun) error {
	slices.SortFunc(runs, func(a, b nameRun) int {
		return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.ids.First, b.ids.First))
	})
	rows := t.inserter("job_names", "batch_id, first_job_id, last_job_id, name_key")
	for _, run := range runs {
		rows.row([]int64{batchID, run.ids.First, run.ids.Last}, []byte(run.key))
	}
	return rows.flush()
}

// indexedIDs returns the jobs that the index covers.
func (t *tx) indexedIDs(batchID int64) (idset.Set, error) {
	var packed []byte
	_, err := t.One("SELECT job_ids FROM name_indexes WHERE batch_id = ?", args{batchID}, &packed)
	if err != nil {
		return nil, err
	}
	ids, err := plan.UnpackIDs(packed, 0)
	if err != nil {
		return nil, damaged("the index of names", err)
	}
	return ids, nil
}

// indexNames makes the index cover these jobs, in short transactions. Requests that do so at the
// same time share the work, and what a failed one has done is kept.
func (d *DB) indexNames(ctx context.Context, batchID int64, ids idset.Set) error {
	for {
		done, err := valueOf(ctx, d.write, func(t *tx) (bool, error) { return t.indexStep(batchID, ids) })
		if err != nil || done {
			return err
		}
	}
}

// indexStep indexes some of the jobs, and reports whether none is left. The batch's lock keeps out
// a rename, a purge and other steps.
func (t *tx) indexStep(batchID int64, ids idset.Set) (done bool, err error) {
	if _, err := t.batch(batchID, exclusive); err != nil {
		return false, err
	}
	indexed, err := t.indexedIDs(batchID)
	if err != nil {
		return false, err
	}
	rest := ids.Without(indexed)
	if len(rest) == 0 {
		return true, nil
	}
	rows, err := namedRowQuery.first(t, batchID, rest, rowsRemovedPerStep)
	if err != nil {
		return false, err
	}
	step := rest.Without(idsLeft(rest, rows, rowsRemovedPerStep))
	if err := t.insertNameRuns(batchID, appendNameRuns(nil, rows, step)); err != nil {
		return false, err
	}
	statement := "UPDATE name_indexes SET job_ids = ? WHERE batch_id = ?"
	if len(indexed) == 0 {
		statement = "INSERT INTO name_indexes (job_ids, batch_id) VALUES (?, ?)"
	}
	covered := idset.New(slices.Concat(indexed, step))
	return step.Len() == rest.Len(), t.Exec(statement, plan.PackIDs(nil, covered, 0), batchID)
}

// renameInIndex must come before the job's row gets the name, under the batch's lock.
func (t *tx) renameInIndex(batchID, jobID int64, name string) error {
	indexed, err := t.indexedIDs(batchID)
	if err != nil || !indexed.Contains(jobID) {
		return err
	}
	job := idset.Set{single(jobID)}
	before, err := t.scanNames(batchID, job)
	if err != nil {
		return err
	}
	var added []nameRun
	if name != "" {
		added = append(added, nameRun{keyOfName([]byte(name)), single(jobID)})
	}
	if slices.Equal(before, added) {
		return nil
	}
	if len(before) > 0 {
		key := before[0].key
		runs, err := t.readNameRuns("batch_id = ? AND name_key = ? AND first_job_id <= ? ORDER BY first_job_id DESC LIMIT 1",
			args{batchID, []byte(key), jobID})
		if err != nil {
			return err
		}
		if len(runs) == 0 || runs[0].ids.Last < jobID {
			return damaged("the index of names", nil)
		}
		err = t.Exec("DELETE FROM job_names WHERE batch_id = ? AND name_key = ? AND first_job_id = ?",
			batchID, []byte(key), runs[0].ids.First)
		if err != nil {
			return err
		}
		for _, rest := range (idset.Set{runs[0].ids}).Without(job) {
			added = append(added, nameRun{key, rest})
		}
	}
	return t.insertNameRuns(batchID, added)
}
