package capacity

import (
	"hash/fnv"
	"slices"
	"time"
)

// Name is a hash of a job's name. It is stored, so NameOf must never change.
type Name int64

// AllNames is the key of all a project's runs, and the Name of a job that has none.
const AllNames Name = 0

// NameBytes is how much of a name is hashed.
const NameBytes = 256

// NameOf hashes a job's name.
func NameOf(name string) Name {
	if name == "" {
		return AllNames
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name[:min(len(name), NameBytes)]))
	return Name(hash.Sum64()>>1) | 1
}

// Runs sums some ended attempts.
type Runs struct{ Count, Millis int64 }

// Plus returns the sum of both.
func (r Runs) Plus(o Runs) Runs { return Runs{r.Count + o.Count, r.Millis + o.Millis} }

// History is one project's runs.
type History map[Name]Runs

func (h History) knows(name Name) bool { return name != AllNames && h[name].Count > 0 }

func (h History) empty() bool { return h[AllNames].Count == 0 }

// mean is the seconds that jobs of the name have run, or else all jobs, or else 1.
func (h History) mean(name Name) float64 {
	for _, runs := range []Runs{h[name], h[AllNames]} {
		if runs.Count > 0 {
			return float64(runs.Millis) / float64(runs.Count) / 1000
		}
	}
	return 1
}

// runtimeEstimator predicts the runtimes of one project's jobs in one pool. It goes by the ages of running jobs
// where those are above the mean. Otherwise a queue of long jobs that have never run before would wait on one
// worker until the first had ended.
type runtimeEstimator struct {
	history History
	target  int64 // in seconds
	// ages are the medians of the running jobs: by name, and of those whose name has no history.
	ages     map[Name]time.Duration
	ageOfNew time.Duration
}

func newRuntimeEstimator(history History, target int64, queues []*Queue) runtimeEstimator {
	byName := map[Name][]time.Duration{}
	var unknown []time.Duration
	for _, q := range queues {
		for _, job := range q.Running {
			if job.Shape.IsService() {
				continue
			}
			byName[job.Name] = append(byName[job.Name], job.Age)
			if !history.knows(job.Name) {
				unknown = append(unknown, job.Age)
			}
		}
	}
	e := runtimeEstimator{
		history:  history,
		target:   target,
		ages:     make(map[Name]time.Duration, len(byName)),
		ageOfNew: median(unknown),
	}
	for name, ages := range byName {
		e.ages[name] = median(ages)
	}
	return e
}

func median(ages []time.Duration) time.Duration {
	if len(ages) == 0 {
		return 0
	}
	slices.Sort(ages)
	return ages[(len(ages)-1)/2]
}

func (e runtimeEstimator) seconds(job SampledJob) int64 {
	if job.Shape.IsService() {
		return serviceSeconds(e.target)
	}
	age, running := e.ages[job.Name]
	if !running && !e.history.knows(job.Name) {
		age = e.ageOfNew
	}
	return wholeSeconds(max(e.history.mean(job.Name), age.Seconds(), job.Age.Seconds()))
}

// serviceSeconds is the runtime that packing gives a service. It is so long that no job is put after one.
func serviceSeconds(target int64) int64 { return 24*target + periodSeconds }
