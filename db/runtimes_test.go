package db_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/capacity"
)

func (f *fixture) runtimes(projectID int64, names []capacity.Name) capacity.History {
	f.t.Helper()
	history, err := f.Runtimes(f.t.Context(), projectID, names)
	f.ok(err)
	return history
}

var oneRun = capacity.Runs{Count: 1, Millis: 500}

func TestRuntimesAddUpAndAreForgottenWhenOld(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		f.ok(f.AddRuntimes(t.Context(), 1, capacity.History{capacity.AllNames: oneRun, 1: oneRun, 3: oneRun}))
		f.ok(f.AddRuntimes(t.Context(), 2, capacity.History{capacity.AllNames: oneRun, 1: oneRun}))
		f.Advance(60 * 24 * time.Hour)
		f.ok(f.AddRuntimes(t.Context(), 1, capacity.History{capacity.AllNames: oneRun, 1: {Count: 2, Millis: 100}}))
		f.ok(f.PruneRuntimes(t.Context()))
		f.equal("all names", f.runtimes(1, nil), "map[0:{2 1000} 1:{3 600} 3:{1 500}]")
		f.equal("some names", f.runtimes(1, []capacity.Name{3, 5}), "map[0:{2 1000} 3:{1 500}]")
		f.Advance(31 * 24 * time.Hour)
		f.ok(f.PruneRuntimes(t.Context()))
		f.equal("after 91 days", []any{f.runtimes(1, nil), f.runtimes(2, nil)}, "[map[0:{2 1000} 1:{3 600}] map[]]")
	})
}

func TestRuntimesStayBoundedWhenEveryNameDiffers(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		nightly, name := capacity.NameOf("nightly"), func(i int) capacity.Name { return capacity.NameOf(fmt.Sprint("job ", i)) }
		f.ok(f.AddRuntimes(t.Context(), 1, capacity.History{capacity.AllNames: oneRun, nightly: oneRun.Plus(oneRun)}))
		for round := range 3 {
			runs := capacity.History{}
			for i := range 2600 {
				runs[name(round*2600+i)] = oneRun
			}
			f.Advance(time.Hour)
			f.ok(f.AddRuntimes(t.Context(), 1, runs))
		}
		kept := f.runtimes(1, nil)
		f.equal("rows, the total, a repeated name, the oldest and the newest",
			[]any{len(kept), kept[capacity.AllNames].Count, kept[nightly].Count, kept[name(0)].Count, kept[name(7799)].Count}, "[5001 1 2 0 1]")
	})
}

func TestThePlanIsStoredEvenWithManyPools(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		for _, n := range []int{2, 100} {
			plan := batch.Capacity{PlannedAt: new(f.Clock.Now())}
			for i := range n {
				plan.Pools = append(plan.Pools, batch.PoolCapacity{Pool: fmt.Sprint("p", i), Workers: int64(i), Notes: []string{strings.Repeat("n", 1000)}})
			}
			f.ok(f.SetCapacityPlan(t.Context(), plan))
			got, err := f.anotherServer().CapacityPlan(t.Context())
			f.ok(err)
			f.equal("the plan", []any{got.PlannedAt, got.Pools[:2], got.Pools[n-1].Workers}, []any{plan.PlannedAt, plan.Pools[:2], n - 1})
		}
	})
}
