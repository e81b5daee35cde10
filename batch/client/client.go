// Package client is Sheaf's Go SDK.
//
// [Client.Submit] takes any number of jobs, [Client.Wait] follows a batch to its end, and
// [Client.Replace] changes a job's spec. [NewBatch] and [NewJob] build what they take. Every other
// route has a method of its own, whose types are those of package batch.
//
//	c, err := client.New(client.Config{URL: url, Token: token})
//	…
//	submitted, err := c.Submit(ctx, client.NewBatch("hello").Add(
//		client.NewJob("greet").Shell("echo hello"),
//		client.NewJob("part").Shell("echo goodbye").After("greet"),
//	).Submission())
//	…
//	status, err := c.Wait(ctx, submitted.BatchID, nil)
//
// Each call is sent again after a transient failure. Writes carry an idempotency key, so a reply that
// is lost on its way never makes anything happen twice. A refusal is an [*Error].
//
// To read the source, start at submit.go for submissions, and at request.go for any other call.
package client

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"example.com/sheaf/batch"
)

// DefaultRetryFor is the default of Config.RetryFor.
const DefaultRetryFor = 2 * time.Minute

// Config says how to reach a server. Only URL is required.
type Config struct {
	URL   string
	Token string
	// HTTPClient should have no Timeout, since logs and files are streamed.
	HTTPClient *http.Client
	// UserAgent is the client that a batch's reason trail shows.
	UserAgent string
	// RetryFor is how long after its first failure a request may be sent again. If it is negative,
	// none is.
	RetryFor time.Duration
	// OnRetry is told of each failure that is followed by a pause and another try. Calls may overlap.
	OnRetry func(err error, pause time.Duration)
}

// Client calls one server, or several behind one URL. It is safe for concurrent use.
type Client struct {
	config Config
	http   http.Client
	// reached is true once the server has answered.
	reached atomic.Bool
	// maxConflicts bounds Replace. Only tests change it.
	maxConflicts int
}

// New returns a client. It does not contact the server.
func New(config Config) (*Client, error) {
	if !isServerURL(config.URL) {
		return nil, fmt.Errorf("%s is not a server's URL, such as http://127.0.0.1:8080", batch.Quote(config.URL))
	}
	config.URL = strings.TrimRight(config.URL, "/")
	config.Token = strings.TrimSpace(config.Token)
	if strings.ContainsFunc(config.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("the token must be printable ASCII with no spaces")
	}
	config.UserAgent = cmp.Or(config.UserAgent, "sheaf-go")
	config.RetryFor = cmp.Or(config.RetryFor, DefaultRetryFor)
	c := &Client{config: config, maxConflicts: maxConflicts}
	if config.HTTPClient != nil {
		c.http = *config.HTTPClient
	} else {
		c.http.Transport = newTransport()
	}
	// A redirect would turn a write into a GET, or take the token elsewhere.
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c, nil
}

func isServerURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil {
		return false
	}
	return (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.RawQuery == "" && u.Fragment == ""
}

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		ForceAttemptHTTP2:     true,
		MaxIdleConnsPerHost:   32,
		IdleConnTimeout:       time.Minute,
		TLSHandshakeTimeout:   30 * time.Second,
		ResponseHeaderTimeout: 10 * time.Minute,
	}
}

// An Option qualifies one write.
type Option func(*request)

// WithKey sets the idempotency key, so that the write is safe to repeat from another process too.
// Without it each call has a random key of its own.
func WithKey(key string) Option { return func(r *request) { r.key = key } }

// WithReason gives a reason for the batch's trail.
func WithReason(reason string) Option { return func(r *request) { r.set("reason", reason) } }

// IfVersion makes a change fail with batch.CodeStaleVersion unless its batch or job has this
// version. 0 stands for any.
func IfVersion(version int64) Option { return func(r *request) { r.version = version } }
