package schedule

import (
	"testing"

	"example.com/sheaf/batch"
)

func TestWaitingShapesTakesFewQueriesForManySizes(t *testing.T) {
	b := &bench{queues: map[int64][]batch.Shape{}}
	for i := range int64(1000) {
		b.queues[1] = append(b.queues[1], batch.Shape{CoresMcpu: 1 + i/2})
	}
	shapes, err := WaitingShapes(1, b.peek)
	if err != nil || len(shapes) != 500 || b.peeks > 20 {
		t.Errorf("got %d shapes in %d queries (error: %v), want 500 in at most 20", len(shapes), b.peeks, err)
	}
}
