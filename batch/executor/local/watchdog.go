//go:build linux || darwin

package local

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"example.com/sheaf/batch/executor"
)

// watchdog is the server's side of the process in watchdog_main.go. It replaces that process once it has
// enforced a deadline, or has been killed.
type watchdog struct {
	scratchDir, cgroupDir, gatesDir string
	log                             *slog.Logger

	// mu guards the rest.
	mu      sync.Mutex
	process *watchdogProcess
	gate    gate
	closed  bool
	// deadline and groups are what a new process must be told.
	deadline deadline
	groups   map[int]bool
}

func startWatchdog(scratchDir, cgroupDir, gatesDir string, log *slog.Logger) (*watchdog, error) {
	w := &watchdog{scratchDir: scratchDir, cgroupDir: cgroupDir, gatesDir: gatesDir, log: log, groups: map[int]bool{}}
	if err := w.replaceGate(); err != nil {
		return nil, err
	}
	return w, nil
}

// SetDeadline implements executor.Watchdog.
func (w *watchdog) SetDeadline(given executor.Deadline) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deadline = newDeadline(given)
	w.process.send(order{Deadline: &w.deadline})
	if !w.closed && isClosed(w.process.gone) {
		if err := w.replaceProcess(w.gate); err != nil {
			w.log.Warn("the watchdog cannot be started again", "error", err)
		}
	}
}

// openGate returns the gate for a command that is about to start, or errPastDeadline.
func (w *watchdog) openGate() (gate, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.deadline.hasPassed() {
		return "", errPastDeadline
	}
	if w.gate.isClosed() {
		if err := w.replaceGate(); err != nil {
			return "", err
		}
	}
	return w.gate, nil
}

// replaceGate also replaces the process, because the old one may still be killing every job that it finds.
func (w *watchdog) replaceGate() error {
	next := gate(filepath.Join(w.gatesDir, randomName(8)))
	if err := os.MkdirAll(string(next), 0o700); err != nil {
		return err
	}
	if err := w.replaceProcess(next); err != nil {
		next.close()
		return err
	}
	w.gate = next
	return nil
}

func (w *watchdog) replaceProcess(g gate) error {
	next, err := startWatchdogProcess([]string{watchdogName, w.scratchDir, w.cgroupDir, string(g)}, w.log)
	if err != nil {
		return fmt.Errorf("starting the watchdog: %w", err)
	}
	next.send(order{Deadline: &w.deadline})
	for pid := range w.groups {
		next.send(order{WatchGroup: pid})
	}
	if w.process != nil {
		w.process.stop()
	}
	w.process = next
	return nil
}

// watchGroup tells the watchdog of the process group of a job with no sandbox, until forgetGroup is called.
func (w *watchdog) watchGroup(pid int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.groups[pid] = true
	w.process.send(order{WatchGroup: pid})
}

func (w *watchdog) forgetGroup(pid int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.groups, pid)
	w.process.send(order{ForgetGroup: pid})
}

func (w *watchdog) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.process.stop()
}

type watchdogProcess struct {
	cmd     *exec.Cmd
	orders  *json.Encoder
	stopped atomic.Bool
	gone    chan struct{}
}

// startWatchdogProcess returns once the process is ready.
func startWatchdogProcess(argv []string, log *slog.Logger) (*watchdogProcess, error) {
	program, err := ownProgram()
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{
		Path:        program,
		Args:        argv,
		Env:         []string{"GOMAXPROCS=1"},
		Dir:         "/",
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // out of reach of a signal to the server's group
	}
	ready, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	orders, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := startOffMainThread(cmd); err != nil {
		return nil, err
	}
	_, _ = io.Copy(io.Discard, ready)
	p := &watchdogProcess{cmd: cmd, orders: json.NewEncoder(orders), gone: make(chan struct{})}
	go func() {
		defer close(p.gone)
		err := cmd.Wait()
		if !p.stopped.Load() {
			log.Warn("the watchdog has ended, and another will start when the lease is next renewed", "reason", err)
		}
	}()
	return p, nil
}

func (p *watchdogProcess) send(next order) {
	_ = p.orders.Encode(next) // The process's end is logged elsewhere.
}

func (p *watchdogProcess) stop() {
	p.stopped.Store(true)
	_ = p.cmd.Process.Kill() // It may have ended.
	<-p.gone
}
