package driver

import (
	"maps"
	"slices"
	"time"

	"example.com/sheaf/batch/rules/schedule"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/db"
)

// breakDeadlocks fails the services of one batch, if it has been idle for DeadlockAfter and services
// are what keeps its jobs from starting.
func (s *leaderSession) breakDeadlocks() error {
	s.noteIdleBatches()
	for _, batchID := range slices.Sorted(maps.Keys(s.idleSince)) {
		if time.Since(s.idleSince[batchID]) < s.config.DeadlockAfter || !s.mayStartJobs() {
			continue
		}
		var why string
		err := s.db.InRound(s.leaseCtx, s.epoch, func(tx *db.Round) (err error) {
			why, err = s.whyDeadlocked(tx, batchID)
			return err
		})
		s.idleSince[batchID] = time.Now()
		if err != nil {
			return err
		}
		if why == "" {
			continue
		}
		for _, service := range s.services[batchID] {
			service.supervisor.FailForDeadlock(why)
		}
		// Now that one batch has given way, the others get a whole new wait.
		clear(s.idleSince)
		return nil
	}
	return nil
}

// noteIdleBatches brings idleSince up to date.
func (s *leaderSession) noteIdleBatches() {
	isNotReady := func(service *attempt) bool { return !service.supervisor.IsReady() }
	for batchID, services := range s.services {
		runsOtherJobs := len(s.running[batchID]) > len(services)
		_, wasIdle := s.idleSince[batchID]
		if runsOtherJobs || slices.ContainsFunc(services, isNotReady) {
			delete(s.idleSince, batchID)
		} else if !wasIdle {
			s.idleSince[batchID] = time.Now()
		}
	}
}

// whyDeadlocked returns "" unless this idle batch is the one that must give way.
func (s *leaderSession) whyDeadlocked(tx *db.Round, batchID int64) (string, error) {
	own, atMaxRunning, err := s.readIdleBatch(tx, batchID)
	if err != nil {
		return "", err
	}
	if atMaxRunning {
		return "the batch is deadlocked on its services: they fill its max_running, so no other job can start", nil
	}
	if len(own.Waiting) == 0 {
		return "", nil
	}
	idle := []schedule.IdleBatch{own}
	for otherID := range s.idleSince {
		if otherID == batchID {
			continue
		}
		other, _, err := s.readIdleBatch(tx, otherID)
		if err != nil {
			return "", err
		}
		idle = append(idle, other)
	}
	if s.scheduler.DeadlockVictim(idle) != batchID {
		return "", nil
	}
	return "the batch is deadlocked on services: they leave no room for any of its waiting jobs, of which one needs " +
		sizing.DescribeNeeds(s.machine.Limit(own.Waiting[0])), nil
}

// readIdleBatch leaves Waiting empty for a batch at its max_running, which fails whatever the others do.
func (s *leaderSession) readIdleBatch(tx *db.Round, id int64) (idle schedule.IdleBatch, atMaxRunning bool, err error) {
	idle.ID = id
	for _, service := range s.services[id] {
		idle.ProjectID = service.ProjectID
		idle.Services = append(idle.Services, service.counted)
	}
	atMaxRunning, err = tx.AtMaxRunning(id)
	if err != nil || atMaxRunning {
		return idle, atMaxRunning, err
	}
	idle.Waiting, err = schedule.WaitingShapes(id, tx.Peek)
	return idle, false, err
}
