package db_test

import (
	"fmt"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/schedule"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/db"
	"example.com/sheaf/db/dbtest"
)

func (f *fixture) exited(attempt db.RunningAttempt, code int) db.EndedAttempt {
	result := lifecycle.Result{Outcome: batch.OutcomeExited, ExitCode: &code}
	return db.EndedAttempt{RunningAttempt: attempt, Result: result, EndedAt: f.Clock.Now()}
}

// finishAndStart is one round, in which the running attempts succeed and up to n jobs start.
func (f *fixture) finishAndStart(id int64, running []db.RunningAttempt, n int) (ids []int64, started []db.RunningAttempt) {
	f.t.Helper()
	var ended []db.EndedAttempt
	for _, attempt := range running {
		ended = append(ended, f.exited(attempt, 0))
	}
	f.ok(f.InRound(f.t.Context(), 0, func(r *db.Round) error {
		if err := r.Finish(id, ended); err != nil {
			return err
		}
		head, err := r.Peek(id, n, schedule.Skip{})
		f.ok(err)
		ids = nil
		for _, job := range head {
			ids = append(ids, job.JobID)
		}
		started, err = r.Start(id, ids)
		return err
	}))
	return ids, started
}

func TestJobsReleasedInARoundTakeTheirPlacesInItsQueue(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		const first, child, free = `"priority":9`, `"parent_ids":[1]`, ``
		for name, c := range map[string]struct {
			members     []string
			room        int
			order, jobs string
		}{
			"ahead of the others":  {[]string{child, child, free, free}, 3, "[2 3 4]", "Ready 5, Running 2-4"},
			"more than fit":        {[]string{child, child, child, free}, 2, "[2 3]", "Ready 4-5, Running 2-3"},
			"behind the others":    {[]string{free, free, free, child}, 2, "[2 3]", "Ready 4-5, Running 2-3"},
			"between the others":   {[]string{free, child, free, free}, 3, "[2 3 4]", "Ready 5, Running 2-4"},
			"with a high priority": {[]string{child, free, child + `,"priority":1`}, 2, "[4 2]", "Ready 3, Running 2,4"},
			"with a low priority":  {[]string{child + `,"priority":-1`, free, free}, 2, "[3 4]", "Ready 2, Running 3-4"},
			"beside a range":       {[]string{child + "," + array(100), child}, 2, "[2 3]", "Ready 4-102, Running 2-3"},
		} {
			id := f.create(jobs(append([]string{first}, c.members...)...))
			_, running := f.finishAndStart(id, nil, 1)
			order, _ := f.finishAndStart(id, running, c.room)
			f.equal(name, order, c.order)
			f.wantJobs(id, c.jobs+", Success 1")
		}
	})
}

// Every write of a row leaves MySQL an index entry to purge, and the writes are most of what a job costs it.
func TestAJobThatStartsAsItIsReleasedIsWrittenOnceForBoth(t *testing.T) {
	t.Parallel()
	f := newFixture(t, dbtest.SQLiteURL(t))
	const chains = 20
	members := make([]string, 2*chains)
	for i := range chains {
		members[2*i+1] = fmt.Sprintf(`"parent_ids":[%d]`, 2*i+1)
	}
	id := f.create(jobs(members...))
	_, running := f.finishAndStart(id, nil, chains)
	f.exec("CREATE TABLE writes (id INTEGER)")
	f.exec("CREATE TRIGGER count_writes AFTER UPDATE ON jobs BEGIN INSERT INTO writes VALUES (new.last_id); END")
	_, running = f.finishAndStart(id, running, chains)
	f.equal("jobs started", len(running), chains)
	f.equal("rows written for the ends and the starts", f.rows("writes"), 2*chains)
	f.audit()
}

func TestAJobReleasedByTheRoundThatCancelsItsGroupDoesNotStart(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		var faults validate.Faults
		sink := &intoGroup{Builder: plan.NewBuilder(plan.Rules{Limits: batch.DefaultLimits(), Pools: sizing.DefaultPools()}, &faults)}
		f.ok(decode.Bunch([]byte(jobs(``, ``, `"parent_ids":[1]`)), batch.DefaultLimits(), &faults, sink))
		bunch, err := f.prepare(sink.Finish(), db.Target{Start: 1})
		f.ok(err)
		nb := plainBatch
		nb.Groups, nb.Settings.NGroups = []jobgroup.Spec{{ID: 1, CancelAfterNFailures: new(int64(1))}}, 1
		id := f.createAs(nb, bunch)
		_, running := f.finishAndStart(id, nil, 2)
		f.ok(f.InRound(t.Context(), 0, func(r *db.Round) error {
			f.ok(r.Finish(id, []db.EndedAttempt{f.exited(running[0], 0), f.exited(running[1], 1)}))
			head, err := r.Peek(id, 2, schedule.Skip{})
			f.equal("the jobs that could start", head, "[]")
			return err
		}))
		f.runBackgroundTasks()
		f.wantJobs(id, "Success 1, Failed 2, Cancelled 3")
	})
}

func TestManyScatteredParentsReleaseTheirChildrenInAnotherBunch(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		members := make([]string, 24)
		for i := 0; i < len(members); i += 2 {
			members[i] = `"priority":1`
		}
		id := f.open(25)
		f.done(f.add(id, 1, members...))
		f.done(f.add(id, 1, `"priority":2,"parent_ids":[1,23]`))
		f.done(f.commit(id, 1))
		_, running := f.finishAndStart(id, nil, 12)
		order, _ := f.finishAndStart(id, running, 1)
		f.equal("the next job", order, "[25]")
	})
}
