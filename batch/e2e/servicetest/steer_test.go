//go:build unix

package servicetest

import (
	"net/http"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

func TestReplaceIsGuarded(t *testing.T) {
	r := onSQLite(t)
	s := r.submit(kept("v1", 2), job("true")).up(2)
	r.Must(http.StatusNotFound, http.MethodPost, s.path()+"/rollout/pause", "")
	r.Must(http.StatusConflict, http.MethodGet, s.job(2).path()+"/rollout", "")

	renamed, plain := web("other", "v2", 2), job("true")
	plain.Name = "web"
	wantInOrder(t, s.put(http.StatusBadRequest, renamed, settings{}).String(), "/name")
	wantInOrder(t, r.Must(http.StatusBadRequest, http.MethodPut, s.path(), r.encode(plain)).String(), "/service")
	wantInOrder(t, s.put(http.StatusBadRequest, kept("v2", 2), settings{Ranges: []batch.InstanceRange{{First: 1, Last: 2}}}).String(), "/service/rollout/ranges/0")
	wantInOrder(t, s.put(http.StatusBadRequest, withCPU("3", kept("v2", 2)), settings{}).String(), "6 cores")
	s.put(http.StatusPreconditionFailed, kept("v2", 2), settings{}, "If-Match", "7")

	if got := sheaftest.Decode[batch.Job](t, s.put(http.StatusOK, kept("v2", 2), settings{Watch: "1h"}, "If-Match", "1")); got.Version != 2 {
		t.Errorf("the reply has version %d", got.Version)
	}
	s.shows("rolling_forward: 2/ready#2 1/ready#1")
	wantInOrder(t, s.put(http.StatusConflict, kept("v3", 2), settings{}).Code(), "rollout_active")
	r.Must(http.StatusPreconditionFailed, http.MethodPost, s.path()+"/rollout/abort", "", "If-Match", "1")
	r.Must(http.StatusCreated, http.MethodPost, "/users", `{"name": "stranger"}`)
	token := sheaftest.Decode[batch.Token](t, r.Must(http.StatusCreated, http.MethodPost, "/users/stranger/tokens", "")).Token
	r.server.Client(token).Must(http.StatusNotFound, http.MethodPost, s.path()+"/rollout/abort", "")

	s.replace(kept("v3", 2), settings{Supersede: true}).shows("rolled_forward: 3/ready#3 3/ready#2").answers(s.addresses(), "v3@0 v3@1")
}

func TestWavesPausesAndARollbackByHand(t *testing.T) {
	s := onSQLite(t).submit(kept("v1", 4)).up(4)
	s.replace(kept("v2", 4), settings{Strategy: batch.StrategyVariableBatch, WaveSizes: []int{1, 2}, PauseAfterWave: true, StartPaused: true})
	s.stays("roll_forward_paused: 1/ready#1 1/ready#1 1/ready#1 1/ready#1").steer(batch.RolloutResume)
	s.stays("roll_forward_paused: 2/ready#2 1/ready#1 1/ready#1 1/ready#1").steer(batch.RolloutResume)
	s.shows("roll_forward_paused: 2/ready#2 2/ready#2 2/ready#2 1/ready#1").steer(batch.RolloutRollback)
	s.shows("rolled_back: 1/ready#3 1/ready#3 1/ready#3 1/ready#1").answers(s.addresses(), "v1@0 v1@1 v1@2 v1@3")
	wantInOrder(t, s.trail(), "rollout|admin|a test|resumed", "paused after wave 1", "rollout|admin|a test|rolling back on request")
	wantInOrder(t, string(s.get().Spec), `"v1"`)
}

func TestPauseAndAbort(t *testing.T) {
	r := onSQLite(t)
	wait, open := r.gate()
	s := r.submit(kept("v1", 3)).up(3)
	s.replace(kept("v2", 3, wait), settings{Strategy: batch.StrategyBatch, WaveSize: new(2)})
	s.shows("rolling_forward: 2/starting#2 2/starting#2 1/ready#1").steer(batch.RolloutPause).steer(batch.RolloutPause)
	open()
	s.stays("roll_forward_paused: 2/ready#2 2/ready#2 1/ready#1").steer(batch.RolloutAbort).steer(batch.RolloutResume)
	s.stays("aborted: 2/ready#2 2/ready#2 1/ready#1").crash(2)
	s.shows("aborted: 2/ready#2 2/ready#2 1/ready#2").answers(s.addresses(), "v2@0 v2@1 v1@2")

	// The same spec again changes only what is left.
	s.replace(kept("v2", 3, wait), settings{}).shows("rolled_forward: 2/ready#2 2/ready#2 2/ready#3")
}

func TestPulsesRangesAndShrinking(t *testing.T) {
	s := onSQLite(t).submit(kept("v1", 3)).up(3)
	addresses := s.addresses()
	s.replace(kept("v2", 3), settings{PulseInterval: "1h", Ranges: []batch.InstanceRange{{First: 1, Last: 1}}})
	s.stays("roll_forward_awaiting_pulse: 1/ready#1 1/ready#1 1/ready#1").steer(batch.RolloutPulse)
	s.shows("rolled_forward: 1/ready#1 2/ready#2 1/ready#1")
	s.replace(kept("v2", 2), settings{}).shows("rolled_forward: 2/ready#2 2/ready#2").answers(addresses, "v2@0 v2@1 -")
}

// However a rollout leaves a broken instance, the sound ones go on serving, and a good spec mends it.
func TestABrokenInstanceThatARolloutLeavesDoesNotEndTheService(t *testing.T) {
	r := onSQLite(t)
	broken := func(first ...string) batch.Spec {
		spec := kept("v2", 2, append(first, "[ $SHEAF_INSTANCE = 1 ] || exit 9")...)
		spec.Retry = &batch.Retry{Attempts: new(2)}
		return spec
	}
	tolerated := r.submit(kept("v1", 2)).up(2).replace(broken(), settings{MaxFailedInstances: 1})
	failed := r.submit(kept("v1", 2)).up(2).replace(broken(), settings{RollbackOnFailure: new(false)})

	wait, open := r.gate()
	superseded := r.submit(kept("v1", 2)).up(2).replace(broken(wait), settings{}).shows("rolling_forward: 2/starting#2 1/ready#1")
	fixed := kept("v3", 2)
	fixed.Retry = &batch.Retry{Attempts: new(2)}
	superseded.replace(fixed, settings{Supersede: true, StartPaused: true})
	open()
	superseded.shows("roll_forward_paused: 2/stopped#3 1/ready#1").steer(batch.RolloutResume).shows("rolled_forward: 3/ready#4 3/ready#2")

	wantInOrder(t, tolerated.shows("rolled_forward: 2/stopped#3 2/ready#2").append(job(fetchCommand, "web")).reaches(batch.Success).log(), "v2@1")
	failed.shows("failed: 2/stopped#3 1/ready#1").replace(fixed, settings{MinReady: 1}).shows("rolled_forward: 3/ready#4 3/ready#2")
}

func TestAServiceWithNoInstanceLeftFails(t *testing.T) {
	s := onSQLite(t).submit(kept("v1", 1)).up(1)
	s.replace(kept("v2", 1, "exit 9"), settings{RollbackOnFailure: new(false)}).reaches(batch.Failed, "exited with 9")
}

func TestTheSameSpecAgainRevivesAStoppedInstance(t *testing.T) {
	r := onSQLite(t)
	spec := kept("v2", 2, "case $SHEAF_INSTANCE$SHEAF_ATTEMPT in 02|03) exit 9; esac")
	spec.Retry = &batch.Retry{Attempts: new(2)}
	s := r.submit(kept("v1", 2)).up(2).replace(spec, settings{MaxFailedInstances: 1})
	s.shows("rolled_forward: 2/stopped#3 2/ready#2")
	s.replace(spec, settings{}).shows("rolled_forward: 2/ready#4 2/ready#2")
}

func TestAGrowingServiceWaitsForRoomAndStillRestartsWhatItHas(t *testing.T) {
	r := onSQLite(t)
	wait, open := r.gate()
	s := r.submit(withCPU("1", kept("v1", 1))).up(1)
	r.submit(withCPU("3", job(wait))).reaches(batch.Running)
	s.replace(withCPU("1", kept("v1", 2)), settings{}).stays("rolling_forward: 1/ready#1 1/waiting#0").crash(0)
	s.shows("rolling_forward: 1/ready#2 1/waiting#0")
	open()
	s.shows("rolled_forward: 1/ready#2 1/ready#1")
}

func TestLargerInstancesStopNothingUntilThereIsRoom(t *testing.T) {
	r := onSQLite(t)
	wait, open := r.gate()
	s := r.submit(withCPU("1", kept("v1", 1))).up(1)
	r.submit(withCPU("3", job(wait))).reaches(batch.Running)
	s.replace(withCPU("2", kept("v2", 1)), settings{}).stays("rolling_forward: 1/ready#1")
	open()
	s.shows("rolled_forward: 2/ready#2")
}

func TestARolloutThatWouldWaitForItsOwnRoomIsRefused(t *testing.T) {
	s := onSQLite(t).submit(withCPU("0.9", kept("v1", 4))).up(4)
	wantInOrder(t, s.put(http.StatusBadRequest, withCPU("1.8", kept("v1", 2)), settings{}).String(), "/service/instances", "4.5 cores")
	s.replace(withCPU("0.9", kept("v1", 2)), settings{}).shows("rolled_forward: 1/ready#1 1/ready#1")
	s.replace(withCPU("1.8", kept("v1", 2)), settings{}).shows("rolled_forward: 3/ready#2 3/ready#2")
	wantInOrder(t, s.put(http.StatusBadRequest, withCPU("0.9", kept("v1", 4)), settings{}).String(), "/service/instances", "4.5 cores")
}

func TestAWaveThatTakesInTheRemovalsMakesItsOwnRoom(t *testing.T) {
	s := onSQLite(t).submit(withCPU("0.9", kept("v1", 4))).up(4)
	s.put(http.StatusBadRequest, withCPU("1.8", kept("v1", 2)), settings{Strategy: batch.StrategyBatch, WaveSize: new(3)})
	s.replace(withCPU("1.8", kept("v1", 2)), settings{WaveSize: new(3)}).shows("rolled_forward: 2/ready#2 2/ready#2")
}

func TestASpecThatIsSentAgainKeepsThePauseAndTheWayBack(t *testing.T) {
	s := onSQLite(t).submit(kept("v1", 1)).up(1)
	s.replace(kept("v2", 1), settings{StartPaused: true}).stays("roll_forward_paused: 1/ready#1")
	s.replace(kept("v2", 1), settings{Supersede: true}).stays("roll_forward_paused: 1/ready#1")
	s.steer(batch.RolloutRollback)
	s.shows("rolled_back: 1/ready#1")
	wantInOrder(t, string(s.get().Spec), `"v1"`)
}

func TestASpecThatIsSentTwiceIsStillRolledBack(t *testing.T) {
	r := onSQLite(t)
	wait, open := r.gate()
	s := r.submit(kept("v1", 1)).up(1)
	for range 2 {
		s.replace(kept("v2", 1, wait, "exit 9"), settings{Supersede: true}).stays("rolling_forward: 2/starting#2")
	}
	open()
	s.shows("rolled_back: 1/ready#3").answers(s.addresses(), "v1@0")
	wantInOrder(t, string(s.get().Spec), `"v1"`)
}

func TestADependentGetsThePortsThatTheInstancesHave(t *testing.T) {
	s := onSQLite(t).submit(kept("v1", 1)).up(1)
	renamed := kept("v2", 1)
	renamed.Service.Ports, renamed.Service.Ready = []string{"api"}, nil
	s.replace(renamed, settings{StartPaused: true}).stays("roll_forward_paused: 1/ready#1")
	wantInOrder(t, s.append(job(fetchCommand, "web")).reaches(batch.Success).log(), "v1@0")
}

func TestCancellingAServiceAbortsItsRollout(t *testing.T) {
	s := onSQLite(t).submit(kept("v1", 2)).up(2)
	s.replace(kept("v2", 2), settings{Watch: "1h"}).shows("rolling_forward: 2/ready#2 1/ready#1").cancel()
	s.reaches(batch.Cancelled).shows("aborted: 2/stopped#2 1/stopped#1").post(s.batchPath() + "/rerun")
	s.shows("none: 2/ready#3 2/ready#2")
}
