package local

import (
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// reapDelay gathers the ends of many children into one look for orphans.
const reapDelay = 50 * time.Millisecond

// orphanage reaps the children that the server did not start itself.
type orphanage struct {
	startReaper sync.Once

	mu sync.Mutex
	// executors counts the open ones that have a sandbox.
	executors int
	// kept has the inits of running jobs, which their attempts reap.
	kept map[int]bool
}

// orphans is shared by all executors, since adopting orphans is a mode of the whole process.
var orphans = &orphanage{kept: map[int]bool{}}

// adopt, with a change of 1, makes the server the parent of each launcher once its bubblewrap has ended, and so of the
// inits that the launcher forks. Only the process that reaps an init learns what the job used. A change of -1 undoes
// that.
func (o *orphanage) adopt(change int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.executors += change
	// If this fails, so does the trial job.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, uintptr(o.executors), 0, 0, 0)
	o.startReaper.Do(func() {
		childEnded := make(chan os.Signal, 1)
		signal.Notify(childEnded, unix.SIGCHLD)
		go func() {
			for range childEnded {
				time.Sleep(reapDelay)
				o.reap()
			}
		}()
	})
}

// Keep implements launcher.Reaper.
func (o *orphanage) Keep(pid int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.kept[pid] = true
}

// Release implements launcher.Reaper.
func (o *orphanage) Release(pid int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.kept, pid)
}

// reap collects what has ended of launchers, their spares, and the processes of jobs whose init was killed. Left as
// zombies, they would use up process ids.
func (o *orphanage) reap() {
	ownSession, _ := unix.Getsid(0)
	adopted := adoptedChildren()
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, pid := range adopted {
		if o.kept[pid] {
			continue
		}
		// Every sandbox has a session of its own. A child in ours belongs to whatever started it.
		if session, err := unix.Getsid(pid); err == nil && session != ownSession {
			_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil) // It may still run.
		}
	}
}

// adoptedChildren lists the children of the main thread. The kernel gives orphans to that thread,
// and the server starts nothing from it. A kernel that does not list children has no orphans reaped.
func adoptedChildren() []int { return mainThreadChildren(os.Getpid()) }

func mainThreadChildren(parent int) []int {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", parent))
	var pids []int
	for field := range strings.FieldsSeq(string(text)) {
		if pid, err := strconv.Atoi(field); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}
