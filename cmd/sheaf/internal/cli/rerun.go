package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

func (a *app) rerunCommand() *cobra.Command {
	var wait, upload bool
	cmd := a.targeted("rerun BATCH", "Run again what did not succeed in a batch", func(s *session, t target) error {
		if err := s.rerun(t.batch, upload); err != nil || !wait {
			return err
		}
		return s.wait(t.batch)
	})
	cmd.Flags().BoolVar(&wait, "wait", false, "then wait, as 'sheaf wait' does")
	cmd.Flags().BoolVar(&upload, "upload", false, "first give those jobs the local inputs that have changed since their upload")
	return withReason(cmd)
}

func (s *session) rerun(batchID int64, upload bool) error {
	inputs := &rerunInputs{session: s, batchID: batchID, bar: s.newProgressBar()}
	checkErr := inputs.findChanged()
	inputs.bar.clear()
	if s.ctx.Err() != nil {
		return s.ctx.Err()
	}
	if upload {
		if checkErr != nil {
			return fmt.Errorf("comparing the local inputs with their uploads: %w", checkErr)
		}
		if err := inputs.sendChanged(); err != nil {
			return err
		}
	}
	rerun, err := s.client.RerunBatch(s.ctx, batchID, s.reason())
	err = s.result(rerun, err, func() { s.printf("Batch %d: %s will run again.", rerun.ID, count(rerun.NRerun, "job")) })
	switch {
	case err != nil || upload:
	case checkErr != nil:
		s.notef("The local inputs cannot be compared with their uploads: %s", clean(checkErr.Error()))
	default:
		inputs.noteChanged()
	}
	return err
}
