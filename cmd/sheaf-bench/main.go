// Command sheaf-bench measures Sheaf against its speed and memory targets, and prints a Markdown
// table. Run it inside the module, on a quiet Linux machine with mysqld on PATH:
//
//	go run ./cmd/sheaf-bench
//
// It builds the server, runs it and a private MySQL on loopback, and keeps their files under
// TMPDIR, which should be on a real disk. Machines differ, so speeds are ratios within one run.
// A missed target is a line in the table, not a failure of the command.
//
// To read it, start at the list of sections below. workload.go has the jobs that are sent, and floor.go
// the reference that most sections compare with.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A section measures some rows of the table. Any one can run alone.
type section struct {
	name    string
	measure measureFunc
}

type measureFunc func(context.Context, *bench) ([]row, error)

var sections = []section{
	{"bulk", measureBulk},
	{"append", measureAppend},
	{"single", measureSingle},
	{"bytes", measureBytes},
	{"edges", measureEdges},
	{"million", measureMillion},
	{"array", measureArray},
	{"listing", measureListing},
	{"page", measurePage},
	{"embedded", measureEmbedded},
	{"true", onEachDatabase(measureTrue)},
	{"dispatch", onEachDatabase(measureDispatch)},
	{"chain", onEachDatabase(measureChain)},
}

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
	// databases and instantCores are for the sections that run jobs.
	databases    []string
	instantCores int64
}

// parseFlags exits if the command line is wrong.
func parseFlags() options {
	o := options{
		sections:   sections,
		databases:  []string{onMySQL, onSQLite},
		repeats:    51,
		mysqlFlags: []string{"--innodb-buffer-pool-size=2G"},
	}
	flag.Func("only", "sections to run, such as bulk,single (default: "+strings.Join(sectionNames(), ",")+")",
		func(list string) (err error) {
			o.sections, err = pickSections(list)
			return err
		})
	flag.Func("workflows", "a `folder` of *.json bodies for POST /batches, whose bytes a job are reported too",
		func(dir string) (err error) {
			o.workflows, err = findWorkflows(dir)
			return err
		})
	flag.Func("db", "mysql or sqlite: the one `database` for true, dispatch and chain (default: both)",
		func(name string) (err error) {
			o.databases, err = pickDatabase(name)
			return err
		})
	flag.Int64Var(&o.instantCores, "dispatch-cores", 1000,
		"cores that dispatch's executor claims to have, and so its jobs at once")
	flag.IntVar(&o.rounds, "rounds", 3, "rounds to take the median of")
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
	r, err := run(ctx, o, os.Stderr)
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if len(r.rows) > 0 {
		r.print(os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "sheaf-bench:", err)
		os.Exit(1)
	}
}

func sectionNames() (names []string) {
	for _, s := range sections {
		names = append(names, s.name)
	}
	return names
}

func pickSections(list string) (picked []section, err error) {
	for name := range strings.SplitSeq(list, ",") {
		i := slices.Index(sectionNames(), name)
		if i < 0 {
			return nil, fmt.Errorf("there is no section %q", name)
		}
		picked = append(picked, sections[i])
	}
	return picked, nil
}

// run returns the rows that it has measured, even with an error.
func run(ctx context.Context, o options, progress io.Writer) (r report, err error) {
	fmt.Fprintln(progress, "building the server and starting MySQL")
	b, err := newBench(ctx, o)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, b.close()) }()
	r.environment, err = b.describe(ctx)
	if err != nil {
		return r, err
	}
	for _, s := range o.sections {
		start := time.Now()
		rows, err := s.measure(ctx, b)
		if err != nil {
			return r, fmt.Errorf("%s: %w%s", s.name, err, b.serverLogs())
		}
		b.killServers()
		r.rows = append(r.rows, rows...)
		fmt.Fprintf(progress, "%s took %.1f s\n", s.name, time.Since(start).Seconds())
	}
	return r, nil
}
