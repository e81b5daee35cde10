package db_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/query"
	"example.com/sheaf/batch/rules/schedule"
	"example.com/sheaf/db"
)

// joinedArrays is two arrays of n that are joined by after_each, and a job that follows them all.
func joinedArrays(n int) []string {
	return []string{`"name":"a",` + array(n), `"name":"b","after_each":["a"],` + array(n), `"after":["a","b"]`}
}

func (f *fixture) rowsOf(id int64) string {
	f.t.Helper()
	firsts := f.texts("SELECT last_id - n_before FROM jobs WHERE batch_id = ? ORDER BY last_id", id)
	return strings.Join(firsts, " ")
}

func TestLongArraysStayAFewRows(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		const n = 400_000
		specs := joinedArrays(n)
		apart := f.create(jobs(specs[0]))
		f.done(f.add(apart, 0, specs[1]))
		f.done(f.add(apart, 0, specs[2]))
		for _, id := range []int64{f.create(jobs(specs...)), apart} {
			f.equal("the first ids of the rows", f.rowsOf(id), "1 400001 800001")
			f.inRound(id, 2, func(*db.Round, []db.RunningAttempt) error { return nil })
			f.equal("the rows after two starts", f.rowsOf(id), "1 2 3 400001 800001")
			f.done(f.CancelJob(t.Context(), db.Actor{}, id, 1000))
			f.runBackgroundTasks()
			f.equal("the rows after a cancel", f.rowsOf(id), "1 2 3 1000 1001 400001 401000 401001 800001")
			f.equal("the counts", f.status(id).Counts, batch.Counts{Pending: n, Ready: n - 3, Running: 2, Cancelled: 2})
			last, err := f.Job(t.Context(), id, 2*n+1)
			f.ok(err)
			f.equal("the parents left", last.Waiting.NParents, 2*n-2)
			unended, err := f.Unended(t.Context(), id, idset.Set{{First: 999, Last: 1001}, {First: n + 5, Last: n + 9}}, 3)
			f.ok(err)
			f.equal("some that have not ended", unended, "[999 1001 400005]")
			relatives, err := f.Relatives(t.Context(), id, 77, nil, 5)
			f.ok(err)
			f.equal("an element's children", []int64{relatives.Children[0].JobID, relatives.Children[1].JobID}, "[400077 800001]")
		}
		f.equal("the edges", []int64{f.rows("edges"), f.rows("range_edges")}, "[0 2]")
		f.done(f.Delete(t.Context(), apart))
		f.runBackgroundTasks()
		f.equal("the edges of the deleted batch", f.rows("range_edges"), 0)
	})
}

func TestLongArraysAreCancelledAndRerunWhole(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		const n = 300_000
		specs := joinedArrays(n)
		id := f.create(jobs(specs[0]))
		f.done(f.add(id, 0, specs[1:]...))
		f.done(f.reserve(id, n))
		f.done(f.add(id, 3, `"after_each":["b"],"parent_ids":[1],`+array(n)))
		f.done(f.Cancel(t.Context(), db.Actor{}, id))
		f.runBackgroundTasks()
		f.equal("the counts after the cancel", f.status(id).Counts, batch.Counts{Cancelled: 2*n + 1})
		f.equal("the edges, without the discarded update's", []int64{f.rows("edges"), f.rows("range_edges")}, "[0 2]")

		receipt, err := f.Rerun(t.Context(), db.Actor{}, id, nil)
		f.ok(err)
		f.equal("the jobs to run again", receipt.NRerun, 2*n+1)
		f.equal("the counts after the rerun", f.status(id).Counts, batch.Counts{Pending: n + 1, Ready: n})
		f.equal("the first ids of the rows", f.rowsOf(id), "1 300001 600001")
	})
}

// Each element has a child of its own, in a later bunch, so one row ends in several steps.
func TestTheCancelOfARangeIsBoundedByItsEdges(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		f.ChildrenPerStep = 2
		id := f.create(jobs(array(5)))
		f.done(f.add(id, 0, `"parent_ids":[1]`, `"parent_ids":[2]`, `"parent_ids":[3]`, `"parent_ids":[4]`, `"parent_ids":[5]`))
		f.done(f.Cancel(t.Context(), db.Actor{}, id))
		f.done(f.StepBackgroundTask(t.Context(), id))
		f.wantJobs(id, "Pending 6-10, Ready 3-5, Cancelled 1-2")
		f.runBackgroundTasks()
		f.wantJobs(id, "Cancelled 1-10")
	})
}

func TestEveryPartOfASplitRangeKeepsItsFailedParent(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.create(jobs(``, ``, `"parent_ids":[1,2],`+array(3)))
		f.ok(f.EndJob(t.Context(), id, 1, false))
		f.done(f.ChangeJob(t.Context(), db.Actor{}, id, 4, 1, db.Guard{}))
		f.equal("the first ids of the rows", f.rowsOf(id), "1 2 3 4 5")
		f.ok(f.EndJob(t.Context(), id, 2, true))
		f.runBackgroundTasks()
		f.wantJobs(id, "Success 2, Failed 1, Cancelled 3-5")
	})
}

// Their parents end in one round, and one of each has failed, so jobs 4 and 5 stay one row until the rerun.
func TestARerunSplitsARangeWhoseParentsFaredDifferently(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.create(jobs(``, `"name":"a",`+array(2), `"parent_ids":[1],"after_each":["a"],`+array(2)))
		f.inRound(id, 3, func(r *db.Round, running []db.RunningAttempt) error {
			return r.Finish(id, []db.EndedAttempt{f.exited(running[0], 1), f.exited(running[1], 0), f.exited(running[2], 1)})
		})
		f.runBackgroundTasks()
		f.equal("the first ids of the rows", f.rowsOf(id), "1 2 3 4")
		f.done(f.Rerun(t.Context(), db.Actor{}, id, nil))
		f.ok(f.EndJob(t.Context(), id, 1, true))
		f.wantJobs(id, "Pending 5, Ready 3-4, Success 1-2")
	})
}

func TestPeekPassesOverWhatWasChosenOfARange(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.create(jobs(array(2), array(3), ``))
		var peeked []int64
		f.inNewRound(func(r *db.Round) error {
			peeked = nil
			for range 7 {
				next, err := r.Peek(id, 1, schedule.Skip{Chosen: peeked})
				if err != nil {
					return err
				}
				for _, c := range next {
					peeked = append(peeked, c.JobID)
				}
			}
			_, err := r.Start(id, []int64{4, 2})
			return err
		})
		f.equal("the jobs", peeked, "[1 2 3 4 5 6]")
		f.wantJobs(id, "Ready 1,3,5-6, Running 2,4")
	})
}

// Ranges that overlap need not share a key, so no duplicate key would stop the second.
func TestOfTwoOverlappingRangesOneIsRefused(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		for range 10 {
			id := f.open(20)
			f.done(f.add(id, 1, `"job_id":20`))
			var sending sync.WaitGroup
			for _, members := range []string{`"job_id":1,` + array(9), `"job_id":5,` + array(9), `"job_id":7`} {
				send := f.prepareAdd(id, 1, jobs(members))
				sending.Go(func() { _, _ = send() })
			}
			sending.Wait()
			f.equal("the bunches", f.rows("bunches WHERE batch_id = ?", id), 2)
		}
	})
}

func TestASearchByIDFindsTheSameInRangesAsInRowsOfTheirOwn(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		ranges := f.create(jobs(array(6), array(6)+`,"parent_ids":[3]`, ``))
		singles := f.create(jobs(items(6), items(6)+`,"parent_ids":[3]`, ``))
		condition := rapid.Custom(func(t *rapid.T) query.Condition {
			if rapid.IntRange(0, 3).Draw(t, "kind") == 3 {
				return query.Condition{Field: query.FieldState, Text: string(batch.Pending)}
			}
			op := query.Op(rapid.IntRange(int(query.OpEqual), int(query.OpAtLeast)).Draw(t, "op"))
			return query.Condition{Field: query.FieldID, Op: op, Number: float64(rapid.IntRange(-2, 30).Draw(t, "halves")) / 2}
		})
		term := rapid.Custom(func(t *rapid.T) query.Term {
			return query.Term{Any: rapid.SliceOfN(condition, 1, 2).Draw(t, "any"), Not: rapid.Bool().Draw(t, "not")}
		})
		rapid.Check(t, func(rt *rapid.T) {
			page := batch.Page{After: rapid.Int64Range(0, 8).Draw(rt, "after"), Limit: rapid.IntRange(1, 13).Draw(rt, "limit")}
			q := query.Jobs{Page: page, Filter: rapid.SliceOfN(term, 1, 2).Draw(rt, "filter")}
			var matches []int64
			for jobID := page.After + 1; jobID <= 13; jobID++ {
				if passes(q.Filter, jobID, jobID >= 7 && jobID <= 12) {
					matches = append(matches, jobID)
				}
			}
			want := fmt.Sprint(matches[:min(len(matches), page.Limit)], len(matches) > page.Limit)
			for _, id := range []int64{ranges, singles} {
				records, more, err := f.JobRecords(t.Context(), id, q)
				var found []int64
				for _, record := range records {
					found = append(found, record.JobID)
				}
				if got := fmt.Sprint(found, more); err != nil || got != want {
					rt.Fatalf("batch %d: got %s (%v), want %s", id, got, err, want)
				}
			}
		})
	})
}

func passes(filter query.Filter, jobID int64, pending bool) bool {
	for _, term := range filter {
		holds := false
		for _, c := range term.Any {
			id := float64(jobID)
			byOp := []bool{id == c.Number, id != c.Number, id < c.Number, id <= c.Number, id > c.Number, id >= c.Number}
			holds = holds || c.Field == query.FieldID && byOp[c.Op] || c.Field == query.FieldState && pending
		}
		if holds == term.Not {
			return false
		}
	}
	return true
}
