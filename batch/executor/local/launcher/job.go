//go:build linux || darwin

package launcher

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// ViewPath is where bubblewrap must build the jobs' view. It is the root folder of each job, and what lies around
	// it is out of their reach.
	ViewPath = "/sheaf-root"
	// Nobody is the id of the user, and of the group, as which a server that is root runs confined jobs. Root, even
	// with no capabilities, owns files such as /etc/shadow.
	Nobody = 65534
	// FirstFreeFD is the first of bubblewrap's descriptors after those that the launcher inherits.
	FirstFreeFD = 5
)

// Isolation is what each of a launcher's jobs gets for itself, besides a mount namespace.
type Isolation struct {
	// Confined gives it process ids, IPC objects, a host name, /tmp, /dev/shm and terminals, and takes away all
	// privileges and the kernel's keyrings.
	Confined bool
	// NoNetwork gives it a network that has only loopback.
	NoNetwork bool
	// None is for a launcher that has no view and no capabilities. Its jobs get not even a mount namespace, and their
	// commands must build their own sandboxes.
	None bool
}

// Command says what to start. Its environment holds no NUL.
type Command struct {
	Argv, Env []string
	// Dir is the working directory, in the view.
	Dir string
	// Binds are the job's own folders.
	Binds []Bind
	// Output becomes both stdout and stderr.
	Output *os.File
	// Files become descriptors 3 and up. There may be three.
	Files []*os.File
	// CgroupTasks are the "tasks" files of the job's cgroups on v1, and CgroupDir is its cgroup on v2, or nil.
	CgroupTasks []*os.File
	CgroupDir   *os.File
	// MaxProcesses is the job's RLIMIT_NPROC, unless it is 0.
	MaxProcesses int64
}

// Bind shows a folder that is outside the view, by the path that it has for the launcher, at a folder in the view.
type Bind struct{ Source, At string }

// Job is the server's side of an init that has been given a command.
type Job struct {
	// PID is the init's. The init is a child of the server, and the leader of a session and a process group. Only
	// a confined command starts in those. The init ends by itself when the job has no process left.
	PID    int
	socket *os.File
	// purposes says, for each step of the program, what it is for.
	purposes []string
}

// End is how a command ended. If it has neither Status nor Signal nor Err, the init was killed before it could tell.
type End struct {
	Status *syscall.WaitStatus
	// Signal is one that came from outside the job, and on which the init ended.
	Signal syscall.Signal
	// Err is why the command did not start. It is an *ExecError if the job's sandbox was ready.
	Err error
	// Alone is true if the init is known to be the job's last process.
	Alone bool
}

// ExecError is the failure of execve(2) for the command.
type ExecError struct{ syscall.Errno }

func (e *ExecError) Unwrap() error { return e.Errno }

// report is a message from an init, or from its child before the exec.
type report struct {
	kind reportKind
	// value is an errno, a wait status or a signal, as kind has it.
	value uintptr
	// step is the index of the step that failed.
	step  uintptr
	alone bool
}

type reportKind uintptr

const (
	unshareFailed reportKind = iota
	stepFailed
	forkFailed
	execFailed
	commandEnded
	initSignalled
)

// Await waits until the command or the init has ended.
func (j *Job) Await() (end End) {
	for end.Status == nil {
		var r report
		if _, err := io.ReadFull(j.socket, bytesOf(&r)); err != nil {
			return end
		}
		end.Alone = r.alone
		switch r.kind {
		case unshareFailed:
			end.Err = fmt.Errorf("making the job's namespaces: %w", syscall.Errno(r.value))
		case stepFailed:
			end.Err = fmt.Errorf("%s: %w", j.purposes[r.step], syscall.Errno(r.value))
		case forkFailed:
			end.Err = fmt.Errorf("starting the command: %w", syscall.Errno(r.value))
		case execFailed:
			end.Err = &ExecError{syscall.Errno(r.value)}
		case commandEnded:
			end.Status = new(syscall.WaitStatus(r.value))
		case initSignalled:
			end.Signal = syscall.Signal(r.value)
			return end
		}
	}
	return end
}

// HasReported is true if there is a report that Await has yet to read.
func (j *Job) HasReported() (waiting bool) {
	raw, err := j.socket.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) { // It fails only after Close.
		n, _, _ := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
		waiting = n > 0
	})
	return waiting
}

// ExcuseSignal makes the init outlast the next signal from outside the job. The command must have started.
func (j *Job) ExcuseSignal() {
	_, _ = j.socket.Write([]byte{0}) // It fails only if the init has ended.
}

// Close ends an init that has no command yet. It leaves one that has as it is.
func (j *Job) Close() { j.socket.Close() }

// bytesOf returns a value's own memory. Both ends of each socket run the same program, so they agree on its layout.
func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}
