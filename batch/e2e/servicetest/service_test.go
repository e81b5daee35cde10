//go:build unix

package servicetest

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

func TestJobsQueryAServiceThatIsGoneAfterwards(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		wait, open := sheaftest.NewGate(h.t)
		clients := job(fetchCommand, "web")
		clients.Array = &batch.Array{Count: new(int64(3))}
		s := h.submit(web("web", "hello", 2, `[ $SHEAF_INSTANCE = 0 ] || `+wait), clients)

		s.awaitSummary("none: 1/ready#1 1/starting#1")
		if waiting := s.job(2).get(); waiting.State != batch.Pending || !slices.Equal(waiting.WaitingFor.ParentIDs, []int64{1}) {
			t.Errorf("with one instance of two ready, a dependent is %s and waits for %+v", waiting.State, waiting.WaitingFor)
		}
		open()
		s.awaitBatch(batch.StateSuccess)
		for id := range int64(3) {
			wantInOrder(t, s.job(2+id).log(), "hello@0\nhello@1\n")
		}
		s.awaitState(batch.Success, "no job needs it").awaitSummary("none: 1/stopped#1 1/stopped#1").wantAnswers(s.addresses(), "- -")
		wantInOrder(t, s.log(), "instance 1 is ready", "the service is ready", "the service is stopping")
		wantInOrder(t, s.Text("%s/log?instance=1", s.path()), "serving hello@1")
	})
}

func TestServicesStartInOrderAndStopInReverse(t *testing.T) {
	h := onSQLite(t)
	back, front := web("web", "back", 1, "sleep 0.3"), web("front end", "front", 1, fetchCommand+" || exit 1")
	back.Service.Ready = &batch.Probe{Port: "http"}
	front.After, front.Retry = []string{"web"}, &batch.Retry{Attempts: new(1)}
	front.Service.Ready = &batch.Probe{Command: &batch.Command{Shell: fmt.Sprintf("'%s' fetch 127.0.0.1:$SHEAF_PORT_HTTP", self)}}
	s := h.submit(back, front, job(fmt.Sprintf(`'%s' fetch "$SHEAF_SERVICE_FRONT_END_HTTP"`, self), "front end"))
	s.awaitBatch(batch.StateSuccess)
	wantInOrder(t, s.Text("%s/log?instance=0", s.job(2).path()), "back@0")
	wantInOrder(t, s.job(3).log(), "front@0")
	if backEnded, frontEnded := s.get().Attempts[0].EndedAt, s.job(2).get().Attempts[0].EndedAt; backEnded.Before(*frontEnded) {
		t.Errorf("a service ended at %v, before its dependent at %v", backEnded, frontEnded)
	}
}

func TestAnInstanceIsRestartedWithinItsRetryLimit(t *testing.T) {
	h := onSQLite(t)
	spec := kept("v1", 2)
	spec.Retry = &batch.Retry{Attempts: new(2)}
	s := h.submit(spec).awaitReady(2)
	addresses := s.addresses()
	s.crash(1)
	s.awaitSummary("none: 1/ready#1 1/ready#2").wantAnswers(addresses, "v1@0 v1@1")
	wantInOrder(t, s.Text("%s/log?instance=1&attempt=1", s.path()), "serving v1@1, attempt 1")
	s.Must(http.StatusNotFound, http.MethodGet, s.path()+"/log?instance=2", "")

	s.crash(1)
	s.awaitState(batch.Failed, "instance 1 exited with 7").wantAnswers(addresses, "- -")
	wantInOrder(t, s.Text("%s/log?instance=1", s.path()), "serving v1@1, attempt 2")
	wantInOrder(t, s.trail(), "service|||instance 1 exited with 7")
}

func TestOnlyTheListedExitCodesRestartAnInstance(t *testing.T) {
	h := onSQLite(t)
	spec := kept("v1", 1, "exit $((SHEAF_ATTEMPT + 10))")
	spec.Retry = &batch.Retry{Attempts: new(5), OnExitCodes: []int{11}}
	h.submit(spec).awaitState(batch.Failed, "exited with 12")
}

func TestAServiceThatFailsToStartTakesItsDependentsAndSiblings(t *testing.T) {
	h := onSQLite(t)
	wait, open := sheaftest.NewGate(h.t)
	cleanUp := job("true", "db")
	cleanUp.AlwaysRun = true
	s := h.submit(web("web", "v1", 1), web("db", "", 1, wait, "echo no disk", "exit 3"), job("true", "web", "db"), cleanUp, job("true")).awaitReady(1)
	open()
	s.awaitBatch(batch.StateFailure)
	s.job(2).awaitState(batch.Failed, "failed to start", "exited with 3")
	wantInOrder(t, s.Text("%s/log?instance=0", s.job(2).path()), "no disk")
	if dependent := s.job(3).awaitState(batch.Cancelled).get(); len(dependent.Attempts) > 0 {
		t.Errorf("the dependent ran: %+v", dependent.Attempts)
	}
	s.wantAnswers(s.addresses(), "-")
	s.job(4).awaitState(batch.Success)
	s.job(5).awaitState(batch.Success)
}

func TestStartTimeout(t *testing.T) {
	h := onSQLite(t)
	spec := web("web", "", 1, "sleep 600")
	spec.Service.StartTimeout = "2s"
	s := h.submit(spec, job("true", "web")).awaitState(batch.Failed, "failed to start", "start_timeout of 2s")
	s.job(2).awaitState(batch.Cancelled)
}

func TestATimeoutEndsTheServiceAndEveryInstanceIsPaidFor(t *testing.T) {
	h := onSQLite(t)
	spec := withCPU("1", kept("v1", 2))
	spec.Timeout = "1s"
	s := h.submit(spec).awaitState(batch.Errored, "timed out")
	cost, attempt := h.Finish(s.batchID, batch.StateFailure).Cost, s.get().Attempts[0]
	if most := 2 * attempt.EndedAt.Sub(attempt.StartedAt).Seconds(); cost != attempt.Cost || cost < 1.5 || cost > most+0.01 {
		t.Errorf("two cores for a second, and at most %g, cost the batch %g and the attempt %g", most, cost, attempt.Cost)
	}
}

func TestASlowServiceHoldsUpNoOtherBatch(t *testing.T) {
	h := onSQLite(t)
	slow := h.submit(web("web", "", 1, "sleep 600"), job("true", "web")).awaitSummary("none: 1/starting#1")
	h.submit(web("web", "quick", 1), job(fetchCommand, "web")).awaitBatch(batch.StateSuccess)
	slow.awaitSummary("none: 1/starting#1").post(slow.batchPath() + "/cancel")
	slow.awaitBatch(batch.StateCancelled)
}

func TestAKeptServiceServesLaterUpdatesUntilItIsCancelled(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		s := h.submit(kept("v1", 1), job(fetchCommand, "web"))
		s.job(2).awaitState(batch.Success)
		wantInOrder(t, s.append(job(fetchCommand, "web")).awaitState(batch.Success).log(), "v1@0")
		s.awaitReady(1).cancel()
		s.awaitState(batch.Cancelled).wantAnswers(s.addresses(), "-")
		s.append(job(fetchCommand, "web")).awaitState(batch.Cancelled)
	})
}

func TestALaterDependentHoldsAServiceOnlyWhileItRuns(t *testing.T) {
	h := onSQLite(t)
	firstWaits, openFirst := sheaftest.NewGate(h.t)
	laterWaits, openLater := sheaftest.NewGate(h.t)
	s := h.submit(web("web", "v1", 1), job(firstWaits, "web")).awaitReady(1)
	later := s.append(job(laterWaits+"; sleep 0.5; "+fetchCommand, "web"))
	openFirst()
	s.job(2).awaitState(batch.Success)
	openLater()
	s.awaitBatch(batch.StateSuccess)
	wantInOrder(t, later.log(), "v1@0")
	s.append(job("true", "web")).awaitState(batch.Cancelled)
}

func TestCancelAndDeleteStopTheInstances(t *testing.T) {
	h := onSQLite(t)
	cancelled, deleted := h.submit(web("web", "v1", 2), job("sleep 600", "web")).awaitReady(2), h.submit(kept("v1", 1)).awaitReady(1)
	cancelled.post(cancelled.batchPath() + "/cancel")
	cancelled.awaitBatch(batch.StateCancelled)
	cancelled.wantAnswers(cancelled.addresses(), "- -")

	address := deleted.addresses()[0]
	h.Must(http.StatusNoContent, http.MethodDelete, deleted.batchPath(), "")
	sheaftest.Eventually(t, "the deleted service to stop", func() bool { _, err := fetch(address, "/"); return err != nil })
	// It needs the whole machine, so both services have given back their room.
	whole := job("true")
	whole.Resources.CPU = "4"
	h.submit(whole).awaitBatch(batch.StateSuccess)
}

func TestRerunStartsTheServiceAgainForTheJobsThatNeedIt(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		s := h.submit(web("web", "v1", 1), job(fetchCommand, "web"), job(fetchCommand+" && [ $SHEAF_ATTEMPT = 2 ]", "web"))
		s.awaitBatch(batch.StateFailure)
		s.awaitState(batch.Success).post(s.batchPath() + "/rerun")
		s.awaitBatch(batch.StateSuccess)
		for id, want := range []int{2, 1, 2} {
			if got := s.job(int64(id + 1)).get().Attempts; len(got) != want {
				t.Errorf("job %d has the attempts %+v, want %d", id+1, got, want)
			}
		}
		wantInOrder(t, s.Text("%s/log?instance=0&attempt=1", s.path()), "attempt 1")
	})
}

func withCPU(cpu batch.Quantity, spec batch.Spec) batch.Spec {
	spec.Resources.CPU = cpu
	return spec
}

func TestServicesThatCouldNeverFitAreRefused(t *testing.T) {
	h := onSQLite(t)
	wantInOrder(t, h.Must(http.StatusBadRequest, http.MethodPost, "/batches", h.body(withCPU("1", web("web", "", 5)))).String(), "/jobs/0/service", "5 cores")
	db, front := withCPU("1", web("db", "", 2)), withCPU("1", web("web", "", 1))
	front.After = []string{"db"}
	wantInOrder(t, h.Must(http.StatusBadRequest, http.MethodPost, "/batches", h.body(db, front, withCPU("1.5", job("true", "web")))).String(), "/jobs/2/resources", "4.5 cores")
	h.submit(db, front, withCPU("1", job("true", "web"))).awaitBatch(batch.StateSuccess)
}

func TestServicesThatADependentCouldNotTellApartAreRefused(t *testing.T) {
	h := onSQLite(t)
	reply := h.Must(http.StatusBadRequest, http.MethodPost, "/batches", h.body(web("my-db", "", 1), web("my db", "", 1), job("true", "my-db"), job("true", "my-db", "my db")))
	wantInOrder(t, reply.String(), "/jobs/3", "SHEAF_SERVICE_MY_DB_")
}

func TestADeadlockedBatchFailsAlone(t *testing.T) {
	t.Parallel()
	h := newHarness(t, "", "deadlock_after: 500ms")
	bystander := h.submit(kept("v1", 1)).awaitReady(1)

	// Each pair fits, but the two services come first and leave room for neither dependent.
	s := h.submit(withCPU("1.5", web("web", "", 1)), withCPU("1.5", web("db", "", 1)), withCPU("2", job("true", "web")), withCPU("2", job("true", "db")))
	s.awaitBatch(batch.StateFailure)
	s.awaitState(batch.Failed, "deadlocked", "cpu 2 and")
	s.job(3).awaitState(batch.Cancelled)

	s = jobRef{h, h.Submit(h.encode(map[string]any{"max_running": 1, "jobs": []batch.Spec{web("web", "", 1), job("true", "web")}})), 1}
	s.awaitState(batch.Failed, "deadlocked", "max_running").awaitBatch(batch.StateFailure)
	bystander.awaitReady(1).wantAnswers(bystander.addresses(), "v1@0")
}

func TestOfTwoBatchesWhoseKeptServicesBlockEachOtherTheYoungerFails(t *testing.T) {
	t.Parallel()
	h := newHarness(t, "", "deadlock_after: 500ms")
	wait, open := sheaftest.NewGate(h.t)
	submit := func() jobRef { return h.submit(withCPU("1.5", kept("v1", 1, wait)), withCPU("2", job("true", "web"))) }
	older, younger := submit().awaitState(batch.Running), submit().awaitState(batch.Running)
	open()
	younger.awaitState(batch.Failed, "deadlocked")
	older.awaitReady(1).job(2).awaitState(batch.Success)
}

func TestPortsAreRefusedToAUserWithNoNetwork(t *testing.T) {
	h := onSQLite(t)
	trial := h.submit(job("true")).awaitState(batch.Success).get()
	if strings.Contains(strings.Join(trial.Notes, ""), "no sandbox") {
		sheaftest.SkipMissing(t, "a sandbox")
	}
	wantInOrder(t, h.NewUser("ann").Must(http.StatusBadRequest, http.MethodPost, "/batches", h.body(web("web", "", 1))).String(), "/jobs/0/service/ports", "executor.network")
}
