package rollout_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/rollout"
)

func drawSettings(t *rapid.T, count int) (s settings, widest int) {
	s = settings{
		Strategy:            rapid.SampledFrom([]batch.Strategy{"", batch.StrategyQueue, batch.StrategyBatch, batch.StrategyVariableBatch}).Draw(t, "strategy"),
		Watch:               rapid.SampledFrom([]batch.Duration{"0", "2s"}).Draw(t, "watch"),
		MaxInstanceFailures: rapid.IntRange(-1, 1).Draw(t, "max_instance_failures"),
		MaxFailedInstances:  rapid.IntRange(-1, 1).Draw(t, "max_failed_instances"),
		RollbackOnFailure:   rapid.Ptr(rapid.Bool(), true).Draw(t, "rollback_on_failure"),
		PulseInterval:       rapid.SampledFrom([]batch.Duration{"", "", "20s"}).Draw(t, "pulse_interval"),
		MinReady:            rapid.IntRange(0, count-1).Draw(t, "min_ready"),
		MinReadyFor:         rapid.SampledFrom([]batch.Duration{"", "3s"}).Draw(t, "min_ready_for"),
	}
	if s.Strategy == batch.StrategyVariableBatch {
		s.WaveSizes = rapid.SliceOfN(rapid.IntRange(1, 4), 1, 3).Draw(t, "wave_sizes")
		s.PauseAfterWave = rapid.Bool().Draw(t, "pause_after_wave")
		return s, slices.Max(s.WaveSizes)
	}
	s.WaveSize = new(rapid.IntRange(1, 4).Draw(t, "wave_size"))
	return s, *s.WaveSize
}

// countReady counts the instances that have been ready for some time and are not about to be stopped.
func (w *world) countReady(since time.Duration) (n int) {
	for _, instance := range w.instances {
		if instance.Running == instance.Wanted && !instance.ReadySince.IsZero() && w.now.Sub(instance.ReadySince) >= since {
			n++
		}
	}
	return n
}

// Whatever crashes, however slow the supervisor and whatever users do, a rollout keeps to its wave
// size and its minimum. Once all is well again, it ends where it says it has.
func TestWaveSizeAndMinReadyAlwaysHold(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before, count := rapid.IntRange(1, 8).Draw(t, "before"), rapid.IntRange(1, 8).Draw(t, "count")
		s, widest := drawSettings(t, count)
		settled, _ := s.MinReadyFor.ParseOr(0)
		w := newWorld(t, upTo(before)...).begin(s, count)

		step := func() {
			was := maps.Clone(w.instances)
			wanted, floor := w.step(), s.MinReady
			if w.state.Back { // the old service may have been too small for min_ready
				floor = min(floor, before-1)
			}
			inFlight := w.state.Progress().InFlight
			size := widest
			if len(s.WaveSizes) > 0 && !w.state.Back {
				size = s.WaveSizes[min(w.state.Wave, len(s.WaveSizes)-1)]
			}
			if len(inFlight) > size {
				t.Fatalf("%v are in flight, in a wave of at most %d", inFlight, size)
			}
			for id := range wanted {
				if was[id].Running == 0 || w.instances[id].Running == w.instances[id].Wanted {
					continue // no process has to stop
				}
				if !slices.Contains(inFlight, id) {
					t.Fatalf("instance %d is stopped, but only %v are in flight", id, inFlight)
				}
				if ready := w.countReady(settled); was[id].Running == was[id].Wanted && !was[id].ReadySince.IsZero() && ready < floor {
					t.Fatalf("instance %d is stopped, which leaves %d ready of the %d needed", id, ready, floor)
				}
			}
		}

		anInstance := rapid.IntRange(0, max(before, count)-1)
		for range rapid.IntRange(0, 80).Draw(t, "events") {
			switch event := rapid.IntRange(0, 19).Draw(t, "event"); {
			case event < 12:
				w.now = w.now.Add(time.Second)
				for _, id := range rapid.SliceOf(anInstance).Draw(t, "supervised") {
					w.supervise(id)
				}
			case event < 14:
				if id := anInstance.Draw(t, "crashed"); w.instances[id].Running != 0 {
					w.crash(id)
				}
			case event < 15:
				id := anInstance.Draw(t, "unready")
				w.instances[id] = rollout.Instance{Wanted: w.instances[id].Wanted, Running: w.instances[id].Running}
			case event < 16:
				w.act(rapid.SampledFrom([]batch.RolloutAction{batch.RolloutPause, batch.RolloutRollback}).Draw(t, "action"))
			default:
				w.act(batch.RolloutPulse).act(batch.RolloutResume)
			}
			step()
		}

		for i := 0; w.state.Progress().State.Active(); i++ {
			if i == 200 {
				t.Fatalf("it does not end: %+v", w.state)
			}
			w.now = w.now.Add(time.Second)
			for id := range max(before, count) {
				w.supervise(id)
			}
			w.act(batch.RolloutPulse).act(batch.RolloutResume)
			step()
		}
		switch w.pass(0); w.state.Progress().State {
		case batch.RolledForward:
			w.runs(slices.Repeat([]int64{newVersion}, count)...)
		case batch.RolledBack:
			w.runs(slices.Repeat([]int64{oldVersion}, before)...)
		}
	})
}
