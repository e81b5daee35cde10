package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"time"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = 5 * time.Second
)

// passing marks a fault of the network, which another try may not meet.
type passing struct{ error }

func (p passing) Unwrap() error { return p.error }

// classify takes a server that has never answered and cannot be dialled for a wrong URL, which no
// one wants to wait for. One that has answered is probably restarting.
func (c *Client) classify(err error) error {
	op, isOp := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case isOp && op.Op == "dial" && !c.reached.Load():
		return fmt.Errorf("cannot reach %s: %w", c.config.URL, op.Err)
	case untrusted, errors.Is(err, http.ErrSchemeMismatch):
		return err
	}
	return passing{err}
}

// retries paces the tries of one request.
type retries struct {
	config   *Config
	failures int
	since    time.Time
}

func (c *Client) newRetries() *retries { return &retries{config: &c.config} }

// pause waits until the request that failed may be sent again, or else returns why it may not.
func (r *retries) pause(ctx context.Context, failure error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	pause := backoff(r.failures)
	if refusal, ok := errors.AsType[*Error](failure); ok && refusal.Code.Retryable() {
		pause += refusal.RetryAfter
	} else if _, ok := errors.AsType[passing](failure); !ok {
		return failure
	}
	r.failures++
	if r.failures == 1 {
		r.since = time.Now()
	}
	if time.Since(r.since)+pause > r.config.RetryFor {
		return failure
	}
	if r.config.OnRetry != nil {
		r.config.OnRetry(failure, pause)
	}
	if err := sleep(ctx, pause); err != nil {
		return fmt.Errorf("%w, while waiting to try again after: %w", err, failure)
	}
	return nil
}

// backoff doubles with each failure, and is spread so that clients who failed together part.
func backoff(failures int) time.Duration {
	most := min(firstPause<<min(failures, 10), longestPause)
	return most/4 + rand.N(most*3/4)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
