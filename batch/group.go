package batch

import "time"

// MaxGroupDepth is how many levels of groups a batch can have below itself.
const MaxGroupDepth = 2

// GroupRef names a job group. The zero value is the batch itself.
type GroupRef struct {
	ID int64
	// InUpdate means that ID counts from 1 among the groups of the update that it is sent in.
	InUpdate bool
}

// In returns the group's id in the batch, for an update whose first group is start.
func (r GroupRef) In(start int64) int64 {
	if r.InUpdate && r.ID > 0 {
		return start + r.ID - 1
	}
	return r.ID
}

// NewGroup is a subset of a batch's jobs that has counters and a cancel of its own.
type NewGroup struct {
	// ID counts from 1 within the update.
	ID                   int64
	Parent               GroupRef
	Attributes           map[string]string
	Callback             string
	CancelAfterNFailures *int64
}

// Group is the status of a job group. Its counts include the groups below it, and committed jobs only.
type Group struct {
	BatchID    int64             `json:"batch_id"`
	ID         int64             `json:"id"`
	ParentID   int64             `json:"parent_id"`
	Attributes map[string]string `json:"attributes"`
	// CancelRequested is also true if a group above it, or the batch, was cancelled.
	CancelRequested bool  `json:"cancel_requested"`
	NJobs           int64 `json:"n_jobs"`
	NSuccess        int64 `json:"n_success"`
	// NFailed counts Failed and Error.
	NFailed    int64      `json:"n_failed"`
	NCancelled int64      `json:"n_cancelled"`
	Cost       float64    `json:"cost"`
	CreatedAt  time.Time  `json:"created_at"`
	EndedAt    *time.Time `json:"ended_at"`
}

// Complete reports whether all the group's jobs have ended.
func (g Group) Complete() bool { return g.NSuccess+g.NFailed+g.NCancelled == g.NJobs }
