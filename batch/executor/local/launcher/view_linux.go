package launcher

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// viewWatch notices changes that make a view differ from one that is built anew with the same options:
//
//   - The machine's mounts change. Most do not spread into the view, and it would keep a disk busy.
//   - The view's mounts change. The kernel removes a mount that covers a file when that file is replaced.
//   - The view's root folder changes. It is read-only, but a job that is root can mount it again.
type viewWatch struct {
	mu sync.Mutex
	// mountTables signal a change to poll(2), once. They are not os.Files, since Go's own polling would take that.
	mountTables []unix.PollFd
	root        string
	rootAsBuilt unix.Stat_t
	hasChanged  bool
}

// addMounts starts to watch the mounts of a process, given its folder in /proc.
func (w *viewWatch) addMounts(process string) error {
	fd, err := unix.Open(process+"/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("watching the mounts of %s: %w", process, err)
	}
	w.mountTables = append(w.mountTables, unix.PollFd{Fd: int32(fd), Events: unix.POLLPRI})
	return nil
}

func (w *viewWatch) addRoot(root string) error {
	w.root = root
	return unix.Stat(root, &w.rootAsBuilt)
}

func (w *viewWatch) isCurrent() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	events, err := unix.Poll(w.mountTables, 0)
	for errors.Is(err, unix.EINTR) {
		events, err = unix.Poll(w.mountTables, 0)
	}
	var root unix.Stat_t
	err = errors.Join(err, unix.Stat(w.root, &root))
	// The size of a folder in memory counts its entries, and its time may be as coarse as a clock tick.
	if err != nil || events > 0 || root.Size != w.rootAsBuilt.Size || root.Ctim != w.rootAsBuilt.Ctim {
		w.hasChanged = true
	}
	return !w.hasChanged
}

func (w *viewWatch) close() {
	for _, table := range w.mountTables {
		unix.Close(int(table.Fd))
	}
}

// tmpContent is what a view has at /tmp.
type tmpContent struct {
	// isMounted is true if /tmp is one of the operator's mounts.
	isMounted bool
	// entries are otherwise the mounts within it, each after the folders that lead to it.
	entries []tmpEntry
}

type tmpEntry struct {
	// name is relative to /tmp.
	name      string
	mode      fs.FileMode
	isMounted bool
}

// readTmp takes the path of a view. Whatever is not on the device of the view's root folder is mounted.
func readTmp(root string, rootDevice uint64) (content tmpContent, err error) {
	err = fs.WalkDir(os.DirFS(root+"/tmp"), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		isMounted := info.Sys().(*syscall.Stat_t).Dev != rootDevice
		if name == "." {
			content.isMounted = isMounted
		} else {
			content.entries = append(content.entries, tmpEntry{name, info.Mode(), isMounted})
		}
		if isMounted && entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return content, err
}

// writableInProc lists the parts of /proc that control the machine and that the server's account could write to.
func writableInProc() (names []string) {
	for _, name := range []string{"/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"} {
		if unix.Access(name, unix.W_OK) == nil {
			names = append(names, name)
		}
	}
	return names
}
