//go:build linux || darwin

package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor/script"
	"example.com/sheaf/batch/rules/lifecycle"
)

const (
	exitCannotRun = 126
	exitNotFound  = 127

	// maxTmpPathBytes leaves room for a socket in TMPDIR, whose whole path may have only about 100 bytes.
	maxTmpPathBytes = 60
)

// findShell asks the machine once which shell runs scripts, so that no job has to.
func findShell() script.Shell {
	query := script.ShellQuery()
	output, _ := exec.Command(query[0], query[1:]...).Output() // If it fails, each job asks again.
	return script.ParseShell(string(output))
}

// prepareCommand returns the arguments that start the job's command, and writes its script to a
// file if it needs one. ownDir is where the job sees its scratch.ownDir.
func (r *run) prepareCommand(ownDir string) ([]string, error) {
	if r.isProbe {
		return script.ProbeArgv(r.Spec.Command), nil
	}
	shell := r.e.shell
	if r.image != nil {
		shell = nil // the image's own is chosen as the script starts
	}
	launch := script.Prepare(r.Spec.Command, shell, filepath.Join(ownDir, scriptName))
	if launch.File == "" {
		return launch.Argv, nil
	}
	return launch.Argv, r.scratch.writeScript(launch.File)
}

// preparePlain sets p up to run the command with no sandbox.
func (r *run) preparePlain(p *process) (err error) {
	own := r.scratch.ownDir
	folders := jobFolders{
		scratch:     r.scratch.dir,
		home:        r.home(own),
		tmp:         p.shortPathTo(filepath.Join(own, tmpName)),
		credentials: credentialsDir(r.secrets),
	}
	if len(r.secrets) > 0 {
		folders.secretLinks = filepath.Join(own, secretsName)
		if err := linkSecrets(folders.secretLinks, r.secrets); err != nil {
			return err
		}
	}
	p.argv, err = r.prepareCommand(own)
	if err != nil {
		return err
	}
	env := r.environment(folders)
	p.env = asStrings(env)
	p.watchdog = r.e.watchdog
	p.program, err = lookPath(p.argv[0], valueOf("PATH", env), r.scratch.dir)
	return err
}

// shortPathTo returns a path to the folder for TMPDIR, through a link in /tmp if its own is too long.
func (p *process) shortPathTo(dir string) string {
	if len(dir) <= maxTmpPathBytes {
		return dir
	}
	link := "/tmp/sheaf-" + randomName(16)
	if err := os.Symlink(dir, link); err != nil {
		return dir // Most programs can use the long path.
	}
	p.tmpLink = link
	return link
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

func startFailure(err error) lifecycle.Result {
	if failure, ok := errors.AsType[*programError](err); ok {
		if errors.Is(failure.cause, fs.ErrNotExist) {
			return exited(exitNotFound, err.Error())
		}
		return exited(exitCannotRun, err.Error())
	}
	if errors.Is(err, syscall.E2BIG) {
		err = errors.New("the command or its environment is too long for this system " +
			"(on Linux, 128 KiB for one argument or variable); put it in an input file")
	}
	return platformError(err)
}
