//go:build linux || darwin

package local

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/lifecycle"
)

// A service manager may stop the server by signalling all of its processes, one after another. A job can
// then end before the server has heard of its own shutdown, and with any exit code, if it catches the
// signal. So an end that a signal could explain is believed only if no shutdown follows within a moment.
const (
	// waitAfterSignal is that moment for a command that one of stopSignals killed.
	waitAfterSignal = time.Second
	// For other commands it is a share of the time that they ran, so that short jobs stay cheap.
	waitShareOfRunTime = 0.05
	maxWaitAfterExit   = 500 * time.Millisecond

	// A job is looked at for a handler of SIGTERM at intervals that double from the first to the longest.
	firstHandlerCheck   = 50 * time.Millisecond
	longestHandlerCheck = 5 * time.Second
)

// stopSignals are those with which a service manager ends processes.
var stopSignals = []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGKILL}

// waitForShutdown is how long a command's end is held back. It is 0 for one that succeeded and has no
// handler for SIGTERM, which the signal would have killed.
func waitForShutdown(code int, ran time.Duration, catchesSIGTERM bool) time.Duration {
	switch {
	case slices.Contains(stopSignals, syscall.Signal(code-128)):
		return waitAfterSignal
	case code != 0 || catchesSIGTERM:
		return min(time.Duration(waitShareOfRunTime*float64(ran)), maxWaitAfterExit)
	}
	return 0
}

// unlessSignalled returns the result of a command that the server did not stop, or else a lost one if
// its end came from outside the job.
func (r *run) unlessSignalled(ctx context.Context, p *process, code int, result lifecycle.Result) lifecycle.Result {
	if r.isProbe {
		return result
	}
	sandboxKilled := p.sandboxKilledBy != 0
	if wait := waitForShutdown(code, time.Since(p.started), p.catchesSIGTERM.Load()); wait > 0 && !sandboxKilled {
		r.awaitShutdown(ctx, p, wait)
	}
	switch {
	case isClosed(r.ShuttingDown):
		return lifecycle.Result{Outcome: batch.OutcomeLost, Message: executor.ErrShutdown.Error()}
	case sandboxKilled:
		message := fmt.Sprintf("the job's sandbox was ended from outside, by %s", unix.SignalName(p.sandboxKilledBy))
		return lifecycle.Result{Outcome: batch.OutcomeLost, Message: message}
	}
	return result
}

func (r *run) awaitShutdown(ctx context.Context, p *process, wait time.Duration) {
	if r.ShuttingDown == nil || p.ranOutOfMemory() || r.gate.isClosed() {
		return
	}
	select {
	case <-r.ShuttingDown:
	case <-ctx.Done():
	case <-time.After(wait):
	}
}

// pollForHandler sets catchesSIGTERM once a process of the job is seen to have a handler. It has to look
// while the job runs, because nothing tells afterwards. A job that ends before the first look costs only a timer.
func (p *process) pollForHandler(interval time.Duration) {
	time.AfterFunc(interval, func() {
		switch {
		case isClosed(p.exited):
		case treeCatchesSIGTERM(p.pid):
			p.catchesSIGTERM.Store(true)
		default:
			p.pollForHandler(min(2*interval, longestHandlerCheck))
		}
	})
}
