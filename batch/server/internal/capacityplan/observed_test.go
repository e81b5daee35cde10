package capacityplan

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"example.com/sheaf/batch/rules/capacity"
	"example.com/sheaf/db"
)

func TestObservedRunsAreBoundedButAllCountForTheProject(t *testing.T) {
	ok := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	database, err := db.Open(t.Context(), "sqlite://"+filepath.Join(t.TempDir(), "sheaf.db"))
	ok(nil, err)
	defer database.Close()
	ok(database.Migrate(t.Context()))
	ok(database.Bootstrap(t.Context(), func() ([]byte, error) { return []byte("first"), nil }))
	planner := New(database, nil, DefaultInterval, slog.New(slog.DiscardHandler), nil)

	var attempts sync.WaitGroup
	planner.Observe(1, "common", time.Second)
	for worker := range 4 {
		attempts.Go(func() {
			for i := range maxObservedNames {
				planner.Observe(1, fmt.Sprint(worker, " ", i), time.Second)
				planner.Observe(1, "common", time.Second)
			}
		})
	}
	attempts.Wait()
	ok(nil, planner.flush(t.Context()))
	history, err := database.Runtimes(t.Context(), 1, nil)
	ok(nil, err)
	got := fmt.Sprint(len(history), len(planner.observed.names), history[capacity.AllNames].Count, history[capacity.NameOf("common")].Count)
	if want := "501 4500 40001 20001"; got != want {
		t.Errorf("rows, names left in memory, all runs and the common name's: got %s, want %s", got, want)
	}
}
