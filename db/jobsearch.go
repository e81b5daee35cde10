package db

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/query"
)

// Jobs returns a page of the committed jobs that a search selects, and whether more follow.
func (d *DB) Jobs(ctx context.Context, batchID int64, q query.Jobs) ([]batch.JobSummary, bool, error) {
	return searchJobs(ctx, d, batchID, q, (*tx).eachJob)
}

// JobRecords is like Jobs, but also reads the totals of each job's attempts.
func (d *DB) JobRecords(ctx context.Context, batchID int64, q query.Jobs) ([]query.JobRecord, bool, error) {
	return searchJobs(ctx, d, batchID, q, (*tx).eachJobRecord)
}

// jobReader gives each selected job of a batch to visit, in order of id, with about the size that it takes in memory.
type jobReader[T any] func(t *tx, batchID int64, selected jobSelection, visit func(T, int) error) error

// searchJobs finds a page of jobs.
func searchJobs[T any](ctx context.Context, d *DB, batchID int64, q query.Jobs, read jobReader[T]) ([]T, bool, error) {
	search := jobSearch[T]{q: q, read: read, page: pager[T]{limit: q.Limit, entries: []T{}}}
	err := d.readBatch(ctx, batchID, func(t *tx, b *batchRow, visible idset.Set) error {
		if q.GroupID != 0 {
			_, err := t.committedGroup(b, q.GroupID)
			if err != nil {
				return err
			}
		}
		candidates := visible.Within(idsAbove(min(q.After, batch.MaxJobID)))
		for _, span := range idSpans(q.Filter) {
			err := search.addMatches(t, b, candidates.Within(span))
			if err != nil || search.page.more {
				return err
			}
		}
		return nil
	})
	return search.page.entries, search.page.more, err
}

// idSpans cuts all ids into ranges, within each of which every condition of the filter on the id has one answer.
// The id is all that differs between the jobs of a row, so within a span a row matches as a whole or not at all.
func idSpans(filter query.Filter) (spans []batch.IDRange) {
	ends := []int64{batch.MaxJobID}
	for _, term := range filter {
		for _, c := range term.Any {
			if c.Field == query.FieldID {
				id := int64(min(max(c.Number, 0), batch.MaxJobID))
				ends = append(ends, id-1, id)
			}
		}
	}
	slices.Sort(ends)
	first := int64(1)
	for _, last := range ends {
		if last >= first {
			spans = append(spans, batch.IDRange{First: first, Last: last})
			first = last + 1
		}
	}
	return spans
}

// jobSearch fills one page.
type jobSearch[T any] struct {
	q    query.Jobs
	read jobReader[T]
	page pager[T]
}

// addMatches adds the matching jobs among some that lie in one of idSpans. A search for certain states uses the
// index on the state. Any other walks the primary key, until the page is full.
func (s *jobSearch[T]) addMatches(t *tx, b *batchRow, candidates idset.Set) error {
	if len(candidates) == 0 {
		return nil
	}
	states, filter := s.q.Filter.CutStates()
	columns := maps.Clone(jobColumns)
	columns[query.FieldID] = fmt.Sprint(candidates[0].First)
	conditions, err := columns.where(filter)
	if err != nil {
		return err
	}
	conditions += inGroupSQL(b.id, s.q)
	keys, err := t.rowKeys(b.id, candidates)
	if err != nil {
		return err
	}
	// One row beyond the page shows whether more follow.
	selected := jobSelection{limit: s.page.limit + 1 - len(s.page.entries), among: candidates}
	if states != nil {
		found, err := t.rowsInStates(b, states, conditions, keys, selected.limit)
		if err != nil || len(found) == 0 {
			return err
		}
		selected.condition = "last_id IN (" + numberList(found) + ")"
		return s.read(t, b.id, selected, s.page.add)
	}
	for _, ids := range keys {
		selected.condition = between("last_id", ids) + conditions
		err := s.read(t, b.id, selected, s.page.add)
		if err != nil || s.page.more {
			return err
		}
	}
	return nil
}

// inGroupSQL returns the condition, led by AND, that a job is in the group that a search names.
func inGroupSQL(batchID int64, q query.Jobs) string {
	switch {
	case q.SkipSubgroups:
		return fmt.Sprintf(" AND group_id = %d", q.GroupID)
	case q.GroupID == 0:
		return ""
	}
	// With jobgroup.MaxDepth at 2, a group's children have none of their own.
	children := fmt.Sprintf("SELECT g.group_id FROM job_groups g WHERE g.batch_id = %d AND g.parent_id = %d",
		batchID, q.GroupID)
	return fmt.Sprintf(" AND (group_id = %d OR group_id IN (%s))", q.GroupID, children)
}

// rowsInStates returns the lowest keys, among the candidates, of the rows that are in one of the
// states and meet the conditions. The index orders a state's jobs by priority first, so this merges
// the start of each priority's range.
func (t *tx) rowsInStates(
	b *batchRow, states []batch.JobState, conditions string, candidates idset.Set, limit int,
) ([]int64, error) {
	var lowest []int64
	merge := func(indexRange string) error {
		ids, err := t.laneKeys(indexRange+conditions, candidates, limit)
		if err != nil {
			return err
		}
		lowest = append(lowest, ids...)
		slices.Sort(lowest)
		if len(lowest) >= limit {
			// The other ranges need only be searched for ids below these.
			lowest = lowest[:limit]
			candidates = candidates.Within(batch.IDRange{First: 1, Last: lowest[limit-1]})
		}
		return nil
	}
	for _, state := range lifecycle.StatesShownAs(states...) {
		if *b.Counts.Of(state.Shown()) == 0 {
			continue
		}
		if err := t.eachPriority(b.id, state, merge); err != nil {
			return nil, err
		}
	}
	return lowest, nil
}

var jobRecordColumns = strings.Join([]string{
	"last_id, n_before, name, attributes, state, priority, always_run, version",
	jobColumns[query.FieldExitCode],
	ofLastAttempt("a.started_at", endedStates...),
	jobColumns[query.FieldEnd],
	jobColumns[query.FieldCost],
	"(SELECT COALESCE(SUM(COALESCE(a.cores_mcpu, (SELECT s.cores_mcpu FROM shapes s WHERE s.id = a.shape_id))" +
		" * (a.ended_at - a.started_at)), 0)" + fromOwnAttempts + ")",
}, ", ")

// eachJobRecord is the jobReader for records.
func (t *tx) eachJobRecord(batchID int64, selected jobSelection, visit func(query.JobRecord, int) error) error {
	var (
		record         = query.JobRecord{JobSummary: batch.JobSummary{BatchID: batchID}}
		row            rowIDs
		packed         labels
		state          lifecycle.JobState
		started, ended *int64
	)
	statement := fmt.Sprintf("SELECT %s FROM jobs%s WHERE batch_id = %d AND %s ORDER BY last_id LIMIT %d",
		jobRecordColumns, t.UseIndex("jobs", primaryKey), batchID, selected.condition, selected.limit)
	into := args{
		&row.id, &row.nBefore, &packed.name, &packed.attributes,
		&state, &record.Priority, &record.AlwaysRun, &record.Version,
		&record.ExitCode, &started, &ended, &record.Cost, &record.McpuMillis,
	}
	return t.Each(statement, nil, into, func() error {
		if !state.Valid() {
			return damaged(fmt.Sprintf("the state of job %d", row.id), nil)
		}
		record.State = state.Shown()
		record.StartedAt = optionalTime(started)
		record.EndedAt = optionalTime(ended)
		for record.JobID = range selected.among.Within(row.ids()).All() {
			record.Name, record.Attributes = packed.unpack()
			if err := visit(record, packed.size()); err != nil {
				return err
			}
		}
		return nil
	})
}
