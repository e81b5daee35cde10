package lifecycle

import (
	"slices"

	"example.com/sheaf/batch"
)

// JobState is where a job really is in its life. Users see only the first seven states, and Shown
// maps the others onto those. The number is stored in jobs.state.
type JobState int

const (
	// Pending waits for its parents.
	Pending JobState = 0
	// Ready waits for the driver to start it.
	Ready JobState = 1
	// Running has an attempt that has not been recorded as ended.
	Running JobState = 2
	// Success, Failed, Errored and Cancelled have ended, and release their children (see ReleasesChildren).
	Success   JobState = 3
	Failed    JobState = 4
	Errored   JobState = 5
	Cancelled JobState = 6

	// CancelPending has no parent left to wait for, and will not run. It shows as Pending until a
	// background task cancels it. That keeps a cascade of cancels, which can be of any size, out of
	// the transaction that starts it.
	CancelPending JobState = 7
	// BackingOff shows as Ready, but is out of the driver's way until its retry is due.
	BackingOff JobState = 8
	// Stopping shows as Running. The job or its group was cancelled, and the driver has yet to end it.
	Stopping JobState = 9
	// CancelledEarly shows as Cancelled. A user cancelled this one job while it was Pending. Its children
	// are not released until its parents have ended, so that they still come after all their ancestors.
	CancelledEarly JobState = 10
	// CancelledEarlyDue is a CancelledEarly job whose parents have ended. A background task is due to
	// release its children.
	CancelledEarlyDue JobState = 11
	// Serving shows as Running. It is a service that has become ready, which releases its children.
	Serving JobState = 12
	// ServingStopping is to Serving what Stopping is to Running.
	ServingStopping JobState = 13
)

var shownAs = [...]batch.JobState{
	Pending:           batch.Pending,
	Ready:             batch.Ready,
	Running:           batch.Running,
	Success:           batch.Success,
	Failed:            batch.Failed,
	Errored:           batch.Errored,
	Cancelled:         batch.Cancelled,
	CancelPending:     batch.Pending,
	BackingOff:        batch.Ready,
	Stopping:          batch.Running,
	CancelledEarly:    batch.Cancelled,
	CancelledEarlyDue: batch.Cancelled,
	Serving:           batch.Running,
	ServingStopping:   batch.Running,
}

// Valid reports whether a number from the database is one of the states.
func (s JobState) Valid() bool { return s >= 0 && int(s) < len(shownAs) }

// Shown returns the state that users see.
func (s JobState) Shown() batch.JobState { return shownAs[s] }

// IsRunning reports whether the job has an attempt that has not been recorded as ended.
func (s JobState) IsRunning() bool { return s.Shown() == batch.Running }

// IsReady reports whether the job waits for nothing but the driver or the end of a back-off.
func (s JobState) IsReady() bool { return s.Shown() == batch.Ready }

// IsStopping reports whether the job is running but has been marked for the driver to stop.
func (s JobState) IsStopping() bool { return s == Stopping || s == ServingStopping }

// IsServing reports whether the job is a running service that has become ready.
func (s JobState) IsServing() bool { return s == Serving || s == ServingStopping }

// HasEnded reports whether the job is over, so that only a rerun can start it again.
func (s JobState) HasEnded() bool { return s.Shown().Ended() }

// NeedsRerun reports whether a rerun of the batch starts from this job.
func (s JobState) NeedsRerun() bool { return s.HasEnded() && s != Success }

// NeedsSweep reports whether the job waits for a background task to cancel it. See Swept.
func (s JobState) NeedsSweep() bool { return s == CancelPending || s == CancelledEarlyDue }

// ReleasesChildren reports whether the job's children need wait for it no longer. To release a child is
// to give it a parent completion, the event ParentsCompleted. The transaction in which this becomes true
// releases up to 10,000 children, and leaves the rest to a background task. So a child may for a while still
// count such a parent as pending.
func (s JobState) ReleasesChildren() bool {
	return s == Success || s == Failed || s == Errored || s == Cancelled || s.IsServing()
}

// FailsChildren reports whether a job that releases its children by entering this state is a failed
// parent to them.
func (s JobState) FailsChildren() bool { return s != Success && s != Serving }

// FailsNewChildren is FailsChildren for children that are committed after the job has entered this
// state. A service that has stopped is of no use to them, however well it did.
func (s JobState) FailsNewChildren(isService bool) bool {
	return s.FailsChildren() || (isService && s.HasEnded())
}

// StatesWhere returns the states for which the rule holds, in the order of their numbers.
func StatesWhere(rule func(JobState) bool) []JobState {
	var states []JobState
	for state := range JobState(len(shownAs)) {
		if rule(state) {
			states = append(states, state)
		}
	}
	return states
}

// StatesShownAs returns the states that users see as any of the given ones.
func StatesShownAs(shown ...batch.JobState) []JobState {
	return StatesWhere(func(s JobState) bool { return slices.Contains(shown, s.Shown()) })
}
