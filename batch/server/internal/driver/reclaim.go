package driver

import (
	"cmp"
	"errors"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
)

var errEvicted = errors.New("it ran on borrowed cores, and the project that reserved them needed them back")

// entitlement is the next jobs of a project, as far as its reservation covers them.
type entitlement struct {
	who  tenant
	jobs []batch.Shape
}

// reclaim keeps projects the room that they have reserved and need, and makes it for those that are short.
func (t *term) reclaim(short []tenant) error {
	s := t.scheduler
	s.kept = s.toKeep(nil)
	if len(short) == 0 || !t.mayStart() {
		return nil
	}
	entitled := make([]entitlement, len(short))
	err := t.db.Dispatch(t.held, t.epoch, func(r *db.Round) (err error) {
		for i := 0; i < len(short) && err == nil; i++ {
			entitled[i], err = t.readEntitlement(r, short[i])
		}
		return err
	})
	if err != nil {
		return err
	}
	var leaving, preemptible []*attempt
	for _, attempts := range t.live {
		for _, a := range attempts {
			switch {
			case a.supervisor != nil:
			case a.ctx.Err() != nil:
				leaving = append(leaving, a)
			case a.holds.Preemptible:
				preemptible = append(preemptible, a)
			}
		}
	}
	s.kept = s.toKeep(entitled)
	for _, a := range s.evictions(entitled, leaving, preemptible) {
		a.stop(errEvicted)
	}
	return nil
}

func (t *term) readEntitlement(r *db.Round, who tenant) (entitlement, error) {
	s, e := t.scheduler, entitlement{who: who}
	var skip db.Skip
	for _, pool := range t.config.Pools {
		if pool.Name != who.pool {
			skip.Pools = append(skip.Pools, pool.Name)
		}
	}
	var own []queued
	for _, q := range s.batches {
		if q.projectID == who.project {
			own = append(own, q)
		}
	}
	slices.SortFunc(own, compareQueued)
	// What the project's own jobs and the services leave no room for, no one else can give it.
	var alone ledger
	for _, attempts := range t.live {
		for _, a := range attempts {
			if a.supervisor != nil || a.ProjectID == who.project {
				alone.enter(&s.bounds, a.ProjectID, a.holds, 1)
			}
		}
	}
	// A reservation is of cores. None are kept, or taken back, for a job that would still wait for a GPU.
	freeGPUs := s.freeGPUs(&s.bounds)
	left := s.quotas[who].reserved - s.mcpu[who].used
	for _, q := range own[:min(len(own), mostBatchesPerRound)] {
		head, err := r.Peek(q.batchID, int(min(left, int64(mostJobsPerRound-len(e.jobs)))), skip)
		if err != nil {
			return e, err
		}
		for _, job := range head {
			gpus := s.need(job.Shape).gpus
			if job.Shape.Pool != who.pool || gpus > freeGPUs || !s.fitsBesideServices(&s.bounds, who.project, job.Shape) {
				continue
			}
			left -= roomOf(job.Shape).mcpu
			if left < 0 || !alone.hasRoom(&s.bounds, job.Shape) {
				return e, nil
			}
			alone.enter(&s.bounds, who.project, job.Shape, 1)
			freeGPUs -= gpus
			e.jobs = append(e.jobs, job.Shape)
		}
	}
	return e, nil
}

// toKeep is what each project will take of its reservation once its entitled jobs have started.
func (s *scheduler) toKeep(entitled []entitlement) map[tenant]taken {
	l, kept := s.clone(), map[tenant]taken{}
	for _, e := range entitled {
		for _, job := range e.jobs {
			l.enter(&s.bounds, e.who.project, job, 1)
		}
	}
	for who, q := range s.quotas {
		if has := l.mcpu[who].within(q.reserved); has.used > 0 {
			kept[who] = has
		}
	}
	return kept
}

// evictions chooses the attempts to stop so that entitled jobs fit, once those that are leaving have
// gone. It stops none that would not help a job to start, and none of a project within its reservation.
func (s *scheduler) evictions(entitled []entitlement, leaving, preemptible []*attempt) (evicted []*attempt) {
	l := s.clone()
	count := func(a *attempt, n int64) { l.enter(&s.bounds, a.ProjectID, a.holds, n) }
	for _, a := range leaving {
		count(a, -1)
	}
	youngestFirst := slices.SortedFunc(slices.Values(preemptible), func(a, b *attempt) int {
		return cmp.Or(cmp.Compare(b.StartedAt, a.StartedAt), cmp.Compare(b.JobID, a.JobID))
	})
	gone := map[*attempt]bool{}
	// Projects above their part give way before those that are only above their reservation.
	tiers := []func(quota) int64{func(q quota) int64 { return q.part }, func(q quota) int64 { return q.reserved }}
	makeRoom := func(job batch.Shape) bool {
		var tried []*attempt
		for _, keeps := range tiers {
			for i := 0; i < len(youngestFirst) && !l.hasRoom(&s.bounds, job); i++ {
				a := youngestFirst[i]
				if who := (tenant{a.holds.Pool, a.ProjectID}); !gone[a] && s.compete(who.pool, job.Pool) && l.mcpu[who].used > keeps(s.quotas[who]) {
					count(a, -1)
					gone[a], tried = true, append(tried, a)
				}
			}
		}
		enough := l.hasRoom(&s.bounds, job)
		for _, a := range slices.Backward(tried) {
			count(a, 1)
			if enough && !l.hasRoom(&s.bounds, job) {
				count(a, -1)
				evicted = append(evicted, a)
			} else {
				delete(gone, a)
			}
		}
		return enough
	}
	for _, e := range entitled {
		for i := 0; i < len(e.jobs) && makeRoom(e.jobs[i]); i++ {
			l.enter(&s.bounds, e.who.project, e.jobs[i], 1)
		}
	}
	return evicted
}
