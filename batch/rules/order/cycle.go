package order

import (
	"fmt"
	"slices"
	"strings"

	"example.com/sheaf/batch"
)

// Cycle is a fault at one reference of the spec at Position.
type Cycle struct {
	Position int32
	// Pointer is within that spec.
	Pointer string
	Detail  string
}

// step is one move of a walk, from a spec along one of its references.
type step struct {
	from int32
	ref  Reference
}

// findCycles walks from each spec that is still waiting to one that it waits for. There always is
// one, so every walk ends in a cycle: a new one if the walk meets itself, and a known one if it meets
// an earlier walk.
func (s *sorter) findCycles() ([]Cycle, error) {
	firstWaiting, err := s.firstWaitingByName()
	if err != nil {
		return nil, err
	}
	var cycles []Cycle
	visited := make([]bool, s.graph.Len())
	for position := range int32(s.graph.Len()) {
		var walk []step
		at := position
		for s.waitCounts[at] > 0 && !visited[at] {
			visited[at] = true
			spec, err := s.graph.Spec(at)
			if err != nil {
				return nil, err
			}
			for ref := range spec.References() {
				id, pending := s.pendingName(ref.Name)
				if pending {
					walk = append(walk, step{at, ref})
					at = firstWaiting[id]
					break
				}
			}
		}
		start := slices.IndexFunc(walk, func(s step) bool { return s.from == at })
		if start >= 0 {
			cycles = append(cycles, newCycle(walk[start:]))
		}
	}
	return cycles, nil
}

// firstWaitingByName returns, by name id, the first spec that has the name and is still waiting.
func (s *sorter) firstWaitingByName() ([]int32, error) {
	first := make([]int32, len(s.unplaced))
	for position, waitCount := range slices.Backward(s.waitCounts) {
		if waitCount == 0 {
			continue
		}
		spec, err := s.graph.Spec(int32(position))
		if err != nil {
			return nil, err
		}
		for name := range spec.Names() {
			if id, ok := s.graph.NameID(name); ok {
				first[id] = int32(position)
			}
		}
	}
	return first, nil
}

// newCycle describes steps, of which the last leads back to the spec that the first starts from.
func newCycle(steps []step) Cycle {
	const maxShown = 20
	ownName := batch.Quote(steps[len(steps)-1].ref.Name)
	names := []string{ownName}
	for _, s := range steps[:min(len(steps), maxShown)-1] {
		names = append(names, batch.Quote(s.ref.Name))
	}
	if len(steps) > maxShown {
		names = append(names, fmt.Sprintf("(%d more)", len(steps)-maxShown))
	}
	names = append(names, ownName)
	return Cycle{
		Position: steps[0].from,
		Pointer:  steps[0].ref.Pointer(),
		Detail:   "makes a cycle, in which each waits for the next: " + strings.Join(names, " → "),
	}
}
