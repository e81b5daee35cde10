package driver_test

import (
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// model is the rules for one batch on an executor with room for everything.
type model struct {
	// jobs[i] has the id i+1.
	jobs               []*modelJob
	cancelled, driving bool
}

type modelJob struct {
	id      int64
	parents []*modelJob
	// array is the jobs of its spec, itself among them.
	array     []*modelJob
	alwaysRun bool
	// maxAttempts is 0 for a job with no retry.
	maxAttempts int

	// state is empty until the job is committed.
	state           batch.JobState
	stopping        bool
	attempts, tries int
}

func (m *model) where(matches func(*modelJob) bool) []*modelJob {
	return slices.DeleteFunc(slices.Clone(m.jobs), func(j *modelJob) bool { return !matches(j) })
}

func (m *model) committed() []*modelJob {
	return m.where(func(j *modelJob) bool { return j.state != "" })
}

func (m *model) in(state batch.JobState) []*modelJob {
	return m.where(func(j *modelJob) bool { return j.state == state })
}

func (m *model) complete() bool { return !slices.ContainsFunc(m.committed(), unended) }

func unended(j *modelJob) bool      { return !j.state.Ended() }
func unsuccessful(j *modelJob) bool { return j.state != batch.Success }

// holdsUp is unended as a child sees it: a job cancelled while it waited still stands for its parents.
func holdsUp(j *modelJob) bool { return unended(j) || slices.ContainsFunc(j.parents, holdsUp) }

func (m *model) unwanted(j *modelJob) bool { return j.stopping || m.cancelled && !j.alwaysRun }

// settle lets everything happen that needs no outside event. Parents come first, so one pass does it.
func (m *model) settle() {
	for _, j := range m.jobs {
		if j.state == batch.Pending && !slices.ContainsFunc(j.parents, holdsUp) {
			if j.state = batch.Ready; !j.alwaysRun && slices.ContainsFunc(j.parents, unsuccessful) {
				j.state = batch.Cancelled
			}
		}
		if m.unwanted(j) && (j.state == batch.Ready || j.state == batch.Running && m.driving) {
			j.state = batch.Cancelled
		}
		if j.state == batch.Ready && m.driving {
			j.start()
		}
	}
}

func (j *modelJob) start() { j.state, j.attempts, j.tries = batch.Running, j.attempts+1, j.tries+1 }

func (m *model) end(j *modelJob, result lifecycle.Result) {
	limit, lost := j.maxAttempts, result.Outcome == batch.OutcomeLost
	if lost && limit == 0 {
		limit = 20
	}
	switch j.state = result.State(); {
	case lost && m.unwanted(j):
		j.state = batch.Cancelled
	case (lost || j.state == batch.Failed) && j.tries < limit:
		j.state = batch.Ready
	}
}

func (m *model) cancelJob(j *modelJob) {
	if j.state == batch.Running {
		j.stopping = true
	} else if unended(j) {
		j.state = batch.Cancelled
	}
}

func (m *model) rerun() (n int64) {
	m.cancelled = false
	for _, j := range m.committed() {
		if unsuccessful(j) || slices.ContainsFunc(j.parents, unsuccessful) {
			j.state, j.tries, j.stopping = batch.Pending, 0, false
			n++
		}
	}
	return n
}
