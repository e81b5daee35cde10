package driver_test

import (
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/server/internal/app"
	"example.com/sheaf/db/dbtest"
)

// The script tells processes apart by job, so these services have one instance.
const keptService = `{"name": "web", "command": "wait", "service": {"keep": true, "start_timeout": "1000h"}}`

func (p *process) becomeReady() *process {
	p.ReportEndpoint(executor.Endpoint{Ready: true})
	return p
}

func (h harness) rollout(id int64) batch.Rollout {
	status, err := h.App.Rollout(ctx, h.admin, id, 1)
	h.must(err)
	return status
}

// nextRun waits for the job's process after last.
func (h harness) nextRun(last *process) *process {
	h.t.Helper()
	eventually(h, "whether the last run goes on", false, func() bool { return h.process(last.BatchID, last.JobID) == last })
	return h.running(last.BatchID, last.JobID)
}

func (h harness) replace(id int64, spec string) (app.Reply[batch.Job], error) {
	return h.App.Replace(ctx, id, 1, 0, h.bunch("", "%s", spec))
}

func TestAfterAnOutageDependentsWaitForTheirServicesAgain(t *testing.T) {
	t.Parallel()
	h := newHarness(t, dbtest.MySQLURL(t))
	p := h.startProxy()
	h.driverConfig.LeaseTTL = 3 * time.Second
	h.driveOn(h.startServer(p.url), "a")
	id := h.submit(`{"jobs": [{"name": "db", "command": "wait", "service": {}},
		{"name": "web", "command": "wait", "service": {}, "after": ["db"]}, {"command": "wait", "after": ["web"]}]}`)
	// On a busy machine so short a lease may lapse by itself, so every run that comes is made ready.
	ready := func(jobID int64) {
		if run := h.process(id, jobID); run != nil {
			run.becomeReady()
		}
	}
	eventually(h, "the number of processes", 3, func() int { ready(1); ready(2); return len(h.processes()) })
	p.cut.Store(true)
	h.awaitIdle()
	p.cut.Store(false)

	for jobID := int64(1); jobID <= 2; jobID++ {
		eventually(h, "whether the service runs", true, func() bool { ready(jobID - 1); return h.process(id, jobID) != nil })
		time.Sleep(300 * time.Millisecond) // time for it to go wrong
		if h.process(id, jobID+1) != nil || h.process(id, 3) != nil {
			t.Fatalf("a dependent runs again before the service %d is ready", jobID)
		}
	}
	eventually(h, "the jobs", "Success Success Success", func() string {
		ready(1)
		ready(2)
		if retry := h.process(id, 3); retry != nil {
			retry.end(exit(0))
		}
		return h.states(id)
	})
}

func TestASupervisorWhoseCommitsGoUnanswered(t *testing.T) {
	t.Parallel()
	h := newHarness(t, dbtest.MySQLURL(t))
	p := h.startProxy()
	h.priceByTheDay()
	kill := h.driveToKill("a")
	id := h.submit(`{"jobs": [%s, {"command": "true", "after": ["web"]}]}`, keptService)
	run := h.running(id, 1)
	kill()
	h.Advance(time.Second) // past the pause before a restart

	fault := func(replies int64) {
		h.t.Helper()
		if left := p.loseCommits.Load() + p.loseReplies.Load(); left != 0 {
			t.Fatalf("%d faults never happened", left)
		}
		p.loseCommits.Store(replies)
		p.loseReplies.Store(replies)
	}
	fault(1) // of the step that finds the first run lost
	h.driveOn(h.startServer(p.url), "a")
	if run = h.nextRun(run); run.Number != 2 {
		t.Errorf("the run after the first has the number %d", run.Number)
	}
	fault(1) // of the one that releases the dependent
	run.becomeReady()
	h.await(id, "Running Success")

	h.did(h.replace(id, `{"name": "web", "command": "new", "service": {"keep": true, "start_timeout": "1000h", "rollout": {"watch": "0s", "max_instance_failures": 1}}}`))
	run = h.nextRun(run)
	h.Advance(day)
	fault(1) // of one that counts a failure and a cost
	run.end(exit(1))
	run = h.nextRun(run)
	fault(1) // of the one that ends the rollout
	run.becomeReady()
	eventually(h, "the rollout", batch.RolledForward, func() batch.RolloutState { return h.rollout(id).State })
	fault(0)
	h.did(h.App.CancelJob(ctx, h.admin, id, 1))
	h.await(id, "Cancelled Success")
	h.wantStarts(id, 1, 1, 1, 1, 2)
	h.awaitCost("what was spent", 1, h.spent)
}

func TestAnInstanceThatWasLongReadyHasItsFailuresForgotten(t *testing.T) {
	each(t, func(h harness) {
		h.drive()
		id := h.submit(`{"jobs": [{"name": "web", "command": "wait", "retry": {"attempts": 2}, "service": {"keep": true, "start_timeout": "1000h"}}]}`)
		run := h.running(id, 1)
		report := func(ready bool, want batch.InstanceState) {
			run.ReportEndpoint(executor.Endpoint{Ready: ready})
			eventually(h, "the instance", want, func() batch.InstanceState { return h.rollout(id).Instances[0].State })
		}
		for range 2 {
			report(true, batch.InstanceReady)
			h.Advance(10 * time.Minute)
			report(false, batch.InstanceStarting) // as executors do just before an exit
			run.end(exit(1))
			run = h.nextRun(run)
		}
		report(true, batch.InstanceReady)
		run.end(exit(1))
		h.await(id, "Failed")
	})
}

func TestAServiceCostsWhatItsRunsDidEvenIfItsBatchIsDeletedMidRollout(t *testing.T) {
	each(t, func(h harness) {
		h.priceByTheDay()
		h.drive()
		id := h.submit(`{"jobs": [%s]}`, keptService)
		run := h.running(id, 1)
		h.Advance(day)
		h.did(h.replace(id, `{"name": "web", "command": "wait", "resources": {"cpu": "2"}, "service": {"keep": true, "start_timeout": "1000h"}}`))
		h.nextRun(run)
		h.Advance(day)
		h.awaitCost("the batch's cost", 3, func() float64 { return h.batch(id).Cost })
		h.awaitCost("the core-days of the run that has ended", 1, func() float64 { return float64(h.batch(id).McpuMillis) / 1000 / float64(day.Milliseconds()) })
		h.did(h.DB.Delete(ctx, id))
		h.awaitIdle()
		h.stopDriver()
		h.awaitCost("what was spent", 3, h.spent)
	})
}

// The driver knows a job's always_run from its start, and would ignore the batch's cancel.
func TestARunningServiceKeepsItsAlwaysRun(t *testing.T) {
	each(t, func(h harness) {
		h.drive()
		id := h.submit(`{"jobs": [{"name": "web", "command": "wait", "always_run": true, "service": {"keep": true}}]}`)
		h.running(id, 1)
		_, err := h.replace(id, keptService)
		h.wantCode(err, batch.CodeInvalid)
	})
}
