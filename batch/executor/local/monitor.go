//go:build linux || darwin

package local

import (
	"context"
	"fmt"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor/leftover"
	"example.com/sheaf/batch/executor/transfer"
	"example.com/sheaf/batch/rules/lifecycle"
)

const (
	exitKilled = 137
	// oomCheckInterval is how often a running job is checked for a kill by its memory limit.
	oomCheckInterval = time.Second
)

// command runs the job's command, and leaves none of its processes behind.
func (r *run) command(ctx context.Context) lifecycle.Result {
	if result, ok := r.interrupted(ctx); ok {
		return result
	}
	p := &process{scratch: r.scratch, gate: r.gate, sharesScratch: r.isProbe}
	defer p.close()
	prepare := r.preparePlain
	if r.e.sandbox != nil {
		prepare = r.prepareSandboxed
	}
	err := prepare(p)
	if err != nil {
		return startFailure(err)
	}
	r.planProcessLimits(p)
	if r.e.cgroups != nil && r.Granted.MemoryBytes > 0 {
		p.cgroup, err = r.e.cgroups.take(r.Granted.MemoryBytes, r.hardProcessLimit())
		if err != nil {
			return platformError(fmt.Errorf("limiting the job's memory: %w", err))
		}
		defer func() {
			err := r.e.cgroups.release(p.cgroup, !r.hasSurvivors)
			r.warn("cannot remove a cgroup", err)
		}()
	}
	if err := p.start(ctx, r.e.devNull, r.out); err != nil {
		return r.unlessInterrupted(ctx, startFailure(err))
	}

	r.limits.setCommand(p)
	result, wasStopped := r.monitor(ctx, p)
	var cutOff error
	if !wasStopped && !r.isProbe && !p.checkAlone() {
		r.limits.noteLeftovers(p)
		cutOff = r.awaitLeftovers(ctx, p)
	}
	r.limits.setCommand(nil)
	code, err := p.finish()
	r.hasSurvivors = err != nil
	r.warn("cannot end all of a job's processes", err)
	if r.leftoverNote != "" { // The note had to wait until the job's own output had ended.
		r.out.note(r.leftoverNote)
	}
	if !wasStopped {
		result = r.exitResult(ctx, p, code, cutOff)
		result = r.unlessSignalled(ctx, p, code, result)
	}
	// A pipeline or a pool of workers can hide the loss of a process behind any exit code, or hang.
	if p.ranOutOfMemory() && result.Outcome != batch.OutcomeCancelled {
		result = lifecycle.OutOfMemory(r.Granted.MemoryBytes)
	}
	result.Usage = p.usage()
	return result
}

func (p *process) ranOutOfMemory() bool {
	return p.cgroup != nil && p.cgroup.sawOOMKill()
}

// awaitLeftovers returns an error if a process that is still at work on the job's results must be killed.
func (r *run) awaitLeftovers(ctx context.Context, p *process) error {
	return leftover.Await(ctx, leftover.Watch{
		List: func() []int {
			awaitSpareDescriptors(ctx) // Without them, a process that is writing an output would look idle.
			return p.leftovers()
		},
		Scratch: r.scratch.dir,
		Plan:    transfer.PlanFor(r.Attempt),
		Grace:   r.e.cfg.KillGrace,
		Note:    func(message string) { r.leftoverNote = message },
	})
}

// exitResult is the result of a command that ended by itself. cutOff is what awaitLeftovers returned.
func (r *run) exitResult(ctx context.Context, p *process, code int, cutOff error) lifecycle.Result {
	switch {
	case p.end.Err != nil:
		return startFailure(p.sandboxError(p.end.Err))
	case cutOff != nil && code == 0:
		return r.copyFailed(ctx, cutOff, &code)
	case cutOff != nil && ctx.Err() == nil:
		r.out.note(cutOff.Error()) // The command's own failure remains the outcome.
	}
	return exited(code, "")
}

// monitor waits for the command to end. If it has to stop the command, it says why.
func (r *run) monitor(ctx context.Context, p *process) (result lifecycle.Result, stopped bool) {
	stopProbing := r.startProbing(ctx)
	r.awaitEndOrReasonToStop(ctx, p)
	stopProbing()
	if p.hasExited() {
		return result, false
	}
	result = r.reasonToStop(ctx, p)
	skipGrace := func() bool { return r.isProbe || r.limits.isStopped() || isClosed(r.Abort) || isClosed(r.e.closing) }
	p.terminate(r.e.cfg.KillGrace, skipGrace)
	return result, true
}

// reasonToStop is the result of a command that is still running when the wait for it is over.
func (r *run) reasonToStop(ctx context.Context, p *process) lifecycle.Result {
	if result, ok := r.interrupted(ctx); ok {
		return result
	}
	if p.ranOutOfMemory() {
		return lifecycle.OutOfMemory(r.Granted.MemoryBytes)
	}
	return lifecycle.Result{Outcome: batch.OutcomeTimedOut, Message: fmt.Sprintf("timed out after %s", r.timeout)}
}

func (r *run) awaitEndOrReasonToStop(ctx context.Context, p *process) {
	var timeout <-chan time.Time
	if r.timeout > 0 {
		timeout = time.After(r.timeout)
	}
	for {
		select {
		case <-p.exited:
			return
		case <-timeout:
			return
		case <-ctx.Done():
			return
		case <-time.After(oomCheckInterval):
			if p.ranOutOfMemory() {
				return
			}
		}
	}
}
