package db_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/query"
	"example.com/sheaf/batch/rules/schedule"
	"example.com/sheaf/db"
	"example.com/sheaf/db/dbtest"
)

var liveBatches = flag.Int("live-batches", 200, "how many batches the test of stale statistics makes")

// rowsExamined counts the rows that MySQL reads for do, in any way. The fixture must have one connection.
func (f *fixture) rowsExamined(do func()) int64 {
	f.t.Helper()
	soFar := func() (sum int64) {
		rows, err := f.Raw().QueryContext(f.t.Context(), "SHOW SESSION STATUS LIKE 'Handler_read%'")
		f.ok(err)
		defer rows.Close()
		for rows.Next() {
			var n int64
			f.ok(rows.Scan(new(string), &n))
			sum += n
		}
		f.ok(rows.Err())
		return sum
	}
	before := soFar()
	do()
	return soFar() - before
}

// runFirstJobs starts up to n jobs of each batch, and fails them if fail is true.
func (f *fixture) runFirstJobs(ids []int64, n int, fail bool) {
	f.t.Helper()
	f.ok(f.InRound(f.t.Context(), 0, func(r *db.Round) error {
		for _, id := range ids {
			head, err := r.Peek(id, n, schedule.Skip{})
			f.ok(err)
			var jobIDs []int64
			for _, job := range head {
				jobIDs = append(jobIDs, job.JobID)
			}
			attempts, err := r.Start(id, jobIDs)
			f.ok(err)
			var ended []db.EndedAttempt
			for _, a := range attempts {
				ended = append(ended, db.EndedAttempt{RunningAttempt: a, Result: lifecycle.Result{Outcome: batch.OutcomeError}, EndedAt: f.Clock.Now()})
			}
			if fail {
				f.ok(r.Finish(id, ended))
			}
		}
		return nil
	}))
}

// A burst of work on new tables is planned by statistics from when they were empty.
func TestMySQLReadsLinearlyWithTheStatisticsOfNewTables(t *testing.T) {
	t.Parallel()
	f, n, ctx := newFixture(t, dbtest.MySQLURL(t)), *liveBatches, t.Context()
	f.Raw().SetMaxOpenConns(1)
	for _, table := range []string{"users", "members", "projects", "batches", "updates", "jobs", "attempts", "batch_counters", "staging_counters", "job_groups", "webhooks"} {
		f.exec("ALTER TABLE " + table + " STATS_AUTO_RECALC = 0")
		f.exec("ANALYZE TABLE " + table)
	}

	var live, ended []int64
	owner := plainBatch
	owner.Settings.Callback = "http://example.com/"
	for i := range n {
		if i%4 == 0 {
			name := fmt.Sprint("n", i)
			f.ok(f.CreateProject(ctx, batch.NewProject{Name: name}, nil))
			f.ok(f.CreateUser(ctx, batch.NewUser{Name: name, Projects: []string{name}}, nil))
			owner.UserID, owner.ProjectID = owner.UserID+1, owner.ProjectID+1
			ended = append(ended, f.createAs(owner, f.firstBunch(jobs(""))))
			f.done(f.add(f.open(0), 1, ""))
		}
		live = append(live, f.createAs(owner, f.firstBunch(jobs(array(2)))))
	}
	failed := f.create(jobs(items(n)))
	f.runFirstJobs(live, 1, false)
	f.runFirstJobs(append(ended, failed), n, true)

	all := batch.Page{Limit: n}
	never := query.Filter{{Any: []query.Condition{{Field: query.FieldCost, Number: -1}, {Field: query.FieldStart, Number: -1}}}}
	for what, do := range map[string]func(){
		"the ready cores":    func() { f.equal("projects", len(f.readyMcpu()["standard"]), n/4) },
		"the demand":         func() { f.equal("queues", len(f.demand()), n) },
		"the active batches": func() { f.done(f.ActiveBatches(ctx)) },
		"the batches":        func() { f.listed(f.Batches(ctx, nil, query.Batches{Page: all})) },
		"the jobs":           func() { f.listed(f.Jobs(ctx, failed, query.Jobs{Page: all})) },
		"the jobs' records":  func() { f.listed(f.JobRecords(ctx, failed, query.Jobs{Page: all})) },
		"a search of jobs":   func() { f.listed(f.Jobs(ctx, failed, query.Jobs{Page: all, Filter: never})) },
		"the failures":       func() { f.done(f.Failures(ctx, failed, n)) },
		"the callbacks":      func() { f.done(f.TakeDueWebhooks(ctx, n, time.Minute)) },
		"the users":          func() { f.done(f.Users(ctx)) },
		"the projects":       func() { f.done(f.Projects(ctx, nil)) },
		"the retention":      func() { f.done(f.CountPastRetention(ctx, "default", "1s")) },
	} {
		examined := f.rowsExamined(do)
		t.Logf("%s: %d rows", what, examined)
		if examined > 30*int64(n) {
			t.Errorf("%s examined %d rows, with %d live batches", what, examined, n)
		}
	}
	for what, do := range map[string]func(){
		"a token":   func() { f.done(f.Authenticate(ctx, []byte("first"))) },
		"a batch":   func() { f.status(live[0]) },
		"its owner": func() { f.done(f.Owner(ctx, live[0])) },
		"a job":     func() { f.done(f.Job(ctx, live[0], 2)) },
	} {
		// Opening a table that has left MySQL's cache reads rows of its dictionary, so the least count is the query's own.
		examined := min(f.rowsExamined(do), f.rowsExamined(do), f.rowsExamined(do))
		if examined > int64(n/5) {
			t.Errorf("reading %s examined %d rows", what, examined)
		}
	}
}

// listed is done for a call that returns a page and whether there is more.
func (f *fixture) listed(_, _ any, err error) { f.t.Helper(); f.ok(err) }
