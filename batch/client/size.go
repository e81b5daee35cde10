package client

import (
	"cmp"

	"example.com/sheaf/batch"
)

// requestSize is what a request holds, in each measure that has a limit.
type requestSize struct {
	specs int64
	bytes int64
	// ids has no limit in a request. It counts every element, where the rest count an array by count as one job.
	ids            int64
	jobs           int64
	edges          int64
	attributeBytes int64
}

func (s requestSize) plus(other requestSize) requestSize {
	return requestSize{
		specs:          s.specs + other.specs,
		bytes:          s.bytes + other.bytes,
		ids:            s.ids + other.ids,
		jobs:           s.jobs + other.jobs,
		edges:          s.edges + other.edges,
		attributeBytes: s.attributeBytes + other.attributeBytes,
	}
}

func (s requestSize) within(limit requestSize) bool {
	return s.specs <= limit.specs && s.bytes <= limit.bytes && s.jobs <= limit.jobs &&
		s.edges <= limit.edges && s.attributeBytes <= limit.attributeBytes
}

// sizeLimits says where jobs are cut.
type sizeLimits struct {
	// bunch bounds a request of several specs. A spec that is larger goes in a request of its own.
	bunch requestSize
	// array bounds such a request. An array of items that is larger still goes as plain jobs.
	array requestSize
}

func newSizeLimits(server batch.Limits, submission *Submission) sizeLimits {
	array := requestSize{
		specs: 1,
		// A sixteenth of a request is left for the batch's own fields. Items, and the attributes of plain jobs,
		// are counted only as bytes, so one half of AttributeBytes is set aside for them.
		bytes:          min(server.RequestBytes*15/16, server.AttributeBytes/2),
		jobs:           server.JobsPerRequest,
		edges:          server.EdgesPerRequest,
		attributeBytes: server.AttributeBytes / 2,
	}
	bunch := array
	bunch.specs = int64(cmp.Or(submission.BunchSpecs, defaultBunchSpecs))
	bunch.bytes = min(int64(cmp.Or(submission.BunchBytes, defaultBunchBytes)), array.bytes)
	return sizeLimits{bunch: bunch, array: array}
}

// attributeBytes is at least what each of the spec's jobs counts against Limits.AttributeBytes, without its item.
func attributeBytes(spec *batch.Spec) int64 {
	const overheadPerAttribute = 8
	n := len(spec.Name)
	for name, value := range spec.Attributes {
		n += len(name) + len(value) + overheadPerAttribute
	}
	return int64(n)
}
