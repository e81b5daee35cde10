package sheaftest

import (
	"fmt"
	"net/http"

	"example.com/sheaf/batch"
)

// Submit creates a batch and returns its id.
func (c *Client) Submit(body string) int64 {
	c.t.Helper()
	return Decode[batch.Created](c.t, c.Must(http.StatusCreated, http.MethodPost, "/batches", body)).ID
}

// Finish waits until a batch is complete, and requires the state that it ends in.
func (c *Client) Finish(id int64, want batch.State) (b batch.Batch) {
	c.t.Helper()
	Eventually(c.t, fmt.Sprintf("batch %d to end", id), func() bool {
		b = Get[batch.Batch](c, "/batches/%d?wait=5s", id)
		return b.Complete
	})
	if b.State != want {
		for jobID := range min(b.NJobs, 30) {
			c.t.Logf("job %d: %+v", jobID+1, c.Job(id, jobID+1).Attempts)
		}
		c.t.Fatalf("batch %d ended as %s with %+v, want %s", id, b.State, b.Counts, want)
	}
	return b
}

// Job reads one job.
func (c *Client) Job(id, jobID int64) batch.Job {
	c.t.Helper()
	return Get[batch.Job](c, "/batches/%d/jobs/%d", id, jobID)
}

// Text returns the body at a path.
func (c *Client) Text(path string, args ...any) string {
	c.t.Helper()
	return string(c.Must(http.StatusOK, http.MethodGet, fmt.Sprintf(path, args...), "").Body)
}

// Log returns the log of a job's latest attempt.
func (c *Client) Log(id, jobID int64) string {
	c.t.Helper()
	return c.Text("/batches/%d/jobs/%d/log", id, jobID)
}
