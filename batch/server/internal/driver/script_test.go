package driver_test

import (
	"context"
	"maps"
	"slices"
	"sync"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/lifecycle"
)

func exit(code int) lifecycle.Result {
	return lifecycle.Result{Outcome: batch.OutcomeExited, ExitCode: &code}
}

var (
	outOfMemory = lifecycle.Result{Outcome: batch.OutcomeOutOfMemory, ExitCode: new(137)}
	lostWorker  = lifecycle.Result{Outcome: batch.OutcomeLost}
)

// script stands in for processes. The commands "true" and "false" end at once, and any other when
// the test ends it or the driver stops it.
type script struct {
	mu      sync.Mutex
	history []*process
	live    map[jobKey]*process
	// overlaps are the jobs that ran twice at the same time.
	overlaps []jobKey
	onStart  func(executor.Attempt, executor.IO)
}

type jobKey struct{ batchID, jobID int64 }

type process struct {
	executor.Attempt
	executor.IO
	result chan lifecycle.Result
	// aborted is true if it was stopped with no grace period. It is set before gone closes.
	aborted bool
	gone    chan struct{}
}

// machine is one server's executor. All share a script, which so sees a job that runs on two.
type machine struct {
	*script
	info executor.Info
}

func (m machine) Info() executor.Info { return m.info }

func (s *script) Run(ctx context.Context, a executor.Attempt, attemptIO executor.IO) lifecycle.Result {
	p, key := &process{Attempt: a, IO: attemptIO, result: make(chan lifecycle.Result, 1), gone: make(chan struct{})}, jobKey{a.BatchID, a.JobID}
	s.mu.Lock()
	if s.live[key] != nil {
		s.overlaps = append(s.overlaps, key)
	}
	s.history, s.live[key] = append(s.history, p), p
	onStart := s.onStart
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.live, key)
		close(p.gone)
	}()
	if onStart != nil {
		onStart(a, attemptIO)
	}
	switch a.Spec.Command.Shell {
	case "true":
		return exit(0)
	case "false":
		return exit(1)
	}
	select {
	case result := <-p.result:
		return result
	case <-ctx.Done():
	}
	select {
	case <-attemptIO.Abort:
		p.aborted = true
	default:
	}
	return lifecycle.Result{Outcome: batch.OutcomeCancelled}
}

func (p *process) end(result lifecycle.Result) {
	p.result <- result
	<-p.gone
}

func (s *script) watchStarts(onStart func(executor.Attempt, executor.IO)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onStart = onStart
}

func (s *script) process(batchID, jobID int64) *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.live[jobKey{batchID, jobID}]
}

func (s *script) processes() []*process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.live))
}

// started returns the job of each attempt that the batch has begun, in order.
func (s *script) started(batchID int64) (jobIDs []int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.history {
		if p.BatchID == batchID {
			jobIDs = append(jobIDs, p.JobID)
		}
	}
	return jobIDs
}
