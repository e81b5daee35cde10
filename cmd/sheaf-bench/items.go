package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const rareState = "filter by a rare state"

// measureItems submits an array with a variable for each element. It also times the filter by a rare state. That
// needs a batch with none of the state until its end, and a bulk batch has both Ready and Pending jobs all through.
func measureItems(ctx context.Context, b *bench) error {
	bulk, err := b.bulkRounds(ctx)
	if err != nil {
		return err
	}
	sizes := b.newSizeComparison("jobs", millionJobs)
	pairs := slices.Clone(bulk)
	for i := range pairs {
		pairs[i].reference = bulk[i].subject
		pairs[i].subject, err = b.itemsRound(ctx, sizes)
		if err != nil {
			return err
		}
	}
	work := fmt.Sprintf("an array of %s by `items`", formatCount(sizes.large))
	b.report(
		shareRow(work+", share of `bulk`'s rate", pairs).atLeast(1),
		memoryRow(work, slices.Max(valuesOf(pairs, pair.peakMiB))))
	b.report(sizes.rows(rareState)...)
	return nil
}

func (b *bench) itemsRound(ctx context.Context, sizes sizeComparison) (sample, error) {
	s, err := b.serveMySQL(ctx)
	if err != nil {
		return sample{}, err
	}
	defer s.Kill()
	small, err := b.submitItems(ctx, s, sizes.small)
	if err != nil {
		return sample{}, err
	}
	if err := b.timeRareState(ctx, s.client, sizes.atSmall, small.batch); err != nil {
		return sample{}, err
	}
	large, err := b.submitItems(ctx, s, sizes.large)
	if err != nil {
		return sample{}, err
	}
	large.peakMiB, err = s.peakMiB()
	if err != nil {
		return sample{}, err
	}
	if err := b.pause(ctx); err != nil {
		return sample{}, err
	}
	return large, b.timeRareState(ctx, s.client, sizes.atLarge, large.batch)
}

// submitItems times one request whose template is a bulk job.
func (b *bench) submitItems(ctx context.Context, s *server, n int) (sample, error) {
	items := make([]struct{ SAMPLE string }, n)
	for i := range items {
		items[i].SAMPLE = fmt.Sprintf("s%07d", i)
	}
	job := spec(1)
	job["array"] = object{"items": items}
	body := encode(object{"project": "default", "jobs": []object{job}})
	if err := b.pause(ctx); err != nil {
		return sample{}, err
	}
	start := time.Now()
	created, err := s.create(ctx, body)
	if err != nil {
		return sample{}, err
	}
	submitted := sample{jobs: n, batch: created.batchPath(), elapsed: time.Since(start)}
	return submitted, s.verify(ctx, submitted.batch, n, items[n-1].SAMPLE)
}

// timeRareState adds a few Pending jobs behind an array, whose own are all Ready, and lists them.
func (b *bench) timeRareState(ctx context.Context, c client, t timings, batch string) error {
	waiting := object{"command": "true", "parent_ids": []int{1}, "array": object{"count": rareCount}}
	if err := c.post(ctx, batch+"/jobs", encode(waiting)); err != nil {
		return err
	}
	path := fmt.Sprintf("%s/jobs?limit=%d&state=Pending", batch, pageSize)
	return b.probe(ctx, c, t, probe{name: rareState, path: path, entries: rareCount})
}
