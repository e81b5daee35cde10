package client

import (
	"context"
	"encoding/json"
	"iter"

	"example.com/sheaf/batch"
)

// Job is one spec of a Submission: a job or an array. It has either Spec or JSON, which may be
// reused once the iterator goes on.
type Job struct {
	Spec *batch.Spec
	JSON json.RawMessage
	// Origin, such as a file and a line, comes back in the job's faults.
	Origin string
}

// Specs returns the specs as a Submission's Jobs.
func Specs(specs ...batch.Spec) iter.Seq2[Job, error] {
	return func(yield func(Job, error) bool) {
		for i := range specs {
			if !yield(Job{Spec: &specs[i]}, nil) {
				return
			}
		}
	}
}

// Submission is jobs for a new batch, or for one that exists. Only Jobs is required.
type Submission struct {
	// Settings describes the new batch. With BatchID only its Reason is used.
	Settings batch.Settings
	// BatchID, if it is not 0, is the batch that gets the jobs.
	BatchID int64
	// Jobs is read once, to its end, before anything is sent. An error from it ends the submission.
	Jobs iter.Seq2[Job, error]
	// Key makes the submission safe to repeat from another process. With the same key and content, a
	// submission that was interrupted carries on, and one that ended does nothing.
	Key string
	// BeforeCommit is called when the jobs are staged and none can start, to upload their files.
	// It is not called if an earlier submission with the same Key has committed them.
	BeforeCommit func(ctx context.Context, batchID int64) error
	// Progress is called as jobs are read and sent, one call at a time.
	Progress func(Progress)

	// Parallel is how many bunches are in flight. The default is 4.
	Parallel int
	// BunchSpecs and BunchBytes bound a bunch of several specs. The defaults are 10,000 and 4 MiB.
	// The server's own limits bound it too, and a bunch that is still refused as too large is split.
	BunchSpecs, BunchBytes int
}

const (
	defaultParallel   = 4
	defaultBunchSpecs = 10_000
	defaultBunchBytes = 4 << 20
)

// Progress is how far a submission has come, in jobs. Total is 0 until all are read.
type Progress struct{ Read, Sent, Total int64 }

// Submitted is the result of a submission. Its jobs have the NJobs ids from StartJobID.
type Submitted struct {
	batch.Update
	// Names has the ids of each name, if the jobs went in one request without ids of their own.
	Names batch.Names `json:"names,omitzero"`
	// Replayed is true if an earlier submission with the same key had done it all.
	Replayed bool `json:"replayed"`
}
