package plan

import (
	"encoding/binary"
	"errors"
	"math"

	"example.com/sheaf/batch"
)

// A job's size is the cores, memory and storage of its shape. Users often work those out for each job, whereas the
// rest of a shape has few values.

// SharesShapes reports whether so many rows are alike that it pays to store each shape once, apart from them.
// Otherwise each row holds its own size, and shares only the rest of its shape.
func (l *Layout) SharesShapes() bool {
	const minRowsPerShape = 100
	return len(l.rowEnds) >= minRowsPerShape*len(l.plan.Shapes)
}

func sizeFields(shape *batch.Shape) [3]*int64 {
	return [...]*int64{&shape.CoresMcpu, &shape.MemoryBytes, &shape.StorageBytes}
}

// SplitSize returns a shape without its size, and the size packed.
func SplitSize(shape batch.Shape) (rest batch.Shape, size []byte) {
	size = make([]byte, 0, 16)
	for _, amount := range sizeFields(&shape) {
		size = binary.AppendUvarint(size, uint64(*amount))
		*amount = 0
	}
	return shape, size
}

var errNotASize = errors.New("a packed size must be three numbers")

// WithSize returns a shape with a size from SplitSize in place of its own.
func WithSize(shape batch.Shape, size []byte) (batch.Shape, error) {
	for _, amount := range sizeFields(&shape) {
		n, length := binary.Uvarint(size)
		if length <= 0 || n > math.MaxInt64 {
			return batch.Shape{}, errNotASize
		}
		*amount = int64(n)
		size = size[length:]
	}
	if len(size) > 0 {
		return batch.Shape{}, errNotASize
	}
	return shape, nil
}
