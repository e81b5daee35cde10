package apptest

import (
	"context"
	"slices"
	"sync"
	"testing"

	"example.com/sheaf/batch/server/internal/app"
	"example.com/sheaf/batch/server/internal/housekeeping"
	"example.com/sheaf/db"
)

// Server is what one server's process would hold. Servers share nothing but their installation.
type Server struct {
	DB          *db.DB
	App         *app.App
	Housekeeper *housekeeping.Housekeeper

	t testing.TB
	// stops has a function for each loop that Go has started.
	stops []func()
}

// Start starts another server, which is stopped when the test ends.
func (in *Installation) Start() *Server {
	in.t.Helper()
	return in.StartVia(in.DatabaseURL)
}

// StartVia is Start for a server that reaches the database by another URL, such as a proxy's.
func (in *Installation) StartVia(databaseURL string) *Server {
	in.t.Helper()
	// The test's own context ends before its cleanups, and the closing check is one of them.
	ctx := context.Background()
	database, err := db.Open(ctx, databaseURL)
	must(in.t, err)
	database.Now = in.Now
	s := &Server{DB: database, t: in.t}
	in.t.Cleanup(func() {
		for _, stop := range slices.Backward(s.stops) {
			stop()
		}
		s.Close()
	})

	first := !in.initialized
	in.initialized = true
	if first {
		_, err = database.Migrate(ctx)
		must(in.t, err)
	}
	s.App, err = app.New(ctx, database, in.Store, in.Config, in.Log)
	must(in.t, err)
	if first {
		_, err = s.App.Bootstrap(ctx, func() (string, error) { return AdminToken, nil })
		must(in.t, err)
	}

	config := in.Housekeeping
	config.Callbacks = in.Config.Callbacks
	s.Housekeeper = housekeeping.New(database, s.App.Store(), config, in.Log)
	return s
}

// Close closes the server's connections, so that whatever still runs on it can record nothing more.
// It may be called more than once.
func (s *Server) Close() { _ = s.DB.Close() }

// Go runs a loop, such as a driver's, until stop is called or the test ends. stop waits for it to return.
func (s *Server) Go(run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	s.stops = append(s.stops, stop)
	return stop
}

// SignIn returns the user who has a token.
func (s *Server) SignIn(token string) *app.Caller {
	s.t.Helper()
	caller, err := s.App.Authenticate(context.Background(), token)
	must(s.t, err)
	return caller
}

// Housekeep does all the expiry, background tasks and sweeping that are due.
func (s *Server) Housekeep() {
	s.t.Helper()
	must(s.t, s.Housekeeper.Expire(s.t.Context()))
	must(s.t, s.Housekeeper.RunBackgroundTasks(s.t.Context()))
	must(s.t, s.Housekeeper.Sweep(s.t.Context()))
}

// Problems returns what `sheaf admin check` would find.
func (s *Server) Problems() (found []string) {
	s.t.Helper()
	_, err := s.App.Check(context.Background(), func(problem string) { found = append(found, problem) })
	must(s.t, err)
	return found
}
