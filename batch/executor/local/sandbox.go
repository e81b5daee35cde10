//go:build linux || darwin

package local

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"example.com/sheaf/batch"
)

// nobody is the user and group of non-administrators' jobs when the server is root.
const nobody = 65534

// sandbox builds bubblewrap's command lines.
type sandbox struct {
	bwrap    string
	confined *confinement
	// dropRoot runs, inside the sandbox, a command as nobody. It is nil unless the server is root.
	dropRoot []string
}

// Every job has a pid namespace, because its end is the one sure way to end every process.
var commonOptions = []string{"--die-with-parent", "--new-session", "--unshare-pid", "--chdir", batch.ScratchPath}

func findSandbox(confined *confinement) (*sandbox, error) {
	bwrap, err := exec.LookPath("bwrap")
	if err != nil {
		return nil, errors.New("bwrap is not on the server's PATH")
	}
	return &sandbox{bwrap: bwrap, confined: confined}, nil
}

// prepareToDropRoot is needed because root, even with no capabilities, owns files such as
// /etc/shadow. Starting bubblewrap as nobody would not do: it could not reach the work folder.
func (s *sandbox) prepareToDropRoot() error {
	if os.Geteuid() != 0 {
		return nil
	}
	setpriv, _ := lookPath("setpriv", "/usr/bin:/bin", "/")
	env, _ := lookPath("env", "/usr/bin:/bin", "/")
	if setpriv == "" || env == "" {
		return errors.New("a server that runs as root needs setpriv from util-linux and env from coreutils")
	}
	id := fmt.Sprint(nobody)
	s.dropRoot = []string{setpriv, "--reuid", id, "--regid", id, "--clear-groups", "--inh-caps=-all", "--bounding-set=-all", env}
	return nil
}

func (s *sandbox) prefix(scratch string) []string {
	return slices.Concat([]string{s.bwrap}, commonOptions, machineView().options(scratch), []string{"--"})
}

func (s *sandbox) confiningOptions() []string {
	options := []string{"--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try", "--cap-drop", "ALL"}
	if !s.confined.network {
		options = append(options, "--unshare-net")
	}
	if s.dropRoot != nil { // setpriv gives these up in turn
		options = append(options, "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--cap-add", "CAP_SETPCAP")
	}
	return options
}

// prepareSandboxed sets p up to run the command under bubblewrap. The options go in a file, so
// that the job's variables are neither in a command line nor in bubblewrap's own environment.
func (r *run) prepareSandboxed(p *process) (err error) {
	s, options := r.e.sandbox, slices.Clone(commonOptions)
	var v *view
	if r.confined {
		options = append(options, s.confiningOptions()...)
		v = s.confined.view()
	} else {
		v = machineView()
	}
	if err := v.addSecrets(r.secrets, p); err != nil {
		return err
	}
	options = append(options, v.options(r.scratch.dir)...)

	env, argv := r.environment(batch.ScratchPath, batch.CredentialsPath), r.argv()
	if r.scratch.forNobody {
		env, argv = s.asNobody(env, argv)
	}
	for _, v := range env {
		options = append(options, "--setenv", v.Name, v.Value)
	}
	if slices.ContainsFunc(options, func(option string) bool { return strings.Contains(option, "\x00") }) {
		return errors.New("a variable or a path holds a NUL character") // it would start a new option
	}

	if p.status, err = memoryFile(nil); err != nil {
		return err
	}
	options = append(options, "--json-status-fd", p.pass(p.status))
	file, err := memoryFile([]byte(strings.Join(options, "\x00") + "\x00"))
	if err != nil {
		return err
	}
	p.program, p.argv = s.bwrap, append([]string{s.bwrap, "--args", p.pass(file), "--"}, argv...)
	p.env = []string{scratchVar + "=" + r.scratch.dir}
	return nil
}

// asNobody wraps a command so that it gives up root first. setpriv must not meet the job's
// LD_PRELOAD and the like, so the variables pass it under harmless names and env unpacks them.
func (s *sandbox) asNobody(env []batch.Var, argv []string) ([]batch.Var, []string) {
	var unpack strings.Builder
	unpack.WriteString("-i -- PWD=" + batch.ScratchPath)
	packed := make([]batch.Var, len(env))
	for i, v := range env {
		packed[i] = batch.Var{Name: fmt.Sprintf("V%d", i), Value: v.Name + "=" + v.Value}
		fmt.Fprintf(&unpack, " ${V%d}", i)
	}
	if strings.Contains(argv[0], "=") { // env would take it for a variable
		argv = append([]string{shell, "-c", `exec "$@"`, "sh"}, argv...)
	}
	return packed, slices.Concat(s.dropRoot, []string{"-S", unpack.String()}, argv)
}

// sandboxStatus is what bubblewrap has reported so far.
type sandboxStatus struct {
	// ChildPID is the sandbox's init, and the id of the job's process group.
	ChildPID     int    `json:"child-pid"`
	PIDNamespace uint64 `json:"pid-namespace"`
	ExitCode     *int   `json:"exit-code"`
}

func readStatus(file *os.File) (status sandboxStatus) {
	var text [1024]byte
	n, err := file.ReadAt(text[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return status
	}
	for reports := json.NewDecoder(bytes.NewReader(text[:n])); ; {
		if reports.Decode(&status) != nil {
			return status
		}
	}
}

// commandRan tells the command's exit code 1 from bubblewrap's own.
func (s sandboxStatus) commandRan() bool { return s.ExitCode != nil }

// sandboxFailure explains why bubblewrap did not start the command, from what it printed.
func sandboxFailure(program, output string) batch.Result {
	output = strings.TrimSpace(output)
	if !strings.HasPrefix(output, "bwrap: execvp ") {
		return platformError(fmt.Errorf("the sandbox could not be set up: %s", output))
	}
	switch reason := strings.ToLower(output[strings.LastIndex(output, ": ")+2:]); reason {
	case syscall.E2BIG.Error():
		return startFailure(syscall.E2BIG)
	case syscall.ENOENT.Error():
		return startFailure(&programError{program, syscall.ENOENT})
	default:
		return startFailure(&programError{program, errors.New(reason)})
	}
}
