package main

import (
	"context"
	"fmt"
)

// bulkRounds measures bulk against the floor once a run, for all the sections that compare with it.
func (b *bench) bulkRounds(ctx context.Context) ([]pair, error) {
	if b.bulk != nil {
		return b.bulk, nil
	}
	s, err := b.serveMySQL(ctx)
	if err != nil {
		return nil, err
	}
	defer s.Kill()
	u := b.bulkUpdate()
	b.bulk, err = b.runRounds(ctx,
		func() (sample, error) { return b.floorBulk(ctx, u.jobs) },
		func() (sample, error) { return s.upload(ctx, u) })
	return b.bulk, err
}

func measureBulk(ctx context.Context, b *bench) error {
	pairs, err := b.bulkRounds(ctx)
	if err != nil {
		return err
	}
	b.report(shareRow("`bulk`, share of floor", pairs).atLeast(1))
	return nil
}

func measureAppend(ctx context.Context, b *bench) error {
	bulk, err := b.bulkRounds(ctx)
	if err != nil {
		return err
	}
	s, err := b.serveMySQL(ctx)
	if err != nil {
		return err
	}
	u := newUpdate(b.size(bulkJobs), 1, chainedJob)
	pairs, err := b.runRounds(ctx,
		func() (sample, error) { return b.floorBulk(ctx, u.jobs) },
		func() (sample, error) {
			created, err := s.create(ctx, oneJobBatch())
			if err != nil {
				return sample{}, err
			}
			return s.uploadInto(ctx, created.batchPath(), u)
		})
	if err != nil {
		return err
	}
	commits := valuesOf(pairs, pair.commitMs)
	b.report(
		shareRow("`append`, share of floor", pairs).atLeast(1),
		ratioRow("`append`, commit against `bulk`'s", "ms", commits, valuesOf(bulk, pair.commitMs)).atMost(3))
	return nil
}

func measureSingle(ctx context.Context, b *bench) error {
	s, err := b.serveMySQL(ctx)
	if err != nil {
		return err
	}
	n := b.size(singleJobs)
	pairs, err := b.runRounds(ctx,
		func() (sample, error) { return b.floorSingle(ctx, n) },
		func() (sample, error) { return s.singles(ctx, n) })
	if err != nil {
		return err
	}
	p50 := func(p pair) float64 { return p.subject.percentile(0.5) }
	p99 := func(p pair) float64 { return p.subject.percentile(0.99) }
	b.report(
		shareRow("`single`, share of floor", pairs).atLeast(0.85),
		ratioRow("`single`, p99 against p50", "ms", valuesOf(pairs, p99), valuesOf(pairs, p50)).atMost(5))
	return nil
}

// measureEdges gives each job of a second update its own parent in the first.
func measureEdges(ctx context.Context, b *bench) error {
	s, err := b.serveMySQL(ctx)
	if err != nil {
		return err
	}
	n := b.size(10_000)
	parents := newUpdate(n, 0, chainedJob)
	children := newUpdate(n, n, func(i, before int) object {
		j := chainedJob(i, before)
		j["parent_ids"] = []int{i}
		return j
	})
	samples := make([]sample, b.rounds)
	for i := range samples {
		earlier, err := s.upload(ctx, parents)
		if err != nil {
			return err
		}
		if err := b.pause(ctx); err != nil {
			return err
		}
		samples[i], err = s.uploadInto(ctx, earlier.batch, children)
		if err != nil {
			return err
		}
	}
	work := fmt.Sprintf("commit of %s edges into an earlier update, against their upload", formatCount(n))
	b.report(ratioRow(work, "ms", valuesOf(samples, sample.commitMs), valuesOf(samples, sample.uploadMs)).atMost(1))
	return nil
}

func measureEmbedded(ctx context.Context, b *bench) error {
	reference, err := b.serveMySQL(ctx)
	if err != nil {
		return err
	}
	embedded, err := b.serve(ctx, "")
	if err != nil {
		return err
	}
	u := b.bulkUpdate()
	pairs, err := b.runRounds(ctx,
		func() (sample, error) { return reference.upload(ctx, u) },
		func() (sample, error) { return embedded.upload(ctx, u) })
	if err != nil {
		return err
	}
	b.report(shareRow("`bulk` on the embedded default, share of the rate on MySQL", pairs).atLeast(0.5))
	return nil
}
