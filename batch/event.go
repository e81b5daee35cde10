package batch

import "time"

// Act is a kind of thing that is done to a batch.
type Act string

// The acts. ActJobs is jobs changing state by themselves. All the others are entered in the reason trail.
const (
	ActCreate      Act = "create"
	ActCommit      Act = "commit"
	ActExpire      Act = "expire"
	ActCancel      Act = "cancel"
	ActChange      Act = "change"
	ActRerun       Act = "rerun"
	ActArchive     Act = "archive"
	ActCancelJob   Act = "cancel_job"
	ActChangeJob   Act = "change_job"
	ActReplace     Act = "replace"
	ActCancelGroup Act = "cancel_group"
	// ActService is a service becoming ready, or one of its instances ending unasked.
	ActService Act = "service"
	ActRollout Act = "rollout"
	// ActCallbackFailed is the server giving up on a callback.
	ActCallbackFailed Act = "callback_failed"
	ActJobs           Act = "jobs"
)

// Event is one change to a batch. A batch's serials start at 1 and have no gaps.
type Event struct {
	Serial int64     `json:"serial"`
	Time   time.Time `json:"time"`
	Type   Act       `json:"type"`
	// State and Counts are the batch's afterwards.
	State  State  `json:"state"`
	Counts Counts `json:"counts"`
	// JobIDs are the jobs that the act names, such as those that a commit added.
	JobIDs string `json:"job_ids,omitempty"`
	// Jobs has the ids that entered each state, such as {"Running": "3-4,9"}.
	Jobs map[JobState]string `json:"jobs,omitempty"`
}

// EventPage is the events after a serial. LastSerial is where to go on from.
type EventPage struct {
	Events     []Event `json:"events"`
	LastSerial int64   `json:"last_serial"`
}

// TrailEntry says who did something to a batch, and why.
type TrailEntry struct {
	Serial int64     `json:"serial"`
	Time   time.Time `json:"time"`
	Action Act       `json:"action"`
	// User is empty for what the server did by itself. Client is the request's User-Agent.
	User   string `json:"user"`
	Client string `json:"client"`
	// Reason is the user's words, and Detail the server's.
	Reason string `json:"reason"`
	Detail string `json:"detail,omitempty"`
	JobIDs string `json:"job_ids,omitempty"`
}

// TrailPage is one page of a reason trail. Next is the cursor of the following page, or nil on the last.
type TrailPage struct {
	Trail []TrailEntry `json:"trail"`
	Next  *string      `json:"next"`
}
