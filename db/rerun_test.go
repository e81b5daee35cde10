package db_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/schedule"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/db"
)

// beginLongRerun leaves a batch of six cancelled jobs after the first of its rerun's three steps.
// Jobs 4 and 6 are children of 1 and 5.
func (f *fixture) beginLongRerun(settings batch.Settings) int64 {
	f.t.Helper()
	f.JobsPerRerunStep = 2
	nb := plainBatch
	nb.Settings = settings
	id := f.createAs(nb, f.firstBunch(jobs(items(3), `"parent_ids":[1]`, ``, `"parent_ids":[1,5]`)))
	f.done(f.Cancel(f.t.Context(), db.Actor{}, id))
	f.runBackgroundTasks()
	receipt, err := f.Rerun(f.t.Context(), db.Actor{}, id, nil)
	f.ok(err)
	f.equal("jobs to run again", receipt.NRerun, 6)
	f.wantJobs(id, "Ready 1-2, Cancelled 3-6")
	f.equal("the state", f.status(id).State, batch.StateRunning)
	f.audit()
	return id
}

func (f *fixture) inNewRound(do func(*db.Round) error) {
	f.t.Helper()
	epoch, err := f.TakeLease(f.t.Context(), f.currentLease(), db.LeaseHolder{ID: "driver"}, time.Hour)
	f.ok(err)
	f.ok(f.InRound(f.t.Context(), epoch, do))
}

func (f *fixture) nStartable(id int64) (n int) {
	f.t.Helper()
	f.inNewRound(func(r *db.Round) error {
		candidates, err := r.Peek(id, 100, schedule.Skip{})
		n = len(candidates)
		return err
	})
	return n
}

func TestAnotherServerFinishesALargeRerunInSteps(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.beginLongRerun(batch.Settings{})
		f.refused(batch.CodeNotComplete)(f.Rerun(t.Context(), db.Actor{}, id, nil))
		f.refused(batch.CodeNotComplete)(f.Archive(t.Context(), db.Actor{}, id))
		other := f.anotherServer()
		for _, want := range []string{"Pending 4, Ready 1-3, Cancelled 5-6", "Pending 4,6, Ready 1-3,5"} {
			f.equal("jobs that could start before the last step", f.nStartable(id), 0)
			other.done(other.StepBackgroundTask(t.Context(), id))
			f.wantJobs(id, want)
			f.audit()
		}
		f.equal("jobs that could start", f.nStartable(id), 4)
		f.equal("steps left", f.rows("rerun_steps"), 0)
	})
}

func TestTheAuditChecksTheRestOfARerun(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.beginLongRerun(batch.Settings{})
		f.exec("DELETE FROM rerun_steps WHERE step = 1")
		f.equal("problems", f.problems(), "[job 4 is Cancelled and counts 0 parents that have not ended, but its edges give 1]")
		f.done(f.Delete(t.Context(), id))
	})
}

func TestACancelOrADeleteDuringARerunTakesEveryJob(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		cancelled := f.beginLongRerun(batch.Settings{})
		f.done(f.Cancel(t.Context(), db.Actor{}, cancelled))
		f.runBackgroundTasks()
		f.wantJobs(cancelled, "Cancelled 1-6")

		f.done(f.Delete(t.Context(), f.beginLongRerun(batch.Settings{})))
		f.runBackgroundTasks()
		f.equal("batches and steps left", []int64{f.rows("batches"), f.rows("rerun_steps")}, "[1 0]")
	})
}

func TestChangesToJobsWaitForTheEndOfARerun(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.beginLongRerun(batch.Settings{})
		f.done(f.add(id, 0, ``)) // A job without parents has nothing to wait for.
		appendChild := f.prepareAdd(id, 0, jobs(`"parent_ids":[3]`))
		errs := make(chan error)
		go func() {
			_, err := f.CancelJob(t.Context(), db.Actor{}, id, 5)
			errs <- err
		}()
		go func() {
			_, err := appendChild()
			errs <- err
		}()
		sheaftest.Eventually(t, "both to wait", func() bool { return f.WaitingForRerun(id) == 2 })

		impatient, cancel := context.WithCancel(t.Context())
		refusal := make(chan error)
		go func() {
			_, err := f.ChangeJob(impatient, db.Actor{}, id, 6, 1, db.Guard{})
			refusal <- err
		}()
		sheaftest.Eventually(t, "a third to wait", func() bool { return f.WaitingForRerun(id) == 3 })
		cancel()
		f.refused(batch.CodeUnavailable, "rerun")(nil, <-refusal)

		f.runBackgroundTasks()
		f.ok(errors.Join(<-errs, <-errs))
		f.ok(f.EndJob(t.Context(), id, 3, true))
		f.wantJobs(id, "Pending 4,6, Ready 1-2,7-8, Success 3, Cancelled 5")
	})
}

func TestFailuresThatARerunHasYetToReachDoNotCancelTheBatch(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		f.JobsPerRerunStep = 1
		nb := plainBatch
		nb.Settings.CancelAfterNFailures = new(int64(1))
		id := f.createAs(nb, f.firstBunch(jobs(array(2))))
		f.ok(errors.Join(f.EndJob(t.Context(), id, 1, false), f.EndJob(t.Context(), id, 2, false)))
		f.done(f.Rerun(t.Context(), db.Actor{}, id, nil))
		// The driver repeats a round whose commit went unanswered.
		var ended db.EndedAttempt
		ended.JobID = 2
		f.inNewRound(func(r *db.Round) error { return r.Finish(id, []db.EndedAttempt{ended}) })
		f.runBackgroundTasks()
		f.wantJobs(id, "Ready 1-2")
	})
}

// intoGroup puts the jobs after the first in job group 1.
type intoGroup struct {
	*plan.Builder
	added int
}

func (g *intoGroup) Add(job *decode.Job) error {
	job.Group.ID = int64(min(g.added, 1))
	g.added++
	return g.Builder.Add(job)
}

func TestAJobGroupThatARerunHasYetToReachIsNotComplete(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		f.JobsPerRerunStep = 1
		var faults validate.Faults
		sink := &intoGroup{Builder: plan.NewBuilder(plan.Rules{Limits: batch.DefaultLimits(), Pools: sizing.DefaultPools()}, &faults)}
		f.ok(decode.Bunch([]byte(jobs(``, ``)), batch.DefaultLimits(), &faults, sink))
		bunch, err := f.prepare(sink.Finish(), db.Target{Start: 1})
		f.ok(err)
		nb := plainBatch
		nb.Groups, nb.Settings.NGroups = []jobgroup.Spec{{ID: 1}}, 1
		id := f.createAs(nb, bunch)
		wantGroup := func(want string) {
			t.Helper()
			g, err := f.Group(t.Context(), id, 1)
			f.ok(err)
			f.equal("the group's failures, completeness and end", []any{g.NFailed, g.Complete(), g.EndedAt != nil}, want)
		}
		f.ok(errors.Join(f.EndJob(t.Context(), id, 1, false), f.EndJob(t.Context(), id, 2, false)))
		wantGroup("[1 true true]")
		f.done(f.Rerun(t.Context(), db.Actor{}, id, nil))
		wantGroup("[1 false false]")
		f.runBackgroundTasks()
		wantGroup("[0 false false]")
		f.ok(f.EndJob(t.Context(), id, 2, true))
		wantGroup("[0 true true]")
	})
}

func TestARerunIsPlannedAgainIfTheBatchChanges(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.create(jobs(``))
		f.ok(f.EndJob(t.Context(), id, 1, false))
		err := f.RerunAround(t.Context(), id, func() {
			f.done(f.add(id, 0, `"parent_ids":[1]`))
			f.runBackgroundTasks()
		})
		f.equal("the error of the old plan", fmt.Sprint(errors.Unwrap(err)), "the batch has changed")
		f.wantJobs(id, "Failed 1, Cancelled 2")
	})
}
