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

func (cs *commandSet) cancelCommand() *cobra.Command {
	const short = "Cancel a batch, or one job and those that need it"
	return withReason(cs.defineTargeted("cancel BATCH [JOB]", short, (*session).cancel))
}

func (s *session) cancel(t target) error {
	if t.job != 0 {
		job, err := s.client.CancelJob(s.ctx, t.batch, t.job, s.reason())
		return s.result(job, err, func() {
			s.printCancelled(describeJob(job.JobSummary), job.State.Ended(), string(job.State))
		})
	}
	b, err := s.client.CancelBatch(s.ctx, t.batch, s.reason())
	return s.result(b, err, func() { s.printCancelled(fmt.Sprintf("Batch %d", b.ID), b.Complete, string(b.State)) })
}

func (s *session) printCancelled(what string, ended bool, state string) {
	if ended {
		s.printf("%s has ended: %s.", what, state)
	} else {
		s.printf("%s is being cancelled.", what)
	}
}

func (cs *commandSet) priorityCommand() *cobra.Command {
	const short = "Set a batch's or a job's priority, from -100 to 100, higher first"
	cmd := withReason(cs.define("priority BATCH [JOB] PRIORITY", short, (*session).setPriority))
	takeNegativeNumbers(cmd)
	return cmd
}

func (s *session) setPriority(args []string) error {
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
		return s.result(job, err, func() {
			s.printf("%s has the priority %d.", describeJob(job.JobSummary), job.Priority)
		})
	}
	b, err := s.client.ChangeBatch(s.ctx, t.batch, batch.Change{Priority: &priority}, s.reason())
	return s.result(b, err, func() { s.printf("Batch %d has the priority %d.", b.ID, b.Priority) })
}

// takeNegativeNumbers lets an argument be such as -5, which cobra takes for a flag. The command
// parses its own flags, with each such number passed as " -5".
func takeNegativeNumbers(cmd *cobra.Command) {
	checkArgs := cmd.Args
	run := cmd.RunE
	cmd.DisableFlagParsing = true
	cmd.Args = cobra.ArbitraryArgs
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for i, arg := range args {
			n, err := strconv.Atoi(arg)
			isReason := i > 0 && args[i-1] == "--reason"
			if err == nil && n < 0 && !isReason {
				args[i] = " " + arg
			}
		}
		if err := cmd.Flags().Parse(args); err != nil {
			return err
		}
		help, _ := cmd.Flags().GetBool("help")
		if help {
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

func (cs *commandSet) archiveCommand() *cobra.Command {
	const short = "Hide a complete batch from the ordinary list"
	return withReason(cs.defineTargeted("archive BATCH", short, func(s *session, t target) error {
		b, err := s.client.ArchiveBatch(s.ctx, t.batch, s.reason())
		return s.result(b, err, func() { s.printf("Batch %d is archived.", b.ID) })
	}))
}
