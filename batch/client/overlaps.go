package client

import (
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/overlap"
	"example.com/sheaf/batch/rules/validate"
)

// mostComparedSpecs bounds the memory that checkOverlaps takes.
const mostComparedSpecs = 1_000_000

// checkOverlaps refuses jobs whose files meet although neither depends on the other, as the server
// does within one request. Only the client sees all the bunches together. What is too large for this
// check is left to the server, bunch by bunch and as files are stored.
func (r *resolver) checkOverlaps() error {
	if !r.mayOverlap || len(r.sequence) > mostComparedSpecs {
		return nil
	}
	specs := make([]overlap.Spec, len(r.sequence))
	var parentRanges int64
	for i, index := range r.sequence {
		spec, _, err := r.spec(index)
		if err != nil {
			return err
		}
		specs[i] = r.overlapSpec(r.entries[index], spec)
		parentRanges += int64(len(specs[i].Parents))
		if parentRanges > batch.DefaultLimits().EdgesPerRequest {
			return nil
		}
	}
	found := overlap.Check(specs)
	if len(found) == 0 || found[0].OverLimit {
		return nil
	}
	refusal := &Error{Code: batch.CodeInvalid}
	for _, fault := range found {
		refusal.addFault(Fault{Job: int(r.sequence[fault.Spec]), Pointer: fault.Pointer, Detail: fault.Detail})
	}
	return refusal.summarise()
}

func (r *resolver) overlapSpec(e entry, spec *batch.Spec) overlap.Spec {
	first, count := r.start+int64(e.offset), int64(e.count)
	links := r.resolve(spec, count, new(validate.Faults))
	var each []batch.IDRange
	for _, ids := range links.each {
		each = append(each, batch.IDRange{First: ids[0].First, Last: ids[0].First})
	}
	result := overlap.Spec{
		IDs: batch.IDRange{First: first, Last: first + count - 1}, Name: spec.Label(),
		Parents: slices.Clone(links.common()), EachParents: idset.New(each),
	}
	if !spec.IsFromHail() {
		result.Files, result.KeepsFiles = overlap.FilesOf(spec), spec.KeepsScratchFiles()
	}
	return result
}
