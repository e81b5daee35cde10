package sheaftest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// Process is a running program. It is killed when the test ends.
type Process struct {
	t     testing.TB
	cmd   *exec.Cmd
	logs  string
	ended chan struct{}
}

// Spawn starts a program and does not wait for it.
func (e *Env) Spawn(argv ...string) *Process {
	e.t.Helper()
	p := &Process{t: e.t, cmd: e.command(argv), logs: e.t.TempDir(), ended: make(chan struct{})}
	// Files, unlike pipes, never hold a server up, and Wait does not depend on its children.
	create := func(name string) *os.File {
		file, err := os.Create(filepath.Join(p.logs, name))
		if err != nil {
			e.t.Fatal(err)
		}
		return file
	}
	stdout, stderr := create("stdout"), create("stderr")
	defer stdout.Close()
	defer stderr.Close()
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = stdout, stderr, dieWithParent()
	started := make(chan error)
	go func() {
		// To Linux the parent is the thread, so this one must outlast the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // the outcome is in ProcessState
			close(p.ended)
		}
	}()
	if err := <-started; err != nil {
		e.t.Fatal(err)
	}
	e.t.Cleanup(p.Kill)
	return p
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout returns what the program has printed so far.
func (p *Process) Stdout() string { return p.read("stdout") }

// Stderr returns what the program has logged so far.
func (p *Process) Stderr() string { return p.read("stderr") }

func (p *Process) read(name string) string {
	text, err := os.ReadFile(filepath.Join(p.logs, name))
	if err != nil {
		p.t.Error(err)
	}
	return string(text)
}

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// Signal sends a signal and does not wait.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("sending %v: %v\n%s", signal, err, tail(p.Stderr()))
	}
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(Patience):
		p.t.Fatalf("%s is still running after %v:\n%s", p.cmd, Patience, tail(p.Stderr()))
	}
	return Result{p.cmd.ProcessState.ExitCode(), p.Stdout(), p.Stderr()}
}

// Kill sends SIGKILL, if the process is running, and waits for it to end.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.ended
}

// Stop sends SIGTERM and requires a clean exit.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if result := p.Wait(); result.Code != 0 {
		p.t.Fatalf("exited with %d after SIGTERM:\n%s", result.Code, tail(result.Stderr))
	}
}

var peakPattern = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// PeakRSS returns the most memory that the running process has held, in bytes. Only Linux tells.
func (p *Process) PeakRSS() (bytes int64, known bool) {
	p.t.Helper()
	if runtime.GOOS != "linux" {
		return 0, false
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	match := peakPattern.FindSubmatch(status)
	if match == nil {
		p.t.Fatalf("the process has ended (%v):\n%s", err, tail(p.Stderr()))
	}
	kib, _ := strconv.ParseInt(string(match[1]), 10, 64)
	return kib << 10, true
}

func tail(log string) string { return log[max(0, len(log)-4000):] }
