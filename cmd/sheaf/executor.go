package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/driver"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/executor/local"
	"example.com/sheaf/batch/service"
)

// executorFlags say what runs the jobs, and how many at once.
type executorFlags struct{ executor, cores, memory, gpus string }

func (f *executorFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.executor, "executor", "local", "what runs the jobs: local, kubernetes or none")
	flags.StringVar(&f.cores, "cores", "", "cores that the local executor may fill (default: the machine's)")
	flags.StringVar(&f.memory, "memory", "", "memory that the local executor may fill, such as 16Gi (default: the machine's)")
	flags.StringVar(&f.gpus, "gpus", "", "how many GPUs the local executor may hand out (default: the machine's)")
}

func (f *executorFlags) apply(to *local.Config) (err error) {
	if f.executor != "local" && f.executor != "kubernetes" && f.executor != "none" {
		return fmt.Errorf("--executor must be local, kubernetes or none, not %q", f.executor)
	}
	if f.cores != "" {
		if to.Mcpu, err = batch.Quantity(f.cores).Millicores(); err != nil {
			return fmt.Errorf("--cores: %w", err)
		}
	}
	if f.memory != "" {
		if to.MemoryBytes, err = batch.Quantity(f.memory).Bytes(); err != nil {
			return fmt.Errorf("--memory: %w", err)
		} else if to.MemoryBytes == 0 {
			return fmt.Errorf("--memory must be more than 0")
		}
	}
	if f.gpus != "" {
		n, err := strconv.Atoi(f.gpus)
		if err != nil || n < 0 || n > mostGPUs {
			return fmt.Errorf("--gpus: %s is not a number of GPUs from 0 to %d", batch.Quote(f.gpus), mostGPUs)
		}
		to.GPUs = &n
	}
	return nil
}

// openLocal starts the local executor, or returns nil if another was chosen. It comes before the
// service, because it enlarges the config's default pools to fit the machine.
func (f serveFlags) openLocal(c *config, log *slog.Logger) (*local.Executor, error) {
	if f.executor != "local" {
		return nil, nil
	}
	c.local.Dir = filepath.Join(f.dataDir, "work")
	c.local.SecretsDir = cmp.Or(c.local.SecretsDir, filepath.Join(f.dataDir, "secrets"))
	c.local.GCSEmulator = os.Getenv("STORAGE_EMULATOR_HOST")
	c.local.Hide = f.privatePaths()
	machine, err := local.New(c.local, log)
	if err != nil {
		return nil, fmt.Errorf("the local executor: %w; with --executor none, jobs are accepted and not run", err)
	}
	if !c.hasOwnPools {
		pools := batch.MachinePools(*machine.Info().Machine(), diskSize(c.local.Dir))
		c.service.Pools, c.driver.Pools = pools, pools
	}
	return machine, nil
}

// closeLocal takes what openLocal returned. It must come after the driver has ended.
func closeLocal(machine *local.Executor, log *slog.Logger) {
	if machine == nil {
		return
	}
	if err := machine.Close(); err != nil {
		log.Warn("the local executor did not close cleanly", "error", err)
	}
}

// driver returns what runs the jobs until its context ends. machine is what openLocal returned.
func (f serveFlags) driver(s storage, svc *service.Service, machine *local.Executor, c config, log *slog.Logger,
	registry prometheus.Registerer) (func(context.Context), error) {
	drive := func(e executor.Executor, refusals service.Refusals) func(context.Context) {
		svc.SetExecutor(e.Info(), refusals)
		return driver.New(s.db, svc, c.hail.wrap(e, svc), c.driver, log, registry).Run
	}
	switch f.executor {
	case "local":
		return drive(machine, machine.Refuse), nil
	case "kubernetes":
		cluster, refusals, err := c.kubernetes.open(c.service.Pools, svc.DatabaseID(), log)
		if err != nil {
			return nil, fmt.Errorf("the Kubernetes executor: %w", err)
		}
		return drive(cluster, refusals), nil
	}
	return func(context.Context) {}, nil
}

// privatePaths are the server's own files, which other users' jobs must not see.
func (f serveFlags) privatePaths() (paths []string) {
	candidates := []string{f.dataDir, f.store, f.config, f.tlsKey, os.Getenv("GOOGLE_APPLICATION_CREDENTIALS")}
	if file, ok := strings.CutPrefix(f.db, "sqlite://"); ok {
		candidates = append(candidates, file, file+"-wal", file+"-shm")
	}
	for _, path := range candidates {
		if absolute, err := filepath.Abs(path); err == nil && path != "" && !strings.Contains(path, "://") {
			paths = append(paths, absolute)
		}
	}
	return paths
}
