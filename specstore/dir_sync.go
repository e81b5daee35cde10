package specstore

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
)

// maxKnownFolders bounds a folderSet. Forgetting a folder only costs some syncs.
const maxKnownFolders = 4096

// folderSet remembers the folders of a dirStore that were lately written to.
type folderSet struct {
	root string

	mu    sync.Mutex
	known map[string]*folder
}

// get returns the folder with a slash-separated name; "." is the root.
func (s *folderSet) get(name string) *folder {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known == nil || len(s.known) >= maxKnownFolders {
		s.known = make(map[string]*folder)
	}
	return s.getLocked(name)
}

func (s *folderSet) getLocked(name string) *folder {
	f := s.known[name]
	if f == nil {
		filename := filepath.Join(s.root, filepath.FromSlash(name))
		f = newFolder(func() error { return syncDir(filename) })
		if name != "." {
			f.parent = s.getLocked(path.Dir(name))
		}
		s.known[name] = f
	}
	return f
}

// forget must be called before a folder is made, in case an earlier folder of
// that name was removed by hand.
func (s *folderSet) forget(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.known, name)
}

// folder lets concurrent writers share the syncs of one directory. Syncs run
// one at a time and are numbered from 1; each covers the names that were in the
// directory when it began.
type folder struct {
	sync   func() error
	parent *folder // nil for the root

	// pathIsDurable is set once this process has synced every ancestor. That the folder
	// exists proves nothing: whoever made it may not have synced yet.
	pathIsDurable atomic.Bool

	mu        sync.Mutex
	syncEnded sync.Cond
	// begun and ended count the syncs. They differ while one is running.
	begun, ended uint64
	// lastFailed is the number of the last sync that failed, with lastFailure.
	lastFailed  uint64
	lastFailure error
}

func newFolder(syncNames func() error) *folder {
	f := &folder{sync: syncNames}
	f.syncEnded.L = &f.mu
	return f
}

// now returns a moment to pass to makeDurable. A moment is the number of syncs
// that have begun by then.
func (f *folder) now() uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.begun
}

// makeDurable returns once the names that the folder held at a moment, and the
// path to the folder, would survive a power cut.
func (f *folder) makeDurable(moment uint64) error {
	if err := f.syncAfter(moment); err != nil {
		return err
	}
	if f.parent != nil && !f.pathIsDurable.Load() {
		if err := f.parent.makeDurable(f.parent.now()); err != nil {
			return err
		}
		f.pathIsDurable.Store(true)
	}
	return nil
}

// syncAfter waits for a sync that began after the moment, and runs one itself if
// no other caller does.
func (f *folder) syncAfter(moment uint64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.ended <= moment {
		if f.begun > f.ended {
			f.syncEnded.Wait()
			continue
		}
		f.begun++
		f.mu.Unlock()
		err := f.sync()
		f.mu.Lock()
		f.ended = f.begun
		if err != nil {
			f.lastFailed, f.lastFailure = f.ended, err
		}
		f.syncEnded.Broadcast()
	}
	// The kernel reports a failed write once, so a later success does not undo it.
	if f.lastFailed > moment {
		return f.lastFailure
	}
	return nil
}

func syncDir(filename string) error {
	dir, err := os.Open(filename)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// syncAncestors makes the path to a store's root durable. An ancestor that we
// may not read, or whose file system cannot sync, is not one that we just made.
func syncAncestors(root string) error {
	for dir := root; dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		err := syncDir(dir)
		notOurs := errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) ||
			errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS)
		if err != nil && !notOurs {
			return err
		}
	}
	return nil
}
