package capacity

import (
	"slices"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/sizing"
)

// onePool has workers of 4 cores, which take four jobs of a core at once, or 28 of 300 s.
func onePool() batch.Pool {
	return batch.Pool{Name: "p", Cores: 4, MemoryPerCore: 1e9, PricePerCoreHour: 0.5, Scaling: batch.Scaling{MaxWorkers: 1000, TargetTime: 30 * time.Minute}}
}

func seen(n int, name string, age time.Duration) []SampledJob {
	return slices.Repeat([]SampledJob{{Shape: batch.Shape{Pool: "p", CoresMcpu: 1000, MemoryBytes: 1e9}, Name: NameOf(name), Age: age, Weight: 1}}, n)
}

func queue(ready, running []SampledJob) *Queue {
	q := &Queue{ProjectID: 1, Project: "lab", Pool: "p", NReady: int64(len(ready)), Ready: ready, Running: running}
	for _, job := range ready {
		q.ReadyMcpu += job.Shape.CoresMcpu * job.Shape.Copies()
	}
	return q
}

// known has "short" take 300 s, "long" an hour, and all jobs 900 s on average.
var known = History{NameOf("short"): {2, 600_000}, NameOf("long"): {1, 3_600_000}, AllNames: {10, 9_000_000}}

func planOf(pool batch.Pool, history History, queues ...*Queue) batch.PoolCapacity {
	plans, _ := Cycle{Pools: sizing.Pools{pool}, Queues: queues, Histories: map[int64]History{1: history}}.CapacityPlan()
	return plans[0]
}

func TestRuntimesAreGuessedFromHistoryAndAge(t *testing.T) {
	for _, c := range []struct {
		name           string
		history        History
		ready, running []SampledJob
		want           int64
		notes          []string
	}{
		{"the name's mean", known, seen(280, "short", 0), nil, 10, nil},
		{"running jobs count in full", known, seen(4, "long", 0), seen(8, "long", 59*time.Minute), 3, nil},
		{"the project's mean", known, seen(120, "new", 0), nil, 10, []string{"has not run before: 120"}},
		{"no name", known, seen(120, "", 0), nil, 10, []string{"no name"}},
		{"a second", nil, seen(1000, "new", 0), nil, 1, []string{"no history to go by: 1000"}},
		{"the age of running jobs", nil, seen(96, "new", 0), seen(4, "other", time.Hour), 25, []string{"no history to go by: 100"}},
		{"namesakes that outlast the mean", known, seen(96, "short", 0), seen(4, "short", time.Hour), 25, nil},
		{"one straggler changes little", known, seen(270, "short", 0), slices.Concat(seen(1, "short", 9*time.Hour), seen(3, "short", 0)), 10, nil},
		{"other names' age says nothing of a known one", known, seen(252, "short", 0), seen(4, "long", time.Hour), 10, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := planOf(onePool(), c.history, queue(c.ready, c.running))
			equal(t, "ready, running and workers", []int64{got.NReady, got.NRunning, got.Workers}, []int64{int64(len(c.ready)), int64(len(c.running)), c.want})
			wantNotes(t, got.Notes, c.notes...)
		})
	}
}

func TestServicesTakeEveryInstanceAndAreNeverPlannedBackToBack(t *testing.T) {
	services := seen(3, "short", 0)
	for i := range services {
		services[i].Shape.Instances = 8
	}
	equal(t, "workers", planOf(onePool(), known, queue(services[:2], services[2:])).Workers, 6)
}

func TestASampleIsScaledToTheCounters(t *testing.T) {
	sampled := queue(slices.Concat(seen(1, "long", 0), seen(7, "short", 0)), nil)
	sampled.NReady, sampled.ReadyMcpu = 800, 800_000
	got := planOf(onePool(), known, sampled)
	equal(t, "100 long and 700 short", got.Workers, 50)
	wantNotes(t, got.Notes, "a sample of 8 of the 800")

	unseen := &Queue{ProjectID: 1, Project: "lab", Pool: "p", NReady: 1600, ReadyMcpu: 1_600_000}
	equal(t, "a batch that is taken to be like it", planOf(onePool(), known, sampled, unseen).Workers, 150)
	equal(t, "the counters alone", planOf(onePool(), known, unseen).Workers, 134)
}

func TestJobsThatAreHeldBackNeedNoWorkers(t *testing.T) {
	limited := onePool()
	limited.Shares = shares{"lab": {LimitMcpu: 12_000, Weight: 1}}
	for _, name := range []string{"short", "long"} {
		q := queue(seen(5000, name, 0), seen(4, name, 0))
		got := planOf(limited, known, q)
		equal(t, "a limit of 12 cores", got.Workers, 3)
		wantNotes(t, got.Notes, "holds them back")
		q.MaxRunning = new(int64(8))
		equal(t, "max_running 8", planOf(onePool(), known, q).Workers, 2)
	}
}

func TestReservationsGetWorkers(t *testing.T) {
	pool := onePool()
	pool.Shares = shares{"idle": {ReservedMcpu: 8000, Static: true}, "lending": {ReservedMcpu: 80_000}}
	got := planOf(pool, known, queue(seen(28, "short", 0), nil))
	equal(t, "beside an idle static reservation", got.Workers, 3)
	wantNotes(t, got.Notes, "reservations: 2")
	pool.Shares = shares{"lab": {ReservedMcpu: 20_000}}
	equal(t, "a reservation in use", planOf(pool, known, queue(seen(28, "short", 0), nil)).Workers, 5)
}

func TestTinyJobsNeedAWorkerForAsManyAsAKubeletTakes(t *testing.T) {
	tiny := seen(3*MaxJobsPerWorker, "long", 0)
	for i := range tiny {
		tiny[i].Shape.CoresMcpu, tiny[i].Shape.MemoryBytes = 1, 1e6
	}
	equal(t, "workers", planOf(onePool(), known, queue(tiny, nil)).Workers, 3)
}

func TestCyclesCarryInertiaAndTheDeficit(t *testing.T) {
	preemptible, fallback := onePool(), onePool()
	preemptible.Preemptible, preemptible.Scaling.Inertia, preemptible.Scaling.MaxWorkers = true, 0.5, 14
	fallback.Name, fallback.Scaling.Compensation = "fallback", 0.5
	c := Cycle{Pools: sizing.Pools{preemptible, fallback}, Queues: []*Queue{queue(seen(80, "long", 0), nil)}, Histories: map[int64]History{1: known}, Obtained: amounts{"p": 4}}
	var plans []batch.PoolCapacity
	for _, want := range []string{"[20 10 0]", "[20 14 3]", "[20 14 5]"} {
		plans, c.Last = c.CapacityPlan()
		equal(t, "needed, workers and the fallback's", []int64{plans[0].Needed, plans[0].Workers, plans[1].Workers}, want)
	}
	wantNotes(t, plans[0].Notes, "more than max_workers")
	wantNotes(t, plans[1].Notes, "could not be had: 5")
}

func TestNamesAreHashedAsStored(t *testing.T) {
	// FNV-1a of "a" is 0xaf63dc4c8601ec8c.
	equal(t, "a", NameOf("a"), int64(0x57b1ee264300f647))
}
