package client

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sort"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/order"
	"example.com/sheaf/batch/rules/overlap"
	"example.com/sheaf/batch/rules/validate"
)

// graph is a submission's jobs. Their text is in the spool, and what stays in memory is a few dozen
// bytes for each, however long their names are.
type graph struct {
	spool spool
	// entries is in the caller's order, and sequence lists their indexes in the order of their ids.
	entries  []entry
	sequence []int32
	// nameUses is sorted by name once all jobs are read.
	nameUses []nameUse
	// countedArrays is sorted by offset once the jobs are ordered.
	countedArrays []countedArray

	// size is that of all the jobs as one request, without their edges.
	size requestSize
	// ownFirstID is the first job's own job_id, or 0 if the jobs have none.
	ownFirstID int64
	hasEdges   bool
	// mayOverlap is false if there is no need to compare the jobs' files.
	mayOverlap bool
	// faults holds what is wrong whatever the server's settings are.
	faults Error
}

// entry is one spec: a job or an array.
type entry struct {
	// spoolEnd is where its record ends, and the next one starts.
	spoolEnd int64
	count    int32
	// offset is the distance of its first id from the submission's first.
	offset int32
}

// countedArray is an array that is given by a count of more than 1, and that the limits take for one job.
type countedArray struct {
	entry int32
	// savedBefore is by how many the jobs with lower ids outnumber what they count as.
	savedBefore int32
}

// nameUse says that an entry has a name: the whole entry, or the one element whose item names it.
type nameUse struct {
	name           nameHash
	entry, element int32
}

// wholeSpec stands in place of an element's index for a job, or for all of an array.
const wholeSpec = order.WholeSpec

type nameHash [12]byte

func hashName(name string) nameHash {
	sum := sha256.Sum256([]byte(name))
	return nameHash(sum[:len(nameHash{})])
}

// readGraph reads and checks all the jobs. Faults that leave a job sendable are collected in the graph,
// and are no error.
func readGraph(ctx context.Context, jobs iter.Seq2[Job, error], progress func(read int64)) (*graph, error) {
	g := &graph{faults: Error{Code: batch.CodeInvalid}}
	if jobs == nil {
		return g, nil
	}
	if err := g.addAll(ctx, jobs, progress); err != nil {
		g.spool.close()
		return nil, err
	}
	slices.SortFunc(g.nameUses, func(a, b nameUse) int { return bytes.Compare(a.name[:], b.name[:]) })
	return g, nil
}

func (g *graph) addAll(ctx context.Context, jobs iter.Seq2[Job, error], progress func(read int64)) error {
	const specsBetweenReports = 10_000
	var checker validate.Checker
	for job, err := range jobs {
		if err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := g.add(job, &checker); err != nil {
			return err
		}
		if len(g.entries)%specsBetweenReports == 0 {
			progress(g.size.ids)
		}
	}
	return nil
}

func (g *graph) add(job Job, checker *validate.Checker) error {
	index := len(g.entries)
	text, err := job.text()
	if err != nil {
		return g.refuse(Fault{Job: index, Origin: job.Origin, Detail: err.Error()})
	}
	spec, err := decode.Spec(text)
	if spec == nil {
		return g.refuse(Fault{Job: index, Origin: job.Origin, Detail: err.Error()})
	}
	var faults validate.Faults
	faults.Absorb(err)
	checker.Check(spec, &faults)
	g.checkID(spec.JobID, &faults)
	count := int64(1)
	if spec.Array != nil {
		count = max(1, spec.Array.Len())
	}
	if count > batch.MaxJobID-g.size.ids {
		detail := fmt.Sprintf("takes the batch past %d jobs", batch.MaxJobID)
		return g.refuse(Fault{Job: index, Origin: job.Origin, Pointer: "/array", Detail: detail})
	}
	g.addFaults(Fault{Job: index, Origin: job.Origin}, faults.Err())

	if err := g.spool.add(record{text: text, origin: []byte(job.Origin), plain: isPlain(spec, text)}); err != nil {
		return err
	}
	g.entries = append(g.entries, entry{spoolEnd: g.spool.size(), count: int32(count)})
	jobs := spec.RequestJobs()
	if jobs < count {
		g.countedArrays = append(g.countedArrays, countedArray{entry: int32(index)})
	}
	for name, element := range orderSpec(spec).Names() {
		g.nameUses = append(g.nameUses, nameUse{name: hashName(name), entry: int32(index), element: element})
	}
	g.size = g.size.plus(requestSize{
		specs: 1, bytes: int64(len(text)) + 1, ids: count, jobs: jobs, attributeBytes: jobs * attributeBytes(spec),
	})
	g.hasEdges = g.hasEdges || hasParents(spec)
	g.mayOverlap = g.mayOverlap || overlap.MayOverlap(spec)
	return nil
}

func (j Job) text() ([]byte, error) {
	if j.Spec != nil {
		return marshal(j.Spec)
	}
	return bytes.TrimSpace(j.JSON), nil
}

func hasParents(spec *batch.Spec) bool {
	return len(spec.After)+len(spec.AfterEach)+len(spec.ParentIDs) > 0
}

// isPlain reports whether a spec can be given its id by putting one field in front of its text. It must
// not have a job_id already, not even a null one or one that is spelled with escapes.
func isPlain(spec *batch.Spec, text []byte) bool {
	mayHaveID := bytes.Contains(text, []byte(`"job_id"`)) || bytes.Contains(text, []byte(`\u00`))
	return !hasParents(spec) && spec.Array == nil && !mayHaveID
}

// checkID checks the job_id of the spec that is about to be added.
func (g *graph) checkID(id *int64, faults *validate.Faults) {
	next := g.ownFirstID + g.size.ids
	switch {
	case len(g.entries) == 0 && id != nil:
		g.ownFirstID = *id
	case (id != nil) != (g.ownFirstID != 0):
		faults.Addf("/job_id", "must be given on all jobs or on none")
	case id != nil && *id != next:
		faults.Addf("/job_id", "must be %d, not %d: ids rise by 1", next, *id)
	}
}

// checkFirstID refuses jobs that bring their own ids, unless those start at the batch's next id.
func (g *graph) checkFirstID(next int64) error {
	if g.ownFirstID == 0 || g.ownFirstID == next {
		return nil
	}
	detail := fmt.Sprintf("must be %d, the batch's next id, not %d", next, g.ownFirstID)
	return g.refuse(Fault{Job: 0, Pointer: "/job_id", Detail: detail})
}

func (g *graph) hasFaults() bool { return g.faults.TotalFaults > 0 }

// refuse adds a fault that keeps the jobs from being sent at all, and returns the faults so far.
func (g *graph) refuse(fault Fault) error {
	g.faults.addFault(fault)
	return g.faults.summarise()
}

// addFaults adds the faults that err lists, or else err itself, under the job and the pointer of at.
// A nil err adds none.
func (g *graph) addFaults(at Fault, err error) {
	if err == nil {
		return
	}
	faults := []batch.Fault{{Detail: err.Error()}}
	if listed, ok := errors.AsType[*batch.Error](err); ok && len(listed.Faults) > 0 {
		faults = listed.Faults
	}
	for _, f := range faults {
		g.faults.addFault(Fault{Job: at.Job, Origin: at.Origin, Pointer: at.Pointer + f.Pointer, Detail: f.Detail})
	}
}

// addOrigins gives each fault in err the Origin of its job.
func (g *graph) addOrigins(err error) error {
	refusal, ok := asFaults(err)
	if !ok {
		return err
	}
	for i, fault := range refusal.Faults {
		if fault.Job < 0 || fault.Job >= len(g.entries) {
			continue
		}
		given, err := g.record(int32(fault.Job))
		if err == nil {
			refusal.Faults[i].Origin = string(given.origin)
		}
	}
	return refusal.summarise()
}

func (g *graph) record(index int32) (record, error) {
	var start int64
	if index > 0 {
		start = g.entries[index-1].spoolEnd
	}
	return g.spool.read(start, g.entries[index].spoolEnd)
}

// spec reads an entry from the spool and decodes it.
func (g *graph) spec(index int32) (*batch.Spec, record, error) {
	given, err := g.record(index)
	if err != nil {
		return nil, record{}, err
	}
	spec, _ := decode.Spec(given.text) // Its faults are already known, and none is an error of syntax.
	return spec, given, nil
}

// findName returns the range of nameUses that have a name, which is empty if none has.
func (g *graph) findName(name string) (from, to int) {
	hash := hashName(name)
	uses := g.nameUses
	from = sort.Search(len(uses), func(i int) bool { return bytes.Compare(uses[i].name[:], hash[:]) >= 0 })
	n := sort.Search(len(uses)-from, func(i int) bool { return uses[from+i].name != hash })
	return from, from + n
}

// asOneBunch returns all the jobs as they were given, for the server to order and resolve.
func (g *graph) asOneBunch() (*bunch, error) {
	b := &bunch{}
	for i := range g.entries {
		given, err := g.record(int32(i))
		if err != nil {
			return nil, err
		}
		b.add(given.text, specSource{entry: int32(i), element: wholeSpec}, requestSize{})
	}
	b.size = g.size
	return b, nil
}
