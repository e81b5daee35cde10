package local

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.com/sheaf/batch/executor/local/launcher"
)

// A machine's sleep counts on the second of these clocks, and not on the first, which is Go's own.
const (
	clockWithoutSleep = unix.CLOCK_UPTIME_RAW
	clockWithSleep    = unix.CLOCK_MONOTONIC_RAW
)

// newContinueTimer does nothing, because macOS has no timer that can send SIGCONT.
func newContinueTimer() (set func(time.Duration)) { return func(time.Duration) {} }

// treeCatchesSIGTERM need not look, because launchd signals only the server and its process group.
func treeCatchesSIGTERM(int) bool { return false }

func ownProgram() (string, error) { return os.Executable() }

func sessionAttr() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// These serve only cgroups, bubblewrap and limits on processes, which macOS lacks.

type (
	launcherPool struct{}
	wrapping     struct{}
)

func onMainThread() bool                                        { return false }
func cloneIntoCgroup(*syscall.SysProcAttr, *os.File)            {}
func limitProcesses(int, int64)                                 {}
func newLauncherPool(string, string, *os.File) *launcherPool    { return nil }
func releaseInit(*launcher.Job)                                 {}
func (*launcherPool) close()                                    {}
func (*process) wrap(*launcher.Command) error                   { return errors.ErrUnsupported }
func (wrapping) unwrap(end launcher.End, _ string) launcher.End { return end }
func (wrapping) close()                                         {}

func (*launcherPool) start(context.Context, *sandboxPlan, launcher.Command) (*launcher.Job, error) {
	return nil, errors.ErrUnsupported
}

// awaitExit waits for a child to end, and leaves it unreaped.
func awaitExit(pid int) {
	err := awaitExitEvent(pid)
	if err == nil || errors.Is(err, unix.ESRCH) { // ESRCH means that it has already ended.
		return
	}
	for {
		if _, alive := readProc(pid); !alive {
			return
		}
		time.Sleep(pollInterval)
	}
}

func awaitExitEvent(pid int) error {
	queue, err := unix.Kqueue()
	if err != nil {
		return err
	}
	defer unix.Close(queue)
	exit := []unix.Kevent_t{{
		Ident:  uint64(pid),
		Filter: unix.EVFILT_PROC,
		Flags:  unix.EV_ADD | unix.EV_ONESHOT,
		Fflags: unix.NOTE_EXIT,
	}}
	return ignoringEINTR(func() error {
		if _, err := unix.Kevent(queue, exit, nil, nil); err != nil {
			return err
		}
		_, err := unix.Kevent(queue, nil, make([]unix.Kevent_t, 1), nil)
		return err
	})
}

func physicalMemory() int64 {
	size, _ := unix.SysctlUint64("hw.memsize")
	return int64(size)
}

func listProcs() []proc {
	infos, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Geteuid())
	var all []proc
	for i := range infos {
		if p, ok := procOf(&infos[i]); ok {
			all = append(all, p)
		}
	}
	return all
}

// procsSince lists the processes that began after started.
func procsSince(_ int, started time.Time) ([]proc, bool) {
	var recent []proc
	for _, p := range listProcs() {
		if p.start >= started.UnixMicro() {
			recent = append(recent, p)
		}
	}
	return recent, true
}

func readProc(pid int) (proc, bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return proc{}, false
	}
	return procOf(info)
}

func procOf(info *unix.KinfoProc) (proc, bool) {
	const zombie = 5 // SZOMB
	p := proc{
		pid:    int(info.Proc.P_pid),
		parent: int(info.Eproc.Ppid),
		group:  int(info.Eproc.Pgid),
		start:  info.Proc.P_starttime.Nano() / 1000,
	}
	return p, p.pid > 0 && info.Proc.P_stat != zombie
}

// readEnviron returns the arguments and the environment, each ended by a NUL.
func readEnviron(pid int) []byte {
	environ, _ := unix.SysctlRaw("kern.procargs2", pid)
	return environ
}

// chmodFolder never follows a link that has taken the folder's place.
func chmodFolder(parent int, name string, mode uint32) error {
	return unix.Fchmodat(parent, name, mode, unix.AT_SYMLINK_NOFOLLOW)
}
