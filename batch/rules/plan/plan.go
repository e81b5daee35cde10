// Package plan makes a request's plan: it turns the jobs of one request into the specs, rows and edges that are
// stored. It does no I/O. (How many workers a pool needs is planned in package capacity.)
//
// A request goes through four steps, each of which may add faults:
//
//  1. Builder.Add checks and sizes each job as it is decoded (builder.go).
//  2. Builder.Finish orders the jobs by the names that they wait for (order.go).
//  3. Plan.Resolve turns those names into parents, once the batch's own names are looked up (parents.go).
//  4. Plan.Place gives the jobs their ids, once the first is known (layout.go). Its Layout yields the rows (rows.go).
package plan

import (
	"crypto/sha256"
	"iter"
	"math"
	"math/bits"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/overlap"
)

// Plan is the jobs of one request. They are addressed by offset, from 0, since the ids that the
// server gives are not known until the transaction.
type Plan struct {
	// Len is the number of jobs once arrays are expanded.
	Len int64
	// FirstID is the first job_id, or 0 if the server gives the ids.
	FirstID int64
	// Digest identifies the jobs whatever the body's form, white space or compression.
	Digest [sha256.Size]byte
	// Project is the one that the jobs were sized for.
	Project string
	// Shapes holds each distinct shape once.
	Shapes []batch.Shape

	limits  batch.Limits
	form    decode.Form
	entries []entry // in the order of their offsets
	// For each name that some job waits for, named has its offsets in the request, and found its ids in the batch.
	named map[string]idset.Set
	found Found

	waitsForNames  bool
	setsRareFields bool
	// edgeBound is at least the number of edgeRanges that Place makes.
	edgeBound int64
	// labelBytes is the size of the jobs' names and attributes. An array that was given by a count has them once.
	labelBytes int64
	// mayOverlap is false if there is no need to compare the jobs' files.
	mayOverlap bool
	// offsetsInvalid is true when a fault has made the offsets meaningless.
	offsetsInvalid bool
}

// entry is one spec as sent: a job or an array. A request may have a million, so the fields are small.
type entry struct {
	raw        []byte // the JSON that is stored
	name       string
	attributes []byte // packed
	items      *items // nil unless it is an array with items
	links      *links // nil if it waits for nothing
	files      *overlap.Files

	position   int32 // its index in the body
	offset     int32 // of its first job
	count      int32 // of its jobs
	shape      int32 // an index into Plan.Shapes, or -1 if it could not be sized
	priority   int8
	alwaysRun  bool
	keepsFiles bool
	// These two are a jobgroup.Ref, in less memory.
	groupInUpdate bool
	group         int32
}

// items is the items of an array.
type items struct {
	raw batch.Items
	// shared is the template's attributes, which an item's variables override.
	shared []batch.Var
	// names is set when the items name an otherwise unnamed array's elements.
	names []string
}

// links is what an entry waits for, as sent and as resolved.
type links struct {
	ids, siblings    []batch.IDRange
	after, afterEach []string
	parents          Parents
}

func (e *entry) offsets() batch.IDRange {
	return batch.IDRange{First: int64(e.offset), Last: int64(e.offset) + int64(e.count) - 1}
}

// names yields each name in the entry with the offsets of the jobs that have it.
func (e *entry) names() iter.Seq2[string, batch.IDRange] {
	return func(yield func(string, batch.IDRange) bool) {
		if e.name != "" {
			yield(e.name, e.offsets())
			return
		}
		if e.items == nil {
			return
		}
		for i, name := range e.items.names {
			if name != "" && !yield(name, singleID(int64(e.offset)+int64(i))) {
				return
			}
		}
	}
}

func singleID(id int64) batch.IDRange { return batch.IDRange{First: id, Last: id} }

// pointer locates an entry in the request's body.
func (p *Plan) pointer(e *entry) string { return p.form.Pointer(int(e.position)) }

func (e *entry) groupRef() jobgroup.Ref {
	return jobgroup.Ref{ID: int64(e.group), InUpdate: e.groupInUpdate}
}

// HasOwnIDs reports whether the caller gave the jobs their ids. If not, the server gives them.
func (p *Plan) HasOwnIDs() bool { return p.FirstID != 0 }

// SetsRareFields reports whether any job has a priority, always_run or a group.
func (p *Plan) SetsRareFields() bool { return p.setsRareFields }

// IDPointer locates the job_id of the spec that holds the job at offset.
func (p *Plan) IDPointer(offset int64) string {
	return p.pointer(&p.entries[p.entryAt(min(offset, p.Len-1))]) + "/job_id"
}

// LengthPointer locates what makes the request long enough to have a job at offset: an array's count or items, or
// else that job.
func (p *Plan) LengthPointer(offset int64) string {
	if p.Len == 0 {
		return ""
	}
	e := &p.entries[p.entryAt(min(offset, p.Len-1))]
	switch {
	case e.items != nil:
		return p.pointer(e) + "/array/items"
	case e.count > 1:
		return p.pointer(e) + "/array/count"
	}
	return p.pointer(e)
}

// Names returns the ids of each name when the first job has the id start. It is nil if the caller
// gave the ids.
func (p *Plan) Names(start int64) batch.Names {
	if p.HasOwnIDs() {
		return nil
	}
	ids := map[string]idset.Set{}
	for i := range p.entries {
		for name, offsets := range p.entries[i].names() {
			ids[name] = ids[name].Append(shift(offsets, start))
		}
	}
	names := make(batch.Names, len(ids))
	for name, set := range ids {
		names[name] = set.String()
	}
	return names
}

func shift(r batch.IDRange, by int64) batch.IDRange {
	return batch.IDRange{First: r.First + by, Last: r.Last + by}
}

// Sizes returns the jobs of each shape and the sum of their resources.
func (p *Plan) Sizes(start int64) (sizes []batch.Size, totals batch.Totals) {
	ids := make([]idset.Set, len(p.Shapes))
	for i := range p.entries {
		e := &p.entries[i]
		ids[e.shape] = ids[e.shape].Append(shift(e.offsets(), start))
	}
	for i, shape := range p.Shapes {
		n := ids[i].Len()
		sizes = append(sizes, batch.Size{Shape: shape, NJobs: n, JobIDs: ids[i].String()})
		n *= shape.Copies()
		addProduct(&totals.CoresMcpu, n, shape.CoresMcpu)
		addProduct(&totals.MemoryBytes, n, shape.MemoryBytes)
		addProduct(&totals.StorageBytes, n, shape.StorageBytes)
		addProduct(&totals.GPU, n, int64(shape.GPU))
	}
	return sizes, totals
}

// addProduct adds a×b to a sum. It stops at the largest int64, which a million jobs of 10 Ti each would pass.
func addProduct(sum *int64, a, b int64) {
	high, low := bits.Mul64(uint64(a), uint64(b))
	if high != 0 || low > uint64(math.MaxInt64-*sum) {
		*sum = math.MaxInt64
		return
	}
	*sum += int64(low)
}

// Stored is what the spec store keeps for one job or array.
type Stored struct {
	Count int
	Spec  []byte
	// Parents is packed; UnpackParents reads it.
	Parents []byte
	Items   batch.Items
}

// Specs yields the specs in the order of their offsets. Parents is valid until the next one.
func (p *Plan) Specs() iter.Seq[Stored] {
	return func(yield func(Stored) bool) {
		var packed []byte
		for i := range p.entries {
			e := &p.entries[i]
			stored := Stored{Count: int(e.count), Spec: e.raw}
			if e.links != nil {
				packed = e.links.parents.pack(packed[:0])
				stored.Parents = packed
			}
			if e.items != nil {
				stored.Items = e.items.raw
			}
			if !yield(stored) {
				return
			}
		}
	}
}
