package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/jobfile"
	"example.com/sheaf/batch/rules/units"
)

func (s *session) printSubmitted(result client.Submitted, o *submitOptions, uploads []jobfile.Upload) error {
	// As in a batch's status, which --wait prints, "id" is the batch's.
	withID := struct {
		ID int64 `json:"id"`
		client.Submitted
	}{result.BatchID, result}
	return s.print(withID, func() {
		jobs := count(result.NJobs, "job")
		if o.batch != "" {
			ids := batch.IDRange{First: result.StartJobID, Last: result.StartJobID + result.NJobs - 1}
			jobs += fmt.Sprintf(" (%s)", ids)
		}
		switch {
		case o.quiet:
			s.printf("%d", result.BatchID)
		case result.Replayed:
			s.printf("Batch %d: %s submitted earlier with this key; nothing was added.", result.BatchID, jobs)
		case len(uploads) > 0:
			s.printf("Batch %d: %s submitted, %s uploaded.", result.BatchID, jobs, describeUploads(uploads))
		default:
			s.printf("Batch %d: %s submitted.", result.BatchID, jobs)
		}
	})
}

func (s *session) printDryRun(result batch.DryRun, src *source, uploads []jobfile.Upload) error {
	return s.print(result, func() {
		s.printf("Dry run: %s, %s, %d ready at once. Nothing was stored.",
			count(result.NJobs, "job"), count(result.NEdges, "edge"), result.NReady)
		if src.sheet != nil {
			s.printf("Sheet: %s of %s.", count(len(src.sheet.Lines), "row"), clean(src.sheet.Summary()))
		}
		if len(uploads) > 0 {
			s.printf("To upload: %s.", describeUploads(uploads))
		}
		s.printf("")
		t := s.newTable("JOBS", "POOL", "CPU", "MEMORY", "STORAGE", "GPU", "IDS")
		for _, size := range result.Sizes {
			t.row(size.NJobs, size.Pool, units.FormatCores(size.CoresMcpu), units.FormatBytes(size.MemoryBytes),
				units.FormatBytes(size.StorageBytes), size.GPU, firstIDs(size.JobIDs))
		}
		sum := result.Totals
		t.row("total", "", units.FormatCores(sum.CoresMcpu), roundedBytes(sum.MemoryBytes),
			roundedBytes(sum.StorageBytes), sum.GPU, "")
		t.flush()
		if result.Estimate != nil {
			s.printf("\nEstimate: %s\n%s", clean(describeEstimate(result.Estimate)), clean(result.Estimate.Basis))
		}
	})
}

func describeEstimate(e *batch.Estimate) string {
	var parts []string
	for _, pool := range slices.Sorted(maps.Keys(e.Workers)) {
		parts = append(parts, count(e.Workers[pool], "worker")+" in "+pool)
	}
	if e.Seconds != nil {
		parts = append(parts, "about "+describeSeconds(*e.Seconds))
	}
	if e.Cost != nil {
		parts = append(parts, fmt.Sprintf("a cost of %.2f", *e.Cost))
	}
	return strings.Join(parts, ", ")
}

// describeSeconds turns to years for what a long array can take on few cores, since a Duration holds only 292.
func describeSeconds(seconds float64) string {
	const year = 365 * 24 * time.Hour
	if years := seconds / year.Seconds(); years >= 2 {
		return fmt.Sprintf("%.0f years", years)
	}
	duration := time.Duration(seconds * float64(time.Second)).Round(time.Second)
	return max(duration, time.Second).String()
}
