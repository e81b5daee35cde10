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

// Quota is one request's share of the bytes in flight. A nil Quota is not limited.
type Quota struct {
	admission *admission
	user      int64
	bytes     int64
}

// NewQuota returns an empty Quota, which the caller must release.
func (a *App) NewQuota(c *Caller) *Quota { return &Quota{admission: a.admission, user: c.id} }

// InFlightBytes is what all quotas add up to.
func (a *App) InFlightBytes() int64 {
	a.admission.mu.Lock()
	defer a.admission.mu.Unlock()
	return a.admission.used
}

// Bytes is the size of the quota.
func (q *Quota) Bytes() int64 {
	if q == nil {
		return 0
	}
	return q.bytes
}

// GrowTo grows the quota to at least bytes, waiting a little for room.
func (q *Quota) GrowTo(ctx context.Context, bytes int64) error {
	if q == nil {
		return nil
	}
	ad := q.admission
	// Whatever is within the limits on a request must be admissible.
	more := min(bytes, ad.capacity/2) - q.bytes
	freed := ad.take(q, more)
	if freed == nil {
		return nil
	}
	wait := ad.wait
	if q.bytes > 0 {
		// A quota that has bytes gives up sooner, since the requests that it waits for may be waiting for those.
		wait /= 5
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for freed != nil {
		select {
		case <-freed:
			freed = ad.take(q, more)
		case <-ctx.Done():
			return batch.Errorf(batch.CodeOverloaded,
				"the server has no room for this request now; send it again shortly, or send fewer at once")
		}
	}
	return nil
}

// take returns nil if the bytes were added to the quota, and otherwise a channel to wait on.
func (ad *admission) take(q *Quota, more int64) <-chan struct{} {
	if more <= 0 {
		return nil
	}
	ad.mu.Lock()
	defer ad.mu.Unlock()
	own := ad.byUser[q.user]
	room := ad.capacity - (ad.used - own)
	if own > q.bytes {
		room /= 2 // The user has other requests in flight.
	}
	if own+more > room {
		if ad.freed == nil {
			ad.freed = make(chan struct{})
		}
		return ad.freed
	}
	ad.used += more
	ad.byUser[q.user] += more
	q.bytes += more
	return nil
}

// Release gives the bytes back.
func (q *Quota) Release() {
	if q.Bytes() == 0 {
		return
	}
	ad := q.admission
	ad.mu.Lock()
	defer ad.mu.Unlock()
	ad.byUser[q.user] -= q.bytes
	if ad.byUser[q.user] == 0 {
		delete(ad.byUser, q.user)
	}
	ad.used -= q.bytes
	q.bytes = 0
	if ad.freed != nil {
		close(ad.freed)
		ad.freed = nil
	}
}
