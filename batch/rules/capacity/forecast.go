package capacity

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/units"
)

// Forecast is what the estimate for a request's jobs is made from.
type Forecast struct {
	Pools   sizing.Pools
	Project string
	History History
	// Machine is nil unless all jobs run on one.
	Machine *Machine
}

// Machine bounds the jobs that run at once, whatever their pools. Attempts is 0 for no bound.
type Machine struct{ Mcpu, Memory, GPUs, Attempts int64 }

// stage is jobs of one shape that are equally deep in the graph, and so are Ready at about one time.
type stage struct{ depth, shape int }

// work sums some jobs' runtimes.
type work struct {
	jobs             int64
	seconds, longest float64
}

func (w work) plus(o work) work {
	return work{jobs: w.jobs + o.jobs, seconds: w.seconds + o.seconds, longest: max(w.longest, o.longest)}
}

// duration is how long the jobs take with so many running at once.
func (w work) duration(atOnce int64) float64 {
	return max(w.longest, float64(divideUp(w.jobs, atOnce))*w.seconds/float64(w.jobs))
}

// forecaster is one call of Estimate.
type forecaster struct {
	Forecast
	request *plan.Plan
	layout  *plan.Layout
	// stages holds each stage once, with its work at the same index. stageOf is by spec.
	stages  []stage
	works   []work
	stageOf []int
	// workers is by pool.
	workers map[string]int64

	nWithHistory, nServices int64
}

// Estimate says what the jobs will need if they have the pools to themselves. Its cost follows the
// specs and the edges, not the lengths of arrays.
func (f Forecast) Estimate(request *plan.Plan, layout *plan.Layout) *batch.Estimate {
	c := &forecaster{Forecast: f, request: request, layout: layout, workers: map[string]int64{}}
	c.findStages()
	for _, pool := range f.Pools {
		jobs := c.busiestDepth(pool)
		if len(jobs) > 0 {
			c.workers[pool.Name] = c.workersFor(pool, jobs)
		}
	}
	estimate := &batch.Estimate{Workers: c.workers, NWithHistory: c.nWithHistory, Basis: c.basis()}
	if !f.History.empty() && c.nServices < request.Len {
		seconds := c.seconds()
		estimate.Seconds = new(math.Round(seconds*1000) / 1000)
		estimate.Cost = new(c.cost(seconds))
	}
	return estimate
}

// workersFor returns the workers that some jobs need in a pool, within the project's limit and the pool's bounds.
func (c *forecaster) workersFor(pool batch.Pool, jobs jobCounts) int64 {
	worker := workerTypeOf(pool)
	workers := pack([]workerType{worker}, jobs)[pool.Name].workers()
	if limit := pool.Shares[c.Project].LimitMcpu; limit > 0 {
		workers = min(workers, divideUp(limit, worker.Mcpu))
	}
	return worker.clamp(max(1, workers))
}

// findStages sorts the jobs into stages, and sums the work of each.
func (c *forecaster) findStages() {
	depths := c.layout.EndTimes(func(int) float64 { return 1 })
	indexOf := map[stage]int{}
	c.stageOf = make([]int, len(depths))
	for jobs := range c.request.JobsBySpecAndName() {
		s := stage{depth: int(depths[jobs.Spec]), shape: jobs.Shape}
		i, known := indexOf[s]
		if !known {
			i = len(c.stages)
			indexOf[s] = i
			c.stages = append(c.stages, s)
			c.works = append(c.works, work{})
		}
		c.stageOf[jobs.Spec] = i

		// A service takes no time in the graph, since jobs wait only for it to be ready.
		var seconds float64
		if c.request.Shapes[jobs.Shape].IsService() {
			c.nServices += jobs.Count
		} else {
			name := NameOf(jobs.Name)
			seconds = c.History.mean(name)
			if c.History.knows(name) {
				c.nWithHistory += jobs.Count
			}
		}
		c.works[i] = c.works[i].plus(work{jobs: jobs.Count, seconds: seconds * float64(jobs.Count), longest: seconds})
	}
}

// busiestDepth returns the pool's jobs at the depth that keeps most cores busy, and all its services.
func (c *forecaster) busiestDepth(pool batch.Pool) jobCounts {
	target := workerTypeOf(pool).targetSeconds()
	busy := map[int]float64{} // millicores by depth
	busiest := 0
	secondsOf := func(i int) int64 { return wholeSeconds(c.works[i].seconds / float64(c.works[i].jobs)) }
	for i, s := range c.stages {
		shape := c.request.Shapes[s.shape]
		if shape.Pool == pool.Name && !shape.IsService() {
			busy[s.depth] += float64(shape.CoresMcpu * divideUp(c.works[i].jobs, inARow(secondsOf(i), target)))
			if busy[s.depth] > busy[busiest] {
				busiest = s.depth
			}
		}
	}
	jobs := jobCounts{}
	for i, s := range c.stages {
		shape := c.request.Shapes[s.shape]
		if shape.Pool == pool.Name && (shape.IsService() || s.depth == busiest) {
			job := jobShapeOf(shape, secondsOf(i), pool.Name)
			if shape.IsService() {
				job.seconds = serviceSeconds(target)
			}
			jobs[job] += c.works[i].jobs * shape.Copies()
		}
	}
	return jobs
}

// concurrency is how many jobs of a shape can run at once.
func (c *forecaster) concurrency(shape batch.Shape) int64 {
	pool, _ := c.Pools.Named(shape.Pool)
	n := c.workers[pool.Name] * workerTypeOf(pool).copies(resourcesOf(shape))
	if m := c.Machine; m != nil {
		n = Resources{Mcpu: m.Mcpu, Memory: m.Memory}.copies(Resources{Mcpu: shape.CoresMcpu, Memory: shape.MemoryBytes})
		n = min(n, cmp.Or(m.Attempts, n))
		if shape.GPU > 0 {
			n = min(n, m.GPUs/int64(shape.GPU))
		}
	}
	return max(1, min(n, withinLimit(pool.Shares[c.Project], math.MaxInt64)/shape.CoresMcpu))
}

// seconds is the longer of two bounds: the longest path, on which a wide stage takes as many rounds
// as it must, and all the work spread over the cores.
func (c *forecaster) seconds() float64 {
	atOnce := make([]int64, len(c.request.Shapes))
	for i, shape := range c.request.Shapes {
		atOnce[i] = c.concurrency(shape)
	}
	seconds := slices.Max(c.layout.EndTimes(func(spec int) float64 {
		i := c.stageOf[spec]
		return c.works[i].duration(atOnce[c.stages[i].shape])
	}))
	mcpuSeconds := map[string]float64{}
	var onMachine float64
	for i, s := range c.stages {
		shape := c.request.Shapes[s.shape]
		mcpuSeconds[shape.Pool] += c.works[i].seconds * float64(shape.CoresMcpu)
	}
	for _, pool := range c.Pools {
		mcpu := c.workers[pool.Name] * pool.Cores * 1000
		if c.Machine != nil {
			mcpu = c.Machine.Mcpu
			onMachine += mcpuSeconds[pool.Name] / float64(max(1, mcpu))
		}
		mcpu = withinLimit(pool.Shares[c.Project], mcpu)
		seconds = max(seconds, onMachine, mcpuSeconds[pool.Name]/float64(max(1, mcpu)))
	}
	return seconds
}

// cost prices the jobs. It charges a service for the whole time.
func (c *forecaster) cost(totalSeconds float64) (cost float64) {
	for i, s := range c.stages {
		shape := c.request.Shapes[s.shape]
		seconds := c.works[i].seconds
		if shape.IsService() {
			seconds = totalSeconds * float64(c.works[i].jobs*shape.Copies())
		}
		pool, _ := c.Pools.Named(shape.Pool)
		cost += pool.PricePerCoreHour * float64(shape.CoresMcpu) / 1000 * seconds / 3600
	}
	return cost
}

// basis says in words what the estimate rests on.
func (c *forecaster) basis() string {
	var basis []string
	switch jobs := c.request.Len - c.nServices; {
	case jobs == 0:
		return "A service runs until it is stopped, so there is no time or cost."
	case c.History.empty():
		return "There is no history to go by: no job of this project has ended lately. " +
			"The workers are for jobs of 1 s, and will rise if they run longer."
	case c.nWithHistory == jobs:
		basis = append(basis, "Each job is given the mean runtime of its name.")
	case c.nWithHistory == 0:
		basis = append(basis, "There is no history for these jobs' names, "+
			"so each is given the mean runtime of the project's jobs.")
	default:
		basis = append(basis, fmt.Sprintf("There is no history for the names of %d of the %d jobs, "+
			"which are given the mean runtime of the project's jobs.", jobs-c.nWithHistory, jobs))
	}
	if c.Machine != nil {
		basis = append(basis, fmt.Sprintf("The time assumes that the jobs have the server's machine (cpu %s) to themselves.",
			units.FormatCores(c.Machine.Mcpu)))
	} else {
		basis = append(basis, "The time assumes that the jobs have these workers to themselves from start to end.")
	}
	if c.nServices > 0 {
		basis = append(basis, "Services are taken to run as long as the other jobs.")
	}
	if len(c.layout.Outside) > 0 {
		basis = append(basis, "Waiting for jobs outside this request is not counted.")
	}
	return strings.Join(basis, " ")
}
