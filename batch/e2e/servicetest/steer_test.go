//go:build unix

package servicetest

import (
	"net/http"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

func TestReplaceIsGuarded(t *testing.T) {
	h := onSQLite(t)
	s := h.submit(kept("v1", 2), job("true")).awaitReady(2)
	h.Must(http.StatusNotFound, http.MethodPost, s.path()+"/rollout/pause", "")
	h.Must(http.StatusConflict, http.MethodGet, s.job(2).path()+"/rollout", "")

	renamed, plain := web("other", "v2", 2), job("true")
	plain.Name = "web"
	wantInOrder(t, s.put(http.StatusBadRequest, renamed, settings{}).String(), "/name")
	wantInOrder(t, h.Must(http.StatusBadRequest, http.MethodPut, s.path(), h.encode(plain)).String(), "/service")
	wantInOrder(t, s.put(http.StatusBadRequest, kept("v2", 2), settings{Ranges: []batch.InstanceRange{{First: 1, Last: 2}}}).String(), "/service/rollout/ranges/0")
	wantInOrder(t, s.put(http.StatusBadRequest, withCPU("3", kept("v2", 2)), settings{}).String(), "6 cores")
	s.put(http.StatusPreconditionFailed, kept("v2", 2), settings{}, "If-Match", "7")

	if got := sheaftest.Decode[batch.Job](t, s.put(http.StatusOK, kept("v2", 2), settings{Watch: "1h"}, "If-Match", "1")); got.Version != 2 {
		t.Errorf("the reply has version %d", got.Version)
	}
	s.awaitSummary("rolling_forward: 2/ready#2 1/ready#1")
	wantInOrder(t, s.put(http.StatusConflict, kept("v3", 2), settings{}).Code(), "rollout_active")
	h.Must(http.StatusPreconditionFailed, http.MethodPost, s.path()+"/rollout/abort", "", "If-Match", "1")
	h.Must(http.StatusCreated, http.MethodPost, "/users", `{"name": "stranger"}`)
	token := sheaftest.Decode[batch.Token](t, h.Must(http.StatusCreated, http.MethodPost, "/users/stranger/tokens", "")).Token
	h.server.Client(token).Must(http.StatusNotFound, http.MethodPost, s.path()+"/rollout/abort", "")

	s.replace(kept("v3", 2), settings{Supersede: true}).awaitSummary("rolled_forward: 3/ready#3 3/ready#2").wantAnswers(s.addresses(), "v3@0 v3@1")
}

func TestWavesPausesAndARollbackByHand(t *testing.T) {
	s := onSQLite(t).submit(kept("v1", 4)).awaitReady(4)
	s.replace(kept("v2", 4), settings{Strategy: batch.StrategyVariableBatch, WaveSizes: []int{1, 2}, PauseAfterWave: true, StartPaused: true})
	s.stays("roll_forward_paused: 1/ready#1 1/ready#1 1/ready#1 1/ready#1").steer(batch.RolloutResume)
	s.stays("roll_forward_paused: 2/ready#2 1/ready#1 1/ready#1 1/ready#1").steer(batch.RolloutResume)
	s.awaitSummary("roll_forward_paused: 2/ready#2 2/ready#2 2/ready#2 1/ready#1").steer(batch.RolloutRollback)
	s.awaitSummary("rolled_back: 1/ready#3 1/ready#3 1/ready#3 1/ready#1").wantAnswers(s.addresses(), "v1@0 v1@1 v1@2 v1@3")
	wantInOrder(t, s.trail(), "rollout|admin|a test|resumed", "paused after wave 1", "rollout|admin|a test|rolling back on request")
	wantInOrder(t, string(s.get().Spec), `"v1"`)
}

func TestPauseAndAbort(t *testing.T) {
	h := onSQLite(t)
	wait, open := sheaftest.NewGate(h.t)
	s := h.submit(kept("v1", 3)).awaitReady(3)
	s.replace(kept("v2", 3, wait), settings{Strategy: batch.StrategyBatch, WaveSize: new(2)})
	s.awaitSummary("rolling_forward: 2/starting#2 2/starting#2 1/ready#1").steer(batch.RolloutPause).steer(batch.RolloutPause)
	open()
	s.stays("roll_forward_paused: 2/ready#2 2/ready#2 1/ready#1").steer(batch.RolloutAbort).steer(batch.RolloutResume)
	s.stays("aborted: 2/ready#2 2/ready#2 1/ready#1").crash(2)
	s.awaitSummary("aborted: 2/ready#2 2/ready#2 1/ready#2").wantAnswers(s.addresses(), "v2@0 v2@1 v1@2")

	// The same spec again changes only what is left.
	s.replace(kept("v2", 3, wait), settings{}).awaitSummary("rolled_forward: 2/ready#2 2/ready#2 2/ready#3")
}

func TestPulsesRangesAndShrinking(t *testing.T) {
	s := onSQLite(t).submit(kept("v1", 3)).awaitReady(3)
	addresses := s.addresses()
	s.replace(kept("v2", 3), settings{PulseInterval: "1h", Ranges: []batch.InstanceRange{{First: 1, Last: 1}}})
	s.stays("roll_forward_awaiting_pulse: 1/ready#1 1/ready#1 1/ready#1").steer(batch.RolloutPulse)
	s.awaitSummary("rolled_forward: 1/ready#1 2/ready#2 1/ready#1")
	s.replace(kept("v2", 2), settings{}).awaitSummary("rolled_forward: 2/ready#2 2/ready#2").wantAnswers(addresses, "v2@0 v2@1 -")
}

// However a rollout leaves a broken instance, the sound ones go on serving, and a good spec mends it.
func TestABrokenInstanceThatARolloutLeavesDoesNotEndTheService(t *testing.T) {
	h := onSQLite(t)
	broken := func(first ...string) batch.Spec {
		spec := kept("v2", 2, append(first, "[ $SHEAF_INSTANCE = 1 ] || exit 9")...)
		spec.Retry = &batch.Retry{Attempts: new(2)}
		return spec
	}
	tolerated := h.submit(kept("v1", 2)).awaitReady(2).replace(broken(), settings{MaxFailedInstances: 1})
	failed := h.submit(kept("v1", 2)).awaitReady(2).replace(broken(), settings{RollbackOnFailure: new(false)})

	wait, open := sheaftest.NewGate(h.t)
	superseded := h.submit(kept("v1", 2)).awaitReady(2).replace(broken(wait), settings{}).awaitSummary("rolling_forward: 2/starting#2 1/ready#1")
	fixed := kept("v3", 2)
	fixed.Retry = &batch.Retry{Attempts: new(2)}
	superseded.replace(fixed, settings{Supersede: true, StartPaused: true})
	open()
	superseded.awaitSummary("roll_forward_paused: 2/stopped#3 1/ready#1").steer(batch.RolloutResume).awaitSummary("rolled_forward: 3/ready#4 3/ready#2")

	wantInOrder(t, tolerated.awaitSummary("rolled_forward: 2/stopped#3 2/ready#2").append(job(fetchCommand, "web")).awaitState(batch.Success).log(), "v2@1")
	failed.awaitSummary("failed: 2/stopped#3 1/ready#1").replace(fixed, settings{MinReady: 1}).awaitSummary("rolled_forward: 3/ready#4 3/ready#2")
}

func TestAServiceWithNoInstanceLeftFails(t *testing.T) {
	s := onSQLite(t).submit(kept("v1", 1)).awaitReady(1)
	s.replace(kept("v2", 1, "exit 9"), settings{RollbackOnFailure: new(false)}).awaitState(batch.Failed, "exited with 9")
}

func TestTheSameSpecAgainRevivesAStoppedInstance(t *testing.T) {
	h := onSQLite(t)
	spec := kept("v2", 2, "case $SHEAF_INSTANCE$SHEAF_ATTEMPT in 02|03) exit 9; esac")
	spec.Retry = &batch.Retry{Attempts: new(2)}
	s := h.submit(kept("v1", 2)).awaitReady(2).replace(spec, settings{MaxFailedInstances: 1})
	s.awaitSummary("rolled_forward: 2/stopped#3 2/ready#2")
	s.replace(spec, settings{}).awaitSummary("rolled_forward: 2/ready#4 2/ready#2")
}

func TestAGrowingServiceWaitsForRoomAndStillRestartsWhatItHas(t *testing.T) {
	h := onSQLite(t)
	wait, open := sheaftest.NewGate(h.t)
	s := h.submit(withCPU("1", kept("v1", 1))).awaitReady(1)
	h.submit(withCPU("3", job(wait))).awaitState(batch.Running)
	s.replace(withCPU("1", kept("v1", 2)), settings{}).stays("rolling_forward: 1/ready#1 1/waiting#0").crash(0)
	s.awaitSummary("rolling_forward: 1/ready#2 1/waiting#0")
	open()
	s.awaitSummary("rolled_forward: 1/ready#2 1/ready#1")
}

func TestLargerInstancesStopNothingUntilThereIsRoom(t *testing.T) {
	h := onSQLite(t)
	wait, open := sheaftest.NewGate(h.t)
	s := h.submit(withCPU("1", kept("v1", 1))).awaitReady(1)
	h.submit(withCPU("3", job(wait))).awaitState(batch.Running)
	s.replace(withCPU("2", kept("v2", 1)), settings{}).stays("rolling_forward: 1/ready#1")
	open()
	s.awaitSummary("rolled_forward: 2/ready#2")
}

func TestARolloutThatWouldWaitForItsOwnRoomIsRefused(t *testing.T) {
	s := onSQLite(t).submit(withCPU("0.9", kept("v1", 4))).awaitReady(4)
	wantInOrder(t, s.put(http.StatusBadRequest, withCPU("1.8", kept("v1", 2)), settings{}).String(), "/service/instances", "4.5 cores")
	s.replace(withCPU("0.9", kept("v1", 2)), settings{}).awaitSummary("rolled_forward: 1/ready#1 1/ready#1")
	s.replace(withCPU("1.8", kept("v1", 2)), settings{}).awaitSummary("rolled_forward: 3/ready#2 3/ready#2")
	wantInOrder(t, s.put(http.StatusBadRequest, withCPU("0.9", kept("v1", 4)), settings{}).String(), "/service/instances", "4.5 cores")
}

func TestAWaveThatTakesInTheRemovalsMakesItsOwnRoom(t *testing.T) {
	s := onSQLite(t).submit(withCPU("0.9", kept("v1", 4))).awaitReady(4)
	s.put(http.StatusBadRequest, withCPU("1.8", kept("v1", 2)), settings{Strategy: batch.StrategyBatch, WaveSize: new(3)})
	s.replace(withCPU("1.8", kept("v1", 2)), settings{WaveSize: new(3)}).awaitSummary("rolled_forward: 2/ready#2 2/ready#2")
}

func TestASpecThatIsSentAgainKeepsThePauseAndTheWayBack(t *testing.T) {
	s := onSQLite(t).submit(kept("v1", 1)).awaitReady(1)
	s.replace(kept("v2", 1), settings{StartPaused: true}).stays("roll_forward_paused: 1/ready#1")
	s.replace(kept("v2", 1), settings{Supersede: true}).stays("roll_forward_paused: 1/ready#1")
	s.steer(batch.RolloutRollback)
	s.awaitSummary("rolled_back: 1/ready#1")
	wantInOrder(t, string(s.get().Spec), `"v1"`)
}

func TestASpecThatIsSentTwiceIsStillRolledBack(t *testing.T) {
	h := onSQLite(t)
	wait, open := sheaftest.NewGate(h.t)
	s := h.submit(kept("v1", 1)).awaitReady(1)
	for range 2 {
		s.replace(kept("v2", 1, wait, "exit 9"), settings{Supersede: true}).stays("rolling_forward: 2/starting#2")
	}
	open()
	s.awaitSummary("rolled_back: 1/ready#3").wantAnswers(s.addresses(), "v1@0")
	wantInOrder(t, string(s.get().Spec), `"v1"`)
}

func TestADependentGetsThePortsThatTheInstancesHave(t *testing.T) {
	s := onSQLite(t).submit(kept("v1", 1)).awaitReady(1)
	renamed := kept("v2", 1)
	renamed.Service.Ports, renamed.Service.Ready = []string{"api"}, nil
	s.replace(renamed, settings{StartPaused: true}).stays("roll_forward_paused: 1/ready#1")
	wantInOrder(t, s.append(job(fetchCommand, "web")).awaitState(batch.Success).log(), "v1@0")
}

func TestCancellingAServiceAbortsItsRollout(t *testing.T) {
	s := onSQLite(t).submit(kept("v1", 2)).awaitReady(2)
	s.replace(kept("v2", 2), settings{Watch: "1h"}).awaitSummary("rolling_forward: 2/ready#2 1/ready#1").cancel()
	s.awaitState(batch.Cancelled).awaitSummary("aborted: 2/stopped#2 1/stopped#1").post(s.batchPath() + "/rerun")
	s.awaitSummary("none: 2/ready#3 2/ready#2")
}
