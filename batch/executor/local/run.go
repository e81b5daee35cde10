//go:build linux || darwin

package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/executor/transfer"
)

const exitKilled = 137

// run is one attempt in progress.
type run struct {
	executor.Attempt
	e   *Executor
	out *jobLog
	// confined is true if the job gets a non-administrator's sandbox.
	confined bool
	timeout  time.Duration
	secrets  []secret
	scratch  *scratch
	// strays is true if some process could not be ended.
	strays bool

	// ports are an instance's, by name. unready is why its last probe left it not ready.
	ports   map[string]uint16
	unready error
	// isProbe is true for the run of an instance's probe command, beside the instance's own.
	isProbe bool
}

// Run runs an attempt to its end.
func (e *Executor) Run(ctx context.Context, a executor.Attempt) batch.Result {
	r := &run{Attempt: a, e: e, out: &jobLog{to: a.Log}, confined: !a.Admin && e.unconfined == nil}
	if !e.enter() {
		return lost
	}
	defer e.running.Done()
	result := r.steps(ctx)
	if r.unready != nil {
		r.out.note("the instance was not ready; its last probe: " + r.unready.Error())
	}
	if result.Message != "" {
		r.out.note(result.Message)
	}
	return result
}

var (
	cancelled = batch.Result{Outcome: batch.OutcomeCancelled}
	lost      = batch.Result{Outcome: batch.OutcomeLost, Message: "the server stopped"}
)

func platformError(err error) batch.Result {
	return batch.Result{Outcome: batch.OutcomeError, Message: err.Error()}
}

func exited(code int, message string) batch.Result {
	return batch.Result{Outcome: batch.OutcomeExited, ExitCode: &code, Message: message}
}

// interrupted returns the result of an attempt that has been told to stop, if this one has.
func (r *run) interrupted(ctx context.Context) (batch.Result, bool) {
	if ctx.Err() != nil || isClosed(r.Abort) {
		return cancelled, true
	}
	return lost, isClosed(r.e.closing)
}

func (r *run) admit() (err error) {
	switch {
	case !r.Admin && !r.confined && !r.e.cfg.AllowUnsandboxed:
		return fmt.Errorf("this server runs only administrators' jobs, because it cannot sandbox the others (%w). "+
			"The operator can install bubblewrap and let it create namespaces, or set executor.allow_unsandboxed to trust every user", r.e.unconfined)
	case !r.Admin && r.Granted.GPU > 0:
		return errors.New("the local executor gives GPUs only to administrators' jobs, which see the machine's devices")
	}
	if r.Spec.Timeout != "" {
		if r.timeout, err = r.Spec.Timeout.Parse(); err != nil {
			return err
		}
	}
	r.secrets, err = findSecrets(r.e.cfg.SecretsDir, r.Granted.Secrets)
	return err
}

func (r *run) steps(ctx context.Context) batch.Result {
	if result, ok := r.interrupted(ctx); ok {
		return result
	}
	err := r.admit()
	if err != nil {
		return platformError(err)
	}
	if r.Serving != nil {
		defer func() { r.e.ports.release(r.ports) }()
		if err := r.takePorts(); err != nil {
			return platformError(err)
		}
	}
	if r.scratch, err = r.e.scratches.take(r.confined && r.e.sandbox.dropRoot != nil); err != nil {
		return platformError(fmt.Errorf("making the scratch directory: %w", err))
	}
	defer func() { r.warn("cannot remove a scratch directory", r.e.scratches.release(r.scratch, !r.strays)) }()
	if len(r.Spec.InputFiles)+len(r.Spec.OutputFiles) == 0 {
		return r.command(ctx)
	}
	return r.commandWithFiles(ctx)
}

func (r *run) commandWithFiles(ctx context.Context) batch.Result {
	copier, err := transfer.Open(transfer.Config{
		Scratch: r.scratch.dir, Files: r.Files, CredentialsDir: credentialsDir(r.secrets), GCSEmulator: r.e.cfg.GCSEmulator,
	})
	if err != nil {
		return platformError(err)
	}
	defer copier.Close()

	copying, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		select {
		case <-r.Abort:
		case <-r.e.closing:
		case <-copying.Done():
		}
		stop()
	}()

	if err := copier.Inputs(copying, r.Spec.InputFiles); err != nil {
		return r.copyFailed(ctx, err, nil)
	}
	if err := r.scratch.handOver(); err != nil {
		return platformError(err)
	}
	result := r.command(ctx)
	switch state := result.State(); {
	case state == batch.Success:
		if err := copier.Outputs(copying, r.Spec.OutputFiles); err != nil {
			failure := r.copyFailed(ctx, err, result.ExitCode)
			failure.Usage = result.Usage
			return failure
		}
	case r.Spec.AlwaysCopyOutput && (state == batch.Failed || result.Outcome == batch.OutcomeTimedOut):
		for _, err := range copier.Salvage(copying, r.Spec.OutputFiles) {
			r.out.note(err.Error())
		}
	}
	return result
}

func (r *run) copyFailed(ctx context.Context, err error, exitCode *int) batch.Result {
	if result, ok := r.interrupted(ctx); ok {
		return result
	}
	return batch.Result{Outcome: batch.OutcomeCopyFailed, ExitCode: exitCode, Message: err.Error()}
}

// command runs the job's command, and leaves none of its processes behind.
func (r *run) command(ctx context.Context) batch.Result {
	if result, ok := r.interrupted(ctx); ok {
		return result
	}
	p := &process{scratch: r.scratch, guest: r.isProbe}
	defer p.close()
	prepare := r.preparePlain
	if r.e.sandbox != nil {
		prepare = r.prepareSandboxed
	}
	err := prepare(p)
	if err != nil {
		return startFailure(err)
	}
	if r.e.cgroups != nil && r.Granted.MemoryBytes > 0 {
		if p.cgroup, err = r.e.cgroups.take(r.Granted.MemoryBytes); err != nil {
			return platformError(fmt.Errorf("limiting the job's memory: %w", err))
		}
		defer func() { r.warn("cannot remove a cgroup", r.e.cgroups.release(p.cgroup, !r.strays)) }()
	}
	if err := p.start(r.e.devNull, r.out); err != nil {
		return startFailure(err)
	}

	result, wasStopped := r.supervise(ctx, p)
	code, err := p.finish()
	r.strays = err != nil
	r.warn("cannot end all of a job's processes", err)
	if !wasStopped {
		result = r.ownEnd(p, code)
	}
	result.Usage = p.usage()
	return result
}

// ownEnd is the result of a command that ended by itself.
func (r *run) ownEnd(p *process, code int) batch.Result {
	switch {
	case code != 0 && p.cgroup != nil && p.cgroup.sawOOMKill():
		return batch.Result{Outcome: batch.OutcomeOutOfMemory, ExitCode: new(exitKilled),
			Message: fmt.Sprintf("out of memory: the job's limit is %d bytes", r.Granted.MemoryBytes)}
	case code == 1 && p.status != nil && !readStatus(p.status).commandRan():
		return sandboxFailure(r.argv()[0], string(r.out.head))
	}
	return exited(code, "")
}

// supervise waits for the command to end. If it has to stop the command, it says why.
func (r *run) supervise(ctx context.Context, p *process) (result batch.Result, stopped bool) {
	var timeout <-chan time.Time
	if r.timeout > 0 {
		timeout = time.After(r.timeout)
	}
	stopProbing := r.startProbing(ctx)
	select {
	case <-p.exited:
	case <-timeout:
	case <-ctx.Done():
	case <-r.Abort:
	case <-r.e.closing:
	}
	stopProbing()
	if isClosed(p.exited) {
		return result, false
	}
	result, stopped = r.interrupted(ctx)
	if !stopped {
		result = batch.Result{Outcome: batch.OutcomeTimedOut, Message: fmt.Sprintf("timed out after %s", r.timeout)}
	}
	p.terminate(r.e.cfg.KillGrace, func() bool { return r.isProbe || isClosed(r.Abort) || isClosed(r.e.closing) })
	return result, true
}

func (r *run) warn(message string, err error) {
	if err != nil {
		r.e.log.Warn(message, "batch", r.BatchID, "job", r.JobID, "error", err)
	}
}

// jobLog is an attempt's log. It keeps the first bytes, where bubblewrap says why it failed.
type jobLog struct {
	to      io.Writer
	head    []byte
	midLine bool
}

func (l *jobLog) write(p []byte) {
	const headBytes = 512
	if len(p) > 0 {
		l.head = append(l.head, p[:min(len(p), headBytes-len(l.head))]...)
		l.midLine = p[len(p)-1] != '\n'
		_, _ = l.to.Write(p) // it never fails
	}
}

// note adds a line of our own.
func (l *jobLog) note(message string) {
	line := "sheaf: " + message + "\n"
	if l.midLine {
		line = "\n" + line
	}
	l.write([]byte(line))
}
