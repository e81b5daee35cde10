package driver

import (
	"context"
	"fmt"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/schedule"
	"example.com/sheaf/batch/server/internal/supervisor"
	"example.com/sheaf/db"
)

func (s *leaderSession) newSupervisor(a *attempt) *supervisor.Supervisor {
	config := supervisor.Config{
		DB:                    s.db,
		Specs:                 s.specs,
		Epoch:                 s.epoch,
		LeaseCtx:              s.leaseCtx,
		Poll:                  s.config.Poll,
		Retries:               s.retries,
		AttemptsOutliveServer: s.info.AttemptsOutliveServer(),
	}
	job := supervisor.Job{RunningAttempt: a.RunningAttempt, Ctx: a.ctx, Inherited: a.inherited, CannotRun: a.cannotRun}
	return supervisor.New(config, serviceDriver{s, a}, job)
}

// runService supervises a service until it ends, or is left to the next leader.
func (s *leaderSession) runService(a *attempt, job executor.Attempt, parents []*supervisor.Supervisor) report {
	defer a.stop(nil)
	log := s.store.NewLogWriter(s.leaseCtx, a.ID())
	if a.inherited {
		log.Resume()
	}
	result, ended := a.supervisor.Run(job, parents, log)
	ending := s.newEnding(a)
	ending.Result = result
	ending.EndedAt = s.db.Now()
	ending.Cost = a.supervisor.Cost(ending.EndedAt)
	if ended {
		s.finishLog(a, log, &ending)
	} else {
		log.Flush()
	}
	return report{EndedAttempt: ending, leftRunning: !ended}
}

// servicesAmong returns the supervisors of those services that are among a job's parents.
func servicesAmong(parents idset.Set, services []*attempt) []*supervisor.Supervisor {
	var found []*supervisor.Supervisor
	for _, service := range services {
		if parents.Contains(service.JobID) {
			found = append(found, service.supervisor)
		}
	}
	return found
}

// awaitServices waits for the services that a job depends on, and returns the variables with their
// addresses. If one is stopping, that counts as a failed parent, unless the job is already under way.
func (a *attempt) awaitServices(services []*supervisor.Supervisor) []batch.Var {
	var env []batch.Var
	for _, service := range services {
		addresses, ready := service.AwaitAddresses(a.ctx)
		env = append(env, addresses...)
		if !ready && lifecycle.FailedParentStops(a.AlwaysRun) && !a.inherited {
			a.stop(executor.ErrCancelled)
		}
	}
	return env
}

// resizeServices counts each service as what it now wants, and lets it fill that room once it is free.
func (s *leaderSession) resizeServices() {
	for _, services := range s.services {
		for _, a := range services {
			s.resizeService(a)
		}
	}
}

func (s *leaderSession) resizeService(a *attempt) {
	wanted := a.counted
	if total, known := a.supervisor.WantedRoom(); known {
		wanted = schedule.ServiceShape(a.Shape, total)
	}
	if wanted != a.counted {
		resized := s.scheduler.ResizeService(a.UserID, a.ProjectID, a.counted, wanted)
		if resized {
			a.counted = wanted
			s.roundDue = true
		}
	}
	room := schedule.ResourcesOf(a.counted)
	if a.supervisor.Room().Covers(room) || !s.scheduler.IsOvercommitted(a.ProjectID, a.counted) {
		a.supervisor.SetRoom(room)
	}
}

// aboutInstance makes a text about a run fit to show with its service.
func (a *attempt) aboutInstance(text string) string {
	return fmt.Sprintf("instance %d: %s", a.Instance-1, text)
}

// serviceDriver is the supervisor.Driver of one service.
type serviceDriver struct {
	session *leaderSession
	service *attempt
}

func (d serviceDriver) StartRun(run supervisor.Run) supervisor.RunHandle {
	s := d.session
	starter := thisLeader
	if run.Inherited {
		starter = earlierLeader
	}
	a := s.newAttempt(run.RunningAttempt, starter)
	a.service = d.service
	attemptIO := s.newIO(a, func(reason batch.WaitReason, detail string) {
		run.OnWait(detail)
		if detail != "" {
			detail = a.aboutInstance(detail)
		}
		s.setWaitReason(d.service, reason, detail)
	})
	attemptIO.ReportEndpoint = run.OnEndpoint
	s.goroutines.Go(func() {
		ending := s.runAndStoreLog(a, loadedJob{Attempt: run.Attempt, loadErr: run.SpecErr}, attemptIO)
		run.OnEnd(ending)
	})
	return supervisor.RunHandle{Stop: a.stop, Abort: a.abort}
}

func (d serviceDriver) EndLostRun(run db.RunningAttempt) db.EndedAttempt {
	return d.session.runAndStoreLog(d.session.newAttempt(run, earlierLeader), loadedJob{}, executor.IO{})
}

func (d serviceDriver) ForgetRun(id lifecycle.AttemptID) { d.session.forgetAttempt(id) }
func (d serviceDriver) TrustCtx() context.Context        { return d.session.trustCtx() }
func (d serviceDriver) EndLeaseIfLost(err error)         { d.session.endLeaseIfLost(err) }

func (d serviceDriver) Cost(shape batch.Shape, length time.Duration) float64 {
	return d.session.cost(shape, length)
}
