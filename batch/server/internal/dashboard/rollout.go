package dashboard

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"example.com/sheaf/batch"
)

var instanceStates = []batch.InstanceState{batch.InstanceReady, batch.InstanceStarting, batch.InstanceWaiting, batch.InstanceStopping, batch.InstanceStopped}

type rolloutView struct {
	batch.Rollout
	States []batch.InstanceState
	// Versions has the newest first.
	Versions []versionRow
	// Progress has the instances that are done as Success, in flight as Running, and so on, for a bar.
	Progress batch.Counts
	Actions  []rolloutAction
}

type versionRow struct {
	Version int64
	ByState map[batch.InstanceState]int
}

type rolloutAction struct {
	Name         batch.RolloutAction
	Label, Means string
}

func viewRollout(r batch.Rollout) *rolloutView {
	view, byVersion := &rolloutView{Rollout: r, States: instanceStates}, map[int64]versionRow{}
	for _, in := range r.Instances {
		if _, ok := byVersion[in.Version]; !ok {
			byVersion[in.Version] = versionRow{in.Version, map[batch.InstanceState]int{}}
		}
		byVersion[in.Version].ByState[in.State]++
	}
	view.Versions = slices.SortedFunc(maps.Values(byVersion), func(a, b versionRow) int { return cmp.Compare(b.Version, a.Version) })
	view.Progress = batch.Counts{Success: int64(r.Done), Failed: int64(r.Failed), Running: int64(len(r.InFlight)),
		Pending: int64(max(0, r.Remaining-len(r.InFlight)))}
	if !r.State.Active() {
		return view
	}
	offer := func(when bool, name batch.RolloutAction, label, means string) {
		if when {
			view.Actions = append(view.Actions, rolloutAction{name, label, means})
		}
	}
	paused := r.State == batch.RollForwardPaused || r.State == batch.RollBackPaused
	forward := r.State == batch.RollingForward || r.State == batch.RollForwardPaused || r.State == batch.RollForwardAwaitingPulse
	offer(!paused, batch.RolloutPause, "Pause", "No further instance is replaced until the rollout is resumed.")
	offer(paused, batch.RolloutResume, "Resume", "The rollout goes on from where it was paused.")
	offer(r.Settings != nil && r.Settings.PulseInterval != "", batch.RolloutPulse, "Pulse", "The rollout may go on for another pulse interval.")
	offer(forward, batch.RolloutRollback, "Roll back", "Instances that were replaced go back to the version they had.")
	offer(true, batch.RolloutAbort, "Abort", "The rollout ends, and every instance keeps the version it has now.")
	return view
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
	return c.finish(err, c.jobPath(), "Rollout: "+strings.ToLower(words(string(reply.Body.State)))+".")
}
