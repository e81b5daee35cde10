// Package executor is the contract between the driver and what runs its attempts.
package executor

import (
	"context"
	"errors"
	"io"
	"iter"

	"example.com/sheaf/batch"
)

// Executor runs attempts. It is safe for concurrent use.
type Executor interface {
	Info() Info
	// Run runs an attempt to its end: input files, the command, output files. When it returns, no
	// process and no scratch file of the attempt is left, and it writes no more to the log.
	//
	// If ctx ends first, Run stops the attempt: with a grace period, which Attempt.Abort cuts
	// short. The outcome is then OutcomeCancelled, unless the attempt had already ended.
	Run(ctx context.Context, a Attempt) batch.Result
}

// Info describes an executor. It does not change.
type Info struct {
	// ID stays the same across a restart, and no two live executors have the same. An executor
	// has made sure that nothing is left running under its ID.
	ID string
	// Mcpu and MemoryBytes are what the driver may fill.
	Mcpu, MemoryBytes int64
	// MostAttempts bounds the attempts at one time, however small they are. 0 is no bound.
	MostAttempts int64
	Caveats      batch.Caveats
}

// Attempt is one run of a job.
type Attempt struct {
	BatchID, JobID int64
	Number         int
	User, Project  string
	// Admin is true if the batch's owner is an administrator.
	Admin bool
	// Spec is the job's own: for an array element, its expansion. It must not be changed.
	Spec    *batch.Spec
	Granted batch.Granted

	// Log takes the command's output and errors, merged, from one goroutine at a time. It never
	// fails, and drops what is past its cap.
	Log   io.Writer
	Files Files
	// Abort closes when attempts must be gone at once, because another server is about to retry them.
	Abort <-chan struct{}
}

// ErrNoFile means that a batch has no file at a path.
var ErrNoFile = errors.New("no such file")

// File describes one of a batch's files.
type File struct {
	Path       string
	Executable bool
}

// Files is a batch's own folder, batch://. Paths are relative, with slashes, and clean. Its
// methods wait out a passing fault of the store or the database, so an error is final.
type Files interface {
	// Open returns ErrNoFile if there is no file at the path, though it may be a folder.
	Open(ctx context.Context, path string) (io.ReadCloser, File, error)
	// List yields the files at any depth under a folder, with their whole paths.
	List(ctx context.Context, folder string) iter.Seq2[File, error]
	// Put writes or replaces a file, all or nothing.
	Put(ctx context.Context, file File, content io.Reader) error
}
