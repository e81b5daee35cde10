//go:build linux || darwin

package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor/transfer"
)

const (
	shell       = "/bin/sh"
	defaultPath = "/usr/local/bin:/usr/bin:/bin"
	// scratchVar is also the mark by which a job's processes are found.
	scratchVar = "SHEAF_IO"
	secretsVar = "SHEAF_SECRETS"

	exitCannotRun = 126
	exitNotFound  = 127
)

func serverEnv(pass []string) []batch.Var {
	env := []batch.Var{{Name: "PATH", Value: defaultPath}}
	for _, name := range append([]string{"PATH"}, pass...) {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, batch.Var{Name: name, Value: value})
		}
	}
	return env
}

// environment lists each variable once, PATH first. The folders are as the job sees them.
func (r *run) environment(scratchDir, credentials string, extra ...batch.Var) []batch.Var {
	own := slices.Concat(extra, r.Identity(), r.portVars(), []batch.Var{{Name: scratchVar, Value: scratchDir}})
	if credentialsDir(r.secrets) != "" {
		own = append(own, batch.Var{Name: "GOOGLE_APPLICATION_CREDENTIALS", Value: path.Join(credentials, transfer.KeyFile)})
	}
	var env []batch.Var
	index := map[string]int{}
	for _, layer := range [][]batch.Var{r.e.baseEnv, r.Spec.Env, r.Env, own} {
		for _, v := range layer {
			if i, ok := index[v.Name]; ok {
				env[i] = v
			} else {
				index[v.Name] = len(env)
				env = append(env, v)
			}
		}
	}
	return env
}

func (r *run) argv() []string {
	if argv := r.Spec.Command.Argv; len(argv) > 0 {
		return argv
	}
	return []string{shell, "-c", r.Spec.Command.Shell}
}

// preparePlain sets p up to run the command with no sandbox.
func (r *run) preparePlain(p *process) (err error) {
	var extra []batch.Var
	if len(r.secrets) > 0 {
		links := r.scratch.dir + ".secrets"
		extra = []batch.Var{{Name: secretsVar, Value: links}}
		if !p.guest {
			p.secretLinks = links
			if err := linkSecrets(links, r.secrets); err != nil {
				return err
			}
		}
	}
	env := r.environment(r.scratch.dir, credentialsDir(r.secrets), extra...)
	for _, v := range env {
		p.env = append(p.env, v.Name+"="+v.Value)
	}
	p.argv, p.watchdog = r.argv(), r.e.watchdog
	p.program, err = lookPath(p.argv[0], env[0].Value, r.scratch.dir)
	return err
}

// lookPath searches the job's PATH from the job's directory, where exec.LookPath would use ours.
func lookPath(program, searchPath, dir string) (string, error) {
	if strings.Contains(program, "/") {
		return program, nil
	}
	failure := syscall.ENOENT
	for folder := range strings.SplitSeq(searchPath, ":") {
		if !filepath.IsAbs(folder) {
			folder = filepath.Join(dir, folder)
		}
		file := filepath.Join(folder, program)
		if info, err := os.Stat(file); err == nil && !info.IsDir() {
			if unix.Access(file, unix.X_OK) == nil {
				return file, nil
			}
			failure = syscall.EACCES
		}
	}
	return "", &programError{program, failure}
}

// programError means that the job's own program cannot be run, which is the job's fault.
type programError struct {
	program string
	cause   error
}

func (e *programError) Error() string {
	return fmt.Sprintf("cannot run %s: %v", batch.Quote(e.program), e.cause)
}

func startFailure(err error) batch.Result {
	if failure, ok := errors.AsType[*programError](err); ok {
		if errors.Is(failure.cause, fs.ErrNotExist) {
			return exited(exitNotFound, err.Error())
		}
		return exited(exitCannotRun, err.Error())
	}
	if errors.Is(err, syscall.E2BIG) {
		err = errors.New("the command or its environment is too long for this system (on Linux, 128 KiB for one argument or variable); put it in an input file")
	}
	return platformError(err)
}
