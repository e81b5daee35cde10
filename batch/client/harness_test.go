package client_test

import (
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"reflect"
	"sync"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/e2e/sheaftest"
)

func TestMain(m *testing.M) { sheaftest.Main(m) }

// world is a real server, and a client that reaches it through a proxy which a test can make fail.
type world struct {
	*client.Client
	t      *testing.T
	env    *sheaftest.Env
	server *sheaftest.Server
	url    string

	mu       sync.Mutex
	fault    fault
	requests []string
}

// A fault handles a request in place of the proxy, to which it may pass it on.
type fault func(w http.ResponseWriter, r *http.Request, pass http.Handler)

// idle starts a server that runs no jobs, and running one that does.
func idle(t *testing.T, flags ...string) *world {
	t.Parallel()
	return newWorld(t, sheaftest.NewEnv(t), append(flags, "--executor", "none")...)
}

func running(t *testing.T) *world {
	t.Parallel()
	return newWorld(t, sheaftest.NewEnv(t))
}

// limited is idle with lower limits. It leaves t.Parallel to its caller.
func limited(t *testing.T, limits string) *world {
	env := sheaftest.NewEnv(t)
	return newWorld(t, env, "--executor", "none", "--config", env.Write("sheaf.yaml", "limits: {"+limits+"}"))
}

func newWorld(t *testing.T, env *sheaftest.Env, flags ...string) *world {
	w := &world{t: t, env: env, server: env.Launch(append([]string{"sheaf", "serve"}, flags...)...).Await()}
	pass := &httputil.ReverseProxy{
		FlushInterval: -1,
		Rewrite: func(r *httputil.ProxyRequest) {
			target, _ := url.Parse(w.server.URL())
			r.SetURL(target)
		},
		ErrorHandler: func(rw http.ResponseWriter, _ *http.Request, _ error) { rw.WriteHeader(http.StatusBadGateway) },
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		w.requests = append(w.requests, r.Method+" "+r.URL.Path)
		f := w.fault
		w.mu.Unlock()
		if f == nil {
			pass.ServeHTTP(rw, r)
		} else {
			f(rw, r, pass)
		}
	}))
	t.Cleanup(func() { proxy.CloseClientConnections(); proxy.Close() })
	w.url = proxy.URL
	w.Client = w.client(client.Config{})
	return w
}

func (w *world) client(config client.Config) *client.Client {
	config.URL = w.url
	if config.Token == "" {
		config.Token = w.env.Token()
	}
	return got(client.New(config))(w.t)
}

func (w *world) setFault(f fault) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fault = f
}

// seen counts the requests with a method and path.
func (w *world) seen(request string) (n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range w.requests {
		if r == request {
			n++
		}
	}
	return n
}

// loseReply lets the server do the work, and then breaks the connection.
func loseReply(_ http.ResponseWriter, r *http.Request, pass http.Handler) {
	pass.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

func (w *world) submit(jobs ...*client.JobBuilder) int64 {
	w.t.Helper()
	return got(w.Submit(w.t.Context(), client.NewBatch("").Add(jobs...).Submission()))(w.t).BatchID
}

func (w *world) batches() []batch.Batch {
	w.t.Helper()
	return all(w.t, w.Batches(w.t.Context(), batch.BatchQuery{}))
}

// got fails the test after a call's error: got(call())(t).
func got[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		must(t, err)
		return value
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func all[T any](t *testing.T, entries iter.Seq2[T, error]) (list []T) {
	t.Helper()
	for entry, err := range entries {
		must(t, err)
		list = append(list, entry)
	}
	return list
}

func text(t *testing.T, content io.ReadCloser) string {
	t.Helper()
	defer content.Close()
	return string(got(io.ReadAll(content))(t))
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func refusal(t *testing.T, err error, code batch.Code) client.Error {
	t.Helper()
	e, ok := errors.AsType[*client.Error](err)
	if !ok || e.Code != code || batch.CodeOf(err) != code {
		t.Fatalf("got the error %#v (%[1]v), want a refusal with the code %s", err, code)
	}
	return *e
}

// lines yields jobs as JSON, each with an origin such as "line b" for the second.
func lines(specs ...string) iter.Seq2[client.Job, error] {
	return func(yield func(client.Job, error) bool) {
		for i, spec := range specs {
			if !yield(client.Job{JSON: json.RawMessage(spec), Origin: "line " + string(rune('a'+i))}, nil) {
				return
			}
		}
	}
}

func job(name string) *client.JobBuilder { return client.NewJob(name).Shell("true") }
