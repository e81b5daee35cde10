//go:build linux || darwin

package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"syscall"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/executor/local/launcher"
	"example.com/sheaf/batch/executor/local/private"
)

const (
	// ownDirPath is where a job in a sandbox sees its scratch.ownDir.
	ownDirPath = "/sheaf-job"
	// slotPath is where an init sees the executor's slot, until it has entered the job's view.
	slotPath = "/sheaf-slot"
)

// sandbox is what the executor needs to start jobs in sandboxes.
type sandbox struct {
	bwrap     string
	launchers *launcherPool
	confined  *confinement
	// wrapsJobs is true if each job needs a bubblewrap of its own, as wrapped_linux.go explains.
	wrapsJobs bool
	// dropsRoot is true if the server is root, so that confined jobs run as nobody.
	dropsRoot bool
	// finder is set otherwise, once the trial jobs have run.
	finder *private.Finder
}

// sandboxPlan is the part of a job's sandbox that other jobs can have too. They then have the same launcher.
type sandboxPlan struct {
	view      *view
	isolation launcher.Isolation
	slotDir   string
	// accountProcesses is bubblewrap's RLIMIT_NPROC, unless it is 0. The kernel records it in the user namespace that
	// bubblewrap makes, and refuses a fork in there when the whole account has that many processes.
	accountProcesses int64
}

// openSandbox returns a sandbox whose launchers must be closed.
func (e *Executor) openSandbox(confined *confinement) (*sandbox, error) {
	bwrap, err := exec.LookPath("bwrap")
	if err != nil {
		return nil, errors.New("bwrap is not on the server's PATH")
	}
	return &sandbox{
		bwrap:     bwrap,
		launchers: newLauncherPool(bwrap, e.scratches.dir, e.devNull),
		confined:  confined,
		dropsRoot: os.Geteuid() == 0,
	}, nil
}

// prepareSandboxed sets p up to run the command in a sandbox.
func (r *run) prepareSandboxed(p *process) error {
	if r.e.sandbox.wrapsJobs && r.scratch.forNobody {
		return errors.New("bubblewrap gives what it starts no capabilities, so a job cannot give up root")
	}
	v, err := r.view()
	if err != nil {
		return err
	}
	p.argv, err = r.prepareCommand(ownDirPath)
	if err != nil {
		return err
	}
	workingDir := []batch.Var{{Name: "PWD", Value: batch.ScratchPath}}
	p.env = asStrings(mergeVars(r.environment(r.sandboxFolders()), workingDir))
	if slices.ContainsFunc(p.env, hasNUL) {
		return errors.New("a variable holds a NUL character") // It would end there.
	}
	p.sandbox = r.e.sandbox
	// An administrator's job shares /tmp with others, so it keeps the machine's process ids. With ids
	// of its own, every job's shell would have the same $$, and the same file as /tmp/work.$$.
	isolation := launcher.Isolation{Confined: r.confined, NoNetwork: r.confined && !r.e.sandbox.confined.network}
	p.plan = &sandboxPlan{view: v, isolation: isolation, slotDir: r.e.slot.dir}
	return nil
}

// startSandboxed has a launcher start the command, with output as its stdout and stderr.
func (p *process) startSandboxed(ctx context.Context, output *os.File) (err error) {
	throughGate := func(dir string) string { return slotPath + strings.TrimPrefix(p.gate.pathTo(dir), p.plan.slotDir) }
	command := launcher.Command{
		Argv: p.argv,
		Env:  p.env,
		Dir:  batch.ScratchPath,
		Binds: []launcher.Bind{
			{Source: throughGate(p.scratch.dir), At: batch.ScratchPath},
			{Source: throughGate(p.scratch.ownDir), At: ownDirPath},
		},
		Output:       output,
		MaxProcesses: p.maxProcesses,
	}
	if p.cgroup != nil {
		command.CgroupTasks, command.CgroupDir = p.cgroup.entrances()
	}
	plan := p.plan
	if p.sandbox.wrapsJobs {
		if err := p.wrap(&command); err != nil {
			return err
		}
		plan = &sandboxPlan{view: &view{}, isolation: launcher.Isolation{None: true}, slotDir: plan.slotDir}
	}
	p.init, err = p.sandbox.launchers.start(ctx, plan, command)
	if err != nil {
		return p.sandboxError(err)
	}
	p.pid = p.init.PID
	go func() {
		p.end = p.init.Await()
		close(p.exited)
	}()
	return nil
}

// sandboxError says whose fault it is that the command did not start, for startFailure.
func (p *process) sandboxError(err error) error {
	if executor.ShortageOf(err) != "" || errors.Is(err, syscall.E2BIG) {
		return err
	}
	if failure, ok := errors.AsType[*launcher.ExecError](err); ok {
		return &programError{p.argv[0], failure.Errno}
	}
	return fmt.Errorf("the sandbox could not be set up: %w", err)
}

// view returns the file system that the job sees.
func (r *run) view() (*view, error) {
	imageRoot := ""
	if r.image != nil {
		imageRoot = r.image.Root
	}
	var v *view
	confinement := r.e.sandbox.confined
	switch {
	case r.confined:
		accountFiles, err := r.e.sandbox.privatePaths()
		if err != nil {
			return nil, err
		}
		v = confinement.view(imageRoot, accountFiles)
	case r.image != nil:
		v = trustedImageView(imageRoot, r.e.account.home, confinement.mounts)
	default:
		v = machineView()
	}
	if err := v.addSecrets(r.secrets, r.scratch.forNobody); err != nil {
		return nil, err
	}
	v.addProc()
	v.add(fromSandbox, batch.ScratchPath, "--dir")
	v.add(fromSandbox, ownDirPath, "--dir")
	if r.image != nil {
		fromImage, err := v.imageMounts()
		if err != nil {
			return nil, fmt.Errorf("reading the image: %w", err)
		}
		v.mounts = append(fromImage, v.mounts...) // They come first, so that the others go over them.
	}
	return v, nil
}

func (r *run) sandboxFolders() jobFolders {
	folders := jobFolders{scratch: batch.ScratchPath, home: r.home(ownDirPath), tmp: path.Join(ownDirPath, tmpName)}
	if credentialsDir(r.secrets) != "" {
		folders.credentials = batch.CredentialsPath
	}
	return folders
}

func hasNUL(text string) bool { return strings.Contains(text, "\x00") }
