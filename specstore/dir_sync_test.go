package specstore

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
)

func TestWritersShareOnlySyncsThatBeganLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outcomes := make(chan error)
		f := newFolder(func() error { return <-outcomes })
		results := make(chan error, 10)
		write := func(writers int) {
			for range writers {
				go func() { results <- f.makeDurable(f.now()) }()
			}
			synctest.Wait()
		}
		endSync := func(outcome error, wantWriters int) {
			t.Helper()
			outcomes <- outcome
			synctest.Wait()
			if len(results) != wantWriters {
				t.Fatalf("the sync released %d writers, want %d", len(results), wantWriters)
			}
			for range wantWriters {
				if err := <-results; !errors.Is(err, outcome) {
					t.Errorf("a writer got %v, want %v", err, outcome)
				}
			}
		}

		write(1)
		write(5) // too late for the sync in progress
		endSync(nil, 1)
		write(3)
		endSync(nil, 5)
		endSync(syscall.EIO, 3)
		write(1)
		endSync(nil, 1)
	})
}

func TestPutSyncsFoldersThatOthersMade(t *testing.T) {
	root := t.TempDir()
	if err := os.MkdirAll(filepath.Join(root, "a", "b"), 0o700); err != nil {
		t.Fatal(err)
	}
	s := &dirStore{root: root, folders: folderSet{root: root}}
	var synced []string
	var rootFault error
	s.folders.get("a/b").sync = func() error { synced = append(synced, "a/b"); return nil }
	s.folders.get("a").sync = func() error { synced = append(synced, "a"); return nil }
	s.folders.get(".").sync = func() error { synced = append(synced, "."); return rootFault }

	for _, step := range []struct {
		key       string
		rootFault error
		want      []string
	}{
		{"a/b/1", syscall.EIO, []string{"a/b", "a", "."}},
		{"a/b/1", nil, []string{"a/b", "a", "."}}, // the failure left neither a file nor a belief
		{"a/b/2", nil, []string{"a/b"}},
	} {
		synced, rootFault = nil, step.rootFault
		if err := s.Put(t.Context(), step.key, nil); !errors.Is(err, rootFault) || !slices.Equal(synced, step.want) {
			t.Errorf("Put(%s) synced %q, %v; want %q, %v", step.key, synced, err, step.want, rootFault)
		}
	}
}
