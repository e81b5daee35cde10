//go:build linux || darwin

package local

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"example.com/sheaf/batch/executor/local/launcher"
)

// The entries of a scratch's ownDir.
const (
	homeName    = "home"
	tmpName     = "tmp"
	scriptName  = "script"
	secretsName = "secrets"
	// markName is a link whose text is the scratch directory's path on the machine.
	markName = ".scratch"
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

// scratch is the folders of one attempt.
type scratch struct {
	// dir is the working directory. ownDir holds what is kept apart from the job's inputs and
	// outputs, such as its TMPDIR.
	dir, ownDir string
	// forNobody is true if the folders belong to the user nobody.
	forNobody bool
	// fresh describes each of the folders as it was made.
	fresh []folderState
}

// folderState is enough to tell that a folder has been used. The change time alone would not be,
// since it may be as coarse as a clock tick.
type folderState struct {
	inode   uint64
	changed unix.Timespec
	mode    uint32
	entries string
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
	dir := filepath.Join(p.dir, strconv.Itoa(p.made))
	p.mu.Unlock()

	if err := os.MkdirAll(p.dir, 0o700); err != nil { // A cleaner of old files may have taken it.
		return nil, err
	}
	s := &scratch{dir: dir, ownDir: dir + ".own", forNobody: forNobody}
	if err := s.create(); err != nil {
		return nil, errors.Join(err, s.remove())
	}
	return s, nil
}

func (s *scratch) folders() []string {
	return []string{s.dir, s.ownDir, filepath.Join(s.ownDir, homeName), filepath.Join(s.ownDir, tmpName)}
}

func (s *scratch) create() (err error) {
	for _, dir := range s.folders() {
		// Their parent is private.
		if err := errors.Join(os.Mkdir(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
			return err
		}
	}
	if err := os.Symlink(s.dir, filepath.Join(s.ownDir, markName)); err != nil {
		return err
	}
	if err := s.chownToJobUser(); err != nil {
		return err
	}
	s.fresh, err = s.describe()
	return err
}

func (s *scratch) remove() error {
	return awaitDescriptorsFor(context.Background(), func() error {
		return errors.Join(removeTree(s.dir), removeTree(s.ownDir))
	})
}

func (s *scratch) writeScript(text string) error {
	name := filepath.Join(s.ownDir, scriptName)
	if err := os.WriteFile(name, []byte(text), 0o555); err != nil {
		return err
	}
	return os.Chmod(name, 0o555) // whatever the server's umask is
}

// release keeps or removes a directory. It is not reusable while a process might still know it.
func (p *scratchPool) release(s *scratch, reusable bool) error {
	if !reusable || !s.untouched() {
		return s.remove()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, s)
	return nil
}

// chownToJobUser gives the folders and the input files to the user that the job runs as.
func (s *scratch) chownToJobUser() error {
	if !s.forNobody {
		return nil
	}
	give := func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(name, launcher.Nobody, launcher.Nobody)
	}
	return cmp.Or(filepath.WalkDir(s.dir, give), filepath.WalkDir(s.ownDir, give))
}

func (s *scratch) untouched() bool {
	mark, _ := os.Readlink(filepath.Join(s.ownDir, markName))
	now, err := s.describe()
	return err == nil && mark == s.dir && slices.Equal(now, s.fresh)
}

func (s *scratch) describe() ([]folderState, error) {
	var states []folderState
	for _, dir := range s.folders() {
		state, err := describeFolder(dir)
		if err != nil {
			return nil, err
		}
		states = append(states, state)
	}
	return states, nil
}

func describeFolder(name string) (folderState, error) {
	// A job may have put a link or a FIFO in the place of one of its folders.
	dir, err := os.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return folderState{}, err
	}
	defer dir.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(int(dir.Fd()), &stat); err != nil {
		return folderState{}, err
	}
	const moreThanAnyFreshFolder = 8
	names, err := dir.Readdirnames(moreThanAnyFreshFolder)
	if err != nil && !errors.Is(err, io.EOF) {
		return folderState{}, err
	}
	mode := uint32(stat.Mode) //nolint:unconvert // Its type depends on the system.
	return folderState{inode: stat.Ino, changed: stat.Ctim, mode: mode, entries: strings.Join(names, "/")}, nil
}
