package outline

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sort"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// The bounds on what is read of a large batch.
const (
	firstSample = 128
	maxJobsRead = 2000
	maxRounds   = 40
	// Beyond maxGaps, names are taken to be interleaved, and their runs are not looked for.
	maxGaps = 48
	// Of each node, the children of a few jobs are looked up, which finds edges and small nodes.
	followedJobs, followedRanges = 6, 8
)

// sample is the jobs that have been read, in order of id.
type sample struct {
	ids    idset.Set
	source Source
	jobs   []Job
	// complete is false if the source left out some children.
	complete bool
}

func (s *sample) read(ids idset.Set) error {
	if len(ids) == 0 {
		return nil
	}
	jobs, complete, err := s.source(ids)
	if err != nil {
		return err
	}
	s.jobs = append(s.jobs, jobs...)
	s.complete = s.complete && complete
	slices.SortFunc(s.jobs, func(a, b Job) int { return cmp.Compare(a.ID, b.ID) })
	return nil
}

// indexFrom is the index of the first job that was read whose id is at least the given one.
func (s *sample) indexFrom(id int64) int {
	return sort.Search(len(s.jobs), func(i int) bool { return s.jobs[i].ID >= id })
}

// explore reads a spread of jobs, and then narrows each gap between two that fold differently,
// until it knows where every run ends.
func (s *sample) explore() error {
	first, last := s.ids[0].First, s.ids[len(s.ids)-1].Last
	wanted := append(spreadSample(s.ids, firstSample), singleID(first), singleID(last))
	followed := map[int64]bool{}
	followedOf := map[string]int{}
	for round := 0; round < maxRounds && len(wanted) > 0 && len(s.jobs)+len(wanted) <= maxJobsRead; round++ {
		if err := s.read(idset.New(wanted)); err != nil {
			return err
		}
		wanted = nil
		folding := chooseFolding(s.jobs)
		if gaps := s.gaps(folding); len(gaps) <= maxGaps {
			for _, gap := range gaps {
				wanted = append(wanted, spreadSample(gap, min(15, firstSample/int64(len(gaps))))...)
			}
		}
		for _, job := range s.jobs {
			if followed[job.ID] || len(job.Children) == 0 || len(s.ids.Within(job.Children[0])) == 0 {
				continue
			}
			if key := folding.key(job.Name); followedOf[key] < followedJobs {
				followed[job.ID] = true
				followedOf[key]++
				wanted = append(wanted, s.unreadChildren(job)...)
			}
		}
	}
	return nil
}

func (s *sample) unreadChildren(job Job) (ids []batch.IDRange) {
	for _, r := range job.Children[:min(len(job.Children), followedRanges)] {
		for _, id := range slices.Compact([]int64{r.First, r.Last}) {
			if i := s.indexFrom(id); s.ids.Contains(id) && (i == len(s.jobs) || s.jobs[i].ID != id) {
				ids = append(ids, singleID(id))
			}
		}
	}
	return ids
}

// gaps returns the unread ids between each two neighbours that fold differently.
func (s *sample) gaps(f folding) (gaps []idset.Set) {
	for i := 1; i < len(s.jobs); i++ {
		a, b := s.jobs[i-1], s.jobs[i]
		if b.ID-a.ID == 1 || a.Name == b.Name || f.key(a.Name) == f.key(b.Name) {
			continue
		}
		if gap := s.ids.Within(batch.IDRange{First: a.ID + 1, Last: b.ID - 1}); len(gap) > 0 {
			gaps = append(gaps, gap)
		}
	}
	return gaps
}

// eachEdge visits, by index and in order of parent, the edges whose ends were both read.
func (s *sample) eachEdge(visit func(parent, child int)) {
	for parent, job := range s.jobs {
		for _, r := range job.Children {
			for child := s.indexFrom(r.First); child < len(s.jobs) && s.jobs[child].ID <= r.Last; child++ {
				visit(parent, child)
			}
		}
	}
}

func singleID(id int64) batch.IDRange { return batch.IDRange{First: id, Last: id} }

// spreadSample picks an id from each of n equal parts of a set, or all ids if there are no more than n.
// The places within the parts vary, or names that repeat with a period could hide; they are the same
// at every call, so that a drawing does not flicker.
func spreadSample(ids idset.Set, n int64) (picked []batch.IDRange) {
	total := ids.Len()
	if total <= n {
		return slices.Clone(ids)
	}
	random := rand.New(rand.NewPCG(1, uint64(total)))
	var passed int64
	for i := range n {
		low, high := i*total/n, (i+1)*total/n
		rank := low + random.Int64N(high-low)
		for rank >= passed+ids[0].Len() {
			passed += ids[0].Len()
			ids = ids[1:]
		}
		picked = append(picked, singleID(ids[0].First+rank-passed))
	}
	return picked
}
