package capacity

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/sizing"
)

// Queue is the Ready and Running jobs of one batch in one pool.
type Queue struct {
	ProjectID     int64
	Project, Pool string
	MaxRunning    *int64
	// NReady and ReadyMcpu are exact. Ready holds all of those jobs, a sample, or none.
	NReady, ReadyMcpu int64
	Ready, Running    []SampledJob
}

// SampledJob is a job whose row was read.
type SampledJob struct {
	Shape batch.Shape
	Name  Name
	// Age is how long it has been running.
	Age time.Duration
	// Weight is about how many Ready jobs it stands for.
	Weight float64
}

// load is a number of equal jobs. It can be a fraction, after a sample is scaled up or a limit is applied.
type load struct {
	shape jobShape
	// jobs counts a service once, and each of them takes the shape copies times.
	jobs, copies float64
	running      bool
}

// demand is the sum of one pool's queues.
type demand struct {
	pool batch.Pool
	// loads is how many jobs there are of each shape.
	loads map[jobShape]float64
	// mcpu is running plus Ready, by project.
	mcpu map[string]int64

	nReady, nRunning, nSampled int64
	// These count the jobs whose runtime is a guess, because their name, or their whole project, has no history.
	noNameHistory, noProjectHistory float64
	// capped is true if a limit left some Ready jobs out.
	capped bool
}

func demandOf(pool batch.Pool, queues []*Queue, histories map[int64]History) *demand {
	d := &demand{pool: pool, loads: map[jobShape]float64{}, mcpu: map[string]int64{}}
	byProject := map[int64][]*Queue{}
	for _, q := range queues {
		if q.Pool == pool.Name {
			byProject[q.ProjectID] = append(byProject[q.ProjectID], q)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(byProject)) {
		d.addProject(byProject[id], histories[id])
	}
	return d
}

// addProject adds the queues of one project.
func (d *demand) addProject(queues []*Queue, history History) {
	project := queues[0].Project
	target := workerTypeOf(d.pool).targetSeconds()
	runtimes := newRuntimeEstimator(history, target, queues)
	var loads []load
	var samples []SampledJob
	var unsampled Queue
	for _, q := range queues {
		first := len(loads)
		for _, job := range q.Running {
			running := d.loadOf(job, 1, runtimes)
			running.running = true
			loads = append(loads, running)
			d.mcpu[project] += job.Shape.CoresMcpu * job.Shape.Copies()
		}
		switch {
		case len(q.Ready) > 0:
			loads = d.appendReady(loads, q.Ready, q.ReadyMcpu, runtimes)
			samples = append(samples, q.Ready...)
		case q.MaxRunning != nil && q.NReady > 0:
			loads = d.appendReady(loads, d.meanJob(q), q.ReadyMcpu, runtimes)
		default:
			unsampled.NReady += q.NReady
			unsampled.ReadyMcpu += q.ReadyMcpu
		}
		if q.MaxRunning != nil {
			d.capAtLimit(loads[first:], target, *q.MaxRunning, func(load) float64 { return 1 })
		}
		d.mcpu[project] += q.StartableMcpu(int64(len(q.Running)))
		d.nReady += q.NReady
		d.nRunning += int64(len(q.Running))
		d.nSampled += int64(len(q.Ready))
	}
	// Batches that were not sampled are taken to be like the project's others.
	if unsampled.NReady > 0 {
		if len(samples) == 0 {
			samples = d.meanJob(&unsampled)
		}
		loads = d.appendReady(loads, samples, unsampled.ReadyMcpu, runtimes)
	}
	if limit := d.pool.Shares[project].LimitMcpu; limit > 0 {
		d.capAtLimit(loads, target, limit, func(l load) float64 { return float64(l.shape.Mcpu) * l.copies })
	}
	for _, l := range loads {
		// A floor on a job's cores keeps packing from giving a worker more than MaxJobsPerWorker.
		l.shape.Mcpu = max(l.shape.Mcpu, d.pool.Cores*1000/MaxJobsPerWorker)
		d.loads[l.shape] += l.jobs * l.copies
	}
}

// loadOf returns the load of so many jobs like one, and counts them if their runtime is a guess.
func (d *demand) loadOf(job SampledJob, jobs float64, runtimes runtimeEstimator) load {
	switch {
	case job.Shape.IsService() || runtimes.history.knows(job.Name):
	case runtimes.history.empty():
		d.noProjectHistory += jobs
	default:
		d.noNameHistory += jobs
	}
	shape := jobShapeOf(job.Shape, runtimes.seconds(job), d.pool.Name)
	return load{shape: shape, jobs: jobs, copies: float64(job.Shape.Copies())}
}

// appendReady scales a sample of Ready jobs so that its cores come to mcpu, and appends its loads.
func (d *demand) appendReady(loads []load, sample []SampledJob, mcpu int64, runtimes runtimeEstimator) []load {
	var sampledMcpu float64
	for _, job := range sample {
		sampledMcpu += job.Weight * float64(job.Shape.CoresMcpu*job.Shape.Copies())
	}
	scale := float64(mcpu) / sampledMcpu
	for _, job := range sample {
		loads = append(loads, d.loadOf(job, job.Weight*scale, runtimes))
	}
	return loads
}

// StartableMcpu is the part of ReadyMcpu that max_running lets start beside the batch's running jobs.
func (q *Queue) StartableMcpu(running int64) int64 {
	if q.MaxRunning == nil || q.NReady <= max(0, *q.MaxRunning-running) {
		return q.ReadyMcpu
	}
	return max(0, *q.MaxRunning-running) * divideUp(q.ReadyMcpu, q.NReady)
}

// meanJob is a sample made from the counters alone.
func (d *demand) meanJob(q *Queue) []SampledJob {
	mcpu := max(1, min(q.ReadyMcpu/q.NReady, d.pool.Cores*1000))
	shape := batch.Shape{CoresMcpu: mcpu, MemoryBytes: mcpu * d.pool.MemoryPerCore / 1000, Preemptible: true}
	if sizing.IsKeptForGPUs(d.pool) {
		shape.GPU = 1
	}
	return []SampledJob{{Shape: shape, Weight: 1}}
}

// capAtLimit keeps only the Ready jobs that can start within the target time, when the sizes of those
// that run at once may add up to limit. More workers would not start the others any sooner.
func (d *demand) capAtLimit(loads []load, target, limit int64, size func(load) float64) {
	room := float64(limit)
	var wanted float64
	for _, l := range loads {
		if atOnce := l.jobs * size(l) / float64(inARow(l.shape.seconds, target)); l.running {
			room -= atOnce
		} else {
			wanted += atOnce
		}
	}
	room = max(0, room)
	if wanted <= room {
		return
	}
	d.capped = true
	for i := range loads {
		if !loads[i].running {
			loads[i].jobs *= room / wanted
		}
	}
}

// counts rounds the loads to whole jobs, carrying the fractions so that the total holds.
func (d *demand) counts() jobCounts {
	counts := make(jobCounts, len(d.loads))
	var sum float64
	var rounded int64
	for _, shape := range slices.SortedFunc(maps.Keys(d.loads), largerFirst) {
		sum += d.loads[shape]
		counts[shape] = int64(math.Ceil(sum-1e-3)) - rounded
		rounded += counts[shape]
	}
	return counts
}

// withReservations returns the workers that both hold the packed jobs and honour the reservations.
// Cores that a static reservation keeps idle are no use to the jobs of others, so they come on top.
func (d *demand) withReservations(packed int64) int64 {
	var reserved, idle int64
	for project, share := range d.pool.Shares {
		now := reservedNow(share, d.mcpu[project])
		reserved += now
		idle += max(0, now-d.mcpu[project])
	}
	perWorker := d.pool.Cores * 1000
	return max(packed+divideUp(idle, perWorker), divideUp(reserved, perWorker))
}

// notes says what had to be guessed or left out. They name no project or job, since all
// who may use the pool can read them.
func (d *demand) notes() []string {
	notes := []string{}
	if d.nSampled < d.nReady {
		notes = append(notes, fmt.Sprintf("The sizes and names of the Ready jobs come from a sample of %d of the %d. "+
			"Their total of cores is exact.", d.nSampled, d.nReady))
	}
	if d.noProjectHistory > 0 {
		notes = append(notes, fmt.Sprintf("Jobs with no history to go by: %.0f. "+
			"Each is taken to run as long as the running ones have so far, and at least 1 s.", max(1, d.noProjectHistory)))
	}
	if d.noNameHistory > 0 {
		notes = append(notes, fmt.Sprintf("Jobs with no name, or one that has not run before: %.0f. "+
			"Each is taken to run at least as long as its project's mean.", max(1, d.noNameHistory)))
	}
	if d.capped {
		notes = append(notes,
			"Some Ready jobs are left out, because a batch's max_running or a project's limit holds them back.")
	}
	return notes
}
