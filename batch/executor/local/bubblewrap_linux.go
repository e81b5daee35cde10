package local

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"example.com/sheaf/batch/executor/local/launcher"
	"example.com/sheaf/batch/executor/script"
)

// bubblewrap builds sandboxes, and starts a launcher in each.
type bubblewrap struct {
	program string
	// scratchDir holds the scratch of all jobs. As the launcher's mark it lets killAll find the launcher, and each
	// init from the moment of its fork.
	scratchDir string
	stdin      *os.File
}

// planKey is equal for two plans only if bubblewrap would build the same sandbox from both.
type planKey [sha256.Size]byte

// key also covers which file is now at each path that the view shows or hides. A mount stays with its file when
// another takes that path.
func (plan *sandboxPlan) key() planKey {
	hash := sha256.New()
	fmt.Fprintln(hash, plan.isolation, plan.accountProcesses, softLimit(unix.RLIMIT_NOFILE))
	text := make([]byte, 0, 4<<10)
	for _, option := range plan.view.options("/") {
		text = append(append(text, option...), 0)
	}
	for _, name := range append(plan.view.machinePaths(), plan.slotDir) {
		text = appendIdentity(text, name)
	}
	hash.Write(text)
	for _, content := range plan.view.files {
		fmt.Fprintln(hash, len(content))
		hash.Write(content)
	}
	return planKey(hash.Sum(nil))
}

// appendIdentity adds what tells a file from any other, or zeros if there is none. A new file may get the number of a
// deleted one, but not its time of birth.
func appendIdentity(text []byte, name string) []byte {
	var file unix.Statx_t
	// The flags keep a network file system whose server is down from holding up jobs that do not use it.
	err := unix.Statx(unix.AT_FDCWD, name, unix.AT_STATX_DONT_SYNC|unix.AT_NO_AUTOMOUNT,
		unix.STATX_INO|unix.STATX_BTIME, &file)
	if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EACCES) {
		return append(text, rand.Text()...) // A file that cannot be identified may be another each time.
	}
	device := unix.Mkdev(file.Dev_major, file.Dev_minor)
	for _, field := range []uint64{device, file.Ino, uint64(file.Btime.Sec), uint64(file.Btime.Nsec)} {
		text = append(strconv.AppendUint(text, field, 10), ' ')
	}
	return text
}

// options lists the sandbox for bubblewrap. Around the jobs' view it has what only the launcher and the inits need:
// the machine's libraries, since the program must not load an image's, and the executor's slot.
func (plan *sandboxPlan) options() []string {
	if plan.isolation.None {
		return nil
	}
	var options []string
	if os.Geteuid() != 0 {
		options = []string{"--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL"}
	}
	around := &view{confined: true}
	new(confinement).showSystem(around)
	around.add(fromSandbox, "/proc", "--bind", "/proc")
	around.add(fromSandbox, slotPath, "--bind", plan.slotDir)
	return slices.Concat(options,
		[]string{"--tmpfs", launcher.ViewPath}, plan.view.options(launcher.ViewPath), around.options("/"))
}

// startLauncher returns a launcher that is the server's child. Bubblewrap has ended by then.
func (b bubblewrap) startLauncher(ctx context.Context, plan *sandboxPlan) (_ *launcher.Launcher, err error) {
	options := plan.options()
	if slices.ContainsFunc(options, hasNUL) {
		return nil, errors.New("a path holds a NUL character") // It would start a new option.
	}
	l, files, err := launcher.New(plan.isolation)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			l.Close()
		}
	}()
	printed, err := memoryFile(nil)
	if err != nil {
		closeAll(files)
		return nil, err
	}
	defer printed.Close()
	cmd, optionsPipe, err := b.run(ctx, plan, l.Argv(), files, printed)
	if err != nil {
		return nil, err
	}

	// Bubblewrap waits for its options, so its limits can be read and set before it does anything.
	var descriptorLimit unix.Rlimit
	// These fail only if it has ended, and then so does Connect.
	_ = unix.Prlimit(cmd.Process.Pid, unix.RLIMIT_NOFILE, nil, &descriptorLimit)
	limitProcesses(cmd.Process.Pid, plan.accountProcesses)
	_, _ = optionsPipe.WriteString(strings.Join(options, "\x00") + "\x00")
	optionsPipe.Close()

	isReaped := false
	err = l.Connect(descriptorLimit, func() {
		_ = cmd.Process.Kill() // It only waits for the launcher.
		_ = cmd.Wait()         // It reports the kill.
		isReaped = true
	})
	if err != nil && !isReaped {
		_ = cmd.Cancel() // They may have ended.
		_ = cmd.Wait()
	}
	if errors.Is(err, launcher.ErrGone) {
		return nil, explainFailure(printed)
	}
	return l, err
}

// run starts bubblewrap, and returns the pipe from which it reads its options. It closes the launcher's files.
func (b bubblewrap) run(
	ctx context.Context, plan *sandboxPlan, argv []string, files []*os.File, output *os.File,
) (*exec.Cmd, *os.File, error) {
	defer func() { closeAll(files) }()
	for _, content := range plan.view.files {
		file, err := memoryFile(content)
		if err != nil {
			return nil, nil, err
		}
		files = append(files, file)
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	files = append(files, theirs)

	optionsFD := 2 + len(files)
	parent := []string{b.program, "--args", fmt.Sprint(optionsFD), "--"}
	if plan.isolation.None {
		// A shell does what is left of bubblewrap's part: it waits for the pipe, and then for the launcher.
		parent = []string{script.PlainShell, "-c", fmt.Sprintf(`read -r _ <&%[1]d; "$@" %[1]d<&-; exit`, optionsFD), "-"}
	}
	cmd := exec.CommandContext(ctx, parent[0], slices.Concat(parent[1:], argv)...)
	cmd.Dir = "/"
	// The fewer threads and the less memory the launcher has, the less it takes of the account and of each fork.
	cmd.Env = []string{scratchVar + "=" + b.scratchDir, "GOMAXPROCS=1", "GOGC=10"}
	cmd.Stdin = b.stdin
	cmd.Stdout = output
	cmd.Stderr = output
	cmd.ExtraFiles = files
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := startOffMainThread(cmd); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("starting %s: %w", parent[0], forkError(err)), ours.Close())
	}
	return cmd, ours, nil
}

// explainFailure takes what bubblewrap and the launcher printed before they ended.
func explainFailure(printed *os.File) error {
	const mostBytes = 512
	text, _ := io.ReadAll(io.NewSectionReader(printed, 0, mostBytes))
	output := strings.TrimSpace(string(text))
	if output == "" {
		return launcher.ErrGone // They were killed.
	}
	return &setupError{output}
}

// setupError is what bubblewrap or a launcher printed as it failed.
type setupError struct{ output string }

func (e *setupError) Error() string { return e.output }

// Unwrap returns the system's error, if the output names one.
func (e *setupError) Unwrap() error {
	for _, noThread := range []string{"runtime: failed to create new OS thread", "runtime/cgo: pthread_create failed"} {
		if strings.HasPrefix(e.output, noThread) {
			return unix.EAGAIN
		}
	}
	if errno, ok := errnoAtEnd(e.output); ok {
		return errno
	}
	return nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}
