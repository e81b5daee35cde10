package rollout

import (
	"slices"
	"time"

	"example.com/sheaf/batch"
)

// Act applies what a user asked for. The note is "" if nothing changed, as after a repeat or on a
// rollout that has ended.
func Act(s State, action batch.RolloutAction, now time.Time) (next State, note string) {
	switch {
	case !s.active():
		return s, ""
	case action == batch.RolloutPulse:
		return pulse(s, now)
	case action == batch.RolloutAbort:
		s.end(batch.RolloutAborted, "aborted: each instance stays on the version it has", now)
	case action == batch.RolloutPause && !s.paused():
		s.pause()
		s.Detail = "paused"
	case action == batch.RolloutRollback && !s.Back:
		s.turnBack("rolling back on request", now)
	case (action == batch.RolloutResume || action == batch.RolloutRollback) && s.paused():
		s.Detail = "resumed"
		s.proceed(now)
	default:
		return s, ""
	}
	return s, s.Detail
}

func pulse(s State, now time.Time) (State, string) {
	if durationOr(s.Settings.PulseInterval, 0) == 0 || now.Equal(s.PulsedAt) {
		return s, ""
	}
	s.PulsedAt = now.UTC()
	if !s.awaitsPulse() {
		return s, "pulsed"
	}
	s.Detail = "pulsed, and going on"
	s.proceed(now)
	return s, s.Detail
}

// Exited counts a run that ended unasked or missed its start timeout. The next Step decides whether that fails
// the instance.
func Exited(s State, instance int, version int64) State {
	i := s.indexOf(instance)
	if i < 0 || !s.active() || s.Changes[i].Phase != inFlight || s.Changes[i].To != version {
		return s
	}
	s.Changes = slices.Clone(s.Changes)
	s.Changes[i].Failures++
	return s
}

func (s State) rolling() bool {
	return s.Status == batch.RollingForward || s.Status == batch.RollingBack
}

func (s State) paused() bool {
	return s.Status == batch.RollForwardPaused || s.Status == batch.RollBackPaused
}

func (s State) awaitsPulse() bool {
	return s.Status == batch.RollForwardAwaitingPulse || s.Status == batch.RollBackAwaitingPulse
}

func (s State) pulseIsStale(now time.Time) bool {
	interval := durationOr(s.Settings.PulseInterval, 0)
	return interval > 0 && (s.PulsedAt.IsZero() || now.Sub(s.PulsedAt) >= interval)
}

// byDirection picks the state that goes with the rollout's direction.
func (s State) byDirection(forward, back batch.RolloutState) batch.RolloutState {
	if s.Back {
		return back
	}
	return forward
}

// proceed sets the rollout going if its pulse allows, and otherwise adds to Detail that it waits.
func (s *State) proceed(now time.Time) {
	s.Status = s.byDirection(batch.RollingForward, batch.RollingBack)
	if s.pulseIsStale(now) {
		s.Status = s.byDirection(batch.RollForwardAwaitingPulse, batch.RollBackAwaitingPulse)
		s.Detail += "; waiting for a pulse"
	}
}

func (s *State) pause() { s.Status = s.byDirection(batch.RollForwardPaused, batch.RollBackPaused) }

func (s *State) end(status batch.RolloutState, detail string, now time.Time) {
	s.Status = status
	s.Detail = detail
	s.EndedAt = now.UTC()
}
