package db

import (
	"slices"

	"example.com/sheaf/batch"
)

// The numbers in this file are stored. Add to them, but never change one. The states of jobs and updates, and the
// visibility of batches, are in package lifecycle.
//
// Some tables and columns have names that the code does not use:
//
//   - batches.opening is lifecycle.Batch.FirstUpdate, the state of the batch's first update.
//   - jobs.since is when the job's running attempt started, or when its retry is due.
//   - bunches.has_files says that a job has inputs or outputs that the check of shared paths must compare.
//   - chores lists the batches that may have a background task (background_tasks.go).
//   - deferred_credits holds the parent completions of children that are yet to be released (deferred_releases.go).
//   - file_parts lists the chunks of both files and logs (file_parts.go, logs.go).
//   - log_tails holds the latest bytes of logs, and the whole of each small log (logs.go).
//   - released_objects is the queue of objects to delete (deletion_queue.go).

// statusOfProjectCode is indexed by projects.status.
var statusOfProjectCode = []batch.ProjectStatus{
	0: batch.ProjectOpen, 1: batch.ProjectClosed, 2: batch.ProjectDeleted,
}

// outcomeOfCode is indexed by attempts.outcome.
var outcomeOfCode = []batch.Outcome{
	0: batch.OutcomeExited, 1: batch.OutcomeOutOfMemory, 2: batch.OutcomeCopyFailed, 3: batch.OutcomeTimedOut,
	4: batch.OutcomeCancelled, 5: batch.OutcomeLost, 6: batch.OutcomeError, 7: batch.OutcomeOverLimit,
}

// chunkKind is file_parts.kind.
type chunkKind int

const (
	fileChunk chunkKind = 0
	logChunk  chunkKind = 1
)

// stateOfBatchCode is indexed by batches.state.
var stateOfBatchCode = []batch.State{
	0: batch.StateOpen, 1: batch.StateRunning, 2: batch.StateSuccess, 3: batch.StateFailure, 4: batch.StateCancelled,
}

func batchCode(s batch.State) int { return slices.Index(stateOfBatchCode, s) }

// discardReason is updates.discarded_for.
type discardReason int

const (
	forIdleness discardReason = 1
	forCancel   discardReason = 2
	forDelete   discardReason = 3
	forFailure  discardReason = 4
)

// idSource is updates.id_source: who gives the update's jobs their ids.
type idSource int

const (
	idsUndecided  idSource = 0
	idsFromCaller idSource = 1
	idsFromServer idSource = 2
	// idsPrivate marks an update that a single request opens, fills and commits.
	idsPrivate idSource = 3
)

// bunchState is bunches.state.
type bunchState int

const (
	bunchWhole bunchState = 0
	// bunchReserved holds its ids while a large request writes their rows. It is in no counter.
	bunchReserved bunchState = 1
	// bunchEvicted is a reservation that was given up or taken away, and whose rows are being removed.
	bunchEvicted bunchState = 2
	// bunchReservedForRetry has no rows and no object. It keeps an evicted reservation's ids for the
	// request's retry.
	bunchReservedForRetry bunchState = 3
)
