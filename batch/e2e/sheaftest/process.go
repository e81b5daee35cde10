package sheaftest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/sheaf/db/dbtest/subprocess"
)

// Process is a running program. It is killed when the test ends.
type Process struct {
	*subprocess.Process
	t      testing.TB
	logDir string
}

// Spawn starts a program and does not wait for it.
func (e *Env) Spawn(argv ...string) *Process {
	e.t.Helper()
	p := &Process{t: e.t, logDir: e.t.TempDir()}

	// Files, unlike pipes, never hold a server up, and Wait does not depend on the server's children.
	stdout, err := os.Create(filepath.Join(p.logDir, "stdout"))
	Must(e.t, err)
	defer stdout.Close()
	stderr, err := os.Create(filepath.Join(p.logDir, "stderr"))
	Must(e.t, err)
	defer stderr.Close()

	cmd := e.command(argv)
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	p.Process, err = subprocess.Start(cmd)
	Must(e.t, err)
	e.t.Cleanup(func() {
		p.Kill()
		p.failIfRaced()
	})
	return p
}

// failIfRaced looks for both signs of a race. A process that is killed shows only the report, and one
// whose output was redirected shows only the exit status.
func (p *Process) failIfRaced() {
	const (
		raceHeading  = "WARNING: DATA RACE"
		raceExitCode = 66
	)
	if !raceEnabled {
		return
	}
	_, report, reported := strings.Cut(p.Stderr()+p.Stdout(), raceHeading)
	if reported || p.Cmd.ProcessState.ExitCode() == raceExitCode {
		p.t.Errorf("the race detector found a race in %s (%v):%.8000s", p.Cmd, p.Cmd.ProcessState, report)
	}
}

// Stdout returns what the program has printed so far.
func (p *Process) Stdout() string { return p.read("stdout") }

// Stderr returns what the program has logged so far.
func (p *Process) Stderr() string { return p.read("stderr") }

func (p *Process) read(name string) string {
	text, err := os.ReadFile(filepath.Join(p.logDir, name))
	if err != nil {
		p.t.Error(err)
	}
	return string(text)
}

// Signal sends a signal and does not wait.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.Cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("sending %v: %v\n%s", signal, err, tail(p.Stderr()))
	}
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.Done:
	case <-time.After(Timeout):
		p.t.Fatalf("%s is still running after %v:\n%s", p.Cmd, Timeout, tail(p.Stderr()))
	}
	return Result{Code: p.Cmd.ProcessState.ExitCode(), Stdout: p.Stdout(), Stderr: p.Stderr()}
}

// Stop sends SIGTERM and requires a clean exit.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	result := p.Wait()
	if result.Code != 0 {
		p.t.Fatalf("exited with %d after SIGTERM:\n%s", result.Code, tail(result.Stderr))
	}
}

var peakPattern = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// PeakRSS returns the most memory that the running process has held, in bytes. Only Linux tells, and
// under the race detector most of that memory is the detector's.
func (p *Process) PeakRSS() (bytes int64, known bool) {
	p.t.Helper()
	if runtime.GOOS != "linux" || raceEnabled {
		return 0, false
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	match := peakPattern.FindSubmatch(status)
	if match == nil {
		p.t.Fatalf("the process has ended (%v):\n%s", err, tail(p.Stderr()))
	}
	kib, err := strconv.ParseInt(string(match[1]), 10, 64)
	Must(p.t, err)
	return kib << 10, true
}

func tail(log string) string { return log[max(0, len(log)-4000):] }
