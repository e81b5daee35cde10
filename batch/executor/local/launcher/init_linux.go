package launcher

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From forkInit on, this file runs in a fork that has none of the Go runtime's threads. Its functions must not
// allocate, grow the stack, store a pointer outside the stack, or call anything that might. That is what their
// directives are for, and why their buffers are package variables.

const (
	signalSetBytes = 8
	// awaitedSignals are blocked in the init, which takes them one by one: the end of a child, and the signals with
	// which a service manager asks a process to end.
	awaitedSignals uint64 = 1<<(unix.SIGCHLD-1) | 1<<(unix.SIGTERM-1) | 1<<(unix.SIGINT-1) | 1<<(unix.SIGHUP-1)
	// sentByKill is SI_USER of sigaction(2), with which the kernel and not the sender gives the sender's id.
	sentByKill = 0
)

var (
	// initMemory is where the program goes. It stays empty in the launcher itself.
	initMemory unsafe.Pointer
	// request receives the start of the program, and passed the descriptors that come with it.
	request unix.Msghdr
	passed  struct {
		unix.Cmsghdr
		fds [mostPassedFiles]int32
	}
	// cloneArgs is struct clone_args of clone(2).
	cloneArgs struct {
		flags      uint64
		_          [3]uint64
		exitSignal uint64
		_          [5]uint64
		cgroup     uint64
	}
	// signalInfo is siginfo_t of sigaction(2).
	signalInfo struct {
		_, _, code int32
		_          [0]uintptr // This aligns what follows.
		sender     int32
		_          [112]byte
	}
)

func prepareInitMemory() error {
	memory, err := unix.Mmap(-1, 0, maxProgramBytes, unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return err
	}
	_ = unix.Madvise(memory, unix.MADV_NOHUGEPAGE) // It fails on a kernel that has no huge pages.
	initMemory = unsafe.Pointer(&memory[0])
	request = unix.Msghdr{Iov: &unix.Iovec{Base: &memory[0]}, Iovlen: 1, Control: (*byte)(unsafe.Pointer(&passed))}
	request.Iov.SetLen(len(memory))
	request.SetControllen(int(unsafe.Sizeof(passed)))
	return nil
}

// forkInit returns only in the launcher. The init is a child of the launcher's parent, which is the server.
//
//go:nosplit
//go:norace
//go:nocheckptr
func forkInit(namespaces, ownEnd, serversEnd uintptr) (uintptr, syscall.Errno) {
	// Only a pid namespace must come with the fork. The init makes the others, so that the launcher can fork again.
	pid, errno := call(unix.SYS_CLONE, namespaces&unix.CLONE_NEWPID|unix.CLONE_PARENT|uintptr(unix.SIGCHLD), 0, 0)
	if errno != 0 || pid != 0 {
		return pid, errno
	}
	_, _ = call(unix.SYS_CLOSE, serverFD, 0, 0)
	_, _ = call(unix.SYS_CLOSE, serversEnd, 0, 0)
	_, errno = call(unix.SYS_UNSHARE, namespaces&^unix.CLONE_NEWPID, 0, 0)
	if moveDescriptor(ownEnd, reportFD) != 0 || !receiveProgram() {
		exit()
	}
	if errno != 0 {
		fail(report{kind: unshareFailed, value: uintptr(errno), alone: true})
	}
	program := (*header)(initMemory)
	runSteps(program.sandbox, true)
	command := forkCommand(program)
	if int(command) < 0 {
		fail(report{kind: forkFailed, value: -command, alone: true})
	}
	runSteps(program.init, false)
	supervise(command, program.hasOwnPIDs)
	exit()
	return 0, 0
}

// receiveProgram is false if the server closes the socket instead.
//
//go:nosplit
//go:norace
//go:nocheckptr
func receiveProgram() bool {
	received, _, errno := syscall.RawSyscall6(unix.SYS_RECVMSG,
		reportFD, uintptr(unsafe.Pointer(&request)), unix.MSG_CMSG_CLOEXEC, 0, 0, 0)
	if errno != 0 || received < unsafe.Sizeof(header{}) || request.Flags&unix.MSG_CTRUNC != 0 {
		return false
	}
	program := (*header)(initMemory)
	for received < program.size {
		n, errno := call(unix.SYS_READ, reportFD, uintptr(initMemory)+received, program.size-received)
		if errno != 0 || n == 0 {
			return false
		}
		received += n
	}
	for i := range uintptr(mostPassedFiles) {
		if i < program.passedFiles && moveDescriptor(uintptr(passed.fds[i]), firstPassedFD+i) != 0 {
			return false
		}
	}
	return true
}

// runSteps ends the process if one fails. alone says that the process is the job's only one.
//
//go:nosplit
//go:norace
//go:nocheckptr
func runSteps(steps span, alone bool) {
	for i := steps.first; i < steps.end; i++ {
		s := (*step)(unsafe.Add(initMemory, (*header)(initMemory).steps+i*unsafe.Sizeof(step{})))
		result, _, errno := syscall.RawSyscall6(s.call, s.args[0], s.args[1], s.args[2], s.args[3], s.args[4], 0)
		if errno == 0 && s.opens {
			errno = moveDescriptor(result, openedFD)
		}
		if errno != 0 && errno != s.tolerated {
			fail(report{kind: stepFailed, value: uintptr(errno), step: i, alone: alone})
		}
	}
}

// forkCommand returns only in the init, with the child's id or a negated errno. It starts the child in its cgroup on
// v2, where moving a process takes a machine-wide lock for milliseconds.
//
//go:noinline
//go:nosplit
//go:norace
//go:nocheckptr
func forkCommand(program *header) uintptr {
	var result uintptr
	if program.cgroupFD == 0 {
		result = vfork(unix.SYS_CLONE, vforkFlags|uintptr(unix.SIGCHLD), 0)
	} else {
		cloneArgs.flags = vforkFlags | unix.CLONE_INTO_CGROUP
		cloneArgs.exitSignal = uint64(unix.SIGCHLD)
		cloneArgs.cgroup = uint64(program.cgroupFD)
		result = vfork(unix.SYS_CLONE3, uintptr(unsafe.Pointer(&cloneArgs)), unsafe.Sizeof(cloneArgs))
	}
	if result != 0 {
		return result
	}
	runSteps(program.command, false)
	fail(report{kind: execFailed, value: uintptr(execute(program))})
	return 0
}

// execute replaces this process by the command, which it finds as execvp(3) does. It returns only if that fails.
//
//go:nosplit
//go:norace
//go:nocheckptr
func execute(program *header) syscall.Errno {
	const word = unsafe.Sizeof(uintptr(0))
	shellArgv := (*[2]uintptr)(unsafe.Add(initMemory, program.shellArgv))
	argv := uintptr(initMemory) + program.shellArgv + word
	env := uintptr(initMemory) + program.env
	failure := unix.ENOENT
	for next := program.candidates; ; next += word {
		file := *(*uintptr)(unsafe.Add(initMemory, next))
		if file == 0 {
			return failure
		}
		// A folder on the PATH that is closed to the job does not make a missing program a forbidden one.
		if _, missing := call(unix.SYS_FACCESSAT, workingDirFD, file, unix.F_OK); missing != 0 && program.searchesPath {
			continue
		}
		_, failure = call(unix.SYS_EXECVE, file, argv, env)
		if failure == unix.ENOEXEC { // This is a script with no #! line.
			shellArgv[1] = file
			_, failure = call(unix.SYS_EXECVE, shellArgv[0], argv-word, env)
			return failure
		}
	}
}

// supervise reaps the job's processes until none is left, or until a signal from outside the job ends the init.
//
//go:nosplit
//go:norace
//go:nocheckptr
func supervise(command uintptr, hasOwnPIDs bool) {
	awaited := awaitedSignals
	for {
		signal, _, errno := syscall.RawSyscall6(unix.SYS_RT_SIGTIMEDWAIT,
			uintptr(unsafe.Pointer(&awaited)), uintptr(unsafe.Pointer(&signalInfo)), 0, signalSetBytes, 0, 0)
		switch {
		case errno != 0: // The init was stopped and continued.
		case signal == uintptr(unix.SIGCHLD):
			if reapChildren(&command) {
				return
			}
		case !hasOwnPIDs || (signalInfo.code == sentByKill && signalInfo.sender == 0):
			// A sender has no id in a pid namespace that it is outside of.
			fail(report{kind: initSignalled, value: signal})
		}
	}
}

// reapChildren collects those that have ended, and is true if none is left. If the command is among them, it reports
// that, and forgets the command's id.
//
//go:nosplit
//go:norace
//go:nocheckptr
func reapChildren(command *uintptr) (alone bool) {
	const anyChild = ^uintptr(0)
	var status, commandStatus int32
	hasEnded := false
	for {
		pid, _, errno := syscall.RawSyscall6(unix.SYS_WAIT4,
			anyChild, uintptr(unsafe.Pointer(&status)), unix.WNOHANG|unix.WALL, 0, 0, 0)
		if errno != 0 || pid == 0 {
			alone = errno == unix.ECHILD
			break
		}
		if pid == *command {
			hasEnded = true
			commandStatus = status
			*command = 0
		}
	}
	if hasEnded {
		send(report{kind: commandEnded, value: uintptr(commandStatus), alone: alone})
	}
	return alone
}

//go:nosplit
//go:norace
func moveDescriptor(from, to uintptr) syscall.Errno {
	_, errno := call(unix.SYS_DUP3, from, to, unix.O_CLOEXEC)
	_, _ = call(unix.SYS_CLOSE, from, 0, 0)
	return errno
}

//go:nosplit
//go:norace
//go:nocheckptr
func send(r report) {
	// If the server has gone, there is nobody to tell.
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, reportFD, uintptr(unsafe.Pointer(&r)), unsafe.Sizeof(r), 0, 0, 0)
}

//go:nosplit
//go:norace
func fail(r report) {
	send(r)
	exit()
}

// exit has no code to give, since the server goes by the reports.
//
//go:nosplit
//go:norace
func exit() { _, _ = call(unix.SYS_EXIT_GROUP, 0, 0, 0) }

//go:nosplit
//go:norace
func call(number, a, b, c uintptr) (uintptr, syscall.Errno) {
	result, _, errno := syscall.RawSyscall6(number, a, b, c, 0, 0, 0)
	return result, errno
}
