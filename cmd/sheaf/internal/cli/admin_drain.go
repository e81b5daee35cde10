package cli

import (
	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
)

func (cs *commandSet) drainCommand() *cobra.Command {
	var reason string
	setDrained := func(drained bool) func(*session, []string) error {
		return func(s *session, _ []string) error {
			return s.showQueue(s.client.SetQueue(s.ctx, batch.QueueChange{Drained: &drained, Reason: reason}))
		}
	}
	cmd := cs.define("drain", "Refuse new work, and let what was accepted run on", setDrained(true))
	cmd.Flags().StringVar(&reason, "reason", "", "what to tell those who are refused")
	cmd.AddCommand(
		cs.define("off", "Take new work again", setDrained(false)),
		cs.define("status", "Say whether the queue is drained", func(s *session, _ []string) error {
			return s.showQueue(s.client.Queue(s.ctx))
		}),
	)
	return cmd
}

func (s *session) showQueue(queue batch.Queue, err error) error {
	return s.result(queue, err, func() {
		if !queue.Drained {
			s.printf("The queue takes new work.")
			return
		}
		by := byWhom(batch.TrailEntry{User: queue.User, Reason: queue.Reason})
		s.printf("The queue is drained since %s%s.", formatTime(queue.Since), clean(by))
	})
}
