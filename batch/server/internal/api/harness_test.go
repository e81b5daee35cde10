package api_test

import (
	"bytes"
	"log/slog"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/batch/server/internal/api"
	"example.com/sheaf/batch/server/internal/apptest"
	"example.com/sheaf/batch/server/internal/httpx"
	"example.com/sheaf/db/dbtest"
	"example.com/sheaf/specstore"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

// harness is an installation and a server with the API. Its own requests are the administrator's.
type harness struct {
	*apptest.Installation
	*server
	client

	t     *testing.T
	store *faultyStore
	// options apply to the servers that start after a change.
	options httpx.Options
	network network
	log     logBuffer
}

// server is a server that listens for HTTP.
type server struct {
	*apptest.Server
	http *httptest.Server
	stop func()
}

// each runs a test on both databases.
func each(t *testing.T, test func(h *harness)) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, url string) { test(newHarness(t, url, apptest.OpenDir(t, t.TempDir()))) })
}

// heavy is each for a test that writes too many rows for -short.
func heavy(t *testing.T, test func(h *harness)) {
	sheaftest.SkipIfShort(t)
	each(t, test)
}

// onSQLite is for behaviour in which the database has no part.
func onSQLite(t *testing.T) *harness {
	t.Parallel()
	return newHarness(t, dbtest.SQLiteURL(t), apptest.OpenDir(t, t.TempDir()))
}

func newHarness(t *testing.T, dbURL string, store specstore.Store) *harness {
	t.Helper()
	h := &harness{t: t, store: &faultyStore{Store: store}}
	h.Installation = apptest.New(t, dbURL, h.store, dbtest.StoppedClock())
	h.Config.Callbacks = h.network.config()
	h.Log = slog.New(slog.NewJSONHandler(&h.log, nil))
	h.options.Log = h.Log
	h.client = client{h: h, token: apptest.AdminToken}
	h.server = h.startServer()
	return h
}

// startServer starts another server on the same storage.
func (h *harness) startServer() *server {
	h.t.Helper()
	s := &server{Server: h.Start()}
	router := httpx.NewRouter(s.App, h.options)
	api.Mount(router)
	s.http = httptest.NewServer(router)
	s.stop = sync.OnceFunc(func() {
		s.http.Close()
		s.Close()
		if held := s.App.InFlightBytes(); held != 0 {
			h.t.Errorf("requests that have ended still hold %d bytes", held)
		}
	})
	h.t.Cleanup(s.stop)
	return s
}

// restart keeps nothing but the storage.
func (h *harness) restart() {
	h.t.Helper()
	h.stop()
	h.server = h.startServer()
}

func (h *harness) must(err error) {
	h.t.Helper()
	sheaftest.Must(h.t, err)
}

// objects lists the keys of this database's bunches.
func (h *harness) objects() (keys []string) {
	h.t.Helper()
	id, err := h.DB.ID(h.t.Context())
	h.must(err)
	for key, err := range h.store.List(h.t.Context(), id+"/bunches/") {
		h.must(err)
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return keys
}

func (h *harness) wantObjects(want int) {
	h.t.Helper()
	if got := h.objects(); len(got) != want {
		h.t.Errorf("the store has %d objects, want %d", len(got), want)
	}
}

// rows counts a table's rows, which sees what the API hides.
func (h *harness) rows(table string) int {
	h.t.Helper()
	return dbtest.Count(h.t, h.DatabaseURL, table)
}

func (h *harness) wantRows(table string, want int) {
	h.t.Helper()
	if got := h.rows(table); got != want {
		h.t.Errorf("the table %s has %d rows, want %d", table, got, want)
	}
}

// newUser makes a user, and any of their projects that is new.
func (h *harness) newUser(name string, projects ...string) client {
	h.t.Helper()
	for _, project := range projects {
		h.key(project).post("/projects", object{"name": project})
	}
	h.post("/users", object{"name": name, "projects": projects}).is(201)
	return h.as(h.post("/users/"+name+"/tokens", nil).is(201).text("token"))
}

// together sends n requests at once. send must not stop the test, since it runs in a goroutine.
func together(n int, send func(i int) *reply) []*reply {
	replies, start := make([]*reply, n), make(chan struct{})
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			<-start
			replies[i] = send(i)
		})
	}
	close(start)
	wg.Wait()
	return replies
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
