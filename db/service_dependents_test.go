package db_test

import (
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/db"
)

// endCrowdedService ends job 1, a service with more dependents than one transaction takes. The last of them, which
// a first step would not reach, is running, and the job after it needs no service.
func (f *fixture) endCrowdedService() (id int64, dependent db.RunningAttempt) {
	f.t.Helper()
	f.ChildrenPerStep = 2
	id = f.create(jobs(`"name":"s","service":{},"priority":2`, items(3)+`,"parent_ids":[1]`, `"parent_ids":[1],"priority":1`, ``))
	start := func() (started db.RunningAttempt) {
		f.inRound(id, 1, func(_ *db.Round, attempts []db.RunningAttempt) error { started = attempts[0]; return nil })
		return started
	}
	service := start()
	f.done(f.Supervise(f.t.Context(), f.currentLease().Epoch, service, func(*db.Service) db.Supervision { return db.Supervision{Release: true} }))
	f.runBackgroundTasks()
	dependent = start()
	f.equal("the dependent that runs", dependent.JobID, 5)
	f.lose(service, nil)
	return id, dependent
}

func (f *fixture) lose(attempt db.RunningAttempt, retry *db.Retry) {
	f.t.Helper()
	ended := db.EndedAttempt{RunningAttempt: attempt, Result: lifecycle.Result{Outcome: batch.OutcomeLost}, EndedAt: time.Now(), Retry: retry}
	f.inNewRound(func(r *db.Round) error { return r.Finish(attempt.BatchID, []db.EndedAttempt{ended}) })
}

func TestTheEndOfAServiceReachesManyDependentsInSteps(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id, dependent := f.endCrowdedService()
		untouched := func() int64 { return f.rows("jobs WHERE last_id BETWEEN 2 AND 4 AND NOT parent_failed") }
		f.equal("dependents that the round left", untouched(), 3)
		f.lose(dependent, &db.Retry{})
		f.equal("cancelled, and not retried", f.status(id).Counts.Cancelled, 1)

		other := f.anotherServer()
		other.ChildrenPerStep = 2
		for _, want := range []int64{1, 0} {
			f.equal("jobs that could start meanwhile", f.nStartable(id), 0)
			other.done(other.StepBackgroundTask(t.Context(), id))
			f.equal("dependents that a step left", untouched(), want)
		}
		f.exec("DELETE FROM wakeups")
		f.runBackgroundTasks()
		f.equal("wakeups", f.rows("wakeups"), 1)
		f.equal("the counts", f.status(id).Counts, batch.Counts{Ready: 1, Error: 1, Cancelled: 4})
		f.equal("jobs that could start", f.nStartable(id), 1)
	})
}

func TestARerunForgetsTheEndOfAService(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.create(jobs(`"name":"s","service":{}`, `"parent_ids":[1]`))
		f.done(f.Cancel(t.Context(), db.Actor{}, id))
		f.runBackgroundTasks()
		// A batch can complete before the background task has come to dependents that had ended anyway.
		f.exec("INSERT INTO ended_services (batch_id, job_id, done_through) VALUES (?, 1, 0)", id)
		f.exec("UPDATE batches SET failing_dependents = TRUE")
		f.done(f.Rerun(t.Context(), db.Actor{}, id, nil))
		f.equal("services that have ended", f.rows("ended_services"), 0)
		f.equal("jobs that could start", f.nStartable(id), 1)
	})
}
