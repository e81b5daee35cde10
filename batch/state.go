package batch

// JobState is where a job is in its life.
type JobState string

// A job is Pending until its parents have ended, then Ready, then Running, then one of the rest.
const (
	Pending   JobState = "Pending"
	Ready     JobState = "Ready"
	Running   JobState = "Running"
	Success   JobState = "Success"
	Failed    JobState = "Failed"
	Errored   JobState = "Error"
	Cancelled JobState = "Cancelled"
)

// JobStates lists the states in the order of a job's life.
var JobStates = []JobState{Pending, Ready, Running, Success, Failed, Errored, Cancelled}

// Ended reports whether a job in this state has finished, well or not.
func (s JobState) Ended() bool { return s != Pending && s != Ready && s != Running }

// State is where a batch is in its life.
type State string

// A batch is open until its first update is committed, and running while any job has not ended.
const (
	StateOpen      State = "open"
	StateRunning   State = "running"
	StateSuccess   State = "success"
	StateFailure   State = "failure"
	StateCancelled State = "cancelled"
)

// States lists the states in the order of a batch's life.
var States = []State{StateOpen, StateRunning, StateSuccess, StateFailure, StateCancelled}

// Complete reports whether a batch in this state has nothing left to do.
func (s State) Complete() bool { return s != StateOpen && s != StateRunning }

// Counts is the number of a batch's committed jobs in each state.
type Counts struct {
	Pending   int64 `json:"Pending"`
	Ready     int64 `json:"Ready"`
	Running   int64 `json:"Running"`
	Success   int64 `json:"Success"`
	Failed    int64 `json:"Failed"`
	Error     int64 `json:"Error"`
	Cancelled int64 `json:"Cancelled"`
}

// Failures is how many jobs are Failed or Error. A cancelled job is not a failure.
func (c Counts) Failures() int64 { return c.Failed + c.Error }

// Of returns the counter of one of JobStates.
func (c *Counts) Of(state JobState) *int64 {
	switch state {
	case Pending:
		return &c.Pending
	case Ready:
		return &c.Ready
	case Running:
		return &c.Running
	case Success:
		return &c.Success
	case Failed:
		return &c.Failed
	case Errored:
		return &c.Error
	case Cancelled:
		return &c.Cancelled
	}
	panic("unknown job state " + state)
}

// Total is the number of jobs in all states.
func (c Counts) Total() int64 {
	return c.Pending + c.Ready + c.Running + c.Success + c.Failed + c.Error + c.Cancelled
}
