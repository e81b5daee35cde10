package driver

import (
	"context"
	"sync"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// loadGrace is how long an attempt that has been stopped still waits for its spec, which says
// whether it is retried.
const loadGrace = 3 * time.Second

// loadedJob is what an attempt is to run.
type loadedJob struct {
	executor.Attempt
	parents idset.Set
	// loadErr is why the job cannot be run, if its spec could not be read or is no longer allowed.
	loadErr error
}

// loadInOrder loads attempts one after another, so that each block of a bunch is read once, and calls run for each in a
// goroutine of its own. Decoding a spec takes a deep stack, which is why one goroutine does it for all of them.
func (s *leaderSession) loadInOrder(attempts []*attempt, run func(*attempt, loadedJob)) {
	turns := make([]func(), len(attempts))
	for i, a := range attempts {
		ctx, release := s.loadContext(a)
		s.goroutines.Add(1)
		runLoaded := func(job loadedJob) {
			defer s.goroutines.Done()
			release()
			run(a, job)
		}
		// An attempt that can wait no longer leaves the line, and makes do with what is at hand.
		keepInLine := context.AfterFunc(ctx, func() { runLoaded(s.load(ctx, a)) })
		turns[i] = func() {
			if keepInLine() {
				job := s.load(ctx, a)
				go runLoaded(job)
			}
		}
	}
	for _, takeTurn := range turns {
		takeTurn()
	}
}

// loadContext ends when an attempt must stop waiting for its spec.
func (s *leaderSession) loadContext(a *attempt) (ctx context.Context, release func()) {
	ctx, giveUp := context.WithCancel(s.leaseCtx)
	if a.Shape.IsService() {
		return ctx, giveUp
	}
	stopWatching := context.AfterFunc(a.ctx, func() { time.AfterFunc(loadGrace, giveUp) })
	return ctx, func() {
		stopWatching()
		giveUp()
	}
}

// load reads an attempt's spec and owner.
func (s *leaderSession) load(ctx context.Context, a *attempt) loadedJob {
	var owner db.JobOwner
	var runnable attemptio.Runnable
	read := func() (err error) {
		owner, err = s.owners.get(s.leaseCtx, s.db, a.RunningAttempt)
		if err != nil {
			return err
		}
		runnable, err = s.specs.Runnable(ctx, a.RunningAttempt)
		return err
	}
	err := attemptio.RetryTransient(a.ctx, read)
	// A service cannot give up, because even a cancelled one has instances to stop.
	for a.Shape.IsService() && batch.CodeOf(err).Retryable() && s.leaseCtx.Err() == nil {
		err = attemptio.RetryTransient(s.leaseCtx, read)
	}
	return loadedJob{
		Attempt: executor.Attempt{
			AttemptID: a.ID(),
			User:      owner.User,
			Project:   owner.Project,
			Admin:     owner.Admin,
			Spec:      runnable.Spec,
			Granted:   runnable.Granted,
		},
		parents: runnable.Parents,
		loadErr: err,
	}
}

// ownerCacheTTL is how long a job may still start with the rights of a user who has just lost them.
const ownerCacheTTL = time.Second

// ownerCache remembers whom batches run as, which spares each job of a busy batch a query before it
// starts. The zero value is ready to use.
type ownerCache struct {
	mu        sync.Mutex
	clearedAt time.Time
	byBatch   map[int64]db.JobOwner
}

func (c *ownerCache) get(ctx context.Context, database *db.DB, a db.RunningAttempt) (db.JobOwner, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.clearedAt) > ownerCacheTTL {
		c.clearedAt = time.Now()
		c.byBatch = map[int64]db.JobOwner{}
	}
	if owner, ok := c.byBatch[a.BatchID]; ok {
		return owner, nil
	}
	owner, err := database.JobOwner(ctx, a)
	if err != nil {
		return db.JobOwner{}, err
	}
	c.byBatch[a.BatchID] = owner
	return owner, nil
}
