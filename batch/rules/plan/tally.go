package plan

import (
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/lifecycle"
)

// Bucket is the jobs that share a counter.
type Bucket struct {
	Group jobgroup.Ref
	Pool  string
}

// Tally counts jobs for the staging counters. Cancellable jobs are those without always_run.
type Tally struct {
	Jobs                                   int64
	Ready, ReadyMcpu                       int64
	ReadyCancellable, ReadyCancellableMcpu int64
}

// AddReady counts n more Ready jobs, or fewer if n is negative.
func (t *Tally) AddReady(n, mcpu int64, alwaysRun bool) {
	t.Ready += n
	t.ReadyMcpu += n * mcpu
	if lifecycle.OrdinaryCancel.Covers(alwaysRun) {
		t.ReadyCancellable += n
		t.ReadyCancellableMcpu += n * mcpu
	}
}

// countJobs fills Tallies.
func (l *Layout) countJobs() {
	l.Tallies = map[Bucket]Tally{}
	for i := range l.plan.entries {
		e := &l.plan.entries[i]
		shape := l.plan.Shapes[e.shape]
		t := Tally{Jobs: int64(e.count)}
		if lifecycle.NewJobState(e.links != nil).IsReady() {
			t.AddReady(int64(e.count), shape.CoresMcpu*shape.Copies(), e.alwaysRun)
		}
		bucket := Bucket{Group: e.groupRef(), Pool: shape.Pool}
		l.Tallies[bucket] = l.Tallies[bucket].Plus(t)
	}
}

// Plus returns the sum of two tallies.
func (t Tally) Plus(u Tally) Tally {
	t.Jobs += u.Jobs
	t.Ready += u.Ready
	t.ReadyMcpu += u.ReadyMcpu
	t.ReadyCancellable += u.ReadyCancellable
	t.ReadyCancellableMcpu += u.ReadyCancellableMcpu
	return t
}

// Ready is the number of jobs that have no parent.
func (l *Layout) Ready() (n int64) {
	for _, t := range l.Tallies {
		n += t.Ready
	}
	return n
}
