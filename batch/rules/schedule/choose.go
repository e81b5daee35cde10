package schedule

import (
	"cmp"
	"maps"
	"slices"

	"example.com/sheaf/batch"
)

// The next job is chosen like this, one job at a time, until nothing more fits.
//
//  1. The user is the one whose running jobs take the fewest cores. Between equals, it is the one
//     who has waited longest for a job to start (compareUsers).
//  2. The batch is that user's with the highest priority, and between equals the oldest (compareBatches).
//  3. The job is that batch's Ready job with the highest priority, and between equals the lowest id.
//     A database query supplies this order (PeekFunc). The query also applies max_running and
//     cancels, so the scheduler never sees a job that those hold back.
//  4. The job starts if it fits: the machine has the cores, memory and GPUs free, and its pool and
//     its project have cores left under their limits (usage.fit).
//  5. If it does not fit, no later job in this pass may take what it waits for, because small jobs
//     could otherwise keep a large one out for ever. That thing is then called closed. It is the
//     project's part of the pool, the whole pool, the GPUs or the whole machine (pass.consider).
//
// There are two exceptions to the last step. A project with unused reserved cores may still start
// jobs in a closed pool or machine. And a job that cannot fit until a service ends closes nothing,
// since the service may be waiting for the jobs behind it.

// compareUsers puts first the user who gets the next job.
func compareUsers(a, b *contender) int {
	return cmp.Or(
		cmp.Compare(a.mcpu, b.mcpu),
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
	JobID int64
	// ShapeID is the same for all jobs of one shape.
	ShapeID int64
	Shape   batch.Shape
}

// Skip is the jobs that a PeekFunc must leave out.
type Skip struct {
	// Chosen is the ids of the jobs that are about to start. They count against max_running.
	Chosen   []int64
	Pools    []string
	ShapeIDs []int64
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
	// CutShort is true if another pass could start more.
	CutShort bool

	// drained is the batches that have nothing more to start until something changes.
	drained []int64
	// blocked is the batches whose remaining jobs were all passed over.
	blocked map[int64]obstacles
	// turns lists the users in the order in which they got a job.
	turns []int64
}

// Start is the jobs of one batch that should start.
type Start struct {
	BatchID int64
	JobIDs  []int64
}

// obstacles is why a batch's jobs were passed over.
type obstacles struct {
	// closedPools is the pools that were closed to the batch's project.
	closedPools []string
	// skipped has one job of each shape that does not fit beside the services, or that waits for GPUs.
	skipped []Candidate
}

// Choose makes a scheduling pass, and returns the jobs that should start. It changes nothing, so it
// may be called again if its transaction fails. Once the jobs have been started, call RecordChoice.
func (s *Scheduler) Choose(peek PeekFunc) (Choice, error) {
	p := &pass{
		scheduler: s,
		peek:      peek,
		usage:     s.usage.clone(),
		closed:    map[Scope]bool{},
		choice:    Choice{blocked: map[int64]obstacles{}},
	}
	contenders := s.contenders()
	for len(contenders) > 0 && p.hasFreeCores() {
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
	return p.choice, nil
}

// RecordChoice takes note of a choice that has been carried out. The caller counts each job in with AddRunning.
func (s *Scheduler) RecordChoice(choice Choice) {
	for _, userID := range choice.turns {
		s.turn++
		s.user(userID).lastTurn = s.turn
	}
	for _, batchID := range choice.drained {
		s.Dequeue(batchID)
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

	// closed has the pools, and the projects in pools, whose next job did not fit.
	closed        map[Scope]bool
	machineClosed bool
	// gpusClosed is true once a job waits for GPUs. Those that are free are then kept for it.
	gpusClosed bool
	// allClosed is true once the machine is closed and no project may still use reserved cores on it.
	allClosed bool
	// newlyBlocked counts the blocked batches that were not so before this pass.
	newlyBlocked int
}

// contender is a copy of a user who has batches in the queue, and the pass's place in the first of them.
type contender struct {
	user
	cursor
}

// cursor is how far a pass has got in one batch.
type cursor struct {
	// candidates is the jobs that have been read and not yet considered.
	candidates []Candidate
	// peekLimit is how many jobs were last asked for, and 0 before the first read.
	peekLimit int
	// exhausted is true if the batch has no jobs behind the candidates.
	exhausted bool
	chosen    []int64
	obstacles
}

func (s *Scheduler) contenders() []*contender {
	var contenders []*contender
	for _, u := range s.users {
		if len(u.batches) > 0 {
			contenders = append(contenders, &contender{user: *u})
		}
	}
	return contenders
}

func (p *pass) hasFreeCores() bool {
	return !p.allClosed && p.usage.total.Mcpu < p.usage.capacity.Mcpu
}

func (p *pass) isLongEnough() bool {
	return len(p.choice.turns) == MaxJobsPerPass || len(p.choice.drained)+p.newlyBlocked == maxBatchesPerPass
}

// consider chooses the user's next candidate, or passes over it and closes what it waits for.
func (p *pass) consider(c *contender) {
	job := c.candidates[0]
	c.candidates = c.candidates[1:]
	scope := Scope{job.Shape.Pool, c.batches[0].ProjectID}
	fit := p.usage.fit(scope.projectID, job.Shape)
	switch {
	case fit == behindServices:
		c.skipShape(job)
	case fit == allocationUsed, p.isClosed(scope):
		p.closed[scope] = true
	case p.lacksGPUs(job.Shape):
		p.gpusClosed = true
		c.skipShape(job)
	case fit == poolFull:
		p.closed[scope] = true
		p.closed[wholePool(scope.pool)] = true
	case fit == machineFull:
		p.closed[scope] = true
		p.machineClosed = true
		p.allClosed = !p.anyReservedCoresUsable()
	default:
		p.take(c, job)
		return
	}
	// Under max_running, the job that was passed over took the place of one behind it.
	c.exhausted = false
}

// take chooses a job, which moves its user back in the line.
func (p *pass) take(c *contender, job Candidate) {
	p.usage.add(c.batches[0].ProjectID, job.Shape)
	p.choice.turns = append(p.choice.turns, c.id)
	c.chosen = append(c.chosen, job.JobID)
	c.mcpu += p.usage.need(job.Shape).Mcpu
	c.lastTurn = p.scheduler.turn + int64(len(p.choice.turns))
}

// skipShape passes over all of the batch's jobs that have the same shape as this one.
func (c *cursor) skipShape(job Candidate) {
	if !slices.ContainsFunc(c.skipped, func(other Candidate) bool { return other.ShapeID == job.ShapeID }) {
		c.skipped = append(c.skipped, job)
	}
}

// isClosed reports whether a project can start no more jobs in a pool during this pass. If only the
// whole pool or the machine is closed, it may still take its reserved cores.
func (p *pass) isClosed(scope Scope) bool {
	if p.closed[scope] {
		return true
	}
	closedToAll := p.machineClosed || p.closed[wholePool(scope.pool)]
	return closedToAll && !p.usage.hasUnusedReservedCores(scope)
}

// anyReservedCoresUsable reports whether some project's reserved cores still let it start a job on
// the closed machine.
func (p *pass) anyReservedCoresUsable() bool {
	for scope := range p.usage.reservedRoom {
		if !p.isClosed(scope) {
			return true
		}
	}
	return false
}

// lacksGPUs reports whether the GPUs that a job needs are in use, or are kept for a job before it.
func (p *pass) lacksGPUs(shape batch.Shape) bool {
	gpus := p.usage.need(shape).GPUs
	return gpus > 0 && (p.gpusClosed || gpus > p.usage.freeGPUs())
}

// readCandidates reads more of the user's first batch, if all that was read has been considered. It
// leaves no candidates if the batch has no more to offer.
func (p *pass) readCandidates(c *contender) error {
	if len(c.candidates) > 0 {
		return nil
	}
	current := c.batches[0]
	if c.peekLimit == 0 {
		p.recallObstacles(c)
	}
	if c.exhausted || len(c.skipped) > maxShapesSkipped {
		return nil
	}
	for closed := range p.closed {
		if p.isClosed(Scope{closed.pool, current.ProjectID}) && !slices.Contains(c.closedPools, closed.pool) {
			c.closedPools = append(c.closedPools, closed.pool)
		}
	}
	skip := Skip{Chosen: c.chosen, Pools: c.closedPools}
	for _, job := range c.skipped {
		skip.ShapeIDs = append(skip.ShapeIDs, job.ShapeID)
	}
	c.peekLimit = p.nextPeekLimit(c.peekLimit)
	candidates, err := p.peek(current.ID, c.peekLimit, skip)
	if err != nil {
		return err
	}
	c.candidates = candidates
	c.exhausted = len(candidates) < c.peekLimit
	return nil
}

// nextPeekLimit guesses that each job takes one core. If they prove smaller, each further read is
// four times as long as the last.
func (p *pass) nextPeekLimit(last int) int {
	freeMcpu := p.usage.capacity.Mcpu - p.usage.total.Mcpu
	if len(p.usage.coreLimits) > 0 {
		// A core limit will probably stop the batch long before the capacity does.
		freeMcpu = min(freeMcpu, 16_000)
	}
	freeCores := (freeMcpu + 999) / 1000
	return int(min(max(4*int64(last), freeCores), MaxJobsPerPass))
}

// recallObstacles spares a query for a batch that an earlier pass found blocked, if all that kept
// its jobs from starting still does.
func (p *pass) recallObstacles(c *contender) {
	current := c.batches[0]
	known, wasBlocked := p.scheduler.blocked[current.ID]
	if !wasBlocked {
		return
	}
	for _, pool := range known.closedPools {
		if !p.isClosed(Scope{pool, current.ProjectID}) {
			return
		}
	}
	waitsForGPUs := false
	for _, job := range known.skipped {
		if !p.usage.fitsBesideServices(current.ProjectID, job.Shape) {
			continue
		}
		if !p.lacksGPUs(job.Shape) {
			return
		}
		waitsForGPUs = true
	}
	c.obstacles = known
	c.exhausted = true
	p.gpusClosed = p.gpusClosed || waitsForGPUs
}

// leaveBatch moves the user on from a batch that has no more to offer.
func (p *pass) leaveBatch(c *contender) {
	p.recordStarts(c)
	batchID := c.batches[0].ID
	if len(c.closedPools) == 0 && len(c.skipped) == 0 {
		p.choice.drained = append(p.choice.drained, batchID)
	} else {
		p.choice.blocked[batchID] = c.obstacles
		if _, wasBlocked := p.scheduler.blocked[batchID]; !wasBlocked {
			p.newlyBlocked++
		}
	}
	c.batches = c.batches[1:]
	c.cursor = cursor{}
}

func (p *pass) recordStarts(c *contender) {
	if len(c.chosen) > 0 {
		p.choice.Starts = append(p.choice.Starts, Start{c.batches[0].ID, c.chosen})
	}
}
