package driver

import (
	"cmp"
	"maps"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
)

// queued is a batch that may have a job to start.
type queued struct {
	batchID, userID int64
	priority        int
	projectID       int64
}

func compareQueued(a, b queued) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.batchID, b.batchID))
}

// scheduler decides which jobs start. It does no I/O.
type scheduler struct {
	bounds
	ledger
	users   map[int64]*user
	batches map[int64]queued
	// stuck has the batches whose jobs were all passed over, and why, so that they cost no query while that holds.
	stuck map[int64]obstacles
	turn  int64
}

type user struct {
	id int64
	// batches is in the order of compareQueued.
	batches  []queued
	mcpu     int64
	lastTurn int64
}

func newScheduler(capacity room) *scheduler {
	return &scheduler{bounds: bounds{capacity: capacity, quotas: map[tenant]quota{}}, stuck: map[int64]obstacles{}, users: map[int64]*user{}, batches: map[int64]queued{}}
}

// capAttempts lets at most n jobs run at once, unless n is 0. Counting each as an n-th of the cores
// keeps the shares fair under the cap too.
func (s *scheduler) capAttempts(n int64) *scheduler {
	if n > 0 {
		s.leastMcpu = (s.capacity.mcpu + n - 1) / n
	}
	return s
}

func (s *scheduler) user(id int64) *user {
	if s.users[id] == nil {
		s.users[id] = &user{id: id}
	}
	return s.users[id]
}

func (s *scheduler) enqueue(q queued) {
	delete(s.stuck, q.batchID)
	if s.batches[q.batchID] == q {
		return
	}
	s.dequeue(q.batchID)
	u := s.user(q.userID)
	at, _ := slices.BinarySearchFunc(u.batches, q, compareQueued)
	u.batches, s.batches[q.batchID] = slices.Insert(u.batches, at, q), q
}

func (s *scheduler) dequeue(batchID int64) {
	q, ok := s.batches[batchID]
	if !ok {
		return
	}
	u := s.user(q.userID)
	at, _ := slices.BinarySearchFunc(u.batches, q, compareQueued)
	u.batches = slices.Delete(u.batches, at, at+1)
	delete(s.batches, batchID)
	delete(s.stuck, batchID)
}

// occupy counts a running job in, or with n of -1 out.
func (s *scheduler) occupy(userID, projectID int64, shape batch.Shape, n int64) {
	s.enter(&s.bounds, projectID, shape, n)
	s.user(userID).mcpu += n * s.need(shape).mcpu
}

// hasWork reports whether choose could start anything.
func (s *scheduler) hasWork() bool {
	return len(s.batches) > 0 && s.used.mcpu < s.capacity.mcpu && s.used.memory < s.capacity.memory
}

// One round holds the locks of all the batches that it looks at, so it is kept short.
const (
	mostJobsPerRound    = 2000
	mostBatchesPerRound = 100
	mostShapesSkipped   = 1000
)

// choice is what one round should start.
type choice struct {
	starts []start
	// drained are the batches that have nothing more to start until something changes.
	drained []int64
	stuck   map[int64]obstacles
	// turns lists the users in the order in which they got a job.
	turns []int64
	// cutShort is true if a next round could start more.
	cutShort bool
}

type start struct {
	batchID int64
	jobIDs  []int64
}

// obstacles is why a batch's jobs were passed over.
type obstacles struct {
	pools []string
	// shapes has one job of each shape that does not fit beside the services, or that waits for GPUs.
	shapes []db.Candidate
}

// peekFunc returns up to limit jobs that a batch could start, best first.
type peekFunc func(batchID int64, limit int, skip db.Skip) ([]db.Candidate, error)

// contender is a user's place in one round. All but user is about its first batch.
type contender struct {
	user
	visit
}

type visit struct {
	head   []db.Candidate
	asked  int
	chosen []int64
	obstacles
	// seenAll is true if there is nothing behind head.
	seenAll bool
}

// auction is one run of choose.
type auction struct {
	*scheduler
	choice
	ledger ledger
	// closed are the tenants whose next job did not fit.
	closed map[tenant]bool
	// full is true once the machine is closed.
	full bool
	// gpusClosed is true once a job waits for GPUs. Those that are free are then kept for it.
	gpusClosed bool
	newlyStuck int
}

// choose hands out jobs one by one: to the user with the fewest cores, and between equals to the
// one who has waited longest. A job that does not fit closes what it waits for: its project's
// share, its pool, or the machine. Passing over it would fill that room, and small jobs could then
// keep it out for ever. Only a project that room is kept for goes on in a closed pool or machine.
// A job that waits for GPUs closes only those, so jobs that need none go past it.
// It changes nothing; settle does, once the choice has been committed.
func (s *scheduler) choose(peek peekFunc) (choice, error) {
	a := &auction{scheduler: s, ledger: s.clone(), closed: map[tenant]bool{}, choice: choice{stuck: map[int64]obstacles{}}}
	var contenders []*contender
	for _, u := range s.users {
		if len(u.batches) > 0 {
			contenders = append(contenders, &contender{user: *u})
		}
	}
	for len(contenders) > 0 && a.ledger.used.mcpu < s.capacity.mcpu {
		a.cutShort = len(a.turns) == mostJobsPerRound || len(a.drained)+a.newlyStuck == mostBatchesPerRound
		if a.cutShort {
			break
		}
		u := slices.MinFunc(contenders, func(a, b *contender) int {
			return cmp.Or(cmp.Compare(a.mcpu, b.mcpu), cmp.Compare(a.lastTurn, b.lastTurn), cmp.Compare(a.batches[0].batchID, b.batches[0].batchID))
		})
		if len(u.head) == 0 {
			if err := a.lookFurther(u, peek); err != nil {
				return choice{}, err
			}
		}
		if len(u.head) == 0 {
			a.leaveBatch(u)
			if len(u.batches) == 0 {
				contenders = slices.DeleteFunc(contenders, func(other *contender) bool { return other == u })
			}
		} else if !a.offer(u) {
			break
		}
	}
	for _, u := range contenders {
		a.noteChosen(u)
	}
	return a.choice, nil
}

func (a *auction) isClosed(pool string, projectID int64) bool {
	who := tenant{pool, projectID}
	return a.closed[who] || (a.full || a.closed[tenant{pool, wholePool}]) && !a.ledger.isShort(&a.bounds, who)
}

// anyGoesOn reports whether a project could start a job on the closed machine.
func (a *auction) anyGoesOn() bool {
	for who := range a.kept {
		if !a.isClosed(who.pool, who.project) {
			return true
		}
	}
	return false
}

// lacksGPUs reports whether the GPUs that a job needs are in use, or are kept for a job before it.
func (a *auction) lacksGPUs(shape batch.Shape) bool {
	gpus := a.need(shape).gpus
	return gpus > 0 && (a.gpusClosed || gpus > a.ledger.freeGPUs(&a.bounds))
}

// recheck reports whether all that kept a batch's jobs from starting still does, and if so, whether
// any of them waits for GPUs.
func (a *auction) recheck(o obstacles, projectID int64) (holds, waitsForGPUs bool) {
	if slices.ContainsFunc(o.pools, func(pool string) bool { return !a.isClosed(pool, projectID) }) {
		return false, false
	}
	for _, job := range o.shapes {
		if !a.ledger.fitsBesideServices(&a.bounds, projectID, job.Shape) {
			continue
		}
		if !a.lacksGPUs(job.Shape) {
			return false, false
		}
		waitsForGPUs = true
	}
	return true, waitsForGPUs
}

// lookFurther leaves the head empty if the batch has no more to offer.
func (a *auction) lookFurther(u *contender, peek peekFunc) (err error) {
	q := u.batches[0]
	if known, ok := a.scheduler.stuck[q.batchID]; ok && u.asked == 0 {
		if holds, waitsForGPUs := a.recheck(known, q.projectID); holds {
			u.obstacles, u.seenAll = known, true
			a.gpusClosed = a.gpusClosed || waitsForGPUs
		}
	}
	if u.seenAll || len(u.shapes) > mostShapesSkipped {
		return nil
	}
	for who := range a.closed {
		if a.isClosed(who.pool, q.projectID) && !slices.Contains(u.pools, who.pool) {
			u.pools = append(u.pools, who.pool)
		}
	}
	skip := db.Skip{Chosen: u.chosen, Pools: u.pools}
	for _, job := range u.shapes {
		skip.ShapeIDs = append(skip.ShapeIDs, job.ShapeID)
	}
	// Guess at a core a job, and look further if they are smaller.
	free := a.capacity.mcpu - a.ledger.used.mcpu
	if len(a.quotas) > 0 {
		free = min(free, 16_000)
	}
	u.asked = min(max(4*u.asked, int(min((free+999)/1000, mostJobsPerRound))), mostJobsPerRound)
	u.head, err = peek(q.batchID, u.asked, skip)
	u.seenAll = len(u.head) < u.asked
	return err
}

// offer takes the job at the user's head or passes over it. It returns false if the machine is full.
func (a *auction) offer(u *contender) bool {
	job, projectID := u.head[0], u.batches[0].projectID
	u.head = u.head[1:]
	who := tenant{job.Shape.Pool, projectID}
	switch verdict := a.ledger.judge(&a.bounds, projectID, job.Shape); {
	case verdict == behindServices:
		u.skipShape(job)
	case a.isClosed(who.pool, projectID), verdict == shareUsed:
		a.closed[who] = true
	case a.lacksGPUs(job.Shape):
		a.gpusClosed = true
		u.skipShape(job)
	case verdict == poolFull:
		a.closed[who], a.closed[tenant{who.pool, wholePool}] = true, true
	case verdict == machineFull:
		a.closed[who], a.full = true, true
		if !a.anyGoesOn() {
			return false
		}
	default:
		a.ledger.enter(&a.bounds, projectID, job.Shape, 1)
		a.turns, u.chosen = append(a.turns, u.id), append(u.chosen, job.JobID)
		u.mcpu, u.lastTurn = u.mcpu+a.need(job.Shape).mcpu, a.turn+int64(len(a.turns))
		return true
	}
	u.seenAll = false // under max_running, the job took the place of one behind it
	return true
}

// skipShape passes over all of the batch's jobs that have the same shape as this one.
func (v *visit) skipShape(job db.Candidate) {
	if !slices.ContainsFunc(v.shapes, func(other db.Candidate) bool { return other.ShapeID == job.ShapeID }) {
		v.shapes = append(v.shapes, job)
	}
}

func (a *auction) noteChosen(u *contender) {
	if len(u.chosen) > 0 {
		a.starts = append(a.starts, start{u.batches[0].batchID, u.chosen})
	}
}

func (a *auction) leaveBatch(u *contender) {
	a.noteChosen(u)
	if id := u.batches[0].batchID; len(u.pools)+len(u.shapes) == 0 {
		a.drained = append(a.drained, id)
	} else if a.choice.stuck[id] = u.obstacles; !a.wasStuck(id) {
		a.newlyStuck++
	}
	u.batches, u.visit = u.batches[1:], visit{}
}

func (s *scheduler) wasStuck(batchID int64) bool {
	_, ok := s.stuck[batchID]
	return ok
}

func (s *scheduler) settle(c choice) {
	for _, userID := range c.turns {
		s.turn++
		s.user(userID).lastTurn = s.turn
	}
	for _, batchID := range c.drained {
		s.dequeue(batchID)
	}
	maps.Copy(s.stuck, c.stuck)
}
