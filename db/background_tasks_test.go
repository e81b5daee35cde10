package db_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
)

const day = 24 * time.Hour

func (f *fixture) wantExpired(want int) {
	f.t.Helper()
	n, err := f.ExpireUpdates(f.t.Context(), day)
	f.ok(err)
	f.equal("the updates that expired", n, want)
}

func TestCancelCascades(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		const always = `,"always_run":true`
		id := f.create(jobs(``, `"resources":{"memory":"highmem"}`+always, `"parent_ids":[1]`, `"parent_ids":[3]`+always))
		f.done(f.add(id, 0, `"parent_ids":[3]`, `"parent_ids":[1,2]`, `"parent_ids":[5]`+always, `"parent_ids":[6]`+always))
		f.done(f.reserve(id, 3))
		f.done(f.add(id, 3, `"parent_ids":[1]`, `"name":"staged"`+always))
		for _, want := range []bool{false, true} {
			already, err := f.Cancel(t.Context(), db.Actor{}, id)
			f.ok(err)
			f.equal("whether it was cancelled before", already, want)
		}
		f.refused(batch.CodeBatchCancelled)(f.add(id, 0, ``))
		f.refused(batch.CodeBatchCancelled)(f.add(id, 3, ``))
		f.refused(batch.CodeBatchCancelled)(f.commit(id, 3))
		f.refused(batch.CodeBatchCancelled)(f.reserve(id, 1))
		f.done(f.commit(id, 1))
		f.runBackgroundTasks()
		f.wantStatus(id, batch.StateRunning, 8, 0)
		f.wantJobs(id, "Pending 6,8, Ready 2,4,7, Cancelled 1,3,5")
		f.equal("jobs and edges", []int64{f.rows("jobs"), f.rows("edges")}, "[8 3]")

		for _, job := range []int64{2, 4, 7, 8} {
			f.ok(f.EndJob(t.Context(), id, job, true))
			f.runBackgroundTasks()
		}
		f.wantJobs(id, "Success 2,4,7-8, Cancelled 1,3,5-6")
		f.wantStatus(id, batch.StateCancelled, 8, 0)
		f.equal("the time of its end", f.status(id).EndedAt, f.Clock.Now())

		open := f.open(0)
		f.done(f.add(open, 0, ``))
		f.done(f.Cancel(t.Context(), db.Actor{}, open))
		f.wantStatus(open, batch.StateCancelled, 0, 0)
	})
}

func TestAChainIsCancelledInSeveralSteps(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		chain := []string{``}
		for parent := range 119 {
			chain = append(chain, fmt.Sprintf(`"parent_ids":[%d]`, parent+1))
		}
		id := f.create(jobs(chain...))
		f.ok(f.EndJob(t.Context(), id, 1, false))
		f.done(f.StepBackgroundTask(t.Context(), id))
		f.wantStatus(id, batch.StateRunning, 120, 0)
		f.runBackgroundTasks()
		f.wantJobs(id, "Failed 1, Cancelled 2-120")
		f.wantStatus(id, batch.StateFailure, 120, 0)
	})
}

func TestIdleUpdatesExpire(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id, neverUsed := f.create(jobs(items(2))), f.open(0)
		f.done(f.reserve(id, 10))
		f.Advance(time.Hour)
		f.done(f.add(id, 2, span(3, 7)+`,"parent_ids":[1]`))
		f.done(f.add(id, 0, `"parent_ids":[1]`))
		f.Advance(day)
		f.wantExpired(1)
		f.wantStatus(neverUsed, batch.StateCancelled, 0, 0)
		f.refused(batch.CodeUpdateExpired)(f.add(neverUsed, 0, ``))
		f.wantStatus(id, batch.StateRunning, 3, 5)

		late := f.prepareAdd(id, 2, jobs(span(8, 12)))
		f.Advance(time.Millisecond)
		f.wantExpired(1)
		f.wantExpired(0)
		f.wantStatus(id, batch.StateRunning, 3, 0)
		f.refused(batch.CodeUpdateExpired)(late())
		f.runBackgroundTasks()
		f.refused(batch.CodeUpdateExpired, "idle")(f.commit(id, 2))
		f.refused(batch.CodeParentMissing)(f.add(id, 0, `"parent_ids":[3]`))
		f.equal("jobs, edges and released objects", []int64{f.rows("jobs"), f.rows("edges"), f.rows("released_objects")}, "[3 1 1]")
		f.ok(f.EndJob(t.Context(), id, 1, true))
		f.wantJobs(id, "Ready 2,13, Success 1")
	})
}

func TestPurgeLeavesNoRow(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		ctx, size := t.Context(), 5100 // more than one step removes
		if testing.Short() {
			size = 10
		}
		fill := func(name string, size int) int64 {
			receipt, err := f.CreateBatch(ctx, db.Actor{}, plainBatch, f.firstBunch(jobs(`"name":"first"`, items(size))), key(0, name, ""))
			f.ok(err)
			id := receipt.BatchID
			f.done(f.OpenUpdate(ctx, id, 2, 0, maxIDs, key(id, name, "")))
			f.done(f.add(id, 2, `"after":["first"]`))
			f.exec("UPDATE jobs SET n_attempts = 1 WHERE batch_id = ? AND last_id = 1", id)
			f.exec("INSERT INTO attempts (batch_id, job_id, instance, attempt, outcome, shape_id, caveats, started_at, ended_at, cost) VALUES (?, 1, 0, 1, 0, 1, 0, 0, 0, 0)", id)
			f.exec("INSERT INTO file_parts (batch_id, kind, path, start, size, checksum, executable, written_at, object_name) VALUES (?, 0, 'a', 0, 0, 0, 0, 0, ?)", id, name+"-part")
			f.exec("INSERT INTO log_tails (batch_id, path, start, bytes) VALUES (?, 'a', 0, X'00')", id)
			f.exec("INSERT INTO webhooks (batch_id, serial, group_id, due_at, tries, payload) VALUES (?, 1, 0, 0, 0, X'00')", id)
			f.exec("INSERT INTO job_groups (batch_id, group_id, parent_id, update_id, depth, committed, created_at) VALUES (?, 1, 0, 1, 1, 1, 0)", id)
			f.exec("INSERT INTO waits (batch_id, job_id, attempt, detail) VALUES (?, 1, 1, X'00')", id)
			f.exec("INSERT INTO services (batch_id, job_id, state) VALUES (?, 1, X'00')", id)
			f.exec("INSERT INTO replaced_specs (batch_id, job_id, version, object_name) VALUES (?, 1, 2, ?)", id, name)
			return id
		}
		census := func() map[string]int64 {
			rows := map[string]int64{}
			for _, column := range f.columns() {
				if table, _, _ := strings.Cut(column, "."); rows[table] == 0 {
					rows[table] = f.rows(table)
				}
			}
			return rows
		}
		f.MaxUnindexedJobs = 0
		fill("kept", 1)
		want := census()
		want["deleted_batches"], want["released_objects"] = 1, 4
		if !testing.Short() {
			want["shapes"]++ // So many jobs share a size that it gets a row, which all batches may use.
		}

		id := fill("deleted", size)
		for _, before := range []bool{false, true, true} {
			already, err := f.Delete(ctx, id)
			f.ok(err)
			f.equal("whether it was deleted before", already, before)
			f.refused(batch.CodeNotFound)(f.Batch(ctx, id))
			f.refused(batch.CodeNotFound)(f.Job(ctx, id, 1))
			f.refused(batch.CodeNotFound)(f.add(id, 2, ``))
			owner, err := f.Owner(ctx, id)
			f.ok(err)
			f.equal("the owner", []any{owner.ProjectID, owner.Deleted}, "[1 true]")
			f.runBackgroundTasks()
		}
		f.equal("the rows of each table", census(), want)
		f.equal("whether its id is given again", f.open(0) == id, false)
	})
}

func TestRetention(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		f.ok(f.CreateProject(ctx, batch.NewProject{Name: "forever"}, nil))
		f.ok(f.ChangeProject(ctx, "default", batch.ProjectChange{Retention: new(batch.Duration("7d"))}))
		elsewhere := plainBatch
		elsewhere.ProjectID = 2
		kept := f.createAs(elsewhere, f.firstBunch(jobs(``)))
		old, growing, resumed, recent := f.create(jobs(``)), f.create(jobs(``)), f.create(jobs(``)), f.create(jobs(``))
		for _, id := range []int64{kept, old, growing, resumed} {
			f.ok(f.EndJob(ctx, id, 1, true))
		}
		f.done(f.reserve(growing, 1))
		f.done(f.add(resumed, 0, ``))
		f.Advance(time.Millisecond)
		f.ok(f.EndJob(ctx, recent, 1, false))
		f.Advance(7 * day)
		removed, err := f.ApplyRetention(ctx)
		f.ok(err)
		f.equal("the batches removed", removed, 1)
		f.equal("the batches left", f.listBatches(nil, batch.BatchQuery{}), []int64{recent, resumed, growing, kept})
	})
}

func TestObjectsOutliveTheirRows(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		create := func(object string) int64 {
			b := f.firstBunch(jobs(``))
			b.Object = object
			return f.createAs(plainBatch, b)
		}
		unreferenced := func(since time.Time) []string {
			names, err := f.Unreferenced(ctx, []string{"live", "LIVE", "released", "replaced"}, since)
			f.ok(err)
			return names
		}
		f.exec("INSERT INTO replaced_specs (batch_id, job_id, version, object_name) VALUES (?, 1, 2, 'replaced')", create("live"))
		f.done(f.Delete(ctx, create("released")))
		f.Advance(day)
		f.equal("before the purge", unreferenced(f.Clock.Now()), "[LIVE]")
		f.runBackgroundTasks()
		later := f.Clock.Now().Add(time.Millisecond)
		f.ok(f.TrimDeletionQueue(ctx, f.Clock.Now()))
		f.equal("within the window", unreferenced(f.Clock.Now()), "[LIVE]")
		f.equal("past the window", unreferenced(later), "[LIVE released]")
		f.ok(f.TrimDeletionQueue(ctx, later))
		f.equal("the records left", f.rows("released_objects"), 0)
	})
}

func TestManyChildrenAreReleasedInSteps(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.create(jobs(``, ``, items(10_001)+`,"parent_ids":[1]`, items(10_001)+`,"parent_ids":[2]`))
		f.ok(f.EndJob(t.Context(), id, 1, true))
		f.ok(f.EndJob(t.Context(), id, 2, false))
		f.equal("the counts before the background tasks", f.status(id).Counts, batch.Counts{Success: 1, Failed: 1, Ready: 10_000, Pending: 10_002})
		f.audit()
		f.runBackgroundTasks()
		f.equal("the counts", f.status(id).Counts, batch.Counts{Success: 1, Failed: 1, Ready: 10_001, Cancelled: 10_001})
	})
}
