package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

func (cs *commandSet) deleteCommand() *cobra.Command {
	var yes bool
	// It takes one batch only, or "delete 7 3" would delete batch 3 for someone who meant a job.
	const short = "Stop a batch and remove it, with its logs and files"
	cmd := cs.defineTargeted("delete BATCH", short, func(s *session, t target) error {
		if !yes && s.canAsk() {
			if err := s.confirmDelete(t.batch); err != nil {
				return err
			}
		}
		if err := s.client.DeleteBatch(s.ctx, t.batch); err != nil {
			return err
		}
		result := map[string]any{"id": t.batch, "deleted": true}
		return s.print(result, func() { s.printf("Batch %d is deleted.", t.batch) })
	})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false,
		"on a terminal, do not ask about a batch that has files or is someone else's")
	return cmd
}

// confirmDelete returns nil if little is at stake, or if the user agrees.
func (s *session) confirmDelete(batchID int64) error {
	b, err := s.client.Batch(s.ctx, batchID)
	if err != nil {
		return err
	}
	me, err := s.client.Me(s.ctx)
	if err != nil {
		return err
	}
	file, err := s.client.BatchFiles(batchID).First(s.ctx, "")
	if err != nil {
		return err
	}
	var warnings []string
	if b.User != me.Name {
		warnings = append(warnings, "belongs to "+b.User)
	}
	if file != nil {
		warnings = append(warnings, "has files")
	}
	if len(warnings) == 0 {
		return nil
	}
	name := fmt.Sprintf("Batch %d", batchID)
	if b.Name != "" {
		name += " (" + b.Name + ")"
	}
	agreed, err := s.ask(fmt.Sprintf("%s %s. Delete it for good?", name, strings.Join(warnings, " and ")))
	if err != nil {
		return err
	}
	if !agreed {
		return fmt.Errorf("batch %d was not deleted", batchID)
	}
	return nil
}
