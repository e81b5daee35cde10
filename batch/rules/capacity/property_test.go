package capacity

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// plainWorker is packed one job at a time, with no shortcut. Its slices have lengths, and are never merged.
type plainWorker []plainSlice

type plainSlice struct {
	seconds int64
	free    Resources
}

// windowFrom reports whether the job fits from slice i on, and how many of its seconds lie past the end.
func (w plainWorker) windowFrom(i int, job jobShape) (fits bool, beyond int64) {
	for beyond = job.seconds; i < len(w) && beyond > 0; i++ {
		if !w[i].free.holds(job.Resources) {
			return false, 0
		}
		beyond -= w[i].seconds
	}
	return true, beyond
}

func (w plainWorker) try(job jobShape, empty Resources, target int64) (plainWorker, bool) {
	for i, start := 0, int64(0); i < len(w) && start <= target; i, start = i+1, start+w[i].seconds {
		fits, beyond := w.windowFrom(i, job)
		if !fits || beyond > 0 && start > 0 {
			continue
		}
		for ; beyond > 0; beyond -= periodSeconds {
			w = append(w, plainSlice{periodSeconds, empty})
		}
		for left := job.seconds; left > 0; i++ {
			if rest := w[i].seconds - left; rest > 0 {
				w = slices.Insert(w, i+1, plainSlice{rest, w[i].free})
				w[i].seconds = left
			}
			w[i].free, left = w[i].free.minus(1, job.Resources), left-w[i].seconds
		}
		return w, true
	}
	return w, false
}

func packPlainly(jobs jobCounts, empty Resources, target int64) (timelines []timeline) {
	var workers []plainWorker
	for _, job := range jobs.descending() {
		for range jobs[job] {
			placed := false
			for i := 0; i < len(workers) && !placed; i++ {
				workers[i], placed = workers[i].try(job, empty, target)
			}
			if !placed {
				first := job
				if job.seconds > periodSeconds {
					first.seconds = wholePeriods(job.seconds)
				}
				opened, _ := plainWorker{{periodSeconds, empty}}.try(first, empty, target)
				workers = append(workers, opened)
			}
		}
	}
	for _, w := range workers {
		var t timeline
		for i, s := range w {
			t = append(t, interval{t.start(i) + s.seconds, s.free})
		}
		timelines = append(timelines, t.merged())
	}
	return timelines
}

func TestCountedPackingEqualsPackingJobByJob(t *testing.T) {
	seconds := rapid.OneOf(rapid.Int64Range(1, 200), rapid.Int64Range(1, 9000), rapid.SampledFrom([]int64{60, 300, 900, 1800, 3600, 7200}))
	rapid.Check(t, func(t *rapid.T) {
		draw := func(name string, most int64) int64 { return rapid.Int64Range(0, most).Draw(t, name) }
		w := workerType{name: "w", Resources: Resources{1 + draw("cores", 7), 1 + draw("memory", 15), draw("storage", 5), draw("gpu", 2)}}
		w = w.targeting(rapid.OneOf(rapid.Just[int64](0), rapid.Just[int64](1800), seconds).Draw(t, "target"))
		jobs := jobCounts{}
		for range 1 + draw("shapes", 8) {
			need := Resources{draw("cores", w.Mcpu), draw("memory", w.Memory), draw("storage", w.Storage), draw("gpu", w.GPU)}
			jobs[steady(need, seconds.Draw(t, "seconds"))] += draw("count", 200)
		}
		var got []timeline
		for _, g := range pack([]workerType{w}, jobs)["w"].groups {
			got = append(got, slices.Repeat([]timeline{g.timeline}, int(g.count))...)
		}
		if want := packPlainly(jobs, w.Resources, w.targetSeconds()); !slices.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("%v:\ngot  %v\nwant %v", jobs, got, want)
		}
	})
}
