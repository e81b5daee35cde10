package main

// The peers are the tools that users would pick instead of Sheaf. They promise less: HyperQueue runs with no
// journal, sandbox or memory limit, and xargs records nothing.

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	//go:embed slurm.sh
	slurmScript string
	//go:embed hyperqueue.py
	hyperQueueScript string
)

// isolation comes before a peer's command. Slurm and HyperQueue listen on every address and connect to the host's
// name, so they get a network with only loopback. Slurm resolves no name unless there is an address besides
// 127.0.0.1. The PID namespace ends their daemons with the command.
var isolation = []string{
	"unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child", "sh", "-ec",
	`ip link set dev lo up; ip address add 127.0.0.2/8 dev lo; hostname localhost; exec "$@"`, "sh",
}

// isolated runs a command in new namespaces and an empty folder, and returns its standard output.
func (b *bench) isolated(ctx context.Context, argv ...string) (string, error) {
	dir, err := os.MkdirTemp(b.dir, "peer-")
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, isolation[0], slices.Concat(isolation[1:], argv)...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "TQDM_DISABLE=1") // HyperQueue would spend time on a progress bar.
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", argv[0], err, stderr.Bytes())
	}
	return strings.TrimSpace(string(output)), nil
}

// timeIsolated runs a peer's script, which prints its own time so that its start-up does not count.
func (b *bench) timeIsolated(ctx context.Context, jobs int, argv ...string) (sample, error) {
	output, err := b.isolated(ctx, argv...)
	if err != nil {
		return sample{}, err
	}
	lastLine := output[strings.LastIndex(output, "\n")+1:] // HyperQueue prints a table as it starts.
	microseconds, err := strconv.ParseInt(lastLine, 10, 64)
	return sample{jobs: jobs, elapsed: time.Duration(microseconds) * time.Microsecond}, err
}

// whyNotIsolated returns "" if a peer can have its namespaces here.
func (b *bench) whyNotIsolated(ctx context.Context) string {
	if _, err := b.isolated(ctx, "true"); err != nil {
		return "a network namespace for the peer needs root, `unshare` and `ip`"
	}
	return ""
}

// whyNoSlurm returns "" if Slurm can run here.
func (b *bench) whyNoSlurm(ctx context.Context) string {
	for _, program := range []string{"sbatch", "sinfo", "slurmctld", "slurmd", "munged"} {
		if _, err := exec.LookPath(program); err != nil {
			return "`" + program + "` is not on PATH"
		}
	}
	return b.whyNotIsolated(ctx)
}

func (b *bench) sbatch(ctx context.Context, size int) (sample, error) {
	return b.timeIsolated(ctx, size, "bash", "-c", slurmScript, "bash", strconv.Itoa(size), strconv.Itoa(runtime.NumCPU()))
}

// whyNoHyperQueue returns "" if HyperQueue can run here.
func (b *bench) whyNoHyperQueue(ctx context.Context) string {
	if why := b.whyNotIsolated(ctx); why != "" {
		return why
	}
	if _, err := b.isolated(ctx, b.python, "-c", "import hyperqueue"); err != nil {
		return "`-python` names no Python with the package `hyperqueue`"
	}
	return ""
}

// shortJobs is a workload of jobs that all have one command.
type shortJobs struct {
	Count   int
	Command []string
	// Output is what each job prints. It is kept, except by xargs.
	Output string
	// Chained puts each job after the one before.
	Chained bool
	// Cores is how many jobs a peer runs at once.
	Cores int
}

func (b *bench) hyperQueue(ctx context.Context, w shortJobs) (sample, error) {
	return b.timeIsolated(ctx, w.Count, b.python, "-c", hyperQueueScript, string(encode(w)))
}

// xargs stands for the cost of starting the processes, and so has no sandbox.
func xargs(ctx context.Context, w shortJobs) (sample, error) {
	atOnce := w.Cores
	if w.Chained {
		atOnce = 1
	}
	cmd := exec.CommandContext(ctx, "xargs", "-n", "1", "-P", strconv.Itoa(atOnce), w.Command[0])
	cmd.Stdin = strings.NewReader(strings.Repeat("hello\n", w.Count))
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return sample{}, fmt.Errorf("xargs: %w", err)
	}
	return sample{jobs: w.Count, elapsed: time.Since(start)}, nil
}
