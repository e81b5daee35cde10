package capacity

import (
	"math"
	"slices"
)

// periodSeconds is how many seconds a worker is planned for at a time.
const periodSeconds = 3600

// timeline is what one worker has free from now on. Each interval begins where the one before ends.
type timeline []interval

type interval struct {
	end  int64 // in seconds from now
	free Resources
}

// packer puts equal jobs onto the workers of one type.
type packer struct {
	empty   Resources // what a worker with no jobs has
	need    Resources // what one job takes
	seconds int64     // how long one job runs
	target  int64     // the latest second at which a job may start
}

// fillNew returns a new worker with as many of n jobs as it takes, and their number.
func (f packer) fillNew(n int64) (timeline, int64) {
	if f.seconds <= periodSeconds {
		return f.fill(timeline{{periodSeconds, f.empty}}, n)
	}
	t, more := f.fill(timeline{{wholePeriods(f.seconds), f.empty.minus(1, f.need)}}, n-1)
	return t, 1 + more
}

func wholePeriods(seconds int64) int64 { return divideUp(seconds, periodSeconds) * periodSeconds }

// fill returns a copy of base with as many of n jobs as it takes, each at its earliest start, and
// their number. The result is that of placing them one by one, but the cost does not follow n.
func (f packer) fill(base timeline, n int64) (t timeline, placed int64) {
	i, ok := f.earliest(base, 0)
	if !ok || n == 0 {
		return base, 0
	}
	t = append(make(timeline, 0, len(base)+4), base...)
	for ok && placed < n {
		// Start as many jobs as fit at the earliest time.
		start := t.start(i)
		var last int
		t, last = t.cutAt(i, start+f.seconds, f.empty)
		wave := n - placed
		for _, s := range t[i : last+1] {
			wave = min(wave, s.free.copies(f.need))
		}
		for j := i; j <= last; j++ {
			t[j].free = t[j].free.minus(wave, f.need)
		}
		placed += wave

		// While nothing else changes, each job that ends is followed by an equal one. That only moves
		// the ends of these intervals, by a runtime for each round.
		for len(base) > 1 && base[0].end <= start {
			base = base[1:]
		}
		atOnce := base[0].free.copies(f.need)
		if rounds := min((base[0].end-start-1)/f.seconds-1, (f.target-start)/f.seconds, (n-placed)/atOnce); rounds > 0 {
			for j := i; j <= last; j++ {
				t[j].end += rounds * f.seconds
			}
			placed += rounds * atOnce
		}
		i, ok = f.earliest(t, i)
	}
	return t.merged(), placed
}

// earliest finds the first interval, from i on, at whose beginning a job can start.
func (f packer) earliest(t timeline, i int) (int, bool) {
	start := t.start(i)
	for j := i; j < len(t); j++ {
		switch s := &t[j]; {
		case !s.free.holds(f.need) && s.end > f.target:
			return 0, false
		case !s.free.holds(f.need):
			i = j + 1
			start = s.end
		case s.end >= start+f.seconds:
			return i, true
		}
	}
	// Only a job that starts at once may keep the worker for further periods.
	return i, start == 0
}

func (t timeline) start(i int) int64 {
	if i == 0 {
		return 0
	}
	return t[i-1].end
}

// cutAt makes an interval, at i or later, end at the given second, and returns its index.
func (t timeline) cutAt(i int, end int64, empty Resources) (timeline, int) {
	if end > t[len(t)-1].end {
		t = append(t, interval{wholePeriods(end), empty})
	}
	for t[i].end < end {
		i++
	}
	if t[i].end > end {
		t = slices.Insert(t, i, interval{end, t[i].free})
	}
	return t, i
}

// merged joins neighbours that have the same resources free, in place.
func (t timeline) merged() timeline {
	kept := t[:0]
	for i, s := range t {
		if i == len(t)-1 || s.free != t[i+1].free {
			kept = append(kept, s)
		}
	}
	return kept
}

// room is the most of each resource that is free at any time when a job may start.
func (t timeline) room(target int64) (most Resources) {
	for _, s := range t {
		most = most.atLeast(s.free)
		if s.end > target {
			break
		}
	}
	return most
}

// inARow is how many jobs of one length can follow each other in one place on a worker.
func inARow(seconds, target int64) int64 { return max(1, min(target/seconds+1, periodSeconds/seconds)) }

// wholeSeconds rounds a runtime up, and keeps it far from overflow.
func wholeSeconds(seconds float64) int64 { return int64(min(max(1, math.Ceil(seconds)), 1e10)) }
