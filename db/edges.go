package db

import (
	"fmt"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/plan"
)

// An edge is stored in one of three places. If both jobs are in one bunch, it is in the parent's row. Otherwise it
// is in the table edges, which has a row for each parent, or for a long run of parents in the table range_edges.

// insertEdges writes the edges to the bunches from outside parents that lie in ids. The edges from long runs go
// with each bunch's first job.
func (t *tx) insertEdges(ids batch.IDRange, bunches []placedBunch) error {
	edges := t.inserter("edges", "batch_id, parent_id, bunch_start, children")
	ranges := t.inserter("range_edges", "batch_id, first_parent, last_parent, first_child, last_child, pairwise")
	for _, b := range bunches {
		start := b.Layout.IDs.First
		for parent, children := range b.Layout.OutsideEdges(ids) {
			edges.row([]int64{b.update.batchID, parent, start}, children)
		}
		if start < ids.First || start > ids.Last {
			continue
		}
		for _, d := range b.Layout.RangeEdges {
			ranges.row([]int64{
				b.update.batchID, d.Parents.First, d.Parents.Last, d.Children.First, d.Children.Last, flag(d.Pairwise),
			})
		}
	}
	if err := edges.flush(); err != nil {
		return err
	}
	return ranges.flush()
}

// deleteEdges removes a bounded number of the edges from these parents to a bunch. It returns the parents that may
// still have some, and about how many rows it has looked at.
func (t *tx) deleteEdges(b *bunchRow, parents idset.Set) (left idset.Set, rows int64, err error) {
	err = t.Exec("DELETE FROM range_edges WHERE batch_id = ? AND "+between("first_child", b.ids), b.batchID)
	if err != nil {
		return nil, 0, err
	}
	for group := range idGroups(parents) {
		if rows >= rowsRemovedPerStep {
			return parents.Within(idsAbove(group[0].First - 1)), rows, nil
		}
		where := "batch_id = ? AND bunch_start = ? AND " + idCondition("parent_id", group)
		query := t.DeleteSome("edges", "batch_id, parent_id, bunch_start", where, rowsRemovedPerStep)
		n, err := t.ExecCount(query, b.batchID, b.ids.First)
		if err != nil {
			return nil, 0, err
		}
		rows += max(n, int64(len(group)))
		if n == rowsRemovedPerStep {
			return parents.Within(idsAbove(group[0].First - 1)), rows, nil
		}
	}
	return nil, rows, nil
}

// dependenciesOf returns the edges from the jobs of some rows. Of those to other bunches, it returns only the ones
// whose bunch starts in childIDs.
func (t *tx) dependenciesOf(batchID int64, parents []jobRow, childIDs idset.Set) ([]plan.Dependency, error) {
	var dependencies []plan.Dependency
	var err error
	for i := range parents {
		dependencies, err = appendDependencies(dependencies, parents[i].children, parents[i].ids())
		if err != nil {
			return nil, err
		}
	}
	outside, _, err := t.edgesToOtherBunches(batchID, idsOf(parents), childIDs, batch.MaxJobID)
	return append(dependencies, outside...), err
}

func appendDependencies(
	to []plan.Dependency, children plan.PackedChildren, parents batch.IDRange,
) ([]plan.Dependency, error) {
	to, err := children.AppendDependencies(to, parents)
	if err != nil {
		return nil, damaged("a job's list of children", err)
	}
	return to, nil
}

// edgesToOtherBunches returns the edges from these parents to the other bunches that start in childIDs. It reads
// at most limit rows of edges, and whole is false if it may have left some out.
func (t *tx) edgesToOtherBunches(
	batchID int64, parents, childIDs idset.Set, limit int64,
) (dependencies []plan.Dependency, whole bool, err error) {
	if len(parents) == 0 || len(childIDs) == 0 {
		return nil, true, nil
	}
	bounds := between("bunch_start", spanOf(childIDs))
	var parentID, bunchStart int64
	var children plan.PackedChildren
	byParent := sparseIndex{table: "edges", name: primaryKey, idColumn: "parent_id"}
	err = byParent.eachSource(t, batchID, parents, func(source string, values args) error {
		// SQLite would plan the query again at each call if its limit were bound.
		query := fmt.Sprintf("SELECT parent_id, bunch_start, children%s AND %s LIMIT %d", source, bounds, limit)
		return t.Each(query, values, args{&parentID, &bunchStart, &children.Relative}, func() (err error) {
			limit--
			if childIDs.Contains(bunchStart) {
				dependencies, err = appendDependencies(dependencies, children, single(parentID))
			}
			return err
		})
	})
	if err != nil {
		return nil, false, err
	}
	dependencies, err = t.appendRangeEdges(dependencies, batchID, parents, childIDs)
	return dependencies, limit > 0, err
}

func (t *tx) appendRangeEdges(
	to []plan.Dependency, batchID int64, parents, childIDs idset.Set,
) ([]plan.Dependency, error) {
	const query = `SELECT first_parent, last_parent, first_child, last_child, pairwise FROM range_edges
		WHERE batch_id = ? AND last_parent >= ? AND first_parent <= ?`
	span := spanOf(parents)
	var d plan.Dependency
	fields := args{&d.Parents.First, &d.Parents.Last, &d.Children.First, &d.Children.Last, &d.Pairwise}
	err := t.Each(query, args{batchID, span.First, span.Last}, fields, func() error {
		if d.Children.First <= d.Parents.Last || d.Children.Len() < 1 || d.Pairwise && d.Children.Len() != d.Parents.Len() {
			return damaged("the edges from a range of jobs", nil)
		}
		if !childIDs.Contains(d.Children.First) {
			return nil
		}
		for _, some := range parents.Within(d.Parents) {
			to = append(to, d.From(some))
		}
		return nil
	})
	return to, err
}

// lastParentWithin returns the highest id up to which these parents have about limit rows of edges.
func (t *tx) lastParentWithin(batchID int64, parents idset.Set, limit int64) (int64, error) {
	for group := range idGroups(parents) {
		query := "SELECT parent_id FROM edges" + t.UseIndex("edges", primaryKey) +
			" WHERE batch_id = ? AND " + idCondition("parent_id", group) + " ORDER BY parent_id LIMIT ?"
		found, err := column[int64](t, query, batchID, limit)
		if err != nil {
			return 0, err
		}
		limit -= int64(len(found))
		if limit == 0 {
			return found[len(found)-1], nil
		}
	}
	return batch.MaxJobID, nil
}

// spanOf is the range from the lowest id of a set, which must not be empty, to its highest.
func spanOf(ids idset.Set) batch.IDRange {
	return batch.IDRange{First: ids[0].First, Last: ids[len(ids)-1].Last}
}
