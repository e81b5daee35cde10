package db_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/capacity"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/schedule"
	"example.com/sheaf/db"
)

// inRound does something to a batch's first n Ready jobs, in the round that starts them.
func (f *fixture) inRound(id int64, n int, then func(*db.Round, []db.RunningAttempt) error) {
	f.t.Helper()
	lease, err := f.Lease(f.t.Context())
	f.ok(err)
	f.ok(f.InRound(f.t.Context(), lease.Epoch, func(r *db.Round) error {
		head, err := r.Peek(id, n, schedule.Skip{})
		if err != nil {
			return err
		}
		var ids []int64
		for _, job := range head {
			ids = append(ids, job.JobID)
		}
		attempts, err := r.Start(id, ids)
		if err != nil || then == nil {
			return err
		}
		return then(r, attempts)
	}))
}

func (f *fixture) readyMcpu() map[string]map[string]int64 {
	f.t.Helper()
	byPool, err := f.ReadyMcpu(f.t.Context())
	f.ok(err)
	return byPool
}

func (f *fixture) demand() []*capacity.Queue {
	f.t.Helper()
	queues, err := f.Demand(f.t.Context())
	f.ok(err)
	return queues
}

// weighed sums the weights of the jobs that bear each of the names, and fails on any other.
func (f *fixture) weighed(seen []capacity.SampledJob, names ...string) map[string]float64 {
	f.t.Helper()
	sums := map[string]float64{}
	for _, job := range seen {
		i := slices.IndexFunc(names, func(name string) bool { return capacity.NameOf(name) == job.Name })
		if i < 0 {
			f.t.Fatalf("%+v is none of %q", job, names)
		}
		sums[names[i]] += job.Weight
	}
	return sums
}

func TestReadyMcpuCountsWhatCouldStart(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		f.equal("an empty queue", f.readyMcpu(), "map[]")
		f.ok(f.CreateProject(t.Context(), batch.NewProject{Name: "lab"}, nil))
		lab := plainBatch
		lab.ProjectID, lab.Settings.MaxRunning = 2, new(int64(3))
		limited := f.createAs(lab, f.firstBunch(jobs(array(100))))
		plain := f.create(jobs(`"name":"a",`+array(5), `"after":["a"]`, `"resources":{"cpu":2,"pool":"highmem"}`, `"name":"db","service":{"instances":3}`))
		cancelled, gone := f.create(jobs(array(7), `"always_run":true,"resources":{"cpu":0.25}`)), f.create(jobs(array(9)))
		f.done(f.Cancel(t.Context(), db.Actor{}, cancelled))
		f.done(f.Delete(t.Context(), gone))
		f.done(f.add(f.open(0), 1, array(11)))
		f.equal("before", f.readyMcpu(), "map[highmem:map[default:2000] standard:map[default:8250 lab:3000]]")
		f.inRound(plain, 2, nil)
		f.inRound(limited, 3, nil)
		f.equal("after some have started", f.readyMcpu(), "map[highmem:map[default:2000] standard:map[default:6250]]")
	})
}

func TestDemandIsExactWhenJobsAreFew(t *testing.T) {
	long := strings.Repeat("é", 500)
	for _, staging := range []bool{false, true} {
		t.Run(fmt.Sprint("staging ", staging), func(t *testing.T) {
			each(t, func(t *testing.T, f *fixture) {
				members := []string{`"name":"first","priority":99,` + array(3), `"name":"` + long + `",` + array(1500), `"after":["first"]`}
				for priority := range 12 {
					members = append(members, fmt.Sprintf(`"priority":%d`, priority))
				}
				id := f.create(jobs(members...))
				if staging {
					start := int(f.startOf(f.reserve(id, 50)))
					f.done(f.add(id, 2, `"name":"staged",`+span(start, start+49)))
				}
				f.done(f.add(id, db.NewUpdate, `"name":"late"`))
				f.inRound(id, 3, func(r *db.Round, attempts []db.RunningAttempt) error {
					return r.Finish(id, []db.EndedAttempt{{RunningAttempt: attempts[0], Result: lifecycle.Result{Outcome: batch.OutcomeLost}, EndedAt: f.Clock.Now(), Retry: &db.Retry{Delay: time.Hour}}})
				})
				f.Advance(time.Minute)
				queues := f.demand()
				f.equal("queues", len(queues), 1)
				q := queues[0]
				f.equal("totals", []any{q.Project, q.Pool, q.NReady, q.ReadyMcpu, len(q.Ready)}, "[default standard 1514 1514000 1514]")
				f.equal("Ready", f.weighed(q.Ready, "", "first", "late", long), map[string]float64{"": 12, "first": 1, "late": 1, long: 1500})
				f.equal("Running", []any{f.weighed(q.Running, "first"), q.Running[0].Age, q.Running[0].Shape.CoresMcpu}, "[map[first:2] 1m0s 1000]")
			})
		})
	}
}

func TestDemandSamplesALongQueueEvenly(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.create(jobs(`"name":"head",`+items(4000), `"name":"urgent","priority":5,`+array(300)))
		start := int(f.startOf(f.reserve(id, 3000)))
		f.done(f.add(id, 2, `"name":"staged",`+span(start, start+2999)))
		f.done(f.add(id, db.NewUpdate, `"parent_ids":[1],`+array(2000), `"name":"tail",`+array(6000)))
		f.create(jobs(`"name":"small",` + array(3)))
		var sample []capacity.SampledJob
		for _, q := range f.demand() {
			sample = append(sample, q.Ready...)
		}
		want := map[string]float64{"head": 4000, "urgent": 300, "tail": 6000, "small": 3}
		got := f.weighed(sample, slices.Collect(maps.Keys(want))...)
		if len(sample) > 2100 || !maps.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= b/20 }) {
			t.Errorf("a sample of %d gives %v, want about %v", len(sample), got, want)
		}
	})
}

func TestDemandOfManyBatchesIsBoundedAndItsTotalsExact(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		for range 60 {
			f.create(jobs(array(100)))
		}
		var ready, sampled, unseen int64
		for _, q := range f.demand() {
			if ready, sampled = ready+q.NReady, sampled+int64(len(q.Ready)); len(q.Ready) == 0 {
				unseen++
			}
		}
		f.equal("ready, sampled, and batches not sampled", []int64{ready, sampled, unseen}, "[6000 2000 10]")
	})
}
