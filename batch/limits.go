package batch

// Limits bounds what one request or batch may hold. It is the reply to GET /limits.
type Limits struct {
	// RequestBytes is measured after decompression.
	RequestBytes int64 `json:"request_bytes"`
	// SpecBytes bounds one job as sent; for an array, its template and one item. It also bounds a
	// batch's own fields.
	SpecBytes int64 `json:"spec_bytes"`
	// For JobsPerRequest, EdgesPerRequest and AttributeBytes, an array that is given by a count is one job, and one
	// with items is a job for each. AttributeBytes includes names, and file paths that use variables.
	JobsPerRequest  int64 `json:"jobs_per_request"`
	EdgesPerRequest int64 `json:"edges_per_request"`
	AttributeBytes  int64 `json:"attribute_bytes"`
	IDsPerBatch     int64 `json:"ids_per_batch"`
	// LogBytes bounds an attempt's log, which keeps its start and its end.
	LogBytes int64 `json:"log_bytes"`
	// FileBytes bounds one of a batch's files.
	FileBytes int64 `json:"file_bytes"`
}

// DefaultLimits are the limits of a server whose config sets none.
func DefaultLimits() Limits {
	return Limits{
		RequestBytes:    32 << 20,
		SpecBytes:       1 << 20,
		JobsPerRequest:  1_000_000,
		EdgesPerRequest: 2_000_000,
		AttributeBytes:  256 << 20,
		IDsPerBatch:     100_000_000,
		LogBytes:        64 << 20,
		FileBytes:       64 << 30,
	}
}
