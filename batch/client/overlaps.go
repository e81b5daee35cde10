package client

import (
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/overlap"
	"example.com/sheaf/batch/rules/validate"
)

// maxComparedSpecs bounds the memory that checkOverlaps takes.
const maxComparedSpecs = 1_000_000

// checkOverlaps refuses jobs whose files meet although neither depends on the other, as the server
// does within one request. Only the client sees all the bunches together. What is too large for this
// check is left to the server, bunch by bunch and as files are stored.
func (r *resolver) checkOverlaps() error {
	if !r.mayOverlap || len(r.sequence) > maxComparedSpecs {
		return nil
	}
	specs := make([]overlap.Spec, len(r.sequence))
	var parentRanges int64
	for i, index := range r.sequence {
		spec, _, err := r.spec(index)
		if err != nil {
			return err
		}
		specs[i] = r.overlapSpec(index, spec)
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

func (r *resolver) overlapSpec(index int32, spec *batch.Spec) overlap.Spec {
	ids := r.idsOf(index)
	parents := r.resolve(spec, ids.Len(), new(validate.Faults))
	var firstElements []batch.IDRange
	for _, array := range parents.eachArrays {
		firstElements = append(firstElements, batch.IDRange{First: array[0].First, Last: array[0].First})
	}
	result := overlap.Spec{
		IDs:         ids,
		Name:        spec.Label(),
		Parents:     slices.Clone(parents.shared()),
		EachParents: idset.New(firstElements),
	}
	if !spec.IsFromHail() {
		result.Files = overlap.FilesOf(spec)
		result.KeepsFiles = spec.KeepsScratchFiles()
	}
	return result
}
