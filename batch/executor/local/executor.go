//go:build linux || darwin

package local

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"sync"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/executor/local/image"
	"example.com/sheaf/batch/executor/script"
	"example.com/sheaf/batch/rules/validate"
)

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
	enforcer  *enforcer
	ports     portAllocator
	gpus      gpuPool
	cgroups   *cgroupPool // nil if memory is not enforced
	sandbox   *sandbox    // nil if bubblewrap does not work
	// images is nil without a sandbox. hostImages matches the names that run on the machine instead.
	images     *image.Cache
	hostImages *regexp.Regexp
	// unconfined is why non-administrators' jobs cannot be confined, or nil.
	unconfined error
	// isSetUp is false during the trial jobs, which must run even on a disk that is at its floor.
	isSetUp bool

	mu      sync.Mutex // orders running.Add and the close of closing
	closing chan struct{}
	running sync.WaitGroup
}

var _ executor.Executor = (*Executor)(nil)

// New takes a slot in cfg.Dir, ends what its last holder left, and finds out what this machine
// can do by running trial jobs.
func New(cfg Config, log *slog.Logger) (*Executor, error) {
	return open(cfg, log, missingFeatures{})
}

// missingFeatures switches off what a machine may lack, so that tests can stand in for such a machine.
type missingFeatures struct{ bubblewrap, launchers, cgroups error }

func open(cfg Config, log *slog.Logger, missing missingFeatures) (*Executor, error) {
	if err := cfg.normalize(); err != nil {
		return nil, err
	}
	e := &Executor{
		cfg:        cfg,
		log:        log,
		account:    serverAccount(cfg.PassEnv),
		shell:      findShell(),
		hostImages: compileHostImages(cfg.HostImages),
		closing:    make(chan struct{}),
	}
	if err := e.setUp(missing); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the local executor: %w", err), e.Close())
	}
	return e, nil
}

// Info describes the executor.
func (e *Executor) Info() executor.Info { return e.info }

// beginAttempt counts an attempt as running, unless the executor is closed.
func (e *Executor) beginAttempt() bool {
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
	if e.sandbox != nil && e.sandbox.finder != nil {
		e.sandbox.finder.Close() // An attempt may be waiting for its search.
	}
	e.running.Wait()

	if e.sandbox != nil {
		e.sandbox.launchers.close()
	}
	var errs []error
	if e.cgroups != nil {
		errs = append(errs, e.cgroups.close())
	}
	if e.scratches != nil {
		errs = append(errs, killAll(e.scratches.dir, ""), removeTree(e.scratches.dir))
	}
	if e.watchdog != nil {
		e.watchdog.close()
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
