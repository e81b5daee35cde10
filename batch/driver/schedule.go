package driver

import (
	"cmp"
	"slices"

	"example.com/sheaf/batch"
)

// room is an amount of an executor's capacity.
type room struct{ mcpu, memory int64 }

func (r room) plus(o room) room  { return room{r.mcpu + o.mcpu, r.memory + o.memory} }
func (r room) minus(o room) room { return room{r.mcpu - o.mcpu, r.memory - o.memory} }
func (r room) holds(o room) bool { return o.mcpu <= r.mcpu && o.memory <= r.memory }

// queued is a batch that may have a job to start.
type queued struct {
	batchID, userID int64
	priority        int
}

func compareQueued(a, b queued) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.batchID, b.batchID))
}

// scheduler decides which jobs start. It does no I/O.
type scheduler struct {
	capacity, used room
	// leastMcpu is what the smallest job counts as.
	leastMcpu int64
	users     map[int64]*user
	batches   map[int64]queued
	turn      int64
}

type user struct {
	id int64
	// batches is in the order of compareQueued.
	batches  []queued
	mcpu     int64
	lastTurn int64
}

func newScheduler(capacity room) *scheduler {
	return &scheduler{capacity: capacity, users: map[int64]*user{}, batches: map[int64]queued{}}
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
}

// need is what a job takes. One that asks for more than there is takes all, and so runs alone.
func (s *scheduler) need(shape batch.Shape) room {
	if need := (room{max(shape.CoresMcpu, s.leastMcpu), shape.MemoryBytes}); s.capacity.holds(need) {
		return need
	}
	return s.capacity
}

func (s *scheduler) occupy(userID int64, shape batch.Shape) {
	s.used = s.used.plus(s.need(shape))
	s.user(userID).mcpu += s.need(shape).mcpu
}

func (s *scheduler) vacate(userID int64, shape batch.Shape) {
	s.used = s.used.minus(s.need(shape))
	s.user(userID).mcpu -= s.need(shape).mcpu
}

// hasWork reports whether choose could start anything.
func (s *scheduler) hasWork() bool {
	return len(s.batches) > 0 && s.used.mcpu < s.capacity.mcpu && s.used.memory < s.capacity.memory
}

// One round holds the locks of all the batches that it looks at, so it is kept short.
const (
	mostJobsPerRound    = 2000
	mostBatchesPerRound = 100
)

// choice is what one round should start.
type choice struct {
	// starts has, for each batch, how many to take from the head of its queue.
	starts []start
	// drained are the batches that have nothing more to start until something changes.
	drained []int64
	// turns lists the users in the order in which they got a job.
	turns []int64
	// cutShort is true if a next round could start more.
	cutShort bool
}

type start struct {
	batchID int64
	n       int
}

// peekFunc returns the shapes of up to limit jobs that a batch could start, best first.
type peekFunc func(batchID int64, limit int) ([]batch.Shape, error)

// contender is a user's place in one round.
type contender struct {
	user
	head         []batch.Shape
	asked, taken int
}

// choose hands out jobs one by one: to the user with the fewest cores, and between equals to the
// one who has waited longest. It stops at the first job that does not fit. Passing over it would
// fill the room that it is waiting for, and small jobs could then keep it out for ever.
// It changes nothing; settle does, once the choice has been committed.
func (s *scheduler) choose(peek peekFunc) (c choice, err error) {
	var contenders []*contender
	for _, u := range s.users {
		if len(u.batches) > 0 {
			contenders = append(contenders, &contender{user: *u})
		}
	}
	note := func(u *contender) {
		if u.taken > 0 {
			c.starts = append(c.starts, start{u.batches[0].batchID, u.taken})
		}
	}
	for free := s.capacity.minus(s.used); len(contenders) > 0 && free.mcpu > 0; {
		if c.cutShort = len(c.turns) == mostJobsPerRound || len(c.drained) == mostBatchesPerRound; c.cutShort {
			break
		}
		u := slices.MinFunc(contenders, func(a, b *contender) int {
			return cmp.Or(cmp.Compare(a.mcpu, b.mcpu), cmp.Compare(a.lastTurn, b.lastTurn), cmp.Compare(a.batches[0].batchID, b.batches[0].batchID))
		})
		if u.taken == u.asked {
			// Guess at a core a job, and look further if they are smaller.
			u.asked = max(4*u.asked, int(min((free.mcpu+999)/1000, mostJobsPerRound)))
			if u.head, err = peek(u.batches[0].batchID, u.asked); err != nil {
				return c, err
			}
		}
		if u.taken == len(u.head) {
			note(u)
			c.drained = append(c.drained, u.batches[0].batchID)
			if u.batches, u.asked, u.taken = u.batches[1:], 0, 0; len(u.batches) == 0 {
				contenders = slices.DeleteFunc(contenders, func(other *contender) bool { return other == u })
			}
			continue
		}
		need := s.need(u.head[u.taken])
		if !free.holds(need) {
			break
		}
		free, c.turns = free.minus(need), append(c.turns, u.id)
		u.taken, u.mcpu, u.lastTurn = u.taken+1, u.mcpu+need.mcpu, s.turn+int64(len(c.turns))
	}
	for _, u := range contenders {
		note(u)
	}
	return c, nil
}

func (s *scheduler) settle(c choice) {
	for _, userID := range c.turns {
		s.turn++
		s.user(userID).lastTurn = s.turn
	}
	for _, batchID := range c.drained {
		s.dequeue(batchID)
	}
}
