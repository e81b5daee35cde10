package plan

import (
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
	if !p.mayOverlap {
		return 0
	}
	var paths int64
	for i := range p.entries {
		paths += p.entries[i].files.Paths(int64(p.entries[i].count))
	}
	return min(paths, overlap.MaxPaths) * overlap.BytesPerPath
}

// refuseOverlaps adds a fault for jobs whose files meet although neither depends on the other. It
// needs jobs that have no other fault.
func (p *Plan) refuseOverlaps(start int64, faults *validate.Faults) {
	if !p.mayOverlap {
		return
	}
	specs := make([]overlap.Spec, len(p.entries))
	for i := range p.entries {
		e := &p.entries[i]
		specs[i] = overlap.Spec{IDs: shift(e.offsets(), start), Name: e.name, KeepsFiles: e.keepsFiles, Files: e.files}
		if e.links != nil {
			specs[i].Parents = e.links.parents.Shared(start)
			specs[i].EachParents = e.links.parents.Each(start, 0)
		}
	}
	for _, fault := range overlap.Check(specs) {
		pointer := p.pointer(&p.entries[fault.Spec]) + fault.Pointer
		if fault.OverLimit {
			faults.OverLimitf(pointer, "%s, or send the jobs in several updates", fault.Detail)
		} else {
			faults.Addf(pointer, "%s", fault.Detail)
		}
	}
}
