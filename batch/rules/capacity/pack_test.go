package capacity

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/units"
)

// The cases named "Toil N" are those of Toil's cluster scaler, in its units: cores, and G of memory and disk.

func size(cores, memory, disk float64) Resources {
	return Resources{Mcpu: int64(cores * 1000), Memory: int64(memory * 1e9), Storage: int64(disk * 1e9)}
}

var (
	micro = workerType{name: "micro", Resources: size(1, 1, 8), preemptible: true}
	c4    = workerType{name: "c4", Resources: size(36, 60, 100)}
	c4p   = workerType{name: "c4p", Resources: size(36, 60, 100), preemptible: true}
	r3    = workerType{name: "r3", Resources: size(32, 260, 600)}
)

func (w workerType) with(s batch.Scaling) workerType {
	w.Scaling = s
	return w
}

func (w workerType) targeting(seconds int64) workerType {
	return w.with(batch.Scaling{TargetTime: time.Duration(seconds) * time.Second})
}

func spot(r Resources, seconds int64) jobShape {
	return jobShape{Resources: r, seconds: seconds, preemptible: true}
}

func steady(r Resources, seconds int64) jobShape { return jobShape{Resources: r, seconds: seconds} }

func workersOf(packings map[string]*packing) map[string]int64 {
	workers := map[string]int64{}
	for name, p := range packings {
		if n := p.workers(); n > 0 {
			workers[name] = n
		}
	}
	return workers
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantNotes(t *testing.T, notes []string, want ...string) {
	t.Helper()
	if !slices.EqualFunc(notes, want, strings.Contains) {
		t.Errorf("got the notes %q, want %q", notes, want)
	}
}

func TestToil1FirstWorker(t *testing.T) {
	packed := pack([]workerType{r3.targeting(1800), c4p.targeting(1800)}, jobCounts{spot(size(2, 1, 2), 1000): 1})
	equal(t, "workers", workersOf(packed), "map[c4p:1]")
	equal(t, "timeline", packed["c4p"].groups[0].timeline, timeline{{1000, size(34, 59, 98)}, {3600, size(36, 60, 100)}})
}

func TestToil2To5TargetTime(t *testing.T) {
	for _, c := range []struct {
		name   string
		job    jobShape
		target int64
		want   int64
	}{
		{"Toil 2: low target", spot(size(1, 1, 1), 300), 0, 1000},
		{"Toil 3: high target", spot(size(1, 1, 1), 300), 3600, 84},
		{"Toil 3: the target bounds the start", spot(size(1, 1, 1), 300), 1800, 143},
		{"Toil 4: no resources", spot(size(0, 0, 0), 300), 0, 1},
		{"Toil 5: long jobs", spot(size(1, 1, 1), 30_000), 3600, 1000},
	} {
		equal(t, c.name, pack([]workerType{micro.targeting(c.target)}, jobCounts{c.job: 1000})["micro"].workers(), c.want)
	}
}

func TestToil6OneVeryLongJobDoesNotSwallowTheRest(t *testing.T) {
	jobs := jobCounts{steady(size(0, 10, 10), 3_600_000): 1, steady(size(32, 26, 60), 3600): 500}
	equal(t, "workers", workersOf(pack([]workerType{c4p.targeting(1800), r3.targeting(1800)}, jobs)), "map[r3:500]")
}

func settledWorkers(m ScalerState) map[string]int64 {
	workers := map[string]int64{}
	for name, s := range m {
		workers[name] = s.workers
	}
	return workers
}

func wholeEstimate(types []workerType, jobs jobCounts, obtained map[string]int64, last ScalerState) ScalerState {
	return chooseWorkers(types, workersOf(pack(types, jobs)), obtained, last)
}

func TestToil7Bounds(t *testing.T) {
	bounded := func(w workerType, least, most int64) workerType {
		return w.with(batch.Scaling{MinWorkers: least, MaxWorkers: most, TargetTime: time.Second, Overhead: true})
	}
	jobs := jobCounts{spot(size(2, 1, 2), 3600): 1000, steady(size(2, 1, 2), 3600): 1000}
	equal(t, "the maximum", settledWorkers(wholeEstimate([]workerType{bounded(r3, 0, 2), bounded(c4p, 0, 3)}, jobs, nil, nil)), "map[c4p:3 r3:2]")
	equal(t, "the minimum", settledWorkers(wholeEstimate([]workerType{bounded(r3, 2, 10), bounded(c4p, 3, 10)}, nil, nil, nil)), "map[c4p:3 r3:2]")
}

func TestToil8Compensation(t *testing.T) {
	s := batch.Scaling{MaxWorkers: 10, TargetTime: time.Second, Compensation: 0.5, Overhead: true}
	types, jobs := []workerType{c4p.with(s), c4.with(s), r3.with(s)}, jobCounts{spot(size(36, 1, 2), 3600): 5}
	first := wholeEstimate(types, jobs, map[string]int64{"c4p": 0}, nil)
	equal(t, "before any was asked for", settledWorkers(first), "map[c4:0 c4p:5 r3:0]")
	equal(t, "a deficit of 5", settledWorkers(wholeEstimate(types, jobs, map[string]int64{"c4p": 0}, first)), "map[c4:3 c4p:5 r3:0]")
	equal(t, "5 wanted and 3 obtained", missingPreemptible(c4, types, map[string]int64{"c4p": 3}, first), 2)
	equal(t, "more than met", missingPreemptible(c4, types, map[string]int64{"c4p": 6}, first), 0)
	equal(t, "not known", missingPreemptible(c4, types, nil, first), 0)
}

func TestToil9Inertia(t *testing.T) {
	types := []workerType{c4.with(batch.Scaling{MaxWorkers: 1000, Inertia: 0.5})}
	var last ScalerState
	var got []int64
	for range 9 {
		last = chooseWorkers(types, map[string]int64{"c4": 100}, nil, last)
		got = append(got, last["c4"].workers)
	}
	equal(t, "workers", got, "[50 75 88 94 97 98 99 100 100]")
}

func TestToil10Overhead(t *testing.T) {
	s := batch.Scaling{MaxWorkers: 10, TargetTime: time.Second, Overhead: true}
	for job, want := range map[Resources]string{
		size(1, 60, 1): "r3", size(1, 58.8, 1): "r3", size(1, 54, 1): "c4",
		size(1, 1, 100): "r3", size(1, 1, 93): "r3", size(1, 1, 90): "c4",
	} {
		wanted := map[string]int64{"c4": 0, "r3": 0}
		wanted[want] = 1
		equal(t, fmt.Sprint(job), settledWorkers(wholeEstimate([]workerType{c4.with(s), r3.with(s)}, jobCounts{steady(job, 3600): 1}, nil, nil)), wanted)
	}
}

func TestMemoryOverheadByBand(t *testing.T) {
	for memory, mebibytes := range map[int64]int64{1<<30 - 1: 255, 1 << 30: 356, 8 << 30: 1943, 16 << 30: 2762, 128 << 30: 9643, 228 << 30: 11_691} {
		equal(t, units.FormatBytes(memory), memoryOverhead(memory)>>20, mebibytes)
	}
}

func TestJobsThatDoNotFitAreReported(t *testing.T) {
	w := c4.with(sizing.DefaultScaling())
	inPool := func(r Resources) jobShape { return jobShape{Resources: r, seconds: 3600, pool: "c4"} }
	packed := pack([]workerType{w, r3}, jobCounts{inPool(size(1, 60, 1)): 2, inPool(size(1, 55, 100)): 1, inPool(size(37, 1, 1)): 4})
	equal(t, "a job keeps its pool", workersOf(packed), "map[c4:3]")
	wantNotes(t, packed["c4"].notes(), "without its overhead of memory and storage: 3", "not enough cores: 4")

	packed = pack([]workerType{c4p, r3}, jobCounts{steady(size(36, 1, 1), 1): 1, spot(Resources{GPU: 1}, 1): 2})
	equal(t, "no type fits", workersOf(packed), "map[]")
	wantNotes(t, packed["r3"].notes(), "not enough GPUs and cores: 3")

	packed = pack([]workerType{c4p}, jobCounts{steady(size(1, 1, 1), 1): 1})
	equal(t, "only preemptible types", workersOf(packed), "map[]")
	wantNotes(t, packed["c4p"].notes(), "cannot be preempted: 1")
}

func TestADiskSmallerThanItsOverheadTakesOneJob(t *testing.T) {
	w := workerType{name: "w", Resources: size(8, 16, 4), Scaling: sizing.DefaultScaling()}
	equal(t, "workers", pack([]workerType{w}, jobCounts{{Resources: size(1, 1, 3), seconds: 3600, pool: "w"}: 5})["w"].workers(), 5)
}

// assorted is n jobs in equal numbers of each of some shapes, for a default pool.
func assorted(n, shapes int64) jobCounts {
	jobs := jobCounts{}
	for i := range shapes {
		mcpu := 250 * (1 + i*7%32)
		jobs[spot(Resources{Mcpu: mcpu, Memory: mcpu*2e6 + i*1e5, Storage: i % 5 * 1e10}, 5+i*i*37%5000)] = n / shapes
	}
	return jobs
}

var standard = workerTypeOf(sizing.DefaultPools()[0])

func TestGroupsFollowShapesAndNotJobs(t *testing.T) {
	for _, n := range []int64{1000, 1e6, 1e12} {
		if p := pack([]workerType{standard}, assorted(n, 100))["standard"]; len(p.groups) > 200 || p.workers() < n/10 {
			t.Errorf("%d jobs: %d workers in %d groups", n, p.workers(), len(p.groups))
		}
	}
}

func TestTooManyShapesAreCoarsened(t *testing.T) {
	jobs := assorted(30_000, 3000)
	var exact packing
	for _, job := range jobs.descending() {
		exact.place(packer{standard.usable(), job.Resources, job.seconds, standard.targetSeconds()}, jobs[job])
	}
	coarse, n := mergeSimilarShapes(jobs), int64(0)
	for count := range maps.Values(coarse) {
		n += count
	}
	if got := pack([]workerType{standard}, jobs)["standard"].workers(); len(coarse) > maxShapes || n != 30_000 || got < exact.workers()*9/10 || got > exact.workers()*11/10 {
		t.Errorf("%d jobs of %d shapes on %d workers, against %d", n, len(coarse), got, exact.workers())
	}
}

func BenchmarkPack(b *testing.B) {
	for _, n := range []int64{1000, 1e6, 1e9} {
		jobs := assorted(n, 100)
		b.Run(fmt.Sprint(n, "_jobs_of_100_shapes"), func(b *testing.B) {
			for b.Loop() {
				pack([]workerType{standard}, jobs)
			}
		})
	}
}
