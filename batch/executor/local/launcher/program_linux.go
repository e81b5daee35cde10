package launcher

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// maxProgramBytes is more than execve(2) ever takes in arguments and variables, which is 6 MiB.
	maxProgramBytes = 8 << 20
	// mostPassedFiles allows for the output, two cgroups and Command.Files.
	mostPassedFiles = 6
	// workingDirFD is AT_FDCWD as an argument.
	workingDirFD = ^uintptr(-unix.AT_FDCWD - 1)
)

// An init moves its descriptors to these numbers, which are above the launcher's own, so that steps can name them.
const (
	reportFD = 32 + iota
	// openedFD is the result of the latest step that opens something.
	openedFD
	firstPassedFD
)

// header is the start of a program. Its offsets count from there.
type header struct {
	size, passedFiles uintptr
	// steps is the offset of all the steps. The init runs those of sandbox and then forks. The child runs those of
	// command before its exec, and the init those of init.
	steps                  uintptr
	sandbox, command, init span
	// These are offsets of lists of strings, in the form that execve(2) takes. candidates is the files that the command
	// may be. shellArgv is the shell, followed by the command's arguments.
	candidates, shellArgv, env uintptr
	// cgroupFD is the command's cgroup on v2, or 0.
	cgroupFD                 uintptr
	searchesPath, hasOwnPIDs bool
}

// span is a range of indexes of steps.
type span struct{ first, end uintptr }

// step is one system call.
type step struct {
	call uintptr
	args [5]uintptr
	// tolerated is an error that is no failure, or 0.
	tolerated syscall.Errno
	// opens is true if the result is a descriptor, which becomes openedFD.
	opens bool
}

// program is an init's instructions, while the server writes them.
type program struct {
	header
	// base is the address at which memory will lie in the init.
	base   uintptr
	memory []byte
	list   []step
	// purposes has an entry for each step of list, for the message if it fails.
	purposes []string
	files    []*os.File
}

func newProgram(base uintptr) *program {
	const usualBytes, usualSteps = 8 << 10, 96
	return &program{
		base:     base,
		memory:   make([]byte, unsafe.Sizeof(header{}), usualBytes),
		list:     make([]step, 0, usualSteps),
		purposes: make([]string, 0, usualSteps),
	}
}

// add appends a step. The result is valid until the next call.
func (p *program) add(purpose string, call uintptr, args ...uintptr) *step {
	s := step{call: call}
	copy(s.args[:], args)
	p.list = append(p.list, s)
	p.purposes = append(p.purposes, purpose)
	return &p.list[len(p.list)-1]
}

// record returns the span of the steps that write adds.
func (p *program) record(write func()) span {
	first := len(p.list)
	write()
	return span{uintptr(first), uintptr(len(p.list))}
}

// pass sends a file along with the program, and returns its descriptor in the init.
func (p *program) pass(file *os.File) uintptr {
	p.files = append(p.files, file)
	return firstPassedFD + uintptr(len(p.files)-1)
}

// text stores a string, and returns its address in the init.
func (p *program) text(s string) uintptr {
	address := p.base + uintptr(len(p.memory))
	p.memory = append(append(p.memory, s...), 0)
	return address
}

// store stores values that hold no pointers of the server's, and returns their address in the init.
func store[T any](p *program, values ...T) uintptr {
	const alignment = 8
	for len(p.memory)%alignment != 0 {
		p.memory = append(p.memory, 0)
	}
	address := p.base + uintptr(len(p.memory))
	for i := range values {
		p.memory = append(p.memory, bytesOf(&values[i])...)
	}
	return address
}

// texts stores a list of strings, and returns its offset.
func (p *program) texts(list []string) uintptr {
	addresses := make([]uintptr, len(list)+1) // A zero ends it.
	for i, s := range list {
		addresses[i] = p.text(s)
	}
	return store(p, addresses...) - p.base
}

func (p *program) setCommand(argv, env []string) {
	p.shellArgv = p.texts(slices.Concat([]string{"/bin/sh"}, argv))
	p.env = p.texts(env)
	p.searchesPath = !strings.Contains(argv[0], "/")
	if p.searchesPath {
		p.candidates = p.texts(filesOnPath(argv[0], env))
	} else {
		p.candidates = p.texts(argv[:1])
	}
}

func filesOnPath(name string, env []string) (files []string) {
	for _, entry := range env {
		if searchPath, ok := strings.CutPrefix(entry, "PATH="); ok && name != "" {
			for folder := range strings.SplitSeq(searchPath, ":") {
				if folder == "" {
					folder = "."
				}
				files = append(files, folder+"/"+name)
			}
		}
	}
	return files
}

// finish completes memory.
func (p *program) finish() error {
	p.steps = store(p, p.list...) - p.base
	p.size = uintptr(len(p.memory))
	p.passedFiles = uintptr(len(p.files))
	copy(p.memory, bytesOf(&p.header))
	if p.size > maxProgramBytes {
		return syscall.E2BIG
	}
	return nil
}
