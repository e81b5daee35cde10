package rollout_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/rollout"
)

const oldVersion, newVersion = 1, 2

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// tester is what *testing.T and *rapid.T share.
type tester interface {
	Helper()
	Fatalf(string, ...any)
}

// world stands where the supervisor does, with a fake clock.
type world struct {
	t         tester
	now       time.Time
	state     rollout.State
	instances map[int]rollout.Instance
	// crashes is how many more runs of an instance at a version end at once. -1 is all of them.
	crashes map[run]int
	// startup is how long an instance's next runs take to become ready.
	startup   map[int]time.Duration
	startedAt map[int]time.Time
	// order has an entry for each step that changed what is wanted, such as "0:2 1:2".
	order []string
}

type run struct {
	instance int
	version  int64
}

func newWorld(t tester, ids ...int) *world {
	w := &world{t: t, now: epoch, instances: map[int]rollout.Instance{},
		crashes: map[run]int{}, startup: map[int]time.Duration{}, startedAt: map[int]time.Time{}}
	for _, id := range ids {
		w.instances[id] = rollout.Instance{Wanted: oldVersion, Running: oldVersion, ReadySince: epoch.Add(-time.Hour)}
	}
	return w
}

func upTo(n int) []int {
	ids := make([]int, n)
	for i := range ids {
		ids[i] = i
	}
	return ids
}

func (w *world) breaks(version int64, ids ...int) *world {
	for _, id := range ids {
		w.crashes[run{id, version}] = -1
	}
	return w
}

func (w *world) encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		w.t.Fatalf("%v", err)
	}
	return string(text)
}

// store passes the next state through JSON, as a new leader would find it, and checks that the
// function that made it left its arguments alone.
func (w *world) store(next func() rollout.State) {
	w.t.Helper()
	state, instances := w.encode(w.state), maps.Clone(w.instances)
	text := w.encode(next())
	if w.encode(w.state) != state || !maps.Equal(instances, w.instances) {
		w.t.Fatalf("an argument was changed")
	}
	w.state = rollout.State{}
	if err := json.Unmarshal([]byte(text), &w.state); err != nil {
		w.t.Fatalf("%v", err)
	}
}

func (w *world) begin(settings batch.RolloutSettings, count int) *world {
	w.t.Helper()
	w.store(func() rollout.State {
		state, err := rollout.Begin(w.state, settings, w.instances, newVersion, count, w.now)
		if err != nil {
			w.t.Fatalf("Begin: %v", err)
		}
		return state
	})
	return w
}

func (w *world) act(action batch.RolloutAction) *world {
	w.t.Helper()
	w.store(func() rollout.State {
		next, note := rollout.Act(w.state, action, w.now)
		if (note == "") != reflect.DeepEqual(next, w.state) {
			w.t.Fatalf("%s gave the note %q, from %+v to %+v", action, note, w.state, next)
		}
		return next
	})
	return w
}

func (w *world) step() (wanted map[int]int64) {
	w.t.Helper()
	w.store(func() (next rollout.State) {
		var notes []string
		next, wanted, notes = rollout.Step(w.state, w.instances, w.now)
		if (len(notes) == 0) != reflect.DeepEqual(next, w.state) || len(notes) == 0 && len(wanted) > 0 {
			w.t.Fatalf("the notes are %q, from %+v to %+v", notes, w.state, next)
		}
		return next
	})
	var changes []string
	for _, id := range slices.Sorted(maps.Keys(wanted)) {
		instance := w.instances[id]
		instance.Wanted = wanted[id]
		w.instances[id] = instance
		changes = append(changes, fmt.Sprintf("%d:%d", id, wanted[id]))
	}
	if len(changes) > 0 {
		w.order = append(w.order, strings.Join(changes, " "))
	}
	return wanted
}

func (w *world) crash(id int) {
	instance := w.instances[id]
	w.store(func() rollout.State { return rollout.Exited(w.state, id, instance.Running) })
	w.instances[id] = rollout.Instance{Wanted: instance.Wanted}
}

// supervise replaces an instance's process in no time.
func (w *world) supervise(id int) {
	instance := w.instances[id]
	if instance.Running != instance.Wanted {
		instance = rollout.Instance{Wanted: instance.Wanted, Running: instance.Wanted}
		w.startedAt[id] = w.now
	}
	if instance.Running != 0 && instance.ReadySince.IsZero() && w.now.Sub(w.startedAt[id]) >= w.startup[id] {
		instance.ReadySince = w.now
	}
	w.instances[id] = instance
	if this := (run{id, instance.Running}); w.crashes[this] != 0 {
		w.crashes[this]--
		w.crash(id)
	}
	if instance.Wanted == 0 {
		delete(w.instances, id)
	}
}

// pass lets some seconds go by, with a step at the start and after each.
func (w *world) pass(seconds int) *world {
	w.t.Helper()
	for end := w.now.Add(time.Duration(seconds) * time.Second); ; w.now = w.now.Add(time.Second) {
		w.step()
		for _, id := range slices.Sorted(maps.Keys(w.instances)) {
			w.supervise(id)
		}
		if w.now.Equal(end) {
			return w
		}
	}
}

// settle lets more time pass than any scenario needs.
func (w *world) settle() *world { return w.pass(1000) }

// want checks the state, and what has been wanted since the last check.
func (w *world) want(state batch.RolloutState, order ...string) *world {
	w.t.Helper()
	if got := w.state.Progress(); got.State != state || !slices.Equal(w.order, order) {
		w.t.Fatalf("after %s it is %s (%s) with the steps %q, want %s with %q", w.now.Sub(epoch), got.State, got.Detail, w.order, state, order)
	}
	w.order = nil
	return w
}

// runs checks each instance's version.
func (w *world) runs(versions ...int64) *world {
	w.t.Helper()
	got := make([]int64, slices.Max(slices.Collect(maps.Keys(w.instances)))+1)
	for id, instance := range w.instances {
		got[id] = instance.Wanted
	}
	if !slices.Equal(got, versions) {
		w.t.Fatalf("the instances have the versions %v, want %v", got, versions)
	}
	return w
}
