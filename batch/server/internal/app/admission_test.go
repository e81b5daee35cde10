package app

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"example.com/sheaf/batch"
)

const patience = 5 * time.Second

// inBubble gives a test 1,000 bytes to share, and a clock that moves only when all are blocked.
func inBubble(t *testing.T, test func(t *testing.T, a *admission)) {
	synctest.Test(t, func(t *testing.T) { test(t, newAdmission(1000, patience)) })
}

func admit(t *testing.T, a *admission, user, bytes int64) *Quota {
	t.Helper()
	h := &Quota{admission: a, user: user}
	if err := h.GrowTo(t.Context(), bytes); err != nil {
		t.Fatalf("user %d was refused %d bytes with %d in use: %v", user, bytes, a.used, err)
	}
	return h
}

func wantRefusal(ctx context.Context, t *testing.T, h *Quota, bytes int64, after time.Duration) {
	t.Helper()
	start, held := time.Now(), h.Bytes()
	if err := h.GrowTo(ctx, bytes); batch.CodeOf(err) != batch.CodeOverloaded || time.Since(start) != after || h.Bytes() != held {
		t.Errorf("asking for %d gave %v after %v and holds %d; want a refusal after %v", bytes, err, time.Since(start), h.Bytes(), after)
	}
}

func TestEachUserLeavesRoomForTheNext(t *testing.T) {
	inBubble(t, func(t *testing.T, a *admission) {
		for user, share := range []int{50, 25, 12, 6, 3} {
			for range share {
				admit(t, a, int64(user), 10)
			}
			wantRefusal(t.Context(), t, &Quota{admission: a, user: int64(user)}, 10, patience)
		}
	})
}

func TestFirstRequestMayTakeAllThatIsLeft(t *testing.T) {
	inBubble(t, func(t *testing.T, a *admission) {
		admit(t, a, 1, 500)
		h := admit(t, a, 2, 100)
		if err := h.GrowTo(t.Context(), 500); err != nil {
			t.Fatal(err)
		}
		wantRefusal(t.Context(), t, &Quota{admission: a, user: 3}, 1, patience)
	})
}

func TestRequestOfAnySizeCanBeAdmitted(t *testing.T) {
	inBubble(t, func(t *testing.T, a *admission) {
		if h := admit(t, a, 1, 1<<40); h.Bytes() != 500 {
			t.Errorf("it holds %d bytes, want half of all", h.Bytes())
		}
	})
}

func TestWaitersGetInAsRoomIsFreed(t *testing.T) {
	inBubble(t, func(t *testing.T, a *admission) {
		current, admitted := admit(t, a, 1, 500), make(chan *Quota, 3)
		for range 3 {
			go func() {
				h := &Quota{admission: a, user: 1}
				if err := h.GrowTo(t.Context(), 500); err != nil {
					t.Error(err)
				}
				admitted <- h
			}()
		}
		for range 3 {
			if synctest.Wait(); len(admitted) > 0 {
				t.Fatal("a request got in while the user's share was taken")
			}
			admit(t, a, 2, 400).Release() // another user does not queue behind them
			current.Release()
			current = <-admitted
		}
		current.Release()
		current.Release()
		if a.used != 0 || len(a.byUser) != 0 {
			t.Errorf("%d bytes are still held: %v", a.used, a.byUser)
		}
	})
}

func TestGrowingRequestGivesUpSooner(t *testing.T) {
	inBubble(t, func(t *testing.T, a *admission) {
		one, other := admit(t, a, 1, 200), admit(t, a, 1, 200)
		wantRefusal(t.Context(), t, one, 400, patience/5)
		one.Release()
		if err := other.GrowTo(t.Context(), 400); err != nil {
			t.Error(err)
		}
		if err := other.GrowTo(t.Context(), 100); err != nil || a.used != 400 {
			t.Errorf("asking for less gave %v and left %d in use", err, a.used)
		}
	})
}

func TestWaitEndsWithItsRequest(t *testing.T) {
	inBubble(t, func(t *testing.T, a *admission) {
		admit(t, a, 1, 500)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantRefusal(ctx, t, &Quota{admission: a, user: 1}, 1, time.Second)
	})
}

func TestNilQuotaIsNotLimited(t *testing.T) {
	var h *Quota
	if err := h.GrowTo(t.Context(), 1<<40); err != nil || h.Bytes() != 0 {
		t.Errorf("it gave %v and holds %d", err, h.Bytes())
	}
	h.Release()
}
