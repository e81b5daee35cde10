package main

import (
	"context"
	"fmt"
	"time"
)

// measureArray times one request for an array against one whole sbatch process, each with a fresh server.
func measureArray(ctx context.Context, b *bench) error {
	n := b.size(millionJobs)
	work := fmt.Sprintf("accepting an array of %s, against `sbatch`", formatCount(n))
	if why := b.whyNoSlurm(ctx); why != "" {
		b.report(skippedRow(work, why))
		return nil
	}
	samples, err := b.inTurns(
		contender{"Sheaf", func() (sample, error) { return b.acceptArray(ctx, n) }},
		contender{"Slurm", func() (sample, error) { return b.sbatch(ctx, n) }})
	if err != nil {
		return err
	}
	b.report(ratioRow(work, "ms", valuesOf(samples["Sheaf"], sample.ms), valuesOf(samples["Slurm"], sample.ms)).atMost(1))
	return nil
}

func (b *bench) acceptArray(ctx context.Context, n int) (sample, error) {
	s, err := b.serveDefault(ctx, "none")
	if err != nil {
		return sample{}, err
	}
	defer s.stop()
	body := encode(object{"jobs": []object{{"command": []string{"true"}, "array": object{"count": n}}}})
	httpClient.CloseIdleConnections() // Making the connection counts, as it does for sbatch.
	start := time.Now()
	created, err := s.create(ctx, body)
	if err != nil {
		return sample{}, err
	}
	accepted := sample{jobs: n, elapsed: time.Since(start)}
	return accepted, s.verify(ctx, created.batchPath(), n, `"true"`)
}
