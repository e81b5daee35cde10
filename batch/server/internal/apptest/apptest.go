// Package apptest runs a server's parts inside a test's own process, on a real database and a real
// store. Start with New.
//
// Nothing runs in the background unless a test starts it, so a test can take the housekeeping steps one
// at a time and move the clock between them. The tests of each front, and of the driver, add their own
// part on top.
package apptest

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"example.com/sheaf/batch/server/internal/app"
	"example.com/sheaf/batch/server/internal/housekeeping"
	"example.com/sheaf/db/dbtest"
	"example.com/sheaf/specstore"
)

// AdminToken is the token of every installation's first user.
const AdminToken = "the-first-token"

// Installation is what the servers of one test share: a database, a store and a clock. A change to a
// field applies to the servers that start after it.
type Installation struct {
	*dbtest.Clock
	DatabaseURL  string
	Store        specstore.Store
	Config       app.Config
	Housekeeping housekeeping.Config
	Log          *slog.Logger
	// SkipCheck excuses a test that damages the data on purpose from the check at its end.
	SkipCheck bool

	t           testing.TB
	initialized bool
}

// New returns an installation with the default settings and no server yet. When the test ends and its
// servers have stopped, it fails if it has left a counter or an object wrong.
func New(t testing.TB, databaseURL string, store specstore.Store, clock *dbtest.Clock) *Installation {
	in := &Installation{
		Clock:        clock,
		DatabaseURL:  databaseURL,
		Store:        store,
		Config:       app.DefaultConfig(),
		Housekeeping: housekeeping.DefaultConfig(),
		Log:          slog.New(slog.DiscardHandler),
		t:            t,
	}
	t.Cleanup(func() {
		if in.SkipCheck {
			return
		}
		server := in.Start()
		defer server.Close()
		problems := server.Problems()
		if len(problems) > 0 {
			t.Errorf("the check found:\n%s", strings.Join(problems, "\n"))
		}
	})
	return in
}

// OpenDir opens a folder as a store, until the test ends.
func OpenDir(t testing.TB, dir string) specstore.Store {
	t.Helper()
	store, err := specstore.Open(context.Background(), dir)
	must(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
