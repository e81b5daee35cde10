package plan

// These allow for SQLite writing each page twice, first to its write-ahead log.
const (
	bytesPerJobRow    = 100
	bytesPerEdgeRange = 40
	// At worst, a row with 1,000 bytes of labels takes a page of 4,096 for its end alone.
	bytesPerLabelByte = 9
)

// RowBytes is a generous estimate of the disk space that the plan's rows take in a database. With items and names
// that may be far more than the request's own size.
func (p *Plan) RowBytes() int64 {
	return bytesPerJobRow*p.rows() + bytesPerEdgeRange*p.edgeBound + bytesPerLabelByte*p.labelBytes
}
