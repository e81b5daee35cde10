package db

import (
	"fmt"
	"slices"

	"example.com/sheaf/batch"
)

// The numbers in this file are stored. Add to them; never change one.

// jobCode is jobs.state.
type jobCode int

const (
	jobPending   jobCode = 0
	jobReady     jobCode = 1
	jobRunning   jobCode = 2
	jobSuccess   jobCode = 3
	jobFailed    jobCode = 4
	jobError     jobCode = 5
	jobCancelled jobCode = 6
	// jobDoomed has no parent left to wait for and will not run. It shows as Pending until a chore
	// cancels it, which keeps a cascade of any size out of the transaction that starts it.
	jobDoomed jobCode = 7
	// jobBackingOff shows as Ready, but is out of the driver's way until its retry is due.
	jobBackingOff jobCode = 8
	// jobStopping shows as Running. It was cancelled by itself, and the driver has yet to end it.
	jobStopping jobCode = 9
	// jobWithdrawn shows as Cancelled. It was cancelled by itself while Pending, and its children
	// are not told until its parents have ended, so that they still come after all their ancestors.
	jobWithdrawn jobCode = 10
	// jobWithdrawnDue is such a job whose parents have ended. A chore tells its children.
	jobWithdrawnDue jobCode = 11
	// jobServing shows as Running. It is a service that has been ready, which its children were told.
	jobServing jobCode = 12
	// jobServingStopping is to jobServing what jobStopping is to jobRunning.
	jobServingStopping jobCode = 13
)

var stateOfJobCode = []batch.JobState{
	jobPending: batch.Pending, jobReady: batch.Ready, jobRunning: batch.Running, jobSuccess: batch.Success,
	jobFailed: batch.Failed, jobError: batch.Errored, jobCancelled: batch.Cancelled, jobDoomed: batch.Pending,
	jobBackingOff: batch.Ready, jobStopping: batch.Running, jobWithdrawn: batch.Cancelled, jobWithdrawnDue: batch.Cancelled,
	jobServing: batch.Running, jobServingStopping: batch.Running,
}

func (c jobCode) known() bool { return c >= 0 && int(c) < len(stateOfJobCode) }

func (c jobCode) state() batch.JobState { return stateOfJobCode[c] }

// released reports whether the job's children have been told that they need wait for it no more.
func (c jobCode) released() bool { return c >= jobSuccess && c <= jobCancelled || c.serving() }

// releasedCodes lists them for SQL.
var releasedCodes = fmt.Sprintf("(%d, %d, %d, %d, %d, %d)", jobSuccess, jobFailed, jobError, jobCancelled, jobServing, jobServingStopping)

// stopped is the code of a running job once it has been told to stop.
func (c jobCode) stopped() jobCode {
	if c.serving() {
		return jobServingStopping
	}
	return jobStopping
}

func (c jobCode) serving() bool { return c == jobServing || c == jobServingStopping }

func (c jobCode) stopping() bool { return c == jobStopping || c == jobServingStopping }

// statusOfProjectCode is indexed by projects.status.
var statusOfProjectCode = []batch.ProjectStatus{0: batch.ProjectOpen, 1: batch.ProjectClosed, 2: batch.ProjectDeleted}

// codesShownAs returns the codes of the jobs that show as any of the states.
func codesShownAs(states ...batch.JobState) (codes []jobCode) {
	for code, shown := range stateOfJobCode {
		if slices.Contains(states, shown) {
			codes = append(codes, jobCode(code))
		}
	}
	return codes
}

func codeOfState(s batch.JobState) jobCode { return jobCode(slices.Index(stateOfJobCode, s)) }

// outcomeOfCode is indexed by attempts.outcome.
var outcomeOfCode = []batch.Outcome{
	0: batch.OutcomeExited, 1: batch.OutcomeOutOfMemory, 2: batch.OutcomeCopyFailed, 3: batch.OutcomeTimedOut,
	4: batch.OutcomeCancelled, 5: batch.OutcomeLost, 6: batch.OutcomeError,
}

// partKind is file_parts.kind.
type partKind int

const (
	filePart partKind = 0
	logPart  partKind = 1
)

// stateOfBatchCode is indexed by batches.state.
var stateOfBatchCode = []batch.State{
	0: batch.StateOpen, 1: batch.StateRunning, 2: batch.StateSuccess, 3: batch.StateFailure, 4: batch.StateCancelled,
}

func batchCode(s batch.State) int { return slices.Index(stateOfBatchCode, s) }

// visibility is batches.visibility.
type visibility int

const (
	listed   visibility = 0
	archived visibility = 1
	// unborn is a batch that one large request is still writing.
	unborn  visibility = 2
	deleted visibility = 3
)

// updateState is updates.state, and batches.opening, which never goes past updateDiscarding.
type updateState int

const (
	updateOpen      updateState = 0
	updateCommitted updateState = 1
	// updateDiscarding will never be committed, and a chore is removing its rows.
	updateDiscarding updateState = 2
	updateDiscarded  updateState = 3
)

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
	// bunchClaimed holds its ids while a large request writes their rows. It is in no counter.
	bunchClaimed bunchState = 1
	// bunchEvicted is a claim that was given up or taken away, and whose rows are being removed.
	bunchEvicted bunchState = 2
	// bunchVacated has no rows and no object. It keeps an evicted claim's ids for the request's retry.
	bunchVacated bunchState = 3
)
