package podsupervisor

import (
	"testing"
	"time"
)

func TestOnlyRecentLinesDelayTheExit(t *testing.T) {
	now := time.Now()
	var passed tally
	for _, step := range []struct {
		after time.Duration
		lines int
		want  time.Duration
	}{
		{0, 10, 10 * timePerLine},
		{0, 10, 20 * timePerLine},
		{0, 1_000_000, longestBacklog},
		{time.Minute, 1, timePerLine},
	} {
		now = now.Add(step.after)
		passed.add(step.lines, now)
		if got := passed.storedBy.Sub(now); got != step.want {
			t.Errorf("after %d lines in all the wait is %s, want %s", passed.lines, got, step.want)
		}
	}
}
