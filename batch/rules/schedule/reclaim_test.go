package schedule

import (
	"slices"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/sizing"
)

func TestOnlyJobsThatAreInTheWayAreEvicted(t *testing.T) {
	const owner, borrower = 1, 2
	// The borrower's jobs are in the order of their starts, and a negative size cannot be preempted.
	for name, c := range map[string]struct {
		running      []int64
		ownReserve   int64
		wanted, want []int64
	}{
		"the youngest":                     {running: []int64{1000, 1000, 1000, 1000}, wanted: []int64{1000, 1000}, want: []int64{3, 4}},
		"a large one spares a younger one": {running: []int64{3000, 1000}, wanted: []int64{2000}, want: []int64{1}},
		"none if that would not be enough": {running: []int64{-3000, 1000}, wanted: []int64{2000}},
		"none if there is room":            {running: []int64{1000, 1000}, wanted: []int64{2000}},
		"none within its own reservation":  {running: []int64{2000, 2000}, ownReserve: 4000, wanted: []int64{2000}},
	} {
		s := ForMachine(nil, Resources{Mcpu: 4000}, 0)
		s.coreLimits[Scope{projectID: borrower}] = coreLimit{allocation: max(2000, c.ownReserve), reserved: c.ownReserve}
		var running []RunningJob
		for i, mcpu := range c.running {
			shape := batch.Shape{CoresMcpu: max(mcpu, -mcpu), Preemptible: mcpu > 0}
			s.AddRunning(1, borrower, shape)
			running = append(running, RunningJob{JobID: int64(i + 1), ProjectID: borrower, StartedAt: int64(i), Shape: shape})
		}
		e := Entitlement{scope: Scope{projectID: owner}}
		for _, mcpu := range c.wanted {
			e.jobs = append(e.jobs, batch.Shape{CoresMcpu: mcpu})
		}
		var got []int64
		for _, a := range s.Reclaim([]Entitlement{e}, running) {
			got = append(got, a.JobID)
		}
		if slices.Sort(got); !slices.Equal(got, c.want) {
			t.Errorf("%s: the jobs %v are evicted, want %v", name, got, c.want)
		}
	}
}

// reserve gives a project a reservation, and keeps it the room for these jobs.
func (b *bench) reserve(projectID, nCores int64, next ...batch.Shape) {
	who := Scope{projectID: projectID}
	b.coreLimits[who] = coreLimit{allocation: 1000 * nCores, reserved: 1000 * nCores}
	b.reserveRoomFor([]Entitlement{{who, next}})
}

func TestRoomIsKeptBetweenTwoJobsOfTheProjectThatReservedIt(t *testing.T) {
	b := newBench(10, 100)
	b.add(Batch{2, 1, 0, 1}, many(3, cores(4))...)
	b.coreLimits[Scope{projectID: 1}], b.sharedPools = coreLimit{allocation: 4000}, map[string]bool{"": true}
	b.wantRound(t, map[int64]int{2: 1})
	b.reserve(1, 4)
	b.coreLimits[Scope{projectID: 2}] = coreLimit{allocation: 6000}
	b.add(Batch{1, 1, 0, 2}, cores(8))
	b.end(0)
	b.wantRound(t, map[int64]int{2: 1})
}

func TestOnlyTheRoomThatIsKeptIsClosedToOthers(t *testing.T) {
	b := newBench(10, 100)
	b.reserve(1, 4, cores(4))
	b.add(Batch{1, 1, 0, 2}, many(20, cores(1))...)
	b.wantRound(t, map[int64]int{1: 6})
}

func TestAReservedJobThatFitsPassesALargerOneThatWaits(t *testing.T) {
	b := newBench(10, 100)
	b.add(Batch{1, 1, 0, 1}, cores(5), cores(6))
	b.wantRound(t, map[int64]int{1: 1})
	b.add(Batch{2, 1, 0, 2}, cores(1))
	b.add(Batch{3, 1, 0, 3}, cores(4), cores(1))
	b.reserve(3, 4, cores(4))
	b.wantRound(t, map[int64]int{3: 1})
}

func TestAProjectWithinItsReservationYieldsToNoOther(t *testing.T) {
	b := newBench(10, 100)
	b.add(Batch{1, 1, 0, 1}, cores(6))
	b.wantRound(t, map[int64]int{1: 1})
	b.add(Batch{2, 1, 0, 2}, cores(6))
	b.add(Batch{3, 1, 0, 3}, cores(1))
	b.reserve(2, 6)
	b.reserve(3, 2)
	b.reserveRoomFor([]Entitlement{{Scope{projectID: 2}, many(1, cores(6))}, {Scope{projectID: 3}, many(1, cores(1))}})
	b.wantRound(t, map[int64]int{3: 1})
}

func TestAWorkerAdmitsNoMorePodsThanAKubeletTakes(t *testing.T) {
	s := ForCluster(sizing.Pools{{Name: "p", Cores: 16, Scaling: batch.Scaling{MaxWorkers: 1}}})
	admitted := 0
	for tiny := (batch.Shape{Pool: "p", CoresMcpu: 1}); s.fit(1, tiny) == fits; admitted++ {
		s.AddRunning(1, 1, tiny)
	}
	if admitted != 110 {
		t.Errorf("%d pods are admitted", admitted)
	}
}
