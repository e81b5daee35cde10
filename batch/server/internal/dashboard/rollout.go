package dashboard

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"example.com/sheaf/batch"
)

var instanceStates = []batch.InstanceState{
	batch.InstanceReady,
	batch.InstanceStarting,
	batch.InstanceWaiting,
	batch.InstanceStopping,
	batch.InstanceStopped,
}

// rolloutView is what the page of a service shows of its instances.
type rolloutView struct {
	batch.Rollout
	States []batch.InstanceState
	// Versions has the newest first.
	Versions []versionRow
	// Progress counts the instances as if they were jobs, so that the same progress bar can show them.
	Progress batch.Counts
	Actions  []rolloutButton
}

type versionRow struct {
	Version int64
	ByState map[batch.InstanceState]int
}

// rolloutButton is an action that the page offers.
type rolloutButton struct {
	Name          batch.RolloutAction
	Label, Effect string
}

func viewRollout(rollout batch.Rollout) *rolloutView {
	byVersion := map[int64]versionRow{}
	for _, instance := range rollout.Instances {
		if _, ok := byVersion[instance.Version]; !ok {
			byVersion[instance.Version] = versionRow{Version: instance.Version, ByState: map[batch.InstanceState]int{}}
		}
		byVersion[instance.Version].ByState[instance.State]++
	}
	newestFirst := func(a, b versionRow) int { return cmp.Compare(b.Version, a.Version) }
	return &rolloutView{
		Rollout:  rollout,
		States:   instanceStates,
		Versions: slices.SortedFunc(maps.Values(byVersion), newestFirst),
		Progress: batch.Counts{
			Success: int64(rollout.Done),
			Failed:  int64(rollout.Failed),
			Running: int64(len(rollout.InFlight)),
			Pending: int64(max(0, rollout.Remaining-len(rollout.InFlight))),
		},
		Actions: rolloutButtons(rollout),
	}
}

func rolloutButtons(rollout batch.Rollout) []rolloutButton {
	state := rollout.State
	if !state.Active() {
		return nil
	}
	var buttons []rolloutButton
	offer := func(name batch.RolloutAction, label, effect string) {
		buttons = append(buttons, rolloutButton{Name: name, Label: label, Effect: effect})
	}
	if state == batch.RollForwardPaused || state == batch.RollBackPaused {
		offer(batch.RolloutResume, "Resume", "The rollout goes on from where it was paused.")
	} else {
		offer(batch.RolloutPause, "Pause", "No further instance is replaced until the rollout is resumed.")
	}
	if rollout.Settings != nil && rollout.Settings.PulseInterval != "" {
		offer(batch.RolloutPulse, "Pulse", "The rollout may go on for another pulse interval.")
	}
	if state == batch.RollingForward || state == batch.RollForwardPaused || state == batch.RollForwardAwaitingPulse {
		offer(batch.RolloutRollback, "Roll back", "Instances that were replaced go back to the version they had.")
	}
	offer(batch.RolloutAbort, "Abort", "The rollout ends, and every instance keeps the version it has now.")
	return buttons
}

func (c *call) readRollout(job batch.Job) (*rolloutView, error) {
	r, err := c.App.Rollout(c.Context(), c.Caller, job.BatchID, job.JobID)
	return viewRollout(r), err
}

func steerRollout(c *call) error {
	action := batch.RolloutAction(c.PathParam("action"))
	if !slices.Contains(batch.RolloutActions, action) {
		return batch.Errorf(batch.CodeNotFound, "a rollout has no action %s", batch.Quote(string(action)))
	}
	reply, err := c.App.SteerRollout(c.Context(), c.Caller, c.batchID(), c.jobID(), action, c.guard())
	state := strings.ToLower(fromSnakeCase(string(reply.Body.State)))
	return c.redirectOnSuccess(err, c.jobPath(), "Rollout: "+state+".")
}
