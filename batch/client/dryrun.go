package client

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// DryRun makes every check of [Client.Submit], stores nothing, and says what the jobs would get.
// It does not use Key or BeforeCommit.
func (c *Client) DryRun(ctx context.Context, submission Submission) (batch.DryRun, error) {
	s, err := c.newSubmitter(ctx, submission)
	if err != nil {
		return batch.DryRun{}, err
	}
	defer s.close()
	// A committed batch takes jobs with ids only in an open update, which a dry run must not make.
	if s.whole != nil && (s.BatchID == 0 || s.graph.ownFirstID == 0) {
		result, err := s.dryRun(ctx, s.whole)
		if !s.needsBunches(err) {
			return result, s.graph.addOrigins(err)
		}
	}
	result, err := s.dryRunInBunches(ctx)
	return result, s.graph.addOrigins(err)
}

func (s *submitter) dryRunRequest(b *bunch) *request {
	if s.BatchID != 0 {
		return post("batches", s.BatchID, "jobs").withBunch(b, nil).flag("dry_run", true)
	}
	return post("batches").withBunch(b, &s.Settings).flag("dry_run", true)
}

func (s *submitter) dryRun(ctx context.Context, b *bunch) (batch.DryRun, error) {
	result, err := call[batch.DryRun](ctx, s.client, s.dryRunRequest(b))
	return result, b.locateFaults(err)
}

// dryRunDetached is for a bunch that was cut for a dry run. It lacks the edges that let jobs share a
// file, so the server is told not to compare its files, which checkOverlaps has done.
func (s *submitter) dryRunDetached(ctx context.Context, b *bunch) (batch.DryRun, error) {
	result, err := call[batch.DryRun](ctx, s.client, s.dryRunRequest(b).flag("omits_edges", s.graph.mayOverlap))
	return result, b.locateFaults(err)
}

func (s *submitter) dryRunInBunches(ctx context.Context) (batch.DryRun, error) {
	if s.graph.hasFaults() {
		return batch.DryRun{}, &s.graph.faults
	}
	s.Settings.NJobs = nil // No bunch has all the jobs.
	s.Parallel = 1         // The sum needs the ids in order.
	firstID, err := s.nextID(ctx)
	if err != nil {
		return batch.DryRun{}, err
	}
	if err := s.graph.checkFirstID(firstID); err != nil {
		return batch.DryRun{}, err
	}
	c, err := s.newCutter(ctx, firstID)
	if err != nil {
		return batch.DryRun{}, err
	}
	c.dryRun = true
	sum := dryRunSum{DryRun: batch.DryRun{DryRun: true, StartJobID: firstID}, ids: map[batch.Shape]idset.Set{}}
	send := func(ctx context.Context, b *bunch) error {
		one, err := s.dryRunDetached(ctx, b)
		if err != nil {
			return err
		}
		sum.add(one, firstID+b.offset-one.StartJobID)
		return nil
	}
	if err := s.sendBunches(ctx, c, send, s.reportSent); err != nil {
		return batch.DryRun{}, err
	}
	sum.NEdges += c.omittedEdges
	sum.NReady = c.nReady
	return sum.result(), nil
}

// nextID is the id that the first job would get. For a batch that exists, only a dry run can tell.
func (s *submitter) nextID(ctx context.Context) (int64, error) {
	if s.BatchID == 0 {
		return 1, nil
	}
	probe, err := s.dryRun(ctx, &bunch{text: []byte(`{"command":"true","resources":{"cpu":"1m"}}`)})
	return probe.StartJobID, err
}

// checkBunches sends all the bunches as dry runs, and reports no progress.
func (s *submitter) checkBunches(ctx context.Context) error {
	// The jobs' own first id is not checked here, since on a repeat it is no longer the next one.
	firstID := s.graph.ownFirstID
	if firstID == 0 {
		// A refusal of the probe says nothing about the jobs, so the real requests must decide.
		firstID, _ = s.nextID(ctx)
	}
	if firstID == 0 {
		return nil
	}
	c, err := s.newCutter(ctx, firstID)
	if err != nil {
		return err
	}
	c.dryRun = true
	send := func(ctx context.Context, b *bunch) error {
		_, err := s.dryRunDetached(ctx, b)
		return err
	}
	return s.sendBunches(ctx, c, send, func(int64) {})
}

// dryRunSum adds up the dry runs of a submission's bunches.
type dryRunSum struct {
	batch.DryRun
	ids     map[batch.Shape]idset.Set
	bunches int
}

// add takes the dry run of a bunch whose real ids would be higher by shift.
func (d *dryRunSum) add(one batch.DryRun, shift int64) {
	d.bunches++
	d.NJobs += one.NJobs
	d.NEdges += one.NEdges
	addToTotal(&d.Totals.CoresMcpu, one.Totals.CoresMcpu)
	addToTotal(&d.Totals.MemoryBytes, one.Totals.MemoryBytes)
	addToTotal(&d.Totals.StorageBytes, one.Totals.StorageBytes)
	addToTotal(&d.Totals.GPU, one.Totals.GPU)
	for _, size := range one.Sizes {
		d.addSize(size, shift)
	}
	if d.Estimate == nil {
		d.Estimate = one.Estimate
	} else if one.Estimate != nil {
		addEstimate(d.Estimate, one.Estimate)
	}
}

// addToTotal stops at the largest int64, as the server's totals do.
func addToTotal(total *int64, more int64) { *total += min(more, math.MaxInt64-*total) }

func (d *dryRunSum) addSize(size batch.Size, shift int64) {
	i := slices.IndexFunc(d.Sizes, func(known batch.Size) bool { return known.Shape == size.Shape })
	if i < 0 {
		i = len(d.Sizes)
		d.Sizes = append(d.Sizes, batch.Size{Shape: size.Shape})
	}
	d.Sizes[i].NJobs += size.NJobs
	for text := range strings.SplitSeq(size.JobIDs, ",") {
		ids, err := batch.ParseIDRange(text)
		if err != nil {
			continue
		}
		d.ids[size.Shape] = d.ids[size.Shape].Append(batch.IDRange{First: ids.First + shift, Last: ids.Last + shift})
	}
}

// addEstimate supposes that the bunches run one after another.
func addEstimate(sum, one *batch.Estimate) {
	sum.Seconds = addIfKnown(sum.Seconds, one.Seconds)
	sum.Cost = addIfKnown(sum.Cost, one.Cost)
	sum.NWithHistory += one.NWithHistory
	if sum.Workers == nil {
		sum.Workers = map[string]int64{}
	}
	for pool, n := range one.Workers {
		sum.Workers[pool] = max(sum.Workers[pool], n)
	}
}

func addIfKnown(a, b *float64) *float64 {
	if a == nil || b == nil {
		return nil
	}
	return new(*a + *b)
}

func (d *dryRunSum) result() batch.DryRun {
	for i, size := range d.Sizes {
		d.Sizes[i].JobIDs = d.ids[size.Shape].String()
	}
	if d.Estimate != nil && d.bunches > 1 {
		d.Estimate.Basis = fmt.Sprintf("%d of %d jobs have a history to go by; "+
			"their %d bunches are taken to run one after another, and edges between jobs are left out",
			d.Estimate.NWithHistory, d.NJobs, d.bunches)
	}
	return d.DryRun
}
