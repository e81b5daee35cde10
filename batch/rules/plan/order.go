package plan

import (
	"container/heap"
	"fmt"
	"iter"
	"slices"
	"sort"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/validate"
)

// reference is one name in a spec's after or after_each.
type reference struct {
	name  string
	each  bool
	index int
}

func (e *entry) references() iter.Seq[reference] {
	return func(yield func(reference) bool) {
		if e.links == nil {
			return
		}
		for i, name := range e.links.after {
			if !yield(reference{name, false, i}) {
				return
			}
		}
		for i, name := range e.links.afterEach {
			if !yield(reference{name, true, i}) {
				return
			}
		}
	}
}

func (p *Plan) referencePointer(e *entry, ref reference) string {
	field := "after"
	if ref.each {
		field = "after_each"
	}
	return fmt.Sprintf("%s/%s/%d", p.pointer(e), field, ref.index)
}

// nameNode stands between the entries that bear a name and those that wait for it, so that m jobs
// after n jobs cost m + n steps to order.
type nameNode struct {
	bearers, waiters []int32
	unplaced         int
}

// order gives each entry its offset. When the server gives the ids, entries keep the order of the
// request, except that one moves behind those it names.
func (p *Plan) order(faults *validate.Faults) {
	nodes := p.nameNodes(faults)
	p.waitsForNames = len(nodes) > 0
	if p.waitsForNames {
		sequence, blocked := p.sequence(nodes)
		if len(sequence) < len(p.entries) {
			p.reportCycles(nodes, blocked, faults)
			p.unordered = true
		} else if p.FirstID == 0 && !slices.IsSorted(sequence) {
			sorted := make([]entry, len(sequence))
			for i, position := range sequence {
				sorted[i] = p.entries[position]
			}
			p.entries = sorted
		}
	}
	p.named = make(map[string]idset.Set, len(nodes))
	var next int32
	for i := range p.entries {
		e := &p.entries[i]
		e.offset, next = next, next+e.count
		for name, offsets := range e.names() {
			if nodes[name] != nil {
				p.named[name] = p.named[name].Append(offsets)
			}
		}
	}
}

// mostHeldNames bounds the names that a request waits for beyond as many as it bears. A name takes
// a few bytes to send, and hundreds to look up.
const mostHeldNames = 100_000

func (p *Plan) nameNodes(faults *validate.Faults) map[string]*nameNode {
	nodes, most := map[string]*nameNode{}, mostHeldNames
	for i := range p.entries {
		for range p.entries[i].names() {
			most++
		}
	}
	for i := range p.entries {
		for ref := range p.entries[i].references() {
			if nodes[ref.name] == nil && len(nodes) == most {
				faults.OverLimitf(p.referencePointer(&p.entries[i], ref), "%d different names of jobs outside it; use parent_ids", mostHeldNames)
				for i := range p.entries {
					p.entries[i].links = nil
				}
				return nil
			}
			if nodes[ref.name] == nil {
				nodes[ref.name] = &nameNode{}
			}
			nodes[ref.name].waiters = append(nodes[ref.name].waiters, int32(i))
		}
	}
	for i := range p.entries {
		for name := range p.entries[i].names() {
			if node := nodes[name]; node != nil {
				node.bearers = append(node.bearers, int32(i))
				node.unplaced++
			}
		}
	}
	return nodes
}

// sequence sorts the entries topologically, always taking the earliest that is free. Entries in or
// behind a cycle are left out, and keep a positive count in blocked.
func (p *Plan) sequence(nodes map[string]*nameNode) (sequence, blocked []int32) {
	blocked = make([]int32, len(p.entries))
	for _, node := range nodes {
		if node.unplaced > 0 {
			for _, waiter := range node.waiters {
				blocked[waiter]++
			}
		}
	}
	free := &positions{}
	for i, n := range blocked {
		if n == 0 {
			free.IntSlice = append(free.IntSlice, i) // ascending, so already a heap
		}
	}
	for free.Len() > 0 {
		i := heap.Pop(free).(int)
		sequence = append(sequence, int32(i))
		for name := range p.entries[i].names() {
			node := nodes[name]
			if node == nil {
				continue
			}
			node.unplaced--
			if node.unplaced > 0 {
				continue
			}
			for _, waiter := range node.waiters {
				blocked[waiter]--
				if blocked[waiter] == 0 {
					heap.Push(free, int(waiter))
				}
			}
		}
	}
	return sequence, blocked
}

type positions struct{ sort.IntSlice }

func (h *positions) Push(x any) { h.IntSlice = append(h.IntSlice, x.(int)) }

func (h *positions) Pop() any {
	last := h.IntSlice[h.Len()-1]
	h.IntSlice = h.IntSlice[:h.Len()-1]
	return last
}

// reportCycles follows blocked entries from name to name. Each has a blocked predecessor, so every
// walk ends in a cycle: a new one if it meets itself, and a reported one if it meets an earlier walk.
func (p *Plan) reportCycles(nodes map[string]*nameNode, blocked []int32, faults *validate.Faults) {
	type step struct {
		from int32
		ref  reference
	}
	visited := make([]bool, len(p.entries))
	for first := range p.entries {
		var walk []step
		at := int32(first)
		for blocked[at] > 0 && !visited[at] {
			visited[at] = true
			for ref := range p.entries[at].references() {
				if node := nodes[ref.name]; node.unplaced > 0 {
					node.bearers = node.bearers[slices.IndexFunc(node.bearers, func(i int32) bool { return blocked[i] > 0 }):]
					walk, at = append(walk, step{at, ref}), node.bearers[0]
					break
				}
			}
		}
		start := slices.IndexFunc(walk, func(s step) bool { return s.from == at })
		if start < 0 {
			continue
		}
		names := []string{walk[len(walk)-1].ref.name}
		for _, s := range walk[start:] {
			names = append(names, s.ref.name)
		}
		faults.Addf(p.referencePointer(&p.entries[at], walk[start].ref), "makes a cycle, in which each waits for the next: %s", spellOut(names))
	}
}

func spellOut(names []string) string {
	const longest = 20
	var shown []string
	for _, name := range names[:min(len(names)-1, longest)] {
		shown = append(shown, batch.Quote(name))
	}
	if hidden := len(names) - 1 - len(shown); hidden > 0 {
		shown = append(shown, fmt.Sprintf("(%d more)", hidden))
	}
	return strings.Join(append(shown, batch.Quote(names[0])), " → ")
}
