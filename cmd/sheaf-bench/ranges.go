package main

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"time"

	"example.com/sheaf/batch"
)

const (
	hugeArray   = 100_000_000
	joinedArray = 10_000_000
)

// These are the parts of the section ranges.
const (
	oneArray      = "one"
	joinedAtOnce  = "joined"
	joinedInSteps = "steps"
	elementBytes  = "bytes"
)

// These name the calls that are timed once for each batch.
const (
	accepting  = "accepting"
	dashboard  = "the dashboard's page"
	cancelling = "cancelling until complete"
	rerunning  = "rerunning"
)

// A pipeline is the requests that make one batch of arrays.
type pipeline struct {
	// creation is the body for POST /batches, and each of additions is one for the batch's jobs.
	creation  []byte
	additions [][]byte
	jobs      int
	// lastState is the state of the last job. It has more than a page of jobs.
	lastState string
}

func newPipeline(kind string, count int) pipeline {
	align := object{"name": "align", "command": "true", "array": object{"count": count}}
	call := object{"name": "call", "command": "true", "array": object{"count": count}, "after_each": []string{"align"}}
	merge := object{"name": "merge", "command": "true", "after": []string{"align", "call"}}
	batchOf := func(jobs ...object) []byte { return encode(object{"jobs": jobs}) }
	switch kind {
	case oneArray:
		return pipeline{creation: batchOf(align), jobs: count, lastState: "Ready"}
	case joinedAtOnce:
		return pipeline{creation: batchOf(align, call, merge), jobs: 2*count + 1, lastState: "Pending"}
	}
	additions := [][]byte{encode(call), encode(merge)}
	return pipeline{creation: batchOf(align), additions: additions, jobs: 2*count + 1, lastState: "Pending"}
}

// measureRanges compares huge arrays that never start with the same arrays of 1,000, on MySQL.
func measureRanges(ctx context.Context, b *bench, part string) error {
	if part == elementBytes {
		return measureElementBytes(ctx, b)
	}
	s, err := b.serveMySQL(ctx)
	if err != nil {
		return err
	}
	browser, err := s.signIn()
	if err != nil {
		return err
	}
	count, subject := b.size(joinedArray), "two joined arrays of %s and a last job"
	switch part {
	case oneArray:
		count, subject = b.size(hugeArray), "an array of %s"
	case joinedInSteps:
		subject += ", in three requests"
	}
	small := newPipeline(part, b.size(smallSize))
	large := newPipeline(part, count)

	// The first batch pays for the server's connections and caches, which would flatter the large one.
	if err := b.timePipeline(ctx, s.client, browser, small, timings{}); err != nil {
		return err
	}
	atSmall, atLarge := timings{}, timings{}
	for range b.rounds {
		if err := b.timePipeline(ctx, s.client, browser, small, atSmall); err != nil {
			return err
		}
		if err := b.timePipeline(ctx, s.client, browser, large, atLarge); err != nil {
			return err
		}
	}

	rowOf := func(call string) row {
		work := fmt.Sprintf(subject+", against %s: %s", formatCount(count), formatCount(b.size(smallSize)), call)
		return ratioRow(work, "ms", atLarge[call], atSmall[call])
	}
	b.report(rowOf(accepting).atMost(3))
	for _, call := range append(namesOf(small.probes("")), dashboard, cancelling, rerunning) {
		r := rowOf(call)
		b.report(r.withTarget("3× or less, or within 50 ms", r.result() <= 3 || median(atLarge[call]) <= 50))
	}
	return nil
}

func (p pipeline) probes(batchPath string) []probe {
	page := fmt.Sprintf("%s/jobs?limit=%d", batchPath, pageSize)
	return append(jobProbes(batchPath, p.jobs, p.lastState),
		probe{name: "filter by a state that no job has", path: page + "&state=Failed"})
}

// timePipeline takes a batch through its life, and leaves no background work behind.
func (b *bench) timePipeline(ctx context.Context, c client, browser *http.Client, p pipeline, t timings) error {
	var batchPath string
	err := t.time(accepting, func() (err error) {
		batchPath, err = c.submitPipeline(ctx, p)
		return err
	})
	if err != nil {
		return err
	}
	if err := c.verify(ctx, batchPath, p.jobs, `"true"`); err != nil {
		return err
	}
	// Only the first load counts, since the server keeps the batch's folded graph for later ones.
	err = t.time(dashboard, func() error { return loadPage(browser, c.url, "/ui"+batchPath, `id="jobs"`, "align") })
	if err != nil {
		return err
	}
	if err := b.probe(ctx, c, t, p.probes(batchPath)...); err != nil {
		return err
	}
	if err := t.time(cancelling, func() error { return c.cancelAll(ctx, batchPath, p.jobs) }); err != nil {
		return err
	}
	if err := t.time(rerunning, func() error { return c.rerunAll(ctx, batchPath, p.jobs) }); err != nil {
		return err
	}
	return c.cancelAll(ctx, batchPath, p.jobs)
}

func (c client) submitPipeline(ctx context.Context, p pipeline) (batchPath string, err error) {
	created, err := c.create(ctx, p.creation)
	if err != nil {
		return "", err
	}
	for _, body := range p.additions {
		if err := c.post(ctx, created.batchPath()+"/jobs", body); err != nil {
			return "", err
		}
	}
	return created.batchPath(), nil
}

// cancelAll returns once the batch is complete, with all of its n jobs cancelled.
func (c client) cancelAll(ctx context.Context, batchPath string, n int) error {
	if err := c.post(ctx, batchPath+"/cancel", nil); err != nil {
		return err
	}
	return c.awaitCancelled(ctx, batchPath, n)
}

// rerunAll returns once all n jobs wait again, which may be after the rerun's reply.
func (c client) rerunAll(ctx context.Context, batchPath string, n int) error {
	if err := c.post(ctx, batchPath+"/rerun", nil); err != nil {
		return err
	}
	allWait := func(counts batch.Counts) bool { return counts.Ready+counts.Pending == int64(n) }
	return c.awaitCounts(ctx, batchPath, time.Millisecond, allWait)
}

// measureElementBytes leaves out the empty tables, which every database has.
func measureElementBytes(ctx context.Context, b *bench) error {
	s, err := b.serveMySQL(ctx)
	if err != nil {
		return err
	}
	stored := func() (float64, error) {
		pages, err := b.pageBytes(ctx, path.Base(s.database))
		if err != nil {
			return 0, err
		}
		_, files, err := countFiles(s.store())
		return pages + files, err
	}
	before, err := stored()
	if err != nil {
		return err
	}
	// A page is 16 KiB, so one array might just fill the room that its tables have anyway.
	arrays := max(b.scaled(100), 1)
	p := newPipeline(oneArray, b.size(hugeArray))
	for range arrays {
		if _, err := s.submitPipeline(ctx, p); err != nil {
			return err
		}
	}
	if err := b.pause(ctx); err != nil {
		return err
	}
	after, err := stored()
	if err != nil {
		return err
	}
	perArray := (after - before) / float64(arrays)
	perElement := perArray / float64(p.jobs)
	b.report(newRow("bytes for an element that has not started", "%s (%s for an array of %s)",
		perElement, perArray, float64(p.jobs)).withTarget("under 0.01", perElement < 0.01))
	return nil
}
