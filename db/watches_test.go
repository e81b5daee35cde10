package db_test

import (
	"testing"
	"time"

	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/db"
)

func TestOnlyTheLogThatGrowsWakesItsFollower(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		const n = 600 // more than one query takes
		id := f.create(jobs(items(n)))
		f.exec("UPDATE jobs SET state = ?, n_attempts = 1", db.RunningCode)
		other := f.anotherServer()
		attempt := func(jobID int64) lifecycle.AttemptID {
			return lifecycle.AttemptID{BatchID: id, JobID: jobID, Number: 1}
		}
		var watches []db.Watch
		for jobID := range int64(n) {
			watches = append(watches, other.WatchLog(attempt(jobID+1)))
			defer watches[jobID].Stop()
		}
		await := func(watch db.Watch) {
			t.Helper()
			select {
			case <-watch.Changed:
			case <-time.After(sheaftest.Timeout):
				t.Fatal("a follower was not woken")
			}
		}
		for _, watch := range watches {
			await(watch) // The first poll signals all.
		}
		for _, chunk := range []db.Chunk{
			{Size: 2, Bytes: []byte("ab")},
			{Size: 5, Object: "object", Written: f.Clock.Now()},
			{Start: 5, Size: 1, Bytes: []byte("f")},
		} {
			f.ok(f.AppendLog(t.Context(), attempt(1), chunk))
			await(watches[0])
		}
		for i, watch := range watches[1:] {
			if len(watch.Changed) > 0 {
				t.Fatalf("the follower of job %d was woken", i+2)
			}
		}
		f.done(f.Delete(t.Context(), id))
		await(watches[n-1])
	})
}
