// Package imagetest runs a container registry on loopback, and builds images for tests to pull from it.
package imagetest

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// The login that a registry asks for after RequireLogin.
const (
	User     = "tester"
	Password = "registry-password"
)

// Loopback is what an address rule must allow for users' pulls to reach a Registry.
var Loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}

// Registry is a registry on loopback. Pushes go past its login, its counts and its interceptor.
type Registry struct {
	// Host is its address and port, as they appear in an image's name.
	Host string

	t       testing.TB
	content http.Handler
	server  *httptest.Server
	stopped chan struct{}
	stop    sync.Once

	requests, downloads atomic.Int64
	needsLogin          atomic.Bool
	interceptor         atomic.Pointer[Interceptor]
	hold                atomic.Pointer[hold]
}

// Interceptor answers a request in the registry's place, or passes it on to next.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

type hold struct {
	arrive   func()
	released chan struct{}
}

// NewRegistry starts an empty registry, which stops when the test ends.
func NewRegistry(t testing.TB) *Registry {
	r := &Registry{t: t, stopped: make(chan struct{})}
	r.content = registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	r.server = httptest.NewServer(http.HandlerFunc(r.intercept))
	r.Host = r.server.Listener.Addr().String()
	t.Cleanup(r.server.Close)
	t.Cleanup(r.Stop)
	return r
}

func (r *Registry) intercept(w http.ResponseWriter, request *http.Request) {
	r.requests.Add(1)
	select {
	case <-r.stopped:
		panic(http.ErrAbortHandler)
	default:
	}
	if interceptor := r.interceptor.Load(); interceptor != nil && *interceptor != nil {
		(*interceptor)(w, request, http.HandlerFunc(r.serve))
		return
	}
	r.serve(w, request)
}

func (r *Registry) serve(w http.ResponseWriter, request *http.Request) {
	user, password, _ := request.BasicAuth()
	if r.needsLogin.Load() && (user != User || password != Password) {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		http.Error(w, "a login is needed", http.StatusUnauthorized)
		return
	}
	if IsDownload(request) {
		r.downloads.Add(1)
		if held := r.hold.Load(); held != nil {
			held.arrive()
			select {
			case <-held.released:
			case <-request.Context().Done():
				return
			}
		}
	}
	r.content.ServeHTTP(w, request)
}

// IsDownload reports whether a request is for a blob: a layer or a configuration.
func IsDownload(request *http.Request) bool {
	return request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/blobs/")
}

// Stop drops every connection, now and from now on. The port stays taken until the test ends, so
// that another test's server cannot answer in the registry's place.
func (r *Registry) Stop() {
	r.stop.Do(func() { close(r.stopped) })
	r.server.CloseClientConnections()
}

// RequireLogin makes the registry refuse requests without User and Password.
func (r *Registry) RequireLogin() {
	r.needsLogin.Store(true)
}

// Intercept sends every request through interceptor, until it is called with nil.
func (r *Registry) Intercept(interceptor Interceptor) {
	r.interceptor.Store(&interceptor)
}

// Hold makes downloads wait until release is called. arrived is closed when the first one waits.
func (r *Registry) Hold() (arrived <-chan struct{}, release func()) {
	first := make(chan struct{})
	held := &hold{arrive: sync.OnceFunc(func() { close(first) }), released: make(chan struct{})}
	r.hold.Store(held)
	return first, sync.OnceFunc(func() { close(held.released) })
}

// Requests counts all requests so far.
func (r *Registry) Requests() int {
	return int(r.requests.Load())
}

// Downloads counts the blobs asked for so far. A pull asks for each layer and one configuration.
func (r *Registry) Downloads() int {
	return int(r.downloads.Load())
}

// Pushed is an image in a registry.
type Pushed struct {
	Name   string // HOST/REPOSITORY:TAG
	Digest string // sha256:...
	Pinned string // HOST/REPOSITORY@sha256:...
}

// Push builds an image with one layer, and stores it under a name such as "tools:1".
func (r *Registry) Push(repositoryAndTag string, env []string, files ...File) Pushed {
	r.t.Helper()
	return r.PushImage(repositoryAndTag, Build(r.t, env, files))
}

// PushImage stores an image or an index.
func (r *Registry) PushImage(repositoryAndTag string, image interface {
	remote.Taggable
	Digest() (v1.Hash, error)
}) Pushed {
	r.t.Helper()
	tag, err := name.NewTag(r.Host + "/" + repositoryAndTag)
	check(r.t, err)
	check(r.t, remote.Push(tag, image, remote.WithTransport(direct{r.content})))
	digest, err := image.Digest()
	check(r.t, err)
	return Pushed{Name: tag.Name(), Digest: digest.String(), Pinned: tag.Digest(digest.String()).Name()}
}

// direct hands requests to a handler, with no network between.
type direct struct{ handler http.Handler }

func (d direct) RoundTrip(request *http.Request) (*http.Response, error) {
	incoming := request.Clone(request.Context())
	if incoming.Body == nil {
		incoming.Body = http.NoBody
	}
	defer incoming.Body.Close()
	recorder := httptest.NewRecorder()
	d.handler.ServeHTTP(recorder, incoming)
	response := recorder.Result()
	response.Request = request
	return response, nil
}

// DockerConfig returns a folder, for the variable DOCKER_CONFIG, with logins for just these registries.
func DockerConfig(t testing.TB, registries ...*Registry) string {
	t.Helper()
	logins := map[string]authn.AuthConfig{}
	for _, r := range registries {
		logins[r.Host] = authn.AuthConfig{Username: User, Password: Password}
	}
	data, err := json.Marshal(map[string]any{"auths": logins})
	check(t, err)
	folder := t.TempDir()
	check(t, os.WriteFile(filepath.Join(folder, "config.json"), data, 0o600))
	return folder
}

// UseLogins gives this process logins for just these registries, until the test ends.
func UseLogins(t testing.TB, registries ...*Registry) {
	t.Helper()
	t.Setenv("DOCKER_CONFIG", DockerConfig(t, registries...))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
