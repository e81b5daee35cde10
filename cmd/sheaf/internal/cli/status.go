package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/units"
)

func (cs *commandSet) statusCommand() *cobra.Command {
	return cs.defineTargeted("status BATCH [JOB]", "Show a batch or one of its jobs", func(s *session, t target) error {
		if t.job != 0 {
			job, err := s.client.Job(s.ctx, t.batch, t.job)
			return s.result(job, err, func() { s.showJob(job) })
		}
		status, err := s.client.Batch(s.ctx, t.batch)
		return s.result(status, err, func() { s.showBatch(status) })
	})
}

func (s *session) showBatch(b batch.Batch) {
	state := string(b.State)
	if b.CancelRequested && !b.Complete {
		state += ", being cancelled"
	} else if b.Archived {
		state += ", archived"
	}
	t := s.newTable()
	t.field("Batch", b.ID)
	t.field("Name", b.Name)
	t.field("State", state)
	t.field("Jobs", describeCounts(b.Counts))
	t.field("Staged", unlessZero(b.Staged))
	t.field("Project", b.Project)
	t.field("User", b.User)
	t.field("Attributes", describeAttributes(b.Attributes))
	t.field("Priority", unlessZero(b.Priority))
	t.field("Max running", optional(b.MaxRunning))
	t.field("Created", formatTime(&b.CreatedAt))
	t.field("Ended", formatTime(b.EndedAt))
	if b.Cost > 0 {
		t.field("Cost", fmt.Sprintf("%.4f", b.Cost))
	}
	t.flush()
	s.printf("")
	s.showTrail(b.Trail)
}

func (s *session) showTrail(trail []batch.TrailEntry) {
	const shown = 10
	t := s.newTable("TIME", "ACTION", "USER", "JOBS", "REASON")
	for _, e := range trail[max(0, len(trail)-shown):] {
		t.row(formatTime(&e.Time), e.Action, e.User, shorten(e.JobIDs), describeReason(e))
	}
	t.flush()
}

func describeReason(e batch.TrailEntry) string {
	if e.Reason != "" && e.Detail != "" {
		return e.Reason + " (" + e.Detail + ")"
	}
	return cmp.Or(e.Reason, e.Detail)
}

func (s *session) showJob(job batch.Job) {
	t := s.newTable()
	t.field("Job", fmt.Sprintf("%d of batch %d", job.JobID, job.BatchID))
	t.field("Name", job.Name)
	t.field("State", job.State)
	if job.WaitingFor != nil {
		t.field("Waiting", job.WaitingFor.Detail)
	}
	t.field("Command", describeCommand(job))
	t.field("Image", job.Granted.Image)
	if n := len(job.Attempts); n > 0 {
		t.field("Digest", job.Attempts[n-1].ImageDigest)
	}
	t.field("Granted", describeGranted(job.Granted))
	t.field("Instances", unlessZero(job.Granted.Instances))
	t.field("Parents", shorten(idset.Set(job.ParentRanges).String()))
	t.field("Attributes", describeAttributes(job.Attributes))
	t.field("Priority", unlessZero(job.Priority))
	t.field("Version", job.Version)
	for _, note := range job.Notes {
		t.field("Note", note)
	}
	t.field("Kept files", s.describeKeptFiles(job))
	t.flush()
	if len(job.Attempts) > 0 {
		s.printf("")
		s.showAttempts(job.Attempts)
	}
}

// describeCommand returns a script as it is, and a list of arguments as JSON.
func describeCommand(job batch.Job) string {
	command := parseObject(job.Spec)["command"]
	var script string
	if err := json.Unmarshal(command, &script); err != nil {
		return string(command)
	}
	return script
}

func describeGranted(g batch.Granted) string {
	text := fmt.Sprintf("cpu %s, memory %s", units.FormatCores(g.CoresMcpu), units.FormatBytes(g.MemoryBytes))
	if g.StorageBytes > 0 {
		text += ", storage " + units.FormatBytes(g.StorageBytes)
	}
	if g.GPU > 0 {
		text += fmt.Sprintf(", gpu %d", g.GPU)
	}
	return text + ", pool " + g.Pool
}

func (s *session) showAttempts(attempts []batch.Attempt) {
	t := s.newTable("ATTEMPT", "STATE", "STARTED", "TOOK", "CPU_TIME", "PEAK_MEMORY", "MEMORY_LIMIT", "OUTCOME")
	for _, attempt := range attempts {
		var took string
		if attempt.EndedAt != nil {
			took = attempt.EndedAt.Sub(attempt.StartedAt).Round(time.Millisecond).String()
		}
		t.row(attempt.Number, attempt.State, formatTime(&attempt.StartedAt), took, describeCPUTime(attempt),
			describePeak(attempt), units.FormatBytes(attempt.MemoryBytes), describeOutcome(attempt))
	}
	t.flush()
}

// describeCPUTime is "" if the time was not measured.
func describeCPUTime(attempt batch.Attempt) string {
	if attempt.CPUMillis == nil {
		return ""
	}
	return (time.Duration(*attempt.CPUMillis) * time.Millisecond).String()
}

// describePeak uses the limit's kind of unit, so that the two can be compared. It is "" if the peak
// was not measured.
func describePeak(attempt batch.Attempt) string {
	if attempt.PeakMemoryBytes == nil {
		return ""
	}
	if strings.HasSuffix(units.FormatBytes(attempt.MemoryBytes), "i") {
		return roundedBinaryBytes(*attempt.PeakMemoryBytes)
	}
	return roundedBytes(*attempt.PeakMemoryBytes)
}
