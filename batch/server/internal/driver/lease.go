package driver

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"example.com/sheaf/db"
)

// No step here compares two machines' clocks. A rival takes over after it has itself watched the
// lease stand still for a whole term, and a leader that could not renew kills its attempts somewhat
// sooner, counting from before its last renewal. So no job runs in two places.
const (
	renewalsPerTerm = 10
	trustedShare    = 0.85
)

// lease is a lease that this server has taken.
type lease struct {
	*Driver
	epoch int64
	// predecessorSeen is the last sign of life of the leader before.
	predecessorSeen time.Time
	// held ends when another server has the lease, or this one gives it up.
	held context.Context
	end  context.CancelFunc
	// paused is as of the last renewal.
	paused atomic.Bool

	mu sync.Mutex
	// trusted ends when a rival might be about to take over. A renewal replaces one that has ended.
	trusted  context.Context
	distrust context.CancelFunc
	timer    *time.Timer
}

// awaitLease returns nil if ctx ends first.
func (d *Driver) awaitLease(ctx context.Context, justStarted bool) *lease {
	var watched db.Lease
	var since time.Time
	for first := true; ctx.Err() == nil && (first || pause(ctx, min(d.config.Lease/renewalsPerTerm, 500*time.Millisecond))); first = false {
		if paused, err := d.db.Paused(ctx); paused || err != nil {
			continue
		}
		current, err := d.db.Lease(ctx)
		if err != nil {
			continue
		}
		if current.Epoch != watched.Epoch || !current.RenewedAt.Equal(watched.RenewedAt) {
			watched, since = current, time.Now()
		}
		// An executor's id is its own again only after it has killed what its predecessor left.
		// Once deposed, though, a driver that sees its own id is looking at a copy of its data directory.
		free := current.Holder == "" || justStarted && current.Holder == d.info.ID
		if !free && time.Since(since) <= current.TTL {
			continue
		}
		asked := time.Now()
		holder := db.LeaseHolder{ID: d.info.ID, Caveats: d.info.Caveats, Machine: d.info.Machine()}
		epoch, err := d.db.TakeLease(ctx, current, holder, d.config.Lease)
		if err != nil {
			continue
		}
		l := &lease{Driver: d, epoch: epoch, predecessorSeen: current.RenewedAt}
		l.held, l.end = context.WithCancel(context.WithoutCancel(ctx))
		l.trustFrom(asked)
		return l
	}
	return nil
}

func (l *lease) trustFrom(asked time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.trusted == nil || l.timer != nil && !l.timer.Stop() {
		l.trusted, l.distrust = context.WithCancel(l.held)
	}
	// Whatever keeps one server from writing to SQLite keeps its rivals from it too.
	if distrust := l.distrust; l.db.Networked() {
		l.timer = time.AfterFunc(time.Duration(trustedShare*float64(l.config.Lease))-time.Since(asked), func() {
			if l.held.Err() == nil {
				l.log.Error("the driver could not renew its lease, and is killing its jobs so that they can be retried")
			}
			distrust()
		})
	}
}

// trust returns the context that attempts started now must not outlive.
func (l *lease) trust() context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.trusted
}

// keep renews the lease for as long as it is held.
func (l *lease) keep() {
	for pause(l.held, l.config.Lease/renewalsPerTerm) {
		asked := time.Now()
		ctx, cancel := context.WithTimeout(l.held, l.config.Lease/3)
		if err := l.noteLoss(l.db.RenewLease(ctx, l.epoch, l.config.Lease)); err == nil {
			l.trustFrom(asked)
			if paused, err := l.db.Paused(ctx); err == nil {
				l.paused.Store(paused)
			}
		}
		cancel()
	}
}

// noteLoss ends the lease if err says that it is lost, and returns err.
func (l *lease) noteLoss(err error) error {
	if errors.Is(err, db.ErrNotLeader) && l.held.Err() == nil {
		l.log.Warn("another server has become the driver")
		l.end()
	}
	return err
}

// release may be called only when no attempt is left.
func (l *lease) release() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.held), 2*time.Second)
	defer cancel()
	_ = l.db.ReleaseLease(ctx, l.epoch) // if it fails, the lease runs out
}
