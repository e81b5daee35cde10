//go:build linux || darwin

package local

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/executor/local/private"
	"example.com/sheaf/batch/rules/lifecycle"
)

const trialTimeout = 30 * time.Second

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

func (e *Executor) setUp(missing missingFeatures) (err error) {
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
	e.enforcer = newEnforcer(e.scratches.dir, e.cfg)
	e.info = e.describe()

	// This comes before the watchdog, because on cgroup v2 the server must be alone in its cgroup.
	noCgroups := missing.cgroups
	if noCgroups == nil {
		e.cgroups, noCgroups = newCgroupPool(cgroupPrefix + e.slot.id + "-" + filepath.Base(e.scratches.dir))
	}
	cgroupDir := ""
	if e.cgroups != nil {
		cgroupDir = e.cgroups.dir
		_ = e.cgroups.boundProcesses(e.enforcer.processes.AllJobs) // Otherwise chooseProcessLimits finds another way.
	}
	if err := e.slot.noteCgroup(cgroupDir); err != nil {
		return err
	}
	e.watchdog, err = startWatchdog(e.scratches.dir, cgroupDir, e.slot.gatesDir(), e.log)
	if err != nil {
		return err
	}
	e.info.Watchdog = e.watchdog
	e.info.Gauge = e.enforcer
	if noCgroups == nil {
		noCgroups = e.tryCgroups()
	}
	if noCgroups != nil {
		e.info.Caveats |= lifecycle.MemoryNotEnforced
		e.log.Warn("jobs' memory limits are not enforced", "reason", noCgroups)
	}
	if err := e.setUpSandbox(confined, missing); err != nil {
		return err
	}
	e.chooseProcessLimits()
	// This follows the trial jobs. They would wait for its search, which can take longer than they may.
	if e.sandbox != nil && !e.sandbox.dropsRoot {
		e.sandbox.finder = private.NewFinder(confined.searchConfig(e.account), e.log)
	}
	e.isSetUp = true
	return nil
}

// describe returns the executor's Info, but for the caveats that the trial jobs find.
func (e *Executor) describe() executor.Info {
	mcpu, memory := machineSize()
	mcpu = cmp.Or(e.cfg.Mcpu, mcpu)
	return executor.Info{
		ID:          e.slot.id,
		Mcpu:        mcpu,
		MemoryBytes: cmp.Or(e.cfg.MemoryBytes, memory),
		GPUs:        len(e.gpus.free),
		// Each attempt costs the server a thread, some descriptors and buffers, and Go ends at 10,000 threads.
		MostAttempts: min(max(512, mcpu/1000), 4096, e.enforcer.mostAttempts()),
		// A bubblewrap that wraps a job takes 9,000, and the rest are for Sheaf's own.
		MaxArguments: 8000,
	}
}

// setUpSandbox finds out whose jobs can have a sandbox.
func (e *Executor) setUpSandbox(confined *confinement, missing missingFeatures) error {
	noSandbox := missing.bubblewrap
	if noSandbox == nil {
		noSandbox = e.trySandbox(confined, missing.launchers)
	}
	if noSandbox != nil {
		e.unconfined = fmt.Errorf("bubblewrap does not work: %w", noSandbox)
		e.info.Caveats |= lifecycle.NoSandbox
		e.log.Warn("jobs run without a sandbox", "administrators_only", !e.cfg.AllowUnsandboxed, "reason", e.unconfined)
		return nil
	}
	e.unconfined = blameAppArmor(e.runTrialJob(false), appArmorSetting, os.Geteuid())
	if e.unconfined != nil {
		e.log.Warn("non-administrators' jobs cannot be confined",
			"administrators_only", !e.cfg.AllowUnsandboxed, "reason", e.unconfined)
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

// tryCgroups gives up e.cgroups, and returns why, if a job cannot run in one.
func (e *Executor) tryCgroups() error {
	err := e.runTrialJob(true)
	if err != nil {
		err = errors.Join(err, e.cgroups.close())
		e.cgroups = nil
	}
	return err
}

// trySandbox sets e.sandbox if an administrator's job can run in it, and otherwise returns why not. noLaunchers,
// unless nil, is why no sandbox can be kept.
func (e *Executor) trySandbox(confined *confinement, noLaunchers error) (err error) {
	e.sandbox, err = e.openSandbox(confined)
	if err != nil {
		return err
	}
	if noLaunchers == nil {
		noLaunchers = e.runTrialJob(true)
	}
	if noLaunchers == nil {
		return nil
	}
	e.sandbox.wrapsJobs = true
	if err := e.runTrialJob(true); err != nil {
		e.sandbox.launchers.close()
		e.sandbox = nil
		return blameAppArmor(err, appArmorSetting, os.Geteuid())
	}
	e.log.Info("each job starts a few milliseconds later, because its sandbox must be built anew", "reason", noLaunchers)
	return nil
}

// runTrialJob runs a job that does nothing, with the executor as it is set up so far.
func (e *Executor) runTrialJob(admin bool) error {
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
	printed := strings.Join(strings.Fields(log.String()), " ")
	return fmt.Errorf("a trial job failed: %s", cmp.Or(result.Message, printed, string(result.Outcome)))
}
