package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
)

// cause is why one job is as it is.
type cause struct {
	JobID      int64          `json:"job_id"`
	Name       string         `json:"name"`
	State      batch.JobState `json:"state"`
	Why        string         `json:"why"`
	WaitingFor *batch.Waiting `json:"waiting_for"`
}

func (a *app) whyCommand() *cobra.Command {
	return a.targeted("why BATCH [JOB]", "Say why a job, or a batch's jobs, are waiting, failed or were cancelled", func(s *session, t target) error {
		status, err := s.client.Batch(s.ctx, t.batch)
		if err != nil {
			return err
		}
		if t.job != 0 {
			return s.explainChain(status, t.job)
		}
		return s.explainBatch(status)
	})
}

// explainBatch explains the first job in each state that calls for it.
func (s *session) explainBatch(status batch.Batch) error {
	if !s.json {
		s.printf("Batch %d: %s (%s).", status.ID, status.State, describeCounts(status.Counts))
		if status.Staged > 0 || status.State == batch.StateOpen {
			s.printf("It has %s staged, which cannot run before a commit.", count(status.Staged, "job"))
		}
	}
	for _, state := range []batch.JobState{batch.Failed, batch.Errored, batch.Cancelled, batch.Ready, batch.Pending, batch.Running} {
		if *status.Counts.Of(state) == 0 {
			continue
		}
		for summary, err := range s.client.Jobs(s.ctx, status.ID, batch.JobQuery{States: []batch.JobState{state}, Page: batch.Page{Limit: 1}}) {
			if err == nil {
				_, err = s.explainJob(status, summary.JobID)
			}
			if err != nil {
				return err
			}
			break
		}
	}
	return nil
}

// explainChain goes from a job through the parents that are to blame, to the first cause.
func (s *session) explainChain(status batch.Batch, jobID int64) (err error) {
	const longest = 20
	for n := 0; jobID != 0 && err == nil; n++ {
		if n == longest {
			s.notef("The chain goes on: `sheaf why %d %d`.", status.ID, jobID)
			break
		}
		jobID, err = s.explainJob(status, jobID)
	}
	return err
}

// explainJob prints one job's cause, and returns the parent that is to blame, or 0.
func (s *session) explainJob(status batch.Batch, jobID int64) (parent int64, err error) {
	job, err := s.client.Job(s.ctx, status.ID, jobID)
	if err != nil {
		return 0, err
	}
	c := cause{JobID: jobID, Name: job.Name, State: job.State, WaitingFor: job.WaitingFor}
	switch waiting := job.WaitingFor; {
	case job.State == batch.Cancelled:
		c.Why, parent, err = s.whyCancelled(status, job)
		if err != nil {
			return 0, err
		}
	case waiting != nil:
		c.Why = waiting.Detail
		if len(waiting.ParentIDs) > 0 {
			parent = waiting.ParentIDs[0]
		}
	case len(job.Attempts) > 0 && job.State.Ended():
		c.Why = describeOutcome(job.Attempts[len(job.Attempts)-1])
	case len(job.Attempts) > 0:
		latest := job.Attempts[len(job.Attempts)-1]
		c.Why = fmt.Sprintf("attempt %d began at %s", latest.Number, when(&latest.StartedAt))
	default:
		c.Why = "it has had no attempt"
	}
	err = s.print(c, func() { s.printf("%s is %s: %s", nameJob(job.JobSummary), job.State, clean(c.Why)) })
	if err == nil && !s.json && (job.State == batch.Failed || job.State == batch.Errored) {
		err = s.showTail(s.out, job)
	}
	return parent, err
}

// whyCancelled looks for a cancel of the job itself, then for a parent that failed, and then for a
// cancel of the batch or of a parent.
func (s *session) whyCancelled(status batch.Batch, job batch.Job) (why string, parent int64, err error) {
	var own, all string
	for e, err := range s.client.Trail(s.ctx, status.ID) {
		switch {
		case err != nil:
			return "", 0, err
		case e.Action == batch.ActRerun:
			own, all = "", ""
		case e.Action == batch.ActCancelJob && e.JobIDs == fmt.Sprint(job.JobID):
			own = "it was cancelled" + byWhom(e)
		case e.Action == batch.ActCancel:
			all = "its batch was cancelled" + byWhom(e)
		}
	}
	if own != "" {
		return own, 0, nil
	}
	states := []batch.JobState{batch.Failed, batch.Errored}
	if all == "" {
		states = append(states, batch.Cancelled)
	}
	parent, err = s.firstParent(job, states)
	switch {
	case parent != 0:
		return fmt.Sprintf("its parent %d did not succeed", parent), parent, nil
	case all == "":
		return "its job group was cancelled, or a service beside it failed", 0, err
	}
	return all, 0, err
}

func byWhom(e batch.TrailEntry) (text string) {
	if e.User != "" {
		text = " by " + e.User
	}
	if reason := explainAct(e); reason != "" {
		text += ": " + reason
	}
	return text
}

// firstParent returns the lowest of a job's parents that is in one of the states, or 0.
func (s *session) firstParent(job batch.Job, states []batch.JobState) (int64, error) {
	if len(job.ParentIDs) == 0 {
		return 0, nil
	}
	parents := slices.Sorted(slices.Values(job.ParentIDs))
	for other, err := range s.client.Jobs(s.ctx, job.BatchID, batch.JobQuery{States: states, Page: batch.Page{After: parents[0] - 1, Limit: 1000}}) {
		if err != nil || other.JobID > parents[len(parents)-1] {
			return 0, err
		}
		if _, found := slices.BinarySearch(parents, other.JobID); found {
			return other.JobID, nil
		}
	}
	return 0, nil
}
