package client

import (
	"bytes"
	"cmp"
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
	spool   spool
	entries []entry
	// bearers is sorted by name once all jobs are read. A name is known by its first bearer's index.
	bearers []bearer
	// sequence lists the entries in order of id.
	sequence []int32

	nJobs, textBytes, labelBytes int64
	// ownStart is the first job's own job_id, or 0 if the jobs have none.
	ownStart int64
	linked   bool
	// mayOverlap is false if there is no need to compare the jobs' files.
	mayOverlap bool
	// faults holds what is wrong whatever the server's settings are.
	faults Error
}

// entry is one spec: a job or an array.
type entry struct {
	end int64 // in the spool
	// offset is that of its first id from the submission's first.
	count, offset int32
}

type nameHash [12]byte

func hashName(name string) nameHash {
	sum := sha256.Sum256([]byte(name))
	return nameHash(sum[:len(nameHash{})])
}

// bearer says that an entry has a name: all of it, or the one element whose item names it.
type bearer struct {
	name           nameHash
	entry, element int32
}

const wholeEntry = order.WholeSpec

func readGraph(ctx context.Context, jobs iter.Seq2[Job, error], progress func(read int64)) (*graph, error) {
	g := &graph{faults: Error{Code: batch.CodeInvalid}}
	if jobs == nil {
		return g, nil
	}
	var checker validate.Checker
	for job, err := range jobs {
		err = cmp.Or(err, ctx.Err())
		if err == nil {
			err = g.add(job, &checker)
		}
		if err != nil {
			g.spool.close()
			return nil, err
		}
		if len(g.entries)%10_000 == 0 {
			progress(g.nJobs)
		}
	}
	slices.SortFunc(g.bearers, func(a, b bearer) int { return bytes.Compare(a.name[:], b.name[:]) })
	return g, nil
}

func (g *graph) add(job Job, checker *validate.Checker) (err error) {
	index, text := len(g.entries), bytes.TrimSpace(job.JSON)
	if job.Spec != nil {
		text, err = marshal(job.Spec)
		if err != nil {
			return g.fatal(Fault{index, job.Origin, "", err.Error()})
		}
	}
	spec, err := decode.Spec(text)
	if spec == nil {
		return g.fatal(Fault{index, job.Origin, "", err.Error()})
	}
	var faults validate.Faults
	faults.Absorb(err)
	checker.Check(spec, &faults)
	g.checkID(spec.JobID, &faults)
	count := int64(1)
	if spec.Array != nil {
		count = max(1, spec.Array.Len())
	}
	if count > batch.MaxJobID-g.nJobs {
		return g.fatal(Fault{index, job.Origin, "/array", fmt.Sprintf("takes the batch past %d jobs", batch.MaxJobID)})
	}
	g.blame(index, job.Origin, "", faults.Err())
	for name, element := range orderSpec(spec).Names() {
		g.bearers = append(g.bearers, bearer{hashName(name), int32(index), element})
	}
	linked := len(spec.After)+len(spec.AfterEach)+len(spec.ParentIDs) > 0
	plain := !linked && spec.Array == nil && !bytes.Contains(text, []byte(`"job_id"`)) && !bytes.Contains(text, []byte(`\u00`))
	err = g.spool.add(record{text, []byte(job.Origin), plain})
	g.entries = append(g.entries, entry{end: g.spool.size(), count: int32(count)})
	g.nJobs, g.textBytes, g.linked = g.nJobs+count, g.textBytes+int64(len(text))+1, g.linked || linked
	g.labelBytes += count * labelBytes(spec)
	g.mayOverlap = g.mayOverlap || overlap.MayOverlap(spec)
	return err
}

// fatal is for a job that cannot even be sent.
func (g *graph) fatal(f Fault) error {
	g.faults.addFault(f)
	return g.faults.summarise()
}

// blame records the faults that err lists, or else err itself, against a part of an entry.
func (g *graph) blame(index int, origin, pointer string, err error) {
	if e, ok := errors.AsType[*batch.Error](err); ok && len(e.Faults) > 0 {
		for _, f := range e.Faults {
			g.faults.addFault(Fault{index, origin, pointer + f.Pointer, f.Detail})
		}
	} else if err != nil {
		g.faults.addFault(Fault{index, origin, pointer, err.Error()})
	}
}

func (g *graph) checkID(id *int64, faults *validate.Faults) {
	switch {
	case len(g.entries) == 0 && id != nil:
		g.ownStart = *id
	case (id != nil) != (g.ownStart != 0):
		faults.Addf("/job_id", "must be given on all jobs or on none")
	case id != nil && *id != g.ownStart+g.nJobs:
		faults.Addf("/job_id", "must be %d, not %d: ids rise by 1", g.ownStart+g.nJobs, *id)
	}
}

func (g *graph) checkStart(start int64) error {
	if g.ownStart == 0 || g.ownStart == start {
		return nil
	}
	return g.fatal(Fault{0, "", "/job_id", fmt.Sprintf("must be %d, the batch's next id, not %d", start, g.ownStart)})
}

// labelBytes is at least what each of the spec's jobs counts against Limits.AttributeBytes, without its item.
func labelBytes(spec *batch.Spec) int64 {
	n := len(spec.Name)
	for name, value := range spec.Attributes {
		n += len(name) + len(value) + 8
	}
	return int64(n)
}

func (g *graph) record(index int32) (record, error) {
	var from int64
	if index > 0 {
		from = g.entries[index-1].end
	}
	return g.spool.read(from, g.entries[index].end)
}

func (g *graph) spec(index int32) (*batch.Spec, record, error) {
	r, err := g.record(index)
	if err != nil {
		return nil, r, err
	}
	spec, _ := decode.Spec(r.text) // its faults are known, and it has no error of syntax
	return spec, r, nil
}

// find returns the range of bearers that have a name, which is empty if none has.
func (g *graph) find(name string) (from, to int) {
	hash := hashName(name)
	from = sort.Search(len(g.bearers), func(i int) bool { return bytes.Compare(g.bearers[i].name[:], hash[:]) >= 0 })
	return from, from + sort.Search(len(g.bearers)-from, func(i int) bool { return g.bearers[from+i].name != hash })
}
