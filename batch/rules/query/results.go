package query

import (
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// JobRecord is a job with the totals of its attempts. If the job is Failed for another reason than
// its command's exit code, its ExitCode is 1.
type JobRecord struct {
	batch.JobSummary
	// StartedAt and EndedAt are those of the last attempt, once the job has ended.
	StartedAt, EndedAt *time.Time
	// Cost and McpuMillis are summed over the attempts that have ended.
	Cost       float64
	McpuMillis int64
}

// Failure is a job that failed or ended in an error, with the result of its last attempt. Name and
// Message may be cut short.
type Failure struct {
	JobID int64
	Name  string
	lifecycle.Result
}

// Relatives is the first few of a job's parents, and of its committed children.
type Relatives struct {
	Parents, Children []batch.JobSummary
	NChildren         int64
	// MoreChildren is true if the counting of NChildren stopped early.
	MoreChildren bool
}
