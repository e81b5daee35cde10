package podfiles

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor/kube/supervisor"
	"example.com/sheaf/batch/executor/transfer"
)

// The commands of sheaf that run in a pod.
const (
	InputsCommand  = "pod-inputs"
	OutputsCommand = "pod-outputs"
)

// SignalPath is a file that is empty until the job's command has ended, and then holds one of the signals.
const (
	SignalPath = "/sheaf/outputs"
	SignalCopy = "copy"
	SignalSkip = "skip"
	// SignalSalvage is for a command that failed, and so may have made only some of its outputs.
	SignalSalvage = "salvage"
)

// InstallVar, in the environment of InputsCommand, is a path to which it also copies the supervisor.
const InstallVar = "SHEAF_INSTALL_SUPERVISOR"

// patience is how long one copy is tried again, from its first failure.
const patience = 30 * time.Minute

// Access is what a command needs in order to reach the files. It comes in the environment.
type Access struct{ ServerURL, ServerCA, Token, GCSEmulator string }

type setting struct {
	variable string
	value    *string
}

func (a *Access) settings() []setting {
	return []setting{{"SHEAF_ATTEMPT_URL", &a.ServerURL}, {"SHEAF_ATTEMPT_CA", &a.ServerCA}, {"SHEAF_ATTEMPT_TOKEN", &a.Token}, {"STORAGE_EMULATOR_HOST", &a.GCSEmulator}}
}

// Vars is the environment that gives a command this access.
func (a Access) Vars() (vars []batch.Var) {
	for _, s := range a.settings() {
		if *s.value != "" {
			vars = append(vars, batch.Var{Name: s.variable, Value: *s.value})
		}
	}
	return vars
}

// Args is a command and its arguments: the two ends of each copy, in turn.
func Args(command string, copies []batch.FileCopy) []string {
	args := []string{command}
	for _, c := range copies {
		args = append(args, c.From, c.To)
	}
	return args
}

// Pod is the pod that a command runs in.
type Pod struct {
	Access
	Scratch, Credentials, Signal string
	// Supervisor is the value of InstallVar.
	Supervisor string
}

// ThisPod is the one that this process runs in.
func ThisPod() Pod {
	p := Pod{Scratch: batch.ScratchPath, Credentials: batch.CredentialsPath, Signal: SignalPath}
	p.Supervisor = os.Getenv(InstallVar)
	for _, s := range p.settings() {
		*s.value = os.Getenv(s.variable)
	}
	return p
}

// Inputs copies files into scratch, and leaves them writable by whichever user the job's image has.
func (p Pod) Inputs(ctx context.Context, ends []string) error {
	if p.Supervisor != "" {
		err := supervisor.Install(p.Supervisor)
		if err != nil {
			return fmt.Errorf("copying the supervisor into the pod: %w", err)
		}
	}
	if err := p.copy(ctx, ends, (*transfer.Copier).Inputs); err != nil {
		return err
	}
	return filepath.WalkDir(p.Scratch, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == p.Scratch {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return os.Chmod(name, info.Mode()|0o666)
	})
}

// Outputs waits for the signal, and then copies files out of scratch if it says to.
func (p Pod) Outputs(ctx context.Context, ends []string) error {
	var signal []byte
	err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (_ bool, err error) {
		if signal, err = os.ReadFile(p.Signal); errors.Is(err, fs.ErrNotExist) {
			err = nil // the kubelet is swapping it
		}
		return len(signal) > 0, err
	})
	switch string(signal) {
	case SignalCopy:
		return p.copy(ctx, ends, (*transfer.Copier).Outputs)
	case SignalSalvage:
		for pair := range slices.Chunk(ends, 2) {
			failure := p.copy(ctx, pair, (*transfer.Copier).Outputs)
			if err = cmp.Or(err, failure); batch.CodeOf(failure).Retryable() {
				break // it has had all its patience
			}
		}
	}
	return err
}

func (p Pod) copy(ctx context.Context, ends []string, step func(*transfer.Copier, context.Context, []batch.FileCopy) error) error {
	if len(ends)%2 != 0 || p.Token == "" {
		return errors.New("this command is for the pods that the server creates")
	}
	files, err := newRemoteFiles(p.Access)
	if err != nil {
		return err
	}
	copier, err := transfer.Open(transfer.Config{Scratch: p.Scratch, Files: files, CredentialsDir: p.Credentials, GCSEmulator: p.GCSEmulator})
	if err != nil {
		return err
	}
	defer copier.Close()
	for pair := range slices.Chunk(ends, 2) {
		one := []batch.FileCopy{{From: pair[0], To: pair[1]}}
		err := step(copier, ctx, one)
		pauses := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 10, Cap: 5 * time.Second}
		for first := time.Now(); batch.CodeOf(err).Retryable() && ctx.Err() == nil && time.Since(first) < patience; {
			select {
			case <-time.After(pauses.Step()):
				err = step(copier, ctx, one)
			case <-ctx.Done():
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
