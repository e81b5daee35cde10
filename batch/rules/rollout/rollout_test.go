package rollout_test

import (
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/rollout"
)

func TestNothingToChangeIsRolledForwardAtOnce(t *testing.T) {
	w := newWorld(t)
	w.instances[0] = rollout.Instance{Wanted: newVersion}
	if p := w.begin(settings{StartPaused: true}, 1).want(batch.RolledForward).state.Progress(); p.EndedAt == nil {
		t.Error("it has no end")
	}
}

func TestNoRollout(t *testing.T) {
	w := newWorld(t, 0)
	for _, action := range batch.RolloutActions {
		w.act(action).pass(1).want(batch.RolloutNone)
	}
}

func TestBeginRefuses(t *testing.T) {
	for pointer, bad := range map[string]settings{
		"/service/rollout/ranges/1":  {Ranges: []batch.InstanceRange{{First: 0, Last: 4}, {First: 3, Last: math.MaxInt}}},
		"/service/rollout/min_ready": {Ranges: []batch.InstanceRange{{First: 0, Last: 1}}, MinReady: 2},
	} {
		_, err := rollout.Begin(rollout.State{}, bad, newWorld(t, 0, 1).instances, newVersion, 5, epoch)
		if e, ok := errors.AsType[*batch.Error](err); !ok || len(e.Faults) != 1 || e.Faults[0].Pointer != pointer {
			t.Errorf("want a fault at %s, got %v", pointer, err)
		}
	}
}

func TestRangesRestrictRemovals(t *testing.T) {
	w := newWorld(t, upTo(4)...).begin(settings{Ranges: []batch.InstanceRange{{First: 3, Last: 3}, {First: 0, Last: 0}}}, 2)
	w.settle().want(batch.RolledForward, "0:2", "3:0").runs(2, 1, 1)
}

func TestARollbackReturnsEachInstanceToItsOwnVersion(t *testing.T) {
	w := newWorld(t, 0, 2)
	w.instances[1] = rollout.Instance{Wanted: 7}
	w.begin(settings{}, 2).pass(90).want(batch.RollingForward, "0:2", "1:2", "2:0")
	w.act(batch.RolloutRollback).settle().want(batch.RolledBack, "2:1", "1:7", "0:1")
}

func TestARestartResetsTheWatchAndALaterCrashIsIgnored(t *testing.T) {
	w := newWorld(t, 0, 1).begin(settings{MaxInstanceFailures: 1}, 2).pass(40)
	w.crash(0)
	w.pass(44).want(batch.RollingForward, "0:2").pass(1).want(batch.RollingForward, "1:2")
	w.breaks(newVersion, 0).settle().want(batch.RolledForward)
}

func TestAnExitOfTheOldVersionIsNotCounted(t *testing.T) {
	w := newWorld(t, 0).begin(settings{}, 1)
	w.step()
	w.crash(0)
	w.settle().want(batch.RolledForward, "0:2")
}

func TestTheSameTargetAgainKeepsTheWatchAndTheWayBack(t *testing.T) {
	for _, s := range []settings{{}, batches(1)} {
		w := newWorld(t, 0, 1).begin(s, 2).pass(50).want(batch.RollingForward, "0:2", "1:2")
		w.begin(s, 3).pass(10).want(batch.RollingForward).crash(1)
		w.settle().want(batch.RolledBack, "1:1", "0:1").runs(1, 1)
	}
	w := newWorld(t, 0).begin(settings{}, 1).pass(10).want(batch.RollingForward, "0:2")
	w.begin(settings{}, 1).pass(34).want(batch.RollingForward).pass(1).want(batch.RolledForward)
}

func TestASuccessorThatUndoesWhatWasBegunStartsFromThere(t *testing.T) {
	w := newWorld(t, 0).begin(settings{}, 2).pass(10).want(batch.RollingForward, "1:2")
	w.begin(settings{}, 1).settle().want(batch.RolledForward, "0:2", "1:0").runs(2)
}

func TestUnlimitedFailures(t *testing.T) {
	newWorld(t, 0, 1).breaks(newVersion, 0).begin(settings{MaxInstanceFailures: batch.Unlimited}, 2).settle().want(batch.RollingForward, "0:2")
	newWorld(t, 0, 1).breaks(newVersion, 0, 1).begin(settings{MaxFailedInstances: batch.Unlimited}, 2).settle().want(batch.RolledForward, "0:2", "1:2")
}

func TestActions(t *testing.T) {
	w := newWorld(t, 0, 1, 2).begin(settings{StartPaused: true}, 3).settle().want(batch.RollForwardPaused)
	w.act(batch.RolloutResume).act(batch.RolloutResume).pass(50).want(batch.RollingForward, "0:2", "1:2")
	w.act(batch.RolloutPause).act(batch.RolloutPause).settle().want(batch.RollForwardPaused)
	w.act(batch.RolloutRollback).act(batch.RolloutRollback).pass(1).want(batch.RollingBack, "1:1")
	if !w.state.InFlight(0) || !w.state.InFlight(1) || w.state.InFlight(2) {
		t.Errorf("0 waits to be rolled back, 1 is in flight and 2 was never touched, but the plan is %+v", w.state.Changes)
	}
	w.act(batch.RolloutPause).settle().want(batch.RollBackPaused)
	w.act(batch.RolloutAbort)
	for _, action := range batch.RolloutActions {
		w.act(action).pass(100).want(batch.RolloutAborted).runs(2, 1, 1)
	}
	if w.state.InFlight(1) || !w.state.GaveUpOn(1) || w.state.GaveUpOn(2) {
		t.Errorf("it ended on 1 and never touched 2, but the plan is %+v", w.state.Changes)
	}

	newWorld(t, 0).begin(settings{StartPaused: true}, 1).act(batch.RolloutRollback).want(batch.RolledBack)
}

func TestPulsesAndPauses(t *testing.T) {
	w := newWorld(t, 0, 1).begin(settings{PulseInterval: "30s", StartPaused: true}, 2)
	w.act(batch.RolloutPulse).pass(30).want(batch.RollForwardPaused)
	w.act(batch.RolloutResume).want(batch.RollForwardAwaitingPulse)
	w.act(batch.RolloutPulse).pass(29).want(batch.RollingForward, "0:2").pass(1).want(batch.RollForwardAwaitingPulse)
	w.act(batch.RolloutRollback).settle().want(batch.RollBackAwaitingPulse)
	w.act(batch.RolloutPulse).pass(0).want(batch.RollingBack, "0:1")
}

func TestMinReadyNarrowsAWave(t *testing.T) {
	w := newWorld(t, upTo(4)...).begin(settings{WaveSize: new(4), Watch: "0", MinReady: 3, MinReadyFor: "10s"}, 4)
	w.pass(9).want(batch.RollingForward, "0:2")
	if detail := w.state.Progress().Detail; !strings.Contains(detail, "instance 1 waits until min_ready") {
		t.Errorf("the detail is %q", detail)
	}
	w.settle().want(batch.RolledForward, "1:2", "2:2", "3:2")
}

func TestAnInstanceThatIsDownGoesFirstIfMinReadyHoldsTheRest(t *testing.T) {
	for _, s := range []settings{{}, batches(1)} {
		s.MinReady = 3
		newWorld(t, upTo(4)...).breaks(oldVersion, 3).pass(1).begin(s, 4).settle().want(batch.RolledForward, "3:2", "1:2", "2:2", "0:2")
	}
}

func TestARollbackToFewerThanMinReadyEnds(t *testing.T) {
	w := newWorld(t, 0, 1).begin(settings{MinReady: 3}, 4).pass(135).want(batch.RollingForward, "2:2", "3:2", "0:2", "1:2")
	w.act(batch.RolloutRollback).settle().want(batch.RolledBack, "1:1", "0:1", "3:0", "2:0")
}

// Databases hold states in this form, so every release must carry on from it.
func TestAStoredStateCarriesOn(t *testing.T) {
	const stored = `{"status":"rolling_back","detail":"","settings":{"strategy":"batch","max_instance_failures":1,"max_failed_instances":1,"pulse_interval":"1h"},
		"target":2,"before":3,"back":true,"wave":1,"started_at":"2029-12-31T23:00:00Z","pulsed_at":"2030-01-01T00:00:00Z",
		"plan":[{"instance":2,"from":2,"to":1,"phase":"failed","failures":2},{"instance":1,"from":2,"to":1,"wave":1,"phase":"in_flight","failures":1},
		{"instance":0,"from":2,"to":1,"wave":2}]}`
	w := newWorld(t, 0, 1, 2)
	if err := json.Unmarshal([]byte(stored), &w.state); err != nil {
		t.Fatal(err)
	}
	w.crash(1)
	w.pass(0).want(batch.RolloutFailed)
	if p := w.state.Progress(); p.Failed != 2 || p.Remaining != 1 || p.ToVersion != 2 || p.EndedAt.Sub(*p.StartedAt) != time.Hour {
		t.Errorf("the progress is %+v", p)
	}
}
