package client

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/validate"
)

// cutter cuts an ordered graph into bunches whose jobs have their ids. The same jobs and limits always
// give the same bunches, which is what lets a submission be repeated.
type cutter struct {
	*resolver
	limits sizeLimits

	// dryRun makes bunches for a dry run, in which no bunch can see another. Their jobs go without ids and
	// without the edges between them. The cutter counts what the server then cannot: those edges, and
	// the jobs that have no parent.
	dryRun       bool
	omittedEdges int64
	nReady       int64

	// current is the bunch that is being filled, and emit gets each one that is full.
	current *bunch
	emit    func(*bunch) error
}

// preparedSpec is an entry whose fields have been rewritten for a bunch.
type preparedSpec struct {
	given   *batch.Spec
	count   int64
	fields  specFields
	parents parents
	source  specSource
}

func (c *cutter) cutAll(emit func(*bunch) error) error {
	c.current = &bunch{}
	c.emit = emit
	for _, index := range c.sequence {
		if err := c.addEntry(index); err != nil {
			return err
		}
	}
	return c.flush()
}

func (c *cutter) flush() error {
	full := c.current
	if len(full.sources) == 0 {
		return nil
	}
	c.current = &bunch{offset: full.offset + full.size.ids}
	return c.emit(full)
}

// bunchStart is the first id of the current bunch.
func (c *cutter) bunchStart() int64 { return c.firstID + c.current.offset }

// makeRoom starts a new bunch if the current one cannot take size more. It also does so if the current
// one holds only a part of one of eachArrays, since the server would take that for two arrays.
func (c *cutter) makeRoom(size requestSize, eachArrays []idset.Set) error {
	first := c.bunchStart()
	isPartlyHere := func(ids idset.Set) bool { return ids[0].First < first && ids[len(ids)-1].Last >= first }
	if c.current.size.plus(size).within(c.limits.bunch) && !slices.ContainsFunc(eachArrays, isPartlyHere) {
		return nil
	}
	return c.flush()
}

// addText puts one spec in a bunch. named has the submission's jobs that it waits for by name.
func (c *cutter) addText(text []byte, source specSource, size requestSize, named []idset.Set) error {
	size.specs = 1
	size.bytes = int64(len(text)) + 1
	if err := c.makeRoom(size, nil); err != nil {
		return err
	}
	first := c.bunchStart()
	if slices.ContainsFunc(named, func(ids idset.Set) bool { return ids[0].First < first }) {
		c.current.needsEarlier = true
	}
	c.current.add(text, source, size)
	return nil
}

// addEntry adds a job or an array.
func (c *cutter) addEntry(index int32) error {
	given, err := c.record(index)
	if err != nil {
		return err
	}
	if given.plain {
		return c.addPlain(index, given.text)
	}
	spec, err := c.prepare(index)
	if err != nil {
		return err
	}
	text, err := marshal(spec.fields)
	if err != nil {
		return err
	}
	jobs := spec.given.RequestJobs()
	size := requestSize{
		specs:          1,
		bytes:          int64(len(text)) + 1,
		ids:            spec.count,
		jobs:           jobs,
		edges:          c.countEdges(spec.parents, jobs, c.bunchStart()),
		attributeBytes: jobs * attributeBytes(spec.given),
	}
	if err := c.makeRoom(size, spec.parents.eachArrays); err != nil {
		return err
	}
	size.edges = c.countEdges(spec.parents, jobs, c.bunchStart()) // They count differently in a new bunch.
	if jobs == 1 || size.within(c.limits.array) {
		return c.addText(text, spec.source, size, slices.Concat(spec.parents.byName, spec.parents.eachArrays))
	}
	if external := spec.parents.externalAfterEach; len(external) > 0 {
		return c.refuse(Fault{
			Job:     int(index),
			Pointer: fmt.Sprintf("/after_each/%d", external[0]),
			Detail:  "names an array of an earlier submission, so this one must fit in one request, and it does not",
		})
	}
	return c.addElements(spec, 0, int32(spec.count))
}

// addPlain adds a job that needs nothing but its id, without decoding it.
func (c *cutter) addPlain(index int32, text []byte) error {
	if c.dryRun {
		c.nReady++
	} else {
		opening := strconv.AppendInt([]byte(`{"job_id":`), c.idsOf(index).First, 10)
		text = slices.Concat(opening, []byte(","), text[1:])
	}
	return c.addText(text, specSource{entry: index, element: wholeSpec}, requestSize{ids: 1, jobs: 1}, nil)
}

// prepare gives a spec its id, and its parents' ids in place of their names.
func (c *cutter) prepare(index int32) (*preparedSpec, error) {
	given, stored, err := c.spec(index)
	if err != nil {
		return nil, err
	}
	spec := &preparedSpec{given: given, count: int64(c.entries[index].count)}
	if err := json.Unmarshal(stored.text, &spec.fields); err != nil {
		return nil, err
	}
	spec.parents = c.resolve(given, spec.count, new(validate.Faults))
	spec.source = specSource{entry: index, element: wholeSpec, after: spec.parents.sentAfter}
	spec.fields["job_id"] = strconv.AppendInt(nil, c.idsOf(index).First, 10)
	if c.dryRun {
		if err := c.detach(spec); err != nil {
			return nil, err
		}
	}
	setList(spec.fields, "after", pick(given.After, spec.parents.sentAfter))
	setList(spec.fields, "parent_ids", slices.Concat(spec.parents.given, spec.parents.resolved))
	return spec, nil
}

// detach readies a spec for a dry run. It removes the id, and all parents but the batch's older jobs.
func (c *cutter) detach(spec *preparedSpec) error {
	all := spec.parents
	id := c.idsOf(spec.source.entry).First
	for i, ids := range all.given {
		if ids.Last >= id {
			return c.refuse(Fault{
				Job:     int(spec.source.entry),
				Pointer: fmt.Sprintf("/parent_ids/%d", i),
				Detail:  fmt.Sprintf("must be lower than the job's own id, %d", id),
			})
		}
	}
	if !hasParents(spec.given) {
		c.nReady += spec.count
	}
	spec.parents = parents{
		given:             all.shared().Within(batch.IDRange{First: 1, Last: c.firstID - 1}),
		sentAfter:         all.externalAfter,
		externalAfterEach: all.externalAfterEach,
	}
	c.omittedEdges += all.countPairs(spec.count) - spec.parents.countPairs(spec.count)
	spec.source.after = all.externalAfter
	spec.source.afterEach = all.externalAfterEach
	delete(spec.fields, "job_id")
	setList(spec.fields, "after_each", pick(spec.given.AfterEach, all.externalAfterEach))
	return nil
}

// addElements adds the elements of an array of items, from first up to end, as plain jobs, each as the server would
// show it. A part of an array cannot be sent as an array, because its indexes would start from 0.
func (c *cutter) addElements(array *preparedSpec, first, end int32) error {
	fields := maps.Clone(array.fields)
	delete(fields, "array")
	delete(fields, "after_each")
	template, err := marshal(fields)
	if err != nil {
		return err
	}
	// The elements fill several bunches, and their parents count differently in the first and in the others.
	shared := parents{resolved: array.parents.shared()}
	ownStart := c.idsOf(array.source.entry).First
	edges := max(c.countEdges(shared, 1, c.bunchStart()), c.countEdges(shared, 1, ownStart))
	size := requestSize{ids: 1, jobs: 1, edges: edges + int64(len(array.parents.eachArrays))}
	for index := first; index < end; index++ {
		element := plan.Element{Index: int(index), Item: array.given.Array.Items[index]}
		for _, ids := range array.parents.eachArrays {
			element.EachParents = append(element.EachParents, ids[0].First+int64(index))
		}
		text, err := expandElement(template, element)
		if err != nil {
			c.addFaults(Fault{Job: int(array.source.entry), Pointer: "/array/items/" + strconv.Itoa(element.Index)}, err)
			return &c.faults
		}
		source := array.source
		source.element = index
		if err := c.addText(text, source, size, array.parents.byName); err != nil {
			return err
		}
	}
	return nil
}

// expandElement also makes the check of an item that the server cannot make of a plain job.
func expandElement(template []byte, element plan.Element) ([]byte, error) {
	isIndex := func(v batch.Var) bool { return v.Name == batch.ArrayIndexVar }
	if slices.ContainsFunc(decode.Item(nil, element.Item, new(validate.Faults)), isIndex) {
		return nil, validate.Invalidf("/"+batch.ArrayIndexVar, "is set by the server")
	}
	return plan.Expand(template, element)
}

// specFields is a spec whose fields keep the text that they were given in.
type specFields map[string]json.RawMessage

// setList writes a field, or removes it if the list is empty.
func setList[T string | batch.IDRange](fields specFields, name string, list []T) {
	if len(list) == 0 {
		delete(fields, name)
		return
	}
	fields[name], _ = marshal(list) // Names and ids always have a JSON form.
}

func pick(names []string, indexes []int) []string {
	var picked []string
	for _, i := range indexes {
		picked = append(picked, names[i])
	}
	return picked
}
