package driver

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/db"
)

// tendServices gives growing services their room, and ends deadlocks.
func (t *term) tendServices() error {
	for batchID, services := range t.services {
		for _, a := range services {
			t.resize(a)
		}
		busy := len(t.live[batchID]) > len(services) || slices.ContainsFunc(services, func(a *attempt) bool { return !a.supervisor.isUp() })
		if _, timing := t.idleSince[batchID]; busy {
			delete(t.idleSince, batchID)
		} else if !timing {
			t.idleSince[batchID] = time.Now()
		}
	}
	// Once a batch has given way, the others get a whole new wait.
	for _, batchID := range slices.Sorted(maps.Keys(t.idleSince)) {
		if time.Since(t.idleSince[batchID]) < t.config.DeadlockAfter || !t.mayStart() {
			continue
		}
		why, err := t.whyDeadlocked(batchID)
		t.idleSince[batchID] = time.Now()
		if err != nil {
			return err
		}
		if why != "" {
			for _, a := range t.services[batchID] {
				a.supervisor.deadlock.Store(&why)
			}
			clear(t.idleSince)
			return nil
		}
	}
	return nil
}

// resize counts in what a service now wants, which keeps that room for it as other jobs end.
func (t *term) resize(a *attempt) {
	s := t.scheduler
	if wants := a.supervisor.wants.Load(); wants != nil && *wants != a.holds {
		s.occupy(a.UserID, a.ProjectID, a.holds, -1)
		mayGrow := t.machine.LacksGPUs(wants.GPUs()) == "" && s.fitsBesideServices(&s.bounds, a.ProjectID, *wants)
		if mayGrow || roomOf(a.holds).holds(roomOf(*wants)) {
			a.holds, t.due = *wants, true
		}
		s.occupy(a.UserID, a.ProjectID, a.holds, 1)
	}
	if holds := roomOf(a.holds); a.supervisor.granted.Load().holds(holds) || !s.overdrawn(&s.bounds, a.ProjectID, a.holds) {
		a.supervisor.granted.Store(&holds)
	}
}

// idleBatch is a batch that runs nothing but ready services.
type idleBatch struct {
	id, projectID int64
	// services is what they hold, and waiting has each shape of its Ready jobs.
	services, waiting []batch.Shape
	// atMaxRunning leaves waiting empty: the batch fails by itself, whatever the others do.
	atMaxRunning bool
}

// whyDeadlocked returns "" unless this idle batch is the one that must give way.
func (t *term) whyDeadlocked(batchID int64) (why string, err error) {
	err = t.db.Dispatch(t.held, t.epoch, func(r *db.Round) error {
		why = ""
		own, err := t.readIdle(r, batchID)
		if own.atMaxRunning {
			why = "the batch is deadlocked on its services: they fill its max_running, so no other job can start"
		}
		if err != nil || own.atMaxRunning || len(own.waiting) == 0 {
			return err
		}
		all := []idleBatch{own}
		for id := range t.idleSince {
			if id != batchID {
				other, err := t.readIdle(r, id)
				if err != nil {
					return err
				}
				all = append(all, other)
			}
		}
		if victim(&t.scheduler.bounds, all) == batchID {
			why = "the batch is deadlocked on services: they leave no room for any of its waiting jobs, of which one needs " +
				sizing.DescribeNeeds(t.machine.Limit(own.waiting[0]))
		}
		return nil
	})
	return why, err
}

func (t *term) readIdle(r *db.Round, batchID int64) (b idleBatch, err error) {
	b.id = batchID
	for _, a := range t.services[batchID] {
		b.projectID, b.services = a.ProjectID, append(b.services, a.holds)
	}
	b.atMaxRunning, err = r.AtMaxRunning(batchID)
	if b.atMaxRunning || err != nil {
		return b, err
	}
	for skip := (db.Skip{}); len(b.waiting) < mostShapesSkipped; {
		head, err := r.Peek(batchID, 1, skip)
		if err != nil || len(head) == 0 {
			return b, err
		}
		b.waiting, skip.ShapeIDs = append(b.waiting, head[0].Shape), append(skip.ShapeIDs, head[0].ShapeID)
	}
	return b, nil
}

// victim returns the batch to fail, or 0: the youngest that blocks itself, since it must fail
// anyway, else the youngest whose going frees another, else the youngest.
func victim(b *bounds, idle []idleBatch) int64 {
	stuck := stuckAmong(b, idle)
	if len(stuck) == 0 {
		return 0
	}
	slices.SortFunc(stuck, func(x, y idleBatch) int { return cmp.Compare(y.id, x.id) })
	at := slices.IndexFunc(stuck, func(i idleBatch) bool { return i.blockedBy(b, heldBy(b, i)) })
	for i := 0; at < 0 && i < len(stuck); i++ {
		if others := slices.Concat(stuck[:i], stuck[i+1:]); len(stuckAmong(b, others)) < len(others) {
			at = i
		}
	}
	return stuck[max(at, 0)].id
}

// stuckAmong returns the batches for whose jobs the services of stuck batches leave no room. Those
// of a batch that can go on are only something to wait for.
func stuckAmong(b *bounds, idle []idleBatch) []idleBatch {
	stuck := slices.Clone(idle)
	for before := -1; len(stuck) != before; {
		held := heldBy(b, stuck...)
		before = len(stuck)
		stuck = slices.DeleteFunc(stuck, func(i idleBatch) bool { return !i.blockedBy(b, held) })
	}
	return stuck
}

func heldBy(b *bounds, batches ...idleBatch) *ledger {
	var held ledger
	for _, i := range batches {
		for _, shape := range i.services {
			held.enter(b, i.projectID, shape, 1)
		}
	}
	return &held
}

func (i idleBatch) blockedBy(b *bounds, held *ledger) bool {
	return len(i.waiting) > 0 && !slices.ContainsFunc(i.waiting, func(shape batch.Shape) bool { return held.fitsBesideServices(b, i.projectID, shape) })
}
