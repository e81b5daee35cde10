package client

import (
	"fmt"
	"slices"
	"strconv"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/validate"
)

// cutter cuts an ordered graph into bunches whose jobs have their ids. The same jobs always give
// the same bunches, which is what lets a submission be repeated.
type cutter struct {
	*resolver
	// usual bounds a bunch of several specs, and most a bunch of one.
	usual, most load
	// dry is for a dry run, in which no bunch can see another. Its jobs go without ids and without
	// the edges between them, which are counted in ownEdges.
	dry              bool
	ownEdges, nReady int64

	bunch *bunch
	send  func(*bunch) error
}

// elements is the n of an array's that are to go as plain jobs, unless first is wholeEntry.
type elements struct{ first, n int32 }

func (c *cutter) run() error {
	c.bunch = &bunch{}
	for _, index := range c.sequence {
		if err := c.cut(index, elements{first: wholeEntry}); err != nil {
			return err
		}
	}
	return c.flush()
}

func (c *cutter) flush() error {
	full := c.bunch
	if len(full.parts) == 0 {
		return nil
	}
	c.bunch = &bunch{offset: full.offset + full.jobs}
	return c.send(full)
}

// makeRoom starts a new bunch unless this one takes l, and holds all or none of each set of ids
// that after_each names, since the server takes an array that lies in two requests for two arrays.
func (c *cutter) makeRoom(l load, arrays []idset.Set) error {
	first := c.start + c.bunch.offset
	straddles := func(ids idset.Set) bool { return ids[0].First < first && ids[len(ids)-1].Last >= first }
	if c.bunch.plus(l).within(c.usual) && !slices.ContainsFunc(arrays, straddles) {
		return nil
	}
	return c.flush()
}

func (c *cutter) inEarlierBunch(named []idset.Set) bool {
	return slices.ContainsFunc(named, func(ids idset.Set) bool { return ids[0].First < c.start+c.bunch.offset })
}

// add puts a spec in a bunch. named has the ids of our jobs that it waits for by name.
func (c *cutter) add(text []byte, p part, l load, named []idset.Set) error {
	l.specs, l.bytes = 1, int64(len(text))+1
	if err := c.makeRoom(l, nil); err != nil {
		return err
	}
	c.bunch.needsEarlier = c.bunch.needsEarlier || c.inEarlierBunch(named)
	c.bunch.add(text, p, l)
	return nil
}

func (c *cutter) cut(index int32, only elements) error {
	r, err := c.record(index)
	if err != nil {
		return err
	}
	id := c.start + int64(c.entries[index].offset)
	if !r.plain {
		return c.rewrite(index, id, only)
	}
	c.nReady++
	if !c.dry {
		r.text = slices.Concat(strconv.AppendInt([]byte(`{"job_id":`), id, 10), []byte(","), r.text[1:])
	}
	return c.add(r.text, part{entry: index, element: wholeEntry}, load{jobs: 1}, nil)
}

// rewrite gives a spec its id, and its parents' ids for their names.
func (c *cutter) rewrite(index int32, id int64, only elements) error {
	spec, r, err := c.spec(index)
	if err != nil {
		return err
	}
	m, err := readMembers(r.text)
	if err != nil {
		return err
	}
	count := int64(c.entries[index].count)
	l := c.resolve(spec, count, new(validate.Faults))
	edges, p := l.edges(count), part{entry: index, element: wholeEntry, after: l.left}
	if c.dry {
		if i := slices.IndexFunc(l.given, func(ids batch.IDRange) bool { return ids.Last >= id }); i >= 0 {
			return c.fatal(Fault{int(index), "", fmt.Sprintf("/parent_ids/%d", i), fmt.Sprintf("must be lower than the job's own id, %d", id)})
		}
		if len(spec.ParentIDs)+len(spec.After)+len(spec.AfterEach) == 0 {
			c.nReady += count
		}
		l = links{given: l.common().Within(batch.IDRange{First: 1, Last: c.start - 1}), left: l.foreign, foreignEach: l.foreignEach}
		c.ownEdges, edges = c.ownEdges+edges-l.edges(count), l.edges(count)
		p.after, p.afterEach, m = l.left, l.foreignEach, m.without("job_id")
		setList(m, "after_each", pick(spec.AfterEach, l.foreignEach))
	} else {
		m["job_id"] = strconv.AppendInt(nil, id, 10)
	}
	setList(m, "after", pick(spec.After, l.left))
	setList(m, "parent_ids", slices.Concat(l.given, l.resolved))
	if only.first != wholeEntry {
		return c.expand(spec, m, l, p, only)
	}
	text, err := marshal(m)
	if err != nil {
		return err
	}
	size := load{specs: 1, bytes: int64(len(text)) + 1, jobs: count, edges: edges, labels: count * labelBytes(spec)}
	named := slices.Concat(l.scattered, l.each)
	if err := c.makeRoom(size, l.each); err != nil {
		return err
	}
	if count == 1 || size.within(c.most) {
		return c.add(text, p, size, named)
	}
	if len(l.foreignEach) > 0 {
		return c.fatal(Fault{int(index), "", fmt.Sprintf("/after_each/%d", l.foreignEach[0]), "names an array of an earlier submission, so this one must fit in one request, and it does not"})
	}
	return c.expand(spec, m, l, p, elements{0, int32(count)})
}

// expand sends an array as plain jobs, each as the server would show it. A part of an array cannot
// be sent as an array, because its indexes would start from 0.
func (c *cutter) expand(spec *batch.Spec, m members, l links, p part, only elements) error {
	template, err := marshal(m.without("array", "after_each"))
	if err != nil {
		return err
	}
	size := load{jobs: 1, edges: l.common().Len() + int64(len(l.each))}
	for p.element = only.first; p.element < only.first+only.n; p.element++ {
		element, pointer := plan.Element{Index: int(p.element)}, "/array"
		if len(spec.Array.Items) > 0 {
			element.Item, pointer = spec.Array.Items[p.element], "/array/items/"+strconv.Itoa(element.Index)
		}
		for _, ids := range l.each {
			element.EachParents = append(element.EachParents, ids[0].First+int64(p.element))
		}
		text, err := expandElement(template, element)
		if err != nil {
			c.blame(int(p.entry), "", pointer, err)
			return &c.faults
		}
		if err := c.add(text, p, size, l.scattered); err != nil {
			return err
		}
	}
	return nil
}

func expandElement(template []byte, element plan.Element) ([]byte, error) {
	isIndex := func(v batch.Var) bool { return v.Name == batch.ArrayIndexVar }
	if element.Item != nil && slices.ContainsFunc(decode.Item(nil, element.Item, new(validate.Faults)), isIndex) {
		return nil, validate.Invalidf("/"+batch.ArrayIndexVar, "is set by the server")
	}
	return plan.Expand(template, element)
}
