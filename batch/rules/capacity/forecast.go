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
	return work{w.jobs + o.jobs, w.seconds + o.seconds, max(w.longest, o.longest)}
}

// duration is how long the jobs take with so many running at once.
func (w work) duration(abreast int64) float64 {
	return max(w.longest, float64(divideUp(w.jobs, abreast))*w.seconds/float64(w.jobs))
}

type forecaster struct {
	Forecast
	plan   *plan.Plan
	layout *plan.Layout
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
func (f Forecast) Estimate(p *plan.Plan, l *plan.Layout) *batch.Estimate {
	c := &forecaster{Forecast: f, plan: p, layout: l, workers: map[string]int64{}}
	c.findStages()
	for _, pool := range f.Pools {
		if jobs := c.busiestDepth(pool); len(jobs) > 0 {
			w, most := workerTypeOf(pool), int64(math.MaxInt64)
			if limit := pool.Shares[f.Project].LimitMcpu; limit > 0 {
				most = divideUp(limit, w.Mcpu)
			}
			c.workers[pool.Name] = w.clamp(max(1, min(most, pack([]workerType{w}, jobs)[pool.Name].workers())))
		}
	}
	e := &batch.Estimate{Workers: c.workers, NWithHistory: c.nWithHistory, Basis: c.basis()}
	if !f.History.empty() && c.nServices < p.Len {
		seconds := c.seconds()
		e.Seconds, e.Cost = new(math.Round(seconds*1000)/1000), new(c.cost(seconds))
	}
	return e
}

func (c *forecaster) findStages() {
	depths, index := c.layout.EndTimes(func(int) float64 { return 1 }), map[stage]int{}
	c.stageOf = make([]int, len(depths))
	for part := range c.plan.JobsBySpecAndName() {
		s := stage{int(depths[part.Spec]), part.Shape}
		i, known := index[s]
		if !known {
			i, index[s] = len(c.stages), len(c.stages)
			c.stages, c.works = append(c.stages, s), append(c.works, work{})
		}
		// A service takes no time in the graph, since jobs wait only for it to be ready.
		var seconds float64
		if name := NameOf(part.Name); c.plan.Shapes[part.Shape].Instances > 0 {
			c.nServices += part.Count
		} else if seconds = c.History.mean(name); c.History.knows(name) {
			c.nWithHistory += part.Count
		}
		c.stageOf[part.Spec], c.works[i] = i, c.works[i].plus(work{part.Count, seconds * float64(part.Count), seconds})
	}
}

// busiestDepth returns the pool's jobs at the depth that keeps most cores busy, and all its services.
func (c *forecaster) busiestDepth(pool batch.Pool) jobCounts {
	target, busy, busiest := workerTypeOf(pool).targetSeconds(), map[int]float64{}, 0
	secondsOf := func(i int) int64 { return wholeSeconds(c.works[i].seconds / float64(c.works[i].jobs)) }
	for i, s := range c.stages {
		if shape := c.plan.Shapes[s.shape]; shape.Pool == pool.Name && shape.Instances == 0 {
			busy[s.depth] += float64(shape.CoresMcpu * divideUp(c.works[i].jobs, inARow(secondsOf(i), target)))
			if busy[s.depth] > busy[busiest] {
				busiest = s.depth
			}
		}
	}
	jobs := jobCounts{}
	for i, s := range c.stages {
		if shape := c.plan.Shapes[s.shape]; shape.Pool == pool.Name && (shape.Instances > 0 || s.depth == busiest) {
			job := jobShape{resourcesOf(shape), secondsOf(i), shape.Preemptible, pool.Name}
			if shape.Instances > 0 {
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
	abreast := make([]int64, len(c.plan.Shapes))
	for i, shape := range c.plan.Shapes {
		abreast[i] = c.concurrency(shape)
	}
	seconds := slices.Max(c.layout.EndTimes(func(spec int) float64 {
		i := c.stageOf[spec]
		return c.works[i].duration(abreast[c.stages[i].shape])
	}))
	mcpuSeconds, onMachine := map[string]float64{}, 0.0
	for i, s := range c.stages {
		shape := c.plan.Shapes[s.shape]
		mcpuSeconds[shape.Pool] += c.works[i].seconds * float64(shape.CoresMcpu)
	}
	for _, pool := range c.Pools {
		mcpu := c.workers[pool.Name] * pool.Cores * 1000
		if c.Machine != nil {
			mcpu = c.Machine.Mcpu
			onMachine += mcpuSeconds[pool.Name] / float64(max(1, mcpu))
		}
		seconds = max(seconds, onMachine, mcpuSeconds[pool.Name]/float64(max(1, withinLimit(pool.Shares[c.Project], mcpu))))
	}
	return seconds
}

// cost charges a service for the whole time.
func (c *forecaster) cost(whole float64) (cost float64) {
	for i, s := range c.stages {
		shape, seconds := c.plan.Shapes[s.shape], c.works[i].seconds
		if shape.Instances > 0 {
			seconds = whole * float64(c.works[i].jobs*shape.Copies())
		}
		pool, _ := c.Pools.Named(shape.Pool)
		cost += pool.PricePerCoreHour * float64(shape.CoresMcpu) / 1000 * seconds / 3600
	}
	return cost
}

func (c *forecaster) basis() string {
	var basis []string
	switch jobs := c.plan.Len - c.nServices; {
	case jobs == 0:
		return "A service runs until it is stopped, so there is no time or cost."
	case c.History.empty():
		return "There is no history to go by: no job of this project has ended lately. The workers are for jobs of 1 s, and will rise if they run longer."
	case c.nWithHistory == jobs:
		basis = append(basis, "Each job is given the mean runtime of its name.")
	case c.nWithHistory == 0:
		basis = append(basis, "There is no history for these jobs' names, so each is given the mean runtime of the project's jobs.")
	default:
		basis = append(basis, fmt.Sprintf("There is no history for the names of %d of the %d jobs, which are given the mean runtime of the project's jobs.", jobs-c.nWithHistory, jobs))
	}
	if c.Machine != nil {
		basis = append(basis, fmt.Sprintf("The time assumes that the jobs have the server's machine (cpu %s) to themselves.", units.FormatCores(c.Machine.Mcpu)))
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
