package driver

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rollout"
	"example.com/sheaf/db"
)

const (
	// defaultInstanceAttempts is how often an instance is run if the service's retry does not say.
	defaultInstanceAttempts = 3
	// provenAfter is how long an instance must be ready for its earlier failures to be forgotten.
	provenAfter = 10 * time.Minute
)

// sighting is what is known of one run of an instance.
type sighting struct {
	run int
	// endpoint is nil until the executor has reported one, and ending until the run is over.
	endpoint *executor.Endpoint
	ending   *db.Ending
	// waiting is why the executor has not started it.
	waiting string
}

// look is all that one step of a service's supervision goes by, beside its stored state.
type look struct {
	now time.Time
	// spec is the job's latest.
	spec   *batch.Spec
	sights map[int]sighting
	// verdict, if set, is a reason from outside to stop.
	verdict *db.Verdict
	// need is nil if it is not known.
	need *db.Need
	// granted is the room that the instances may fill, and none if no run may start.
	granted room
	backoff func(failures int) time.Duration
}

// step is one use of a look. It does no I/O, and changes nothing but the service that it is given.
type step struct {
	look
	*db.Service
	did   db.Supervision
	notes []string
	// chatter is for the service's log only.
	chatter []string
}

// advance brings a service's state up to date. Runs are started and stopped afterwards, as the new state says.
func (l look) advance(service *db.Service) *step {
	s := &step{look: l, Service: service, did: db.Supervision{Act: batch.ActService}}
	for i := range s.Instances {
		if sight, ok := l.sights[i]; ok && s.Instances[i].Running != 0 && sight.run == s.Instances[i].Run {
			s.observe(i, sight)
		}
	}
	s.decideToStop()
	if s.Rollout != nil && s.Rollout.Progress().State.Active() {
		s.roll()
	}
	mayStart := l.granted.holds(footprint(s.Service))
	for i := range s.Instances {
		s.reconcile(i, mayStart)
	}
	if !s.Serving && s.Verdict == nil && allReady(s.Service) {
		s.did.Release = true
		s.notef("the service is ready")
	}
	s.did.Note = strings.Join(s.notes, "; ")
	return s
}

func (s *step) notef(format string, values ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, values...))
}

func (s *step) enter(i int, state batch.InstanceState) {
	if in := &s.Instances[i]; in.State != state {
		in.State, in.Since = state, s.now
		s.chatter = append(s.chatter, fmt.Sprintf("instance %d is %s (version %d, attempt %d)", i, state, cmp.Or(in.Running, in.Wanted), in.Run))
	}
}

func (s *step) stop(verdict db.Verdict) {
	if s.Verdict == nil {
		s.Verdict = &verdict
		s.notef("the service is stopping: %s", verdict.Message)
	}
}

func (s *step) startTimeout() time.Duration {
	timeout, _ := s.spec.Service.StartTimeout.ParseOr(batch.DefaultStartTimeout)
	return timeout
}

func (s *step) observe(i int, sight sighting) {
	in := &s.Instances[i]
	if e := sight.endpoint; e != nil {
		in.Addresses, in.Host = maps.Clone(e.Addresses), e.Host
	}
	switch {
	case sight.ending != nil:
		s.ended(i, *sight.ending)
		return
	case in.State == batch.InstanceStopping:
		return
	case sight.endpoint != nil && sight.endpoint.Ready:
		in.Message = ""
		s.enter(i, batch.InstanceReady)
	case sight.endpoint != nil:
		s.enter(i, batch.InstanceStarting)
	}
	if in.State == batch.InstanceStarting {
		if in.Message = cmp.Or(sight.waiting, in.Message); s.now.Sub(in.Since) >= s.startTimeout() {
			in.Overdue, in.Message = true, strings.TrimSuffix(fmt.Sprintf("was not ready within its start_timeout of %s: %s", s.startTimeout(), sight.waiting), ": ")
			s.enter(i, batch.InstanceStopping)
		}
	}
}

func describe(r batch.Result) string {
	if r.Outcome == batch.OutcomeExited && r.ExitCode != nil {
		return strings.TrimSuffix(fmt.Sprintf("exited with %d: %s", *r.ExitCode, r.Message), ": ")
	}
	return strings.TrimSuffix(fmt.Sprintf("ended (%s): %s", r.Outcome, r.Message), ": ")
}

func (s *step) ended(i int, e db.Ending) {
	in := &s.Instances[i]
	version, overdue, asked := in.Running, in.Overdue, in.State == batch.InstanceStopping && !in.Overdue
	if in.State == batch.InstanceReady && s.now.Sub(in.Since) >= provenAfter {
		in.Failures = 0
	}
	s.did.Ended, s.Cost = append(s.did.Ended, e), s.Cost+e.Cost
	in.Running, in.Overdue = 0, false
	if s.enter(i, batch.InstanceWaiting); asked || s.Verdict != nil || version != in.Wanted {
		return
	}
	if !overdue {
		in.Message = describe(e.Result)
	}
	s.notef("instance %d %s", i, in.Message)
	if e.Result.Outcome == batch.OutcomeLost {
		in.NotBefore = in.StartedAt.Add(s.backoff(1))
		return
	}
	in.Failures++
	in.NotBefore = s.now.Add(s.backoff(in.Failures))
	attempts := defaultInstanceAttempts
	if retry := s.spec.Retry; retry != nil && retry.Attempts != nil {
		attempts = *retry.Attempts
	}
	switch {
	case s.Rollout != nil && s.Rollout.InFlight(i):
		s.Rollout = new(rollout.Exited(*s.Rollout, i, version))
	case in.Failures < attempts && e.Result.Outcome != batch.OutcomeTimedOut && (s.Serving || !overdue):
	case s.Rollout != nil && s.Rollout.GaveUpOn(i):
		s.enter(i, batch.InstanceStopped)
	default:
		s.stop(failure(e.Result, s.Serving, fmt.Sprintf("instance %d %s, on its attempt %d", i, in.Message, in.Failures)))
	}
}

// failure is the verdict on a service whose instance has had its last chance. Even a run that
// exited with 0, or was stopped for being late, makes it Failed.
func failure(last batch.Result, serving bool, why string) db.Verdict {
	verdict := db.Verdict{Outcome: last.Outcome, ExitCode: last.ExitCode, Message: why}
	if state := last.State(); state == batch.Success || state == batch.Cancelled {
		verdict.Outcome, verdict.ExitCode = batch.OutcomeExited, nil
	}
	if !serving {
		verdict.Message = "it failed to start: " + why
	}
	return verdict
}

func (s *step) decideToStop() {
	switch unneeded := s.need != nil && s.need.Witness == 0 && !s.spec.Service.Keep; {
	case s.verdict != nil:
		s.stop(*s.verdict)
	case unneeded && s.Serving:
		s.stop(db.Verdict{Outcome: batch.OutcomeExited, ExitCode: new(0), Message: "no job needs it any more"})
	case unneeded && s.need.HasDependents:
		s.stop(db.Verdict{Outcome: batch.OutcomeCancelled, Message: "none of its dependents will run"})
	}
}

func (s *step) roll() {
	if s.Verdict != nil {
		next, note := rollout.Act(*s.Rollout, batch.RolloutAbort, s.now)
		s.Rollout, s.notes = &next, append(s.notes, note)
		return
	}
	next, wanted, notes := rollout.Step(*s.Rollout, s.ForRollout(), s.now)
	for i, version := range wanted {
		s.Want(i, version, s.now)
	}
	if s.Rollout, s.notes = &next, append(s.notes, notes...); len(notes) > 0 {
		s.did.Act = batch.ActRollout
	}
}

func (s *step) reconcile(i int, mayStart bool) {
	switch in := &s.Instances[i]; {
	case in.Running != 0:
		if in.Running != in.Wanted || s.Verdict != nil {
			s.enter(i, batch.InstanceStopping)
		}
	case in.Wanted == 0 || s.Verdict != nil:
		s.enter(i, batch.InstanceStopped)
	case in.State == batch.InstanceStopped || s.now.Before(in.NotBefore):
	case !mayStart:
		in.Message = "waits for room"
	default:
		in.Running, in.Run, in.StartedAt = in.Wanted, in.Run+1, s.now
		s.enter(i, batch.InstanceStarting)
	}
}

// footprint is the room that the instances need, each for the larger of what it runs and what it should.
func footprint(s *db.Service) (total room) {
	for _, in := range s.Instances {
		running, wanted := s.Shapes[in.Running], s.Shapes[in.Wanted]
		total = total.plus(room{max(running.CoresMcpu, wanted.CoresMcpu), max(running.MemoryBytes, wanted.MemoryBytes)})
	}
	return total
}

// allReady leaves out the instances that a rollout has given up on.
func allReady(s *db.Service) bool {
	some := false
	for _, in := range s.Instances {
		if in.Wanted != 0 && in.State != batch.InstanceStopped && in.State != batch.InstanceReady {
			return false
		}
		some = some || in.State == batch.InstanceReady
	}
	return some
}

// addressVars is what a service's dependents get in their environment.
func addressVars(spec *batch.Spec, s *db.Service) (vars []batch.Var) {
	for _, port := range spec.Service.Ports {
		var addresses []string
		for _, in := range s.Instances {
			if address := in.Addresses[port]; in.Wanted != 0 && in.State != batch.InstanceStopped && address != "" {
				addresses = append(addresses, address)
			}
		}
		vars = append(vars, batch.Var{Name: batch.ServiceVar(spec.Label(), port), Value: strings.Join(addresses, ",")})
	}
	return vars
}
