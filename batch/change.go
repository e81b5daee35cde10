package batch

import "time"

// Reasoned is the body of a request, such as a cancel, that takes nothing but an optional reason.
type Reasoned struct {
	Reason string `json:"reason,omitempty" validate:"max=1000"`
}

// Change changes the fields of a batch that are set.
type Change struct {
	Priority   *int   `json:"priority,omitempty" validate:"omitnil,min=-100,max=100"`
	MaxRunning *int64 `json:"max_running,omitempty" validate:"omitnil,min=1,max=2147483647"`
	Reason     string `json:"reason,omitempty" validate:"max=1000"`
}

// JobChange changes a job's priority.
type JobChange struct {
	Priority *int   `json:"priority" validate:"required,min=-100,max=100"`
	Reason   string `json:"reason,omitempty" validate:"max=1000"`
}

// Rerun is the reply to a rerun: the batch, and how many jobs will run again.
type Rerun struct {
	Batch
	NRerun int64 `json:"n_rerun"`
}

// Queue says whether new work is being refused, and by whom.
type Queue struct {
	Drained bool       `json:"drained"`
	Reason  string     `json:"reason,omitempty"`
	User    string     `json:"user,omitempty"`
	Since   *time.Time `json:"since,omitempty"`
}

// QueueChange drains the queue or opens it again.
type QueueChange struct {
	Drained *bool  `json:"drained" validate:"required"`
	Reason  string `json:"reason,omitempty" validate:"max=1000"`
}
