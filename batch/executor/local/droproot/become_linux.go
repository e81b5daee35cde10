package droproot

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// The exit codes that `env` and `chroot` use too.
const (
	exitOwnFailure = 125
	exitCannotRun  = 126
	exitNotFound   = 127
)

// This runs on the main thread, which matters because capabilities belong to a thread.
func init() {
	const commandStart = 6
	if len(os.Args) <= commandStart || os.Args[1] != marker {
		return
	}
	options := Options{ProgramFD: os.Args[2], EnvFD: os.Args[3], Root: os.Args[4], Dir: os.Args[5]}
	command := os.Args[commandStart:]

	env, err := becomeNobody(options)
	if err != nil {
		fail(exitOwnFailure, "cannot give up root", err)
	}
	err = execute(command, env)
	if errors.Is(err, syscall.ENOENT) {
		fail(exitNotFound, "cannot run "+strconv.Quote(command[0]), err)
	}
	fail(exitCannotRun, "cannot run "+strconv.Quote(command[0]), err)
}

func fail(code int, what string, err error) {
	_, _ = os.Stderr.WriteString("sheaf: " + what + ": " + err.Error() + "\n")
	syscall.Exit(code)
}

// becomeNobody returns the command's environment.
func becomeNobody(o Options) ([]string, error) {
	env, err := os.ReadFile(descriptorPath(o.EnvFD))
	if err != nil {
		return nil, err
	}
	steps := []func() error{
		func() error { return closeDescriptor(o.ProgramFD) },
		func() error { return closeDescriptor(o.EnvFD) },
		func() error { return syscall.Chroot(o.Root) },
		func() error { return syscall.Chdir(o.Dir) },
		dropBoundingSet,
		func() error { return syscall.Setgroups(nil) },
		func() error { return syscall.Setgid(Nobody) },
		func() error { return syscall.Setuid(Nobody) },
		clearCapabilities,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return strings.Split(string(env), "\x00"), nil
}

func closeDescriptor(number string) error {
	fd, err := strconv.Atoi(number)
	if err != nil {
		return err
	}
	return syscall.Close(fd)
}

func dropBoundingSet() error {
	for capability := uintptr(0); ; capability++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) {
			return nil // past the last one that this kernel has
		}
		if err != nil {
			return err
		}
	}
}

// clearCapabilities empties the inheritable set, which a change of user leaves as it was.
func clearCapabilities() error {
	var none [2]unix.CapUserData
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}

// execute replaces this process by the command, which it finds as execvp(3) does. It returns only
// if that fails.
func execute(command, env []string) error {
	var failure error = syscall.ENOENT
	for _, file := range candidates(command[0], env) {
		err := syscall.Exec(file, command, env)
		if errors.Is(err, syscall.ENOEXEC) { // a script with no #! line
			return syscall.Exec("/bin/sh", append([]string{"/bin/sh", file}, command[1:]...), env)
		}
		// A folder on the PATH that is closed to nobody does not make a missing program a forbidden one.
		if syscall.Access(file, unix.F_OK) == nil {
			failure = err
		}
	}
	return failure
}

func candidates(program string, env []string) []string {
	if strings.Contains(program, "/") {
		return []string{program}
	}
	var files []string
	for _, entry := range env {
		if searchPath, ok := strings.CutPrefix(entry, "PATH="); ok {
			for folder := range strings.SplitSeq(searchPath, ":") {
				if folder == "" {
					folder = "."
				}
				files = append(files, folder+"/"+program)
			}
		}
	}
	return files
}
