package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) deleteCommand() *cobra.Command {
	var yes bool
	// One batch only: "delete 7 3" would otherwise delete batch 3 for someone who meant a job.
	cmd := a.targeted("delete BATCH", "Stop a batch and remove it, with its logs and files", func(s *session, t target) error {
		if !yes && s.canAsk() {
			if err := s.confirmDelete(t.batch); err != nil {
				return err
			}
		}
		err := s.client.DeleteBatch(s.ctx, t.batch)
		return s.result(map[string]any{"id": t.batch, "deleted": true}, err, func() { s.printf("Batch %d is deleted.", t.batch) })
	})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "on a terminal, do not ask about a batch that has files or is someone else's")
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
	var stakes []string
	if b.User != me.Name {
		stakes = append(stakes, "belongs to "+b.User)
	}
	if file != nil {
		stakes = append(stakes, "has files")
	}
	if len(stakes) == 0 {
		return nil
	}
	name := fmt.Sprintf("Batch %d", batchID)
	if b.Name != "" {
		name += " (" + b.Name + ")"
	}
	agreed, err := s.ask(fmt.Sprintf("%s %s. Delete it for good?", name, strings.Join(stakes, " and ")))
	if err == nil && !agreed {
		return fmt.Errorf("batch %d was not deleted", batchID)
	}
	return err
}
