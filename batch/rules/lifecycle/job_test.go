package lifecycle_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// stateNames is indexed by the stored numbers, so a state that changes its number fails these tests.
var stateNames = []string{
	0: "Pending", 1: "Ready", 2: "Running", 3: "Success", 4: "Failed", 5: "Errored", 6: "Cancelled",
	7: "CancelPending", 8: "BackingOff", 9: "Stopping", 10: "CancelledEarly", 11: "CancelledEarlyDue",
	12: "Serving", 13: "ServingStopping",
}

// situation is all that bears on a job besides its state.
type situation struct {
	name         string
	alwaysRun    bool
	parentFailed bool
	cancel       lifecycle.Cancel
}

// Between them, these three lists have every situation. The tables below say how a job fares in each list.
var (
	// Nothing stands in the way of these jobs.
	free = []situation{
		{"an ordinary job", false, false, lifecycle.NoCancel},
		{"always_run", true, false, lifecycle.NoCancel},
		{"always_run, after a failed parent", true, true, lifecycle.NoCancel},
		{"always_run, in a cancelled batch", true, false, lifecycle.OrdinaryCancel},
		{"always_run, after a failed parent, in a cancelled batch", true, true, lifecycle.OrdinaryCancel},
	}
	// A failed parent stops this job.
	parentFailed = []situation{
		{"after a failed parent", false, true, lifecycle.NoCancel},
	}
	// A cancel covers these jobs.
	covered = []situation{
		{"in a cancelled batch", false, false, lifecycle.OrdinaryCancel},
		{"after a failed parent, in a cancelled batch", false, true, lifecycle.OrdinaryCancel},
		{"over budget", false, false, lifecycle.TotalCancel},
		{"after a failed parent, over budget", false, true, lifecycle.TotalCancel},
		{"always_run, over budget", true, false, lifecycle.TotalCancel},
		{"always_run, after a failed parent, over budget", true, true, lifecycle.TotalCancel},
	}

	blocked = slices.Concat(parentFailed, covered)
	anyJob  = slices.Concat(free, blocked)
)

func alwaysRun(situations []situation) []situation {
	return slices.DeleteFunc(slices.Clone(situations), func(s situation) bool { return !s.alwaysRun })
}

func ordinary(situations []situation) []situation {
	return slices.DeleteFunc(slices.Clone(situations), func(s situation) bool { return s.alwaysRun })
}

func (s situation) job(state lifecycle.JobState) lifecycle.Job {
	progress := lifecycle.Progress{State: state, PendingParents: 2, ParentFailed: s.parentFailed}
	return lifecycle.Job{Progress: progress, AlwaysRun: s.alwaysRun, Cancel: s.cancel}
}

var (
	succeeded = lifecycle.Result{Outcome: batch.OutcomeExited, ExitCode: new(0)}
	failed    = lifecycle.Result{Outcome: batch.OutcomeExited, ExitCode: new(1)}
	timedOut  = lifecycle.Result{Outcome: batch.OutcomeTimedOut}
	stopped   = lifecycle.Result{Outcome: batch.OutcomeCancelled}
	lost      = lifecycle.Result{Outcome: batch.OutcomeLost}
)

// moves lists state changes as "From From -> To". A state that is not listed must stay as it is.
type moves []string

// The job has two pending parents before each event. Each event is listed for every situation exactly once.
var transitions = []struct {
	name  string
	event lifecycle.Event
	cases []transitionCase
}{
	{"one of two parents completes", lifecycle.ParentsCompleted{Count: 1}, []transitionCase{
		{anyJob, nil},
	}},
	{"one of two parents fails", lifecycle.ParentsCompleted{Count: 1, AnyFailed: true}, []transitionCase{
		{anyJob, nil},
	}},
	{"the last parents succeed", lifecycle.ParentsCompleted{Count: 2}, []transitionCase{
		{free, moves{"Pending -> Ready", "CancelledEarly -> CancelledEarlyDue"}},
		{blocked, moves{"Pending -> CancelPending", "CancelledEarly -> CancelledEarlyDue"}},
	}},
	{"one of the last parents fails", lifecycle.ParentsCompleted{Count: 2, AnyFailed: true}, []transitionCase{
		{alwaysRun(free), moves{"Pending -> Ready", "CancelledEarly -> CancelledEarlyDue"}},
		{ordinary(free), moves{"Pending -> CancelPending", "CancelledEarly -> CancelledEarlyDue"}},
		{blocked, moves{"Pending -> CancelPending", "CancelledEarly -> CancelledEarlyDue"}},
	}},
	{"the driver starts it", lifecycle.Started{}, []transitionCase{
		{free, moves{"Ready -> Running"}},
		{parentFailed, moves{"Ready -> Running"}}, // It cannot be Ready: a failed parent makes it CancelPending.
		{covered, nil},
	}},
	{"its attempt succeeds", lifecycle.AttemptEnded{Result: succeeded}, []transitionCase{
		{anyJob, moves{"Running Serving Stopping ServingStopping -> Success"}},
	}},
	{"its attempt fails for good", lifecycle.AttemptEnded{Result: failed}, []transitionCase{
		{anyJob, moves{"Running Serving Stopping ServingStopping -> Failed"}},
	}},
	{"its attempt times out for good", lifecycle.AttemptEnded{Result: timedOut}, []transitionCase{
		{anyJob, moves{"Running Serving Stopping ServingStopping -> Errored"}},
	}},
	{"its attempt is stopped", lifecycle.AttemptEnded{Result: stopped}, []transitionCase{
		{anyJob, moves{"Running Serving Stopping ServingStopping -> Cancelled"}},
	}},
	{"its attempt is lost for good", lifecycle.AttemptEnded{Result: lost}, []transitionCase{
		{free, moves{"Running Serving -> Errored", "Stopping ServingStopping -> Cancelled"}},
		{blocked, moves{"Running Serving Stopping ServingStopping -> Cancelled"}},
	}},
	{
		"its attempt is lost, and may be retried at once",
		lifecycle.AttemptEnded{Result: lost, PolicyAllowsRetry: true},
		[]transitionCase{
			{free, moves{"Running Serving -> Ready", "Stopping ServingStopping -> Cancelled"}},
			{blocked, moves{"Running Serving Stopping ServingStopping -> Cancelled"}},
		},
	},
	{
		"its attempt fails, and may be retried after a pause",
		lifecycle.AttemptEnded{Result: failed, PolicyAllowsRetry: true, RetryDelay: time.Second},
		[]transitionCase{
			{free, moves{"Running Serving -> BackingOff", "Stopping ServingStopping -> Failed"}},
			{blocked, moves{"Running Serving Stopping ServingStopping -> Failed"}},
		},
	},
	{"its back-off ends", lifecycle.BackoffEnded{}, []transitionCase{
		{anyJob, moves{"BackingOff -> Ready"}},
	}},
	{"a user cancels this job", lifecycle.JobCancelled{}, []transitionCase{
		{anyJob, moves{
			"Pending -> CancelledEarly",
			"Ready BackingOff CancelPending -> Cancelled",
			"Running -> Stopping",
			"Serving -> ServingStopping",
		}},
	}},
	{"its group is cancelled", lifecycle.GroupCancelled{}, []transitionCase{
		{ordinary(anyJob), moves{"Running -> Stopping"}},
		{alwaysRun(anyJob), nil},
	}},
	{"the background task comes to it", lifecycle.Swept{}, []transitionCase{
		{free, moves{"CancelPending CancelledEarlyDue -> Cancelled"}},
		{parentFailed, moves{"CancelPending CancelledEarlyDue -> Cancelled"}},
		{covered, moves{"CancelPending CancelledEarlyDue Ready BackingOff -> Cancelled"}},
	}},
	{"it becomes ready as a service", lifecycle.ServiceReady{}, []transitionCase{
		{anyJob, moves{"Running -> Serving"}},
	}},
	{"its service ends", lifecycle.ParentServiceEnded{}, []transitionCase{
		{ordinary(anyJob), moves{"Ready BackingOff -> CancelPending"}},
		{alwaysRun(anyJob), nil},
	}},
	{"its spec is replaced", lifecycle.SpecReplaced{}, []transitionCase{
		{free, moves{"CancelPending BackingOff -> Ready"}},
		{blocked, moves{"Ready BackingOff -> CancelPending"}},
	}},
	{"it is rerun alone", lifecycle.Rerun{}, []transitionCase{
		{anyJob, moves{"Success Failed Errored Cancelled CancelledEarly CancelledEarlyDue -> Ready"}},
	}},
	{"it is rerun with a parent", lifecycle.Rerun{Parents: 1}, []transitionCase{
		{anyJob, moves{"Success Failed Errored Cancelled CancelledEarly CancelledEarlyDue -> Pending"}},
	}},
	{"its service is rerun without it", lifecycle.ParentServicesRerun{Count: 1}, []transitionCase{
		{anyJob, nil},
	}},
}

type transitionCase struct {
	situations []situation
	moves      moves
}

// nextStates returns the name of the state that each state should move to.
func (m moves) nextStates(t *testing.T) []string {
	next := slices.Clone(stateNames)
	for _, move := range m {
		from, to, _ := strings.Cut(move, " -> ")
		for name := range strings.FieldsSeq(from) {
			next[stateNamed(t, name)] = to
		}
	}
	return next
}

func stateNamed(t *testing.T, name string) lifecycle.JobState {
	t.Helper()
	number := slices.Index(stateNames, name)
	if number < 0 {
		t.Fatalf("there is no state %q", name)
	}
	return lifecycle.JobState(number)
}

func TestEveryStateAgainstEveryEvent(t *testing.T) {
	for _, transition := range transitions {
		t.Run(transition.name, func(t *testing.T) {
			var seen []situation
			for _, c := range transition.cases {
				seen = append(seen, c.situations...)
				for number, want := range c.moves.nextStates(t) {
					for _, s := range c.situations {
						got := lifecycle.Step(s.job(lifecycle.JobState(number)), transition.event)
						if stateNames[got.State] != want {
							t.Errorf("%s (%s) becomes %s, want %s", stateNames[number], s.name, stateNames[got.State], want)
						}
					}
				}
			}
			for _, s := range anyJob {
				if !slices.Contains(seen, s) {
					t.Errorf("the table does not say what becomes of a job that is %s", s.name)
				}
			}
		})
	}
}

func TestWhatEventsDoToTheCountOfParents(t *testing.T) {
	type progress = lifecycle.Progress
	for name, c := range map[string]struct {
		before progress
		event  lifecycle.Event
		want   progress
	}{
		"parents are counted down": {
			progress{State: lifecycle.Pending, PendingParents: 5},
			lifecycle.ParentsCompleted{Count: 2},
			progress{State: lifecycle.Pending, PendingParents: 3},
		},
		"a failure is noted": {
			progress{State: lifecycle.Pending, PendingParents: 5},
			lifecycle.ParentsCompleted{Count: 1, AnyFailed: true},
			progress{State: lifecycle.Pending, PendingParents: 4, ParentFailed: true},
		},
		"a later success does not undo it": {
			progress{State: lifecycle.Pending, PendingParents: 5, ParentFailed: true},
			lifecycle.ParentsCompleted{Count: 1},
			progress{State: lifecycle.Pending, PendingParents: 4, ParentFailed: true},
		},
		"a waiting job notes the end of its service": {
			progress{State: lifecycle.Pending, PendingParents: 1},
			lifecycle.ParentServiceEnded{},
			progress{State: lifecycle.Pending, PendingParents: 1, ParentFailed: true},
		},
		"so does a running job": {
			progress{State: lifecycle.Running},
			lifecycle.ParentServiceEnded{},
			progress{State: lifecycle.Running, ParentFailed: true},
		},
		"a job that has ended does not": {
			progress{State: lifecycle.Success},
			lifecycle.ParentServiceEnded{},
			progress{State: lifecycle.Success},
		},
		"a rerun forgets the failure": {
			progress{State: lifecycle.Cancelled, ParentFailed: true},
			lifecycle.Rerun{Parents: 3},
			progress{State: lifecycle.Pending, PendingParents: 3},
		},
		"a job that succeeded counts its rerun services": {
			progress{State: lifecycle.Success, ParentFailed: true},
			lifecycle.ParentServicesRerun{Count: 2},
			progress{State: lifecycle.Success, PendingParents: 2},
		},
	} {
		if got := lifecycle.Step(lifecycle.Job{Progress: c.before}, c.event); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestANewJobIsReadyUnlessItHasParents(t *testing.T) {
	for parents, want := range map[int64]lifecycle.Progress{
		0: {State: lifecycle.Ready},
		3: {State: lifecycle.Pending, PendingParents: 3},
	} {
		if got := lifecycle.NewJob(parents); got != want {
			t.Errorf("with %d parents a job starts as %+v, want %+v", parents, got, want)
		}
	}
}

func namesOf(states []lifecycle.JobState) string {
	var names []string
	for _, state := range states {
		names = append(names, stateNames[state])
	}
	return strings.Join(names, " ")
}

func TestHowStatesAreShown(t *testing.T) {
	for shown, want := range map[batch.JobState]string{
		batch.Pending:   "Pending CancelPending",
		batch.Ready:     "Ready BackingOff",
		batch.Running:   "Running Stopping Serving ServingStopping",
		batch.Success:   "Success",
		batch.Failed:    "Failed",
		batch.Errored:   "Errored",
		batch.Cancelled: "Cancelled CancelledEarly CancelledEarlyDue",
	} {
		if got := namesOf(lifecycle.StatesShownAs(shown)); got != want {
			t.Errorf("the states shown as %s are %q, want %q", shown, got, want)
		}
	}
	for number, want := range map[lifecycle.JobState]bool{-1: false, 0: true, 13: true, 14: false} {
		if number.Valid() != want {
			t.Errorf("Valid is %t for the number %d", !want, number)
		}
	}
}

func TestSetsOfStates(t *testing.T) {
	type state = lifecycle.JobState
	// Only a job that releases its children can fail them.
	fails := func(rule func(state) bool) func(state) bool {
		return func(s state) bool { return s.ReleasesChildren() && rule(s) }
	}
	for name, c := range map[string]struct {
		rule func(state) bool
		want string
	}{
		"stopping":           {state.IsStopping, "Stopping ServingStopping"},
		"serving":            {state.IsServing, "Serving ServingStopping"},
		"to sweep":           {state.NeedsSweep, "CancelPending CancelledEarlyDue"},
		"to rerun":           {state.NeedsRerun, "Failed Errored Cancelled CancelledEarly CancelledEarlyDue"},
		"releasing children": {state.ReleasesChildren, "Success Failed Errored Cancelled Serving ServingStopping"},
		"failing children":   {fails(state.FailsChildren), "Failed Errored Cancelled ServingStopping"},
		"failing new children": {
			fails(func(s state) bool { return s.FailsNewChildren(false) }), "Failed Errored Cancelled ServingStopping",
		},
		"failing a service's new children": {
			fails(func(s state) bool { return s.FailsNewChildren(true) }), "Success Failed Errored Cancelled ServingStopping",
		},
	} {
		if got := namesOf(lifecycle.StatesWhere(c.rule)); got != c.want {
			t.Errorf("%s: the states are %q, want %q", name, got, c.want)
		}
	}
}

func TestQuestionsAboutAJob(t *testing.T) {
	type job = lifecycle.Job
	for _, c := range []struct {
		name       string
		rule       func(job) bool
		situations []situation
		want       string
	}{
		{"BeingCancelled", job.BeingCancelled, slices.Concat(free, parentFailed), "CancelPending Stopping ServingStopping"},
		{"BeingCancelled", job.BeingCancelled, covered, "Pending Ready Running CancelPending BackingOff Stopping Serving ServingStopping"},
		{"MayStillRun", job.MayStillRun, free, "Pending Ready Running BackingOff Stopping Serving ServingStopping"},
		{"MayStillRun", job.MayStillRun, blocked, "Running Stopping Serving ServingStopping"},
	} {
		for _, s := range c.situations {
			got := namesOf(lifecycle.StatesWhere(func(state lifecycle.JobState) bool { return c.rule(s.job(state)) }))
			if got != c.want {
				t.Errorf("%s (%s) holds in %q, want %q", c.name, s.name, got, c.want)
			}
		}
	}
}
