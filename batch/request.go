package batch

// Settings is what a caller says about a batch when creating it.
type Settings struct {
	Name       string            `json:"name,omitempty"`
	Project    string            `json:"project,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`
	// Priority orders the batch among its user's batches, higher first.
	Priority             int    `json:"priority,omitempty" validate:"min=-100,max=100"`
	MaxRunning           *int64 `json:"max_running,omitempty" validate:"omitnil,min=1,max=2147483647"`
	CancelAfterNFailures *int64 `json:"cancel_after_n_failures,omitempty" validate:"omitnil,min=1,max=2147483647"`
	Callback             string `json:"callback,omitempty" validate:"omitempty,max=2048,web_url"`
	// NJobs is the size of the first update. Without it, the commit decides.
	NJobs  *int64 `json:"n_jobs,omitempty" validate:"omitnil,min=0"`
	Reason string `json:"reason,omitempty" validate:"max=1000"`

	// NGroups is the number of job groups in the first update.
	NGroups int64 `json:"-"`
	// ClientToken is for a protocol that reads its token back. It marks the batch as that protocol's.
	ClientToken string `json:"-"`
}

// Label is the batch's name, whether it was given as Name or as the attribute "name".
func (s *Settings) Label() string {
	if s.Name != "" {
		return s.Name
	}
	return s.Attributes["name"]
}

// UpdateRequest opens a later update.
type UpdateRequest struct {
	NJobs *int64 `json:"n_jobs" validate:"required,min=1"`
}

// CommitRequest ends an update. NJobs, if set, must be the number of jobs that it holds.
type CommitRequest struct {
	NJobs  *int64 `json:"n_jobs,omitempty" validate:"omitnil,min=0,max=2147483647"`
	Reason string `json:"reason,omitempty" validate:"max=1000"`
}

// Search narrows a list of batches or jobs by their labels.
type Search struct {
	// Attributes must all be present with exactly these values. The name is the attribute "name".
	Attributes []Var
	// Text must occur in the name, or in an attribute's key or value.
	Text string
}

// Page selects a part of a list.
type Page struct {
	// After is the id of the last entry of the page before, or 0.
	After int64
	Limit int
}

// BatchQuery selects batches, newest first.
type BatchQuery struct {
	Page
	Search
	States        []State
	Project, User string
	// Archived selects the archived batches in place of the others.
	Archived bool
}

// JobQuery selects a batch's committed jobs, in order of id.
type JobQuery struct {
	Page
	Search
	States []JobState
}
