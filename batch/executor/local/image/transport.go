package image

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxRedirects is enforced here because the library's client follows any number.
	maxRedirects = 10
	// maxDocumentBytes bounds what is read into memory: an index, a manifest or a configuration.
	maxDocumentBytes = 8 << 20
	// adminDialTimeout is divided among a host's addresses, so that a dead one leaves time for the next.
	adminDialTimeout = 20 * time.Second
)

var (
	errStalled      = errors.New("it did not answer in time")
	errRedirects    = errors.New("the registry redirects too many times")
	errLongDocument = errors.New("its manifest or configuration is larger than 8Mi")
)

// connectionError means that a host gave no answer, or not all of one.
type connectionError struct {
	host string
	err  error
}

func (e *connectionError) Error() string { return e.host + ": " + e.err.Error() }
func (e *connectionError) Unwrap() error { return e.err }

// connections carries every request of one attempt to pull: to the registry, its token service, and
// wherever they redirect. It shares no connection with another attempt, so it knows all addresses used.
type connections struct {
	transport *http.Transport
	stall     time.Duration
	// streaming is set once replies are layers, which are not held in memory and may be of any length.
	streaming atomic.Bool

	mu        sync.Mutex
	addresses []netip.Addr
	proxied   bool // a proxy was used, so the addresses behind it are not known
}

type proxyFunc func(*http.Request) (*url.URL, error)

func newConnections(cache *Cache, admin bool) *connections {
	c := &connections{stall: cache.limits.stall}
	c.transport = &http.Transport{ForceAttemptHTTP2: true, MaxResponseHeaderBytes: 64 << 10}
	dial := cache.rules.DialContext
	if admin {
		dial = (&net.Dialer{Timeout: adminDialTimeout}).DialContext
		c.transport.Proxy = c.noteUse(cache.proxy)
	}
	c.transport.DialContext = func(ctx context.Context, network, hostPort string) (net.Conn, error) {
		conn, err := dial(ctx, network, hostPort)
		if err != nil {
			return nil, err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.addresses = append(c.addresses, conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap())
		return conn, nil
	}
	return c
}

func (c *connections) noteUse(choose proxyFunc) proxyFunc {
	return func(request *http.Request) (*url.URL, error) {
		proxy, err := choose(request)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.proxied = c.proxied || proxy != nil
		return proxy, err
	}
}

// origin describes the connections made so far.
func (c *connections) origin(anonymous bool) origin {
	c.mu.Lock()
	defer c.mu.Unlock()
	return origin{Public: anonymous && !c.proxied, Addresses: slices.Clone(c.addresses)}
}

// RoundTrip ends a request whose host stays silent for too long, before its reply or in the middle of it.
func (c *connections) RoundTrip(request *http.Request) (*http.Response, error) {
	if countRedirects(request) > maxRedirects {
		return nil, errRedirects
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	timer := time.AfterFunc(c.stall, func() { cancel(errStalled) })
	response, err := c.transport.RoundTrip(request.WithContext(ctx))
	timer.Stop()
	if err != nil {
		err = connectionFailure(ctx, request.URL.Host, err)
		cancel(nil)
		return nil, err
	}
	response.Body = &watchedBody{
		body: response.Body, host: request.URL.Host, bounded: !c.streaming.Load(),
		ctx: ctx, cancel: cancel, timer: timer, stall: c.stall,
	}
	return response, nil
}

func countRedirects(request *http.Request) int {
	count := 0
	for ; request.Response != nil; request = request.Response.Request {
		count++
	}
	return count
}

func connectionFailure(ctx context.Context, host string, err error) error {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return &connectionError{host, err}
}

// watchedBody runs the timer only during a read, so that a slow disk is not taken for a silent host.
type watchedBody struct {
	body    io.ReadCloser
	host    string
	bounded bool
	read    int64

	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	stall  time.Duration
}

func (b *watchedBody) Read(buffer []byte) (int, error) {
	b.timer.Reset(b.stall)
	n, err := b.body.Read(buffer)
	b.timer.Stop()
	b.read += int64(n)
	if b.bounded && b.read > maxDocumentBytes {
		return n, errLongDocument
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return n, connectionFailure(b.ctx, b.host, err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}
