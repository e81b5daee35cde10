package hailapi

import (
	"cmp"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/query"
)

type costItem struct {
	Resource string  `json:"resource"`
	Cost     float64 `json:"cost"`
}

// costs has at most one item in its breakdown, since cores are all that Sheaf charges for.
type costs struct {
	Cost      float64    `json:"cost"`
	Breakdown []costItem `json:"cost_breakdown"`
}

func costsOf(total float64) costs {
	if total == 0 {
		return costs{}
	}
	return costs{total, []costItem{{"compute", total}}}
}

// progress is what the statuses of a batch and of a group share. Callers compare them key for key
// with callbacks, so neither may gain a key.
type progress struct {
	State         string    `json:"state"`
	Complete      bool      `json:"complete"`
	NJobs         int64     `json:"n_jobs"`
	NCompleted    int64     `json:"n_completed"`
	NSucceeded    int64     `json:"n_succeeded"`
	NFailed       int64     `json:"n_failed"`
	NCancelled    int64     `json:"n_cancelled"`
	TimeCreated   timestamp `json:"time_created"`
	TimeCompleted timestamp `json:"time_completed"`
	costs
	Attributes map[string]string `json:"attributes,omitempty"`
}

// progressOf also returns how long the group took, which is nil until it is complete.
func progressOf(g jobgroup.Status) (p progress, millis *int64) {
	p = progress{
		State:       "running",
		Complete:    g.Complete(),
		NJobs:       g.NJobs,
		NCompleted:  g.NSuccess + g.NFailed + g.NCancelled,
		NSucceeded:  g.NSuccess,
		NFailed:     g.NFailed,
		NCancelled:  g.NCancelled,
		TimeCreated: timestamp(g.CreatedAt),
		costs:       costsOf(g.Cost),
		Attributes:  g.Attributes,
	}
	switch {
	case g.NFailed > 0:
		p.State = "failure"
	case g.CancelRequested || g.NCancelled > 0:
		p.State = "cancelled"
	case p.Complete:
		p.State = "success"
	}
	if !p.Complete {
		return p, nil
	}
	// To Hail, a group that has no jobs yet was complete when it was created.
	end := cmp.Or(g.EndedAt, &g.CreatedAt)
	p.TimeCompleted = optionalTimestamp(end)
	return p, millisBetween(&g.CreatedAt, end)
}

// rootGroup is the batch as group 0.
func rootGroup(b batch.Batch) jobgroup.Status {
	return jobgroup.Status{
		BatchID:         b.ID,
		Attributes:      b.Attributes,
		CancelRequested: b.CancelRequested,
		Cost:            b.Cost,
		CreatedAt:       b.CreatedAt,
		EndedAt:         b.EndedAt,
		NJobs:           b.NJobs,
		NSuccess:        b.Counts.Success,
		NFailed:         b.Counts.Failures(),
		NCancelled:      b.Counts.Cancelled,
	}
}

type batchStatus struct {
	ID      int64  `json:"id"`
	User    string `json:"user"`
	Project string `json:"billing_project"`
	Token   string `json:"token"`
	progress
	Closed     bool      `json:"closed"`
	TimeClosed timestamp `json:"time_closed"`
	Millis     *int64    `json:"duration_ms"`
	Duration   *string   `json:"duration"`
	McpuMillis int64     `json:"msec_mcpu"`
}

func statusOfBatch(b batch.Batch) batchStatus {
	p, millis := progressOf(rootGroup(b))
	return batchStatus{
		ID:         b.ID,
		User:       b.User,
		Project:    b.Project,
		Token:      b.ClientToken,
		progress:   p,
		Closed:     true,
		TimeClosed: optionalTimestamp(b.CommittedAt),
		Millis:     millis,
		Duration:   formatMillis(millis),
		McpuMillis: b.McpuMillis,
	}
}

type groupStatus struct {
	BatchID int64 `json:"batch_id"`
	ID      int64 `json:"job_group_id"`
	progress
	Millis *int64 `json:"duration"`
}

func statusOfGroup(g jobgroup.Status) groupStatus {
	p, millis := progressOf(g)
	return groupStatus{BatchID: g.BatchID, ID: g.ID, progress: p, Millis: millis}
}

// CallbackBody returns what is posted to the callback of one of Hail's batches: the status of the
// group, if there is one, or else of the batch.
func CallbackBody(b batch.Batch, g *jobgroup.Status) []byte {
	if g != nil {
		return encode(statusOfGroup(*g))
	}
	return encode(statusOfBatch(b))
}

// jobEntry is a job as Hail shows it in a list.
type jobEntry struct {
	BatchID  int64          `json:"batch_id"`
	JobID    int64          `json:"job_id"`
	Name     *string        `json:"name"`
	User     string         `json:"user"`
	Project  string         `json:"billing_project"`
	State    batch.JobState `json:"state"`
	ExitCode *int           `json:"exit_code"`
	EndTime  timestamp      `json:"end_time"`
	Millis   *int64         `json:"duration"`
	costs
	McpuMillis   int64   `json:"msec_mcpu"`
	AlwaysRun    bool    `json:"always_run"`
	DisplayState *string `json:"display_state"`
}

func entryOf(b batch.Batch, r query.JobRecord) jobEntry {
	entry := jobEntry{
		BatchID:    b.ID,
		JobID:      r.JobID,
		User:       b.User,
		Project:    b.Project,
		State:      r.State,
		ExitCode:   r.ExitCode,
		AlwaysRun:  r.AlwaysRun,
		EndTime:    optionalTimestamp(r.EndedAt),
		Millis:     millisBetween(r.StartedAt, r.EndedAt),
		costs:      costsOf(r.Cost),
		McpuMillis: r.McpuMillis,
	}
	if r.Name != "" {
		entry.Name = &r.Name
	}
	return entry
}
