package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"
)

func measureDispatch(ctx context.Context, b *bench, kind string) (rows []row, err error) {
	var firstPeak float64
	for i, n := range []int{b.size(bulkJobs), b.size(millionJobs)} {
		u := newUpdate(n, 0, chainedJob)
		var peaks []float64
		pairs, err := b.runRounds(ctx,
			func() (sample, error) { return b.floorBulk(ctx, b.size(bulkJobs)) },
			func() (sample, error) {
				ran, peak, err := b.dispatchRound(ctx, kind, u)
				peaks = append(peaks, peak)
				return ran, err
			})
		if err != nil {
			return nil, err
		}
		work := fmt.Sprintf("dispatch of %s jobs on %s", formatCount(n), kind)
		peak := slices.Max(peaks)
		share := shareRow(work+", share of `bulk`'s floor", pairs, 0.1)
		memory := newRow(work+", peak RSS", "%s MiB", peak)
		if kind != onMySQL { // The floor is MySQL's, so it sets no target for SQLite.
			share = share.withTarget("", false)
		}
		if i == 0 {
			firstPeak = peak
		} else {
			memory = memory.withTarget("within 1.5× of the above", peak <= 1.5*firstPeak)
		}
		rows = append(rows, share, memory)
	}
	return rows, nil
}

// dispatchRound stages the jobs through another server, so that the upload's memory cannot hide
// the driver's, and times them from the commit to their end.
func (b *bench) dispatchRound(ctx context.Context, kind string, u update) (ran sample, peakMiB float64, err error) {
	database, err := b.newDatabase(kind)
	if err != nil {
		return ran, 0, err
	}
	uploader, err := b.serve(ctx, database)
	if err != nil {
		return ran, 0, err
	}
	created, err := uploader.create(ctx, encode(object{"project": "default", "n_jobs": u.jobs}))
	if err != nil {
		return ran, 0, err
	}
	batch := created.batchPath()
	if _, err := uploader.postBunches(ctx, batch+"/jobs", u); err != nil {
		return ran, 0, err
	}
	uploader.Kill()

	s, err := b.serveInstant(ctx, uploader)
	if err != nil {
		return ran, 0, err
	}
	defer s.Kill()
	if err := b.pause(ctx); err != nil {
		return ran, 0, err
	}
	start := time.Now()
	if err := s.post(ctx, batch+"/commit", nil); err != nil {
		return ran, 0, err
	}
	if err := s.awaitSuccess(ctx, batch, u.jobs); err != nil {
		return ran, 0, err
	}
	ran = sample{jobs: u.jobs, elapsed: time.Since(start)}
	peakMiB, err = s.peakMiB()
	return ran, peakMiB, err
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
