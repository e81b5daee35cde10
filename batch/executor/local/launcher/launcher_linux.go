package launcher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ErrGone means that the launcher's process, or the init that it had forked, has ended.
var ErrGone = errors.New("the sandbox's launcher has ended")

// Launcher is the server's side of a launcher. Make one with New, run Argv under bubblewrap, and call Connect.
// After that it is safe for concurrent use.
type Launcher struct {
	Isolation
	// uid and gid are the server's.
	uid, gid int
	socket   *os.File
	watch    viewWatch
	// spares has an answer for each request, in order. It closes when the launcher has gone.
	spares chan spare

	memory uintptr
	// capabilities is how many the kernel has.
	capabilities    uintptr
	descriptorLimit unix.Rlimit
	writableInProc  []string
	tmp             tmpContent
}

// spare is an init that has no command yet, or why there is none.
type spare struct {
	job *Job
	err error
}

// New also returns the files that the process must get as its descriptors 3 and up, and which the caller must close.
func New(isolation Isolation) (*Launcher, []*os.File, error) {
	program, err := os.Open("/proc/self/exe")
	if err != nil {
		return nil, nil, err
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, errors.Join(os.NewSyscallError("socketpair", err), program.Close())
	}
	l := &Launcher{Isolation: isolation, uid: os.Geteuid(), gid: os.Getegid(), socket: socketFile(ends[0])}
	theirs := os.NewFile(uintptr(ends[1]), "socket")
	// This comes before bubblewrap copies the mounts, so that no change is missed.
	if err := l.watch.addMounts("/proc/self"); err != nil {
		return nil, nil, errors.Join(err, program.Close(), theirs.Close(), l.socket.Close())
	}
	return l, []*os.File{theirs, program}, nil
}

// socketFile returns a file that Go polls, so that a wait for it takes no thread.
func socketFile(fd int) *os.File {
	_ = unix.SetNonblock(fd, true) // It fails only for a bad descriptor.
	return os.NewFile(uintptr(fd), "socket")
}

// Argv is the launcher's command line. It needs /proc, the capabilities of root at least in a user namespace, and the
// machine's process ids.
func (l *Launcher) Argv() []string {
	return []string{fmt.Sprint("/proc/self/fd/", programFD), marker, fmt.Sprint(l.namespaces())}
}

// Connect waits until the launcher is ready, and then calls adopt, which must make the server its parent. Jobs get
// descriptorLimit, since the launcher raises its own as any Go program does.
func (l *Launcher) Connect(descriptorLimit unix.Rlimit, adopt func()) error {
	var hello greeting
	if _, err := io.ReadFull(l.socket, bytesOf(&hello)); err != nil {
		return ErrGone
	}
	l.memory = hello.memory
	l.descriptorLimit = descriptorLimit
	if err := l.inspect("/proc/" + strconv.Itoa(hello.pid)); err != nil {
		return err
	}
	adopt()
	l.spares = make(chan spare, 1)
	go l.receiveSpares()
	return l.requestSpare()
}

// inspect finds out, once, what the programs of all jobs need to know. It takes the launcher's folder in /proc.
func (l *Launcher) inspect(process string) (err error) {
	root := process + "/root"
	if !l.None {
		root += ViewPath
	}
	if err := errors.Join(l.watch.addMounts(process), l.watch.addRoot(root)); err != nil {
		return err
	}
	for ; ; l.capabilities++ {
		if unix.Prctl(unix.PR_CAPBSET_READ, l.capabilities, 0, 0, 0) != nil {
			break // This is past the last one.
		}
	}
	if !l.Confined {
		return nil
	}
	l.writableInProc = writableInProc()
	l.tmp, err = readTmp(root, l.watch.rootAsBuilt.Dev)
	return err
}

// IsCurrent is false once the launcher has ended, or its view may no longer be what its options describe.
func (l *Launcher) IsCurrent() bool { return l.watch.isCurrent() }

// Close ends the launcher and its spare. Jobs that it has started go on. No other call may be in progress.
func (l *Launcher) Close() {
	l.socket.Close()
	l.watch.close()
	if l.spares != nil {
		for next := range l.spares {
			next.discard()
		}
	}
}

func (s spare) discard() {
	if s.job != nil {
		s.job.Close()
	}
}

func (l *Launcher) requestSpare() error {
	if _, err := l.socket.Write([]byte{0}); err != nil {
		return ErrGone
	}
	return nil
}

func (l *Launcher) receiveSpares() {
	defer close(l.spares)
	for {
		job, err := l.receiveSpare()
		if errors.Is(err, ErrGone) {
			break
		}
		l.spares <- spare{job, err}
	}
	select {
	case last := <-l.spares:
		last.discard() // Otherwise it would outlive its launcher.
	default:
	}
}

func (l *Launcher) receiveSpare() (*Job, error) {
	var answer forked
	var n, controlBytes int
	control := make([]byte, unix.CmsgSpace(4))
	err := whenReady(l.socket, syscall.RawConn.Read, func(fd int) (err error) {
		n, controlBytes, _, _, err = unix.Recvmsg(fd, bytesOf(&answer), control, unix.MSG_CMSG_CLOEXEC)
		return err
	})
	if err != nil || n == 0 {
		return nil, ErrGone
	}
	if answer.errno != 0 {
		return nil, fmt.Errorf("starting the job's init: %w", answer.errno)
	}
	messages, _ := unix.ParseSocketControlMessage(control[:controlBytes])
	for _, message := range messages {
		if fds, _ := unix.ParseUnixRights(&message); len(fds) == 1 {
			return &Job{PID: int(answer.pid), socket: socketFile(fds[0])}, nil
		}
	}
	// The kernel drops a descriptor for which the receiver has no room.
	return nil, fmt.Errorf("receiving the job's socket: %w", unix.EMFILE)
}

// whenReady makes a call on a socket as soon as that would not block. wait is the Read or Write of syscall.RawConn.
func whenReady(socket *os.File, wait func(syscall.RawConn, func(uintptr) bool) error, call func(fd int) error) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var callErr error
	err = wait(raw, func(fd uintptr) bool {
		callErr = call(int(fd))
		return !errors.Is(callErr, unix.EAGAIN)
	})
	return errors.Join(err, callErr)
}

// Reaper is told of an init before it gets its command. From then on, only the caller of Start may reap it.
type Reaper interface {
	Keep(pid int)
	// Release undoes Keep for an init that turns out to have ended.
	Release(pid int)
}

// Start gives a command to an init. A failure that comes after that shows in the job's End.
func (l *Launcher) Start(ctx context.Context, c Command, reaper Reaper) (*Job, error) {
	if slices.ContainsFunc(c.Argv, func(arg string) bool { return strings.Contains(arg, "\x00") }) {
		return nil, errors.New("an argument holds a NUL character")
	}
	p, err := l.compile(c)
	if err != nil {
		return nil, err
	}
	job, err := l.takeSpare(ctx)
	if err != nil {
		job, err = l.takeSpare(ctx) // That answer was made ahead, perhaps during a shortage that is over.
	}
	if err != nil {
		return nil, err
	}
	// In this order, an init that takes the program cannot have been reaped, and so its id is its own.
	reaper.Keep(job.PID)
	job.purposes = p.purposes
	if err := job.send(ctx, p); err != nil {
		reaper.Release(job.PID)
		job.Close()
		return nil, err
	}
	return job, nil
}

// takeSpare also asks for the next, so that it is ready when another job comes.
func (l *Launcher) takeSpare(ctx context.Context) (*Job, error) {
	if err := l.requestSpare(); err != nil {
		return nil, err
	}
	select {
	case next, open := <-l.spares:
		if !open {
			return nil, ErrGone
		}
		return next.job, next.err
	case <-ctx.Done():
		go func() { (<-l.spares).discard() }() // Each request has its answer taken.
		return nil, context.Cause(ctx)
	}
}

func (j *Job) send(ctx context.Context, p *program) error {
	var fds []int
	for _, file := range p.files {
		fds = append(fds, int(file.Fd()))
	}
	var sent int
	err := whenReady(j.socket, syscall.RawConn.Write, func(fd int) (err error) {
		sent, err = unix.SendmsgN(fd, p.memory, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL)
		return err
	})
	if err == nil && sent < len(p.memory) {
		stop := context.AfterFunc(ctx, func() { _ = j.socket.SetWriteDeadline(time.Now()) }) // Sockets have deadlines.
		defer stop()
		_, err = j.socket.Write(p.memory[sent:])
	}
	switch {
	case errors.Is(err, unix.EPIPE), errors.Is(err, unix.ECONNRESET):
		return ErrGone
	case errors.Is(err, os.ErrDeadlineExceeded):
		return context.Cause(ctx)
	case errors.Is(err, unix.ETOOMANYREFS): // Descriptors on their way count against the sender's limit.
		return fmt.Errorf("%w: %w", unix.EMFILE, err)
	}
	return err
}
