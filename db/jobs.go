package db

import (
	"errors"
	"fmt"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

func noJob(batchID, jobID int64) error {
	return batch.Errorf(batch.CodeNotFound, "batch %d has no committed job %d", batchID, jobID)
}

// eachJob reads the jobs that match a condition, in order of id.
func (t *tx) eachJob(batchID int64, condition string, limit int, visit func(j batch.JobSummary, size int) error) error {
	j := batch.JobSummary{BatchID: batchID}
	var l labels
	var code lifecycle.JobState
	exitCode := fmt.Sprintf(`CASE WHEN state IN (%d, %d) THEN (SELECT a.exit_code FROM attempts a
		WHERE a.batch_id = jobs.batch_id AND a.job_id = jobs.job_id AND a.instance = 0 AND a.attempt = jobs.n_attempts) END`, lifecycle.Success, lifecycle.Failed)
	return t.Each("SELECT job_id, name, attributes, state, priority, always_run, version, "+exitCode+" FROM jobs"+t.UseIndex("jobs", primaryKey)+
		" WHERE batch_id = ? AND "+condition+" ORDER BY job_id LIMIT ?", args{batchID, limit},
		args{&j.JobID, &l.name, &l.attributes, &code, &j.Priority, &j.AlwaysRun, &j.Version, &j.ExitCode}, func() error {
			if !code.Valid() {
				return damaged("a job's state", nil)
			}
			j.Name, j.Attributes = l.unpack()
			j.State = code.Shown()
			return visit(j, l.size())
		})
}

// selectInStates is a query for some columns of the batch's jobs that have any of the codes, with a
// seek for each code. Given `state IN (…)` and columns that the index holds, MySQL walks the whole
// index whenever its statistics know of fewer states than are listed.
func (t *tx) selectInStates(columns string, batchID int64, codes ...lifecycle.JobState) string {
	seeks := make([]string, len(codes))
	for i, code := range codes {
		seeks[i] = fmt.Sprintf("SELECT %s FROM jobs%s WHERE batch_id = %d AND state = %d", columns, t.UseIndex("jobs", "jobs_by_state"), batchID, code)
	}
	return strings.Join(seeks, " UNION ALL ")
}

// eachPriority calls do, from the highest priority down, with the condition that selects the
// batch's jobs of that priority in a state. do may return errStop.
func (t *tx) eachPriority(batchID int64, code lifecycle.JobState, do func(lane string) error) error {
	inState := fmt.Sprintf("batch_id = %d AND state = %d", batchID, code)
	for below := 127; ; {
		found, err := t.One("SELECT priority FROM jobs"+t.UseIndex("jobs", "jobs_by_state")+" WHERE "+inState+" AND priority < ? ORDER BY priority DESC LIMIT 1", args{below}, &below)
		if !found {
			return err
		}
		if err := do(fmt.Sprintf("%s AND priority = %d", inState, below)); errors.Is(err, errStop) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// laneIDs returns the lowest ids in a lane, seeking past the staged rows that lie between among's ranges.
func (t *tx) laneIDs(lane string, among idset.Set, limit int) (ids []int64, err error) {
	for _, r := range among {
		found, err := column[int64](t, "SELECT job_id FROM jobs"+t.UseIndex("jobs", "jobs_by_state")+" WHERE "+lane+" AND "+between("job_id", r)+
			" ORDER BY job_id LIMIT ?", limit-len(ids))
		ids = append(ids, found...)
		if err != nil || len(ids) == limit {
			return ids, err
		}
	}
	return ids, nil
}
