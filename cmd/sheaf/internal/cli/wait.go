package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
)

const failuresShown = 3

func (cs *commandSet) waitCommand() *cobra.Command {
	var timeout time.Duration
	const short = "Wait for a batch to end; exit 0 only if it succeeded"
	cmd := cs.defineTargeted("wait BATCH", short, func(s *session, t target) error {
		return s.withTimeout(timeout, func() error { return s.wait(t.batch) })
	})
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "give up after this long, such as 90s or 2h; the batch runs on")
	return cmd
}

// withTimeout bounds a wait, unless timeout is 0. It replaces the session's context, so it must be the
// last thing that a command does.
func (s *session) withTimeout(timeout time.Duration, wait func() error) error {
	if timeout <= 0 {
		return wait()
	}
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	s.ctx = ctx
	err := wait()
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
		return exitError{fmt.Errorf("gave up waiting after %s", timeout), exitTimedOut}
	}
	return err
}

// wait follows a batch to its end and prints how it went. It returns nil only for a success.
func (s *session) wait(batchID int64) error {
	bar := s.newProgressBar()
	status, err := s.client.Wait(s.ctx, batchID, func(c batch.Counts) {
		bar.show(countEnded(c), c.Total(), describeCounts(c))
	})
	bar.clear()
	if err != nil {
		return err
	}
	err = s.print(status, func() {
		if !s.quiet {
			s.printf("Batch %d: %s (%s).", batchID, status.State, describeCounts(status.Counts))
		}
	})
	if err != nil {
		return err
	}
	defer s.noteKeptFiles(status) // It comes last, so that the logs of failed jobs do not push it off the screen.
	if status.State == batch.StateSuccess {
		return nil
	}
	if failed := status.Counts.Failures(); failed > 0 {
		if err := s.showFailures(batchID, failed); err != nil {
			s.notef("The failed jobs cannot be shown: %s", clean(err.Error()))
		}
	}
	return exitError{fmt.Errorf("batch %d did not succeed", batchID), exitUnsuccessful}
}

// describeCounts returns a text such as "2 Running, 5 Success".
func describeCounts(counts batch.Counts) string {
	var parts []string
	for _, state := range batch.JobStates {
		if n := *counts.Of(state); n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, state))
		}
	}
	if len(parts) == 0 {
		return "no jobs"
	}
	return strings.Join(parts, ", ")
}

func (s *session) showFailures(batchID, failed int64) error {
	var shown int64
	query := batch.JobQuery{States: []batch.JobState{batch.Failed, batch.Errored}}
	query.Limit = failuresShown
	for summary, err := range s.client.Jobs(s.ctx, batchID, query) {
		if err != nil {
			return err
		}
		job, err := s.client.Job(s.ctx, batchID, summary.JobID)
		if err != nil {
			return err
		}
		s.notef("\n%s: %s", describeJob(job.JobSummary), describeEnd(job))
		if err := s.showTail(s.log, job); err != nil {
			return err
		}
		shown++
		if shown == failuresShown {
			break
		}
	}
	if failed > shown {
		s.notef("\n%d more failed; see `sheaf jobs %d --state failed,error`.", failed-shown, batchID)
	}
	return nil
}

func describeJob(job batch.JobSummary) string {
	if job.Name == "" {
		return fmt.Sprintf("Job %d", job.JobID)
	}
	return fmt.Sprintf("Job %d (%s)", job.JobID, clean(job.Name))
}

// describeEnd is a job's state and how its latest attempt ended.
func describeEnd(job batch.Job) string {
	if len(job.Attempts) == 0 {
		return string(job.State)
	}
	return fmt.Sprintf("%s, %s", job.State, clean(describeOutcome(job.Attempts[len(job.Attempts)-1])))
}

func describeOutcome(attempt batch.Attempt) string {
	text := strings.ReplaceAll(string(attempt.Outcome), "_", " ")
	if attempt.Outcome == batch.OutcomeExited && attempt.ExitCode != nil {
		text = fmt.Sprintf("exit code %d", *attempt.ExitCode)
	}
	if attempt.Message != "" {
		text += ": " + attempt.Message
	}
	return text
}
