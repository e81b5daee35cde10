package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const rareState = "filter by a rare state"

// measureArray also times the filter by a rare state. That needs a batch with none of the state
// until its end, and a bulk batch has both Ready and Pending jobs all through.
func measureArray(ctx context.Context, b *bench) (rows []row, err error) {
	bulk, err := b.bulkRounds(ctx)
	if err != nil {
		return nil, err
	}
	bulkRate := medianOf(bulk, pair.subjectRate)
	sizes := b.newSizeComparison("jobs", millionJobs)
	for _, form := range []string{"count", "items"} {
		var rates, peaks []float64
		// Each is ten times as large as a bulk round, so a third as many will do.
		for range (b.rounds + 2) / 3 {
			rate, peak, err := b.arrayRound(ctx, sizes, form)
			if err != nil {
				return nil, err
			}
			rates = append(rates, rate)
			peaks = append(peaks, peak)
		}
		work := fmt.Sprintf("an array of %s by `%s`", formatCount(sizes.large), form)
		rate := median(rates)
		rows = append(rows,
			newRow(work+", time a job against `bulk`'s", "%s× (%s µs against %s)", bulkRate/rate, 1e6/rate, 1e6/bulkRate).
				withTarget("no slower", rate >= bulkRate),
			memoryRow(work, slices.Max(peaks)))
	}
	return append(rows, sizes.rows(rareState)...), nil
}

func (b *bench) arrayRound(ctx context.Context, sizes sizeComparison, form string) (rate, peakMiB float64, err error) {
	s, err := b.serveMySQL(ctx)
	if err != nil {
		return 0, 0, err
	}
	defer s.Kill()
	small, err := b.submitArray(ctx, s, form, sizes.small)
	if err != nil {
		return 0, 0, err
	}
	if err := b.timeRareState(ctx, s.client, sizes.atSmall, small.batch); err != nil {
		return 0, 0, err
	}
	large, err := b.submitArray(ctx, s, form, sizes.large)
	if err != nil {
		return 0, 0, err
	}
	peakMiB, err = s.peakMiB()
	if err != nil {
		return 0, 0, err
	}
	if err := b.pause(ctx); err != nil {
		return 0, 0, err
	}
	err = b.timeRareState(ctx, s.client, sizes.atLarge, large.batch)
	return large.rate(), peakMiB, err
}

// submitArray times one request whose template is a bulk job.
func (b *bench) submitArray(ctx context.Context, s *server, form string, n int) (sample, error) {
	job := spec(1)
	inLastSpec := outputOf(1)
	job["array"] = object{"count": n}
	if form == "items" {
		items := make([]struct{ SAMPLE string }, n)
		for i := range items {
			items[i].SAMPLE = fmt.Sprintf("s%07d", i)
		}
		job["array"] = object{"items": items}
		inLastSpec = items[n-1].SAMPLE
	}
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
	return submitted, s.verify(ctx, submitted.batch, n, inLastSpec)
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
