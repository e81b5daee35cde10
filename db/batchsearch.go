package db

import (
	"context"
	"fmt"
	"math"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/query"
)

// Batches returns a page of the batches that a search selects in some projects, and whether more
// follow. projectIDs is nil for all projects.
//
// No index has the wanted batches in order of id. So it reads the newest of several index ranges
// that each are in order, and merges those, which costs the same however many batches there are.
func (d *DB) Batches(ctx context.Context, projectIDs []int64, q query.Batches) ([]batch.Batch, bool, error) {
	page := pager[batch.Batch]{limit: q.Limit, entries: []batch.Batch{}}
	if projectIDs != nil && len(projectIDs) == 0 {
		return page.entries, false, nil
	}
	user, filter := q.Filter.CutUser()
	conditions, err := batchColumns.where(filter)
	if err != nil {
		return nil, false, err
	}
	// One row beyond the page shows whether more follow.
	wanted := q.Limit + 1
	err = d.snapshot(ctx, func(t *tx) error {
		prefixes, err := t.batchIndexPrefixes(projectIDs, user)
		if err != nil {
			return err
		}
		candidates := batch.IDRange{First: 1, Last: math.MaxInt64}
		if q.After > 0 {
			candidates.Last = q.After - 1
		}
		var newest []int64
		for _, indexRange := range batchIndexRanges(prefixes, q) {
			statement := "SELECT id FROM batches" + indexRange + " AND " + between("id", candidates) + conditions
			ids, err := column[int64](t, statement+" ORDER BY id DESC LIMIT ?", wanted)
			if err != nil {
				return err
			}
			newest = append(newest, ids...)
			slices.Sort(newest)
			if len(newest) >= wanted {
				// The other ranges need only be searched for ids above these.
				newest = newest[len(newest)-wanted:]
				candidates.First = newest[0]
			}
		}
		return t.eachBatch(newest, page.add)
	})
	return page.entries, page.more, err
}

// batchIndexPrefixes chooses the index for a search. Each result is an index hint, with a WHERE
// clause that fixes those of the index's columns that come before the visibility and the state.
// user is "" for all users.
func (t *tx) batchIndexPrefixes(projectIDs []int64, user string) ([]string, error) {
	// With more projects than this, one pass over all batches is cheaper than a query for each.
	const maxProjects = 8
	inProjects := ""
	if projectIDs != nil {
		inProjects = " AND project_id IN (" + numberList(projectIDs) + ")"
	}
	if user != "" {
		userID, err := t.idOf("users", user)
		if err != nil || userID == 0 {
			return nil, err
		}
		hint := t.UseIndex("batches", "batches_by_user")
		return []string{fmt.Sprintf("%s WHERE user_id = %d%s", hint, userID, inProjects)}, nil
	}
	if projectIDs == nil || len(projectIDs) > maxProjects {
		return []string{t.UseIndex("batches", "batches_by_state") + " WHERE TRUE" + inProjects}, nil
	}
	var prefixes []string
	for _, id := range projectIDs {
		prefixes = append(prefixes, fmt.Sprintf("%s WHERE project_id = %d", t.UseIndex("batches", "batches_by_project"), id))
	}
	return prefixes, nil
}

// batchIndexRanges completes each prefix with the visibility and with each of the wanted states.
func batchIndexRanges(prefixes []string, q query.Batches) []string {
	visibility := lifecycle.Listed
	if q.Archived {
		visibility = lifecycle.Archived
	}
	var ranges []string
	for _, prefix := range prefixes {
		for code, state := range stateOfBatchCode {
			if len(q.States) == 0 || slices.Contains(q.States, state) {
				ranges = append(ranges, fmt.Sprintf("%s AND visibility = %d AND state = %d", prefix, visibility, code))
			}
		}
	}
	return ranges
}
