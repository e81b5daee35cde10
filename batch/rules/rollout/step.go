package rollout

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/sheaf/batch"
)

// Step takes a rollout as far as it can go now. wanted has the new Wanted version of each instance
// for which that changes, and must be stored together with next. notes has a line for each change
// of the state or of an instance, and is empty exactly when next equals s.
func Step(s State, instances map[int]Instance, now time.Time) (next State, wanted map[int]int64, notes []string) {
	if !s.rolling() {
		return s, nil, nil
	}
	t := &stepper{State: s, instances: map[int]Instance{}, now: now}
	t.Changes = slices.Clone(s.Changes)
	maps.Copy(t.instances, instances)
	t.run()
	if len(t.notes) == 0 {
		return s, nil, nil
	}
	wanted = map[int]int64{}
	for id, instance := range t.instances {
		if instance.Wanted != instances[id].Wanted {
			wanted[id] = instance.Wanted
		}
	}
	return t.State, wanted, t.notes
}

// stepper is one call of Step. It owns its copies of the changes and the instances.
type stepper struct {
	State
	instances map[int]Instance
	now       time.Time
	notes     []string
}

func (t *stepper) notef(format string, args ...any) {
	t.Detail = fmt.Sprintf(format, args...)
	t.notes = append(t.notes, t.Detail)
}

func (t *stepper) run() {
	if t.pulseIsStale(t.now) {
		t.proceed(t.now)
		t.notef("waiting for a pulse: there has been none for %s", durationOr(t.Settings.PulseInterval, 0))
		return
	}
	for {
		t.endChanges()
		t.advance()
		if !t.rolling() {
			return
		}
		started, blockReason := t.startDue()
		if started {
			continue
		}
		if blockReason != "" && blockReason != t.Detail {
			t.notef("%s", blockReason)
		}
		return
	}
}

func exceeds(n, limit int) bool { return limit != batch.Unlimited && n > limit }

// endChanges ends the changes in flight that have passed or failed.
func (t *stepper) endChanges() {
	watch := durationOr(t.Settings.Watch, batch.DefaultWatch)
	for i := range t.Changes {
		c := &t.Changes[i]
		switch instance := t.instances[c.Instance]; {
		case c.Phase != inFlight:
		case exceeds(c.Failures, t.Settings.MaxInstanceFailures):
			c.Phase = failed
			t.notef("instance %d failed on version %d, after %s", c.Instance, c.To, plural(c.Failures, "bad run"))
		case c.To == 0 && instance.Running == 0:
			c.Phase = done
			t.notef("instance %d is removed", c.Instance)
		case instance.Running == c.To && instance.readyFor(watch, t.now):
			c.Phase = done
			t.notef("instance %d is %s version %d", c.Instance, t.wordByDirection("updated to", "back on"), c.To)
		}
	}
}

func (t *stepper) wordByDirection(forward, back string) string {
	if t.Back {
		return back
	}
	return forward
}

// advance rolls back or ends the rollout, or opens its next wave, if the time for that has come.
func (t *stepper) advance() {
	nFailed := t.count(failed)
	failures := plural(nFailed, "instance") + " failed"
	next := slices.IndexFunc(t.Changes, func(c Change) bool { return !c.ended() })
	switch tooMany := exceeds(nFailed, t.Settings.MaxFailedInstances); {
	case tooMany && t.Back:
		t.end(batch.RolloutFailed, "failed: "+failures+" while rolling back", t.now)
	case tooMany && t.Settings.RollbackOnFailure != nil && !*t.Settings.RollbackOnFailure:
		t.end(batch.RolloutFailed, "failed: "+failures+", and rollback_on_failure is off", t.now)
	case tooMany:
		t.turnBack(fmt.Sprintf("rolling back: %s on version %d", failures, t.Target), t.now)
	case next < 0:
		detail := fmt.Sprintf("rolled %s version %d", t.wordByDirection("forward to", "back from"), t.Target)
		if nFailed > 0 {
			detail += ", though " + failures
		}
		t.end(t.byDirection(batch.RolledForward, batch.RolledBack), detail, t.now)
	case t.Changes[next].Wave != t.Wave:
		t.Wave = t.Changes[next].Wave
		if t.Back || !t.Settings.PauseAfterWave {
			return
		}
		t.pause()
		t.Detail = fmt.Sprintf("paused after wave %d, as pause_after_wave asks", t.Wave)
	default:
		return
	}
	t.notes = append(t.notes, t.Detail)
}

// startDue starts the changes whose turn it is. blockReason says why the next of them may not start.
func (t *stepper) startDue() (started bool, blockReason string) {
	room := len(t.Changes)
	if isQueue(t.Settings) {
		room = waveSize(t.Settings, 0) - t.count(inFlight)
	}
	for i := 0; i < len(t.Changes) && t.Changes[i].Wave <= t.Wave && room > 0; i++ {
		c := t.Changes[i]
		if c.Phase != pending {
			continue
		}
		if !t.mayStop(c) {
			// A later change whose instance is down goes first. Otherwise each could wait for the other for ever.
			unready, found := t.nextUnreadyAfter(i)
			if !found {
				return started, fmt.Sprintf("instance %d waits until min_ready is met by %s",
					c.Instance, plural(t.minOthersReady(c), "other"))
			}
			t.swapTurns(i, unready)
		}
		t.start(&t.Changes[i])
		started = true
		room--
	}
	return started, ""
}

func (t *stepper) start(c *Change) {
	c.Phase = inFlight
	instance := t.instances[c.Instance]
	instance.Wanted = c.To
	t.instances[c.Instance] = instance
	switch {
	case c.To == 0:
		t.notef("removing instance %d", c.Instance)
	case c.From == 0:
		t.notef("adding instance %d on version %d", c.Instance, c.To)
	default:
		t.notef("%s instance %d from version %d to %d",
			t.wordByDirection("updating", "rolling back"), c.Instance, c.From, c.To)
	}
}

// minOthersReady is how many other instances must be ready before a change stops its own. A rollback to
// fewer instances than min_ready keeps as many as that smaller service can.
func (t *stepper) minOthersReady(c Change) int {
	switch {
	case !t.Back:
		return t.Settings.MinReady
	case c.To == 0:
		return min(t.Settings.MinReady, t.Before)
	}
	return min(t.Settings.MinReady, t.Before-1)
}

// mayStop reports whether min_ready lets a change stop its instance. One that is not ready may always be stopped,
// or nothing could mend a broken one.
func (t *stepper) mayStop(c Change) bool {
	missing := t.minOthersReady(c)
	if missing <= 0 || !t.instances[c.Instance].ready() {
		return true
	}
	minReadyFor := durationOr(t.Settings.MinReadyFor, 0)
	for id, other := range t.instances {
		if id != c.Instance && other.readyFor(minReadyFor, t.now) {
			missing--
		}
	}
	return missing <= 0
}

// nextUnreadyAfter finds the first pending change after i that would start an instance that is down.
func (t *stepper) nextUnreadyAfter(i int) (index int, found bool) {
	for j := i + 1; j < len(t.Changes); j++ {
		c := t.Changes[j]
		if c.Phase == pending && c.To != 0 && !t.instances[c.Instance].ready() {
			return j, true
		}
	}
	return 0, false
}

// swapTurns gives each of two changes the other's place and wave.
func (t *stepper) swapTurns(i, j int) {
	first, second := t.Changes[i], t.Changes[j]
	first.Wave, second.Wave = second.Wave, first.Wave
	t.Changes[i], t.Changes[j] = second, first
}
