package transfer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"cloud.google.com/go/storage"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/option"
)

// KeyFile is the name of the key within a credentials secret.
const KeyFile = "key.json"

const (
	gcsEndpoint  = "https://storage.googleapis.com/storage/v1/"
	gcsAttempts  = 8
	replyTimeout = 2 * time.Minute
	// maxChunk is what one upload holds in memory, in order to retry it.
	maxChunk = 8 << 20
)

var errNoCredentials = errors.New("gs:// needs the user's own credentials: an administrator must give the user a credentials_secret that holds " + KeyFile)

type gcsClient struct {
	*storage.Client
	transport *http.Transport
}

func openGCS(ctx context.Context, credentialsDir, emulator string) (*gcsClient, error) {
	endpoint, err := endpointOf(emulator)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSHandshakeTimeout: replyTimeout, ResponseHeaderTimeout: replyTimeout}
	transport.MaxIdleConnsPerHost = ParallelCopies
	httpClient := &http.Client{Transport: transport}
	// The token source keeps its context, which has to outlast this step.
	ctx = context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, &http.Client{Transport: transport, Timeout: 30 * time.Second})
	switch tokens, err := userTokens(ctx, credentialsDir); {
	case err == nil:
		httpClient.Transport = &oauth2.Transport{Source: tokens, Base: transport}
	case emulator == "" || !errors.Is(err, errNoCredentials):
		return nil, err
	}
	// Our transport does the signing, so that the library never looks for the server's credentials.
	client, err := storage.NewClient(ctx, option.WithoutAuthentication(), option.WithHTTPClient(httpClient),
		option.WithEndpoint(endpoint), storage.WithDisabledClientMetrics(), storage.WithJSONReads())
	if err != nil {
		return nil, fmt.Errorf("connecting to Google Cloud Storage: %w", err)
	}
	// An upload replaces its object, so it is safe to repeat.
	client.SetRetry(storage.WithPolicy(storage.RetryAlways), storage.WithMaxAttempts(gcsAttempts))
	return &gcsClient{client, transport}, nil
}

func (c *gcsClient) close() {
	c.Close()
	c.transport.CloseIdleConnections()
}

func endpointOf(emulator string) (string, error) {
	if emulator == "" {
		return gcsEndpoint, nil
	}
	if !strings.Contains(emulator, "://") {
		emulator = "http://" + emulator
	}
	endpoint, err := url.Parse(emulator)
	if err != nil || endpoint.Host == "" {
		return "", fmt.Errorf("invalid storage emulator address %q: want host:port", emulator)
	}
	endpoint.Path = "/storage/v1/"
	return endpoint.String(), nil
}

func userTokens(ctx context.Context, dir string) (oauth2.TokenSource, error) {
	if dir == "" {
		return nil, errNoCredentials
	}
	key, err := os.ReadFile(filepath.Join(dir, KeyFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNoCredentials
	} else if err != nil {
		return nil, fmt.Errorf("reading the user's credentials: %w", err)
	}
	// Other types make the server read files, run programs or ask a metadata server for the key.
	var header struct {
		Type google.CredentialsType `json:"type"`
	}
	if json.Unmarshal(key, &header) != nil || header.Type != google.ServiceAccount && header.Type != google.AuthorizedUser {
		return nil, fmt.Errorf("the user's %s must be a JSON key of type service_account or authorized_user", KeyFile)
	}
	credentials, err := google.CredentialsFromJSONWithType(ctx, key, header.Type, storage.ScopeReadWrite)
	if err != nil {
		return nil, fmt.Errorf("reading the user's credentials: %w", err)
	}
	return credentials.TokenSource, nil
}
