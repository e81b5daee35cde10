package batch

// Limits bounds what one request or batch may hold.
type Limits struct {
	// RequestBytes is measured after decompression.
	RequestBytes int64
	// SpecBytes bounds one job as sent; for an array, its template and one item. It also bounds a
	// batch's own fields.
	SpecBytes int64
	// JobsPerRequest, EdgesPerRequest and AttributeBytes are measured after arrays, ranges and
	// names are expanded. AttributeBytes includes names, and file paths that use variables.
	JobsPerRequest  int64
	EdgesPerRequest int64
	AttributeBytes  int64
	IDsPerBatch     int64
	// LogBytes bounds an attempt's log, which keeps its start and its end. FileBytes bounds one of a batch's files.
	LogBytes, FileBytes int64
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
