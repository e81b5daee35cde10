package lifecycle

// UpdateState is where an update is in its life. An update is a set of jobs that become visible together.
// The number is stored in updates.state.
type UpdateState int

const (
	// UpdateOpen takes bunches of jobs, which nobody sees yet.
	UpdateOpen UpdateState = 0
	// UpdateCommitted is final. Its jobs are visible, and may run.
	UpdateCommitted UpdateState = 1
	// UpdateDiscarding will never be committed, and a background task is removing its rows.
	UpdateDiscarding UpdateState = 2
	// UpdateDiscarded is final. It has no rows left, and its ids are never used again.
	UpdateDiscarded UpdateState = 3
)

// UpdateEvent is something that happens to an update.
type UpdateEvent int

const (
	// Commit makes the update's jobs visible. They keep the states that NewJob gave them, but for those
	// with a parent in an earlier update that has released its children already: these get ParentsCompleted.
	Commit UpdateEvent = iota
	// Discard gives the update up, because it was left idle, its request failed, or its batch was
	// cancelled or deleted.
	Discard
	// RowsRemoved says that the last row of a discarded update is gone.
	RowsRemoved
)

// Step returns an update's state after an event. An event that does not apply to the state changes nothing.
func (s UpdateState) Step(event UpdateEvent) UpdateState {
	switch {
	case s == UpdateOpen && event == Commit:
		return UpdateCommitted
	case s == UpdateOpen && event == Discard:
		return UpdateDiscarding
	case s == UpdateDiscarding && event == RowsRemoved:
		return UpdateDiscarded
	}
	return s
}
