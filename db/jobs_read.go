package db

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

func noJob(batchID, jobID int64) error {
	return batch.Errorf(batch.CodeNotFound, "batch %d has no committed job %d", batchID, jobID)
}

// jobSelection is some of a batch's jobs: of the first limit rows that match a condition, the jobs that are in among.
type jobSelection struct {
	condition string
	limit     int
	among     idset.Set
}

// eachJob calls onJob with each selected job, in order of id, and about its size in memory.
func (t *tx) eachJob(batchID int64, selected jobSelection, onJob func(j batch.JobSummary, size int) error) error {
	exitCode := fmt.Sprintf(`CASE WHEN state IN (%d, %d) THEN (SELECT a.exit_code FROM attempts a
		WHERE a.batch_id = jobs.batch_id AND a.job_id = jobs.last_id AND a.instance = 0 AND a.attempt = jobs.n_attempts) END`,
		lifecycle.Success, lifecycle.Failed)
	query := "SELECT last_id, n_before, name, attributes, state, priority, always_run, version, " + exitCode +
		" FROM jobs" + t.UseIndex("jobs", primaryKey) +
		" WHERE batch_id = ? AND " + selected.condition + " ORDER BY last_id LIMIT ?"
	j := batch.JobSummary{BatchID: batchID}
	var row rowIDs
	var packed labels
	var state lifecycle.JobState
	fields := args{
		&row.id, &row.nBefore, &packed.name, &packed.attributes, &state, &j.Priority, &j.AlwaysRun, &j.Version, &j.ExitCode,
	}
	return t.Each(query, args{batchID, selected.limit}, fields, func() error {
		if !state.Valid() {
			return damaged("a job's state", nil)
		}
		j.State = state.Shown()
		for j.JobID = range selected.among.Within(row.ids()).All() {
			j.Name, j.Attributes = packed.unpack()
			if err := onJob(j, packed.size()); err != nil {
				return err
			}
		}
		return nil
	})
}

// selectInStates is a query for some columns of the batch's jobs that are in any of the states, with a
// seek for each state. Given `state IN (…)` and columns that the index holds, MySQL walks the whole
// index whenever its statistics know of fewer states than are listed.
func (t *tx) selectInStates(columns string, batchID int64, states ...lifecycle.JobState) string {
	seeks := make([]string, len(states))
	for i, state := range states {
		seeks[i] = fmt.Sprintf("SELECT %s FROM jobs%s WHERE batch_id = %d AND state = %d",
			columns, t.UseIndex("jobs", "jobs_by_state"), batchID, state)
	}
	return strings.Join(seeks, " UNION ALL ")
}

// eachPriority calls do, from the highest priority down, with the condition that selects the batch's jobs of
// that priority in a state. Such a lane is one range of the index jobs_by_state. do may return errStop.
func (t *tx) eachPriority(batchID int64, state lifecycle.JobState, do func(lane string) error) error {
	inState := fmt.Sprintf("batch_id = %d AND state = %d", batchID, state)
	nextLower := "SELECT priority FROM jobs" + t.UseIndex("jobs", "jobs_by_state") +
		" WHERE " + inState + " AND priority < ? ORDER BY priority DESC LIMIT 1"
	priority := math.MaxInt8 // This is above any job's.
	for {
		found, err := t.One(nextLower, args{priority}, &priority)
		if err != nil || !found {
			return err
		}
		err = do(fmt.Sprintf("%s AND priority = %d", inState, priority))
		if errors.Is(err, errStop) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// laneKeys returns the lowest keys of a lane's rows, seeking past the staged rows that lie between among's ranges.
func (t *tx) laneKeys(lane string, among idset.Set, limit int) (ids []int64, err error) {
	for _, r := range among {
		query := "SELECT last_id FROM jobs" + t.UseIndex("jobs", "jobs_by_state") +
			" WHERE " + lane + " AND " + between("last_id", r) + " ORDER BY last_id LIMIT ?"
		found, err := column[int64](t, query, limit-len(ids))
		ids = append(ids, found...)
		if err != nil || len(ids) == limit {
			return ids, err
		}
	}
	return ids, nil
}
