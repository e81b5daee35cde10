package hailapi

import (
	"cmp"
	"strconv"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/query"
)

// workerStatus is a job's `status`. It is nil while the job waits, even if it has had an attempt.
func (c Config) workerStatus(user string, job batch.Job, spec *batch.Spec) object {
	if len(job.Attempts) == 0 || job.State == batch.Pending || job.State == batch.Ready {
		return nil
	}
	attempt := job.Attempts[len(job.Attempts)-1]
	if attempt.State != job.State {
		return nil // it was cancelled while it waited
	}
	status := object{
		"version":            5,
		"format_version":     7,
		"worker":             c.Worker,
		"region":             c.regionFor(regionsOf(spec)),
		"user":               user,
		"batch_id":           job.BatchID,
		"job_id":             job.JobID,
		"job_group_id":       job.GroupID,
		"attempt_id":         strconv.Itoa(attempt.Number),
		"state":              stateWords[attempt.State],
		"start_time":         attempt.StartedAt.UnixMilli(),
		"end_time":           epochMillis(attempt.EndedAt),
		"resources":          []object{{"name": "compute", "quantity": attempt.CoresMcpu}},
		"timing":             timing(attempt.StartedAt, attempt.EndedAt),
		"container_statuses": stepStatuses(attempt, spec),
	}
	if attempt.Outcome == batch.OutcomeLost || attempt.Outcome == batch.OutcomeError {
		status["error"] = cmp.Or(attempt.Message, string(attempt.Outcome))
	}
	return status
}

// recordOf computes from one job's attempts what the database computes for a list of jobs.
func recordOf(job batch.Job) query.JobRecord {
	record := query.JobRecord{JobSummary: job.JobSummary}
	record.ExitCode = nil
	for _, attempt := range job.Attempts {
		millis := millisBetween(&attempt.StartedAt, attempt.EndedAt)
		if millis != nil {
			record.Cost += attempt.Cost
			record.McpuMillis += attempt.CoresMcpu * *millis
		}
	}
	if !job.State.Ended() || len(job.Attempts) == 0 {
		return record
	}
	last := job.Attempts[len(job.Attempts)-1]
	record.StartedAt = &last.StartedAt
	record.EndedAt = last.EndedAt
	if last.State == job.State {
		record.ExitCode = exitCodeOf(last)
	}
	return record
}

// reasons are Hail's words for why an attempt ended. Any other outcome is "completed".
var reasons = map[batch.Outcome]string{
	batch.OutcomeCancelled: "cancelled",
	batch.OutcomeLost:      "preempted",
	batch.OutcomeError:     "error",
	batch.OutcomeTimedOut:  "error",
}

func (c Config) hailAttempt(job batch.Job, attempt batch.Attempt) object {
	shown := object{
		"batch_id":      job.BatchID,
		"job_id":        job.JobID,
		"attempt_id":    strconv.Itoa(attempt.Number),
		"instance_name": c.Worker,
		"reason":        nil,
		"rollup_time":   epochMillis(cmp.Or(attempt.EndedAt, &attempt.StartedAt)),
		"start_time":    timestamp(attempt.StartedAt),
		"start_time_ms": attempt.StartedAt.UnixMilli(),
	}
	millis := millisBetween(&attempt.StartedAt, attempt.EndedAt)
	if millis != nil {
		shown["reason"] = cmp.Or(reasons[attempt.Outcome], "completed")
		shown["duration"] = formatMillis(millis)
		shown["duration_ms"] = millis
		shown["end_time"] = optionalTimestamp(attempt.EndedAt)
		shown["end_time_ms"] = attempt.EndedAt.UnixMilli()
	}
	return shown
}

var usageColumns = []string{
	"time_msecs", "memory_in_bytes", "cpu_usage", "non_io_storage_in_bytes", "io_storage_in_bytes",
	"network_bandwidth_upload_in_bytes_per_second", "network_bandwidth_download_in_bytes_per_second",
}

// usageTable has one row once the attempt has ended, with its peak memory and the mean number of
// cores that it used.
func usageTable(attempt batch.Attempt) object {
	table := object{"columns": usageColumns, "index": []int{}, "data": [][]any{}}
	millis := millisBetween(&attempt.StartedAt, attempt.EndedAt)
	if millis != nil {
		var cores *float64
		if attempt.CPUMillis != nil {
			cores = new(float64(*attempt.CPUMillis) / float64(max(1, *millis)))
		}
		row := make([]any, len(usageColumns)) // the other columns are null
		copy(row, []any{attempt.EndedAt.UnixMilli(), attempt.PeakMemoryBytes, cores})
		table["index"] = []int{0}
		table["data"] = [][]any{row}
	}
	return table
}
