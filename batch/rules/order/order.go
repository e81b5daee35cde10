// Package order decides the order in which jobs get their ids, and finds cycles among them. The
// server uses it for one request and the SDK for a whole submission, so both give the same ids.
//
// Jobs keep the order in which they were given, except that a job gets a higher id than all those
// that it names in after or after_each. Start at [Sort].
package order

import (
	"container/heap"
	"fmt"
	"iter"
	"sort"
)

// Spec is what ordering needs to know of one job or array.
type Spec struct {
	Name string
	// ElementNames has the names that an array's items give to its elements, if the array has no
	// Name of its own. An element without a name has "".
	ElementNames []string
	After        []string
	AfterEach    []string
}

// Names yields each name in the spec, with the index of the element that has it, or with WholeSpec.
func (s Spec) Names() iter.Seq2[string, int32] {
	return func(yield func(string, int32) bool) {
		if s.Name != "" {
			yield(s.Name, WholeSpec)
			return
		}
		for i, name := range s.ElementNames {
			if name != "" && !yield(name, int32(i)) {
				return
			}
		}
	}
}

// WholeSpec stands in place of an element's index for a job, or for all of an array.
const WholeSpec = -1

// References yields the names that the spec waits for: those in After, and then those in AfterEach.
func (s Spec) References() iter.Seq[Reference] {
	return func(yield func(Reference) bool) {
		for i, name := range s.After {
			if !yield(Reference{Name: name, Index: i}) {
				return
			}
		}
		for i, name := range s.AfterEach {
			if !yield(Reference{Name: name, Index: i, Each: true}) {
				return
			}
		}
	}
}

// Reference is one name in a spec's after or, if Each is set, in its after_each.
type Reference struct {
	Name  string
	Index int
	Each  bool
}

// Pointer is the reference's JSON Pointer within its spec.
func (r Reference) Pointer() string {
	if r.Each {
		return fmt.Sprintf("/after_each/%d", r.Index)
	}
	return fmt.Sprintf("/after/%d", r.Index)
}

// Graph is the specs to be sorted. Sort keeps neither specs nor names, so a Graph may hold them on disk.
type Graph interface {
	// Len is the number of specs.
	Len() int
	// Spec returns the spec at a position, counted from 0 in the order in which they were given.
	Spec(position int32) (Spec, error)
	// NameID returns a name's index in Sort's nameCounts. It may return false for any name that no
	// spec has, and for any that no spec waits for.
	NameID(name string) (id int32, ok bool)
}

// Sort returns the specs' positions in the order of their ids, or else the cycles that prevent one.
// Its only errors are those of graph.Spec.
//
// nameCounts says how often [Spec.Names] yields each name over all the specs, and is overwritten.
// A name stands between the specs that have it and those that wait for it, so m jobs after n jobs
// cost m + n steps. Sort takes 8 bytes for each spec, 4 for each name, and 8 for each reference to a
// name whose jobs have not all been placed yet.
func Sort(graph Graph, nameCounts []int32) (sequence []int32, cycles []Cycle, err error) {
	s := &sorter{
		graph:      graph,
		sequence:   make([]int32, 0, graph.Len()),
		waitCounts: make([]int32, graph.Len()),
		unplaced:   nameCounts,
		lastWaiter: make([]int32, len(nameCounts)),
	}
	for position := range int32(graph.Len()) {
		if err := s.add(position); err != nil {
			return nil, nil, err
		}
	}
	if len(s.sequence) == graph.Len() {
		return s.sequence, nil, nil
	}
	cycles, err = s.findCycles()
	return nil, cycles, err
}

// sorter is a topological sort that always takes the earliest spec that waits for nothing.
type sorter struct {
	graph Graph
	// sequence has the specs that have been placed.
	sequence []int32
	// waitCounts says, by position, how many of a spec's references still hold it back.
	waitCounts []int32
	// unplaced says, by name id, how many uses of the name have not been placed.
	unplaced []int32
	// waiters holds a linked list for each name, which starts at lastWaiter[id]. Links count from 1,
	// so that 0 ends a list.
	waiters    []waiter
	lastWaiter []int32
	// ready has the specs that have stopped waiting and are not placed yet.
	ready positionHeap
}

type waiter struct{ position, previous int32 }

// pendingName returns a name's id if some spec that has the name is not placed yet.
func (s *sorter) pendingName(name string) (id int32, ok bool) {
	id, ok = s.graph.NameID(name)
	return id, ok && s.unplaced[id] > 0
}

// add places the next spec if it waits for nothing, and then every earlier one that this unblocks.
func (s *sorter) add(position int32) error {
	spec, err := s.graph.Spec(position)
	if err != nil {
		return err
	}
	for ref := range spec.References() {
		id, pending := s.pendingName(ref.Name)
		if pending {
			s.waiters = append(s.waiters, waiter{position, s.lastWaiter[id]})
			s.lastWaiter[id] = int32(len(s.waiters))
			s.waitCounts[position]++
		}
	}
	if s.waitCounts[position] > 0 {
		return nil
	}
	s.place(position, spec)
	for s.ready.Len() > 0 {
		position = int32(heap.Pop(&s.ready).(int))
		spec, err = s.graph.Spec(position)
		if err != nil {
			return err
		}
		s.place(position, spec)
	}
	return nil
}

func (s *sorter) place(position int32, spec Spec) {
	s.sequence = append(s.sequence, position)
	for name := range spec.Names() {
		id, ok := s.graph.NameID(name)
		if !ok {
			continue
		}
		s.unplaced[id]--
		if s.unplaced[id] == 0 {
			s.unblockWaiters(id)
		}
	}
}

func (s *sorter) unblockWaiters(nameID int32) {
	for link := s.lastWaiter[nameID]; link > 0; link = s.waiters[link-1].previous {
		position := s.waiters[link-1].position
		s.waitCounts[position]--
		if s.waitCounts[position] == 0 {
			heap.Push(&s.ready, int(position))
		}
	}
}

// positionHeap is a container/heap that gives its lowest position first.
type positionHeap struct{ sort.IntSlice }

func (h *positionHeap) Push(position any) { h.IntSlice = append(h.IntSlice, position.(int)) }

func (h *positionHeap) Pop() any {
	last := h.IntSlice[h.Len()-1]
	h.IntSlice = h.IntSlice[:h.Len()-1]
	return last
}
