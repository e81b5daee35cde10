package driver

import (
	"testing"
	"time"
)

func TestARoundWaitsOnlyForAFewYoungAttemptsAfterAShortOne(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		ran  time.Duration
		ages []time.Duration
		want time.Duration
	}{
		"half a job behind": {12 * ms, []time.Duration{6 * ms}, 9 * ms},
		"the youngest":      {12 * ms, []time.Duration{time.Hour, 3 * ms, 12 * ms}, 12 * ms},
		"a long neighbour":  {12 * ms, []time.Duration{time.Second}, 0},
		"after a long one":  {time.Second, []time.Duration{0}, 0},
		"in a crowd":        {12 * ms, make([]time.Duration, fewAttempts+1), 0},
	} {
		if got := batchingWindow(c.ran, c.ages); got != c.want {
			t.Errorf("%s: waits %s, want %s", name, got, c.want)
		}
	}
}
