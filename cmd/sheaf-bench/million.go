package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"
)

const millionJobs = 1_000_000

// measureMillion times a large bulk, and then uses its batch for the calls that must not slow down.
// Each round has a fresh server, for its peak memory and so that killing it ends the cancel's work.
func measureMillion(ctx context.Context, b *bench) ([]row, error) {
	sizes := b.newSizeComparison("jobs", millionJobs)
	small := newUpdate(sizes.small, 0, chainedJob)
	usual := b.bulkUpdate()
	large := newUpdate(sizes.large, 0, chainedJob)
	reference, err := b.serveMySQL(ctx)
	if err != nil {
		return nil, err
	}
	var peaks []float64
	pairs, err := b.runRounds(ctx,
		func() (sample, error) { return reference.upload(ctx, usual) },
		func() (sample, error) {
			uploaded, peak, err := b.millionRound(ctx, sizes, small, large)
			peaks = append(peaks, peak)
			return uploaded, err
		})
	if err != nil {
		return nil, err
	}
	work := fmt.Sprintf("`bulk` with %s jobs", formatCount(large.jobs))
	rows := []row{
		shareRow(work+", share of the rate at "+formatCount(usual.jobs), pairs, 0.8),
		memoryRow(work, slices.Max(peaks)),
	}
	calls := append(namesOf(jobProbes(sample{})), "commit", "cancel")
	return append(rows, sizes.rows(calls...)...), nil
}

func (b *bench) millionRound(
	ctx context.Context, sizes sizeComparison, small, large update,
) (uploaded sample, peakMiB float64, err error) {
	s, err := b.serveMySQL(ctx)
	if err != nil {
		return uploaded, 0, err
	}
	defer s.Kill()
	// A commit or a cancel cannot be repeated, but a small batch can.
	const smallBatches = 3
	for range smallBatches {
		if err := b.timeSmallBatch(ctx, s.client, sizes.atSmall, small); err != nil {
			return uploaded, 0, err
		}
	}
	if err := b.pause(ctx); err != nil {
		return uploaded, 0, err
	}
	uploaded, err = s.upload(ctx, large)
	if err != nil {
		return uploaded, 0, err
	}
	peakMiB, err = s.peakMiB()
	if err != nil {
		return uploaded, 0, err
	}
	if err := b.pause(ctx); err != nil {
		return uploaded, 0, err
	}
	return uploaded, peakMiB, b.timeBatch(ctx, s.client, sizes.atLarge, uploaded)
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
	status, err := c.call(ctx, http.MethodGet, uploaded.batch+"?wait=60s", nil)
	if err != nil {
		return err
	}
	if !status.Complete {
		return fmt.Errorf("%s is not complete a minute after its cancel", uploaded.batch)
	}
	return nil
}

// timeBatch cancels last, because that starts background work.
func (b *bench) timeBatch(ctx context.Context, c client, t timings, uploaded sample) error {
	if err := b.probe(ctx, c, t, jobProbes(uploaded)...); err != nil {
		return err
	}
	start := time.Now()
	err := c.post(ctx, uploaded.batch+"/cancel", nil)
	t["cancel"] = append(t["cancel"], ms(time.Since(start)))
	t["commit"] = append(t["commit"], uploaded.commitMs())
	return err
}

func jobProbes(uploaded sample) []probe {
	page := fmt.Sprintf("%s/jobs?limit=%d", uploaded.batch, pageSize)
	return []probe{
		{name: "status", path: uploaded.batch},
		{name: "first page", path: page, entries: pageSize, more: true},
		{name: "last page", path: fmt.Sprintf("%s&cursor=%d", page, uploaded.jobs-pageSize), entries: pageSize},
		{name: "filter by a common state", path: page + "&state=Pending", entries: pageSize, more: true},
	}
}
