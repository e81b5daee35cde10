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

// checkOverlaps refuses jobs whose files meet although neither depends on the other, or that are past the limits of
// that comparison, as the server would at their commit. A dry run has no commit, and a refused commit leaves its update
// open. Jobs that would take too much memory here are left to the commit.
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
	if len(found) == 0 {
		return nil
	}
	refusal := &Error{Code: batch.CodeInvalid}
	for _, fault := range found {
		if fault.OverLimit {
			fault.Detail = "takes the jobs past the limit of " + fault.Detail + ", or submit them in several updates"
		}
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
