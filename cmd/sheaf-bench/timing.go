package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A sample is one timed run of a workload.
type sample struct {
	jobs int
	// batch is the path of the batch that the run filled, if it filled just one.
	batch   string
	elapsed time.Duration
	// commit is the part of elapsed that the commit took.
	commit time.Duration
	// latencies has the time of each request, in ms.
	latencies []float64
	// cpu is the time used by the server and MySQL, and peakMiB the server's memory, where a run measures them.
	cpu     time.Duration
	peakMiB float64
}

func (s sample) rate() float64     { return float64(s.jobs) / s.elapsed.Seconds() }
func (s sample) ms() float64       { return ms(s.elapsed) }
func (s sample) msPerJob() float64 { return s.ms() / float64(s.jobs) }
func (s sample) commitMs() float64 { return ms(s.commit) }
func (s sample) uploadMs() float64 { return ms(s.elapsed - s.commit) }

func (s sample) percentile(p float64) float64 {
	return slices.Sorted(slices.Values(s.latencies))[int(math.Ceil(p*float64(len(s.latencies))))-1]
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

// A pair is one round: a reference, and then what is measured against it. Taking the ratio within
// a round cancels most of a machine's drift.
type pair struct{ reference, subject sample }

func (p pair) referenceRate() float64 { return p.reference.rate() }
func (p pair) subjectRate() float64   { return p.subject.rate() }
func (p pair) commitMs() float64      { return p.subject.commitMs() }
func (p pair) peakMiB() float64       { return p.subject.peakMiB }

// A contender is one of the things that each round runs.
type contender struct {
	name string
	run  func() (sample, error)
}

// inTurns runs every contender once in each round, and returns their samples by name.
func (b *bench) inTurns(contenders ...contender) (map[string][]sample, error) {
	samples := map[string][]sample{}
	for round := range b.rounds {
		var times []string
		for _, c := range contenders {
			s, err := c.run()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			samples[c.name] = append(samples[c.name], s)
			times = append(times, fmt.Sprintf("%s %s ms", c.name, formatNumber(s.ms())))
		}
		fmt.Fprintf(b.progress, "  round %d of %d: %s\n", round+1, b.rounds, strings.Join(times, ", "))
	}
	return samples, nil
}

// runRounds runs the reference and the subject in turn, and pauses before each.
func (b *bench) runRounds(ctx context.Context, reference, subject func() (sample, error)) (pairs []pair, err error) {
	afterPause := func(name string, side func() (sample, error)) contender {
		return contender{name, func() (sample, error) {
			if err := b.pause(ctx); err != nil {
				return sample{}, err
			}
			return side()
		}}
	}
	samples, err := b.inTurns(afterPause("reference", reference), afterPause("subject", subject))
	for i := range samples["subject"] {
		pairs = append(pairs, pair{samples["reference"][i], samples["subject"][i]})
	}
	return pairs, err
}

// inParallel calls do(0) … do(n-1) from several workers until one fails, and times each call in ms.
func inParallel(ctx context.Context, workers, n int, do func(i int) error) ([]float64, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	latencies := make([]float64, n)
	var next atomic.Int64
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for ctx.Err() == nil {
				i := int(next.Add(1)) - 1
				if i >= n {
					return
				}
				start := time.Now()
				if err := do(i); err != nil {
					fail(err)
				}
				latencies[i] = ms(time.Since(start))
			}
		})
	}
	wg.Wait()
	return latencies, context.Cause(ctx)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func valuesOf[T any](items []T, valueOf func(T) float64) []float64 {
	values := make([]float64, len(items))
	for i, item := range items {
		values[i] = valueOf(item)
	}
	return values
}
