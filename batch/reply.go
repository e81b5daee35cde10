package batch

import (
	"encoding/json"
	"time"
)

// Batch is the status of a batch.
type Batch struct {
	ID      int64  `json:"id"`
	Name    string `json:"name"`
	Project string `json:"project"`
	User    string `json:"user"`
	// Attributes includes the name, if there is one.
	Attributes map[string]string `json:"attributes"`

	State           State `json:"state"`
	Complete        bool  `json:"complete"`
	CancelRequested bool  `json:"cancel_requested"`
	Archived        bool  `json:"archived"`
	// NJobs counts committed jobs, and Staged those that wait for a commit.
	NJobs  int64  `json:"n_jobs"`
	Counts Counts `json:"counts"`
	Staged int64  `json:"staged"`

	Priority             int    `json:"priority"`
	MaxRunning           *int64 `json:"max_running"`
	CancelAfterNFailures *int64 `json:"cancel_after_n_failures"`
	Callback             string `json:"callback,omitempty"`

	CreatedAt   time.Time  `json:"created_at"`
	CommittedAt *time.Time `json:"committed_at"`
	EndedAt     *time.Time `json:"ended_at"`
	Cost        float64    `json:"cost"`
	// McpuMillis is the millicores of each ended attempt times its milliseconds.
	McpuMillis int64 `json:"mcpu_ms"`
	Version    int64 `json:"version"`
	// ClientToken is Settings.ClientToken.
	ClientToken string `json:"-"`

	// Trail is set when one batch is read: its first entry and the latest ones, oldest first.
	Trail []TrailEntry `json:"trail,omitempty"`
}

// Names maps each job name in a request to the ids that the server gave, such as "2-97" or "1,5".
type Names map[string]string

// Created is the reply to creating a batch: the batch as it was at that moment.
type Created struct {
	Batch
	UpdateID int64 `json:"update_id"`
	Names    Names `json:"names"`
}

// Update is the reply to opening or committing an update.
type Update struct {
	BatchID    int64 `json:"batch_id"`
	UpdateID   int64 `json:"update_id"`
	StartJobID int64 `json:"start_job_id"`
	NJobs      int64 `json:"n_jobs"`
	// StartGroupID is the id of the update's first job group, if it has any, or else the next one's.
	StartGroupID int64 `json:"-"`
}

// Added is the reply to a bunch of jobs. StartJobID and NJobs are the bunch's own.
type Added struct {
	Update
	// Names is nil if the caller gave the ids.
	Names Names `json:"names,omitzero"`
}

// DryRun is what a request would add.
type DryRun struct {
	DryRun bool `json:"dry_run"`
	// StartJobID and Names hold if nothing else is added first.
	StartJobID int64 `json:"start_job_id"`
	Names      Names `json:"names,omitzero"`
	NJobs      int64 `json:"n_jobs"`
	NEdges     int64 `json:"n_edges"`
	// NReady counts the jobs that have no parent.
	NReady   int64     `json:"n_ready"`
	Totals   Totals    `json:"totals"`
	Sizes    []Size    `json:"sizes"`
	Estimate *Estimate `json:"estimate,omitempty"`
}

// Totals is the sum of the resources of many jobs.
type Totals struct {
	CoresMcpu    int64 `json:"cores_mcpu"`
	MemoryBytes  int64 `json:"memory_bytes"`
	StorageBytes int64 `json:"storage_bytes"`
	GPU          int64 `json:"gpu"`
}

// Size is a shape and the jobs that have it.
type Size struct {
	Shape
	NJobs  int64  `json:"n_jobs"`
	JobIDs string `json:"job_ids"`
}

// JobSummary is a job as a list shows it.
type JobSummary struct {
	BatchID int64  `json:"batch_id"`
	JobID   int64  `json:"job_id"`
	Name    string `json:"name"`
	// Attributes includes the name, if there is one.
	Attributes map[string]string `json:"attributes"`
	State      JobState          `json:"state"`
	ExitCode   *int              `json:"exit_code"`
	Priority   int               `json:"priority"`
	AlwaysRun  bool              `json:"always_run"`
	Version    int64             `json:"version"`
}

// MaxListedParents is the most parents that Job.ParentIDs lists one by one.
const MaxListedParents = 2_000_000

// Job is everything about one job.
type Job struct {
	JobSummary
	// Spec is the JSON that was sent; for an array element, its own expansion.
	Spec    json.RawMessage `json:"spec"`
	Granted Granted         `json:"granted"`
	// ParentRanges has every parent, in ascending order. ParentIDs lists the same ones, or is nil if there are more
	// than MaxListedParents.
	ParentRanges []IDRange `json:"parent_ranges"`
	ParentIDs    []int64   `json:"parent_ids"`
	Attempts     []Attempt `json:"attempts"`
	// Array is nil unless the job was submitted as an element of an array.
	Array *ArrayElement `json:"array"`
	// GroupID is 0 unless the job was submitted into a job group.
	GroupID int64 `json:"-"`
	// WaitingFor is nil while the job's command runs, and once the job has ended.
	WaitingFor *Waiting `json:"waiting_for"`
	// Notes says what the executor of its latest attempt did not honour, and whether the job gets less than it asked for.
	Notes []string `json:"notes"`
}

// ListParents works out ParentIDs from ParentRanges.
func (j *Job) ListParents() []int64 {
	var n int64
	for _, parents := range j.ParentRanges {
		n += parents.Len()
	}
	if n > MaxListedParents {
		return nil
	}
	ids := make([]int64, 0, n)
	for _, parents := range j.ParentRanges {
		for id := parents.First; id <= parents.Last; id++ {
			ids = append(ids, id)
		}
	}
	return ids
}

// ArrayElement is a job's place in an array, as it was submitted. Replacing the job's spec does not change it.
type ArrayElement struct {
	// The array's elements have the Count ids from FirstJobID. Index counts from 0.
	FirstJobID int64 `json:"first_job_id"`
	Count      int64 `json:"count"`
	Index      int64 `json:"index"`
	// Item is the element's own variables. It is empty if the array was given by a count.
	Item map[string]string `json:"item"`
}

// Granted is what a job runs with.
type Granted struct {
	Shape
	// Image is empty for a job that names none and runs on the server's machine.
	Image string `json:"image"`
	// Secrets includes the user's credentials secret.
	Secrets []Secret `json:"secrets"`
}

// BatchPage is one page of batches. Next is the cursor of the following page, or nil on the last.
type BatchPage struct {
	Batches []Batch `json:"batches"`
	Next    *string `json:"next"`
}

// JobPage is one page of jobs. Next is the cursor of the following page, or nil on the last.
type JobPage struct {
	Jobs []JobSummary `json:"jobs"`
	Next *string      `json:"next"`
}
