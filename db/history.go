package db

import (
	"bytes"
	"context"
	"encoding/json"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/query"
)

// History returns up to n of a batch's events, evenly spread from its first to its last, without
// their job ids. whole is true if there are no others.
func (d *DB) History(ctx context.Context, batchID, n int64) (events []batch.Event, whole bool, err error) {
	err = d.read(ctx, func(t *tx) error {
		b, err := t.batch(batchID, unlocked)
		if err != nil {
			return err
		}
		whole, n = b.lastSerial <= n, min(n, b.lastSerial)
		serials := make([]int64, n)
		for i := range n {
			serials[i] = 1 + i*(b.lastSerial-1)/max(1, n-1)
		}
		// The ids can be long, and come after the counts, which end at the first closing brace.
		var head []byte
		return t.each("SELECT SUBSTR(event, 1, 400) FROM events"+t.useIndex("events", primaryKey)+" WHERE batch_id = ? AND serial IN ("+numberList(serials)+") ORDER BY serial",
			args{batchID}, args{&head}, func() error {
				var event batch.Event
				upToCounts, _, _ := bytes.Cut(head, []byte("}"))
				if err := json.Unmarshal(append(upToCounts, "}}"...), &event); err != nil {
					return damaged("a batch's history", err)
				}
				events = append(events, event)
				return nil
			})
	})
	return events, whole, err
}

// Failures returns up to limit of a batch's Failed jobs, and as many of those in Error.
func (d *DB) Failures(ctx context.Context, batchID int64, limit int) (failures []query.Failure, err error) {
	var f query.Failure
	var name, message []byte
	var outcome *int
	add := func() error {
		f.Name, f.Message, f.Outcome = cutText(name), cutText(message), batch.OutcomeError
		if outcome != nil && *outcome >= 0 && *outcome < len(outcomeOfCode) {
			f.Outcome = outcomeOfCode[*outcome]
		}
		failures = append(failures, f)
		return nil
	}
	err = d.read(ctx, func(t *tx) error {
		for _, code := range []lifecycle.JobState{lifecycle.Failed, lifecycle.Errored} {
			err := t.each("SELECT j.job_id, "+shortName+", a.outcome, a.exit_code, SUBSTR(a.message, 1, 300) FROM jobs j"+t.useIndex("jobs", "jobs_by_state")+`
				LEFT JOIN attempts a ON a.batch_id = j.batch_id AND a.job_id = j.job_id AND a.instance = 0 AND a.attempt = j.n_attempts
				WHERE j.batch_id = ? AND j.state = ? LIMIT ?`, args{batchID, code, limit}, args{&f.JobID, &name, &outcome, &f.ExitCode, &message}, add)
			if err != nil {
				return err
			}
		}
		return nil
	})
	return failures, err
}
