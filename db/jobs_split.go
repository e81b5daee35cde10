package db

import (
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// cuts has the ids after which a row must end, in ascending order.
type cuts []int64

// around adds the cuts that set a range apart. Ranges must be added in ascending order.
func (c cuts) around(ids batch.IDRange) cuts {
	if len(c) == 0 || c[len(c)-1] < ids.First-1 {
		c = append(c, ids.First-1)
	}
	return append(c, ids.Last)
}

func cutsAround(ranges []batch.IDRange) (all cuts) {
	for _, ids := range ranges {
		all = all.around(ids)
	}
	return all
}

// inside returns the cuts that divide a row.
func (c cuts) inside(row rowIDs) cuts {
	if !row.isRange() {
		return nil
	}
	from, _ := slices.BinarySearch(c, row.ids().First)
	to, _ := slices.BinarySearch(c, row.id)
	return c[from:to]
}

// part returns some of a row's jobs as a row of their own, in memory only. It may be written only after split has
// stored those jobs as one row.
func (j *jobRow) part(ids batch.IDRange) jobRow {
	part := *j
	part.rowIDs = rowIDsOf(ids)
	return part
}

// appendParts adds the parts into which the cuts divide the row.
func (j *jobRow) appendParts(parts []jobRow, at cuts) []jobRow {
	first := j.ids().First
	for _, last := range at.inside(j.rowIDs) {
		parts = append(parts, j.part(batch.IDRange{First: first, Last: last}))
		first = last + 1
	}
	return append(parts, j.part(batch.IDRange{First: first, Last: j.id}))
}

// cutRows divides rows in memory only. If the cuts divide none, it returns the same slice.
func cutRows(rows []jobRow, at cuts) []jobRow {
	if !slices.ContainsFunc(rows, func(j jobRow) bool { return len(at.inside(j.rowIDs)) > 0 }) {
		return rows
	}
	var parts []jobRow
	for i := range rows {
		parts = rows[i].appendParts(parts, at)
	}
	return parts
}

// partsWithin cuts rows down to the jobs in among, in memory only.
func partsWithin(rows []jobRow, among idset.Set) (parts []jobRow) {
	for i := range rows {
		for _, ids := range among.Within(rows[i].ids()) {
			parts = append(parts, rows[i].part(ids))
		}
	}
	return parts
}

// split divides stored rows at the cuts, and returns all their parts, each of which may then be changed. No job
// changes, so no counter does. The rows must be as they are stored.
func (c *batchChange) split(rows []jobRow, at cuts) ([]jobRow, error) {
	var divided []*jobRow
	for i := range rows {
		if len(at.inside(rows[i].rowIDs)) > 0 {
			divided = append(divided, &rows[i])
		}
	}
	// The labels of these rows are held in memory, and each may be as long as a spec.
	const rowsAtOnce = 100
	for some := range slices.Chunk(divided, rowsAtOnce) {
		if err := c.writeSplits(some, at); err != nil {
			return nil, err
		}
	}
	return cutRows(rows, at), nil
}

// ownRow returns a committed job in a row of its own, which may be changed.
func (c *batchChange) ownRow(jobID int64) (*jobRow, error) {
	whole, err := c.committedRow(c.row, jobID)
	if err != nil {
		return nil, err
	}
	if _, err := c.split([]jobRow{*whole}, cuts{}.around(single(jobID))); err != nil {
		return nil, err
	}
	return new(whole.part(single(jobID))), nil
}
