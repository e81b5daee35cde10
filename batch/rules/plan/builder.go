package plan

import (
	"bytes"
	"crypto/sha256"
	"hash"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/units"
	"example.com/sheaf/batch/rules/validate"
)

// Rules is what a request's jobs are checked against.
type Rules struct {
	Limits  batch.Limits
	Pools   sizing.Pools
	Project string
	// Granted reports whether the project has a grant. An error from it ends the reading.
	Granted func(batch.Grant) (bool, error)
	// MaxArguments is executor.Info.MaxArguments, or 0 for no bound.
	MaxArguments int
	// Refuse, which may be nil, adds a fault for whatever the executor cannot do.
	Refuse func(*batch.Spec, *validate.Faults)
}

// Builder is the decode.Sink that makes a Plan. It keeps little of each job beside its text.
type Builder struct {
	rules  Rules
	faults *validate.Faults
	plan   Plan

	checker validate.Checker
	digest  hash.Hash
	// Both maps give an index into plan.Shapes.
	shapeOfRequest map[sizeRequest]int32
	shapeIndexes   map[batch.Shape]int32
	// jobs and labelBytes are what has been counted towards Limits.JobsPerRequest and Limits.AttributeBytes.
	jobs, labelBytes int64

	// The first job that could be read sets idsKnown, and decides whether the request hasIDs of its own.
	idsKnown, hasIDs bool
	// nextID is the job_id that must come next, or 0 if that is unknown.
	nextID int64

	// These buffers are used again for each job.
	compactBuffer []byte
	vars          []batch.Var
}

// sizeRequest is all of a spec that sizing depends on. Most jobs of a request repeat one, so it is the key
// of a cache. If sizing reads a field that is missing here, a job gets the shape of another.
type sizeRequest struct {
	resources   batch.Resources
	pvcSize     batch.Quantity
	preemptible bool
	instances   int
}

// NewBuilder returns a Builder that adds what it finds to faults.
func NewBuilder(rules Rules, faults *validate.Faults) *Builder {
	return &Builder{
		rules:          rules,
		faults:         faults,
		plan:           Plan{Project: rules.Project, limits: rules.Limits},
		digest:         sha256.New(),
		shapeOfRequest: map[sizeRequest]int32{},
		shapeIndexes:   map[batch.Shape]int32{},
	}
}

// Begin implements decode.Sink.
func (b *Builder) Begin(form decode.Form) { b.plan.form = form }

// Add implements decode.Sink. A job's faults are collected, and the reading goes on. Add returns an error only
// if Rules.Granted does, or when the request has passed a limit, since reading on would then cost more than a caller
// may make the server do.
func (b *Builder) Add(job *decode.Job) error {
	e := entry{
		position:      int32(len(b.plan.entries)),
		count:         1,
		group:         int32(job.Group.ID),
		groupInUpdate: job.Group.InUpdate,
	}
	e.raw = b.digestJob(job)
	withinLimits, err := b.checkJob(&e, job)
	if err != nil {
		return err
	}
	if job.Faults.Len() > 0 {
		b.faults.Merge(b.plan.pointer(&e), &job.Faults)
	}
	if !withinLimits {
		return b.faults.Err()
	}
	b.plan.entries = append(b.plan.entries, e)
	b.plan.Len += int64(e.count)
	return nil
}

// checkJob checks a job or an array, and fills in its entry. It reports whether the request is still within its limits.
func (b *Builder) checkJob(e *entry, job *decode.Job) (withinLimits bool, err error) {
	if job.Unread {
		// There is no spec to check. It counts as one job, and the id that should follow it is unknown.
		b.nextID = 0
		return b.countElements(e, job, execSize{}), nil
	}
	spec, faults := &job.Spec, &job.Faults
	processSize, err := b.checkSpec(spec, faults)
	if err != nil {
		return false, err
	}
	e.shape = b.chooseShape(spec, faults)
	b.checkMaxMemory(spec, e.shape, faults)
	b.copyFields(e, job)
	withinLimits = b.countElements(e, job, processSize)
	if !isFromHail(job) {
		refuseJobVariables(spec, faults)
		refuseWildcardTargets(spec, faults)
		b.plan.recordFiles(e, spec)
	}
	b.checkID(e, spec.JobID, faults)
	return withinLimits, nil
}

// checkSpec checks a job, or an array's template, and returns the size of the process that it starts.
func (b *Builder) checkSpec(spec *batch.Spec, faults *validate.Faults) (execSize, error) {
	b.checker.Check(spec, faults)
	if err := b.checkGrants(spec, faults); err != nil {
		return execSize{}, err
	}
	processSize := checkExecSize(spec, b.rules.MaxArguments, faults)
	refuseDirective(spec, faults)
	if spec.Array == nil {
		refuseInElement(spec, faults)
	}
	if b.rules.Refuse != nil {
		b.rules.Refuse(spec, faults)
	}
	return processSize, nil
}

// copyFields keeps what the job's row and edges are made from. It leaves the job's sorted attributes in b.vars.
func (b *Builder) copyFields(e *entry, job *decode.Job) {
	spec := &job.Spec
	e.name = spec.Label()
	e.priority = int8(spec.Priority)
	e.alwaysRun = spec.AlwaysRun
	if e.priority != 0 || e.alwaysRun || e.group != 0 {
		b.plan.setsRareFields = true
	}
	b.vars = sortedAttributes(b.vars[:0], spec.Attributes)
	e.attributes = appendAttributes(nil, b.vars)
	if len(spec.ParentIDs)+len(spec.After)+len(spec.AfterEach)+len(job.Siblings) > 0 {
		e.links = &links{ids: spec.ParentIDs, siblings: job.Siblings, after: spec.After, afterEach: spec.AfterEach}
	}
}

// digestJob adds a job to the digest, and returns the JSON to store for it.
func (b *Builder) digestJob(job *decode.Job) []byte {
	switch {
	case job.Sent != nil:
		b.addToDigest(job.Sent)
		return job.Raw
	case job.Compact:
		b.digest.Write(job.Raw)
		b.digest.Write(newline)
		return job.Raw
	}
	return b.digestAndCompact(job.Raw)
}

// isFromHail is Spec.IsFromHail for a job that is being read. One from Hail's routes gets its annotation only
// when it is stored, so until then it is known by Sent.
func isFromHail(job *decode.Job) bool {
	return job.Sent != nil || job.Spec.IsFromHail()
}

var newline = []byte{'\n'}

// digestAndCompact adds JSON to the digest and returns it compacted.
func (b *Builder) digestAndCompact(raw []byte) []byte {
	compact := b.addToDigest(raw)
	if len(compact) < len(raw) {
		return bytes.Clone(compact)
	}
	return raw
}

// addToDigest returns the JSON compacted, valid until the next call.
func (b *Builder) addToDigest(raw []byte) []byte {
	b.compactBuffer = append(decode.AppendCompact(b.compactBuffer[:0], raw), '\n')
	b.digest.Write(b.compactBuffer)
	return b.compactBuffer[:len(b.compactBuffer)-1]
}

// countElements sets the entry's count, and checks the elements of an array. It reports whether the request is
// still within its limits.
func (b *Builder) countElements(e *entry, job *decode.Job, template execSize) bool {
	limits := b.rules.Limits
	isArray := job.Spec.Array != nil && !job.Unread
	count, rows := int64(1), int64(1)
	pointer := ""
	if isArray {
		count = max(1, job.Spec.Array.Len())
		rows = job.Spec.RequestJobs()
		pointer = "/array/items"
		if job.Spec.Array.Count != nil {
			pointer = "/array/count"
		}
	}
	b.jobs += rows
	if b.jobs > limits.JobsPerRequest {
		job.Faults.OverLimitf(pointer, "%d jobs; send the rest in another request", limits.JobsPerRequest)
		return false
	}
	// This also keeps the offsets within an int32.
	if mostIDs := min(limits.IDsPerBatch, batch.MaxJobID); count > mostIDs-b.plan.Len {
		job.Faults.Addf(pointer, "takes the batch past the limit of %d job ids; use another batch", mostIDs)
		return false
	}
	e.count = int32(count)
	b.labelBytes += rows * int64(len(e.name)+len(e.attributes))
	if isArray {
		b.checkElements(e, job, template)
	}
	if b.labelBytes > limits.AttributeBytes {
		job.Faults.OverLimitf(pointer, "%d bytes (%s) of names, attributes and expanded paths",
			limits.AttributeBytes, units.FormatBytes(limits.AttributeBytes))
		return false
	}
	return true
}

// chooseShape returns the index of the job's shape, or -1 if no pool suits the job.
func (b *Builder) chooseShape(spec *batch.Spec, faults *validate.Faults) int32 {
	request := sizeRequest{
		resources:   spec.Resources,
		pvcSize:     spec.PVCSize,
		preemptible: spec.Resources.AllowsPreemptible(),
		instances:   spec.Service.Count(),
	}
	request.resources.Preemptible = nil // As part of a map's key, a pointer would differ for every job.
	if index, ok := b.shapeOfRequest[request]; ok {
		return index
	}
	shape, ok := b.rules.Pools.Size(spec, b.rules.Project, faults)
	if !ok {
		return -1
	}
	shape.Instances = request.instances
	index, ok := b.shapeIndexes[shape]
	if !ok {
		index = int32(len(b.plan.Shapes))
		b.shapeIndexes[shape] = index
		b.plan.Shapes = append(b.plan.Shapes, shape)
	}
	const maxCached = 4096
	if len(b.shapeOfRequest) < maxCached {
		b.shapeOfRequest[request] = index
	}
	return index
}

func (b *Builder) checkMaxMemory(spec *batch.Spec, shape int32, faults *validate.Faults) {
	if shape < 0 || spec.Retry == nil || spec.Retry.MaxMemory == "" {
		return
	}
	maxMemory, err := spec.Retry.MaxMemory.Bytes()
	if err != nil {
		return // Package validate has reported it.
	}
	first := b.plan.Shapes[shape].MemoryBytes
	if maxMemory < first {
		faults.Addf("/retry/max_memory", "is less than the %s that the first attempt gets", units.FormatBytes(first))
	}
}

func (b *Builder) checkGrants(spec *batch.Spec, faults *validate.Faults) error {
	for pointer, grant := range validate.NeededGrants(spec) {
		granted, err := b.rules.Granted(grant)
		if err != nil {
			return err
		}
		if !granted {
			faults.Forbidf(pointer, "the %s %s is not granted to the project %s",
				grant.Kind, batch.Quote(grant.Name), batch.Quote(b.rules.Project))
		}
	}
	return nil
}

// checkID requires that either no job has a job_id, or all do and the ids are consecutive.
func (b *Builder) checkID(e *entry, id *int64, faults *validate.Faults) {
	if !b.idsKnown && id != nil {
		b.hasIDs = true
		if e.position == 0 {
			b.plan.FirstID = *id
		} else {
			b.plan.offsetsInvalid = true
		}
	}
	b.idsKnown = true
	before := faults.Len()
	switch {
	case id == nil && b.hasIDs:
		faults.Addf("/job_id", "is missing; give job_id on all jobs of an update or on none")
	case id != nil && !b.hasIDs:
		faults.Addf("/job_id", "is given here but not on the first job; give it on all jobs of an update or on none")
	case id != nil && b.nextID != 0 && *id != b.nextID:
		faults.Addf("/job_id", "must be %d, not %d: ids rise by 1 within a request", b.nextID, *id)
	}
	b.nextID = 0
	if faults.Len() > before || faults.Covers("/job_id") {
		b.plan.offsetsInvalid = true
	} else if id != nil {
		b.nextID = *id + int64(e.count)
	}
}

// Finish orders the jobs and returns the plan, which may be stored only if no step found a fault.
func (b *Builder) Finish() *Plan {
	p := &b.plan
	b.digest.Sum(p.Digest[:0])
	p.labelBytes = b.labelBytes
	p.order(b.faults)
	return p
}
