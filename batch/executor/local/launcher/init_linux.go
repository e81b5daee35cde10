package launcher

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From forkInit on, this file runs in a fork that has none of the Go runtime's threads. Its functions must not
// allocate, grow the stack, store a pointer outside the stack, or call anything that might. That is what their
// directives are for. The linker lets such functions use only about 800 bytes of stack together, also in a build for
// a debugger, so their buffers are package variables.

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
	// outgoing is the report that is being sent.
	outgoing report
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

// forkInit returns only in the launcher, with the result of clone(2). The init is a child of the launcher's parent,
// which is the server.
//
//go:nosplit
//go:norace
//go:nocheckptr
func forkInit(namespaces, ownEnd, serversEnd uintptr) uintptr {
	// Only a pid namespace must come with the fork. The init makes the others, so that the launcher can fork again.
	pid := call(unix.SYS_CLONE, namespaces&unix.CLONE_NEWPID|unix.CLONE_PARENT|uintptr(unix.SIGCHLD), 0, 0, 0, 0)
	if pid != 0 {
		return pid
	}
	call(unix.SYS_CLOSE, serverFD, 0, 0, 0, 0)
	call(unix.SYS_CLOSE, serversEnd, 0, 0, 0, 0)
	errno := errnoOf(call(unix.SYS_UNSHARE, namespaces&^unix.CLONE_NEWPID, 0, 0, 0, 0))
	if moveDescriptor(ownEnd, reportFD) != 0 || !receiveProgram() {
		exit()
	}
	if errno != 0 {
		fail(unshareFailed, uintptr(errno), true)
	}
	program := (*header)(initMemory)
	runSteps(&program.sandbox, true)
	pid = forkCommand(program)
	if errno := errnoOf(pid); errno != 0 {
		fail(forkFailed, uintptr(errno), true)
	}
	runSteps(&program.init, false)
	supervise(pid, program.hasOwnPIDs)
	exit()
	return 0
}

// receiveProgram is false if the server closes the socket instead.
//
//go:nosplit
//go:norace
//go:nocheckptr
func receiveProgram() bool {
	received := call(unix.SYS_RECVMSG, reportFD, uintptr(unsafe.Pointer(&request)), unix.MSG_CMSG_CLOEXEC, 0, 0)
	if errnoOf(received) != 0 || received < unsafe.Sizeof(header{}) || request.Flags&unix.MSG_CTRUNC != 0 {
		return false
	}
	program := (*header)(initMemory)
	for received < program.size {
		n := call(unix.SYS_READ, reportFD, uintptr(initMemory)+received, program.size-received, 0, 0)
		if errnoOf(n) != 0 || n == 0 {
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
func runSteps(steps *span, alone bool) {
	for i := steps.first; i < steps.end; i++ {
		s := (*step)(unsafe.Add(initMemory, (*header)(initMemory).steps+i*unsafe.Sizeof(step{})))
		result := call(s.call, s.args[0], s.args[1], s.args[2], s.args[3], s.args[4])
		errno := errnoOf(result)
		if errno == 0 && s.opens {
			errno = moveDescriptor(result, openedFD)
		}
		if errno != 0 && errno != s.tolerated {
			outgoing.step = i
			fail(stepFailed, uintptr(errno), alone)
		}
	}
}

// forkCommand returns only in the init, with the result of clone(2). It starts the child in its cgroup on v2, where
// moving a process takes a machine-wide lock for milliseconds.
//
//go:noinline
//go:nosplit
//go:norace
//go:nocheckptr
func forkCommand(program *header) (pid uintptr) {
	if program.cgroupFD == 0 {
		pid = call(unix.SYS_CLONE, vforkFlags|uintptr(unix.SIGCHLD), 0, 0, 0, 0)
	} else {
		cloneArgs.flags = vforkFlags | unix.CLONE_INTO_CGROUP
		cloneArgs.exitSignal = uint64(unix.SIGCHLD)
		cloneArgs.cgroup = uint64(program.cgroupFD)
		pid = call(unix.SYS_CLONE3, uintptr(unsafe.Pointer(&cloneArgs)), unsafe.Sizeof(cloneArgs), 0, 0, 0)
	}
	if pid == 0 {
		runSteps(&program.command, false)
		fail(execFailed, uintptr(execute(program)), false)
	}
	return pid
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
		if program.searchesPath && call(unix.SYS_FACCESSAT, workingDirFD, file, unix.F_OK, 0, 0) != 0 {
			continue
		}
		failure = errnoOf(call(unix.SYS_EXECVE, file, argv, env, 0, 0))
		if failure == unix.ENOEXEC { // This is a script with no #! line.
			shellArgv[1] = file
			return errnoOf(call(unix.SYS_EXECVE, shellArgv[0], argv-word, env, 0, 0))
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
		signal := call(unix.SYS_RT_SIGTIMEDWAIT,
			uintptr(unsafe.Pointer(&awaited)), uintptr(unsafe.Pointer(&signalInfo)), 0, signalSetBytes, 0)
		switch {
		case errnoOf(signal) != 0: // The init was stopped and continued.
		case signal == uintptr(unix.SIGCHLD):
			if reapChildren(&command) {
				return
			}
		case !hasOwnPIDs || (signalInfo.code == sentByKill && signalInfo.sender == 0):
			// A sender has no id in a pid namespace that it is outside of.
			if !takeExcuse() {
				fail(initSignalled, signal, false)
			}
		}
	}
}

// takeExcuse is true once for each call of Job.ExcuseSignal.
//
//go:nosplit
//go:norace
//go:nocheckptr
func takeExcuse() bool {
	var excuse byte
	return call(unix.SYS_RECVFROM, reportFD, uintptr(unsafe.Pointer(&excuse)), 1, unix.MSG_DONTWAIT, 0) == 1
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
		pid := call(unix.SYS_WAIT4, anyChild, uintptr(unsafe.Pointer(&status)), unix.WNOHANG|unix.WALL, 0, 0)
		if errnoOf(pid) != 0 || pid == 0 {
			alone = errnoOf(pid) == unix.ECHILD
			break
		}
		if pid == *command {
			hasEnded = true
			commandStatus = status
			*command = 0
		}
	}
	if hasEnded {
		send(commandEnded, uintptr(commandStatus), alone)
	}
	return alone
}

//go:nosplit
//go:norace
func moveDescriptor(from, to uintptr) syscall.Errno {
	result := call(unix.SYS_DUP3, from, to, unix.O_CLOEXEC, 0, 0)
	call(unix.SYS_CLOSE, from, 0, 0, 0, 0)
	return errnoOf(result)
}

// send ignores a failure, since there is nobody to tell if the server has gone.
//
//go:nosplit
//go:norace
//go:nocheckptr
func send(kind reportKind, value uintptr, alone bool) {
	outgoing.kind = kind
	outgoing.value = value
	outgoing.alone = alone
	call(unix.SYS_WRITE, reportFD, uintptr(unsafe.Pointer(&outgoing)), unsafe.Sizeof(outgoing), 0, 0)
}

//go:nosplit
//go:norace
func fail(kind reportKind, value uintptr, alone bool) {
	send(kind, value, alone)
	exit()
}

// exit has no code to give, since the server goes by the reports.
//
//go:nosplit
//go:norace
func exit() { call(unix.SYS_EXIT_GROUP, 0, 0, 0, 0, 0) }

// errnoOf takes the result of call, and returns 0 if that succeeded.
//
//go:nosplit
//go:norace
func errnoOf(result uintptr) syscall.Errno {
	const lastErrno = 4095
	if -result > lastErrno {
		return 0
	}
	return syscall.Errno(-result)
}
