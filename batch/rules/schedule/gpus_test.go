package schedule

import (
	"testing"

	"example.com/sheaf/batch"
)

func withGPUs(n int) batch.Shape {
	shape := cores(1)
	shape.GPU = n
	return shape
}

func newGPUBench(nCores, gpus int64) *bench {
	b := newBench(nCores, 1000)
	b.capacity.GPUs = gpus
	return b
}

func TestJobsThatWaitForAGPUHoldUpNoOthers(t *testing.T) {
	b := newGPUBench(8, 1)
	b.add(Batch{1, 1, 0, 1}, append(many(50, withGPUs(1)), cores(1), cores(1))...)
	b.add(Batch{2, 2, 0, 1}, cores(1))
	b.wantRound(t, map[int64]int{1: 3, 2: 1})

	before := b.peeks
	b.wantRound(t, map[int64]int{})
	if b.peeks != before {
		t.Error("the queue was read again, though the GPU is still in use")
	}
	b.end(1) // Batch 2 left the round first, so this is the job with the GPU.
	b.wantRound(t, map[int64]int{1: 1})
}

func TestFreeGPUsAreKeptForTheJobThatWaitsForThem(t *testing.T) {
	b := newGPUBench(8, 2)
	b.add(Batch{1, 1, 0, 1}, withGPUs(1), withGPUs(2))
	b.add(Batch{2, 1, 0, 1}, many(5, withGPUs(1))...)
	b.wantRound(t, map[int64]int{1: 1})
	// The second round goes by what the first remembers of batch 1.
	b.wantRound(t, map[int64]int{})
	b.end(0)
	b.wantRound(t, map[int64]int{1: 1})
	b.end(0)
	b.wantRound(t, map[int64]int{2: 2})
}

func TestAServiceThatWaitsToGrowIntoAGPUHoldsUpNoOthers(t *testing.T) {
	b := newGPUBench(8, 1)
	b.add(Batch{1, 1, 0, 1}, withGPUs(1))
	b.wantRound(t, map[int64]int{1: 1})
	service := withGPUs(1)
	service.Instances = 1
	b.AddRunning(1, 1, service)
	b.add(Batch{2, 2, 0, 1}, withGPUs(1), cores(1))
	b.wantRound(t, map[int64]int{2: 1})
	if !b.IsOvercommitted(1, service) || b.IsOvercommitted(1, cores(1)) {
		t.Error("only a service that needs a GPU must wait for the job that has it")
	}
}
