package plan

import (
	"cmp"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/overlap"
	"example.com/sheaf/batch/rules/validate"
)

// recordFiles keeps what refuseOverlaps needs of a job.
func (p *Plan) recordFiles(e *entry, spec *batch.Spec) {
	e.files = overlap.FilesOf(spec)
	e.keepsFiles = spec.KeepsScratchFiles()
	p.mayOverlap = p.mayOverlap || overlap.MayOverlap(spec)
}

// HasFiles reports whether any job has inputs or outputs that the rules on shared paths apply to.
func (p *Plan) HasFiles() bool {
	return slices.ContainsFunc(p.entries, func(e entry) bool { return e.files != nil })
}

// MayOverlap reports whether overlap.MayOverlap holds for any such job.
func (p *Plan) MayOverlap() bool { return p.mayOverlap }

// IgnoreOverlaps is for a dry run of jobs that were sent without their edges. It would refuse any two
// that share a file.
func (p *Plan) IgnoreOverlaps() { p.mayOverlap = false }

// overlapBytes estimates the memory that refuseOverlaps needs.
func (p *Plan) overlapBytes() int64 {
	if !p.mayOverlap || p.offsetsInvalid {
		return 0
	}
	// Unless the jobs bring their own ids, they are taken to come after all the ids that they name.
	return overlap.CheckBytes(p.overlapSpecs(cmp.Or(p.FirstID, batch.MaxJobID)))
}

func (p *Plan) overlapSpecs(start int64) []overlap.Spec {
	specs := make([]overlap.Spec, len(p.entries))
	for i := range p.entries {
		e := &p.entries[i]
		specs[i] = overlap.Spec{IDs: shift(e.offsets(), start), Name: e.name, KeepsFiles: e.keepsFiles, Files: e.files}
		if e.links != nil {
			specs[i].Parents = e.links.parents.Shared(start)
			specs[i].EachParents = e.links.parents.Each(start, 0)
		}
	}
	return specs
}

// refuseOverlaps adds a fault for jobs whose files meet although neither depends on the other. It
// needs jobs that have no other fault.
func (p *Plan) refuseOverlaps(start int64, faults *validate.Faults) {
	if !p.mayOverlap {
		return
	}
	for _, fault := range overlap.Check(p.overlapSpecs(start)) {
		pointer := p.pointer(&p.entries[fault.Spec]) + fault.Pointer
		if fault.OverLimit {
			faults.OverLimitf(pointer, "%s, or send the jobs in several updates", fault.Detail)
		} else {
			faults.Addf(pointer, "%s", fault.Detail)
		}
	}
}
