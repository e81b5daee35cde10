// Package subprocess starts the servers that tests and benchmarks need. On Linux they cannot outlive
// the program that started them, so a test that panics or times out leaves none behind.
package subprocess

import (
	"os/exec"
	"runtime"
)

// Process is a program that has been started.
type Process struct {
	// Cmd has its ProcessState once Done is closed.
	Cmd *exec.Cmd
	// Done is closed when the process has ended.
	Done <-chan struct{}
}

// Start starts a command and does not wait for it.
func Start(cmd *exec.Cmd) (*Process, error) {
	cmd.SysProcAttr = dieWithParent()
	started := make(chan error)
	done := make(chan struct{})
	go func() {
		// Linux takes the thread for the parent, so this thread must last as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err != nil {
			return
		}
		_ = cmd.Wait() // The outcome is in cmd.ProcessState.
		close(done)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return &Process{Cmd: cmd, Done: done}, nil
}

// PID returns the process's id.
func (p *Process) PID() int { return p.Cmd.Process.Pid }

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.Done:
		return false
	default:
		return true
	}
}

// Kill sends SIGKILL, if the process is running, and waits for it to end.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill() // This fails only if the process has already ended.
	<-p.Done
}
