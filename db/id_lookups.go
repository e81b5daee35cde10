package db

import (
	"slices"

	"example.com/sheaf/batch/rules/idset"
)

// fewIDs is the longest list of ids that is bound, and that is looked up without a look at its span first.
const fewIDs = 8

// boundIDCondition is idCondition for the statements of every round. It binds a few ids, so that the statement's text
// comes again and SQLite need not parse it.
func boundIDCondition(column string, group idset.Set) (condition string, values args) {
	switch {
	case len(group) == 1:
		return column + " BETWEEN ? AND ?", args{group[0].First, group[0].Last}
	case group.Len() <= fewIDs:
		values = anys(slices.Collect(group.All()))
		return column + " IN (" + repeated("?", len(values)) + ")", values
	}
	return idCondition(column, group), nil
}

// sparseIndex is an index that begins with batch_id and a job's id, and in which most jobs have no entry.
type sparseIndex struct{ table, name, idColumn string }

// eachSource calls do with the middle of each query, from FROM on, that it takes to select these jobs' rows. One seek
// often shows that there are none, which spares a seek for each job.
func (x sparseIndex) eachSource(t *tx, batchID int64, ids idset.Set, do func(source string, values args) error) error {
	sourceOf := func(group idset.Set) (string, args) {
		condition, values := boundIDCondition(x.idColumn, group)
		source := " FROM " + x.table + t.UseIndex(x.table, x.name) + " WHERE batch_id = ? AND " + condition
		return source, append(args{batchID}, values...)
	}
	if len(ids) > fewIDs {
		source, values := sourceOf(idset.Set{spanOf(ids)})
		found, err := t.One("SELECT 1"+source+" LIMIT 1", values, new(int))
		if err != nil || !found {
			return err
		}
	}
	for group := range idGroups(ids) {
		if err := do(sourceOf(group)); err != nil {
			return err
		}
	}
	return nil
}
