package main

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/sheaf/batch/executor/local"
)

// The databases that the sections which run jobs are measured on.
const (
	onMySQL  = "MySQL"
	onSQLite = "SQLite"
)

func pickDatabase(name string) ([]string, error) {
	for _, kind := range []string{onMySQL, onSQLite} {
		if strings.EqualFold(name, kind) {
			return []string{kind}, nil
		}
	}
	return nil, fmt.Errorf("there is no database %q", name)
}

// onEachDatabase turns a function that measures one kind of database into a section that measures each.
func onEachDatabase(measure func(ctx context.Context, b *bench, kind string) ([]row, error)) measureFunc {
	return func(ctx context.Context, b *bench) (rows []row, err error) {
		for _, kind := range b.databases {
			more, err := measure(ctx, b, kind)
			if err != nil {
				return nil, fmt.Errorf("on %s: %w", kind, err)
			}
			b.killServers()
			rows = append(rows, more...)
		}
		return rows, nil
	}
}

// newDatabase returns the URL of an empty database.
func (b *bench) newDatabase(kind string) (string, error) {
	if kind == onMySQL {
		return b.mysql.NewDatabase()
	}
	dir, err := os.MkdirTemp(b.dir, "sqlite-")
	return "sqlite://" + filepath.Join(dir, "sheaf.db"), err
}

func measureTrue(ctx context.Context, b *bench, kind string) ([]row, error) {
	box, err := b.findSandbox()
	if err != nil {
		return nil, err
	}
	n := b.size(10_000)
	pairs, err := b.againstXargs(ctx, kind, box, box.cores, slices.Repeat([]object{{"command": []string{"true"}}}, n))
	if err != nil {
		return nil, err
	}
	ratio := 1 / medianOf(pairs, pair.share)
	work := fmt.Sprintf("%s `true` jobs on %s, against `xargs -P %d` %s", formatCount(n), kind, box.cores, box)
	sheafSeconds := float64(n) / medianOf(pairs, pair.subjectRate)
	xargsSeconds := float64(n) / medianOf(pairs, pair.referenceRate)
	measured := newRow(work, "%s× (%s s against %s)", ratio, sheafSeconds, xargsSeconds)
	return []row{measured.withTarget("within 2×", ratio <= 2)}, nil
}

func measureChain(ctx context.Context, b *bench, kind string) ([]row, error) {
	box, err := b.findSandbox()
	if err != nil {
		return nil, err
	}
	jobs := make([]object, b.size(1000))
	for i := range jobs {
		jobs[i] = object{"job_id": i + 1, "command": []string{"true"}}
		if i > 0 {
			jobs[i]["parent_ids"] = []int{i}
		}
	}
	pairs, err := b.againstXargs(ctx, kind, box, 1, jobs)
	if err != nil {
		return nil, err
	}
	added := medianOf(pairs, func(p pair) float64 {
		return ms(p.subject.elapsed-p.reference.elapsed) / float64(len(jobs))
	})
	work := fmt.Sprintf("a chain of %s `true` jobs on %s, time added a link %s", formatCount(len(jobs)), kind, box)
	sheafMs := 1000 / medianOf(pairs, pair.subjectRate)
	xargsMs := 1000 / medianOf(pairs, pair.referenceRate)
	measured := newRow(work, "%s ms (%s ms a link against %s)", added, sheafMs, xargsMs)
	return []row{measured.withTarget("under 10 ms", added < 10)}, nil
}

// againstXargs times jobs from their submission to their end, and as many commands under xargs.
func (b *bench) againstXargs(ctx context.Context, kind string, box sandbox, atOnce int, jobs []object) ([]pair, error) {
	database, err := b.newDatabase(kind)
	if err != nil {
		return nil, err
	}
	s, err := b.serveWith(ctx, "local", database)
	if err != nil {
		return nil, err
	}
	body := encode(object{"project": "default", "jobs": jobs})
	return b.runRounds(ctx,
		func() (sample, error) { return box.xargs(ctx, atOnce, len(jobs)) },
		func() (sample, error) {
			start := time.Now()
			created, err := s.create(ctx, body)
			if err != nil {
				return sample{}, err
			}
			err = s.awaitSuccess(ctx, created.batchPath(), len(jobs))
			return sample{jobs: len(jobs), elapsed: time.Since(start)}, err
		})
}

// awaitSuccess waits for as long as jobs keep succeeding.
func (c client) awaitSuccess(ctx context.Context, batch string, n int) error {
	var before int64
	for {
		status, err := c.call(ctx, http.MethodGet, batch+"?wait=60s", nil)
		switch {
		case err != nil:
			return err
		case status.Complete && status.Counts.Success == int64(n):
			return nil
		case status.Complete || status.Counts.Success == before:
			return fmt.Errorf("%s got no further than %d successes of %d", batch, status.Counts.Success, n)
		}
		before = status.Counts.Success
	}
}

// sandbox is how the local executor runs an administrator's job on this machine.
type sandbox struct {
	prefix []string
	cores  int
}

func (b *bench) findSandbox() (sandbox, error) {
	scratch, err := os.MkdirTemp(b.dir, "scratch-")
	if err != nil {
		return sandbox{}, err
	}
	e, err := local.New(local.Config{Dir: filepath.Join(b.dir, "work")}, slog.New(slog.DiscardHandler))
	if err != nil {
		return sandbox{}, err
	}
	box := sandbox{prefix: e.SandboxPrefix(scratch), cores: max(int(e.Info().Mcpu/1000), 1)}
	return box, e.Close()
}

func (box sandbox) String() string {
	if box.prefix == nil {
		return "(no sandbox)"
	}
	return "(in bubblewrap)"
}

func (box sandbox) xargs(ctx context.Context, atOnce, n int) (sample, error) {
	// With -I, and its marker nowhere, each line starts the command as it is.
	args := slices.Concat([]string{"-P", strconv.Itoa(atOnce), "-I", "{}"}, box.prefix, []string{"true"})
	cmd := exec.CommandContext(ctx, "xargs", args...)
	cmd.Stdin = bytes.NewReader(bytes.Repeat([]byte("x\n"), n))
	start := time.Now()
	output, err := cmd.CombinedOutput()
	if err != nil {
		return sample{}, fmt.Errorf("xargs: %w: %.300s", err, output)
	}
	return sample{jobs: n, elapsed: time.Since(start)}, nil
}
