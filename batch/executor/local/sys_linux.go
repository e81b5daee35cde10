package local

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A machine's sleep counts on the second of these clocks, and not on the first, which is Go's own.
const (
	clockWithoutSleep = unix.CLOCK_MONOTONIC
	clockWithSleep    = unix.CLOCK_BOOTTIME
)

// ownProgram works even after an upgrade has replaced the file.
func ownProgram() (string, error) { return "/proc/self/exe", nil }

func onMainThread() bool { return unix.Gettid() == unix.Getpid() }

func sessionAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}

func cloneIntoCgroup(attr *syscall.SysProcAttr, dir *os.File) {
	attr.UseCgroupFD = true
	attr.CgroupFD = int(dir.Fd())
}

// awaitExit waits for a child to end, and leaves it unreaped.
func awaitExit(pid int) {
	_ = ignoringEINTR(func() error { // Any other error shows again when the child is reaped.
		return unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
	})
}

func physicalMemory() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // It fails only on a bad pointer.
	return int64(info.Totalram) * int64(info.Unit)
}

// memoryFile returns a file with no name that holds content, to be read from its start.
func memoryFile(content []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("sheaf", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "memfd")
	if _, err := file.WriteAt(content, 0); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// limitProcesses sets the RLIMIT_NPROC of a process, unless limit is 0. One that cannot be set, as on a process that
// has ended, is left to the enforcer.
func limitProcesses(pid int, limit int64) {
	if limit > 0 {
		_ = unix.Prlimit(pid, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: uint64(limit), Max: uint64(limit)}, nil)
	}
}

func listPIDs() (pids []int) {
	entries, _ := readDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

func listProcs() (all []proc) {
	for _, pid := range listPIDs() {
		if p, ok := readProc(pid); ok {
			all = append(all, p)
		}
	}
	return all
}

// procsSince lists the processes that began after pid did, if that is cheap and sure: there were
// few, in too short a time for pids to come round again.
func procsSince(pid int, started time.Time) ([]proc, bool) {
	last, ok := readNumber("/proc/sys/kernel/ns_last_pid")
	if !ok || last < int64(pid) || last > int64(pid)+64 || time.Since(started) > 100*time.Millisecond {
		return nil, false
	}
	var recent []proc
	for next := pid + 1; next <= int(last); next++ {
		if p, ok := readProc(next); ok {
			recent = append(recent, p)
		}
	}
	return recent, true
}

// statFields returns the fields of proc_pid_stat(5), from the one after the name, which may hold anything.
func statFields(pid int) []string {
	stat, _ := readFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}

func readProc(pid int) (proc, bool) {
	const state, parent, group, threads, start = 0, 1, 2, 17, 19
	fields := statFields(pid)
	// A process whose first thread has ended looks like a zombie too.
	if len(fields) <= start || fields[state] == "X" || (fields[state] == "Z" && fields[threads] == "1") {
		return proc{}, false
	}
	p := proc{pid: pid}
	p.parent, _ = strconv.Atoi(fields[parent])
	p.group, _ = strconv.Atoi(fields[group])
	p.start, _ = strconv.ParseInt(fields[start], 10, 64)
	return p, true
}

func readEnviron(pid int) []byte {
	environ, _ := readFile("/proc/" + strconv.Itoa(pid) + "/environ") // Another user's is not ours.
	return environ
}

// treeCatchesSIGTERM reports whether a process or one of its descendants has a handler for SIGTERM. To stay
// cheap it follows only the children of main threads, and gives up after a few processes.
func treeCatchesSIGTERM(root int) bool {
	const mostProcesses = 16
	pids := []int{root}
	for i := 0; i < min(len(pids), mostProcesses); i++ {
		if catchesSIGTERM(pids[i]) {
			return true
		}
		pids = append(pids, mainThreadChildren(pids[i])...)
	}
	return false
}

func catchesSIGTERM(pid int) bool {
	const caughtSignals = 31
	fields := statFields(pid)
	if len(fields) <= caughtSignals {
		return false
	}
	caught, _ := strconv.ParseUint(fields[caughtSignals], 10, 64)
	return caught&(1<<(unix.SIGTERM-1)) != 0
}

// chmodFolder never follows a link that has taken the folder's place. fchmodat can promise that only since Linux 6.6.
func chmodFolder(parent int, name string, mode uint32) error {
	fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), mode)
}
