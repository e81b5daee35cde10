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
	"example.com/sheaf/batch/executor/local/image"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/shortage"
)

var errGPUsForAdmins = errors.New("the local executor gives GPUs only to administrators' jobs, " +
	"which see the machine's devices")

// run is one attempt in progress.
type run struct {
	executor.Attempt
	executor.IO
	e   *Executor
	out *jobLog
	// confined is true if the job gets a non-administrator's sandbox.
	confined bool
	timeout  time.Duration
	secrets  []secret
	scratch  *scratch
	gate     gate
	// limits is nil for a probe, which shares its instance's scratch.
	limits *attemptLimits
	gpus   []string
	// image is nil if the job runs on the machine.
	image *image.Image
	// leftoverNote says which of the processes that the command left were killed at work.
	leftoverNote string
	// hasSurvivors is true if some process could not be ended.
	hasSurvivors bool

	// ports are an instance's, by name.
	ports map[string]uint16
	// unready is why an instance's last probe left it not ready.
	unready error
	// isProbe is true for the run of an instance's probe command, beside the instance's own.
	isProbe bool
}

// Run runs an attempt to its end.
func (e *Executor) Run(ctx context.Context, a executor.Attempt, attemptIO executor.IO) lifecycle.Result {
	r := &run{
		Attempt:  a,
		IO:       attemptIO,
		e:        e,
		out:      &jobLog{to: attemptIO.Log},
		confined: !a.Admin && e.unconfined == nil,
	}
	if !e.beginAttempt() {
		return lost
	}
	defer e.running.Done()
	result := r.execute(ctx)
	if r.image != nil {
		result.ImageDigest = r.image.Digest
	} else if r.Spec.Image != "" && !e.needsImage(r.Spec) {
		result.Caveats |= lifecycle.ImageNotUsed
	}
	if r.unready != nil {
		r.out.note("the instance was not ready; its last probe: " + r.unready.Error())
	}
	if result.Message != "" {
		r.out.note(result.Message)
	}
	return result
}

var (
	cancelled = lifecycle.Result{Outcome: batch.OutcomeCancelled}
	lost      = lifecycle.Result{Outcome: batch.OutcomeLost, Message: "the server stopped"}
)

// platformError is the result of a step of the server's own that failed. A shortage will pass, so it is no error.
func platformError(err error) lifecycle.Result {
	if lacking := executor.ShortageOf(err); lacking != "" {
		return lifecycle.LostToShortage(lacking, err.Error())
	}
	return lifecycle.Result{Outcome: batch.OutcomeError, Message: err.Error()}
}

func exited(code int, message string) lifecycle.Result {
	return lifecycle.Result{Outcome: batch.OutcomeExited, ExitCode: &code, Message: message}
}

var errExecutorClosed = errors.New("the executor was closed")

// untilInterrupted returns a context that also ends on an abort, and when the executor closes.
func (r *run) untilInterrupted(ctx context.Context) (context.Context, func()) {
	ctx, stop := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-r.Abort:
			stop(nil)
		case <-r.e.closing:
			stop(errExecutorClosed)
		case <-ctx.Done():
		}
	}()
	return ctx, func() { stop(nil) }
}

// interrupted returns the result of an attempt that has been told to stop, if this one has.
func (r *run) interrupted(ctx context.Context) (lifecycle.Result, bool) {
	isCancelled := ctx.Err() != nil && !errors.Is(context.Cause(ctx), errExecutorClosed)
	if isCancelled || isClosed(r.Abort) {
		return cancelled, true
	}
	return lost, isClosed(r.e.closing)
}

// prepare checks that the attempt may run here, and looks up its timeout and its secrets.
func (r *run) prepare() (err error) {
	switch {
	case !r.Admin && !r.confined && !r.e.cfg.AllowUnsandboxed:
		return fmt.Errorf("this server runs only administrators' jobs, because it cannot sandbox the others (%w). "+
			"The operator can install bubblewrap and let it create namespaces, "+
			"or set executor.allow_unsandboxed to trust every user", r.e.unconfined)
	case !r.Admin && r.Granted.GPU > 0:
		return errGPUsForAdmins
	}
	if err := r.e.checkImage(r.Spec); err != nil {
		return err
	}
	if r.Spec.Timeout != "" {
		r.timeout, err = r.Spec.Timeout.Parse()
		if err != nil {
			return err
		}
	}
	r.secrets, err = findSecrets(r.e.cfg.SecretsDir, r.Granted.Secrets)
	return err
}

// execute takes what the attempt needs (image, GPUs, ports and scratch), runs it, and gives all that back.
func (r *run) execute(ctx context.Context) lifecycle.Result {
	if result, ok := r.interrupted(ctx); ok {
		return result
	}
	err := r.prepare()
	if err != nil {
		return platformError(err)
	}
	space := r.e.enforcer.measureDisk()
	if space.Room() == 0 && r.e.isSetUp {
		return lifecycle.LostToShortage(shortage.Disk, "the disk of scratch is at its floor of free space")
	}
	ctx, stop := r.untilInterrupted(ctx)
	defer stop()
	if r.e.needsImage(r.Spec) {
		r.image, err = r.fetchImage(ctx)
		if err != nil {
			return r.unlessInterrupted(ctx, platformError(err))
		}
		defer r.image.Release()
	}
	r.gpus, err = r.e.gpus.take(r.Granted.GPU)
	if err != nil {
		return platformError(err)
	}
	defer r.e.gpus.release(r.gpus)
	if r.Serving != nil {
		defer func() { r.e.ports.release(r.ports) }()
		awaitSpareDescriptors(ctx) // Without one, every port would look taken.
		if err := r.takePorts(); err != nil {
			return platformError(err)
		}
	}
	r.scratch, err = r.e.scratches.take(r.confined && r.e.sandbox.dropsRoot)
	if err != nil {
		return platformError(fmt.Errorf("making the scratch directory: %w", err))
	}
	r.limits = r.enforceLimits(ctx, space)
	defer r.limits.end()
	defer func() {
		err := r.e.scratches.release(r.scratch, !r.hasSurvivors)
		r.warn("cannot remove a scratch directory", err)
	}()
	return r.limits.finalResult(r.commandWithFiles(r.limits.ctx))
}

// unlessInterrupted returns the failure of a step, unless the step may have failed because it was stopped.
func (r *run) unlessInterrupted(ctx context.Context, failure lifecycle.Result) lifecycle.Result {
	if result, ok := r.interrupted(ctx); ok {
		return result
	}
	return failure
}

// warn logs an error that does not change the attempt's result. It does nothing for nil.
func (r *run) warn(message string, err error) {
	if err != nil {
		r.e.log.Warn(message, "batch", r.BatchID, "job", r.JobID, "error", err)
	}
}

// jobLog is an attempt's log. It keeps the first bytes, which say why bubblewrap or a probe failed.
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
		_, _ = l.to.Write(p) // It never fails.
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
