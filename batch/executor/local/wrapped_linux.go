package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor/local/launcher"
)

// A launcher needs capabilities within its sandbox. Some machines give none to what bubblewrap starts: those where it
// is setuid, and those with the AppArmor profile that Ubuntu has had since 25.04. There the launcher runs outside any
// sandbox, and each job's command is wrapped in a bubblewrap of its own, which takes a few milliseconds more.

// wrapping is the files that a job's own bubblewrap gets, as its descriptors 3 and up.
type wrapping struct{ options, status, filter *os.File }

const wrappingOptionsFD, wrappingStatusFD, wrappingFilterFD = "3", "4", "5"

// wrap turns command into one that runs it under bubblewrap. The options go in a file, so that the job's variables are
// neither in a command line nor in bubblewrap's own environment.
func (p *process) wrap(command *launcher.Command) (err error) {
	options := p.wrappingOptions()
	if slices.ContainsFunc(options, hasNUL) {
		return errors.New("a path holds a NUL character") // It would start a new option.
	}
	w := &p.wrapping
	var errs [3]error
	w.options, errs[0] = memoryFile([]byte(strings.Join(options, "\x00") + "\x00"))
	w.status, errs[1] = memoryFile(nil)
	w.filter, errs[2] = memoryFile(launcher.KeyringFilter())
	command.Files = []*os.File{w.options, w.status, w.filter}
	command.Argv = append([]string{p.sandbox.bwrap, "--args", wrappingOptionsFD, "--"}, p.argv...)
	command.Env = []string{scratchVar + "=" + p.scratch.dir}
	command.Dir = p.gate.pathTo(p.scratch.dir)
	command.Binds = nil
	return errors.Join(errs[:]...)
}

// wrappingOptions lack --die-with-parent, which would kill all of the job's processes as soon as its command ends,
// though one may still be writing an output.
func (p *process) wrappingOptions() []string {
	options := []string{"--new-session", "--json-status-fd", wrappingStatusFD, "--chdir", batch.ScratchPath}
	v := p.plan.view
	v.add(fromSandbox, batch.ScratchPath, "--bind", p.scratch.dir)
	v.add(fromSandbox, ownDirPath, "--bind", p.scratch.ownDir)
	if p.plan.isolation.Confined {
		options = append(options, "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try",
			"--cap-drop", "ALL", "--seccomp", wrappingFilterFD)
		v.add(fromSandbox, "/proc", "--proc")
		v.add(fromSandbox, "/dev/shm", "--perms", "1777", "--tmpfs")
		// This comes first, so that a mount at the same path goes over it.
		v.mounts = slices.Insert(v.mounts, 0, mount{at: "/tmp", options: []string{"--perms", "1777", "--tmpfs", "/tmp"}})
	}
	if p.plan.isolation.NoNetwork {
		options = append(options, "--unshare-net")
	}
	for _, variable := range p.env {
		name, value, _ := strings.Cut(variable, "=")
		options = append(options, "--setenv", name, value)
	}
	return append(options, v.options("/")...)
}

// unwrap turns the end of bubblewrap into that of the command. printed is the start of the job's log.
func (w wrapping) unwrap(end launcher.End, printed string) launcher.End {
	switch {
	case w.status == nil || end.Status == nil:
		return end
	case end.Err != nil: // This is no fault of the job's program.
		return launcher.End{Err: fmt.Errorf("starting bubblewrap: %w", errors.Unwrap(end.Err))}
	case end.Status.Signaled(): // Bubblewrap turns the command's death by a signal into an exit code.
		return launcher.End{Signal: end.Status.Signal()}
	case end.Status.ExitStatus() != 1 || w.commandRan():
		return end
	}
	printed = strings.TrimSpace(printed)
	if errno, ok := errnoAtEnd(printed); ok && strings.HasPrefix(printed, "bwrap: execvp ") {
		return launcher.End{Err: &launcher.ExecError{Errno: errno}}
	}
	return launcher.End{Err: &setupError{printed}}
}

// commandRan tells the command's exit code 1 from bubblewrap's own. Each of its reports is a JSON object.
func (w wrapping) commandRan() bool {
	const mostBytes = 1024
	var status struct {
		ExitCode *int `json:"exit-code"`
	}
	reports := json.NewDecoder(io.NewSectionReader(w.status, 0, mostBytes))
	for {
		if err := reports.Decode(&status); err != nil {
			return status.ExitCode != nil
		}
	}
}

func (w wrapping) close() { closeAll([]*os.File{w.options, w.status, w.filter}) }

// errnoAtEnd returns the system's error with which a message of bubblewrap's ends. No name that a job chose can follow
// that.
func errnoAtEnd(message string) (syscall.Errno, bool) {
	const lastErrno = syscall.ERFKILL
	message = strings.ToLower(message)
	for errno := syscall.Errno(1); errno <= lastErrno; errno++ {
		if strings.HasSuffix(message, ": "+strings.ToLower(errno.Error())) {
			return errno, true
		}
	}
	return 0, false
}
