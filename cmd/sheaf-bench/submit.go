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

func measureBulk(ctx context.Context, b *bench) ([]row, error) {
	pairs, err := b.bulkRounds(ctx)
	if err != nil {
		return nil, err
	}
	return []row{shareRow("`bulk`, share of floor", pairs, 0.85)}, nil
}

func measureAppend(ctx context.Context, b *bench) ([]row, error) {
	bulk, err := b.bulkRounds(ctx)
	if err != nil {
		return nil, err
	}
	s, err := b.serveMySQL(ctx)
	if err != nil {
		return nil, err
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
		return nil, err
	}
	commit := medianOf(pairs, pair.commitMs)
	bulkCommit := medianOf(bulk, pair.commitMs)
	return []row{
		shareRow("`append`, share of floor", pairs, 0.85),
		newRow("`append`, commit against `bulk`'s", "%s× (%s ms against %s)", commit/bulkCommit, commit, bulkCommit).
			withTarget("within 3×", commit <= 3*bulkCommit),
	}, nil
}

func measureSingle(ctx context.Context, b *bench) ([]row, error) {
	s, err := b.serveMySQL(ctx)
	if err != nil {
		return nil, err
	}
	n := b.size(singleJobs)
	pairs, err := b.runRounds(ctx,
		func() (sample, error) { return b.floorSingle(ctx, n) },
		func() (sample, error) { return s.singles(ctx, n) })
	if err != nil {
		return nil, err
	}
	p50 := func(p pair) float64 { return p.subject.percentile(0.5) }
	p99 := func(p pair) float64 { return p.subject.percentile(0.99) }
	tail := medianOf(pairs, func(p pair) float64 { return p99(p) / p50(p) })
	return []row{
		shareRow("`single`, share of floor", pairs, 0.7),
		newRow("`single`, p99 against p50", "%s× (%s ms against %s)", tail, medianOf(pairs, p99), medianOf(pairs, p50)).
			withTarget("within 5×", tail <= 5),
	}, nil
}

// measureEdges gives each job of a second update its own parent in the first.
func measureEdges(ctx context.Context, b *bench) ([]row, error) {
	s, err := b.serveMySQL(ctx)
	if err != nil {
		return nil, err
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
			return nil, err
		}
		if err := b.pause(ctx); err != nil {
			return nil, err
		}
		samples[i], err = s.uploadInto(ctx, earlier.batch, children)
		if err != nil {
			return nil, err
		}
	}
	ratio := medianOf(samples, func(s sample) float64 { return s.commitMs() / s.uploadMs() })
	work := fmt.Sprintf("commit of %s edges into an earlier update, against their upload", formatCount(n))
	commitMs := medianOf(samples, sample.commitMs)
	uploadMs := medianOf(samples, sample.uploadMs)
	measured := newRow(work, "%s× (%s ms against %s)", ratio, commitMs, uploadMs)
	return []row{measured.withTarget("no longer", ratio <= 1)}, nil
}

func measureEmbedded(ctx context.Context, b *bench) ([]row, error) {
	reference, err := b.serveMySQL(ctx)
	if err != nil {
		return nil, err
	}
	embedded, err := b.serve(ctx, "")
	if err != nil {
		return nil, err
	}
	u := b.bulkUpdate()
	pairs, err := b.runRounds(ctx,
		func() (sample, error) { return reference.upload(ctx, u) },
		func() (sample, error) { return embedded.upload(ctx, u) })
	if err != nil {
		return nil, err
	}
	return []row{shareRow("`bulk` on the embedded default, share of the rate on MySQL", pairs, 0.5)}, nil
}
