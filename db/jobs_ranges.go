package db

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// A row of jobs stands for one job, or for a range of an array's elements that are alike in every column, have had
// no attempt and were never changed alone. Its key is its last id, and n_before counts the others.
//
// So last_id finds a job that has had an attempt. This file finds the row of any job, and jobs_split.go cuts a range
// before a part of it is changed.

// rowsReadAtOnce bounds the memory of a walk through a batch's rows.
const rowsReadAtOnce = 20_000

// rowIDs is the jobs that a row stands for.
type rowIDs struct {
	// id is the last of them, and the row's key.
	id      int64
	nBefore int64
}

func rowIDsOf(ids batch.IDRange) rowIDs { return rowIDs{id: ids.Last, nBefore: ids.Len() - 1} }

func (r rowIDs) ids() batch.IDRange { return batch.IDRange{First: r.id - r.nBefore, Last: r.id} }

func (r rowIDs) isRange() bool { return r.nBefore > 0 }

func rowIDsFields(r *rowIDs) args { return args{&r.id, &r.nBefore} }

// anyRow is a type that embeds rowIDs.
type anyRow interface{ ids() batch.IDRange }

// idsOf returns all the jobs of some rows.
func idsOf[T anyRow](rows []T) idset.Set {
	ranges := make([]batch.IDRange, len(rows))
	for i := range rows {
		ranges[i] = rows[i].ids()
	}
	return idset.New(ranges)
}

// rowQuery reads some columns of the table jobs, as j, into a T.
type rowQuery[T anyRow] struct {
	// columns follow those of rowIDs, each led by a comma.
	columns string
	fields  func(*T) args
}

var rowIDsOnly = rowQuery[rowIDs]{fields: rowIDsFields}

// where returns the rows that match a condition, which may end in ORDER BY or LIMIT, through the given index.
func (q rowQuery[T]) where(t *tx, batchID int64, index, condition string, values ...any) ([]T, error) {
	query := "SELECT j.last_id, j.n_before" + q.columns + " FROM jobs j" + t.UseIndex("jobs", index) +
		" WHERE j.batch_id = ? AND " + condition
	rows, err := collect(t, query, append(args{batchID}, values...), q.fields)
	if err != nil {
		return nil, err
	}
	for i := range rows {
		ids := rows[i].ids()
		if ids.First < 1 || ids.Len() < 1 {
			return nil, damaged(fmt.Sprintf("the range of ids in the row of job %d", ids.Last), nil)
		}
	}
	return rows, nil
}

// first returns, in order, the first limit rows that hold any of these jobs. A range may hold other jobs too.
func (q rowQuery[T]) first(t *tx, batchID int64, ids idset.Set, limit int) ([]T, error) {
	var rows []T
	for group := range idGroups(ids) {
		if len(rows) > 0 {
			group = group.Within(idsAbove(lastIDIn(rows)))
		}
		if len(group) == 0 {
			continue
		}
		more, err := q.ofGroup(t, batchID, group, limit-len(rows))
		if err != nil {
			return nil, err
		}
		rows = append(rows, more...)
		if len(rows) == limit {
			break
		}
	}
	return rows, nil
}

// ofGroup is first for one part from idGroups. Where no job is inside a range, it takes one query.
func (q rowQuery[T]) ofGroup(t *tx, batchID int64, group idset.Set, limit int) ([]T, error) {
	condition, values := boundIDCondition("j.last_id", group)
	condition += fmt.Sprintf(" ORDER BY j.last_id LIMIT %d", limit)
	rows, err := q.where(t, batchID, primaryKey, condition, values...)
	if err != nil || int64(len(rows)) == group.Len() {
		return rows, err
	}
	if len(rows) == limit {
		group = group.Within(batch.IDRange{First: 1, Last: lastIDIn(rows)})
	}
	for missing := group.Without(idsOf(rows)); len(missing) > 0; {
		next, err := q.where(t, batchID, primaryKey, firstRowFrom(missing[0].First))
		if err != nil {
			return nil, err
		}
		if len(next) == 0 {
			break
		}
		if len(missing.Within(next[0].ids())) > 0 {
			rows = append(rows, next[0])
		}
		missing = missing.Within(idsAbove(lastIDIn(next)))
	}
	slices.SortFunc(rows, func(a, b T) int { return cmp.Compare(a.ids().Last, b.ids().Last) })
	return rows[:min(len(rows), limit)], nil
}

// firstRowFrom is the end of a query for the row that holds a job or, if it has none, for the next row.
func firstRowFrom(jobID int64) string {
	return fmt.Sprintf("j.last_id >= %d ORDER BY j.last_id LIMIT 1", jobID)
}

// each passes all the rows that hold any of these jobs to do, in order, a bounded number at a time.
func (q rowQuery[T]) each(t *tx, batchID int64, ids idset.Set, do func([]T) error) error {
	for len(ids) > 0 {
		rows, err := q.first(t, batchID, ids, rowsReadAtOnce)
		if err != nil || len(rows) == 0 {
			return err
		}
		ids = idsLeft(ids, rows, rowsReadAtOnce)
		if err := do(rows); err != nil {
			return err
		}
	}
	return nil
}

// idsLeft returns the ids that a call of first, which gave these rows, has not come to.
func idsLeft[T anyRow](ids idset.Set, rows []T, limit int) idset.Set {
	if len(rows) < limit {
		return nil
	}
	return ids.Within(idsAbove(lastIDIn(rows)))
}

func lastIDIn[T anyRow](rows []T) int64 { return rows[len(rows)-1].ids().Last }

// eachKeyFilter is for a query with conditions of its own, under which a row that is absent says nothing. It calls
// do with conditions on j.last_id that between them select every row that holds any of these jobs. Of the jobs in
// those rows, do must take only the ones in among. do may return errStop.
func (t *tx) eachKeyFilter(batchID int64, ids idset.Set, do func(condition string, among idset.Set) error) error {
	for group := range idGroups(ids) {
		keys, err := t.rowKeys(batchID, group)
		if err != nil {
			return err
		}
		err = eachIDFilter("j.last_id", keys, func(condition string) error { return do(condition, group) })
		if errors.Is(err, errStop) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// rowKeys adds to some ids the keys of the ranges that reach beyond them.
func (t *tx) rowKeys(batchID int64, ids idset.Set) (idset.Set, error) {
	var ends idset.Set
	for _, r := range ids {
		ends = ends.Append(single(r.Last))
	}
	keys := slices.Clone(ids)
	err := rowIDsOnly.each(t, batchID, ends, func(rows []rowIDs) error {
		for _, row := range rows {
			keys = append(keys, single(row.id))
		}
		return nil
	})
	return idset.New(keys), err
}
