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
)

const (
	// pollInterval is how often a job that is being stopped is looked at.
	pollInterval = 20 * time.Millisecond
	// pipeWait is how long a process that cannot be found may keep the log open.
	pipeWait = time.Second
	// maxPipeBytes is the most that a pipe can hold, unless root enlarges it.
	maxPipeBytes = 1 << 20
)

// process is a job's command, or the bubblewrap around it: the leader of a new session.
type process struct {
	program   string
	argv, env []string
	files     []*os.File // descriptors 3 and up
	scratch   *scratch
	cgroup    *cgroup // or nil
	// guest is true if scratch is another process's, so that its mark does not tell what is ours.
	guest bool

	// status is where bubblewrap reports; nil without a sandbox.
	status *os.File
	// These are set only without a sandbox.
	watchdog    *watchdog
	secretLinks string

	// pid stays unreaped until finish returns, so neither it nor its group's id can be recycled.
	pid     int
	started time.Time
	exited  chan struct{}
	output  *os.File
	drained chan struct{}
	// outputEnded, once drained is closed, is true if no process had the output open any more.
	outputEnded bool

	// finish sets these, for the process itself and for its sandbox's init.
	rusage, initRusage unix.Rusage
}

// pass hands a file to the child, and returns its number there.
func (p *process) pass(file *os.File) string {
	p.files = append(p.files, file)
	return fmt.Sprint(2 + len(p.files))
}

func (p *process) close() {
	for _, file := range p.files {
		file.Close()
	}
	if p.secretLinks != "" {
		_ = removeTree(p.secretLinks) // or it goes with the executor's folder
	}
}

func (p *process) start(stdin *os.File, log *jobLog) error {
	output, input, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	if p.scratch.forNobody { // or the job could not open /dev/stderr
		if err := input.Chown(nobody, nobody); err != nil {
			return errors.Join(err, output.Close())
		}
	}
	attr := &syscall.ProcAttr{Dir: p.scratch.dir, Env: p.env, Files: []uintptr{stdin.Fd(), input.Fd(), input.Fd()}}
	for _, file := range p.files {
		attr.Files = append(attr.Files, file.Fd())
	}

	p.started, p.exited = time.Now(), make(chan struct{})
	forked := make(chan error, 1)
	go onSideThread(func() {
		err := p.fork(attr)
		if forked <- err; err == nil {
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
		p.pid, err = syscall.ForkExec(shell, append([]string{shell, p.program}, p.argv[1:]...), attr)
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
			if p.outputEnded = n == 0; n <= 0 {
				return
			}
			log.write(buffer[:n])
			left -= n
		}
	})
}

// terminate sends SIGTERM to the job's own processes, and gives them the grace period to end.
func (p *process) terminate(grace time.Duration, aborted func() bool) {
	if aborted() {
		return
	}
	group := p.pid
	if p.status != nil {
		// Bubblewrap would kill the whole sandbox as soon as the first process ended.
		_ = syscall.Kill(p.pid, syscall.SIGSTOP)
		group = readStatus(p.status).ChildPID
	}
	members := p.members()
	if len(members) == 0 { // the sandbox is still being built
		return
	}
	// The group in one call, so that a child that is being forked is not missed.
	if i := slices.IndexFunc(members, func(m proc) bool { return m.group == group }); i >= 0 && members[i].current() {
		_ = syscall.Kill(-group, syscall.SIGTERM)
	}
	for _, member := range members {
		if member.group != group {
			member.signal(syscall.SIGTERM)
		}
	}
	for deadline := time.Now().Add(grace); time.Now().Before(deadline) && !aborted(); {
		if time.Sleep(pollInterval); !slices.ContainsFunc(members, proc.current) {
			if members = p.members(); len(members) == 0 {
				return
			}
		}
	}
}

// members lists the job's live processes, without bubblewrap's two.
func (p *process) members() []proc {
	all := allProcs()
	if p.status == nil {
		return withDescendants(all, p.owns())
	}
	family := withDescendants(all, func(m proc) bool { return m.pid == p.pid })
	return slices.DeleteFunc(family, func(m proc) bool { return m.pid == p.pid || m.parent == p.pid })
}

func (p *process) owns() func(proc) bool {
	var inCgroup []int
	if p.cgroup != nil {
		inCgroup = cgroupPIDs(p.cgroup.dir)
	}
	return func(m proc) bool {
		return m.group == p.pid || slices.Contains(inCgroup, m.pid) || !p.guest && m.marked(p.scratch.dir)
	}
}

// finish kills what is left of the job, completes the log and returns the command's exit code.
// An error means that some process may live on.
func (p *process) finish() (code int, err error) {
	if !isClosed(p.exited) && p.status == nil {
		for _, member := range p.members() { // now, while children can be told by their parents
			member.signal(syscall.SIGKILL)
		}
	}
	_ = syscall.Kill(-p.pid, syscall.SIGKILL) // it may have ended
	<-p.exited
	if !p.surelyAlone() {
		if err = killUntilGone(p.strays); p.status != nil {
			reapSandbox(p.pid, readStatus(p.status), &p.initRusage)
		}
	}
	err = errors.Join(err, p.drain())

	if p.watchdog != nil {
		p.watchdog.tell(forgetGroup, p.pid)
	}
	var status unix.WaitStatus
	if waitErr := ignoringEINTR(func() error { _, err := unix.Wait4(p.pid, &status, 0, &p.rusage); return err }); waitErr != nil {
		return exitKilled, errors.Join(err, waitErr)
	}
	if status.Signaled() {
		return 128 + int(status.Signal()), err
	}
	return status.ExitStatus(), err
}

// surelyAlone spares most jobs a search through every process of the machine.
func (p *process) surelyAlone() bool {
	switch {
	case p.status != nil:
		return endSandbox(readStatus(p.status), &p.initRusage)
	case p.cgroup != nil:
		return len(cgroupPIDs(p.cgroup.dir)) == 0
	}
	recent, ok := procsSince(p.pid, p.started)
	return ok && !slices.ContainsFunc(recent, p.owns())
}

func (p *process) strays() []proc { return withDescendants(allProcs(), p.owns()) }

// drain waits for the end of the output. Without a sandbox it looks for strays again meanwhile,
// because a process shows no environment in the middle of an exec.
func (p *process) drain() (err error) {
	defer p.output.Close()
	for deadline := time.Now().Add(pipeWait); err == nil && time.Now().Before(deadline); {
		select {
		case <-p.drained:
			return nil
		case <-time.After(pollInterval):
			if p.status == nil {
				err = killUntilGone(p.strays)
			}
		}
	}
	_ = p.output.SetReadDeadline(time.Now()) // pipes have deadlines
	if <-p.drained; p.outputEnded {          // the log or the machine was slow
		return err
	}
	return errors.Join(err, errors.New("its output was still open after it ended"))
}

func ignoringEINTR(call func() error) error {
	for {
		if err := call(); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}
