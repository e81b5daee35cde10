package db_test

import (
	"fmt"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/schedule"
	"example.com/sheaf/db"
)

// sized is the members of a job whose cores, memory and storage all follow from n.
func sized(n int) string {
	return fmt.Sprintf(`"resources":{"cpu":"%dm","memory":"%d","storage":"%d"}`, 1000+n, 1<<30+n, 1<<33+n)
}

func (f *fixture) wantSized(shape batch.Shape, n int) {
	f.t.Helper()
	f.equal("the size", []int64{shape.CoresMcpu, shape.MemoryBytes, shape.StorageBytes}, []int{1000 + n, 1<<30 + n, 1<<33 + n})
	f.equal("the pool", shape.Pool, "standard")
}

func (f *fixture) peekPast(id int64, limit int, skip schedule.Skip) (head []schedule.Candidate) {
	f.t.Helper()
	f.ok(f.InRound(f.t.Context(), 0, func(r *db.Round) (err error) {
		head, err = r.Peek(id, limit, skip)
		return err
	}))
	return head
}

func TestJobsWithTheirOwnSizesShareOneRowOfShapes(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		members := make([]string, 300)
		for i := range members {
			members[i] = sized(i)
		}
		id := f.create(jobs(members...))
		head := f.anotherServer().peekPast(id, 300, schedule.Skip{})
		f.equal("the candidates", len(head), 300)
		var skip schedule.Skip
		for i, job := range head {
			f.wantSized(job.Shape, i)
			if i != 7 {
				skip.ShapeIDs = append(skip.ShapeIDs, job.ShapeID)
			}
		}
		rest := f.peekPast(id, 300, skip)
		f.equal("the jobs whose shapes are not skipped", []any{len(rest), rest[0].JobID}, []any{1, 8})
		f.runFirstJobs([]int64{id}, 300, true)
		f.equal("the attempts with their job's size", f.rows("attempts WHERE cores_mcpu = 999 + job_id"), 300)
		f.equal("the rows of shapes", f.rows("shapes"), 1)
	})
}

func TestManyJobsOfOneSizeDoNotRepeatIt(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		members := make([]string, 100)
		for i := range members {
			members[i] = sized(5)
		}
		id := f.create(jobs(members...))
		f.done(f.add(id, db.DefaultUpdate, sized(6)))
		f.equal("the rows with a size", f.rows("jobs WHERE own_size IS NOT NULL"), 1)
		first := f.peekPast(id, 1, schedule.Skip{})[0]
		f.wantSized(first.Shape, 5)
		f.wantSized(f.peekPast(id, 1, schedule.Skip{ShapeIDs: []schedule.ShapeID{first.ShapeID}})[0].Shape, 6)
	})
}

func TestASizeSurvivesASplitAndChangesForARetry(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.create(jobs(sized(1) + "," + array(1000)))
		f.ok(f.InRound(t.Context(), 0, func(r *db.Round) error {
			f.done(r.Peek(id, 1, schedule.Skip{}))
			started, err := r.Start(id, []int64{1})
			f.ok(err)
			ended := db.EndedAttempt{RunningAttempt: started[0], Result: lifecycle.Result{Outcome: batch.OutcomeError}, EndedAt: f.Clock.Now()}
			ended.Shape.CoresMcpu = 500
			ended.Limited = true
			ended.Retry = &db.Retry{Size: &batch.Shape{CoresMcpu: 1002, MemoryBytes: 1<<30 + 2, StorageBytes: 1<<33 + 2}}
			return r.Finish(id, []db.EndedAttempt{ended})
		}))
		head := f.anotherServer().peekPast(id, 2, schedule.Skip{})
		f.wantSized(head[0].Shape, 2)
		f.wantSized(head[1].Shape, 1)
		f.equal("what the attempt got", f.texts("SELECT cores_mcpu FROM attempts"), "[500]")
		f.equal("the rows of shapes", f.rows("shapes"), 1)
	})
}
