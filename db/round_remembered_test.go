package db_test

import (
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
)

// triesToFinish records that the attempts have succeeded, and returns how often that round was tried.
func (f *fixture) triesToFinish(id int64, running ...db.RunningAttempt) (tries int) {
	f.t.Helper()
	var ended []db.EndedAttempt
	for _, attempt := range running {
		ended = append(ended, f.exited(attempt, 0))
	}
	f.ok(f.InRound(f.t.Context(), 0, func(r *db.Round) error {
		tries++
		return r.Finish(id, ended)
	}))
	f.audit()
	return tries
}

func TestARoundReadsRunningJobsAgainOnlyIfOneHasChanged(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.create(jobs(array(5), `"parent_ids":[1,2,3,4,5]`))
		_, running := f.finishAndStart(id, nil, 5)
		f.equal("tries with nothing changed", f.triesToFinish(id, running[0]), 1)
		f.equal("tries with an end that was recorded before", f.triesToFinish(id, running[0], running[1]), 2)
		f.done(f.CancelJob(t.Context(), db.Actor{}, id, 3))
		f.equal("tries with a job that was cancelled", f.triesToFinish(id, running[2], running[3]), 2)
		f.wantJobs(id, "Pending 6, Running 5, Success 1-4")
		f.equal("attempts on record", f.rows("attempts"), 4)

		// A round that is repeated late must not end the next attempt in place of its own.
		retried := f.exited(running[4], 1)
		retried.Retry = &db.Retry{}
		f.ok(f.InRound(t.Context(), 0, func(r *db.Round) error { return r.Finish(id, []db.EndedAttempt{retried}) }))
		f.finishAndStart(id, nil, 1)
		f.triesToFinish(id, running[4])
		f.equal("the counts", f.status(id).Counts, batch.Counts{Pending: 1, Running: 1, Success: 4})
	})
}
