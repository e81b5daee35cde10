package db_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/query"
	"example.com/sheaf/db"
)

// pages follows a list to its end, and checks that every page but the last is full.
func pages[T any](f *fixture, limit int, idOf func(T) int64, list func(batch.Page) ([]T, bool, error)) (ids []int64) {
	f.t.Helper()
	for page := (batch.Page{Limit: cmp.Or(limit, 100)}); ; page.After = ids[len(ids)-1] {
		entries, more, err := list(page)
		f.ok(err)
		if len(entries) > page.Limit || more && len(entries) < page.Limit || len(entries) == 0 && page.After > 0 {
			f.t.Fatalf("the page %+v has %d entries, and more is %t", page, len(entries), more)
		}
		for _, entry := range entries {
			ids = append(ids, idOf(entry))
		}
		if !more {
			return ids
		}
	}
}

func (f *fixture) listBatches(projects []int64, q batch.BatchQuery) []int64 {
	f.t.Helper()
	return pages(f, q.Limit, func(b batch.Batch) int64 { return b.ID }, func(page batch.Page) ([]batch.Batch, bool, error) {
		q.Page = page
		return f.Batches(f.t.Context(), projects, query.ForBatches(q))
	})
}

func (f *fixture) listJobs(id int64, q batch.JobQuery) []int64 {
	f.t.Helper()
	return pages(f, q.Limit, func(j batch.JobSummary) int64 { return j.JobID }, func(page batch.Page) ([]batch.JobSummary, bool, error) {
		q.Page = page
		return f.Jobs(f.t.Context(), id, query.ForJobs(q))
	})
}

func attr(name, value string) batch.Search {
	return batch.Search{Attributes: []batch.Var{{Name: name, Value: value}}}
}

func TestJobPagesSkipStagedRows(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		// Six jobs, of which the last three wait for the first three.
		six := func(first int) (members []string) {
			for i := range 6 {
				m := fmt.Sprintf(`"priority":%d,"attributes":{"odd":"%d"}`, []int{-100, 0, 100, 7}[(first+i)%4], (first+i)%2)
				if i >= 3 {
					m += fmt.Sprintf(`,"parent_ids":[%d]`, first+i-3)
				}
				members = append(members, m)
			}
			return members
		}
		id := f.create(jobs(six(1)...))
		for _, first := range []int{7, 19} {
			update, err := f.reserve(id, 6)
			f.ok(err)
			f.done(f.add(id, update.UpdateID, six(first)...))
			f.done(f.add(id, 0, six(first+6)...))
		}
		// Before any background task has run, the children of a failed job still count as Pending.
		for job, succeeded := range map[int64]bool{1: true, 2: false, 14: true, 27: false} {
			f.ok(f.EndJob(t.Context(), id, job, succeeded))
		}
		type states = []batch.JobState
		for _, c := range []struct {
			states states
			search batch.Search
			want   string
		}{
			{nil, batch.Search{}, "[1 2 3 4 5 6 13 14 15 16 17 18 25 26 27 28 29 30]"},
			{nil, attr("odd", "1"), "[1 3 5 13 15 17 25 27 29]"},
			{states{batch.Ready}, batch.Search{}, "[3 4 13 15 17 25 26]"},
			{states{batch.Pending}, batch.Search{}, "[5 6 16 18 28 29 30]"},
			{states{batch.Failed, batch.Ready, batch.Success}, attr("odd", "0"), "[2 4 14 26]"},
			{states{batch.Running}, batch.Search{}, "[]"},
		} {
			for _, limit := range []int{1, 2, 6, 100} {
				q := batch.JobQuery{Page: batch.Page{Limit: limit}, States: c.states, Search: c.search}
				f.equal(fmt.Sprint(q), f.listJobs(id, q), c.want)
			}
		}
	})
}

func TestSearchIsExact(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		long := strings.Repeat("é'\\", 200<<10/4)
		labels := []map[string]string{
			{"name": "align", "k": "v"}, {"name": "Align", "k": "vv", "kk": "v"}, {"k": "", "l": "100%_"}, {"K": "V", "a": "é"}, {"long": long}, nil,
		}
		var members []string
		for _, attributes := range labels {
			nb := plainBatch
			nb.Settings.Attributes = attributes
			f.equal("a batch's attributes", f.status(f.createAs(nb, nil)).Attributes, attributes)
			members = append(members, `"attributes":`+asJSON(attributes))
		}
		id := f.create(jobs(members...))
		job, err := f.Job(t.Context(), id, 5)
		f.ok(err)
		f.equal("whether a long attribute is whole", job.Attributes["long"] == long, true)
		for _, c := range []struct {
			search batch.Search
			want   string
		}{
			{attr("k", "v"), "[1]"}, {attr("k", ""), "[3]"}, {attr("name", "align"), "[1]"}, {attr("name", "alig"), "[]"}, {attr("a", "e"), "[]"},
			{batch.Search{Text: "lign"}, "[1 2]"}, {batch.Search{Text: "V"}, "[4]"}, {batch.Search{Text: "%"}, "[3]"}, {batch.Search{Text: "kv"}, "[]"},
			{batch.Search{Text: "é"}, "[4 5]"}, {batch.Search{Text: `'\`}, "[5]"},
			{batch.Search{Text: "A", Attributes: []batch.Var{{Name: "kk", Value: "v"}, {Name: "k", Value: "vv"}}}, "[2]"},
		} {
			f.equal(fmt.Sprint("jobs with ", c.search), f.listJobs(id, batch.JobQuery{Search: c.search}), c.want)
			batches := f.listBatches(nil, batch.BatchQuery{Search: c.search})
			slices.Reverse(batches)
			f.equal(fmt.Sprint("batches with ", c.search), batches, c.want)
		}
	})
}

func TestBatchPages(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		f.ok(f.CreateProject(ctx, batch.NewProject{Name: "lab"}, nil))
		f.ok(f.CreateUser(ctx, batch.NewUser{Name: "ann"}, nil))
		// Odd ids are the project lab's, and those above 6 are ann's.
		for i := range int64(12) {
			id := f.createAs(db.NewBatch{ProjectID: 2 - i%2, UserID: 1 + i/6}, nil)
			switch id % 3 {
			case 1:
				f.done(f.Commit(ctx, db.Actor{}, id, 1, new(int64(0)), nil))
			case 2:
				f.done(f.Cancel(ctx, db.Actor{}, id))
			}
		}
		f.done(f.Delete(ctx, 4))
		f.exec("UPDATE batches SET visibility = 1 WHERE id = 5")
		type query = batch.BatchQuery
		for _, c := range []struct {
			projects []int64
			query    query
			want     string
		}{
			{nil, query{}, "[12 11 10 9 8 7 6 3 2 1]"},
			{[]int64{1, 2}, query{}, "[12 11 10 9 8 7 6 3 2 1]"},
			{[]int64{}, query{}, "[]"},
			{[]int64{2}, query{}, "[11 9 7 3 1]"},
			{[]int64{2, 3, 4, 5, 6, 7, 8, 9, 10}, query{}, "[11 9 7 3 1]"},
			{nil, query{States: []batch.State{batch.StateOpen, batch.StateSuccess}}, "[12 10 9 7 6 3 1]"},
			{[]int64{1}, query{User: "ann"}, "[12 10 8]"},
			{nil, query{User: "Ann"}, "[]"},
			{nil, query{Archived: true}, "[5]"},
		} {
			for _, c.query.Limit = range []int{1, 3, 5, 100} {
				f.equal(fmt.Sprint(c.projects, c.query), f.listBatches(c.projects, c.query), c.want)
			}
		}
	})
}
