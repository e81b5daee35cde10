package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"sync/atomic"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// Job is one spec of a Submission: a job or an array. It has either Spec or JSON, which may be
// reused once the iterator goes on.
type Job struct {
	Spec *batch.Spec
	JSON json.RawMessage
	// Origin, such as a file and a line, comes back in the job's faults.
	Origin string
}

// Specs returns the specs as a Submission's Jobs.
func Specs(specs ...batch.Spec) iter.Seq2[Job, error] {
	return func(yield func(Job, error) bool) {
		for i := range specs {
			if !yield(Job{Spec: &specs[i]}, nil) {
				return
			}
		}
	}
}

// Submission is jobs for a new batch, or for one that exists. Only Jobs is required.
type Submission struct {
	// Settings describes the new batch. With BatchID only its Reason is used.
	Settings batch.Settings
	// BatchID, if it is not 0, is the batch that gets the jobs.
	BatchID int64
	// Jobs is read once, to its end, before anything is sent. An error from it ends the submission.
	Jobs iter.Seq2[Job, error]
	// Key makes the submission safe to repeat from another process: with the same key and content,
	// one that was interrupted carries on, and one that ended does nothing.
	Key string
	// BeforeCommit is called when the jobs are staged and none can start, to upload their files.
	// It is not called if an earlier submission with the same Key has committed them.
	BeforeCommit func(ctx context.Context, batchID int64) error
	// Progress is called as jobs are read and sent, one call at a time.
	Progress func(Progress)

	// Parallel is how many bunches are in flight; by default 4.
	Parallel int
	// BunchSpecs and BunchBytes bound a bunch of several specs; by default 10,000 and 4 MiB.
	// The server's own limits bound it too, and one that is still refused as too large is cut smaller.
	BunchSpecs, BunchBytes int
}

// Progress is how far a submission has come, in jobs. Total is 0 until all are read.
type Progress struct{ Read, Sent, Total int64 }

// Submitted is the result of a submission. Its jobs have the NJobs ids from StartJobID.
type Submitted struct {
	batch.Update
	// Names has the ids of each name, if the jobs went in one request without ids of their own.
	Names batch.Names `json:"names,omitzero"`
	// Replayed is true if an earlier submission with the same key had done it all.
	Replayed bool `json:"replayed"`
}

// bounds returns what a bunch of several specs may hold under some limits, and what a lone spec may.
func (s *Submission) bounds(limits batch.Limits) (usual, most load) {
	most = load{
		specs: 1,
		// A sixteenth of a request is left for a batch's own fields. Items, and the attributes of plain jobs, are
		// counted only as bytes, so the bytes get one half of AttributeBytes and the labels the other.
		bytes:  min(limits.RequestBytes*15/16, limits.AttributeBytes/2),
		jobs:   limits.JobsPerRequest,
		edges:  limits.EdgesPerRequest,
		labels: limits.AttributeBytes / 2,
	}
	usual = most
	usual.specs, usual.bytes = int64(cmp.Or(s.BunchSpecs, 10_000)), min(int64(cmp.Or(s.BunchBytes, 4<<20)), most.bytes)
	return usual, most
}

// sender is a submission on its way.
type sender struct {
	Submission
	client *Client
	graph  *graph
	// single is all the jobs, if they can go as they are in one request.
	single *bunch
	// limits is nil until bunches are cut.
	limits *batch.Limits
	// catchingUp is true while a repeat sends bunches that are already stored. They go one at a time,
	// so that other content is refused before any of it is stored beside the first.
	catchingUp atomic.Bool
}

// prepare reads the jobs and, unless one request will do, finds their order and their faults. The
// caller must close the graph's spool.
func (c *Client) prepare(ctx context.Context, s Submission) (_ *sender, err error) {
	if s.Progress == nil {
		s.Progress = func(Progress) {}
	}
	g, err := readGraph(ctx, s.Jobs, func(read int64) { s.Progress(Progress{Read: read}) })
	if err != nil {
		return nil, err
	}
	out := &sender{Submission: s, client: c, graph: g}
	if err := out.plan(); err != nil {
		g.spool.close()
		return nil, err
	}
	out.report(0)
	return out, nil
}

func (s *sender) plan() (err error) {
	g := s.graph
	if len(g.entries) == 0 {
		return errors.New("there are no jobs to submit")
	}
	size := load{specs: int64(len(g.entries)), bytes: g.textBytes, jobs: g.nJobs, labels: g.labelBytes}
	if g.faults.TotalFaults == 0 {
		err = g.order()
	}
	if g.faults.TotalFaults == 0 && err == nil {
		size.edges, err = s.resolver(max(1, g.ownStart)).check()
	}
	// The server has the last word where it can: it knows the pools, and any field newer than this client.
	if usual, _ := s.bounds(batch.DefaultLimits()); err == nil && size.within(usual) {
		s.single, err = g.whole()
	} else if err == nil && g.faults.TotalFaults > 0 {
		err = g.faults.summarise()
	}
	return err
}

func (s *sender) report(sent int64) {
	s.Progress(Progress{Read: s.graph.nJobs, Sent: sent, Total: s.graph.nJobs})
}

func (s *sender) resolver(start int64) *resolver {
	return &resolver{graph: s.graph, start: start, adding: s.BatchID != 0, shared: map[int]idset.Set{}}
}
