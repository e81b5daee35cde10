// Package droproot starts a command as the user nobody, inside a sandbox that root has built.
//
// Root, even with no capabilities, owns files such as /etc/shadow, so other users' jobs must not
// run as root. Starting bubblewrap as nobody would not do, since it could not reach the work
// folder, and an image need not have a program that changes the user. So the sandbox's first
// command is a second copy of the running program, which gives up root and becomes the job.
//
// That copy acts while packages are still being initialized. This package imports little, so that
// its turn comes early: the others would add tens of milliseconds to each job.
package droproot

import "strings"

// Nobody is the id of the user and of the group.
const Nobody = 65534

// marker is the first argument of the copy, by which it knows what it is.
const marker = "--sheaf-drop-root"

// Capabilities are those that the copy needs. It gives them up before the command starts.
var Capabilities = []string{"CAP_SETUID", "CAP_SETGID", "CAP_SETPCAP", "CAP_SYS_CHROOT"}

// Options say how to start a command.
type Options struct {
	// ProgramFD is the number of a descriptor of the running program, and EnvFD of a file that holds
	// EncodeEnv's result. The variables go in a file because root must not meet a job's LD_PRELOAD.
	ProgramFD, EnvFD string
	// Root becomes the root folder, and Dir, within it, the working directory.
	Root, Dir string
}

// Argv returns the command line that runs command as nobody.
func Argv(o Options, command []string) []string {
	return append([]string{descriptorPath(o.ProgramFD), marker, o.ProgramFD, o.EnvFD, o.Root, o.Dir}, command...)
}

// EncodeEnv takes entries of the form NAME=value, none of which holds a NUL.
func EncodeEnv(env []string) []byte {
	return []byte(strings.Join(env, "\x00"))
}

func descriptorPath(fd string) string {
	return "/proc/self/fd/" + fd
}
