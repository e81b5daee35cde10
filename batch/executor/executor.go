// Package executor is the contract between the driver and what runs its attempts.
package executor

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// Executor runs attempts. It is safe for concurrent use.
type Executor interface {
	Info() Info
	// Run runs an attempt to its end: input files, the command, output files. When it returns, no
	// process of the attempt is left, and it writes no more to the log.
	//
	// If ctx ends first, Run stops the attempt: with a grace period, which Attempt.Abort cuts
	// short. The outcome is then OutcomeCancelled, unless the attempt had already ended.
	Run(ctx context.Context, a Attempt) lifecycle.Result
}

// Cluster is the further contract of an executor whose attempts outlive the server.
//
// Its Run takes up an attempt that has been started before, and writes its log from the beginning.
// When Attempt.Abort closes, which it does before ctx ends, Run returns at once and leaves the
// attempt running for the next leader; its result is dropped.
type Cluster interface {
	// Lead is called in a goroutine of its own whenever this server becomes the driver, and returns
	// when ctx ends. It removes what was left behind by attempts for which running returns false.
	// An attempt is recorded as running before Run is called, and never again once it has ended.
	// Run starts nothing unless running has just returned true, since Abort may close late.
	Lead(ctx context.Context, running func(context.Context, lifecycle.AttemptID) (bool, error))
	// Release says that an attempt's result and log are recorded. Until then the executor keeps
	// the evidence that it ran, so that a new leader does not run it again. It must not block.
	Release(lifecycle.AttemptID)
	// Workers is how many workers a pool has now, if that is known.
	Workers(pool string) (int64, bool)
}

// Info describes an executor. It does not change.
type Info struct {
	// ID is different for any two live executors. If it stays the same across a restart, the
	// executor has made sure that nothing is left running under it, or else has a Cluster.
	ID string
	// Mcpu and MemoryBytes are what the driver may fill. With a Cluster the pools decide that instead.
	Mcpu, MemoryBytes int64
	// GPUs is how many GPUs the driver may hand out at one time. It is not used with a Cluster.
	GPUs int
	// MostAttempts bounds the attempts at one time, however small they are. 0 is no bound.
	MostAttempts int64
	// MaxArguments bounds a job's arguments plus three times its variables, as a sandbox may. 0 is no bound.
	MaxArguments int
	Caveats      lifecycle.Caveats
	// Cluster is nil if attempts end with the server.
	Cluster Cluster
}

// Attempt is one run of a job, or of one instance of a service.
type Attempt struct {
	lifecycle.AttemptID
	User, Project string
	// Admin is true if the batch's owner is an administrator.
	Admin bool
	// Spec is the job's own: for an array element, its expansion. It must not be changed.
	Spec *batch.Spec
	// Granted is what this one process or pod gets.
	Granted batch.Granted
	// Env comes after the spec's.
	Env []batch.Var
	// Serving is set for an instance of a service.
	Serving *Serving

	// Log takes the command's output and errors, merged, from one goroutine at a time. It never
	// fails, and drops the middle of a log that is past its cap.
	Log   io.Writer
	Files Files
	// ContentOnly copies files by Hail's rules: no empty folder, link or modification time is stored,
	// and a link that cannot be followed is a failure.
	ContentOnly bool
	// Waiting, which may be nil, tells users why the command has not started yet, or with "" that
	// it now has. It writes to the database, so it is for waits that last.
	Waiting func(detail string)
	// Pulling, which may be nil, tells users which image the attempt waits for, or with "" that the
	// pull has ended. It writes to the database too.
	Pulling func(image string)
	// Abort closes when this server must let go of its attempts at once, because another takes over.
	Abort <-chan struct{}
}

// Serving is what an instance has beyond an ordinary attempt. The executor gives it a number for
// each of Spec.Service.Ports, in batch.PortVar, and probes it with Spec.Service.Ready while it runs.
type Serving struct {
	// Job is the service's own attempt, which spans all runs of its instances and never reaches Run.
	// What keeps an instance's addresses the same from run to run belongs to it, and is released with it.
	Job lifecycle.AttemptID
	// Previous is the last report of an earlier run of the instance, if any. Dependents were given
	// those addresses, so the executor keeps them.
	Previous Endpoint
	// InPlace asks for Previous.Host, if that can be had.
	InPlace bool
	// Report takes the endpoint once it is known, and whenever it changes. It does not block.
	Report func(Endpoint)
}

// Endpoint is where an instance can be reached, and whether it answers.
type Endpoint struct {
	// Addresses has a host:port for each port's name.
	Addresses map[string]string
	Host      string
	Ready     bool
}

// ErrNoFile means that a batch has no file at a path.
var ErrNoFile = errors.New("no such file")

// File describes one of a batch's files. It may also be a folder that a job left empty, or a link.
type File struct {
	Path       string
	Size       int64
	Executable bool
	// Modified is the modification time that the file had in the job that wrote it, or is zero.
	Modified time.Time
	IsFolder bool
	// Link is the text of a symbolic link.
	Link string
}

// IsRegular reports whether the file has content.
func (f File) IsRegular() bool { return !f.IsFolder && f.Link == "" }

// Files is a batch's own folder, batch://. Paths are relative, with slashes, and clean. Its
// methods wait out a passing fault of the store or the database, so an error is final. It is safe
// for concurrent use.
type Files interface {
	// Stat returns ErrNoFile if nothing is stored at the path itself, though files may be under it.
	Stat(ctx context.Context, path string) (File, error)
	// Open returns a regular file's content, or ErrNoFile.
	Open(ctx context.Context, path string) (io.ReadCloser, error)
	// List yields the files at any depth under a folder, with their whole paths.
	List(ctx context.Context, folder string) iter.Seq2[File, error]
	// Put adds one of the attempt's outputs, all or nothing. No job sees it unless the attempt ends
	// with Result.OutputsCopied. It fails if an unrelated job writes that path too.
	Put(ctx context.Context, file File, content io.Reader) error
	// Token lets another process reach the same files, through any server, while the attempt runs.
	Token() string
}
