package db_test

import (
	"fmt"
	"strconv"
	"testing"

	"example.com/sheaf/db"
	"example.com/sheaf/db/dbtest"
)

// indexSteps counts the index entries that MySQL walks for do. The fixture must have one connection.
func (f *fixture) indexSteps(do func()) int64 {
	f.t.Helper()
	soFar := func() int64 {
		var name, value string
		f.ok(f.Raw().QueryRowContext(f.t.Context(), "SHOW SESSION STATUS LIKE 'Handler_read_next'").Scan(&name, &value))
		n, err := strconv.ParseInt(value, 10, 64)
		f.ok(err)
		return n
	}
	before := soFar()
	do()
	return soFar() - before
}

// One large batch in a new database leaves MySQL with statistics by which every job is in every state.
func TestMySQLSeeksRareStatesWhenItsStatisticsKnowOnlyOne(t *testing.T) {
	t.Parallel()
	f := newFixture(t, dbtest.MySQLURL(t))
	const n = 20_000
	id := f.create(jobs(items(n)))
	f.Raw().SetMaxOpenConns(1)
	// MySQL does not count the entries that a condition pushed down to the index has passed over.
	f.exec("SET optimizer_switch = 'index_condition_pushdown=off'")
	wantSeek := func(what string, do func()) {
		t.Helper()
		if steps := f.indexSteps(do); steps > n/4 {
			t.Errorf("%s walked %d index entries, in a batch of %d", what, steps, n)
		}
	}
	f.exec("ANALYZE TABLE jobs")
	// The states are set by hand, since running the jobs would let the statistics catch up.
	f.exec("UPDATE jobs SET state = 2 WHERE last_id = 1")
	f.exec("UPDATE batches SET n_ready = n_ready - 1, n_running = 1")
	o, err := f.Outline(t.Context(), id)
	f.ok(err)
	wantSeek("the tally", func() {
		tallies, err := f.Tally(t.Context(), id, o)
		f.ok(err)
		f.equal("ready and running", fmt.Sprint(tallies[0].Ready, tallies[0].Running), fmt.Sprint(n-1, 1))
	})
	wantSeek("the active batches", func() { f.done(f.ActiveBatches(t.Context())) })
	wantSeek("the demand", func() { f.done(f.Demand(t.Context())) })

	f.exec("UPDATE jobs SET state = 3")
	f.exec("ANALYZE TABLE jobs")
	f.exec("UPDATE jobs SET state = 4 WHERE last_id = 1")
	f.exec("UPDATE batches SET n_ready = 0, n_running = 0, n_success = ?, n_failed = 1", n-1)
	wantSeek("the rerun", func() {
		receipt, err := f.Rerun(t.Context(), db.Actor{}, id, nil)
		f.ok(err)
		f.equal("jobs to run again", receipt.NRerun, 1)
	})
	wantSeek("the cancel", func() {
		f.done(f.Cancel(t.Context(), db.Actor{}, id))
		f.done(f.StepBackgroundTask(t.Context(), id))
		f.equal("cancelled jobs", f.status(id).Counts.Cancelled, 1)
	})
}
