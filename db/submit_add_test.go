package db_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
)

func TestBunchesInAnyOrder(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.open(6)
		f.done(f.add(id, 0, span(5, 6)+`,"parent_ids":[1,4]`))
		f.done(f.add(id, 0, span(1, 2)))
		f.wantStatus(id, batch.StateOpen, 0, 4)
		f.wantJobs(id, "")
		f.refused(batch.CodeNotFound)(f.Job(t.Context(), id, 1))

		f.refused(batch.CodeMissingJobs, "are 3-4")(f.commit(id, 1))
		f.refused(batch.CodeIDConflict)(f.add(id, 0, span(2, 3)))
		f.refused(batch.CodeIDConflict)(f.add(id, 0, span(4, 5)))
		f.refused(batch.CodeInvalid, "/0/job_id", "1-6")(f.add(id, 0, span(7, 7)))
		f.refused(batch.CodeInvalid, "all jobs of an update or on none")(f.add(id, 0, ``))
		f.done(f.add(id, 0, span(3, 4)))
		f.refused(batch.CodeCountMismatch)(f.Commit(t.Context(), db.Actor{}, id, 1, new(int64(5)), nil))
		for _, replayed := range []bool{false, true} {
			receipt, err := f.commit(id, 1)
			f.ok(err)
			f.equal("the receipt", receipt, db.Receipt{Update: batch.Update{BatchID: id, UpdateID: 1, StartJobID: 1, NJobs: 6}, StartGroup: 1, Replayed: replayed})
		}
		f.refused(batch.CodeCountMismatch)(f.Commit(t.Context(), db.Actor{}, id, 1, new(int64(7)), nil))
		f.refused(batch.CodeUpdateCommitted)(f.add(id, 0, span(7, 7)))
		f.wantStatus(id, batch.StateRunning, 6, 0)
		f.wantJobs(id, "Pending 5-6, Ready 1-4")
		job, err := f.Job(t.Context(), id, 6)
		f.ok(err)
		f.equal("job 6", []any{job.Place.IDs.String(), job.Shape.Pool, job.Place.Bunch}, []any{"5-6", "standard", f.texts("SELECT object_name FROM bunches WHERE start_job_id = 5")[0]})
	})
}

func TestAFirstUpdateOfUnknownSize(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.open(0)
		f.refused(batch.CodeBatchOpen)(f.reserve(id, 1))
		f.refused(batch.CodeInvalid, "limit of 1000000")(f.add(id, 0, span(maxIDs, maxIDs+1)))
		f.done(f.add(id, 0, span(2, 3)))
		f.refused(batch.CodeMissingJobs, "are 1,4-5")(f.Commit(t.Context(), db.Actor{}, id, 1, new(int64(5)), nil))
		f.refused(batch.CodeCountMismatch)(f.Commit(t.Context(), db.Actor{}, id, 1, new(int64(2)), nil))
		f.done(f.add(id, 0, span(1, 1)))
		f.done(f.commit(id, 1))
		f.refused(batch.CodeInvalid, "/n_jobs")(f.reserve(id, maxIDs-2))
		f.equal("the next update's start", f.startOf(f.reserve(id, maxIDs-3)), 4)

		empty := f.open(0)
		f.refused(batch.CodeCountRequired)(f.commit(empty, 1))
		f.done(f.Commit(t.Context(), db.Actor{}, empty, 1, new(int64(0)), nil))
		f.wantStatus(empty, batch.StateSuccess, 0, 0)
		f.done(f.add(empty, 0, ``))
		f.wantStatus(empty, batch.StateRunning, 1, 0)
		f.equal("the time of its end", f.status(empty).EndedAt, nil)
	})
}

func TestABunchMovesWhenOthersGetInFirst(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.open(0)
		pair := func(name string) string { return jobs(`"name":"`+name+`"`, `"after":["`+name+`"]`) }
		first, second, late, named := f.prepareAdd(id, 0, pair("a")), f.prepareAdd(id, 0, pair("b")), f.prepareAdd(id, 0, pair("c")), f.prepareAdd(id, 1, pair("d"))
		ownIDs := f.prepareAdd(id, 0, jobs(span(9, 9)))
		f.equal("the starts", []int64{f.startOf(first()), f.startOf(second())}, "[1 3]")
		f.refused(batch.CodeInvalid)(ownIDs())
		f.done(f.commit(id, 1))
		f.equal("the start after the commit", f.startOf(late()), 5)
		f.refused(batch.CodeUpdateCommitted)(named())
		f.ok(f.EndJob(t.Context(), id, 3, true))
		f.wantJobs(id, "Pending 2,6, Ready 1,4-5, Success 3")
	})
}

func TestLaterUpdates(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.create(jobs(`"name":"first"`))
		f.equal("the starts", []int64{f.startOf(f.reserve(id, 2)), f.startOf(f.reserve(id, 2))}, "[2 4]")
		f.done(f.add(id, 2, array(2)+`,"name":"staged","after":["first"]`))
		f.refused(batch.CodeInvalid, "room for 0 more")(f.add(id, 2, ``))
		f.refused(batch.CodeNotFound)(f.add(id, 4, ``))
		f.refused(batch.CodeInvalid, `named "staged"`)(f.add(id, 3, `"after":["staged"]`))
		f.done(f.add(id, 3, `"name":"own","parent_ids":["1-3"]`))
		f.done(f.add(id, 3, `"after":["own"]`))

		f.refused(batch.CodeParentMissing, "2-3")(f.commit(id, 3))
		f.refused(batch.CodeParentMissing, "parents 4 ")(f.add(id, 0, `"parent_ids":[1,4]`))
		f.equal("an append's start", f.startOf(f.add(id, 0, ``)), 6)
		f.wantStatus(id, batch.StateRunning, 2, 4)
		f.wantJobs(id, "Ready 1,6")
		f.done(f.commit(id, 2))
		f.done(f.commit(id, 3))
		f.wantJobs(id, "Pending 2-5, Ready 1,6")
	})
}

func TestParentsThatEndBeforeDuringAndAfterAnUpdate(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.create(jobs(array(6) + `,"name":"a"`))
		end := func(good, bad int64) {
			f.ok(f.EndJob(t.Context(), id, good, true))
			f.ok(f.EndJob(t.Context(), id, bad, false))
			f.audit()
		}
		end(1, 2)
		f.done(f.reserve(id, 8))
		f.done(f.add(id, 2, array(6)+`,"after_each":["a"]`, `"after":["a"],"always_run":true`))
		f.done(f.add(id, 2, `"parent_ids":[8]`))
		end(3, 4)
		f.done(f.commit(id, 2))
		f.runBackgroundTasks()
		f.wantJobs(id, "Pending 11-13, Ready 5-7,9, Success 1,3, Failed 2,4, Cancelled 8,10,14")
		end(5, 6)
		f.done(f.add(id, 0, `"parent_ids":[5]`, `"parent_ids":[5,14]`))
		f.runBackgroundTasks()
		f.wantJobs(id, "Ready 7,9,11,13,15, Success 1,3,5, Failed 2,4,6, Cancelled 8,10,12,14,16")
	})
}

func TestParallelWriters(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		const n = 12
		servers := []*fixture{f, f.anotherServer()}
		byServer, byCaller, overlapping, committed := f.open(0), f.open(2*n), f.open(0), f.create(jobs(``))
		f.done(f.add(overlapping, 0, span(100, 100))) // from here on its bunches share the update's lock
		var wg sync.WaitGroup
		var codes [n]batch.Code
		for i := range n {
			s := servers[i%2]
			sends := []func() (db.Receipt, error){
				s.prepareAdd(byServer, 0, jobs(array(2))), s.prepareAdd(byCaller, 0, jobs(span(2*i+1, 2*i+2))), s.prepareAdd(committed, 0, jobs(`"parent_ids":[1]`)),
				func() (db.Receipt, error) { return s.reserve(committed, 1) },
			}
			for _, send := range sends {
				wg.Go(func() {
					if _, err := send(); err != nil {
						t.Error(err)
					}
				})
			}
			overlap := s.prepareAdd(overlapping, 0, jobs(span(1+i, n+i)))
			wg.Go(func() { _, err := overlap(); codes[i] = batch.CodeOf(err) })
		}
		wg.Wait()
		slices.Sort(codes[:])
		f.equal("the results of bunches that overlap", codes, append([]batch.Code{""}, slices.Repeat([]batch.Code{batch.CodeIDConflict}, n-1)...))
		for _, id := range []int64{byServer, byCaller} {
			f.done(f.commit(id, 1))
			f.wantJobs(id, fmt.Sprint("Ready 1-", 2*n))
		}
		f.equal("the next id", f.startOf(f.reserve(committed, 1)), 2*n+2)
	})
}

func TestAnOldObjectIsRefused(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		open, committed := f.open(0), f.create(jobs(``))
		inTime, staged, appended, created := f.prepareAdd(open, 0, jobs(``)), f.prepareAdd(open, 0, jobs(``)), f.prepareAdd(committed, 0, jobs(``)), f.firstBunch(jobs(``))
		f.Advance(db.MaxObjectAge)
		f.done(inTime())
		f.Advance(time.Millisecond)
		f.refused(batch.CodeUnavailable, "too long")(staged())
		f.refused(batch.CodeUnavailable, "too long")(appended())
		receipt, err := f.CreateBatch(t.Context(), db.Actor{}, plainBatch, created, nil)
		f.refused(batch.CodeUnavailable, "too long")(receipt, err)
		f.equal("batches, updates, jobs, and the refused object's use", []any{f.rows("batches"), f.rows("updates"), f.rows("jobs"), !db.RolledBack(err)}, "[2 2 2 false]")
	})
}
