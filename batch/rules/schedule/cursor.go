package schedule

import (
	"maps"
	"slices"
)

// cursor is how far a pass has got in one batch.
type cursor struct {
	// candidates is the jobs that have been read and not yet considered.
	candidates []Candidate
	// peekLimit is how many jobs were last asked for, and 0 before the first read.
	peekLimit int
	// exhausted is true if the batch has no jobs behind the candidates.
	exhausted bool
	chosen    []int64
	// skippedShapes has the shapes that do not fit beside the services, or that wait for GPUs.
	skippedShapes map[ShapeID]bool
	obstacles
}

// obstacles is why a batch's jobs were passed over.
type obstacles struct {
	// passedOver has the batch's waiters and one job of each skipped shape, in order.
	passedOver []passedOver
	// closedPools is the pools in which the user's own waiters hold back the batch's jobs.
	closedPools []string
	// machineClosed is true if they hold back all of the user's jobs.
	machineClosed bool
	// mayBeStale is true if the batch must be read again to know which of its jobs wait.
	mayBeStale bool
}

// passedOver is a job that was left in the queue.
type passedOver struct {
	Candidate
	// closedPools were closed by then, so there may be jobs of theirs before it that were never read.
	closedPools []string
}

// passOver leaves a job in the queue, with those of its batch that must wait for the same reason.
func (p *pass) passOver(c *contender, job Candidate, v verdict) {
	closedPools := p.poolsClosedTo(c)
	isNewWaiter := v.waitsFor != behindServices && p.addWaiter(c.queued(job), v)
	isNewSkip := (v.waitsFor == behindServices || v.waitsFor == gpusInUse) && !c.skippedShapes[job.ShapeID]
	if isNewSkip {
		if c.skippedShapes == nil {
			c.skippedShapes = map[ShapeID]bool{}
		}
		c.skippedShapes[job.ShapeID] = true
	}
	if isNewWaiter || isNewSkip {
		c.passedOver = append(c.passedOver, passedOver{job, closedPools})
	}
	if v.waitsFor == machineFull && p.isMachineClosedTo(c.id) {
		c.machineClosed = true
		c.candidates = nil
	}
	// Under max_running, the job that was passed over took the place of one behind it.
	c.exhausted = false
}

// readCandidates reads more of the user's first batch, if all that was read has been considered. It
// leaves no candidates if the batch has no more to offer.
func (p *pass) readCandidates(c *contender) error {
	if len(c.candidates) > 0 {
		return nil
	}
	if c.peekLimit == 0 {
		p.recallObstacles(c)
	}
	if c.exhausted || c.machineClosed || len(c.skippedShapes) > maxShapesSkipped {
		return nil
	}
	c.closedPools = p.poolsClosedTo(c)
	c.peekLimit = p.nextPeekLimit(c.peekLimit)
	skip := Skip{Chosen: c.chosen, Pools: c.closedPools, ShapeIDs: slices.Collect(maps.Keys(c.skippedShapes))}
	candidates, err := p.peek(c.batches[0].ID, c.peekLimit, skip)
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
	return int(min(max(4*int64(last), freeCores, 1), MaxJobsPerPass))
}

// recallObstacles spares a query for a batch that an earlier pass found blocked, if all that kept
// its jobs from starting still does.
func (p *pass) recallObstacles(c *contender) {
	known, wasBlocked := p.scheduler.blocked[c.batches[0].ID]
	if !wasBlocked || known.mayBeStale {
		return
	}
	waitersBefore := len(p.waiters)
	if p.passOverAgain(c, known) {
		c.exhausted = true
		return
	}
	p.waiters = p.waiters[:waitersBefore]
	c.cursor = cursor{}
}

// passOverAgain judges the jobs that were passed over before. It reports whether they still wait, and still hold
// back all the jobs that were not read.
func (p *pass) passOverAgain(c *contender, known obstacles) bool {
	areStillClosed := func(pools []string) bool {
		c.closedPools = p.poolsClosedTo(c)
		return !slices.ContainsFunc(pools, func(pool string) bool { return !slices.Contains(c.closedPools, pool) })
	}
	for _, job := range known.passedOver {
		v := p.judge(c.queued(job.Candidate))
		if v.waitsFor == fits || !areStillClosed(job.closedPools) {
			return false
		}
		p.passOver(c, job.Candidate, v)
		if c.machineClosed {
			return true
		}
	}
	return !known.machineClosed && areStillClosed(known.closedPools)
}

// leaveBatch moves the user on from a batch that has no more to offer.
func (p *pass) leaveBatch(c *contender) {
	p.recordStarts(c)
	batchID := c.batches[0].ID
	if len(c.closedPools) == 0 && len(c.passedOver) == 0 && !c.machineClosed {
		p.choice.drained = append(p.choice.drained, batchID)
	} else {
		p.choice.blocked[batchID] = c.obstacles
		if _, wasBlocked := p.scheduler.blocked[batchID]; !wasBlocked {
			p.newlyBlocked++
		}
	}
	c.batches = c.batches[1:]
	if c.machineClosed {
		c.batches = nil
	}
	c.cursor = cursor{}
}

func (p *pass) recordStarts(c *contender) {
	if len(c.chosen) > 0 {
		p.choice.Starts = append(p.choice.Starts, Start{c.batches[0].ID, c.chosen})
	}
}
