package supervisor

import (
	"context"
	"errors"
	"fmt"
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

// Run runs the job and writes the report. The caller must exit with the code that it returns, which
// is what kills the leftover processes.
func Run(job Job) int {
	report := supervise(job)
	err := writeReport(report)
	if err != nil {
		fmt.Fprintln(os.Stderr, "sheaf: cannot report how the command ended:", err)
	}
	return report.containerExitCode()
}

func supervise(job Job) Report {
	// Signals that come while the command is being started wait here for it.
	signals := make(chan os.Signal, 64)
	signal.Notify(signals)
	signal.Reset(syscall.SIGCHLD, syscall.SIGURG) // these concern only this process

	command, err := start(job)
	if err != nil {
		return startFailure(job.Argv[0], err)
	}
	exited, allEnded := make(chan int, 1), make(chan struct{})
	go func() {
		reap(command.Pid, exited)
		close(allEnded)
	}()
	var stopping atomic.Bool
	go func() {
		for received := range signals {
			if received == syscall.SIGTERM {
				stopping.Store(true)
			}
			_ = syscall.Kill(-command.Pid, received.(syscall.Signal)) // it fails only if the group has ended
		}
	}()

	report := Report{ExitCode: <-exited}
	if stopping.Load() {
		// A shell ends at once, but the programs that it started are owed their grace period.
		select {
		case <-allEnded:
		case <-time.After(job.Grace):
		}
	}
	if report.ExitCode == 0 || job.Plan.CopiesAfterFailure() {
		watch := leftover.Watch{List: otherProcesses, Scratch: batch.ScratchPath, Plan: job.Plan, Grace: job.Grace}
		watch.Note = func(message string) { fmt.Fprintln(os.Stderr, "sheaf:", message) }
		// No signal cuts the wait short, since the outputs might then be taken for whole.
		err := leftover.Await(context.Background(), watch)
		if err != nil {
			report.CutOff = err.Error()
		}
	}
	report.OutOfMemory = sawOOMKill()
	return report
}

func start(job Job) (*os.Process, error) {
	command := exec.Command(job.Argv[0], job.Argv[1:]...)
	if errors.Is(command.Err, exec.ErrDot) {
		command.Err = nil // the job's own PATH names its working directory
	}
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	if job.SpareHome != "" && unix.Access(os.Getenv("HOME"), unix.W_OK) != nil {
		command.Env = append(os.Environ(), "HOME="+job.SpareHome)
	}
	// Signals go to this group, so that they reach the programs that a script has started.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	err := command.Start()
	return command.Process, err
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

// reap collects every process that ends, since the container's orphans become children of this
// one. It sends the exit code of the command.
func reap(commandPID int, exited chan<- int) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return // no child is left
		case pid != commandPID:
			continue
		case status.Signaled():
			exited <- 128 + int(status.Signal())
		default:
			exited <- status.ExitStatus()
		}
		commandPID = 0 // another process may be given the same id
	}
}

// otherProcesses lists the job's processes. The container has its own ids, so /proc shows no others.
func otherProcesses() []int {
	var pids []int
	entries, _ := os.ReadDir("/proc") // every container has it
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err == nil && pid != os.Getpid() {
			pids = append(pids, pid)
		}
	}
	return pids
}

// sawOOMKill is false where the container is shown no cgroup. The runtime's word then stands alone.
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
