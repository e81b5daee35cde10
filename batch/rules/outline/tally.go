package outline

import (
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

const (
	// listedJobs of each state are found by that state, so that one failure in a million shows.
	listedJobs = 100
	// witnessJobs, shared among the nodes, give the proportions of the states that have more.
	sampledJobs = 256
)

// JobStatus is a job's state. Its Name is needed only by an outline that is Rough.
type JobStatus struct {
	ID    int64
	Name  string
	State batch.JobState
}

// States reads the states of a batch's jobs at one moment.
type States interface {
	// In returns up to limit of the jobs in a state.
	In(state batch.JobState, limit int) ([]JobStatus, error)
	// Of returns the jobs with some ids.
	Of(ids idset.Set) ([]JobStatus, error)
}

// Tally is a node's jobs by state.
type Tally struct {
	batch.Counts
	Estimated bool
}

// Tally counts each node's jobs. total is the batch's counts. The result is exact for a batch of up
// to ExactJobs, and for a larger one in which no more than one state is common.
func (o *Outline) Tally(total batch.Counts, states States) ([]Tally, error) {
	tallies := make([]Tally, len(o.Nodes))
	counted := map[int64]bool{}
	count := func(into []Tally, jobs []JobStatus) {
		for _, job := range jobs {
			if n := o.nodeOf(job); n >= 0 && !counted[job.ID] {
				counted[job.ID] = true
				*into[n].Of(job.State)++
				*total.Of(job.State)--
			}
		}
	}
	// In a large batch, the jobs of every state but the commonest are listed.
	if o.size() > ExactJobs {
		for _, state := range byFrequency(total)[1:] {
			jobs, err := states.In(state, listedJobs)
			if err != nil {
				return nil, err
			}
			count(tallies, jobs)
		}
	}
	// If the jobs that are left have several states, a sample of each node gives their proportions.
	left := total
	sampled := make([]Tally, len(o.Nodes))
	mixed := len(byFrequency(left)) > 1
	if mixed {
		jobs, err := states.Of(o.sampleIDs())
		if err != nil {
			return nil, err
		}
		count(sampled, jobs)
	}
	for n := range tallies {
		t := &tallies[n]
		shares := sampled[n].Counts
		rest := max(0, o.Nodes[n].IDs.Len()-t.Total())
		t.Estimated = o.Rough || mixed && shares.Total() < rest
		if shares.Total() == 0 {
			shares = left
		}
		apportion(&t.Counts, rest, shares)
	}
	return tallies, nil
}

func (o *Outline) size() (n int64) {
	for _, node := range o.Nodes {
		n += node.IDs.Len()
	}
	return n
}

func (o *Outline) sampleIDs() idset.Set {
	each := int64(ExactJobs)
	if o.size() > ExactJobs {
		each = max(8, sampledJobs/int64(len(o.Nodes)))
	}
	var ids []batch.IDRange
	for _, node := range o.Nodes {
		ids = append(ids, spreadSample(node.IDs, each)...)
	}
	return idset.New(ids)
}

// byFrequency lists the states that occur, the commonest first.
func byFrequency(c batch.Counts) []batch.JobState {
	states := slices.DeleteFunc(slices.Clone(batch.JobStates), func(s batch.JobState) bool { return *c.Of(s) <= 0 })
	slices.SortStableFunc(states, func(a, b batch.JobState) int { return int(*c.Of(b) - *c.Of(a)) })
	return states
}

// apportion adds n jobs to some counts in the given proportions.
func apportion(to *batch.Counts, n int64, shares batch.Counts) {
	whole := shares.Total()
	for _, state := range slices.Backward(byFrequency(shares)) {
		portion := n * *shares.Of(state) / max(1, whole)
		*to.Of(state) += portion
		n -= portion
		whole -= *shares.Of(state)
	}
}
