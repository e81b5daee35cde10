//go:build linux || darwin

package local

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"sync/atomic"
	"syscall"
)

// The watchdog is a second copy of the running program. It waits for a pipe from the server to
// close, as it does even on kill -9, and then kills the server's jobs. The parent-death signal is
// not enough: it misses grandchildren, and a sandbox that is still being built.
const watchdogName = "sheaf-watchdog"

// Each line from the server is one of these, and the id of the process group of a job with no sandbox.
const (
	watchGroup  = "+"
	forgetGroup = "-"
)

// The watchdog runs from init, so that any program with an executor, a test too, can be its own.
func init() {
	if len(os.Args) != 3 || os.Args[0] != watchdogName {
		return
	}
	// A signal that ends the server must not end the watchdog.
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	os.Stdout.Close() // This tells the server that the watchdog is ready.
	if err := runWatchdog(os.Stdin, os.Args[1], os.Args[2]); err != nil {
		os.Exit(1) // The slot's next holder tries again, and reports it.
	}
	os.Exit(0)
}

func runWatchdog(server io.Reader, scratchDir, cgroupDir string) error {
	leaders := map[int]proc{}
	orders := bufio.NewReader(server)
	for {
		var order string
		var pid int
		if _, err := fmt.Fscanln(orders, &order, &pid); err != nil {
			break
		}
		if order == watchGroup {
			leaders[pid], _ = readProc(pid)
		} else {
			delete(leaders, pid)
		}
	}
	// The server held these ids until a moment ago, and a group with members still holds its own.
	for pid, leader := range leaders {
		if now, alive := readProc(pid); !alive || now.start == leader.start {
			_ = syscall.Kill(-pid, syscall.SIGKILL) // It may be empty.
		}
	}
	return errors.Join(killAll(scratchDir, cgroupDir), removeCgroups(cgroupDir), removeTree(scratchDir))
}

type watchdog struct {
	cmd     *exec.Cmd
	orders  io.WriteCloser
	stopped atomic.Bool
	gone    chan struct{}
}

func startWatchdog(scratchDir, cgroupDir string, log *slog.Logger) (*watchdog, error) {
	program, err := ownProgram()
	if err != nil {
		return nil, err
	}
	w := &watchdog{gone: make(chan struct{}), cmd: &exec.Cmd{
		Path:        program,
		Args:        []string{watchdogName, scratchDir, cgroupDir},
		Env:         []string{"GOMAXPROCS=1"},
		Dir:         "/",
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // out of reach of a signal to the server's group
	}}
	ready, err := w.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	w.orders, err = w.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := w.cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting the watchdog: %w", err)
	}
	_, _ = io.Copy(io.Discard, ready)
	go func() {
		defer close(w.gone)
		err := w.cmd.Wait()
		if !w.stopped.Load() {
			log.Warn("the watchdog has ended: if the server is killed, jobs may live until it starts again", "reason", err)
		}
	}()
	return w, nil
}

// send needs no lock: a short write to a pipe is atomic.
func (w *watchdog) send(order string, pid int) {
	_, _ = fmt.Fprintln(w.orders, order, pid) // Its end is logged elsewhere.
}

func (w *watchdog) stop() {
	w.stopped.Store(true)
	_ = w.cmd.Process.Kill() // It may have ended.
	<-w.gone
}
