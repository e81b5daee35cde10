package db

import (
	"context"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/query"
)

// History returns up to n of a batch's events, evenly spread from its first to its last, without their job ids.
// whole is true if there are no others.
func (d *DB) History(ctx context.Context, batchID, n int64) (events []batch.Event, whole bool, err error) {
	// The lists of ids can take megabytes, so the database leaves them out. Text that is not JSON becomes NULL, so
	// that it is reported as damage and not as a failure of the query.
	const withoutIDs = `CASE WHEN JSON_VALID(CAST(event AS CHAR))
		THEN JSON_REMOVE(CAST(event AS CHAR), '$.job_ids', '$.jobs') END`
	err = d.read(ctx, func(t *tx) error {
		b, err := t.batch(batchID, unlocked)
		if err != nil {
			return err
		}
		whole = b.lastSerial <= n
		statement := "SELECT " + withoutIDs + " FROM events" + t.UseIndex("events", primaryKey) +
			" WHERE batch_id = ? AND serial IN (" + numberList(spreadSerials(b.lastSerial, n)) + ") ORDER BY serial"
		page, err := readJSON[batch.Event](t, int(n), statement, batchID)
		events = page.entries
		return err
	})
	return events, whole, err
}

// spreadSerials returns up to n numbers, evenly spread from 1 to last.
func spreadSerials(last, n int64) []int64 {
	n = min(n, last)
	serials := make([]int64, n)
	for i := range n {
		serials[i] = 1 + i*(last-1)/max(1, n-1)
	}
	return serials
}

// Failures returns up to limit of a batch's Failed jobs, and as many of those in Error.
func (d *DB) Failures(ctx context.Context, batchID int64, limit int) (failures []query.Failure, err error) {
	var failure query.Failure
	var name, message []byte
	var outcome *int
	fields := args{&failure.JobID, &name, &outcome, &failure.ExitCode, &message}
	add := func() error {
		failure.Name = cutText(name)
		failure.Message = cutText(message)
		failure.Outcome = batch.OutcomeError
		if outcome != nil && *outcome >= 0 && *outcome < len(outcomeOfCode) {
			failure.Outcome = outcomeOfCode[*outcome]
		}
		failures = append(failures, failure)
		return nil
	}
	err = d.read(ctx, func(t *tx) error {
		statement := "SELECT j.last_id, " + shortName + ", a.outcome, a.exit_code, SUBSTR(a.message, 1, 300)" +
			" FROM jobs j" + t.UseIndex("jobs", "jobs_by_state") + ` LEFT JOIN attempts a
			ON a.batch_id = j.batch_id AND a.job_id = j.last_id AND a.instance = 0 AND a.attempt = j.n_attempts
			WHERE j.batch_id = ? AND j.state = ? LIMIT ?`
		for _, state := range []lifecycle.JobState{lifecycle.Failed, lifecycle.Errored} {
			if err := t.Each(statement, args{batchID, state, limit}, fields, add); err != nil {
				return err
			}
		}
		return nil
	})
	return failures, err
}
