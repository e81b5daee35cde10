package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// cause is why one job is as it is.
type cause struct {
	JobID      int64          `json:"job_id"`
	Name       string         `json:"name"`
	State      batch.JobState `json:"state"`
	Why        string         `json:"why"`
	WaitingFor *batch.Waiting `json:"waiting_for"`
}

func (cs *commandSet) whyCommand() *cobra.Command {
	const short = "Say why a job, or a batch's jobs, are waiting, failed or were cancelled"
	return cs.defineTargeted("why BATCH [JOB]", short, func(s *session, t target) error {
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
	states := []batch.JobState{batch.Failed, batch.Errored, batch.Cancelled, batch.Ready, batch.Pending, batch.Running}
	for _, state := range states {
		if *status.Counts.Of(state) == 0 {
			continue
		}
		if err := s.explainFirstJob(status, state); err != nil {
			return err
		}
	}
	return nil
}

// explainFirstJob prints nothing if no job is in the state any more.
func (s *session) explainFirstJob(status batch.Batch, state batch.JobState) error {
	query := batch.JobQuery{States: []batch.JobState{state}, Page: batch.Page{Limit: 1}}
	for summary, err := range s.client.Jobs(s.ctx, status.ID, query) {
		if err != nil {
			return err
		}
		_, err = s.explainJob(status, summary.JobID)
		return err
	}
	return nil
}

// explainChain goes from a job through the parents that are to blame, to the first cause.
func (s *session) explainChain(status batch.Batch, jobID int64) error {
	const longest = 20
	for range longest {
		parent, err := s.explainJob(status, jobID)
		if err != nil || parent == 0 {
			return err
		}
		jobID = parent
	}
	s.notef("The chain goes on: `sheaf why %d %d`.", status.ID, jobID)
	return nil
}

// explainJob prints one job's cause, and returns the parent that is to blame, or 0.
func (s *session) explainJob(status batch.Batch, jobID int64) (parent int64, err error) {
	job, err := s.client.Job(s.ctx, status.ID, jobID)
	if err != nil {
		return 0, err
	}
	why, parent, err := s.findCause(status, job)
	if err != nil {
		return 0, err
	}
	result := cause{JobID: jobID, Name: job.Name, State: job.State, Why: why, WaitingFor: job.WaitingFor}
	err = s.print(result, func() { s.printf("%s is %s: %s", describeJob(job.JobSummary), job.State, clean(why)) })
	if err != nil {
		return 0, err
	}
	if lost, ok := lostBeforeRetry(job); ok && !s.json {
		s.printf("  Attempt %d was %s", lost.Number, clean(describeOutcome(lost)))
	}
	if !s.json && (job.State == batch.Failed || job.State == batch.Errored) {
		return parent, s.showTail(s.out, job)
	}
	return parent, nil
}

// lostBeforeRetry returns the attempt whose loss is the reason that a job waits or runs again, if there is one.
func lostBeforeRetry(job batch.Job) (batch.Attempt, bool) {
	if job.State.Ended() {
		return batch.Attempt{}, false
	}
	for _, attempt := range slices.Backward(job.Attempts) {
		if attempt.EndedAt != nil {
			return attempt, attempt.Outcome == batch.OutcomeLost
		}
	}
	return batch.Attempt{}, false
}

func (s *session) findCause(status batch.Batch, job batch.Job) (why string, parent int64, err error) {
	if job.State == batch.Cancelled {
		return s.whyCancelled(status, job)
	}
	if waiting := job.WaitingFor; waiting != nil {
		if len(waiting.ParentIDs) > 0 {
			parent = waiting.ParentIDs[0]
		}
		return waiting.Detail, parent, nil
	}
	if len(job.Attempts) == 0 {
		return "it has had no attempt", 0, nil
	}
	latest := job.Attempts[len(job.Attempts)-1]
	if job.State.Ended() {
		return describeOutcome(latest), 0, nil
	}
	return fmt.Sprintf("attempt %d began at %s", latest.Number, formatTime(&latest.StartedAt)), 0, nil
}

// whyCancelled looks for a cancel of the job itself, then for a parent that failed, and then for a
// cancel of the batch or of a parent.
func (s *session) whyCancelled(status batch.Batch, job batch.Job) (why string, parent int64, err error) {
	var jobCancel, batchCancel string
	for entry, err := range s.client.Trail(s.ctx, status.ID) {
		if err != nil {
			return "", 0, err
		}
		switch {
		case entry.Action == batch.ActRerun:
			jobCancel, batchCancel = "", ""
		case entry.Action == batch.ActCancelJob && entry.JobIDs == fmt.Sprint(job.JobID):
			jobCancel = "it was cancelled" + byWhom(entry)
		case entry.Action == batch.ActCancel:
			batchCancel = "its batch was cancelled" + byWhom(entry)
		}
	}
	if jobCancel != "" {
		return jobCancel, 0, nil
	}
	// A parent that was cancelled with the whole batch is no cause of its own.
	states := []batch.JobState{batch.Failed, batch.Errored}
	if batchCancel == "" {
		states = append(states, batch.Cancelled)
	}
	parent, err = s.firstParent(job, states)
	if err != nil {
		return "", 0, err
	}
	if parent != 0 {
		return fmt.Sprintf("its parent %d did not succeed", parent), parent, nil
	}
	return cmp.Or(batchCancel, "its job group was cancelled, or a service beside it failed"), 0, nil
}

// byWhom returns a text such as " by ann: wrong input", or "" if the entry has neither user nor reason.
func byWhom(e batch.TrailEntry) (text string) {
	if e.User != "" {
		text = " by " + e.User
	}
	if reason := describeReason(e); reason != "" {
		text += ": " + reason
	}
	return text
}

// firstParent returns the lowest of a job's parents that is in one of the states, or 0.
func (s *session) firstParent(job batch.Job, states []batch.JobState) (int64, error) {
	// Each page starts at a parent, so a long array that lies between two is not listed.
	for parents := idset.Set(job.ParentRanges); len(parents) > 0; {
		query := batch.JobQuery{States: states, Page: batch.Page{After: parents[0].First - 1, Limit: largestPage}}
		var listed, lastListed int64
		for other, err := range s.client.Jobs(s.ctx, job.BatchID, query) {
			if err != nil {
				return 0, err
			}
			if parents.Contains(other.JobID) {
				return other.JobID, nil
			}
			listed++
			if listed == largestPage {
				lastListed = other.JobID
				break
			}
		}
		if lastListed == 0 {
			break
		}
		parents = parents.Within(batch.IDRange{First: lastListed + 1, Last: batch.MaxJobID})
	}
	return 0, nil
}
