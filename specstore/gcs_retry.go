package specstore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"cloud.google.com/go/storage"
)

// retryPolicy bounds a call to GCS in time. It stands in for the library's own
// retries, which wait on a stalled request for as long as the context allows,
// and do not cover unbuffered uploads.
type retryPolicy struct {
	attempt    time.Duration // after this long a request counts as stalled
	total      time.Duration
	firstPause time.Duration // doubles up to maxPause
	maxPause   time.Duration
}

var defaultRetryPolicy = retryPolicy{
	attempt:    8 * time.Second,
	total:      20 * time.Second,
	firstPause: 50 * time.Millisecond,
	maxPause:   2 * time.Second,
}

// forSize allows for the time to transfer that many bytes over a slow link.
func (p retryPolicy) forSize(bytes int64) retryPolicy {
	const bytesPerSecond, maxSeconds = 4 << 20, 10
	transfer := time.Duration(min(bytes/bytesPerSecond, maxSeconds)) * time.Second
	p.attempt += transfer
	p.total += transfer
	return p
}

// run repeats call, which must be idempotent, until it succeeds, fails for good
// or runs out of time.
func (p retryPolicy) run(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, p.total)
	defer cancel()
	for pause := p.firstPause; ; pause = min(2*pause, p.maxPause) {
		attemptCtx, endAttempt := context.WithTimeout(ctx, p.attempt)
		err := call(attemptCtx)
		stalled := attemptCtx.Err() != nil
		endAttempt()
		if err == nil || (!stalled && !storage.ShouldRetry(err)) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w; the last attempt gave: %w", ctx.Err(), err)
		case <-time.After(pause/2 + rand.N(pause/2)):
		}
	}
}
