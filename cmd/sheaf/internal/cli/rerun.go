package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

func (cs *commandSet) rerunCommand() *cobra.Command {
	var wait, upload bool
	const short = "Run again what did not succeed in a batch"
	cmd := cs.defineTargeted("rerun BATCH", short, func(s *session, t target) error {
		if err := s.rerun(t.batch, upload); err != nil {
			return err
		}
		if !wait {
			return nil
		}
		return s.wait(t.batch)
	})
	cmd.Flags().BoolVar(&wait, "wait", false, "then wait, as 'sheaf wait' does")
	cmd.Flags().BoolVar(&upload, "upload", false,
		"first give those jobs the local inputs that have changed since their upload")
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
	if err != nil {
		return err
	}
	err = s.print(rerun, func() { s.printf("Batch %d: %s will run again.", rerun.ID, count(rerun.NRerun, "job")) })
	if err != nil || upload {
		return err
	}
	if checkErr != nil {
		s.notef("The local inputs cannot be compared with their uploads: %s", clean(checkErr.Error()))
	} else {
		inputs.noteChanged()
	}
	return nil
}
