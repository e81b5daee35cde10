package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strings"

	"example.com/sheaf/batch"
)

// jobShape is all that packing knows of a job. Jobs with the same jobShape are packed together.
type jobShape struct {
	Resources
	seconds     int64
	preemptible bool
	// pool is empty if packing is to choose the type of worker.
	pool string
}

func jobShapeOf(shape batch.Shape, seconds int64, pool string) jobShape {
	return jobShape{Resources: resourcesOf(shape), seconds: seconds, preemptible: shape.Preemptible, pool: pool}
}

// jobCounts is how many jobs there are of perWorker shape.
type jobCounts map[jobShape]int64

func (c jobCounts) descending() []jobShape { return slices.SortedFunc(maps.Keys(c), largerFirst) }

func largerFirst(a, b jobShape) int {
	return cmp.Or(
		compareShapes(b.Resources, a.Resources, b.preemptible, a.preemptible),
		cmp.Compare(b.seconds, a.seconds),
	)
}

// packing is the workers of one type that some jobs need.
type packing struct {
	// groups are in the order in which their workers were opened.
	groups []workerGroup
	// needOverhead jobs fit only without the overhead, and oversized ones not at all.
	needOverhead, oversized unfitJobs
}

// workerGroup is workers that have the same timeline.
type workerGroup struct {
	timeline timeline
	count    int64
	// room is timeline.room, kept so that full workers are passed over quickly.
	room Resources
}

// unfitJobs counts jobs that a worker is too small for, and names the resources that it lacks.
type unfitJobs struct {
	count   int64
	lacking []string
}

func (m *unfitJobs) add(count int64, lacking []string) {
	m.count += count
	m.lacking = append(m.lacking, lacking...)
	slices.Sort(m.lacking)
	m.lacking = slices.Compact(m.lacking)
}

func (p *packing) workers() (n int64) {
	for _, g := range p.groups {
		n += g.count
	}
	return n
}

func (p *packing) notes() (notes []string) {
	if m := p.needOverhead; m.count > 0 {
		notes = append(notes, fmt.Sprintf("Jobs that fit a worker only without its overhead of %s: %d. "+
			"Each is given a worker, but a cluster may have no room for it.",
			strings.Join(m.lacking, " and "), m.count))
	}
	if m := p.oversized; m.count > 0 {
		notes = append(notes, fmt.Sprintf("Jobs left out because a worker has not enough %s: %d.",
			strings.Join(m.lacking, " and "), m.count))
	}
	return notes
}

// pack puts jobs onto new workers, and returns them by the name of their type. A job with no pool
// takes the smallest type that it fits; if there is none, it is reported under the largest.
func pack(types []workerType, jobs jobCounts) map[string]*packing {
	types = ascending(types)
	packings := map[string]*packing{}
	assigned := make([]jobCounts, len(types))
	for i, w := range types {
		packings[w.name] = &packing{}
		assigned[i] = jobCounts{}
	}
	for job, count := range jobs {
		i := chooseWorkerType(types, job)
		if i < 0 || count == 0 {
			continue
		}
		w := types[i]
		p := packings[w.name]
		switch usable := w.usable(); {
		case job.pool == "" && w.preemptible && !job.preemptible:
			p.oversized.add(count, []string{"time that cannot be preempted"})
			continue
		case usable.holds(job.Resources):
		case job.pool != "" && w.holds(job.Resources):
			p.needOverhead.add(count, usable.lacks(job.Resources))
			job.Resources = job.atMost(usable)
		default:
			p.oversized.add(count, usable.lacks(job.Resources))
			continue
		}
		job.pool = ""
		assigned[i][job] += count
	}
	for i, w := range types {
		own := mergeSimilarShapes(assigned[i])
		for _, job := range own.descending() {
			equalJobs := packer{empty: w.usable(), need: job.Resources, seconds: job.seconds, target: w.targetSeconds()}
			packings[w.name].place(equalJobs, own[job])
		}
	}
	return packings
}

func (w workerType) targetSeconds() int64 { return int64(w.TargetTime.Seconds()) }

// chooseWorkerType returns the index of the type that a job goes on, or -1 if its pool is not among them.
func chooseWorkerType(types []workerType, job jobShape) int {
	if job.pool != "" {
		return slices.IndexFunc(types, func(w workerType) bool { return w.name == job.pool })
	}
	for i, w := range types {
		if (job.preemptible || !w.preemptible) && w.usable().holds(job.Resources) {
			return i
		}
	}
	return len(types) - 1
}

// place gives each of n jobs to the first worker that takes it. Equal workers take equal numbers,
// so a group is filled once, and splits only where the jobs run out.
func (p *packing) place(f packer, n int64) {
	for i := 0; i < len(p.groups) && n > 0; i++ {
		g := &p.groups[i]
		if !g.room.holds(f.need) {
			continue
		}
		filled, perWorker := f.fill(g.timeline, n)
		if perWorker == 0 {
			continue
		}
		taken := workerGroup{timeline: filled, count: min(g.count, n/perWorker), room: filled.room(f.target)}
		n -= taken.count * perWorker
		if taken.count == g.count {
			*g = taken
		} else {
			g.count -= taken.count
			p.groups = slices.Insert(p.groups, i, taken)
		}
	}
	for n > 0 {
		filled, perWorker := f.fillNew(n)
		p.groups = append(p.groups, workerGroup{timeline: filled, count: n / perWorker, room: filled.room(f.target)})
		n %= perWorker
	}
}

// maxShapes bounds the cost of packing, which grows with the square of their number.
const maxShapes = 500

// mergeSimilarShapes replaces shapes that are nearly the same by their mean, if there are too many.
func mergeSimilarShapes(jobs jobCounts) jobCounts {
	if len(jobs) <= maxShapes {
		return jobs
	}
	shapes := jobs.descending()
	// Shapes are alike if their amounts agree in so many leading binary digits.
	for digits := 5; ; digits-- {
		alike := map[jobShape][]jobShape{}
		for _, job := range shapes {
			key := job
			for _, n := range key.amounts() {
				dropped := max(0, bits.Len64(uint64(*n))-digits)
				*n = *n >> dropped << dropped
			}
			alike[key] = append(alike[key], job)
		}
		if len(alike) <= maxShapes {
			means := jobCounts{}
			for _, members := range alike {
				mean, count := jobs.mean(members)
				means[mean] += count
			}
			return means
		}
	}
}

func (j *jobShape) amounts() [5]*int64 {
	return [...]*int64{&j.Mcpu, &j.Memory, &j.Storage, &j.GPU, &j.seconds}
}

// mean returns the mean of some shapes, and the number of their jobs. It is never larger than the largest of
// them, so it fits where they all do.
func (c jobCounts) mean(members []jobShape) (mean jobShape, count int64) {
	var sums [5]float64
	var most [5]int64
	for _, job := range members {
		count += c[job]
		for i, n := range job.amounts() {
			sums[i] += float64(*n) * float64(c[job])
			most[i] = max(most[i], *n)
		}
	}
	mean = members[0]
	for i, n := range mean.amounts() {
		*n = min(most[i], int64(math.Round(sums[i]/float64(count))))
	}
	return mean, count
}
