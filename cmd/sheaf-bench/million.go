package main

import (
	"context"
	"fmt"
	"slices"
)

const millionJobs = 1_000_000

// measureMillion times a large bulk, and then uses its batch for the calls that must not slow down.
// Each round has a fresh server, for its peak memory and so that killing it ends the cancel's work.
func measureMillion(ctx context.Context, b *bench) error {
	sizes := b.newSizeComparison("jobs", millionJobs)
	small := newUpdate(sizes.small, 0, chainedJob)
	usual := b.bulkUpdate()
	large := newUpdate(sizes.large, 0, chainedJob)
	reference, err := b.serveMySQL(ctx)
	if err != nil {
		return err
	}
	pairs, err := b.runRounds(ctx,
		func() (sample, error) { return reference.upload(ctx, usual) },
		func() (sample, error) { return b.millionRound(ctx, sizes, small, large) })
	if err != nil {
		return err
	}
	work := fmt.Sprintf("`bulk` with %s jobs", formatCount(large.jobs))
	b.report(
		shareRow(work+", share of the rate at "+formatCount(usual.jobs), pairs).atLeast(0.8),
		memoryRow(work, slices.Max(valuesOf(pairs, pair.peakMiB))))
	calls := append(namesOf(jobProbes("", 0, "")), "commit", "cancel")
	b.report(sizes.rows(calls...)...)
	return nil
}

func (b *bench) millionRound(ctx context.Context, sizes sizeComparison, small, large update) (sample, error) {
	s, err := b.serveMySQL(ctx)
	if err != nil {
		return sample{}, err
	}
	defer s.Kill()
	// The first small batch only warms the server up.
	for _, t := range []timings{{}, sizes.atSmall} {
		if err := b.timeSmallBatch(ctx, s.client, t, small); err != nil {
			return sample{}, err
		}
	}
	if err := b.pause(ctx); err != nil {
		return sample{}, err
	}
	uploaded, err := s.upload(ctx, large)
	if err != nil {
		return sample{}, err
	}
	uploaded.peakMiB, err = s.peakMiB()
	if err != nil {
		return sample{}, err
	}
	if err := b.pause(ctx); err != nil {
		return sample{}, err
	}
	return uploaded, b.timeBatch(ctx, s.client, sizes.atLarge, uploaded)
}

// timeSmallBatch returns only when the cancel's background work has ended.
func (b *bench) timeSmallBatch(ctx context.Context, c client, t timings, u update) error {
	uploaded, err := c.upload(ctx, u)
	if err != nil {
		return err
	}
	if err := b.timeBatch(ctx, c, t, uploaded); err != nil {
		return err
	}
	return c.awaitCancelled(ctx, uploaded.batch, u.jobs)
}

// timeBatch cancels last, because that starts background work.
func (b *bench) timeBatch(ctx context.Context, c client, t timings, uploaded sample) error {
	if err := b.probe(ctx, c, t, jobProbes(uploaded.batch, uploaded.jobs, "Pending")...); err != nil {
		return err
	}
	t["commit"] = append(t["commit"], uploaded.commitMs())
	return t.time("cancel", func() error { return c.post(ctx, uploaded.batch+"/cancel", nil) })
}

func jobProbes(batchPath string, jobs int, commonState string) []probe {
	page := fmt.Sprintf("%s/jobs?limit=%d", batchPath, pageSize)
	return []probe{
		{name: "status", path: batchPath},
		{name: "first page", path: page, entries: pageSize, more: true},
		{name: "last page", path: fmt.Sprintf("%s&cursor=%d", page, jobs-pageSize), entries: pageSize},
		{name: "filter by a common state", path: page + "&state=" + commonState, entries: pageSize, more: true},
	}
}
