package capacity

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"example.com/sheaf/batch"
)

// Divide splits a pool's millicores between projects: first the reservations, then the rest by
// weight up to each demand, then what is still left by weight up to each limit.
//
// demand is running plus queued. A project that has no share has a weight of 1. One whose weight is
// 0 gets, beyond its reservation, only what no other wants. Reservations that come to more than the
// total shrink in proportion.
func Divide(totalMcpu int64, shares map[string]batch.Share, demand map[string]int64) map[string]int64 {
	all := make(map[string]batch.Share, len(shares)+len(demand))
	for project := range demand {
		all[project] = batch.Share{Weight: 1}
	}
	maps.Copy(all, shares)
	d := division{left: max(0, totalMcpu), allocations: make(map[string]int64, len(all))}
	for project := range all {
		d.allocations[project] = 0
	}
	reserved := func(project string) int64 { return reservedNow(all[project], demand[project]) }
	wanted := func(project string) int64 { return withinLimit(all[project], demand[project]) }
	weight := func(project string) float64 { return all[project].Weight }

	d.distribute(reserved, func(project string) float64 { return float64(reserved(project)) })
	d.distribute(wanted, weight)
	d.distribute(wanted, func(string) float64 { return 1 })
	d.distribute(func(project string) int64 { return withinLimit(all[project], totalMcpu) }, weight)
	return d.allocations
}

func withinLimit(s batch.Share, mcpu int64) int64 {
	if s.LimitMcpu > 0 {
		return min(mcpu, s.LimitMcpu)
	}
	return mcpu
}

// reservedNow is the part of a reservation that is not lent out.
func reservedNow(s batch.Share, demand int64) int64 {
	if s.Static {
		return s.ReservedMcpu
	}
	return min(s.ReservedMcpu, demand)
}

// division is one call of Divide: the millicores that are left, and those that each project has so far.
type division struct {
	left        int64
	allocations map[string]int64
}

// distribute hands out what is left by weight, taking no project past its ceiling. Those that fill
// soonest go first, so that what they cannot take falls to the others in a single pass.
func (d *division) distribute(ceiling func(string) int64, weight func(string) float64) {
	type candidate struct {
		project string
		room    int64
		// weightFromHere is the weight of this candidate and all later ones.
		weight, weightFromHere float64
	}
	var candidates []candidate
	for project, allocated := range d.allocations {
		c := candidate{project: project, room: ceiling(project) - allocated, weight: weight(project)}
		if c.room > 0 && c.weight > 0 {
			candidates = append(candidates, c)
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(
			cmp.Compare(float64(a.room)/a.weight, float64(b.room)/b.weight),
			cmp.Compare(a.project, b.project),
		)
	})
	var sum float64
	for i := len(candidates) - 1; i >= 0; i-- {
		sum += candidates[i].weight
		candidates[i].weightFromHere = sum
	}
	for _, c := range candidates {
		given := min(c.room, d.left)
		if due := math.Ceil(float64(d.left)*c.weight/c.weightFromHere - 1e-6); due < float64(given) {
			given = int64(due)
		}
		d.allocations[c.project] += given
		d.left -= given
	}
}
