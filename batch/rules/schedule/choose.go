package schedule

import (
	"cmp"
	"maps"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// The next job is chosen like this, one job at a time, until nothing more fits.
//
//  1. The user is the one whose running jobs take the fewest cores. Between equals, it is the one
//     whose job has been passed, and then the one who has waited longest for a start (compareUsers).
//  2. The batch is that user's with the highest priority, and between equals the oldest (compareBatches).
//  3. The job is that batch's Ready job with the highest priority, and between equals the lowest id.
//     A database query supplies this order (PeekFunc). The query also applies max_running and
//     cancels, so the scheduler never sees a job that those hold back.
//  4. The job starts if it fits: the machine has the cores, memory and GPUs free, and its pool and
//     its project have cores left under their limits (usage.fit).
//  5. If it does not fit, it becomes a waiter. It holds back the later jobs of this pass that would take
//     what it waits for, because small jobs could otherwise keep a large one out for ever. That is the
//     project's part of the pool, the whole pool, the GPUs or the whole machine (waiters.go).
//
// There are three exceptions to the last step. Other users' preemptible jobs may pass a waiter, at the
// risk of being stopped for it (backfill.go). A project with unused reserved cores may take them. And a
// job that cannot fit until a service ends is no waiter, since the service may be waiting for the jobs
// behind it.

// compareUsers puts first the user who gets the next job.
func compareUsers(a, b *contender) int {
	return cmp.Or(
		cmp.Compare(a.mcpu, b.mcpu),
		cmp.Compare(b.seniority, a.seniority),
		cmp.Compare(a.lastTurn, b.lastTurn),
		cmp.Compare(a.batches[0].ID, b.batches[0].ID),
	)
}

// compareBatches puts first the one of a user's batches that gets the next job.
func compareBatches(a, b Batch) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.ID, b.ID))
}

// PeekFunc returns up to limit jobs that a batch could start, in the order in which they should.
// It keeps to the batch's max_running, and leaves out the jobs that a cancel keeps from starting.
type PeekFunc func(batchID int64, limit int, skip Skip) ([]Candidate, error)

// Candidate is a job that could start.
type Candidate struct {
	JobID   int64
	ShapeID ShapeID
	Shape   batch.Shape
	// Attempt is the number of the attempt that it would begin.
	Attempt int
	// WasStopped is true if it has been stopped for a job that it passed, since it was submitted or rerun.
	WasStopped bool
}

// ShapeID is how the database knows a job's shape. Jobs with the same ShapeID have the same shape, and a shape
// seldom has more than one. The scheduler only compares them.
type ShapeID struct {
	// Shared is the id of the part that jobs share, and Size is what the job's own row adds to that.
	Shared int64
	Size   string
}

// Skip is the jobs that a PeekFunc must leave out.
type Skip struct {
	// Chosen is the ids of the jobs that are about to start. They count against max_running.
	Chosen   []int64
	Pools    []string
	ShapeIDs []ShapeID
}

// A round of the driver holds the locks of all the batches that it looks at, so a pass is kept short.
const (
	// MaxJobsPerPass is how many jobs one call of Choose picks at most.
	MaxJobsPerPass    = 2000
	maxBatchesPerPass = 100
	maxShapesSkipped  = 1000
)

// Choice is the result of a scheduling pass.
type Choice struct {
	Starts []Start
	Backfill
	// CutShort is true if another pass could start more.
	CutShort bool

	// drained is the batches that have nothing more to start until something changes.
	drained []int64
	// blocked is the batches whose remaining jobs were all passed over.
	blocked map[int64]obstacles
	// turns lists the users in the order in which they got a job.
	turns   []int64
	waiters []waiter
}

// Start is the jobs of one batch that should start.
type Start struct {
	BatchID int64
	JobIDs  []int64
}

// Choose makes a scheduling pass, and returns the jobs that should start. It changes nothing, so it
// may be called again if its transaction fails. Once the jobs have been started, call RecordChoice.
func (s *Scheduler) Choose(peek PeekFunc) (Choice, error) {
	p := &pass{
		scheduler:      s,
		peek:           peek,
		usage:          s.usage.clone(),
		earlierWaiters: slices.Clone(s.waiters),
		choice:         Choice{blocked: map[int64]obstacles{}},
	}
	p.choice.Passed = map[lifecycle.AttemptID][]lifecycle.AttemptID{}
	p.choice.Stops = map[lifecycle.AttemptID][]lifecycle.AttemptID{}
	contenders := s.contenders()
	for len(contenders) > 0 && p.mayStartMore() {
		if p.isLongEnough() {
			p.choice.CutShort = true
			break
		}
		next := slices.MinFunc(contenders, compareUsers)
		if err := p.readCandidates(next); err != nil {
			return Choice{}, err
		}
		if len(next.candidates) > 0 {
			p.consider(next)
			continue
		}
		p.leaveBatch(next)
		if len(next.batches) == 0 {
			contenders = slices.DeleteFunc(contenders, func(other *contender) bool { return other == next })
		}
	}
	for _, unfinished := range contenders {
		p.recordStarts(unfinished)
	}
	p.choice.waiters = p.waiters
	return p.choice, nil
}

// RecordChoice takes note of a choice that has been carried out. The caller counts each job in with
// AddRunning and NoteStart.
func (s *Scheduler) RecordChoice(choice Choice) {
	lastTurn := s.turn
	for _, userID := range choice.turns {
		s.turn++
		s.user(userID).lastTurn = s.turn
	}
	s.rememberWaiters(choice.waiters, lastTurn)
	for _, batchID := range choice.drained {
		s.Dequeue(batchID)
	}
	for _, start := range choice.Starts {
		delete(s.blocked, start.BatchID) // A job that was passed over before may be among those that started.
	}
	maps.Copy(s.blocked, choice.blocked)
}

// pass is the state of one call of Choose.
type pass struct {
	scheduler *Scheduler
	peek      PeekFunc
	choice    Choice
	// usage includes the jobs that have been chosen so far.
	usage usage

	// waiters is in the order in which the pass came to them.
	waiters []waiter
	// earlierWaiters were first in line in earlier passes, and their users have had no turn since.
	earlierWaiters []waiter
	// newlyBlocked counts the blocked batches that were not so before this pass.
	newlyBlocked int
}

// contender is a copy of a user who has batches in the queue, and the pass's place in the first of them.
type contender struct {
	user
	cursor
	// seniority is 0 unless a running job has passed one of the user's. It is higher for one that has waited longer.
	seniority int
}

func (s *Scheduler) contenders() []*contender {
	seniorities := s.seniorities()
	var contenders []*contender
	for _, u := range s.users {
		if len(u.batches) > 0 {
			contenders = append(contenders, &contender{user: *u, seniority: seniorities[u.id]})
		}
	}
	return contenders
}

// mayStartMore is true even of a full machine while jobs on it can be stopped for one that they passed.
func (p *pass) mayStartMore() bool {
	return p.usage.total.Mcpu < p.usage.capacity.Mcpu || len(p.scheduler.passers) > 0
}

func (p *pass) isLongEnough() bool {
	return len(p.choice.turns) == MaxJobsPerPass || len(p.choice.drained)+p.newlyBlocked == maxBatchesPerPass
}

// queued describes a candidate of the user's first batch.
func (c *contender) queued(job Candidate) queuedJob {
	current := c.batches[0]
	return queuedJob{
		id:     lifecycle.AttemptID{BatchID: current.ID, JobID: job.JobID, Number: job.Attempt},
		userID: c.id,
		scope:  Scope{job.Shape.Pool, current.ProjectID},
		shape:  job.Shape,
	}
}

// consider chooses the user's next candidate, or passes over it.
func (p *pass) consider(c *contender) {
	job := c.candidates[0]
	c.candidates = c.candidates[1:]
	v := p.judge(c.queued(job))
	if v.waitsFor == fits {
		p.take(c, job, v)
	} else {
		p.passOver(c, job, v)
	}
}

// take chooses a job, which moves its user back in the line. The jobs that it stops stay counted until they end.
func (p *pass) take(c *contender, job Candidate, v verdict) {
	p.noteBackfill(c.queued(job), job.WasStopped, v)
	p.earlierWaiters = slices.DeleteFunc(p.earlierWaiters, func(w waiter) bool { return w.userID == c.id })
	p.usage.add(c.batches[0].ProjectID, job.Shape)
	p.choice.turns = append(p.choice.turns, c.id)
	c.chosen = append(c.chosen, job.JobID)
	c.mcpu += p.usage.need(job.Shape).Mcpu
	c.lastTurn = p.scheduler.turn + int64(len(p.choice.turns))
	// Under max_running, this job may have taken the place of one that was passed over for its pool.
	c.mayBeStale = len(c.passedOver) > len(c.skippedShapes)
}
