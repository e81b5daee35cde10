package driver

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/rollout"
	"example.com/sheaf/batch/rules/schedule"
	"example.com/sheaf/db"
)

const (
	// provenAfter is how long an instance must be ready for its earlier failures to be forgotten.
	provenAfter = 10 * time.Minute

	waitsForRoom    = "waits for room"
	waitsForParents = "waits for the services that it needs"
)

// sighting is what is known of one run of an instance.
type sighting struct {
	run int
	// endpoint is nil until the executor has reported one, and ending until the run is over.
	endpoint *executor.Endpoint
	ending   *db.EndedAttempt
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
	verdict *db.FinalResult
	// need is nil if it is not known.
	need *db.Dependents
	// granted is the room that the instances may fill, and none if no run may start.
	granted room
	// awaitsParents is true while a service that this one needs is starting again.
	awaitsParents bool
	backoff       func(failures int) time.Duration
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
	for i, fits := range s.shareRoom() {
		s.reconcile(i, fits)
	}
	s.stopIfNoneLeft()
	if !s.Serving && s.FinalResult == nil && allReady(s.Service) {
		s.did.Release = true
		s.notef("the service is ready")
	}
	s.did.Notes = s.notes
	return s
}

func (s *step) notef(format string, values ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, values...))
}

func (s *step) enter(i int, state batch.InstanceState) {
	if in := &s.Instances[i]; in.State != state {
		// Not only at an exit, which an executor may announce by calling the run not ready.
		if in.State == batch.InstanceReady && s.now.Sub(in.Since) >= provenAfter {
			in.Failures, in.Unproven = 0, false
		}
		in.State, in.Since = state, s.now
		s.chatter = append(s.chatter, fmt.Sprintf("instance %d is %s (version %d, attempt %d)", i, state, cmp.Or(in.Running, in.Wanted), in.Run))
	}
}

func (s *step) stop(verdict db.FinalResult) {
	if s.FinalResult == nil {
		s.FinalResult = &verdict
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
		in.Message = cmp.Or(sight.waiting, in.Message)
		if s.now.Sub(in.Since) >= s.startTimeout() {
			in.Overdue, in.Message = true, strings.TrimSuffix(fmt.Sprintf("was not ready within its start_timeout of %s: %s", s.startTimeout(), sight.waiting), ": ")
			s.enter(i, batch.InstanceStopping)
		}
	}
}

func describe(r lifecycle.Result) string {
	if r.Outcome == batch.OutcomeExited && r.ExitCode != nil {
		return strings.TrimSuffix(fmt.Sprintf("exited with %d: %s", *r.ExitCode, r.Message), ": ")
	}
	return strings.TrimSuffix(fmt.Sprintf("ended (%s): %s", r.Outcome, r.Message), ": ")
}

func (s *step) ended(i int, e db.EndedAttempt) {
	in := &s.Instances[i]
	version, overdue, asked := in.Running, in.Overdue, in.State == batch.InstanceStopping && !in.Overdue
	s.did.Ended, s.Cost = append(s.did.Ended, e), s.Cost+e.Cost
	in.Running, in.Overdue = 0, false
	in.ImageDigest = e.Result.ImageDigest
	s.Caveats |= e.Result.Caveats
	s.enter(i, batch.InstanceWaiting)
	if asked || s.FinalResult != nil || version != in.Wanted {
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
	switch {
	case s.Rollout != nil && s.Rollout.InFlight(i):
		s.Rollout = new(rollout.Exited(*s.Rollout, i, version))
	case schedule.MayRestart(s.spec.Retry, in.Failures, e.Result) && (s.Serving || !overdue):
	case in.Unproven || s.Rollout != nil && s.Rollout.GaveUpOn(i):
		s.enter(i, batch.InstanceStopped)
	default:
		s.stop(failure(e.Result, s.Serving, fmt.Sprintf("instance %d %s, on its attempt %d", i, in.Message, in.Failures)))
	}
}

// failure is the verdict on a service whose instance has had its last chance. Even a run that
// exited with 0, or was stopped for being late, makes it Failed.
func failure(last lifecycle.Result, serving bool, why string) db.FinalResult {
	verdict := db.FinalResult{Outcome: last.Outcome, ExitCode: last.ExitCode, Message: why}
	if state := last.State(); state == batch.Success || state == batch.Cancelled {
		verdict.Outcome, verdict.ExitCode = batch.OutcomeExited, nil
	}
	if !serving {
		verdict.Message = "it failed to start: " + why
	}
	return verdict
}

func (s *step) decideToStop() {
	switch unneeded := s.need != nil && s.need.ActiveID == 0 && !s.spec.Service.Keep; {
	case s.verdict != nil:
		s.stop(*s.verdict)
	case unneeded && s.Serving:
		s.stop(db.FinalResult{Outcome: batch.OutcomeExited, ExitCode: new(0), Message: "no job needs it any more"})
	case unneeded && s.need.Exist:
		s.stop(db.FinalResult{Outcome: batch.OutcomeCancelled, Message: "none of its dependents will run"})
	}
}

// stopIfNoneLeft fails a service whose every instance a rollout has given up on.
func (s *step) stopIfNoneLeft() {
	if s.Rollout == nil || s.Rollout.Progress().State.Active() ||
		slices.ContainsFunc(s.Instances, func(in db.Instance) bool { return in.State != batch.InstanceStopped }) {
		return
	}
	if i := slices.IndexFunc(s.Instances, func(in db.Instance) bool { return in.Wanted != 0 }); i >= 0 {
		s.stop(failure(lifecycle.Result{Outcome: batch.OutcomeExited}, s.Serving, fmt.Sprintf("no instance is left: instance %d %s", i, s.Instances[i].Message)))
	}
}

func (s *step) roll() {
	if s.FinalResult != nil {
		next, note := rollout.Act(*s.Rollout, batch.RolloutAbort, s.now)
		s.Rollout, s.notes, s.did.Act = &next, append(s.notes, note), batch.ActRollout
		return
	}
	next, wanted, notes := rollout.Step(*s.Rollout, s.ForRollout(), s.now)
	for i, version := range wanted {
		s.Want(i, version, s.now)
	}
	s.Rollout, s.notes = &next, append(s.notes, notes...)
	if len(notes) > 0 {
		s.did.Act = batch.ActRollout
	}
}

// shareRoom reports for each instance whether the version that it should run fits in what is granted.
// The lower go first, so that an instance being added does not take the room of one between two runs.
func (s *step) shareRoom() []bool {
	var taken room
	for _, in := range s.Instances {
		taken = taken.plus(roomAt(s.Service, in.Running))
	}
	fits := make([]bool, len(s.Instances))
	for i, in := range s.Instances {
		with := taken.minus(roomAt(s.Service, in.Running)).plus(roomFor(s.Service, in))
		fits[i] = s.granted.holds(with)
		if fits[i] {
			taken = with
		}
	}
	return fits
}

// reconcile stops no run for a version that could not then start.
func (s *step) reconcile(i int, fits bool) {
	switch in := &s.Instances[i]; {
	case in.Running != 0 && (in.Wanted == 0 || s.FinalResult != nil || in.Running != in.Wanted && fits):
		s.enter(i, batch.InstanceStopping)
	case in.Running != 0:
		if in.Running != in.Wanted {
			in.Message = waitsForRoom
		}
	case in.Wanted == 0 || s.FinalResult != nil:
		s.enter(i, batch.InstanceStopped)
	case in.State == batch.InstanceStopped || s.now.Before(in.NotBefore):
	case !fits:
		in.Message = waitsForRoom
	case s.awaitsParents:
		in.Message = waitsForParents
	default:
		if in.Message == waitsForRoom || in.Message == waitsForParents {
			in.Message = ""
		}
		in.Running, in.Run, in.StartedAt = in.Wanted, in.Run+1, s.now
		in.ImageDigest = ""
		s.enter(i, batch.InstanceStarting)
	}
}

func roomAt(s *db.Service, version int64) room { return roomOf(oneInstance(s.Shapes[version])) }

// roomFor is the larger of what an instance runs and what it should.
func roomFor(s *db.Service, in db.Instance) room {
	running, wanted := roomAt(s, in.Running), roomAt(s, in.Wanted)
	return room{max(running.mcpu, wanted.mcpu), max(running.memory, wanted.memory), max(running.gpus, wanted.gpus)}
}

// footprint is the room that the instances need.
func footprint(s *db.Service) (total room) {
	for _, in := range s.Instances {
		total = total.plus(roomFor(s, in))
	}
	return total
}

// resultOf is how a service ended. It has an image's digest if the last runs of its instances agree on one.
func resultOf(s *db.Service) lifecycle.Result {
	result := lifecycle.Result{Outcome: s.FinalResult.Outcome, ExitCode: s.FinalResult.ExitCode, Message: s.FinalResult.Message, Caveats: s.Caveats}
	var digests []string
	for _, in := range s.Instances {
		if in.Wanted != 0 && in.ImageDigest != "" {
			digests = append(digests, in.ImageDigest)
		}
	}
	if distinct := slices.Compact(digests); len(distinct) == 1 {
		result.ImageDigest = distinct[0]
	}
	return result
}

// allReady leaves out the instances that a rollout has given up on.
func allReady(s *db.Service) bool { return readyExcept(s, func(int) bool { return false }) }

// readyAgain is for a service whose instances were lost together. An instance that a rollout has in
// flight may never be ready, and would not have held up a dependent before either.
func readyAgain(s *db.Service) bool {
	return readyExcept(s, func(i int) bool { return s.Rollout != nil && s.Rollout.InFlight(i) })
}

func readyExcept(s *db.Service, excused func(instance int) bool) bool {
	some := false
	for i, in := range s.Instances {
		if in.Wanted != 0 && in.State != batch.InstanceStopped && in.State != batch.InstanceReady && !excused(i) {
			return false
		}
		some = some || in.State == batch.InstanceReady
	}
	return some
}

// addressVars is what a service's dependents get in their environment. Instances on an earlier
// version may have ports that the latest spec no longer names.
func addressVars(spec *batch.Spec, s *db.Service) (vars []batch.Var) {
	addresses := map[string][]string{}
	for _, port := range spec.Service.Ports {
		addresses[batch.ServiceVar(spec.Label(), port)] = nil
	}
	for _, in := range s.Instances {
		for port, address := range in.Addresses {
			if in.Wanted != 0 && in.State != batch.InstanceStopped {
				name := batch.ServiceVar(spec.Label(), port)
				addresses[name] = append(addresses[name], address)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(addresses)) {
		vars = append(vars, batch.Var{Name: name, Value: strings.Join(addresses[name], ",")})
	}
	return vars
}
