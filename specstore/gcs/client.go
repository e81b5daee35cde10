// Package gcs is Sheaf's one client for Google Cloud Storage. The server opens it with its own
// credentials for the object store, and a job's file copies open it with the user's.
//
// Start at OpenAsServer and OpenAsUser, which also choose how calls are retried. Bucket has the calls.
package gcs

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"cloud.google.com/go/storage"
	"golang.org/x/oauth2"
	"google.golang.org/api/option"
)

const (
	googleEndpoint = "https://storage.googleapis.com/storage/v1/"

	// These match the transport that the library builds for GCS.
	maxIdleConnections = 100
	idleTimeout        = 90 * time.Second

	// These bound the requests that are made for a user.
	maxUserTries = 8
	replyTimeout = 2 * time.Minute
	tokenTimeout = 30 * time.Second
)

// Client is a connection to GCS, or to an emulator. It is safe for concurrent use.
type Client struct {
	// Retry may be changed before the first call.
	Retry RetryPolicy

	storage *storage.Client
	// transport is nil if the library made its own.
	transport *http.Transport
}

// OpenAsServer connects with this process's default credentials. emulator is "host:port", a URL, or
// "" for GCS itself. No credentials are looked for or sent to an emulator.
//
// A request to the server may be waiting for a call, so each is retried for only a short time.
func OpenAsServer(ctx context.Context, emulator string) (*Client, error) {
	client := &Client{Retry: serverRetryPolicy}
	var options []option.ClientOption
	if emulator != "" {
		endpoint, err := endpointOf(emulator)
		if err != nil {
			return nil, err
		}
		client.transport = &http.Transport{MaxIdleConnsPerHost: maxIdleConnections, IdleConnTimeout: idleTimeout}
		options = withoutDefaultCredentials(endpoint, client.transport)
	}
	if err := client.connect(ctx, options); err != nil {
		return nil, err
	}
	client.storage.SetRetry(storage.WithPolicy(storage.RetryNever)) // RetryPolicy says why.
	return client, nil
}

// OpenAsUser connects with the KeyFile in credentialsDir, and never with this process's own
// credentials. Only an emulator can be used without a key.
//
// A user's files may be of any size and are streamed, so the library does the retrying. It resumes a
// download where it broke, and repeats one chunk of an upload.
func OpenAsUser(ctx context.Context, credentialsDir, emulator string) (*Client, error) {
	endpoint, err := endpointOf(emulator)
	if err != nil {
		return nil, err
	}
	client := &Client{transport: &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		TLSHandshakeTimeout:   replyTimeout,
		ResponseHeaderTimeout: replyTimeout,
		MaxIdleConnsPerHost:   maxIdleConnections,
	}}

	var transport http.RoundTripper
	tokens, err := userTokens(ctx, credentialsDir, &http.Client{Transport: client.transport, Timeout: tokenTimeout})
	switch {
	case err == nil:
		transport = &oauth2.Transport{Source: tokens, Base: client.transport}
	case emulator != "" && errors.Is(err, errNoCredentials):
		transport = client.transport
	default:
		return nil, err
	}

	if err := client.connect(ctx, withoutDefaultCredentials(endpoint, transport)); err != nil {
		return nil, err
	}
	// An upload replaces its object, so it is safe to repeat.
	client.storage.SetRetry(storage.WithPolicy(storage.RetryAlways), storage.WithMaxAttempts(maxUserTries))
	return client, nil
}

// withoutDefaultCredentials keeps the library from looking for this process's credentials. Requests
// carry only what the transport adds.
func withoutDefaultCredentials(endpoint string, transport http.RoundTripper) []option.ClientOption {
	return []option.ClientOption{
		option.WithoutAuthentication(),
		option.WithEndpoint(endpoint),
		option.WithHTTPClient(&http.Client{Transport: transport}),
	}
}

func (c *Client) connect(ctx context.Context, options []option.ClientOption) error {
	// Client metrics would ask the metadata server where we run. Reads default to the XML API, which
	// emulators serve only under one host name.
	options = append(options, storage.WithDisabledClientMetrics(), storage.WithJSONReads())
	// Credentials may keep the context, to refresh their tokens with.
	client, err := storage.NewClient(context.WithoutCancel(ctx), options...)
	if err != nil {
		return fmt.Errorf("connecting to Google Cloud Storage: %w", err)
	}
	c.storage = client
	return nil
}

// endpointOf returns the URL of an emulator's JSON API, or that of GCS itself for "".
func endpointOf(emulator string) (string, error) {
	if emulator == "" {
		return googleEndpoint, nil
	}
	address := emulator
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	endpoint, err := url.Parse(address)
	if err != nil || endpoint.Host == "" {
		return "", fmt.Errorf("invalid storage emulator address %q: want host:port", emulator)
	}
	endpoint.Path = "/storage/v1/"
	return endpoint.String(), nil
}

// Close releases the client's connections. No call may be in flight.
func (c *Client) Close() error {
	if c.transport != nil {
		c.transport.CloseIdleConnections()
	}
	return c.storage.Close()
}
