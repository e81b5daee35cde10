package client

import (
	"cmp"
	"iter"
	"slices"
	"sort"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/order"
	"example.com/sheaf/batch/rules/validate"
)

// orderSpec returns the spec's names, and those that it waits for.
func orderSpec(spec *batch.Spec) order.Spec {
	result := order.Spec{Name: spec.Label(), After: spec.After, AfterEach: spec.AfterEach}
	if result.Name != "" || spec.Array == nil {
		return result
	}
	result.ElementNames = make([]string, len(spec.Array.Items))
	for i, item := range spec.Array.Items {
		for _, v := range decode.Item(nil, item, new(validate.Faults)) {
			if v.Name == "name" {
				result.ElementNames[i] = v.Value
			}
		}
	}
	return result
}

// references yields the names that a spec waits for, without the cost of reading its items.
func references(spec *batch.Spec) iter.Seq[order.Reference] {
	return order.Spec{After: spec.After, AfterEach: spec.AfterEach}.References()
}

// order sets the sequence and the entries' offsets as the server would within one request, unless
// it finds a fault.
func (g *graph) order() error {
	if g.hasEdges && g.ownFirstID == 0 {
		return g.sort()
	}
	sequence := make([]int32, len(g.entries))
	for i := range sequence {
		sequence[i] = int32(i)
	}
	g.setSequence(sequence)
	if g.hasEdges {
		return g.checkOwnOrder()
	}
	return nil
}

func (g *graph) setSequence(sequence []int32) {
	g.sequence = sequence
	var next int32
	for _, index := range sequence {
		g.entries[index].offset = next
		next += g.entries[index].count
	}
	slices.SortFunc(g.countedArrays, func(a, b countedArray) int {
		return cmp.Compare(g.entries[a.entry].offset, g.entries[b.entry].offset)
	})
	var saved int32
	for i, array := range g.countedArrays {
		g.countedArrays[i].savedBefore = saved
		saved += g.entries[array.entry].count - 1
	}
}

// requestJobsUpTo is how many jobs the limits count from the first up to the one at an offset.
func (g *graph) requestJobsUpTo(offset int64) int64 {
	begun := sort.Search(len(g.countedArrays), func(i int) bool {
		return int64(g.entries[g.countedArrays[i].entry].offset) > offset
	})
	if begun == 0 {
		return offset + 1
	}
	latest := g.countedArrays[begun-1]
	e := g.entries[latest.entry]
	return offset + 1 - int64(latest.savedBefore) - min(offset-int64(e.offset), int64(e.count)-1)
}

func (g *graph) sort() error {
	nameCounts := make([]int32, len(g.nameUses))
	first := 0
	for i, use := range g.nameUses {
		if use.name != g.nameUses[first].name {
			first = i
		}
		nameCounts[first]++
	}
	sequence, cycles, err := order.Sort(spooledGraph{g}, nameCounts)
	if err != nil {
		return err
	}
	for _, cycle := range cycles {
		given, err := g.record(cycle.Position)
		if err != nil {
			return err
		}
		g.faults.addFault(Fault{
			Job: int(cycle.Position), Origin: string(given.origin), Pointer: cycle.Pointer, Detail: cycle.Detail,
		})
	}
	g.setSequence(sequence)
	return nil
}

// checkOwnOrder is for jobs that bring their own ids, and so cannot move behind those that they name.
func (g *graph) checkOwnOrder() error {
	offsets := newResolver(g, 0, false) // With a first id of 0, ids are offsets.
	for index, e := range g.entries {
		spec, given, err := g.spec(int32(index))
		if err != nil {
			return err
		}
		for ref := range references(spec) {
			named := offsets.idsNamed(ref.Name)
			if len(named) > 0 && named[len(named)-1].Last >= int64(e.offset) {
				g.faults.addFault(Fault{
					Job:     index,
					Origin:  string(given.origin),
					Pointer: ref.Pointer(),
					Detail:  "names a job whose id is not lower than this job's",
				})
			}
		}
	}
	return nil
}

// spooledGraph is an order.Graph that reads each spec from the spool when it is asked for.
type spooledGraph struct{ *graph }

func (g spooledGraph) Len() int { return len(g.entries) }

func (g spooledGraph) Spec(index int32) (order.Spec, error) {
	spec, _, err := g.spec(index)
	if err != nil {
		return order.Spec{}, err
	}
	return orderSpec(spec), nil
}

// NameID is the index of the name's first use.
func (g spooledGraph) NameID(name string) (int32, bool) {
	from, to := g.findName(name)
	return int32(from), from < to
}
