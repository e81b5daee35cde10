package client

import (
	"container/heap"
	"fmt"
	"slices"
	"sort"
	"strings"

	"example.com/sheaf/batch"
)

// ordering gives ids as the server does within one request: in the caller's order, except that a
// job moves behind those that it names.
type ordering struct {
	*graph
	next int32
	// unplaced and lastWaiter are by name, and blocked by entry.
	unplaced, lastWaiter, blocked []int32
	// waiters is a linked list for each name. Links count from 1.
	waiters []waiter
	freed   entryHeap
}

type waiter struct{ entry, previous int32 }

type entryHeap struct{ sort.IntSlice }

func (h *entryHeap) Push(entry any) { h.IntSlice = append(h.IntSlice, entry.(int)) }

func (h *entryHeap) Pop() (entry any) {
	entry, h.IntSlice = h.IntSlice[h.Len()-1], h.IntSlice[:h.Len()-1]
	return entry
}

// order sets the sequence and the offsets, unless it finds a fault.
func (g *graph) order() error {
	g.sequence = make([]int32, 0, len(g.entries))
	o := ordering{graph: g}
	if !g.linked {
		for i := range g.entries {
			o.place(int32(i))
		}
		return nil
	}
	o.unplaced, o.lastWaiter, o.blocked = make([]int32, len(g.bearers)), make([]int32, len(g.bearers)), make([]int32, len(g.entries))
	first := 0
	for i, b := range g.bearers {
		if b.name != g.bearers[first].name {
			first = i
		}
		o.unplaced[first]++
	}
	for i := range g.entries {
		if err := o.arrive(int32(i)); err != nil {
			return err
		}
	}
	if stuck := slices.IndexFunc(o.blocked, func(n int32) bool { return n > 0 }); stuck >= 0 {
		return o.reportCycle(int32(stuck))
	}
	return nil
}

func (o *ordering) place(index int32) {
	o.sequence = append(o.sequence, index)
	o.entries[index].offset, o.next = o.next, o.next+o.entries[index].count
}

// references lists the names that a spec waits for.
func references(spec *batch.Spec) []string { return slices.Concat(spec.After, spec.AfterEach) }

func referencePointer(spec *batch.Spec, i int) string {
	if i < len(spec.After) {
		return fmt.Sprintf("/after/%d", i)
	}
	return fmt.Sprintf("/after_each/%d", i-len(spec.After))
}

// arrive places an entry if it waits for nothing, and then every earlier one that this frees.
func (o *ordering) arrive(index int32) error {
	spec, r, err := o.spec(index)
	if err != nil {
		return err
	}
	for i, name := range references(spec) {
		switch from, to := o.find(name); {
		case from == to || o.unplaced[from] == 0:
		case o.ownStart != 0:
			o.faults.addFault(Fault{int(index), string(r.origin), referencePointer(spec, i), "names a job whose id is not lower than this job's"})
		default:
			o.waiters = append(o.waiters, waiter{index, o.lastWaiter[from]})
			o.lastWaiter[from] = int32(len(o.waiters))
			o.blocked[index]++
		}
	}
	for o.blocked[index] == 0 {
		o.place(index)
		o.release(spec)
		if o.freed.Len() == 0 {
			break
		}
		index = int32(heap.Pop(&o.freed).(int))
		spec, _, err = o.spec(index)
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *ordering) release(placed *batch.Spec) {
	for name := range namesOf(placed) {
		from, _ := o.find(name)
		o.unplaced[from]--
		if o.unplaced[from] > 0 {
			continue
		}
		for link := o.lastWaiter[from]; link > 0; link = o.waiters[link-1].previous {
			waiting := o.waiters[link-1].entry
			o.blocked[waiting]--
			if o.blocked[waiting] == 0 {
				heap.Push(&o.freed, int(waiting))
			}
		}
	}
}

// reportCycle walks from a blocked entry to one that it waits for, until it meets one again.
func (o *ordering) reportCycle(at int32) error {
	var names []string
	steps := map[int32]int{}
	for {
		spec, r, err := o.spec(at)
		if err != nil {
			return err
		}
		waitsFor := references(spec)
		i := slices.IndexFunc(waitsFor, func(name string) bool {
			from, to := o.find(name)
			return from < to && o.unplaced[from] > 0
		})
		if start, met := steps[at]; met {
			o.faults.addFault(Fault{int(at), string(r.origin), referencePointer(spec, i), "makes a cycle, in which each waits for the next: " + spellCycle(names[start:])})
			return nil
		}
		steps[at], names = len(names), append(names, batch.Quote(waitsFor[i]))
		from, to := o.find(waitsFor[i])
		at = int32(len(o.entries))
		for _, b := range o.bearers[from:to] {
			if o.blocked[b.entry] > 0 {
				at = min(at, b.entry)
			}
		}
	}
}

func spellCycle(names []string) string {
	const longest = 20
	own := names[len(names)-1]
	if len(names) > longest {
		names = append(names[:longest-1:longest-1], "…", own)
	}
	return own + " → " + strings.Join(names, " → ")
}
