//go:build linux || darwin

package local

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.com/sheaf/batch/executor/local/droproot"
	"example.com/sheaf/batch/executor/script"
)

// maxPipeBytes is the most that a pipe can hold, unless root enlarges it.
const maxPipeBytes = 1 << 20

// process is a job's command, or the bubblewrap around it: the leader of a new session.
type process struct {
	// command is the job's own arguments, and argv those of the program that is started for it.
	command   []string
	program   string
	argv, env []string
	files     []*os.File // descriptors 3 and up
	scratch   *scratch
	cgroup    *cgroup // or nil
	// guest is true if scratch is another process's, so that its mark does not tell what is ours.
	guest bool

	// status is where bubblewrap reports; nil without a sandbox.
	status *os.File
	// hasOwnPIDs is true if the sandbox has a pid namespace, whose end is the end of all its processes.
	hasOwnPIDs bool
	// These are set only without a sandbox.
	watchdog *watchdog
	tmpLink  string

	// pid stays unreaped until finish returns, so neither it nor its group's id can be recycled.
	pid     int
	started time.Time
	exited  chan struct{}
	output  *os.File
	drained chan struct{}
	// outputEnded, once drained is closed, is true if no process had the output open any more.
	outputEnded bool

	// alone is true once it is known that the command has ended and left no process.
	alone bool
	// finish sets these, for the process itself and for the child that bubblewrap did not wait for.
	rusage, initRusage unix.Rusage
}

// pass hands a file to the child, and returns its number there.
func (p *process) pass(file *os.File) string {
	p.files = append(p.files, file)
	return fmt.Sprint(2 + len(p.files))
}

func (p *process) close() {
	if p.status != nil {
		forgetSandbox(p.status)
	}
	for _, file := range p.files {
		file.Close()
	}
	if p.tmpLink != "" {
		os.Remove(p.tmpLink)
	}
}

func (p *process) start(stdin *os.File, log *jobLog) error {
	output, input, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	if p.scratch.forNobody { // or the job could not open /dev/stderr
		if err := input.Chown(droproot.Nobody, droproot.Nobody); err != nil {
			return errors.Join(err, output.Close())
		}
	}
	attr := &syscall.ProcAttr{Dir: p.scratch.dir, Env: p.env, Files: []uintptr{stdin.Fd(), input.Fd(), input.Fd()}}
	for _, file := range p.files {
		attr.Files = append(attr.Files, file.Fd())
	}

	if p.status != nil {
		expectSandbox(p.status)
	}
	p.started, p.exited = time.Now(), make(chan struct{})
	forked := make(chan error, 1)
	go onSideThread(func() {
		err := p.fork(attr)
		forked <- err
		if err == nil {
			awaitExit(p.pid) // on this thread, whose end would send the parent-death signal
			close(p.exited)
		}
	})
	if err := <-forked; err != nil {
		return errors.Join(err, output.Close())
	}
	p.output, p.drained = output, make(chan struct{})
	go p.copyOutput(log)
	return nil
}

// onSideThread runs f locked to a thread other than the main one, whose cgroup is charged for all
// of the server's memory.
func onSideThread(f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if !onMainThread() {
		f()
		return
	}
	locked := make(chan struct{})
	go onSideThread(func() {
		close(locked)
		f()
	})
	<-locked
}

func (p *process) fork(attr *syscall.ProcAttr) (err error) {
	attr.Sys = sessionAttr()
	if p.cgroup != nil {
		leave, err := p.cgroup.admit(attr.Sys)
		if err != nil {
			return fmt.Errorf("entering the job's cgroup: %w", err)
		}
		defer leave()
	}
	p.pid, err = syscall.ForkExec(p.program, p.argv, attr)
	if errors.Is(err, syscall.ENOEXEC) && p.status == nil { // a script with no #! line, as execvp has it
		p.pid, err = syscall.ForkExec(script.PlainShell, append([]string{script.PlainShell, p.program}, p.argv[1:]...), attr)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok && p.status == nil && slices.Contains(programFaults, errno) {
		return &programError{p.argv[0], err}
	} else if err != nil {
		return fmt.Errorf("starting %s: %w", p.program, err)
	}
	if p.watchdog != nil {
		p.watchdog.tell(watchGroup, p.pid)
	}
	return nil
}

var programFaults = []syscall.Errno{syscall.ENOENT, syscall.EACCES, syscall.ENOTDIR, syscall.EISDIR, syscall.ELOOP, syscall.ENAMETOOLONG}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

func (p *process) copyOutput(log *jobLog) {
	defer close(p.drained)
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	var err error
	for n := 0; err == nil; log.write(buffer[:n]) {
		n, err = p.output.Read(buffer[:])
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
			log.write(buffer[:n])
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
