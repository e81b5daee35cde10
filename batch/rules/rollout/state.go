// Package rollout decides how a service's instances move from one version to another. It does no
// I/O and reads no clock, and no function changes the maps or slices that it is given.
//
// Begin lists the changes, Step carries them out as the instances allow, and Act applies what a user asks for. Each
// takes a State and returns the next. Start at step.go.
package rollout

import (
	"slices"
	"time"

	"example.com/sheaf/batch"
)

// Instance is what the supervisor knows of one instance. The zero Instance does not exist.
type Instance struct {
	// Wanted is the version it is meant to run, or 0 if it should not exist.
	Wanted int64
	// Running is the version of its live process, or 0. The supervisor stops a run that is not
	// Wanted, waits for it to go, and starts the Wanted one.
	Running int64
	// ReadySince is zero unless that process is ready and has not been told to stop.
	ReadySince time.Time
}

// ready is false for a run that is about to be stopped, though it may still answer.
func (i Instance) ready() bool {
	return i.Running != 0 && i.Running == i.Wanted && !i.ReadySince.IsZero()
}

func (i Instance) readyFor(duration time.Duration, now time.Time) bool {
	return i.ready() && (duration == 0 || now.Sub(i.ReadySince) >= duration)
}

// State is all that a rollout remembers. It is stored as JSON, so its tags never change. The zero
// State is that of a service which has had no rollout.
type State struct {
	Status   batch.RolloutState    `json:"status"`
	Detail   string                `json:"detail"`
	Settings batch.RolloutSettings `json:"settings"`
	// Target is the version that the rollout moves forward to.
	Target int64 `json:"target"`
	// Before is how many instances there were at the start, and so will be after a rollback.
	Before int `json:"before"`
	// Back is set once the rollout has turned into a rollback. Changes then holds only what there is to undo.
	Back bool `json:"back,omitempty"`
	// Changes is in the order of work, so their waves never fall.
	Changes []Change `json:"plan"`
	// Wave is the wave whose changes may start.
	Wave      int       `json:"wave,omitempty"`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	PulsedAt  time.Time `json:"pulsed_at,omitzero"`
}

// Change moves one instance between two versions, of which 0 means that it does not exist.
type Change struct {
	Instance int   `json:"instance"`
	From     int64 `json:"from,omitempty"`
	To       int64 `json:"to,omitempty"`
	Wave     int   `json:"wave,omitempty"`
	Phase    Phase `json:"phase,omitempty"`
	// Failures counts the runs of To that ended unasked while the change was in flight.
	Failures int `json:"failures,omitempty"`
}

// Phase is how far a Change has come.
type Phase string

const (
	pending  Phase = ""
	inFlight Phase = "in_flight"
	done     Phase = "done"
	failed   Phase = "failed"
)

func (c Change) ended() bool { return c.Phase == done || c.Phase == failed }

func (s State) active() bool { return s.Status != "" && s.Status.Active() }

func (s State) indexOf(instance int) int {
	return slices.IndexFunc(s.Changes, func(c Change) bool { return c.Instance == instance })
}

func (s State) count(phase Phase) (n int) {
	for _, c := range s.Changes {
		if c.Phase == phase {
			n++
		}
	}
	return n
}

// unproven reports whether an instance is meant to run a version that the rollout has not passed:
// it is in flight, or it waits for its turn to be rolled back.
func (s State) unproven(c Change) bool {
	return c.Phase == inFlight || s.Back && c.Phase == pending
}

// InFlight reports whether the rollout is active and its limits, not the job's retry, govern the
// instance's exits. That includes one that waits to be rolled back, which may well keep crashing.
func (s State) InFlight(instance int) bool {
	i := s.indexOf(instance)
	return i >= 0 && s.active() && s.unproven(s.Changes[i])
}

// GaveUpOn reports whether the instance failed in this rollout, or was InFlight when it ended.
func (s State) GaveUpOn(instance int) bool {
	i := s.indexOf(instance)
	return i >= 0 && (s.Changes[i].Phase == failed || !s.active() && s.unproven(s.Changes[i]))
}

// Progress describes the rollout to users.
func (s State) Progress() batch.RolloutProgress {
	if s.Status == "" {
		return batch.RolloutProgress{State: batch.RolloutNone, InFlight: []int{}}
	}
	p := batch.RolloutProgress{
		State:     s.Status,
		Detail:    s.Detail,
		Settings:  &s.Settings,
		ToVersion: s.Target,
		Done:      s.count(done),
		Failed:    s.count(failed),
		InFlight:  []int{},
		StartedAt: orNil(s.StartedAt),
		EndedAt:   orNil(s.EndedAt),
		PulsedAt:  orNil(s.PulsedAt),
	}
	p.Remaining = len(s.Changes) - p.Done - p.Failed
	for _, c := range s.Changes {
		if c.Phase == inFlight && s.active() {
			p.InFlight = append(p.InFlight, c.Instance)
		}
	}
	slices.Sort(p.InFlight)
	return p
}

func orNil(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}

// durationOr reads a setting that was checked at submission.
func durationOr(d batch.Duration, byDefault time.Duration) time.Duration {
	parsed, err := d.ParseOr(byDefault)
	if err != nil {
		return byDefault
	}
	return parsed
}
