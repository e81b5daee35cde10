package app

import (
	"context"
	"testing"

	"example.com/sheaf/batch"
)

func TestEachUserHasTheirOwnReadSlots(t *testing.T) {
	s := &App{}
	busy, other := &Caller{id: 1}, &Caller{id: 2}
	take := func(c *Caller) (done func()) {
		done, err := s.AcquireReadSlot(t.Context(), c)
		if err != nil {
			t.Fatal(err)
		}
		return done
	}
	var done func()
	for range readsPerUser {
		done = take(busy)
	}
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := s.AcquireReadSlot(impatient, busy); batch.CodeOf(err) != batch.CodeOverloaded {
		t.Errorf("one read too many got %v", err)
	}
	take(other)
	done()
	take(busy)
}
