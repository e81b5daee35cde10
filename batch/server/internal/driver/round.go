package driver

import (
	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/schedule"
	"example.com/sheaf/db"
)

// maxEndingsPerRound keeps a round short, because it holds the locks of all its batches.
const maxEndingsPerRound = 2 * schedule.MaxJobsPerPass

// round is one transaction, in which the driver records the attempts that have ended and starts the jobs that fit.
type round struct {
	session *leaderSession
	// endings is by batch.
	endings map[int64][]db.EndedAttempt
	// billing is true if the round also records what the running attempts have cost.
	billing bool

	// The transaction sets the rest, anew each time that it is tried.
	choice schedule.Choice
	// started has the new attempts of each batch.
	started [][]db.RunningAttempt
	// startsBlocked is true if the session was not allowed to start jobs.
	startsBlocked bool
	// lastBatchID is the batch to blame for an error.
	lastBatchID int64
}

// runRound runs a round and, once it is committed, launches the attempts that it started.
func (s *leaderSession) runRound() error {
	r := &round{session: s, endings: map[int64][]db.EndedAttempt{}, billing: s.billInRound}
	for _, ending := range s.endings {
		if !s.damaged[ending.BatchID] {
			r.endings[ending.BatchID] = append(r.endings[ending.BatchID], ending)
			r.billing = r.billing || ending.Cost > 0
		}
	}
	if err := s.db.Dispatch(s.leaseCtx, s.epoch, r.transact); err != nil {
		if batch.CodeOf(err) == batch.CodeDamaged {
			s.quarantine(r.lastBatchID, err)
		}
		return err
	}
	for _, ending := range s.endings {
		s.releaseAttempt(ending.ID())
	}
	s.endings = nil
	s.billInRound = false
	// A renewal of the lease may already have lifted what blocked the starts, so another round stays due.
	s.roundDue = r.choice.CutShort || r.startsBlocked
	s.scheduler.Commit(r.choice)
	for _, attempts := range r.started {
		s.launch(attempts, false)
	}
	if r.billing {
		return s.db.CancelOverBudget(s.leaseCtx)
	}
	return nil
}

func (r *round) transact(tx *db.Round) error {
	r.choice = schedule.Choice{}
	r.started = nil
	if err := r.recordEndings(tx); err != nil {
		return err
	}
	if r.billing {
		byBatch, byProject := r.session.runningCosts(r.endings)
		if err := tx.SetRunningCost(byBatch, byProject); err != nil {
			return err
		}
	}
	r.startsBlocked = !r.session.mayStartJobs()
	if r.startsBlocked {
		return nil
	}
	return r.startJobs(tx)
}

// recordEndings also queues the batches in which the endings have made jobs Ready, so that those can
// start in this same round. If the round fails, syncWithDatabase puts the queue right.
func (r *round) recordEndings(tx *db.Round) error {
	for batchID, endings := range r.endings {
		r.lastBatchID = batchID
		if err := tx.Finish(batchID, endings); err != nil {
			return err
		}
		snapshot, err := tx.Snapshot(batchID)
		if err != nil {
			return err
		}
		r.session.updateQueue(snapshot)
	}
	return nil
}

func (r *round) startJobs(tx *db.Round) error {
	peek := func(batchID int64, limit int, skip schedule.Skip) ([]schedule.Candidate, error) {
		r.lastBatchID = batchID
		return tx.Peek(batchID, limit, skip)
	}
	choice, err := r.session.scheduler.Choose(peek)
	if err != nil {
		return err
	}
	r.choice = choice
	for _, start := range choice.Starts {
		attempts, err := tx.Start(start.BatchID, start.JobIDs)
		if err != nil {
			return err
		}
		r.started = append(r.started, attempts)
	}
	return nil
}
