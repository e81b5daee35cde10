package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

// Begin starts a rollout after which instances 0 to count-1 run the target version and no others
// exist, as far as the settings' ranges allow. last is the service's latest rollout. An error is a
// *batch.Error that points at a setting.
func Begin(
	last State, settings batch.RolloutSettings, instances map[int]Instance, target int64, count int, now time.Time,
) (State, error) {
	if err := checkRanges(settings.Ranges, instances, count); err != nil {
		return State{}, err
	}
	s := State{
		Settings:  settings,
		Target:    target,
		StartedAt: now.UTC(),
		Changes:   listChanges(settings, instances, target, count),
	}
	for _, instance := range instances {
		if instance.Wanted != 0 {
			s.Before++
		}
	}
	after := s.Before
	for _, c := range s.Changes {
		if c.From == 0 {
			after++
		} else if c.To == 0 {
			after--
		}
	}
	if settings.MinReady >= after && slices.ContainsFunc(s.Changes, func(c Change) bool { return c.From != 0 }) {
		return State{}, validate.Invalidf("/service/rollout/min_ready",
			"must be below the %d instances that this rollout leaves, or none could ever be stopped", after)
	}
	if last.LeadsTo(target, count) {
		s.Before = last.Before
		s.Changes = append(last.startedChanges(), s.Changes...)
	}
	numberWaves(settings, s.Changes)
	next := slices.IndexFunc(s.Changes, func(c Change) bool { return !c.ended() })
	if next < 0 {
		s.end(batch.RolledForward, "rolled forward: no instance had to change", now)
		return s, nil
	}
	s.Wave = s.Changes[next].Wave
	s.Detail = fmt.Sprintf("rolling %s forward to version %d", plural(len(s.Changes), "instance"), target)
	s.proceed(now)
	switch {
	case last.paused() && last.LeadsTo(target, count):
		s.pause()
		s.Detail = "paused, like the rollout that it carries on"
	case settings.StartPaused:
		s.pause()
		s.Detail = "paused before the first instance, as start_paused asks"
	case s.awaitsPulse():
		s.Detail = "waiting for the first pulse"
	}
	return s, nil
}

// LeadsTo reports whether the rollout is on its way forward, and all that it has begun is a step
// towards count instances of the target. Its successor then carries on from there: otherwise
// sending a spec twice would end the watch, and lose the way back.
func (s State) LeadsTo(target int64, count int) bool {
	return s.active() && !s.Back && s.Target == target &&
		!slices.ContainsFunc(s.startedChanges(), func(c Change) bool { return (c.To != 0) != (c.Instance < count) })
}

// GoesPast reports whether the change after the one at i starts without waiting, when inFlight of the changes up
// to i have not ended.
func (s State) GoesPast(i, inFlight int) bool {
	if i+1 >= len(s.Changes) || s.Changes[i+1].Wave != s.Changes[i].Wave {
		return false
	}
	return !isQueue(s.Settings) || inFlight < waveSize(s.Settings, 0)
}

// startedChanges returns the changes that a successor takes over. Those that have not passed get a fresh chance.
func (s State) startedChanges() []Change {
	var started []Change
	for _, c := range s.Changes {
		if c.Phase == pending {
			continue
		}
		if c.Phase != done {
			c.Phase = inFlight
			c.Failures = 0
		}
		started = append(started, c)
	}
	return started
}

func checkRanges(ranges []batch.InstanceRange, instances map[int]Instance, count int) error {
	var faults validate.Faults
	for i, ids := range ranges {
		for id := max(ids.First, count); id <= ids.Last; id++ {
			if instances[id].Wanted == 0 {
				faults.Addf(fmt.Sprintf("/service/rollout/ranges/%d", i),
					"names instance %d, which the service neither has nor will have; instances count from 0", id)
				break
			}
		}
	}
	return faults.Err()
}

// listChanges lists creations, then updates, then removals, so that there are never fewer instances than
// there need be.
func listChanges(settings batch.RolloutSettings, instances map[int]Instance, target int64, count int) []Change {
	var all []Change
	for id := range count {
		all = append(all, Change{Instance: id, From: instances[id].Wanted, To: target})
	}
	for id, instance := range instances {
		if id >= count {
			all = append(all, Change{Instance: id, From: instance.Wanted})
		}
	}
	all = slices.DeleteFunc(all, func(c Change) bool { return c.From == c.To || !inRanges(settings.Ranges, c.Instance) })
	rank := func(c Change) int {
		switch {
		case c.From == 0:
			return 0
		case c.To == 0:
			return 2
		}
		return 1
	}
	slices.SortFunc(all, func(a, b Change) int { return cmp.Or(rank(a)-rank(b), a.Instance-b.Instance) })
	return all
}

func inRanges(ranges []batch.InstanceRange, id int) bool {
	holdsID := func(r batch.InstanceRange) bool { return r.First <= id && id <= r.Last }
	return len(ranges) == 0 || slices.ContainsFunc(ranges, holdsID)
}

func isQueue(settings batch.RolloutSettings) bool {
	return settings.Strategy == "" || settings.Strategy == batch.StrategyQueue
}

func waveSize(settings batch.RolloutSettings, wave int) int {
	switch {
	case len(settings.WaveSizes) > 0:
		return settings.WaveSizes[min(wave, len(settings.WaveSizes)-1)]
	case settings.WaveSize != nil:
		return *settings.WaveSize
	}
	return 1
}

// numberWaves gives each change its wave. A queue is one wave, of which only a few changes are in flight at once.
func numberWaves(settings batch.RolloutSettings, changes []Change) {
	wave, members := 0, 0
	for i := range changes {
		if !isQueue(settings) && members == waveSize(settings, wave) {
			wave++
			members = 0
		}
		changes[i].Wave = wave
		members++
	}
}

// turnBack replaces the changes with those that undo them, with fresh counts. Instances that were never
// touched count when the waves are numbered, and are then left out.
func (s *State) turnBack(why string, now time.Time) {
	var back []Change
	for _, c := range slices.Backward(s.Changes) {
		c.From, c.To = c.To, c.From
		c.Wave = s.Changes[len(s.Changes)-1].Wave - c.Wave
		back = append(back, c)
	}
	if s.Settings.Strategy == batch.StrategyBatch {
		numberWaves(s.Settings, back)
	}
	back = slices.DeleteFunc(back, func(c Change) bool { return c.Phase == pending })
	for i := range back {
		back[i].Phase = pending
		back[i].Failures = 0
	}
	s.Back = true
	s.Changes = back
	if len(back) == 0 {
		s.end(batch.RolledBack, "rolled back: no instance had been changed", now)
		return
	}
	s.Wave = back[0].Wave
	s.Detail = why
	s.proceed(now)
}

func plural(n int, noun string) string {
	return fmt.Sprintf("%d %s", n, english.PluralWord(n, noun, ""))
}
