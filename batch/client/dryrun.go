package client

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// DryRun makes every check of [Client.Submit], stores nothing, and says what the jobs would get.
// It does not use Key or BeforeCommit.
func (c *Client) DryRun(ctx context.Context, submission Submission) (result batch.DryRun, err error) {
	s, err := c.prepare(ctx, submission)
	if err != nil {
		return result, err
	}
	defer s.graph.spool.close()
	// A committed batch takes jobs with ids only in an open update, which a dry run must not make.
	if s.single != nil && (s.BatchID == 0 || s.graph.ownStart == 0) {
		result, err = s.dryRun(ctx, s.single)
		if !s.mustCut(err) {
			return result, s.graph.finish(err)
		}
	}
	result, err = s.dryRunInBunches(ctx)
	return result, s.graph.finish(err)
}

func (s *sender) dryRequest(b *bunch) *request {
	if s.BatchID != 0 {
		return b.into(post("batches", s.BatchID, "jobs"), nil).flag("dry_run", true)
	}
	return b.into(post("batches"), &s.Settings).flag("dry_run", true)
}

func (s *sender) dryRun(ctx context.Context, b *bunch) (batch.DryRun, error) {
	result, err := call[batch.DryRun](ctx, s.client, s.dryRequest(b))
	return result, b.attribute(err)
}

// dryRunOfPart is for a bunch that a dry cutter made, whose files checkOverlaps has compared.
func (s *sender) dryRunOfPart(ctx context.Context, b *bunch) (batch.DryRun, error) {
	result, err := call[batch.DryRun](ctx, s.client, s.dryRequest(b).flag("omits_edges", s.graph.mayOverlap))
	return result, b.attribute(err)
}

func (s *sender) dryRunInBunches(ctx context.Context) (batch.DryRun, error) {
	if s.graph.faults.TotalFaults > 0 {
		return batch.DryRun{}, &s.graph.faults
	}
	s.Settings.NJobs, s.Parallel = nil, 1 // one at a time, so that the ids come in order
	start, err := s.nextID(ctx)
	if err != nil {
		return batch.DryRun{}, err
	}
	sum := dryRunSum{DryRun: batch.DryRun{DryRun: true, StartJobID: start}, ids: map[batch.Shape]idset.Set{}}
	if err := s.graph.checkStart(sum.StartJobID); err != nil {
		return batch.DryRun{}, err
	}
	c := &cutter{resolver: s.resolver(sum.StartJobID), dry: true}
	err = s.inBunches(ctx, c, func(ctx context.Context, b *bunch) error {
		one, err := s.dryRunOfPart(ctx, b)
		if err == nil {
			sum.add(one, sum.StartJobID+b.offset-one.StartJobID)
		}
		return err
	})
	if err != nil {
		return batch.DryRun{}, err
	}
	sum.NEdges, sum.NReady = sum.NEdges+c.ownEdges, c.nReady
	return sum.result(), nil
}

// nextID is the id that the first job would get. For a batch that exists, only a dry run tells.
func (s *sender) nextID(ctx context.Context) (int64, error) {
	if s.BatchID == 0 {
		return 1, nil
	}
	probe, err := s.dryRun(ctx, &bunch{text: []byte(`{"command":"true","resources":{"cpu":"1m"}}`)})
	return probe.StartJobID, err
}

// findFaults returns the faults that a dry run finds in the jobs' bunches. Any other refusal may not
// hold for a repeat, so the real requests decide.
func (s *sender) findFaults(ctx context.Context) error {
	start := s.graph.ownStart // which on a repeat is no longer the next id
	if start == 0 {
		start, _ = s.nextID(ctx)
		if start == 0 {
			return nil
		}
	}
	quiet := &sender{Submission: s.Submission, client: s.client, graph: s.graph}
	quiet.Progress = func(Progress) {}
	err := quiet.inBunches(ctx, &cutter{resolver: s.resolver(start), dry: true}, func(ctx context.Context, b *bunch) error {
		_, err := s.dryRunOfPart(ctx, b)
		return err
	})
	if _, ok := faulted(err); ok {
		return err
	}
	return nil
}

// dryRunSum adds up the dry runs of a submission's bunches.
type dryRunSum struct {
	batch.DryRun
	ids     map[batch.Shape]idset.Set
	bunches int
}

// add takes a bunch whose real ids would be higher by shift.
func (d *dryRunSum) add(one batch.DryRun, shift int64) {
	d.NJobs, d.NEdges, d.bunches = d.NJobs+one.NJobs, d.NEdges+one.NEdges, d.bunches+1
	d.Totals.CoresMcpu += one.Totals.CoresMcpu
	d.Totals.MemoryBytes += one.Totals.MemoryBytes
	d.Totals.StorageBytes += one.Totals.StorageBytes
	d.Totals.GPU += one.Totals.GPU
	for _, size := range one.Sizes {
		i := slices.IndexFunc(d.Sizes, func(known batch.Size) bool { return known.Shape == size.Shape })
		if i < 0 {
			i, d.Sizes = len(d.Sizes), append(d.Sizes, batch.Size{Shape: size.Shape})
		}
		d.Sizes[i].NJobs += size.NJobs
		for text := range strings.SplitSeq(size.JobIDs, ",") {
			if ids, err := batch.ParseIDRange(text); err == nil {
				d.ids[size.Shape] = d.ids[size.Shape].Append(batch.IDRange{First: ids.First + shift, Last: ids.Last + shift})
			}
		}
	}
	if d.Estimate == nil {
		d.Estimate = one.Estimate
	} else if one.Estimate != nil {
		addEstimate(d.Estimate, one.Estimate)
	}
}

// addEstimate supposes that the bunches run one after another.
func addEstimate(sum, one *batch.Estimate) {
	plus := func(a, b *float64) *float64 {
		if a == nil || b == nil {
			return nil
		}
		return new(*a + *b)
	}
	sum.Seconds, sum.Cost, sum.NWithHistory = plus(sum.Seconds, one.Seconds), plus(sum.Cost, one.Cost), sum.NWithHistory+one.NWithHistory
	if sum.Workers == nil {
		sum.Workers = map[string]int64{}
	}
	for pool, n := range one.Workers {
		sum.Workers[pool] = max(sum.Workers[pool], n)
	}
}

func (d *dryRunSum) result() batch.DryRun {
	for i, size := range d.Sizes {
		d.Sizes[i].JobIDs = d.ids[size.Shape].String()
	}
	if e := d.Estimate; e != nil && d.bunches > 1 {
		e.Basis = fmt.Sprintf("%d of %d jobs have a history to go by; their %d bunches are taken to run one after another, and edges between jobs are left out",
			e.NWithHistory, d.NJobs, d.bunches)
	}
	return d.DryRun
}
