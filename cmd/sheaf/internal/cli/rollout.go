package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
)

func (cs *commandSet) rolloutCommand() *cobra.Command {
	return group("rollout", "Watch and steer the rollout that 'sheaf replace' starts on a running service",
		cs.rolloutStatusCommand(),
		cs.watchRolloutCommand(),
		cs.steerRolloutCommand(batch.RolloutPause, "Stop changing instances"),
		cs.steerRolloutCommand(batch.RolloutResume, "Go on after a pause"),
		cs.steerRolloutCommand(batch.RolloutAbort, "End a rollout, and leave the instances as they are"),
		cs.steerRolloutCommand(batch.RolloutRollback, "Take the instances back to what they ran before"),
		cs.steerRolloutCommand(batch.RolloutPulse, "Let a rollout that has a pulse interval go on"))
}

func (cs *commandSet) rolloutStatusCommand() *cobra.Command {
	const short = "Show a service's instances and its latest rollout"
	return cs.defineTargeted("status BATCH JOB", short, func(s *session, t target) error {
		rollout, err := s.client.Rollout(s.ctx, t.batch, t.job)
		return s.result(rollout, err, func() { s.showRollout(rollout) })
	})
}

func (cs *commandSet) watchRolloutCommand() *cobra.Command {
	var timeout time.Duration
	const short = "Follow a rollout to its end; exit 0 only if it rolled forward"
	cmd := cs.defineTargeted("watch BATCH JOB", short, func(s *session, t target) error {
		return s.withTimeout(timeout, func() error { return s.watchRollout(t.batch, t.job) })
	})
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "give up after this long, such as 90s or 2h; the rollout goes on")
	return cmd
}

func (cs *commandSet) steerRolloutCommand(action batch.RolloutAction, short string) *cobra.Command {
	return withReason(cs.defineTargeted(string(action)+" BATCH JOB", short, func(s *session, t target) error {
		rollout, err := s.client.SteerRollout(s.ctx, t.batch, t.job, action, s.reason())
		return s.result(rollout, err, func() { s.printf("%s", describeRollout(rollout)) })
	}))
}

func describeRollout(r batch.Rollout) string {
	if r.State == batch.RolloutNone {
		return "There has been no rollout."
	}
	text := fmt.Sprintf("Rollout to version %d: %s (%d done, %d failed, %d remaining)",
		r.ToVersion, r.State, r.Done, r.Failed, r.Remaining)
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
		t.row(instance.Instance, instance.Version, instance.State, formatTime(&instance.Since), instance.Attempt,
			strings.Join(addresses, ","), instance.Message)
	}
	t.flush()
}

// watchRollout prints each step of a service's rollout. It returns nil if that rolled forward, or if
// there has been none.
func (s *session) watchRollout(batchID, jobID int64) error {
	var shown string
	var printErr error
	rollout, err := s.client.WaitRollout(s.ctx, batchID, jobID, func(r batch.Rollout) {
		text := describeRollout(r)
		if text == shown || printErr != nil {
			return
		}
		shown = text
		printErr = s.print(r, func() { s.printf("%s", text) })
	})
	if err != nil {
		return err
	}
	if rollout.State != batch.RolledForward && rollout.State != batch.RolloutNone {
		return exitError{fmt.Errorf("the rollout ended as %s", rollout.State), exitUnsuccessful}
	}
	return printErr
}
