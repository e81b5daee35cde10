package launcher

import (
	"errors"
	"io"
	"os"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// marker is the launcher's first argument, by which it knows what it is. The second is Isolation.namespaces.
const marker = "--sheaf-launcher"

// The descriptors that the launcher inherits, in the order in which New returns them.
const (
	serverFD = 3 + iota
	programFD
)

// greeting is the launcher's first message.
type greeting struct {
	pid int
	// memory is the address at which each init keeps its program.
	memory uintptr
}

// forked answers each byte that the server sends. Unless it has an error, the init's socket comes with it.
type forked struct {
	pid   uintptr
	errno syscall.Errno
}

// The launcher runs from init, so that any program with an executor, a test too, can be its own. This package imports
// little, so that its turn comes early: what the others allocate would make each fork slower.
func init() {
	if len(os.Args) != 3 || os.Args[1] != marker {
		return
	}
	if err := serve(os.Args[2]); !errors.Is(err, io.EOF) {
		_, _ = os.Stderr.WriteString("the launcher failed: " + err.Error() + "\n")
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

// serve returns io.EOF when the server has closed the socket.
func serve(namespaces string) error {
	flags, err := strconv.ParseUint(namespaces, 10, 32)
	if err != nil {
		return err
	}
	if err := errors.Join(unix.Close(programFD), prepareInitMemory()); err != nil {
		return err
	}
	resetSignals()
	_ = os.WriteFile("/proc/self/comm", []byte("sheaf-launcher"), 0) // It only labels the process.

	hello := greeting{pid: os.Getpid(), memory: uintptr(initMemory)}
	if _, err := unix.Write(serverFD, bytesOf(&hello)); err != nil {
		return err
	}
	for {
		var request [1]byte
		n, err := unix.Read(serverFD, request[:])
		if err != nil {
			return err
		}
		if n == 0 {
			return io.EOF
		}
		if err := sendInit(uintptr(flags)); err != nil {
			return err
		}
	}
}

// resetSignals removes the runtime's handlers, which could not run in an init. Jobs inherit the result.
func resetSignals() {
	var byDefault [4]uint64 // This is a struct sigaction with SIG_DFL.
	for signal := uintptr(1); signal <= 8*signalSetBytes; signal++ {
		// It fails for SIGKILL and SIGSTOP, which have no handlers.
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION,
			signal, uintptr(unsafe.Pointer(&byDefault)), 0, signalSetBytes, 0, 0)
	}
}

// sendInit forks an init and hands it to the server.
func sendInit(namespaces uintptr) error {
	var answer forked
	var rights []byte
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		answer.errno, _ = errors.AsType[syscall.Errno](err)
	} else {
		defer unix.Close(ends[1])
		answer.pid = forkInit(namespaces, uintptr(ends[0]), uintptr(ends[1]))
		answer.errno = errnoOf(answer.pid)
		unix.Close(ends[0]) // From here on, a socket that is still open shows that the init lives.
	}
	if answer.errno == 0 {
		rights = unix.UnixRights(ends[1])
	}
	return unix.Sendmsg(serverFD, bytesOf(&answer), rights, nil, 0)
}
