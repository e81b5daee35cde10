//go:build linux || darwin

package local

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// scratchPool hands out empty directories. It keeps those that a job did not touch, because some
// file systems are slow to make inodes just after many were deleted.
type scratchPool struct {
	// dir is new for each executor, so that a late watchdog cannot harm a successor's jobs.
	dir string

	mu   sync.Mutex
	made int
	idle []*scratch
}

type scratch struct {
	dir       string
	forNobody bool
	fresh     unix.Stat_t
}

func newScratchPool(parent string) (*scratchPool, error) {
	dir := filepath.Join(parent, randomName(8))
	return &scratchPool{dir: dir}, os.MkdirAll(dir, 0o700)
}

func (p *scratchPool) take(forNobody bool) (*scratch, error) {
	p.mu.Lock()
	if i := slices.IndexFunc(p.idle, func(s *scratch) bool { return s.forNobody == forNobody }); i >= 0 {
		defer p.mu.Unlock()
		s := p.idle[i]
		p.idle = slices.Delete(p.idle, i, i+1)
		return s, nil
	}
	p.made++
	s := &scratch{dir: filepath.Join(p.dir, strconv.Itoa(p.made)), forNobody: forNobody}
	p.mu.Unlock()

	if err := os.MkdirAll(p.dir, 0o700); err != nil { // a cleaner of old files may have taken it
		return nil, err
	}
	// Not 0700: bubblewrap enters it as root, but with no capabilities. Its parent is private.
	if err := errors.Join(os.Mkdir(s.dir, 0o755), os.Chmod(s.dir, 0o755)); err != nil {
		return nil, err
	}
	if err := s.handOver(); err != nil {
		return nil, errors.Join(err, os.Remove(s.dir))
	}
	return s, unix.Lstat(s.dir, &s.fresh)
}

// release keeps or removes a directory. It is not reusable while a process might still know it.
func (p *scratchPool) release(s *scratch, reusable bool) error {
	if !reusable || !s.untouched() {
		return removeTree(s.dir)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, s)
	return nil
}

// handOver gives the directory and the input files to the user that the job runs as.
func (s *scratch) handOver() error {
	if !s.forNobody {
		return nil
	}
	return filepath.WalkDir(s.dir, func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(name, nobody, nobody)
	})
}

// untouched does not rely on the change time alone, which may be as coarse as a clock tick.
func (s *scratch) untouched() bool {
	var now unix.Stat_t
	if unix.Lstat(s.dir, &now) != nil || now.Ino != s.fresh.Ino || now.Ctim != s.fresh.Ctim || now.Mode != s.fresh.Mode {
		return false
	}
	dir, err := os.Open(s.dir)
	if err != nil {
		return false
	}
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// removeTree removes a folder, even if a job took away the permission to.
func removeTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	if parent, err := os.OpenRoot(filepath.Dir(dir)); err == nil {
		unlock(parent, filepath.Base(dir))
		parent.Close()
	}
	return os.RemoveAll(dir)
}

// unlock makes folders writable as far as it can; the removal that follows reports the rest.
func unlock(parent *os.Root, name string) {
	if info, err := parent.Lstat(name); err != nil || !info.IsDir() {
		return
	}
	_ = parent.Chmod(name, 0o700)
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return
	}
	defer dir.Close()
	entries, _ := fs.ReadDir(dir.FS(), ".")
	for _, entry := range entries {
		if entry.IsDir() {
			unlock(dir, entry.Name())
		}
	}
}
