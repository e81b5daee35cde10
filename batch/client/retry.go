package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// transientError marks a failure of the network, which another try may not meet.
type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

// classify decides whether an error of the HTTP client is transient. If a server has never answered and
// cannot be dialled, the URL is probably wrong, and no one wants to wait for it. One that has answered
// before is probably restarting.
func (c *Client) classify(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" && !c.reached.Load() {
		return fmt.Errorf("cannot reach %s: %w", c.config.URL, op.Err)
	}
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if isUntrusted || errors.Is(err, http.ErrSchemeMismatch) {
		return err
	}
	return transientError{err}
}

// retryable reports whether a request may be sent again after err, and what pause the server asked for.
func retryable(err error) (retryAfter time.Duration, ok bool) {
	if refusal, isRefusal := errors.AsType[*Error](err); isRefusal && refusal.Code.Retryable() {
		return refusal.RetryAfter, true
	}
	_, ok = errors.AsType[transientError](err)
	return 0, ok
}

// retrier paces the tries of one request. It does not use backoff.Retry, which counts its time limit
// from the first try and not from the first failure, and does not spread a Retry-After.
type retrier struct {
	config *Config
	pauses backoff.ExponentialBackOff
	// failingSince is zero before the first failure.
	failingSince time.Time
}

func (c *Client) newRetrier() *retrier {
	// A pause is between a quarter and the whole of a bound that doubles from 50 ms to 5 s, so that clients
	// that failed together do not return together. The library wants the middle of that range.
	pauses := backoff.ExponentialBackOff{
		InitialInterval:     50 * time.Millisecond * 5 / 8,
		MaxInterval:         5 * time.Second * 5 / 8,
		Multiplier:          2,
		RandomizationFactor: 0.6,
	}
	return &retrier{config: &c.config, pauses: pauses}
}

// reset forgets the failures so far.
func (r *retrier) reset() {
	r.pauses.Reset()
	r.failingSince = time.Time{}
}

// wait returns nil once the request that failed may be sent again, or else the reason why it may not.
func (r *retrier) wait(ctx context.Context, failure error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	retryAfter, ok := retryable(failure)
	if !ok {
		return failure
	}
	if r.failingSince.IsZero() {
		r.failingSince = time.Now()
	}
	pause := retryAfter + r.pauses.NextBackOff()
	if time.Since(r.failingSince)+pause > r.config.RetryFor {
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

// retry calls try until it succeeds, or until the retrier gives up.
func retry[T any](ctx context.Context, r *retrier, try func() (T, error)) (T, error) {
	for {
		result, err := try()
		if err == nil {
			return result, nil
		}
		if err := r.wait(ctx, err); err != nil {
			return result, err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
