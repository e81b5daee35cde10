package rollout_test

import (
	"testing"
	"time"

	"example.com/sheaf/batch"
)

// The scenarios follow the behaviour of Apache Aurora's job updates. A step is written as
// "instance:version", where version 1 is the old, 2 the new and 0 a removal.

type settings = batch.RolloutSettings

func batches(size int) settings { return settings{Strategy: batch.StrategyBatch, WaveSize: &size} }

func pausingWaves(sizes ...int) settings {
	return settings{Strategy: batch.StrategyVariableBatch, WaveSizes: sizes, PauseAfterWave: true}
}

func TestScenario1ABatchWaitsForItsSlowestAndAQueueDoesNot(t *testing.T) {
	w := newWorld(t, 0, 1, 2)
	w.startup[0] = 20 * time.Second
	w.begin(batches(2), 3).pass(64).want(batch.RollingForward, "0:2 1:2")
	w.pass(1).want(batch.RollingForward, "2:2").settle().want(batch.RolledForward).runs(2, 2, 2)

	w = newWorld(t, 0, 1, 2)
	w.startup[0] = 20 * time.Second
	w.begin(settings{WaveSize: new(2)}, 3).pass(44).want(batch.RollingForward, "0:2 1:2")
	w.pass(1).want(batch.RollingForward, "2:2").settle().want(batch.RolledForward).runs(2, 2, 2)
}

func TestScenario2VariableWavesPauseBetweenButNotAfter(t *testing.T) {
	w := newWorld(t, upTo(6)...).begin(pausingWaves(1, 2, 3), 6)
	w.settle().want(batch.RollForwardPaused, "0:2")
	w.act(batch.RolloutResume).settle().want(batch.RollForwardPaused, "1:2 2:2")
	w.act(batch.RolloutResume).settle().want(batch.RolledForward, "3:2 4:2 5:2")
}

func TestScenario3ARollbackUndoesThePlanInReverse(t *testing.T) {
	w := newWorld(t, 0, 2, 3).breaks(newVersion, 2).begin(settings{}, 3)
	w.settle().want(batch.RolledBack, "1:2", "0:2", "2:2", "2:1", "0:1", "1:0").runs(1, 0, 1, 1)

	w = newWorld(t, 0, 2, 3).breaks(newVersion, 2).begin(settings{RollbackOnFailure: new(false)}, 3)
	w.settle().want(batch.RolloutFailed, "1:2", "0:2", "2:2").runs(2, 2, 2, 1)
}

func TestScenario4ARollbackCanFailToo(t *testing.T) {
	w := newWorld(t, 0, 1, 2).breaks(newVersion, 1).begin(settings{}, 3)
	w.pass(45).want(batch.RollingForward, "0:2", "1:2")
	w.breaks(oldVersion, 1).settle().want(batch.RolloutFailed, "1:1").runs(2, 1, 1)
}

func TestScenario5ARollbackMirrorsVariableWavesAndNeverPauses(t *testing.T) {
	w := newWorld(t, 0, 1).breaks(newVersion, 1).begin(pausingWaves(1, 2), 3)
	w.settle().want(batch.RollForwardPaused, "2:2")
	w.act(batch.RolloutResume).settle().want(batch.RolledBack, "0:2 1:2", "0:1 1:1", "2:0").runs(1, 1)
}

func TestScenario6ARollbackCutsBatchesFromTheFarEnd(t *testing.T) {
	w := newWorld(t, upTo(10)...).breaks(newVersion, 4).begin(batches(3), 10)
	w.settle().want(batch.RolledBack, "0:2 1:2 2:2", "3:2 4:2 5:2", "4:1 5:1", "1:1 2:1 3:1", "0:1")
}

func TestScenario7FailuresWithinTheLimitsAreTolerated(t *testing.T) {
	limits := settings{MaxInstanceFailures: 1, MaxFailedInstances: 1}
	w := newWorld(t, upTo(5)...).breaks(newVersion, 2)
	w.crashes[run{1, newVersion}] = 1
	w.begin(limits, 5).settle().want(batch.RolledForward, "0:2", "1:2", "2:2", "3:2", "4:2").runs(2, 2, 2, 2, 2)
	if p := w.state.Progress(); p.Done != 4 || p.Failed != 1 || p.Remaining != 0 || w.state.GaveUpOn(1) || !w.state.GaveUpOn(2) {
		t.Errorf("the progress is %+v, of %+v", p, w.state.Changes)
	}

	w = newWorld(t, upTo(5)...).breaks(newVersion, 2, 3)
	w.crashes[run{1, newVersion}] = 1
	w.begin(limits, 5).settle().want(batch.RolledBack, "0:2", "1:2", "2:2", "3:2", "3:1", "2:1", "1:1", "0:1")
}

func TestScenario8AStalePulseBlocks(t *testing.T) {
	w := newWorld(t, upTo(4)...).begin(settings{Ranges: []batch.InstanceRange{{First: 0, Last: 1}}, PulseInterval: "60"}, 4)
	w.settle().want(batch.RollForwardAwaitingPulse)
	w.act(batch.RolloutPulse).pass(44).want(batch.RollingForward, "0:2")
	w.pass(1).want(batch.RollingForward, "1:2")
	w.pass(155).want(batch.RollForwardAwaitingPulse)
	if p := w.state.Progress(); p.Done != 1 {
		t.Errorf("while it is blocked, %d are done", p.Done)
	}
	w.act(batch.RolloutPulse).pass(0).want(batch.RolledForward).runs(2, 2, 1, 1)
}
