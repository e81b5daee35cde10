package batch

import "time"

// Act is a kind of thing that is done to a batch.
type Act string

// The acts. Each but ActJobs, which is jobs running their course, enters the reason trail.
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

// Reasoned is the body of an act that needs nothing but may be explained.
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

// WaitReason is a kind of reason why a job is not running.
type WaitReason string

// The wait reasons.
const (
	WaitingForParents    WaitReason = "parents"
	WaitingForCancel     WaitReason = "cancel"
	WaitingForExecutor   WaitReason = "no_executor"
	WaitingForResume     WaitReason = "paused"
	WaitingForBackoff    WaitReason = "backoff"
	WaitingForMaxRunning WaitReason = "max_running"
	WaitingForCapacity   WaitReason = "capacity"
	// WaitingForCluster is for a Running job whose pod has not started.
	WaitingForCluster WaitReason = "cluster"
	// WaitingForImage is for a Running job whose image the local executor is pulling.
	WaitingForImage WaitReason = "image"
	// WaitingForStore is for a Running job whose command has ended, and whose log is not stored yet.
	WaitingForStore WaitReason = "store"
)

// Waiting says why a job is not running.
type Waiting struct {
	Reason WaitReason `json:"reason"`
	Detail string     `json:"detail"`
	// ParentIDs has the first 100 of the NParents parents that have not ended.
	ParentIDs []int64 `json:"parent_ids,omitempty"`
	NParents  int64   `json:"n_parents,omitempty"`
	// Until is when a back-off ends.
	Until *time.Time `json:"until,omitempty"`
}

// File is one of a batch's files.
type File struct {
	Path       string    `json:"path"`
	Size       int64     `json:"size"`
	Executable bool      `json:"executable"`
	WrittenAt  time.Time `json:"written_at"`
	// ModifiedAt is the file's modification time in the job that wrote it. An uploaded file has none.
	ModifiedAt *time.Time `json:"modified_at,omitempty"`
}

// Link is a symbolic link that a job left in an output folder, and that could not be followed there.
type Link struct {
	Path   string `json:"path"`
	Target string `json:"target"`
}

// FilePage is one page of the files under a folder. Next is the cursor of the following page, or nil on the last.
type FilePage struct {
	Files []File `json:"files"`
	// Folders are those that a job left empty. They and the links count towards the page's limit.
	Folders []string `json:"folders,omitempty"`
	Links   []Link   `json:"links,omitempty"`
	Next    *string  `json:"next"`
}
