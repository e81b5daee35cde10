package batch

import "time"

// Attempt is one run of a job.
type Attempt struct {
	Number int      `json:"attempt"`
	State  JobState `json:"state"`
	// Outcome is empty while the attempt runs. Message explains it where an exit code does not.
	Outcome  Outcome `json:"outcome,omitempty"`
	Message  string  `json:"message,omitempty"`
	ExitCode *int    `json:"exit_code"`

	CoresMcpu   int64      `json:"cores_mcpu"`
	MemoryBytes int64      `json:"memory_bytes"`
	StartedAt   time.Time  `json:"started_at"`
	EndedAt     *time.Time `json:"ended_at"`
	Cost        float64    `json:"cost"`
	// ImageDigest names the image that the command ran in. It is empty until the attempt has ended, and if there was none.
	ImageDigest string `json:"image_digest,omitempty"`
	Usage
}

// Usage is what an attempt's command was measured to use. A field is nil if the executor cannot tell.
type Usage struct {
	PeakMemoryBytes *int64 `json:"peak_memory_bytes,omitempty"`
	CPUMillis       *int64 `json:"cpu_ms,omitempty"`
}

// Outcome is why an attempt ended.
type Outcome string

// The outcomes.
const (
	// OutcomeExited means that the command ended by itself, well or not.
	OutcomeExited      Outcome = "exited"
	OutcomeOutOfMemory Outcome = "out_of_memory"
	// OutcomeCopyFailed means that an input or output file could not be copied.
	OutcomeCopyFailed Outcome = "copy_failed"
	OutcomeTimedOut   Outcome = "timed_out"
	OutcomeCancelled  Outcome = "cancelled"
	// OutcomeLost means that the worker, or the server that watched it, went away.
	OutcomeLost Outcome = "lost"
	// OutcomeError means that the platform could not run the job.
	OutcomeError Outcome = "error"
)

// Result is how an attempt ended.
type Result struct {
	Outcome Outcome
	// ExitCode is 128+n for a command that signal n killed, and nil if it did not end by itself.
	ExitCode *int
	Message  string
	Usage
	// OutputsCopied is true if the attempt has copied all the outputs that it was to. Those in batch://
	// then take the place of the job's earlier ones. Otherwise they are dropped.
	OutputsCopied bool
	// ImageDigest names the image that the command ran in, such as "sha256:...", or is "" if none is known.
	ImageDigest string
	// Caveats are this attempt's own, besides those that hold for all of its executor's.
	Caveats Caveats
}

// OutOfMemory is the result of an attempt of which the memory limit killed any process.
func OutOfMemory(limitBytes int64) Result {
	const killed = 137
	return Result{Outcome: OutcomeOutOfMemory, ExitCode: new(killed), Message: "the job passed its memory limit of " + FormatBytes(limitBytes)}
}

// State is the state of an attempt, and of a job that is not retried, with this result.
func (r Result) State() JobState {
	switch r.Outcome {
	case OutcomeExited:
		if r.ExitCode != nil && *r.ExitCode == 0 {
			return Success
		}
		return Failed
	case OutcomeOutOfMemory, OutcomeCopyFailed:
		return Failed
	case OutcomeCancelled:
		return Cancelled
	}
	return Errored
}

// Caveats are the parts of a spec that an executor does not honour. The bits are stored.
type Caveats int

// The caveats.
const (
	ImageNotUsed      Caveats = 1 << 0
	MemoryNotEnforced Caveats = 1 << 1
	NoSandbox         Caveats = 1 << 2
)

// Notes puts the caveats in words.
func (c Caveats) Notes() []string {
	notes := []string{}
	for bit, note := range []string{
		"no image was used: the command ran with the programs of the server's machine",
		"the memory limit is not enforced: the server cannot write cgroups",
		"there is no sandbox and no /io: bubblewrap does not work on the server's machine; use $SHEAF_IO",
	} {
		if c&(1<<bit) != 0 {
			notes = append(notes, note)
		}
	}
	return notes
}
