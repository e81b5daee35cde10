package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"example.com/sheaf/db/dbtest"
)

// bench is what the sections of one run share.
type bench struct {
	options
	dir     string
	program string
	mysql   *dbtest.MySQL
	// root is a connection to MySQL with no default database.
	root *sql.DB
	// out gets the table, and progress a line for each round.
	out, progress io.Writer
	rows          []row

	// parts are those of the current section that are to run, and servers those that it has started.
	parts   []string
	servers []*server
	// bulk keeps the result of bulkRounds.
	bulk []pair
	// dispatchPeakMiB keeps the peak memory of the smaller dispatch, by database.
	dispatchPeakMiB map[string]float64
}

func newBench(ctx context.Context, o options, out, progress io.Writer) (*bench, error) {
	dir, err := os.MkdirTemp("", "sheaf-bench-")
	if err != nil {
		return nil, err
	}
	b := &bench{options: o, dir: dir, out: out, progress: progress, dispatchPeakMiB: map[string]float64{}}
	b.program = cmp.Or(o.prebuilt, filepath.Join(dir, "sheaf"))
	built := make(chan error)
	go func() { built <- b.build(ctx) }()
	b.mysql, err = dbtest.StartMySQL(filepath.Join(dir, "mysql"), o.mysqlFlags...)
	err = errors.Join(err, <-built)
	if err != nil {
		return nil, errors.Join(err, b.close())
	}
	b.root, err = sql.Open("mysql", dbtest.DSN("mysql://root@"+b.mysql.Addr()))
	if err != nil {
		return nil, errors.Join(err, b.close())
	}
	return b, nil
}

func (b *bench) build(ctx context.Context) error {
	if b.prebuilt != "" {
		return nil
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-w",
		"-o", b.program, "example.com/sheaf/cmd/sheaf")
	// An interrupted build then leaves its files where close removes them.
	cmd.Env = append(os.Environ(), "GOTMPDIR="+b.dir)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("building the server: %w\n%s", err, output)
	}
	return nil
}

// close is the only place that removes scratch files, because some file systems are slow to create
// files just after many were deleted.
func (b *bench) close() error {
	b.stopServers()
	if b.root != nil {
		_ = b.root.Close()
	}
	if b.mysql != nil {
		b.mysql.Kill() // Its data is not wanted, and a clean shutdown takes seconds.
	}
	return os.RemoveAll(b.dir)
}

func (b *bench) wants(part string) bool { return slices.Contains(b.parts, part) }

func (b *bench) scaled(full int) int { return int(math.Round(float64(full) * b.scale)) }

// size scales a size, but keeps enough for a full page of a list in the commonest state.
func (b *bench) size(full int) int { return max(b.scaled(full), 2*pageSize) }

// pause comes before each timed part, and keeps the background work of the last one out of it.
func (b *bench) pause(ctx context.Context) error { return sleep(ctx, b.settle) }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}
