package main

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

const (
	pageSize = 100
	// smallSize is the number of jobs or batches at which a call's time is the reference.
	smallSize = 1000
	// rareCount is the number of jobs or batches in a rare state.
	rareCount = 10
)

// A probe is a read whose time should not grow with the data. Its reply is checked, since an empty
// page would be fast at any size.
type probe struct {
	name, path string
	// The reply must have this many entries, and a next page only if more is true.
	entries int
	more    bool
}

// timings holds the times, in ms, of named calls at one size. Each round adds one time to each.
type timings map[string][]float64

// time records one call.
func (t timings) time(name string, call func() error) error {
	start := time.Now()
	err := call()
	t[name] = append(t[name], ms(time.Since(start)))
	return err
}

// probe records the median of repeated calls of each probe.
func (b *bench) probe(ctx context.Context, c client, t timings, probes ...probe) error {
	for _, p := range probes {
		page, err := c.call(ctx, http.MethodGet, p.path, nil)
		if err != nil {
			return err
		}
		entries := len(page.Jobs) + len(page.Batches)
		more := page.Next != nil
		if entries != p.entries || more != p.more {
			return fmt.Errorf("GET %s: got %d entries (more: %t), want %d (more: %t)",
				p.path, entries, more, p.entries, p.more)
		}
		times, err := inParallel(ctx, 1, b.repeats, func(int) error {
			_, err := c.send(ctx, http.MethodGet, p.path, nil)
			return err
		})
		if err != nil {
			return err
		}
		t[p.name] = append(t[p.name], median(times))
	}
	return nil
}

// sizeComparison compares the same calls at two sizes.
type sizeComparison struct {
	unit         string
	small, large int
	atSmall      timings
	atLarge      timings
}

func (b *bench) newSizeComparison(unit string, large int) sizeComparison {
	return sizeComparison{
		unit:    unit,
		small:   b.size(smallSize),
		large:   b.size(large),
		atSmall: timings{},
		atLarge: timings{},
	}
}

func (sizes sizeComparison) rows(names ...string) (rows []row) {
	for _, name := range names {
		small, large := sizes.atSmall[name], sizes.atLarge[name]
		work := fmt.Sprintf("%s at %s %s, against %s", name, formatCount(sizes.large), sizes.unit, formatCount(sizes.small))
		r := ratioRow(work, "ms", large, small)
		rows = append(rows, r.withTarget("within 2×, or 5 ms", r.result() <= 2 || median(large) <= median(small)+5))
	}
	return rows
}

func namesOf(probes []probe) (names []string) {
	for _, p := range probes {
		names = append(names, p.name)
	}
	return names
}
