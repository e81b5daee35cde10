package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/units"
)

func (a *app) statusCommand() *cobra.Command {
	return a.targeted("status BATCH [JOB]", "Show a batch or one of its jobs", func(s *session, t target) error {
		if t.job != 0 {
			job, err := s.client.Job(s.ctx, t.batch, t.job)
			return s.result(job, err, func() { s.showJob(job) })
		}
		status, err := s.client.Batch(s.ctx, t.batch)
		return s.result(status, err, func() { s.showBatch(status) })
	})
}

// result is print for what a call returned.
func (s *session) result(value any, err error, forPeople func()) error {
	if err != nil {
		return err
	}
	return s.print(value, forPeople)
}

// unlessZero is for a field that is not worth a line when it is zero.
func unlessZero[T comparable](value T) any {
	if value == *new(T) {
		return ""
	}
	return value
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
	t.field("Created", when(&b.CreatedAt))
	t.field("Ended", when(b.EndedAt))
	if b.Cost > 0 {
		t.field("Cost", fmt.Sprintf("%.4f", b.Cost))
	}
	t.flush()

	const latest = 10
	s.printf("")
	t = s.newTable("TIME", "ACTION", "USER", "JOBS", "REASON")
	for _, e := range b.Trail[max(0, len(b.Trail)-latest):] {
		t.row(when(&e.Time), e.Action, e.User, shorten(e.JobIDs), explainAct(e))
	}
	t.flush()
}

func explainAct(e batch.TrailEntry) string {
	if e.Reason != "" && e.Detail != "" {
		return e.Reason + " (" + e.Detail + ")"
	}
	return cmp.Or(e.Reason, e.Detail)
}

func (s *session) showJob(job batch.Job) {
	var spec struct{ Command json.RawMessage }
	var script string
	if json.Unmarshal(job.Spec, &spec) == nil && json.Unmarshal(spec.Command, &script) != nil {
		script = string(spec.Command)
	}
	g := job.Granted
	size := fmt.Sprintf("cpu %s, memory %s", units.FormatCores(g.CoresMcpu), units.FormatBytes(g.MemoryBytes))
	if g.StorageBytes > 0 {
		size += ", storage " + units.FormatBytes(g.StorageBytes)
	}
	if g.GPU > 0 {
		size += fmt.Sprintf(", gpu %d", g.GPU)
	}
	t := s.newTable()
	t.field("Job", fmt.Sprintf("%d of batch %d", job.JobID, job.BatchID))
	t.field("Name", job.Name)
	t.field("State", job.State)
	if job.WaitingFor != nil {
		t.field("Waiting", job.WaitingFor.Detail)
	}
	t.field("Command", script)
	t.field("Image", g.Image)
	if n := len(job.Attempts); n > 0 {
		t.field("Digest", job.Attempts[n-1].ImageDigest)
	}
	t.field("Granted", size+", pool "+g.Pool)
	t.field("Instances", unlessZero(g.Instances))
	t.field("Parents", shorten(describeIDs(job.ParentIDs)))
	t.field("Attributes", describeAttributes(job.Attributes))
	t.field("Priority", unlessZero(job.Priority))
	t.field("Version", job.Version)
	for _, note := range job.Notes {
		t.field("Note", note)
	}
	t.field("Kept files", s.describeKeptFiles(job))
	t.flush()
	if len(job.Attempts) == 0 {
		return
	}
	s.printf("")
	t = s.newTable("ATTEMPT", "STATE", "STARTED", "TOOK", "CPU_TIME", "PEAK_MEMORY", "MEMORY_LIMIT", "OUTCOME")
	for _, attempt := range job.Attempts {
		var took any = ""
		if attempt.EndedAt != nil {
			took = attempt.EndedAt.Sub(attempt.StartedAt).Round(time.Millisecond)
		}
		t.row(attempt.Number, attempt.State, when(&attempt.StartedAt), took,
			describeCPUTime(attempt), describePeak(attempt), units.FormatBytes(attempt.MemoryBytes), describeOutcome(attempt))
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
	if !strings.HasSuffix(units.FormatBytes(attempt.MemoryBytes), "i") {
		return roughBytes(*attempt.PeakMemoryBytes)
	}
	size, units := float64(*attempt.PeakMemoryBytes)/1024, "KMGTPE"
	for ; size >= 999.5; units = units[1:] {
		size /= 1024
	}
	return fmt.Sprintf("%.3g%ci", size, units[0])
}

// describeIDs is such as "1-3,7".
func describeIDs(ids []int64) string { return setOf(ids).String() }

func setOf(ids []int64) (set idset.Set) {
	for _, id := range slices.Sorted(slices.Values(ids)) {
		set = set.Append(batch.IDRange{First: id, Last: id})
	}
	return set
}

func (a *app) capacityCommand() *cobra.Command {
	return a.define("capacity", "Show how many workers the queue needs in each pool", func(s *session, _ []string) error {
		plan, err := s.client.Capacity(s.ctx)
		return s.result(plan, err, func() {
			t := s.newTable("POOL", "READY", "RUNNING", "NEEDED", "WORKERS", "MIN", "MAX", "NOTES")
			for _, p := range plan.Pools {
				t.row(p.Pool, p.NReady, p.NRunning, p.Needed, p.Workers, p.MinWorkers, p.MaxWorkers, strings.Join(p.Notes, "; "))
			}
			t.flush()
			if plan.PlannedAt == nil {
				s.printf("\nNo server that runs jobs has made a plan yet.")
			} else {
				s.printf("\nPlanned at %s.", when(plan.PlannedAt))
			}
		})
	})
}
