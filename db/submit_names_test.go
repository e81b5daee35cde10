package db_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
)

// bearers prints the jobs that an append would find under a name.
func (f *fixture) bearers(id int64, name string) string {
	f.t.Helper()
	found, err := f.FindNames(f.t.Context(), db.Target{BatchID: id}, []string{name})
	f.ok(err)
	return found.ByName[name].Earlier.String()
}

func TestANameThatComesBetweenTheLookUpAndTheWriteIsNotMissed(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		other := f.anotherServer()
		for _, stepRows := range []int64{0, 1} {
			f.stepRows = stepRows
			id := f.open(6)
			f.done(other.add(id, 1, `"job_id":1,"name":"a"`))
			waiter := jobs(span(5, 6) + `,"after":["a"]`)
			send := f.prepareAdd(id, 1, waiter)
			f.done(other.add(id, 1, `"job_id":2,"name":"a"`))
			_, err := send()
			f.equal("the error", err, db.ErrNamesChanged)

			// The waiter that failed holds up no name, and a job of another name does not make it fail.
			f.done(other.add(id, 1, `"job_id":3,"name":"a"`))
			send = f.prepareAdd(id, 1, waiter)
			f.done(other.add(id, 1, `"job_id":4,"name":"b"`))
			f.done(send())
			f.done(f.commit(id, 1))
			f.equal("the parents", f.texts("SELECT parent_id FROM edges WHERE batch_id = ? ORDER BY parent_id", id), "[1 2 3]")

			send = f.prepareAdd(id, 0, jobs(array(2)+`,"after":["a"]`))
			f.done(other.add(id, 0, `"name":"a"`))
			_, err = send()
			f.equal("the error of an append", err, db.ErrNamesChanged)
		}
	})
}

func TestAWaiterThatComesBetweenTheCheckAndTheWriteIsNotMissed(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		other := f.anotherServer()
		for _, rows := range [][2]int64{{0, 0}, {0, 1}, {1, 0}} {
			f.stepRows, other.stepRows = rows[0], rows[1]
			id := f.open(5)
			f.done(other.add(id, 1, `"job_id":1,"name":"a"`))
			send := f.prepareAdd(id, 1, jobs(span(2, 3)+`,"name":"a"`))
			f.done(other.add(id, 1, span(4, 5)+`,"after":["a"]`))
			f.refused(batch.CodeInvalid, `"a" comes too late`, "4-5")(send())
			f.wantStatus(id, batch.StateOpen, 0, 3)
		}
	})
}

func TestAWaiterThatComesWhileALargeBunchIsWrittenIsNotMissed(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		other := f.anotherServer()
		id := f.open(4)
		f.done(other.add(id, 1, `"job_id":1,"name":"a"`))
		f.stepRows = 1
		send := f.prepareAdd(id, 1, jobs(span(2, 3)+`,"name":"a"`))
		sent := false
		f.AfterEachWrite(func() {
			if !sent && other.rows("jobs") == 2 {
				sent = true
				f.done(other.add(id, 1, `"job_id":4,"after":["a"]`))
			}
		})
		f.refused(batch.CodeInvalid, `"a" comes too late`)(send())
	})
}

func TestTheIndexOfNamesIsBuiltInStepsOnFirstNeed(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.open(0)
		f.done(f.add(id, 1, `"name":"a"`, `"name":"b",`+items(5100), `"array":{"items":[{"name":"a"},{},{"name":"c"}]}`))
		f.done(f.add(id, 1, `"parent_ids":[1]`))
		f.done(f.commit(id, 1))
		f.equal("the rows before a look-up", f.rows("name_indexes")+f.rows("job_names")+f.rows("awaited_names"), 0)

		watcher := f.anotherServer()
		var sizes []int64
		f.AfterEachWrite(func() { sizes = append(sizes, watcher.rows("job_names")) })
		f.equal("the jobs named b", f.bearers(id, "b"), "2-5101")
		f.equal("the rows after each transaction", slices.Compact(sizes), "[2 5]")

		f.done(f.add(id, 0, `"name":"a"`))
		f.equal("the jobs named a", f.bearers(id, "a"), "1,5102,5106")
		f.equal("the rows, which a short tail does not add to", f.rows("job_names"), 5)
	})
}

func TestTheIndexOfNamesFollowsRenamesAndDiscards(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		f.MaxUnindexedJobs = 0
		id := f.create(jobs(`"name":"a",`+array(3), ``))
		f.done(f.reserve(id, 3))
		f.done(f.add(id, 2, `"name":"a"`))
		f.done(f.add(id, 2, `"after":["a"]`))
		f.Advance(2 * day)
		f.done(f.ExpireUpdates(t.Context(), day))
		f.runBackgroundTasks()
		f.equal("the jobs named a", f.bearers(id, "a"), "1-3")

		for job, name := range map[int64]string{1: "a", 2: "b", 3: "", 4: "a"} {
			b := f.firstBunch(jobs(fmt.Sprintf(`"name":%q`, name)))
			f.done(f.Replace(t.Context(), db.Actor{}, id, job, b, true, db.Replacement{}, db.Guard{}))
			f.audit()
		}
		f.equal("the jobs named a and b", []string{f.bearers(id, "a"), f.bearers(id, "b")}, "[1,4 2]")
	})
}

func TestTheIndexTellsLongNamesApart(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		f.MaxUnindexedJobs = 0
		start := "x" + strings.Repeat("é", 100)
		id := f.create(jobs(`"name":"`+start+`a"`, `"name":"`+start+`b"`, `"name":"a"`, `"name":"A"`, `"name":"a "`))
		f.equal("the jobs", []string{f.bearers(id, start+"b"), f.bearers(id, start), f.bearers(id, "a")}, "[2  3]")
	})
}

func TestTheAuditFindsAWrongIndexOfNames(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		f.MaxUnindexedJobs = 0
		id := f.create(jobs(`"name":"a",` + array(3)))
		f.bearers(id, "a")
		for last, want := range map[int]string{
			2: "[the index of names differs from the names of its jobs]",
			4: "[the index of names has the jobs 1-4, which it does not say that it covers]",
		} {
			f.exec("UPDATE job_names SET last_job_id = ?", last)
			f.equal("the problems", f.problems(), want)
		}
		f.exec("UPDATE job_names SET last_job_id = 3")
	})
}
