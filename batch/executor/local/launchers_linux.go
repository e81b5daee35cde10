package local

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"example.com/sheaf/batch/executor/local/launcher"
)

const (
	// launcherIdleTime is how long a launcher is kept after it has started a job. It holds the mounts of its view, and
	// any secrets in it.
	launcherIdleTime = 10 * time.Second
	// launcherAnswerTime is how long a job waits for a launcher that an earlier job started. One that was stopped, or is
	// stuck in a file system, would otherwise hold up every job that has its view.
	launcherAnswerTime = 10 * time.Second
	maxLaunchers       = 8
)

// launcherPool keeps a launcher for each view in which jobs have lately started.
type launcherPool struct {
	bubblewrap bubblewrap
	idleTime   time.Duration
	answerTime time.Duration

	mu sync.Mutex
	// kept is in the order of last use.
	kept []*pooledLauncher
}

type pooledLauncher struct {
	key planKey
	// built closes once launcher or err is set. abandon cuts the building short.
	built    chan struct{}
	launcher *launcher.Launcher
	err      error
	abandon  context.CancelFunc

	// The pool's mu guards the rest.

	// users counts the jobs that are starting. A launcher is closed when it has none and is no longer kept.
	users int
	idle  *time.Timer
}

// newLauncherPool makes the server adopt orphans until the pool is closed.
func newLauncherPool(program, scratchDir string, stdin *os.File) *launcherPool {
	orphans.adopt(1)
	return &launcherPool{
		bubblewrap: bubblewrap{program, scratchDir, stdin},
		idleTime:   launcherIdleTime,
		answerTime: launcherAnswerTime,
	}
}

// start starts a command in the sandbox that the plan describes. The caller must reap its init, and call releaseInit.
func (p *launcherPool) start(ctx context.Context, plan *sandboxPlan, command launcher.Command) (*launcher.Job, error) {
	key := plan.key()
	// The last try builds a launcher of its own, so that a machine whose mounts keep changing still runs jobs.
	const tries = 3
	for try := 1; ; try++ {
		l, isNew := p.take(key, plan, try == tries)
		job, err := l.start(ctx, command, isNew, p.answerTime)
		isGone := errors.Is(err, launcher.ErrGone)
		p.release(l, isGone || l.hasFailed())
		if !isGone || try == tries {
			return job, err
		}
	}
}

func releaseInit(job *launcher.Job) {
	orphans.Release(job.PID)
	job.Close()
}

// take returns a launcher, which may still be being built, and which must be released.
func (p *launcherPool) take(key planKey, plan *sandboxPlan, mustBeNew bool) (l *pooledLauncher, isNew bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.kept, func(l *pooledLauncher) bool { return l.key == key })
	if i >= 0 && mustBeNew {
		p.discard(p.kept[i])
	}
	isNew = i < 0 || mustBeNew
	if isNew {
		l = p.build(key, plan)
	} else {
		l = p.kept[i]
		p.kept = slices.Delete(p.kept, i, i+1)
	}
	l.users++
	p.kept = append(p.kept, l)
	if len(p.kept) > maxLaunchers {
		p.discard(p.kept[0])
	}
	return l, isNew
}

// build needs mu.
func (p *launcherPool) build(key planKey, plan *sandboxPlan) *pooledLauncher {
	ctx, abandon := context.WithCancel(context.Background())
	l := &pooledLauncher{key: key, built: make(chan struct{}), abandon: abandon}
	l.idle = time.AfterFunc(p.idleTime, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if l.users == 0 {
			p.discard(l)
		}
	})
	go func() {
		defer close(l.built)
		l.launcher, l.err = p.bubblewrap.startLauncher(ctx, plan)
	}()
	return l
}

func (p *launcherPool) release(l *pooledLauncher, isUseless bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if isUseless {
		p.discard(l)
	}
	l.users--
	if slices.Contains(p.kept, l) {
		l.idle.Reset(p.idleTime)
	} else if l.users == 0 {
		go l.close()
	}
}

// discard gives a launcher to no further job. It needs mu.
func (p *launcherPool) discard(l *pooledLauncher) {
	i := slices.Index(p.kept, l)
	if i < 0 {
		return
	}
	p.kept = slices.Delete(p.kept, i, i+1)
	l.idle.Stop()
	if l.users == 0 {
		go l.close()
	}
}

// close must not be called while a job is starting.
func (p *launcherPool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.kept {
		l.idle.Stop()
		l.close()
	}
	p.kept = nil
	orphans.adopt(-1)
}

// start returns launcher.ErrGone if another launcher may do better. A new one was built after the job had asked for it,
// so both its view and its failure hold for that job.
func (l *pooledLauncher) start(
	ctx context.Context, command launcher.Command, isNew bool, answerTime time.Duration,
) (*launcher.Job, error) {
	if !isNew {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, answerTime, launcher.ErrGone)
		defer cancel()
	}
	select {
	case <-l.built:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if !isNew && (l.err != nil || !l.launcher.IsCurrent()) {
		return nil, launcher.ErrGone
	}
	if l.err != nil {
		return nil, l.err
	}
	return l.launcher.Start(ctx, command, orphans)
}

func (l *pooledLauncher) hasFailed() bool { return isClosed(l.built) && l.err != nil }

func (l *pooledLauncher) close() {
	l.abandon()
	<-l.built
	if l.err == nil {
		l.launcher.Close()
	}
}
