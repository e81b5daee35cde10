package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
)

// withReason adds --reason, which session.reason reads.
func withReason(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().String("reason", "", "why, for the batch's trail")
	return cmd
}

func (s *session) reason() client.Option {
	return client.WithReason(s.cmd.Flag("reason").Value.String())
}

func (a *app) cancelCommand() *cobra.Command {
	return withReason(a.targeted("cancel BATCH [JOB]", "Cancel a batch, or one job and those that need it", func(s *session, t target) error {
		if t.job != 0 {
			job, err := s.client.CancelJob(s.ctx, t.batch, t.job, s.reason())
			return s.result(job, err, func() { s.tellCancel(nameJob(job.JobSummary), job.State.Ended(), string(job.State)) })
		}
		b, err := s.client.CancelBatch(s.ctx, t.batch, s.reason())
		return s.result(b, err, func() { s.tellCancel(fmt.Sprintf("Batch %d", b.ID), b.Complete, string(b.State)) })
	}))
}

func (s *session) tellCancel(what string, ended bool, state string) {
	if ended {
		s.printf("%s has ended: %s.", what, state)
	} else {
		s.printf("%s is being cancelled.", what)
	}
}

func (a *app) priorityCommand() *cobra.Command {
	cmd := withReason(a.define("priority BATCH [JOB] PRIORITY", "Set a batch's or a job's priority, from -100 to 100, higher first", func(s *session, args []string) error {
		last := len(args) - 1
		priority, err := strconv.Atoi(args[last])
		if err != nil {
			return fmt.Errorf("%s is not a priority, which is a number from -100 to 100", batch.Quote(args[last]))
		}
		t, err := s.parseTarget(args[:last])
		if err != nil {
			return err
		}
		if t.job != 0 {
			job, err := s.client.ChangeJob(s.ctx, t.batch, t.job, batch.JobChange{Priority: &priority}, s.reason())
			return s.result(job, err, func() { s.printf("%s has the priority %d.", nameJob(job.JobSummary), job.Priority) })
		}
		b, err := s.client.ChangeBatch(s.ctx, t.batch, batch.Change{Priority: &priority}, s.reason())
		return s.result(b, err, func() { s.printf("Batch %d has the priority %d.", b.ID, b.Priority) })
	}))
	takeNegativeNumbers(cmd)
	return cmd
}

// takeNegativeNumbers lets an argument be such as -5, which cobra takes for a flag. The command
// parses its own flags, with each such number passed as " -5".
func takeNegativeNumbers(cmd *cobra.Command) {
	checkArgs, run := cmd.Args, cmd.RunE
	cmd.DisableFlagParsing, cmd.Args = true, cobra.ArbitraryArgs
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for i, arg := range args {
			if n, err := strconv.Atoi(arg); err == nil && n < 0 && (i == 0 || args[i-1] != "--reason") {
				args[i] = " " + arg
			}
		}
		if err := cmd.Flags().Parse(args); err != nil {
			return err
		}
		if help, _ := cmd.Flags().GetBool("help"); help {
			return cmd.Help()
		}
		args = cmd.Flags().Args()
		if err := checkArgs(cmd, args); err != nil {
			return err
		}
		args[len(args)-1] = strings.TrimSpace(args[len(args)-1])
		return run(cmd, args)
	}
}

func (a *app) archiveCommand() *cobra.Command {
	return withReason(a.targeted("archive BATCH", "Hide a complete batch from the ordinary list", func(s *session, t target) error {
		b, err := s.client.ArchiveBatch(s.ctx, t.batch, s.reason())
		return s.result(b, err, func() { s.printf("Batch %d is archived.", b.ID) })
	}))
}
