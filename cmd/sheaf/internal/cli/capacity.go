package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
)

func (cs *commandSet) capacityCommand() *cobra.Command {
	const short = "Show how many workers the queue needs in each pool"
	return cs.define("capacity", short, func(s *session, _ []string) error {
		capacity, err := s.client.Capacity(s.ctx)
		return s.result(capacity, err, func() { s.showCapacity(capacity) })
	})
}

func (s *session) showCapacity(capacity batch.Capacity) {
	t := s.newTable("POOL", "READY", "RUNNING", "NEEDED", "WORKERS", "MIN", "MAX", "NOTES")
	for _, p := range capacity.Pools {
		t.row(p.Pool, p.NReady, p.NRunning, p.Needed, p.Workers, p.MinWorkers, p.MaxWorkers, strings.Join(p.Notes, "; "))
	}
	t.flush()
	if capacity.PlannedAt == nil {
		s.printf("\nNo server that runs jobs has made a plan yet.")
	} else {
		s.printf("\nPlanned at %s.", formatTime(capacity.PlannedAt))
	}
}
