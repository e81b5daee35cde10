package dbtest

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"
)

// process is a child that, where the system allows, cannot outlive this one.
type process struct {
	cmd     *exec.Cmd
	logPath string
	ended   chan struct{}
	err     error // how it ended; set before ended is closed
}

// startProcess runs a program with its output in logPath, which it empties.
func startProcess(program string, args []string, logPath string) (*process, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	p := &process{cmd: exec.Command(program, args...), logPath: logPath, ended: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.cmd.SysProcAttr = dieWithParent()
	started := make(chan error)
	go func() {
		// To Linux the parent is the thread, so this one must outlast the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		started <- err
		if err == nil {
			p.err = p.cmd.Wait()
			close(p.ended)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.ended
}

func (p *process) waitOrKill(limit time.Duration) error {
	select {
	case <-p.ended:
		return p.err
	case <-time.After(limit):
		p.kill()
		return fmt.Errorf("still running after %v", limit)
	}
}

// output returns what the process has written so far, or why that is unknown.
func (p *process) output() string {
	text, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}
