package lifecycle_test

import (
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

func TestStateOfCounts(t *testing.T) {
	for counts, want := range map[batch.Counts]batch.State{
		{}:                         batch.StateSuccess,
		{Success: 2}:               batch.StateSuccess,
		{Failed: 1, Pending: 1}:    batch.StateRunning,
		{Cancelled: 1, Ready: 1}:   batch.StateRunning,
		{Running: 1}:               batch.StateRunning,
		{Error: 1, Cancelled: 1}:   batch.StateFailure,
		{Failed: 1, Success: 1}:    batch.StateFailure,
		{Success: 1, Cancelled: 1}: batch.StateCancelled,
	} {
		b := lifecycle.Batch{FirstUpdate: lifecycle.UpdateCommitted, Counts: counts}
		if got := b.State(); got != want {
			t.Errorf("%+v is %s, want %s", counts, got, want)
		}
	}
}
