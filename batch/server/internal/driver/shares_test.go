package driver_test

import (
	"testing"
	"time"

	"example.com/sheaf/batch"
)

func (h harness) share(shares map[string]batch.Share) {
	h.cores, h.driverConfig.Pools[0].Shares = 10, shares
	for name := range shares {
		h.did(h.App.CreateProject(ctx, h.admin, batch.NewProject{Name: name}, ""))
	}
}

func (h harness) flood(project string, preemptible bool) int64 {
	return h.submit(`{"project": %q, "jobs": [{"command": "wait", "resources": {"preemptible": %t}, "array": {"count": 20}}]}`, project, preemptible)
}

func TestProjectsGetTheirReservationsAndShareTheRest(t *testing.T) {
	each(t, func(h harness) {
		h.share(map[string]batch.Share{"a": {ReservedMcpu: 1000, Weight: 1}, "b": {ReservedMcpu: 1000, Weight: 3}})
		a, b := h.flood("a", true), h.flood("b", true)
		h.drive()
		h.awaitCounts(a, batch.Counts{Running: 3, Ready: 17})
		h.awaitCounts(b, batch.Counts{Running: 7, Ready: 13})
	})
}

func TestAProjectStaysWithinItsLimitAndOthersPassIt(t *testing.T) {
	each(t, func(h harness) {
		h.share(map[string]batch.Share{"a": {LimitMcpu: 4000, Weight: 1}})
		h.drive()
		a := h.flood("a", true)
		h.awaitCounts(a, batch.Counts{Running: 4, Ready: 16})
		h.await(h.submit(`{"project": "default", "priority": -100, "jobs": [{"command": "true"}]}`), "Success")
		h.running(a, 1).end(exit(0))
		h.awaitCounts(a, batch.Counts{Success: 1, Running: 4, Ready: 15})
	})
}

func TestBorrowedCoresAreTakenBackOnlyFromPreemptibleJobs(t *testing.T) {
	each(t, func(h harness) {
		h.share(map[string]batch.Share{"owner": {ReservedMcpu: 4000, Weight: 1}, "borrower": {Weight: 1}})
		h.drive()
		firm := h.submit(`{"project": "borrower", "jobs": [{"command": "wait", "resources": {"preemptible": false}, "array": {"count": 5}}]}`)
		loose := h.flood("borrower", true)
		h.awaitCounts(loose, batch.Counts{Running: 5, Ready: 15})
		owner := h.submit(`{"project": "owner", "jobs": [{"command": "wait", "array": {"count": 4}}]}`)
		h.awaitCounts(owner, batch.Counts{Running: 4})
		h.awaitCounts(loose, batch.Counts{Running: 1, Ready: 19})
		h.wantOutcomes(loose, 5, "lost")
		h.wantStarts(firm, 1, 2, 3, 4, 5)
		h.awaitCounts(firm, batch.Counts{Running: 5})
	})
}

// Each borrower keeps out one job that the owner's 4 cores cover.
func TestAReservationIsTakenBackHoweverTheMachineIsFilled(t *testing.T) {
	for name, c := range map[string]struct {
		resources string
		memory    int64
		evicted   batch.Counts
	}{
		"by one job that straddles the parts": {`{"cpu": 10, "memory": "1M"}`, 100e9, batch.Counts{Ready: 20}},
		"by memory":                           {`{"cpu": 1}`, 20e9, batch.Counts{Running: 1, Ready: 19}},
		"from another pool":                   {`{"cpu": 1, "memory": "highmem"}`, 100e9, batch.Counts{Running: 6, Ready: 14}},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(h harness) {
				h.share(map[string]batch.Share{"owner": {ReservedMcpu: 4000, Weight: 1}, "borrower": {Weight: 1}})
				h.memory = c.memory
				h.drive()
				borrower := h.submit(`{"project": "borrower", "jobs": [{"command": "wait", "resources": %s, "array": {"count": 20}}]}`, c.resources)
				h.running(borrower, 1)
				h.running(h.submit(`{"project": "owner", "jobs": [{"command": "wait", "resources": {"cpu": 4}}]}`), 1)
				h.awaitCounts(borrower, c.evicted)
			})
		})
	}
}

func TestRoomThatComesFreeIsKeptForTheProjectThatReservedIt(t *testing.T) {
	each(t, func(h harness) {
		h.share(map[string]batch.Share{"owner": {ReservedMcpu: 4000, Weight: 1}, "borrower": {Weight: 1}})
		h.drive()
		borrower := h.submit(`{"project": "borrower", "jobs": [{"command": "wait", "resources": {"cpu": 5, "preemptible": false}, "array": {"count": 1000}}]}`)
		owner := h.submit(`{"project": "owner", "jobs": [{"command": "wait", "resources": {"cpu": 4}}]}`)
		eventually(h, "the owner's job", "Running", func() string {
			if running := h.processes(); len(running) == 2 && h.process(owner, 1) == nil {
				running[0].end(exit(0))
			}
			time.Sleep(20 * time.Millisecond)
			return h.states(owner)
		})
		if h.batch(borrower).Counts.Ready == 0 {
			h.t.Errorf("the owner had to wait for all of the borrower's jobs")
		}
	})
}

func TestNoRoomIsKeptForJobsThatTheProjectsOwnKeepOut(t *testing.T) {
	each(t, func(h harness) {
		h.share(map[string]batch.Share{"owner": {ReservedMcpu: 6000, Weight: 1}})
		h.memory = 18e9
		h.drive()
		h.awaitCounts(h.flood("owner", true), batch.Counts{Running: 4, Ready: 16})
		h.running(h.submit(`{"priority": 1, "jobs": [{"command": "wait", "resources": {"memory": "1M"}}]}`), 1)
	})
}
