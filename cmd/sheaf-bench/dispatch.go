package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"
)

func measureDispatch(ctx context.Context, b *bench, kind string) error {
	share, memory, err := b.dispatchRows(ctx, kind, b.size(bulkJobs))
	if err != nil {
		return err
	}
	b.dispatchPeakMiB[kind] = memory.result()
	b.report(share, memory)
	return nil
}

func measureMillionDispatch(ctx context.Context, b *bench, kind string) error {
	share, memory, err := b.dispatchRows(ctx, kind, b.size(millionJobs))
	if err != nil {
		return err
	}
	if kind == onMySQL { // The floor is MySQL's, so it sets no target for SQLite.
		share = share.atLeast(0.2)
	}
	if smaller, measured := b.dispatchPeakMiB[kind]; measured {
		memory = memory.withTarget("within 1.5× of the smaller dispatch", memory.result() <= 1.5*smaller)
	}
	b.report(share, memory)
	return nil
}

func (b *bench) dispatchRows(ctx context.Context, kind string, n int) (share, memory row, err error) {
	u := newUpdate(n, 0, chainedJob)
	pairs, err := b.runRounds(ctx,
		func() (sample, error) { return b.floorBulk(ctx, b.size(bulkJobs)) },
		func() (sample, error) { return b.dispatchRound(ctx, kind, u) })
	if err != nil {
		return row{}, row{}, err
	}
	work := fmt.Sprintf("dispatch of %s jobs on %s", formatCount(n), databaseNames[kind])
	memory = newRow(work+", peak RSS", "%s MiB", slices.Max(valuesOf(pairs, pair.peakMiB)))
	return shareRow(work+", share of `bulk`'s floor", pairs), memory, nil
}

// dispatchRound stages the jobs through another server, so that the upload's memory cannot hide
// the driver's, and times them from the commit to their end.
func (b *bench) dispatchRound(ctx context.Context, kind string, u update) (ran sample, err error) {
	uploader, err := b.serveOn(ctx, kind)
	if err != nil {
		return ran, err
	}
	created, err := uploader.create(ctx, encode(object{"project": "default", "n_jobs": u.jobs}))
	if err != nil {
		return ran, err
	}
	batch := created.batchPath()
	if _, err := uploader.postBunches(ctx, batch+"/jobs", u); err != nil {
		return ran, err
	}
	uploader.Kill()

	s, err := b.serveInstant(ctx, uploader)
	if err != nil {
		return ran, err
	}
	if err := b.pause(ctx); err != nil {
		return ran, err
	}
	start := time.Now()
	cpu, err := b.cpuDuring(s, func() error {
		if err := s.post(ctx, batch+"/commit", nil); err != nil {
			return err
		}
		return s.awaitSuccess(ctx, batch, u.jobs)
	})
	if err != nil {
		return ran, err
	}
	ran = sample{jobs: u.jobs, elapsed: time.Since(start), cpu: cpu}
	ran.peakMiB, err = s.peakMiB()
	if err != nil {
		return ran, err
	}
	return ran, b.discard(ctx, s)
}

// serveInstant starts this program as a server on another's data. See instant.go.
func (b *bench) serveInstant(ctx context.Context, other *server) (*server, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	s := &server{client: other.client, database: other.database, dir: other.dir, cmd: exec.Command(self)}
	settings := encode(instantSettings{DataDir: s.dir, Database: s.database, Store: s.store(), Cores: b.instantCores})
	s.cmd.Env = append(os.Environ(), instantVariable+"="+string(settings))
	return s, b.launch(ctx, s)
}
