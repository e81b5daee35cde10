//go:build linux || darwin

package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.com/sheaf/batch/executor/local/launcher"
	"example.com/sheaf/batch/executor/script"
)

// maxPipeBytes is the most that a pipe can hold, unless root enlarges it.
const maxPipeBytes = 1 << 20

// process is a job's command, or in a sandbox the init above it: the leader of a new session.
type process struct {
	argv, env []string
	scratch   *scratch
	gate      gate
	cgroup    *cgroup // or nil
	// sharesScratch is true for a probe, which runs in its instance's scratch. The scratch's mark then does not
	// tell the probe's processes from the instance's.
	sharesScratch bool

	// maxProcesses is the command's RLIMIT_NPROC, unless it is 0.
	maxProcesses int64

	// These are set only with a sandbox. end may be read once exited is closed.
	sandbox  *sandbox
	plan     *sandboxPlan
	init     *launcher.Job
	end      launcher.End
	wrapping wrapping
	// These are set only without a sandbox. program is the file to run.
	program  string
	watchdog *watchdog
	tmpLink  string

	// pid stays unreaped until finish returns, so neither it nor its group's id can be recycled.
	pid     int
	started time.Time
	// exited closes when the command has ended, or the init has.
	exited chan struct{}
	// output is our end of the pipe for the log, and drained closes when no more will be read from it.
	output  *os.File
	log     *jobLog
	drained chan struct{}
	// outputEnded, once drained is closed, is true if no process had the output open any more.
	outputEnded bool

	// catchesSIGTERM is true once one of the job's processes has been seen with a handler for it.
	catchesSIGTERM atomic.Bool
	// sandboxKilledBy is the signal that ended the init before the command had ended, or 0. finish sets it.
	sandboxKilledBy syscall.Signal

	// alone is true once it is known that the command has ended and left no process.
	alone bool
	// rusage is what the process and those that it waited for used. finish sets it.
	rusage unix.Rusage
}

func (p *process) isSandboxed() bool { return p.plan != nil }

// hasOwnPIDs is true if the init is that of a pid namespace, and so its end is the end of all the job's processes.
func (p *process) hasOwnPIDs() bool {
	return p.isSandboxed() && p.plan.isolation.Confined && !p.sandbox.wrapsJobs
}

func (p *process) close() {
	p.wrapping.close()
	if p.tmpLink != "" {
		os.Remove(p.tmpLink)
	}
}

func (p *process) start(ctx context.Context, stdin *os.File, log *jobLog) error {
	output, input, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	if p.scratch.forNobody { // Otherwise the job could not open /dev/stderr.
		if err := input.Chown(launcher.Nobody, launcher.Nobody); err != nil {
			return errors.Join(err, output.Close())
		}
	}
	p.started = time.Now()
	p.exited = make(chan struct{})
	if p.isSandboxed() {
		err = p.startSandboxed(ctx, input)
	} else {
		err = p.startPlain(stdin, input)
	}
	if err != nil {
		return errors.Join(err, output.Close())
	}
	p.output = output
	p.log = log
	p.drained = make(chan struct{})
	go p.copyOutput()
	p.pollForHandler(firstHandlerCheck)
	return nil
}

// startPlain starts the command with no sandbox, and with output as its stdout and stderr.
func (p *process) startPlain(stdin, output *os.File) error {
	attr := &syscall.ProcAttr{
		Dir:   p.gate.pathTo(p.scratch.dir),
		Env:   p.env,
		Files: []uintptr{stdin.Fd(), output.Fd(), output.Fd()},
	}
	forked := make(chan error, 1)
	go offMainThread(func() {
		err := p.fork(attr)
		forked <- err
		if err == nil {
			// The wait keeps this thread alive, since its end would send the parent-death signal.
			awaitExit(p.pid)
			close(p.exited)
		}
	})
	if err := <-forked; err != nil {
		return err
	}
	// The command has begun, so its very first children may escape this limit.
	limitProcesses(p.pid, p.maxProcesses)
	return nil
}

// startOffMainThread starts a command that must not be reaped as an orphan, as a child of the main thread would be.
func startOffMainThread(cmd *exec.Cmd) error {
	started := make(chan error)
	go offMainThread(func() { started <- cmd.Start() })
	return <-started
}

// offMainThread runs f locked to a thread other than the main one, whose cgroup is charged for all
// of the server's memory.
func offMainThread(f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if !onMainThread() {
		f()
		return
	}
	locked := make(chan struct{})
	go offMainThread(func() {
		close(locked)
		f()
	})
	<-locked
}

func (p *process) fork(attr *syscall.ProcAttr) (err error) {
	attr.Sys = sessionAttr()
	if p.cgroup != nil {
		leave, err := p.cgroup.joinOnFork(attr.Sys)
		if err != nil {
			return fmt.Errorf("entering the job's cgroup: %w", err)
		}
		defer leave()
	}
	p.pid, err = syscall.ForkExec(p.program, p.argv, attr)
	if errors.Is(err, syscall.ENOEXEC) {
		// This is a script with no #! line, which execvp would give to the shell too.
		argv := append([]string{script.PlainShell, p.program}, p.argv[1:]...)
		p.pid, err = syscall.ForkExec(script.PlainShell, argv, attr)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok && slices.Contains(programFaults, errno) {
		return &programError{p.argv[0], err}
	}
	if err != nil {
		return fmt.Errorf("starting %s: %w", p.program, forkError(err))
	}
	if p.watchdog != nil {
		p.watchdog.watchGroup(p.pid)
	}
	return nil
}

// forkError names the cause of a failure to start a program. The child first moves its descriptors above the highest
// in use, and dup2(2) calls one past the limit bad.
func forkError(err error) error {
	if errors.Is(err, syscall.EBADF) {
		return syscall.EMFILE
	}
	return err
}

// programFaults are the errors of exec that come from the program that the job names.
var programFaults = []syscall.Errno{
	syscall.ENOENT, syscall.EACCES, syscall.ENOTDIR, syscall.EISDIR, syscall.ELOOP, syscall.ENAMETOOLONG,
}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

func (p *process) copyOutput() {
	defer close(p.drained)
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	var err error
	for err == nil {
		var n int
		n, err = p.output.Read(buffer[:])
		p.log.write(buffer[:n])
	}
	p.outputEnded = errors.Is(err, io.EOF)
	raw, rawErr := p.output.SyscallConn()
	if !errors.Is(err, os.ErrDeadlineExceeded) || rawErr != nil {
		return
	}
	// The wait is over, but a slow log must not lose what is already in the pipe.
	_ = raw.Control(func(fd uintptr) {
		for left := maxPipeBytes; left > 0; {
			n, _ := syscall.Read(int(fd), buffer[:])
			p.outputEnded = n == 0
			if n <= 0 {
				return
			}
			p.log.write(buffer[:n])
			left -= n
		}
	})
}

func ignoringEINTR(call func() error) error {
	for {
		if err := call(); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}
