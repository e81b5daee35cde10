package app

import (
	"context"
	"sync"
	"time"

	"example.com/sheaf/batch"
)

// admission bounds the memory of the requests in flight. Beyond a first request, a user gets at
// most half of what the others leave, so however much some users send there is room for one more.
type admission struct {
	capacity int64
	wait     time.Duration

	mu     sync.Mutex
	used   int64
	byUser map[int64]int64
	// freed is closed, and replaced, when bytes are given back while someone waits.
	freed chan struct{}
}

func newAdmission(capacity int64, wait time.Duration) *admission {
	return &admission{capacity: capacity, wait: wait, byUser: map[int64]int64{}}
}

// Quota is one request's share of the bytes in flight. A nil Hold is not limited.
type Quota struct {
	admission *admission
	user      int64
	bytes     int64
}

// NewQuota returns an empty Hold, which the caller must release.
func (s *App) NewQuota(c *Caller) *Quota { return &Quota{admission: s.admission, user: c.id} }

// InFlightBytes is what all holds add up to.
func (s *App) InFlightBytes() int64 {
	s.admission.mu.Lock()
	defer s.admission.mu.Unlock()
	return s.admission.used
}

// Bytes is the size of the hold.
func (h *Quota) Bytes() int64 {
	if h == nil {
		return 0
	}
	return h.bytes
}

// GrowTo grows the hold to at least bytes, waiting a little for room.
func (h *Quota) GrowTo(ctx context.Context, bytes int64) error {
	if h == nil {
		return nil
	}
	a := h.admission
	// Whatever is within the limits on a request must be admissible.
	more := min(bytes, a.capacity/2) - h.bytes
	freed := a.take(h, more)
	if freed == nil {
		return nil
	}
	wait := a.wait
	if h.bytes > 0 {
		wait /= 5 // it may be holding what those whom it waits for need
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for ; freed != nil; freed = a.take(h, more) {
		select {
		case <-freed:
		case <-ctx.Done():
			return batch.Errorf(batch.CodeOverloaded, "the server has no room for this request now; send it again shortly, or send fewer at once")
		}
	}
	return nil
}

// take returns nil if the bytes were added to the hold, and otherwise a channel to wait on.
func (a *admission) take(h *Quota, more int64) <-chan struct{} {
	if more <= 0 {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	own := a.byUser[h.user]
	room := a.capacity - (a.used - own)
	if own > h.bytes {
		room /= 2
	}
	if own+more > room {
		if a.freed == nil {
			a.freed = make(chan struct{})
		}
		return a.freed
	}
	a.used, a.byUser[h.user], h.bytes = a.used+more, own+more, h.bytes+more
	return nil
}

// Release gives the bytes back.
func (h *Quota) Release() {
	if h.Bytes() == 0 {
		return
	}
	a := h.admission
	a.mu.Lock()
	defer a.mu.Unlock()
	a.byUser[h.user] -= h.bytes
	if a.byUser[h.user] == 0 {
		delete(a.byUser, h.user)
	}
	a.used, h.bytes = a.used-h.bytes, 0
	if a.freed != nil {
		close(a.freed)
		a.freed = nil
	}
}
