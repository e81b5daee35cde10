package client

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"example.com/sheaf/batch"
)

// submitter is one call of Submit or DryRun.
type submitter struct {
	Submission
	client *Client
	graph  *graph
	// whole is all the jobs as they were given, if they may fit in one request, and otherwise nil.
	whole *bunch
	// serverLimits is nil until bunches are cut.
	serverLimits *batch.Limits
	// resending is true while a repeat sends bunches that are already stored. They go one at a time,
	// so that different content is refused before any of it is stored beside the first.
	resending atomic.Bool
}

// newSubmitter reads and checks the jobs, and sends nothing. The caller must close the submitter.
func (c *Client) newSubmitter(ctx context.Context, submission Submission) (*submitter, error) {
	if submission.Progress == nil {
		submission.Progress = func(Progress) {}
	}
	g, err := readGraph(ctx, submission.Jobs, func(read int64) { submission.Progress(Progress{Read: read}) })
	if err != nil {
		return nil, err
	}
	s := &submitter{Submission: submission, client: c, graph: g}
	if err := s.prepare(); err != nil {
		s.close()
		return nil, err
	}
	s.reportSent(0)
	return s, nil
}

func (s *submitter) close() { s.graph.spool.close() }

// prepare orders the jobs, checks their names, and decides whether to try them in one request.
func (s *submitter) prepare() error {
	g := s.graph
	if len(g.entries) == 0 {
		return errors.New("there are no jobs to submit")
	}
	if !g.hasFaults() {
		if err := g.order(); err != nil {
			return err
		}
	}
	size := g.size
	if !g.hasFaults() {
		edges, err := s.resolverFrom(max(1, g.ownFirstID)).checkReferences()
		if err != nil {
			return err
		}
		size.edges = edges
	}
	// The default limits are assumed here, so that a small submission needs no request to learn the real ones.
	if size.within(newSizeLimits(batch.DefaultLimits(), &s.Submission).bunch) {
		// These jobs are sent even if they have faults. The server has the last word where it can, since it
		// knows the pools, and any field that is newer than this client.
		var err error
		s.whole, err = g.asOneBunch()
		return err
	}
	if g.hasFaults() {
		return g.faults.summarise()
	}
	return nil
}

// needsBunches reports whether err refuses the whole request for its size, and bunches can be made of its jobs.
func (s *submitter) needsBunches(err error) bool {
	return s.whole.refusedAsTooLarge(err) && !s.graph.hasFaults()
}

func (s *submitter) reportSent(sent int64) {
	total := s.graph.size.ids
	s.Progress(Progress{Read: total, Sent: sent, Total: total})
}

func (s *submitter) resolverFrom(firstID int64) *resolver {
	return newResolver(s.graph, firstID, s.BatchID != 0)
}

// newCutter returns a cutter that keeps within the server's limits, for jobs whose ids start at firstID.
func (s *submitter) newCutter(ctx context.Context, firstID int64) (*cutter, error) {
	r := s.resolverFrom(firstID)
	if err := r.checkOverlaps(); err != nil {
		return nil, err
	}
	if s.serverLimits == nil {
		limits, err := s.client.Limits(ctx)
		if err != nil {
			return nil, err
		}
		s.serverLimits = &limits
	}
	return &cutter{resolver: r, limits: newSizeLimits(*s.serverLimits, &s.Submission)}, nil
}

// sendBunches cuts the jobs and calls send for several bunches at a time, until one fails. It tells
// progress how many jobs have been sent, one call at a time.
func (s *submitter) sendBunches(
	ctx context.Context, c *cutter, send func(context.Context, *bunch) error, progress func(sent int64),
) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(max(1, cmp.Or(s.Parallel, defaultParallel)))
	splitter := newSplitter(c, s.resending.Load(), func(b *bunch) error { return send(ctx, b) })
	var inFlight sync.WaitGroup
	var progressMu sync.Mutex
	var sent int64

	err := c.cutAll(func(b *bunch) error {
		if b.needsEarlier || s.resending.Load() {
			inFlight.Wait()
		}
		inFlight.Add(1)
		group.Go(func() error {
			if err := splitter.sendOrSplit(b); err != nil {
				// Done must come after the group has been cancelled, or a bunch that needs this one would be sent.
				context.AfterFunc(ctx, inFlight.Done)
				return err
			}
			defer inFlight.Done()
			progressMu.Lock()
			defer progressMu.Unlock()
			sent += b.size.ids
			progress(sent)
			return nil
		})
		return ctx.Err()
	})
	return cmp.Or(group.Wait(), err)
}
