//go:build linux || darwin

package local

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/executor/local/image"
	"example.com/sheaf/batch/executor/script"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/validate"
)

const trialTimeout = 30 * time.Second

// Executor runs attempts on this machine.
type Executor struct {
	cfg     Config
	log     *slog.Logger
	info    executor.Info
	account account
	shell   script.Shell
	devNull *os.File

	slot      *slot
	scratches *scratchPool
	watchdog  *watchdog
	ports     portBook
	gpus      gpuPool
	cgroups   *cgroupPool // nil if memory is not enforced
	sandbox   *sandbox    // nil if bubblewrap does not work
	// images is nil without a sandbox. hostImages matches the names that run on the machine instead.
	images     *image.Cache
	hostImages *regexp.Regexp
	// unconfined is why non-administrators' jobs cannot be confined, or nil.
	unconfined error

	mu      sync.Mutex // orders running.Add and the close of closing
	closing chan struct{}
	running sync.WaitGroup
}

var _ executor.Executor = (*Executor)(nil)

// New takes a slot in cfg.Dir, ends what its last holder left, and finds out what this machine
// can do by running trial jobs.
func New(cfg Config, log *slog.Logger) (*Executor, error) {
	return open(cfg, log, without{})
}

// without switches off what a machine may lack, so that tests can stand in for such a machine.
type without struct{ bubblewrap, cgroups error }

func open(cfg Config, log *slog.Logger, lacks without) (*Executor, error) {
	if err := cfg.normalize(); err != nil {
		return nil, err
	}
	e := &Executor{cfg: cfg, log: log, account: serverAccount(cfg.PassEnv), shell: findShell(), closing: make(chan struct{})}
	e.hostImages = compileHostImages(cfg.HostImages)
	if err := e.setUp(lacks); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the local executor: %w", err), e.Close())
	}
	return e, nil
}

func (cfg *Config) normalize() (err error) {
	if cfg.Dir == "" {
		return errors.New("the local executor needs a work folder")
	}
	if cfg.Mcpu < 0 || cfg.MemoryBytes < 0 || cfg.KillGrace < 0 {
		return errors.New("the local executor's cores, memory and kill_grace cannot be negative")
	}
	cfg.KillGrace = cmp.Or(cfg.KillGrace, DefaultKillGrace)
	if cfg.SecretsDir != "" {
		cfg.SecretsDir, err = filepath.Abs(cfg.SecretsDir)
	}
	return err
}

func (e *Executor) setUp(lacks without) (err error) {
	closeInheritedOnExec()
	e.devNull, err = os.Open(os.DevNull)
	if err != nil {
		return err
	}
	e.slot, err = takeSlot(e.cfg.Dir)
	if err != nil {
		return err
	}
	if err := e.slot.clear(e.log); err != nil {
		return err
	}
	e.scratches, err = newScratchPool(e.slot.scratchDir())
	if err != nil {
		return err
	}
	confined, err := newConfinement(e.cfg)
	if err != nil {
		return err
	}
	e.gpus.free, err = findGPUs(e.cfg.GPUs)
	if err != nil {
		return err
	}
	mcpu, memory := machineSize()
	e.info = executor.Info{ID: e.slot.id, Mcpu: cmp.Or(e.cfg.Mcpu, mcpu), MemoryBytes: cmp.Or(e.cfg.MemoryBytes, memory), GPUs: len(e.gpus.free)}
	// Each attempt costs the server a thread, some descriptors and buffers, and Go ends at 10,000 threads.
	e.info.MostAttempts = min(max(512, e.info.Mcpu/1000), 4096)
	e.info.MaxArguments = 8000 // Bubblewrap takes 9,000, and the rest are for Sheaf's own.

	// Before the watchdog, because on cgroup v2 the server must be alone in its cgroup.
	noCgroups := lacks.cgroups
	if noCgroups == nil {
		e.cgroups, noCgroups = newCgroupPool(cgroupPrefix + e.slot.id + "-" + filepath.Base(e.scratches.dir))
	}
	cgroupDir := ""
	if e.cgroups != nil {
		cgroupDir = e.cgroups.dir
	}
	if err := e.slot.noteCgroup(cgroupDir); err != nil {
		return err
	}
	e.watchdog, err = startWatchdog(e.scratches.dir, cgroupDir, e.log)
	if err != nil {
		return err
	}
	e.probeCgroups(noCgroups)
	e.probeSandbox(confined, lacks.bubblewrap)
	if e.sandbox == nil {
		return nil
	}
	return e.openImageCache()
}

// closeInheritedOnExec keeps from jobs any descriptor that the server's own parent left open.
func closeInheritedOnExec() {
	entries, _ := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
}

func (e *Executor) probeCgroups(err error) {
	if err == nil {
		err = e.trial(true)
		if err == nil {
			return
		}
		err = errors.Join(err, e.cgroups.close())
		e.cgroups = nil
	}
	e.info.Caveats |= lifecycle.MemoryNotEnforced
	e.log.Warn("jobs' memory limits are not enforced", "reason", err)
}

func (e *Executor) probeSandbox(confined *confinement, err error) {
	if err == nil {
		e.sandbox, err = findSandbox(confined)
	}
	if err == nil {
		err = e.trial(true)
	}
	if err != nil {
		e.sandbox, e.unconfined = nil, fmt.Errorf("bubblewrap does not work: %w", err)
		e.info.Caveats |= lifecycle.NoSandbox
		e.log.Warn("jobs run without a sandbox", "administrators_only", !e.cfg.AllowUnsandboxed, "reason", e.unconfined)
		return
	}
	adoptSandboxes(1)
	e.unconfined = e.trial(false)
	if e.unconfined != nil {
		e.log.Warn("non-administrators' jobs cannot be confined", "administrators_only", !e.cfg.AllowUnsandboxed, "reason", e.unconfined)
	}
}

func (e *Executor) trial(admin bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), trialTimeout)
	defer cancel()
	var log bytes.Buffer
	result := e.Run(ctx, executor.Attempt{
		Admin:   admin,
		Spec:    &batch.Spec{Command: batch.Command{Shell: ":"}, OutputFiles: []batch.FileCopy{}},
		Granted: batch.Granted{Shape: batch.Shape{MemoryBytes: 64 << 20}},
	}, executor.IO{Log: &log})
	if result.State() == batch.Success {
		return nil
	}
	return fmt.Errorf("a trial job failed: %s", cmp.Or(result.Message, strings.Join(strings.Fields(log.String()), " "), string(result.Outcome)))
}

// Info describes the executor.
func (e *Executor) Info() executor.Info { return e.info }

// SandboxPrefix is the argv that puts a command in an administrator's sandbox, with scratch as
// its /io. It is nil where bubblewrap does not work.
func (e *Executor) SandboxPrefix(scratch string) []string {
	if e.sandbox == nil {
		return nil
	}
	return e.sandbox.prefix(scratch)
}

// enter counts an attempt as running, unless the executor is closed.
func (e *Executor) enter() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if isClosed(e.closing) {
		return false
	}
	e.running.Add(1)
	return true
}

// Close kills the attempts that still run, which end as lost, and gives up the slot.
func (e *Executor) Close() error {
	e.mu.Lock()
	if isClosed(e.closing) {
		e.mu.Unlock()
		return nil
	}
	close(e.closing)
	e.mu.Unlock()
	e.running.Wait()

	if e.sandbox != nil {
		adoptSandboxes(-1)
	}
	var errs []error
	if e.cgroups != nil {
		errs = append(errs, e.cgroups.close())
	}
	if e.scratches != nil {
		errs = append(errs, killAll(e.scratches.dir, ""), removeTree(e.scratches.dir))
	}
	if e.watchdog != nil {
		e.watchdog.dismiss()
	}
	if e.slot != nil {
		errs = append(errs, e.slot.lock.Close())
	}
	if e.devNull != nil {
		errs = append(errs, e.devNull.Close())
	}
	return errors.Join(errs...)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Refuse adds a fault for each part of a spec that this executor cannot honour.
func (e *Executor) Refuse(spec *batch.Spec, admin bool, faults *validate.Faults) {
	if spec.Placement != nil {
		faults.Addf("/placement", "is for a cluster, and this server runs jobs on its own machine; leave it out")
	}
	if err := e.checkImage(spec); err != nil {
		faults.Addf("/image", "%v", err)
	}
	if spec.Resources.GPU > 0 && !admin {
		faults.Addf("/resources/gpu", "cannot be used: %v", errGPUsForAdmins)
	}
	if spec.Service != nil && len(spec.Service.Ports) > 0 && e.lacksNetwork(admin) {
		faults.Addf("/service/ports", "cannot be used: %v", errNoNetwork)
	}
}
