package hailapi

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/query"
)

// Hail runs a job as up to three containers. Sheaf records an attempt as a whole, so the steps are
// worked out from how it ended, and all its time is the main step's.
const (
	stepInput  = "input"
	stepMain   = "main"
	stepOutput = "output"
)

func stepsOf(spec *batch.Spec) (steps []string) {
	if len(spec.InputFiles) > 0 {
		steps = append(steps, stepInput)
	}
	steps = append(steps, stepMain)
	if len(spec.OutputFiles) > 0 {
		steps = append(steps, stepOutput)
	}
	return steps
}

// failedCopy returns the copy step that failed, or "".
func failedCopy(a batch.Attempt, spec *batch.Spec) string {
	switch {
	case a.Outcome != batch.OutcomeCopyFailed:
		return ""
	case a.ExitCode == nil && len(spec.InputFiles) > 0:
		return stepInput
	}
	return stepOutput
}

type phase struct {
	Start    int64  `json:"start_time"`
	Finish   *int64 `json:"finish_time,omitempty"`
	Duration *int64 `json:"duration,omitempty"`
}

func epochMillis(t *time.Time) *int64 {
	if t == nil {
		return nil
	}
	return new(t.UnixMilli())
}

// timing has the phase under today's name, and under the older one that the client still sums.
func timing(start time.Time, end *time.Time) map[string]phase {
	p := phase{start.UnixMilli(), epochMillis(end), millisBetween(&start, end)}
	return map[string]phase{"running": p, "runtime": p}
}

type container struct {
	State       string    `json:"state"`
	StartedAt   timestamp `json:"started_at"`
	FinishedAt  timestamp `json:"finished_at"`
	ExitCode    *int      `json:"exit_code"`
	OutOfMemory bool      `json:"out_of_memory"`
}

type stepStatus struct {
	Name       string           `json:"name"`
	State      string           `json:"state"`
	Timing     map[string]phase `json:"timing"`
	Error      string           `json:"error,omitempty"`
	ShortError string           `json:"short_error,omitempty"`
	Container  *container       `json:"container_status,omitempty"`
}

var stateWords = map[batch.JobState]string{
	batch.Running: "running", batch.Success: "succeeded", batch.Failed: "failed", batch.Errored: "error", batch.Cancelled: "cancelled",
}

func exitedStep(name string, start time.Time, end *time.Time, code int) stepStatus {
	state := lifecycle.Result{Outcome: batch.OutcomeExited, ExitCode: &code}.State()
	return stepStatus{Name: name, State: stateWords[state], Timing: timing(start, end),
		Container: &container{State: "finished", StartedAt: timestamp(start), FinishedAt: stamp(end), ExitCode: &code}}
}

func mainStep(a batch.Attempt) stepStatus {
	step := exitedStep(stepMain, a.StartedAt, a.EndedAt, *cmp.Or(a.ExitCode, new(0)))
	switch a.Outcome {
	case batch.OutcomeCopyFailed:
		return step
	case batch.OutcomeExited, batch.OutcomeOutOfMemory:
		step.Container.ExitCode = exitCodeOf(a)
		if a.Outcome == batch.OutcomeOutOfMemory {
			step.Container.OutOfMemory, step.ShortError = true, "out of memory"
		}
	case "":
		step.Container.State, step.Container.ExitCode = "running", nil
	case batch.OutcomeTimedOut:
		step.Error, step.ShortError, step.Container.ExitCode = "ContainerTimeoutError: "+a.Message, "timed out", nil
	case batch.OutcomeCancelled:
		step.Container.ExitCode = nil
	default:
		step.Error, step.Container = cmp.Or(a.Message, string(a.Outcome)), nil
	}
	step.State = stateWords[a.State]
	return step
}

// exitCodeOf agrees with query.JobRecord, and with what the client computes from the steps.
func exitCodeOf(a batch.Attempt) *int {
	switch {
	case a.State == batch.Success:
		return new(0)
	case a.State != batch.Failed:
		return nil
	case a.ExitCode == nil || *a.ExitCode == 0:
		return new(1)
	}
	return a.ExitCode
}

func stepStatuses(a batch.Attempt, spec *batch.Spec) map[string]stepStatus {
	failed, steps := failedCopy(a, spec), map[string]stepStatus{}
	copiesOutput := a.State == batch.Success || a.State == batch.Failed && spec.AlwaysCopyOutput
	for _, name := range stepsOf(spec) {
		moment := &a.StartedAt
		if name == stepOutput {
			moment = cmp.Or(a.EndedAt, moment)
		}
		switch {
		case name == failed:
			steps[name] = exitedStep(name, *moment, moment, 1)
		case failed == stepInput || name == stepOutput && !copiesOutput:
			steps[name] = stepStatus{Name: name, State: "pending", Timing: map[string]phase{}}
		case name == stepMain:
			steps[name] = mainStep(a)
		default:
			steps[name] = exitedStep(name, *moment, moment, 0)
		}
	}
	return steps
}

// workerStatus is a job's `status`. It is nil while the job waits, also for another attempt.
func (c Config) workerStatus(user string, job batch.Job, spec *batch.Spec) object {
	if len(job.Attempts) == 0 || job.State == batch.Pending || job.State == batch.Ready {
		return nil
	}
	a := job.Attempts[len(job.Attempts)-1]
	if a.State != job.State {
		return nil // it was cancelled while it waited
	}
	status := object{
		"version": 5, "format_version": 7, "worker": c.Worker, "region": c.regionFor(regionsOf(spec)), "user": user,
		"batch_id": job.BatchID, "job_id": job.JobID, "job_group_id": job.GroupID, "attempt_id": strconv.Itoa(a.Number),
		"state": stateWords[a.State], "start_time": a.StartedAt.UnixMilli(), "end_time": epochMillis(a.EndedAt),
		"resources": []object{{"name": "compute", "quantity": a.CoresMcpu}},
		"timing":    timing(a.StartedAt, a.EndedAt), "container_statuses": stepStatuses(a, spec),
	}
	if a.Outcome == batch.OutcomeLost || a.Outcome == batch.OutcomeError {
		status["error"] = cmp.Or(a.Message, string(a.Outcome))
	}
	return status
}

// recordOf computes from one job's attempts what a listing has the database compute.
func recordOf(job batch.Job) query.JobRecord {
	r := query.JobRecord{JobSummary: job.JobSummary}
	r.ExitCode = nil
	for _, a := range job.Attempts {
		if millis := millisBetween(&a.StartedAt, a.EndedAt); millis != nil {
			r.Cost, r.McpuMillis = r.Cost+a.Cost, r.McpuMillis+a.CoresMcpu**millis
		}
		if job.State.Ended() {
			r.StartedAt, r.EndedAt, r.ExitCode = &a.StartedAt, a.EndedAt, nil
			if a.State == job.State {
				r.ExitCode = exitCodeOf(a)
			}
		}
	}
	return r
}

var reasons = map[batch.Outcome]string{
	batch.OutcomeCancelled: "cancelled", batch.OutcomeLost: "preempted", batch.OutcomeError: "error", batch.OutcomeTimedOut: "error",
}

func (c Config) hailAttempt(job batch.Job, a batch.Attempt) object {
	shown := object{
		"batch_id": job.BatchID, "job_id": job.JobID, "attempt_id": strconv.Itoa(a.Number), "instance_name": c.Worker,
		"reason": nil, "rollup_time": epochMillis(cmp.Or(a.EndedAt, &a.StartedAt)),
		"start_time": timestamp(a.StartedAt), "start_time_ms": a.StartedAt.UnixMilli(),
	}
	if millis := millisBetween(&a.StartedAt, a.EndedAt); millis != nil {
		shown["reason"], shown["duration"], shown["duration_ms"] = cmp.Or(reasons[a.Outcome], "completed"), inWords(millis), millis
		shown["end_time"], shown["end_time_ms"] = stamp(a.EndedAt), a.EndedAt.UnixMilli()
	}
	return shown
}

var usageColumns = []string{
	"time_msecs", "memory_in_bytes", "cpu_usage", "non_io_storage_in_bytes", "io_storage_in_bytes",
	"network_bandwidth_upload_in_bytes_per_second", "network_bandwidth_download_in_bytes_per_second",
}

// usageTable has one row once the attempt has ended: its peak memory, and the mean of the cores that it used.
func usageTable(a batch.Attempt) object {
	table := object{"columns": usageColumns, "index": []int{}, "data": [][]any{}}
	if millis := millisBetween(&a.StartedAt, a.EndedAt); millis != nil {
		var cores *float64
		if a.CPUMillis != nil {
			cores = new(float64(*a.CPUMillis) / float64(max(1, *millis)))
		}
		row := slices.Concat([]any{a.EndedAt.UnixMilli(), a.PeakMemoryBytes, cores}, make([]any, len(usageColumns)-3))
		table["index"], table["data"] = []int{0}, [][]any{row}
	}
	return table
}
