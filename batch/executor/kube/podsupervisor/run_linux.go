package podsupervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor/leftover"
)

// memoryEventFiles are where a container sees the counts of its own cgroup, under v2 and under v1.
var memoryEventFiles = []string{"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"}

// oomCheckInterval is how often a running job is checked for a kill by its memory limit.
const oomCheckInterval = time.Second

// Run runs the job and writes the report. The caller must exit with the code that it returns.
func Run(job Job) int {
	report := supervise(job)
	err := writeReport(report)
	if err != nil {
		fmt.Fprintln(os.Stderr, "sheaf: cannot report how the command ended:", err)
	}
	return report.containerExitCode()
}

// processes are the command and all that it has started.
type processes struct {
	commandPID int
	// exited closes when the command has ended, with exitCode. allEnded closes when all the others have too.
	exited, allEnded chan struct{}
	exitCode         int
	// stopping is true once the container has been asked to stop.
	stopping atomic.Bool
}

func supervise(job Job) Report {
	// Signals that come while the command is being started wait here for it.
	signals := make(chan os.Signal, 64)
	signal.Notify(signals)
	signal.Reset(syscall.SIGCHLD, syscall.SIGURG) // These concern only this process.

	out, err := startOutput()
	if err != nil {
		return startFailure(job.Argv[0], err)
	}
	p, err := start(job, out.pipe)
	if err != nil {
		return startFailure(job.Argv[0], err)
	}
	go p.reap()
	go p.forward(signals)

	report := p.runToEnd(job, out.pipe)
	report.OutOfMemory = sawOOMKill()
	p.signalAll(syscall.SIGKILL)
	allEnded := closesWithin(p.allEnded, time.Second)
	if allEnded && !p.stopping.Load() {
		_ = os.WriteFile(EndedPath, nil, 0o644) // If this fails, the copy waits for the server's signal.
	}
	report.LogLines = out.finish()
	return report
}

// runToEnd returns when any process that is left may be killed.
func (p *processes) runToEnd(job Job, log io.Writer) Report {
	var timeout <-chan time.Time
	if job.Timeout > 0 {
		timeout = time.After(job.Timeout)
	}
	for {
		select {
		case <-p.exited:
			return Report{ExitCode: p.exitCode, CutOff: p.awaitLeftovers(job, log)}
		case <-timeout:
			p.terminate(job.Grace)
			return Report{ExitCode: ExitKilled, TimedOut: true}
		case <-time.After(oomCheckInterval):
			// A pool of workers that has lost one may otherwise hang.
			if sawOOMKill() {
				p.terminate(job.Grace)
				return Report{ExitCode: ExitKilled}
			}
		}
	}
}

// awaitLeftovers says why, if a process that is still at work on the job's results must be killed.
func (p *processes) awaitLeftovers(job Job, log io.Writer) (cutOff string) {
	if p.stopping.Load() {
		// A shell ends at once, but the programs that it started are owed their grace period.
		closesWithin(p.allEnded, job.Grace)
	}
	if p.exitCode != 0 && !job.Plan.CopiesAfterFailure() {
		return ""
	}
	watch := leftover.Watch{List: otherProcesses, Scratch: batch.ScratchPath, Plan: job.Plan, Grace: job.Grace}
	watch.Note = func(message string) { fmt.Fprintln(log, "sheaf:", message) }
	// No signal cuts the wait short, since the outputs might then be taken for whole.
	err := leftover.Await(context.Background(), watch)
	if err != nil {
		return err.Error()
	}
	return ""
}

func (p *processes) terminate(grace time.Duration) {
	p.signalAll(syscall.SIGTERM)
	closesWithin(p.allEnded, grace)
}

// signalAll reaches every process of the container. If this one is not its first, as when a pod's
// containers share their processes, the others are not all the job's, and it reaches only the command's group.
func (p *processes) signalAll(signal syscall.Signal) {
	target := -p.commandPID
	if os.Getpid() == 1 {
		target = -1
	}
	_ = syscall.Kill(target, signal) // It fails only if none is left.
}

func (p *processes) forward(signals <-chan os.Signal) {
	for received := range signals {
		if received == syscall.SIGTERM {
			p.stopping.Store(true)
		}
		_ = syscall.Kill(-p.commandPID, received.(syscall.Signal)) // It fails only if the group has ended.
	}
}

func closesWithin(done <-chan struct{}, timeout time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(timeout):
		return false
	}
}

func start(job Job, log *os.File) (*processes, error) {
	command := exec.Command(job.Argv[0], job.Argv[1:]...)
	if errors.Is(command.Err, exec.ErrDot) {
		command.Err = nil // The job's own PATH names its working directory.
	}
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, log, log
	if job.SpareHome != "" && unix.Access(os.Getenv("HOME"), unix.W_OK) != nil {
		command.Env = append(os.Environ(), "HOME="+job.SpareHome)
	}
	// Signals go to this group, so that they reach the programs that a script has started.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	err := command.Start()
	if err != nil {
		return nil, err
	}
	return &processes{commandPID: command.Process.Pid, exited: make(chan struct{}), allEnded: make(chan struct{})}, nil
}

func startFailure(program string, err error) Report {
	report := Report{ExitCode: ExitCannotRun}
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		report.ExitCode = ExitNotFound
	}
	if cause := errors.Unwrap(err); cause != nil {
		err = cause // its wrapper only repeats the program's name
	}
	report.CannotRun = fmt.Sprintf("cannot run %s: %v", batch.Quote(program), err)
	return report
}

// reap collects every process that ends, since the container's orphans become children of this one.
func (p *processes) reap() {
	defer close(p.allEnded)
	awaited := p.commandPID
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return // no child is left
		case pid != awaited:
			continue
		case status.Signaled():
			p.exitCode = 128 + int(status.Signal())
		default:
			p.exitCode = status.ExitStatus()
		}
		close(p.exited)
		awaited = 0 // another process may be given the same id
	}
}

// otherProcesses lists the job's processes. The container has its own ids, so /proc shows no others.
func otherProcesses() []int {
	var pids []int
	entries, _ := os.ReadDir("/proc") // Every container has it.
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err == nil && pid != os.Getpid() {
			pids = append(pids, pid)
		}
	}
	return pids
}

// sawOOMKill is false where the container is shown no cgroup. Only the runtime can then report a kill.
func sawOOMKill() bool {
	for _, name := range memoryEventFiles {
		counts, _ := os.ReadFile(name)
		for line := range strings.Lines(string(counts)) {
			count, found := strings.CutPrefix(line, "oom_kill ")
			if found {
				return strings.TrimSpace(count) != "0"
			}
		}
	}
	return false
}

// writeReport creates no file: in a pod, the kubelet has put one there.
func writeReport(report Report) error {
	file, err := os.OpenFile(corev1.TerminationMessagePathDefault, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(report.encode())
	return errors.Join(err, file.Close())
}
