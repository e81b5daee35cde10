package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
)

func (a *app) rolloutCommand() *cobra.Command {
	var timeout time.Duration
	watch := a.targeted("watch BATCH JOB", "Follow a rollout to its end; exit 0 only if it rolled forward", func(s *session, t target) error {
		return s.within(timeout, func() error { return s.watchRollout(t.batch, t.job) })
	})
	watch.Flags().DurationVar(&timeout, "timeout", 0, "give up after this long, such as 90s or 2h; the rollout goes on")
	status := a.targeted("status BATCH JOB", "Show a service's instances and its latest rollout", func(s *session, t target) error {
		rollout, err := s.client.Rollout(s.ctx, t.batch, t.job)
		return s.result(rollout, err, func() { s.showRollout(rollout) })
	})
	return group("rollout", "Watch and steer the rollout that 'sheaf replace' starts on a running service", status, watch,
		a.steerRolloutCommand(batch.RolloutPause, "Stop changing instances"),
		a.steerRolloutCommand(batch.RolloutResume, "Go on after a pause"),
		a.steerRolloutCommand(batch.RolloutAbort, "End a rollout, and leave the instances as they are"),
		a.steerRolloutCommand(batch.RolloutRollback, "Take the instances back to what they ran before"),
		a.steerRolloutCommand(batch.RolloutPulse, "Let a rollout that has a pulse interval go on"))
}

func (a *app) steerRolloutCommand(action batch.RolloutAction, short string) *cobra.Command {
	return withReason(a.targeted(string(action)+" BATCH JOB", short, func(s *session, t target) error {
		rollout, err := s.client.SteerRollout(s.ctx, t.batch, t.job, action, s.reason())
		return s.result(rollout, err, func() { s.printf("%s", describeRollout(rollout)) })
	}))
}

func describeRollout(r batch.Rollout) string {
	if r.State == batch.RolloutNone {
		return "There has been no rollout."
	}
	text := fmt.Sprintf("Rollout to version %d: %s (%d done, %d failed, %d remaining)", r.ToVersion, r.State, r.Done, r.Failed, r.Remaining)
	if r.Detail != "" {
		text += ": " + clean(r.Detail)
	}
	return text
}

func (s *session) showRollout(r batch.Rollout) {
	s.printf("%s\n", describeRollout(r))
	t := s.newTable("INSTANCE", "VERSION", "STATE", "SINCE", "ATTEMPT", "ADDRESSES", "MESSAGE")
	for _, instance := range r.Instances {
		var addresses []string
		for _, port := range slices.Sorted(maps.Keys(instance.Addresses)) {
			addresses = append(addresses, port+"="+instance.Addresses[port])
		}
		t.row(instance.Instance, instance.Version, instance.State, when(&instance.Since), instance.Attempt, strings.Join(addresses, ","), instance.Message)
	}
	t.flush()
}

// watchRollout prints each step of a service's rollout. It returns nil if that rolled forward, or if
// there has been none.
func (s *session) watchRollout(batchID, jobID int64) error {
	var shown string
	var printErr error
	rollout, err := s.client.WaitRollout(s.ctx, batchID, jobID, func(r batch.Rollout) {
		if text := describeRollout(r); text != shown && printErr == nil {
			shown, printErr = text, s.print(r, func() { s.printf("%s", text) })
		}
	})
	if err == nil && rollout.State != batch.RolledForward && rollout.State != batch.RolloutNone {
		return exitError{fmt.Errorf("the rollout ended as %s", rollout.State), exitUnsuccessful}
	}
	return cmp.Or(err, printErr)
}
