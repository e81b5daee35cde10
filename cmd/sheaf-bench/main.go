// Command sheaf-bench measures Sheaf against its speed and memory targets, and prints a Markdown
// table. Run it inside the module, on a quiet Linux machine with mysqld on PATH:
//
//	go run ./cmd/sheaf-bench
//
// It builds the server, runs it and a private MySQL on loopback, and keeps their files under
// TMPDIR, which should be on a real disk. Machines differ, so speeds are ratios within one run.
// A missed target is a line in the table, not a failure of the command, and so is a peer that is
// not installed. Slurm and HyperQueue also need root, for their network namespaces.
//
// To read it, start at the list in sections.go. workload.go has the jobs that are sent, and floor.go
// and peers.go what they are compared with.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

type options struct {
	sections []section
	rounds   int
	// repeats is how often each timed read is made.
	repeats int
	scale   float64
	settle  time.Duration
	// workflows are the paths of bodies for POST /batches.
	workflows  []string
	mysqlFlags []string
	// instantCores is for the sections that dispatch jobs.
	instantCores int64
	// prebuilt is the program to measure, or "" to build this module's.
	prebuilt string
	// python is the interpreter that has HyperQueue.
	python string
}

// parseFlags exits if the command line is wrong.
func parseFlags() options {
	o := options{
		sections:   sections,
		repeats:    15,
		mysqlFlags: []string{"--innodb-buffer-pool-size=2G"},
	}
	flag.Func("only", "the `sections` or parts to run, such as bulk,tiny/admin (default: all):"+listSections(),
		func(list string) (err error) {
			o.sections, err = pickSections(list)
			return err
		})
	flag.Func("workflows", "a `folder` of *.json bodies for POST /batches, whose bytes a job are reported too",
		func(dir string) (err error) {
			o.workflows, err = findWorkflows(dir)
			return err
		})
	flag.StringVar(&o.prebuilt, "sheaf", "",
		"a built `program` to measure in place of this module's; dispatch always uses this module's driver")
	flag.StringVar(&o.python, "python", "python3", "the name or absolute `path` of a Python with the package hyperqueue")
	flag.Int64Var(&o.instantCores, "dispatch-cores", 1000,
		"cores that dispatch's executor claims to have, and so its jobs at once")
	flag.IntVar(&o.rounds, "rounds", 9, "rounds to take the median of")
	flag.Float64Var(&o.scale, "scale", 1, "shrinks all sizes; the targets are meant for 1")
	flag.DurationVar(&o.settle, "settle", 3*time.Second,
		"pause before each timed part, which keeps earlier background work out of it")
	flag.Parse()

	valid := flag.NArg() == 0 && o.rounds > 0 && o.instantCores > 0 && o.scale > 0 && o.scale <= 1
	if !valid {
		fmt.Fprintln(os.Stderr, "sheaf-bench takes no arguments, -rounds and -dispatch-cores of 1 or more, "+
			"and a -scale above 0 and up to 1")
		os.Exit(2)
	}
	return o
}

func main() {
	becomeInstantServer()
	o := parseFlags()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	_, err := run(ctx, o, os.Stdout, os.Stderr)
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sheaf-bench:", err)
		os.Exit(1)
	}
}

// run prints each row to out as soon as it is known, and returns them all.
func run(ctx context.Context, o options, out, progress io.Writer) (rows []row, err error) {
	fmt.Fprintln(progress, "building the server and starting MySQL")
	b, err := newBench(ctx, o, out, progress)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, b.close()) }()
	environment, err := b.describe(ctx)
	if err != nil {
		return nil, err
	}
	printHead(out, environment)
	for _, s := range o.sections {
		start := time.Now()
		b.parts = s.parts
		if err := s.measure(ctx, b); err != nil {
			return nil, fmt.Errorf("%s: %w%s", s.name, err, b.serverLogs())
		}
		b.stopServers()
		fmt.Fprintf(progress, "%s took %.1f s\n", s.name, time.Since(start).Seconds())
	}
	return b.rows, nil
}
