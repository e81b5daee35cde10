package driver_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/query"
)

func TestRandomGraphsFollowTheModel(t *testing.T) {
	each(t, func(h harness) {
		h.driverConfig.Backoff = 0
		rapid.Check(h.test, func(t *rapid.T) {
			r := &trial{harness: harness{h.cluster, t}, rapid: t}
			defer r.tidy()
			r.run()
		})
	})
}

// trial does the same to a batch and to its model, and waits after each step until they agree.
type trial struct {
	harness
	model
	rapid *rapid.T
	id    int64
	kill  func()
	// staged are the jobs of the open update, if there is one.
	staged []*modelJob
	update int64
	// early holds a complaint for each attempt that began before a parent had ended.
	early sync.Map
}

func (r *trial) run() {
	jobs, body := r.drawJobs(5, false)
	r.id = r.submit(`{"jobs": %s}`, body)
	commit(jobs)
	// Most reruns then take several steps, which the driver and any server's housekeeping meet.
	r.DB.JobsPerRerunStep = rapid.SampledFrom([]int64{1, 2, 3, 100}).Draw(r.rapid, "jobs to a step of a rerun")
	r.DB.ChildrenPerStep = rapid.SampledFrom([]int64{1, 2, 100}).Draw(r.rapid, "children to a step")
	r.watchStarts(r.checkParents)
	r.restart()
	// An action that is listed twice is twice as likely.
	actions := []func(){r.finish, r.finish, r.finish, r.finish, r.add, r.stageOrCommit, r.stageOrCommit, r.cancelOne, r.killOrRestart, r.killOrRestart, r.rerunIfComplete, r.cancelAll}
	for range 20 {
		r.agree()
		actions[rapid.IntRange(0, len(actions)-1).Draw(r.rapid, "action")]()
	}
	r.agree()
	r.restart()
	r.drain()
	r.rerunIfComplete()
	r.drain()
	for _, j := range r.committed() {
		if got := len(r.job(r.id, j.id).Attempts); got != j.attempts {
			r.t.Fatalf("job %d had %d attempts, want %d", j.id, got, j.attempts)
		}
	}
	for complaint := range r.early.Range {
		r.t.Errorf("%s", complaint)
	}
	r.check()
}

func (r *trial) drain() {
	for r.agree(); !r.complete(); r.agree() {
		r.finish()
	}
}

// tidy leaves nothing for the next trial, also after a failure.
func (r *trial) tidy() {
	if r.driving {
		r.kill()
	}
	r.watchStarts(nil)
	if r.id != 0 {
		r.did(r.App.Delete(ctx, r.admin, r.id))
	}
}

func (r *trial) checkParents(a executor.Attempt, _ executor.IO) {
	for parent := range idset.New(a.Spec.ParentIDs).All() {
		if row, err := r.DB.Job(ctx, a.BatchID, parent); err != nil || !row.State.Ended() {
			r.early.Store(fmt.Sprintf("job %d started before its parent %d had ended (%v)", a.JobID, parent, err), true)
		}
	}
}

func (r *trial) agree() {
	r.settle()
	want := ""
	for _, j := range r.committed() {
		if want += fmt.Sprintf(" %d:%s", j.id, j.state); j.state == batch.Running && r.driving {
			want += fmt.Sprint("#", j.attempts)
		}
	}
	eventually(r.harness, "the jobs", want, func() (got string) {
		r.must(r.Housekeeper.RunBackgroundTasks(ctx)) // sooner than this server would take up what a killed one left
		jobs, _, err := r.DB.Jobs(ctx, r.id, query.Jobs{Page: batch.Page{Limit: 1000}})
		r.must(err)
		for _, j := range jobs {
			got += fmt.Sprintf(" %d:%s", j.JobID, j.State)
			if p := r.process(r.id, j.JobID); p != nil {
				got += fmt.Sprint("#", p.Number)
			}
		}
		return got
	})
}

func (r *trial) chance(label string, oneIn int) bool {
	return rapid.IntRange(1, oneIn).Draw(r.rapid, label) == oneIn
}

func (r *trial) pick(jobs []*modelJob) *modelJob {
	return jobs[rapid.IntRange(0, len(jobs)-1).Draw(r.rapid, "job")]
}

// drawJobs adds jobs to the model, not yet committed, and returns their specs.
func (r *trial) drawJobs(most int, withIDs bool) (jobs []*modelJob, body []byte) {
	var specs []map[string]any
	candidates := r.committed()
	for range rapid.IntRange(1, most).Draw(r.rapid, "specs") {
		elements, spec := r.drawSpec(candidates)
		if withIDs {
			spec["job_id"] = elements[0].id
		}
		r.jobs, jobs, candidates, specs = append(r.jobs, elements...), append(jobs, elements...), append(candidates, elements...), append(specs, spec)
	}
	body, err := json.Marshal(specs)
	r.must(err)
	return jobs, body
}

// drawSpec returns a job or an array that waits for some of the candidates: single jobs, whole arrays, or the
// elements of an array one by one.
func (r *trial) drawSpec(candidates []*modelJob) (elements []*modelJob, spec map[string]any) {
	template := modelJob{id: int64(len(r.jobs) + 1), alwaysRun: r.chance("always_run", 4), maxAttempts: rapid.IntRange(0, 3).Draw(r.rapid, "attempts")}
	name := func(first *modelJob) string { return fmt.Sprint("from ", first.id) }
	spec = map[string]any{"command": "wait", "name": name(&template), "always_run": template.alwaysRun}
	if template.maxAttempts > 0 {
		spec["retry"] = map[string]int{"attempts": template.maxAttempts}
	}
	parentIDs := []int64{}
	for range rapid.IntRange(0, min(3, len(candidates))).Draw(r.rapid, "parents") {
		parents := []*modelJob{r.pick(candidates)}
		if r.chance("its whole array", 3) {
			parents = parents[0].array
		}
		for _, parent := range parents {
			template.parents, parentIDs = append(template.parents, parent), append(parentIDs, parent.id)
		}
	}
	spec["parent_ids"] = parentIDs
	count := rapid.SampledFrom([]int{1, 1, 2, 5}).Draw(r.rapid, "count")
	var followed []*modelJob
	if len(candidates) > 0 && r.chance("after_each", 3) {
		followed = r.pick(candidates).array
		count, spec["after_each"] = len(followed), []string{name(followed[0])}
	}
	if count > 1 || followed != nil {
		spec["array"] = map[string]int{"count": count}
	}
	elements = make([]*modelJob, count)
	for i := range elements {
		j := template
		j.id, j.array = j.id+int64(i), elements
		if followed != nil {
			j.parents = append(slices.Clone(j.parents), followed[i])
		}
		elements[i] = &j
	}
	return elements, spec
}

func commit(jobs []*modelJob) {
	for _, j := range jobs {
		j.state = batch.Pending
	}
}

func (r *trial) drawResult() lifecycle.Result {
	results := []lifecycle.Result{exit(0), exit(0), exit(1), lostWorker, {Outcome: batch.OutcomeTimedOut}}
	return results[rapid.IntRange(0, len(results)-1).Draw(r.rapid, "result")]
}

// finish ends some jobs at once, so that they may share a round.
func (r *trial) finish() {
	if !r.driving {
		return
	}
	for range rapid.IntRange(1, 3).Draw(r.rapid, "endings") {
		if running := r.in(batch.Running); len(running) > 0 {
			j, result := r.pick(running), r.drawResult()
			r.process(r.id, j.id).result <- result
			r.end(j, result)
		}
	}
}

func (r *trial) add() {
	if !r.cancelled {
		jobs, body := r.drawJobs(3, false)
		r.did(r.App.Add(ctx, r.id, 0, r.bunch("", "%s", body)))
		commit(jobs)
	}
}

func (r *trial) stageOrCommit() {
	switch {
	case r.staged != nil:
		r.did(r.App.Commit(ctx, r.admin, r.id, r.update, nil))
		commit(r.staged)
		r.staged = nil
	case !r.cancelled:
		jobs, body := r.drawJobs(3, true)
		reply, err := r.App.OpenUpdate(ctx, r.admin, r.id, int64(len(jobs)), 0, "")
		r.must(err)
		r.staged, r.update = jobs, reply.Body.UpdateID
		r.did(r.App.Add(ctx, r.id, r.update, r.bunch("", "%s", body)))
	}
}

func (r *trial) cancelOne() {
	j := r.pick(r.committed())
	r.did(r.App.CancelJob(ctx, r.admin, r.id, j.id))
	r.cancelJob(j)
}

func (r *trial) cancelAll() {
	r.did(r.App.Cancel(ctx, r.admin, r.id))
	r.cancelled, r.staged = true, nil
}

func (r *trial) rerunIfComplete() {
	reply, err := r.App.Rerun(ctx, r.admin, r.id, "")
	if !r.complete() {
		r.wantCode(err, batch.CodeNotComplete)
		return
	}
	r.must(err)
	if want := r.rerun(); reply.Body.NRerun != want {
		r.t.Fatalf("the rerun is of %d jobs, want %d", reply.Body.NRerun, want)
	}
}

func (r *trial) restart() {
	if r.driving {
		return
	}
	for _, j := range r.in(batch.Running) {
		r.end(j, lostWorker)
	}
	r.kill, r.driving = r.driveToKill("a"), true
}

// killOrRestart kills the driver just as a job ends. Whether that was recorded, and what was
// claimed after it, are the only things that the model takes from the database.
func (r *trial) killOrRestart() {
	if !r.driving {
		r.restart()
		return
	}
	running := r.in(batch.Running)
	if len(running) == 0 {
		r.kill()
		r.driving = false
		return
	}
	j, result := r.pick(running), r.drawResult()
	r.process(r.id, j.id).end(result)
	r.kill()
	if r.driving = false; r.job(r.id, j.id).Attempts[j.attempts-1].Outcome != "" {
		r.end(j, result)
	}
	r.settle()
	for _, j := range r.in(batch.Ready) {
		if r.job(r.id, j.id).State == batch.Running {
			j.start()
		}
	}
}
