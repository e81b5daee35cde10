package driver

import (
	"maps"
	"slices"
	"time"

	"example.com/sheaf/batch"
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
	// The youngest batch gives way first, and the others then get a whole new wait.
	for _, batchID := range slices.Backward(slices.Sorted(maps.Keys(t.idleSince))) {
		if time.Since(t.idleSince[batchID]) < t.config.DeadlockAfter || !t.mayStart() {
			continue
		}
		why, err := t.whyDeadlocked(batchID)
		if t.idleSince[batchID] = time.Now(); err != nil {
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
		if roomOf(a.holds).holds(roomOf(*wants)) || s.fitsBesideServices(&s.bounds, a.ProjectID, *wants) {
			a.holds, t.due = *wants, true
		}
		s.occupy(a.UserID, a.ProjectID, a.holds, 1)
	}
	if holds := roomOf(a.holds); a.supervisor.granted.Load().holds(holds) || !s.overdrawn(&s.bounds, a.ProjectID, a.holds.Pool) {
		a.supervisor.granted.Store(&holds)
	}
}

// whyDeadlocked is for a batch that runs nothing but services. Its jobs are deadlocked if those
// leave them no room, with the help of services whose own batches are stuck too. A service that
// another batch keeps is only something to wait for.
func (t *term) whyDeadlocked(batchID int64) (why string, err error) {
	var stuck ledger
	for other := range t.idleSince {
		for _, a := range t.services[other] {
			if other == batchID || !a.supervisor.kept.Load() {
				stuck.enter(&t.scheduler.bounds, a.ProjectID, a.holds, 1)
			}
		}
	}
	projectID := t.services[batchID][0].ProjectID
	err = t.db.Dispatch(t.held, t.epoch, func(r *db.Round) error {
		if full, err := r.AtMaxRunning(batchID); full || err != nil {
			why = "the batch is deadlocked on its services: they fill its max_running, so no other job can start"
			return err
		}
		why = ""
		var skip db.Skip
		for len(skip.ShapeIDs) < mostShapesSkipped {
			head, err := r.Peek(batchID, 1, skip)
			if err != nil || len(head) == 0 {
				return err
			}
			if stuck.fitsBesideServices(&t.scheduler.bounds, projectID, head[0].Shape) {
				why = ""
				return nil
			}
			why = "the batch is deadlocked on services: they leave no room for any of its waiting jobs, of which one needs " +
				batch.FormatCores(roomOf(head[0].Shape).mcpu) + " cores and " + batch.FormatBytes(roomOf(head[0].Shape).memory) + " of memory"
			skip.ShapeIDs = append(skip.ShapeIDs, head[0].ShapeID)
		}
		return nil
	})
	return why, err
}
