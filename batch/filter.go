package batch

import "time"

// Filter selects the batches or jobs that meet all its terms.
type Filter []Term

// Term holds if any of its conditions does, or with Not if none does.
type Term struct {
	Any []Condition
	Not bool
}

// Condition compares one field with a value. It does not hold where the field has no value.
type Condition struct {
	Field Field
	Op    Op
	// Key names the attribute, for FieldAttribute.
	Key string
	// Text must be UTF-8, and Number finite. The field says which of them counts.
	Text   string
	Number float64
}

// Field is something that a batch or a job can be selected by.
type Field int

// Times and durations are numbers of milliseconds.
const (
	FieldID Field = iota
	// FieldStart is when a batch was created, or when any attempt of a job began.
	FieldStart
	FieldEnd
	FieldDuration
	FieldCost
	FieldAttribute
	// FieldLabel is any attribute's key or value. It takes OpEqual and OpContains.
	FieldLabel

	// These are for batches. The last four are numbers: three counts of jobs, and 0 or 1.
	FieldUser
	FieldProject
	FieldNUnended
	FieldNFailed
	FieldNUnsuccessful
	FieldCancelRequested

	// These are for jobs. FieldState takes OpEqual and a JobState.
	FieldState
	FieldPool
	FieldExitCode
	FieldNAttempts
)

// Op is a comparison.
type Op int

// OpContains and OpLacks are for text, and the four of order for numbers.
const (
	OpEqual Op = iota
	OpNotEqual
	OpLess
	OpAtMost
	OpGreater
	OpAtLeast
	OpContains
	OpLacks
	OpExists
)

// JobFilter selects committed jobs of a batch, in order of id.
type JobFilter struct {
	Page
	Filter Filter
	// GroupID is the job group that holds them, or with Recursive one above that too. 0 is the batch.
	GroupID   int64
	Recursive bool
}

// JobRecord is a job with what its attempts came to. The ExitCode of a job that is Failed for
// another reason than its command's code is 1.
type JobRecord struct {
	JobSummary
	// StartedAt and EndedAt are of the last attempt, once the job has ended.
	StartedAt, EndedAt *time.Time
	// Cost and McpuMillis are of all the attempts that have ended.
	Cost       float64
	McpuMillis int64
}
