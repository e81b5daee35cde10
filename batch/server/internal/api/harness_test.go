package api_test

import (
	"bytes"
	"context"
	"database/sql"
	"log/slog"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/sheaf/batch/server/internal/api"
	"example.com/sheaf/batch/server/internal/app"
	"example.com/sheaf/batch/server/internal/housekeeping"
	"example.com/sheaf/batch/server/internal/httpx"
	"example.com/sheaf/db"
	"example.com/sheaf/db/dbtest"
	"example.com/sheaf/specstore"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

const adminToken = "the-first-token"

// harness is a database, a store and a server on them. Its own requests are the administrator's.
// Nothing runs in the background: a test calls the housekeeping steps and moves the clock itself.
type harness struct {
	client
	*server

	t     *testing.T
	dbURL string
	store *faultyStore
	// config and options apply to the servers that start after a change.
	config       app.Config
	housekeeping housekeeping.Config
	options      httpx.Options
	network      network
	log          logBuffer
	elapsed      atomic.Int64
}

// server is what one process would hold.
type server struct {
	db          *db.DB
	service     *app.App
	housekeeper *housekeeping.Housekeeper
	http        *httptest.Server
	stop        func()
}

// each runs a test on both databases.
func each(t *testing.T, test func(h *harness)) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, url string) { test(newHarness(t, url, openDir(t, t.TempDir()))) })
}

// heavy is each for a test that is too slow for the race detector.
func heavy(t *testing.T, test func(h *harness)) {
	if testing.Short() {
		t.Skip("writes many rows")
	}
	each(t, test)
}

// onSQLite is for behaviour in which the database has no part.
func onSQLite(t *testing.T) *harness {
	t.Parallel()
	return newHarness(t, sqliteURL(t), openDir(t, t.TempDir()))
}

func sqliteURL(t *testing.T) string { return "sqlite://" + filepath.Join(t.TempDir(), "sheaf.db") }

func openDir(t *testing.T, dir string) specstore.Store {
	t.Helper()
	store, err := specstore.Open(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return store
}

// newHarness also arranges that the test fails if it leaves a counter or an object wrong.
func newHarness(t *testing.T, dbURL string, store specstore.Store) *harness {
	t.Helper()
	h := &harness{t: t, dbURL: dbURL, store: &faultyStore{Store: store}, config: app.DefaultConfig(), housekeeping: housekeeping.DefaultConfig()}
	h.config.Callbacks = h.network.config()
	h.client = client{h: h, token: adminToken}
	h.server = h.startServer()
	t.Cleanup(func() {
		last := h.startServer() // the test's own have stopped by now
		defer last.stop()
		if problems := h.problems(last); len(problems) > 0 {
			t.Errorf("the check found:\n%s", strings.Join(problems, "\n"))
		}
	})
	return h
}

// startServer starts another server on the same storage.
func (h *harness) startServer() *server {
	h.t.Helper()
	ctx := context.Background() // the test's own ends before its cleanups
	database, err := db.Open(ctx, h.dbURL)
	h.must(err)
	database.Now = h.now
	_, err = database.Migrate(ctx)
	h.must(err)
	options := h.options
	options.Log = slog.New(slog.NewJSONHandler(&h.log, nil))
	svc, err := app.New(ctx, database, h.store, h.config, options.Log)
	h.must(err)
	_, err = svc.Bootstrap(ctx, func() (string, error) { return adminToken, nil })
	h.must(err)
	router := httpx.NewRouter(svc, options)
	api.Mount(router)
	s := &server{db: database, service: svc, http: httptest.NewServer(router)}
	h.housekeeping.Callbacks = h.config.Callbacks
	s.housekeeper = housekeeping.New(database, svc.Store(), h.housekeeping, options.Log)
	s.stop = sync.OnceFunc(func() {
		s.http.Close()
		_ = database.Close()
		if held := svc.InFlightBytes(); held != 0 {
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

func (h *harness) isMySQL() bool { return strings.HasPrefix(h.dbURL, "mysql://") }

func (h *harness) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

// now stands still between calls of advance.
func (h *harness) now() time.Time {
	return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(h.elapsed.Load()))
}

func (h *harness) advance(d time.Duration) { h.elapsed.Add(int64(d)) }

// housekeep does all the background work that is due.
func (h *harness) housekeep() {
	h.t.Helper()
	h.must(h.housekeeper.Expire(h.t.Context()))
	h.must(h.housekeeper.RunBackgroundTasks(h.t.Context()))
	h.must(h.housekeeper.Sweep(h.t.Context()))
}

func (h *harness) problems(s *server) (found []string) {
	h.t.Helper()
	_, err := s.service.Check(context.Background(), func(problem string) { found = append(found, problem) })
	h.must(err)
	return found
}

// objects lists the keys of this database's bunches.
func (h *harness) objects() (keys []string) {
	h.t.Helper()
	id, err := h.db.ID(h.t.Context())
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
func (h *harness) rows(table string) (n int) {
	h.t.Helper()
	driver, name := "mysql", dbtest.DSN(h.dbURL)
	if path, ok := strings.CutPrefix(h.dbURL, "sqlite://"); ok {
		driver, name = "sqlite", path+"?_pragma=busy_timeout(10000)"
	}
	conn, err := sql.Open(driver, name)
	h.must(err)
	defer conn.Close()
	h.must(conn.QueryRow("SELECT COUNT(*) FROM " + table).Scan(&n))
	return n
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

func (h *harness) eventually(what string, holds func() bool) {
	h.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			h.t.Fatalf("gave up waiting until %s", what)
		}
	}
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
