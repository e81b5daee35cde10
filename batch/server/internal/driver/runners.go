package driver

import (
	"context"
	"sync"
	"time"

	"example.com/sheaf/db"
)

// runnerAge is how long a job may still start with the rights of a user who has just lost them.
const runnerAge = time.Second

// runners remembers whom batches run as, which spares each job of a busy batch a query before it starts.
type runners struct {
	mu      sync.Mutex
	since   time.Time
	byBatch map[int64]db.JobOwner
}

func (r *runners) of(ctx context.Context, database *db.DB, c db.RunningAttempt) (runner db.JobOwner, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) > runnerAge {
		r.since, r.byBatch = time.Now(), map[int64]db.JobOwner{}
	}
	runner, ok := r.byBatch[c.BatchID]
	if !ok {
		runner, err = database.JobOwner(ctx, c)
		if err == nil {
			r.byBatch[c.BatchID] = runner
		}
	}
	return runner, err
}
